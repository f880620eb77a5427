"""A reader for each named format. Its definition says which columns are samples."""

import re
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from generules.rules.errors import InputError, quoted
from generules.rules.vocabulary import LARGEST_VALUE, meaning, plain
from generules.service.readers.grid import Details, Grid, read_grid
from generules.service.readers.header import Layout, find_layout
from generules.service.readers.headings import Heading
from generules.service.readers.ncounter import read_rcc
from generules.service.readers.qpcr import read_qpcr
from generules.service.readers.rows import Row, Rows, open_rows
from generules.service.readers.source import Hints, Source

_STAR = ["gene", "unstranded", "stranded_first", "stranded_second"]  # STAR writes no header.
_FEATURE_COUNTS = {"chr", "start", "end", "strand", "length"}
# nSolver adds these statistics of each probe to its table of samples.
_NSOLVER = re.compile(
    r"(avg|min|max)count|stddev(ofcount)?|cv|(positive|negative|control)flag|samplesabovethreshold"
)
# The headers of programs that write one sample to a file.
_QUANTIFIERS = {
    "Name Length EffectiveLength TPM NumReads": "salmon",
    "target_id length eff_length est_counts tpm": "kallisto",
    "gene_id transcript_id(s) length effective_length expected_count TPM FPKM": "RSEM",
    " ".join(_STAR): "STAR",
    "gene_id gene_name gene_type unstranded stranded_first stranded_second tpm_unstranded "
    "fpkm_unstranded fpkm_uq_unstranded": "GDC STAR",
    "Gene ID Gene Name Reference Strand Start End Coverage FPKM TPM": "StringTie",
}


def open_grid(source: Source, sheet: str | None, hints: Hints) -> Grid:
    """Read a file's cells. If it is of no named format, the grid's `samples` are not known yet."""
    if source.is_h5ad:
        return _read_h5ad(source)
    with open_rows(source, sheet=sheet) as rows:
        if not (head := rows.head):
            raise source.error("the file is empty.")
        # Each reader returns None for a file that is not of its format.
        for read in (_read_gct, _read_geo, read_rcc, read_qpcr, _read_res):
            if grid := read(rows):
                return grid
        if head[0].cells[0] == "N_unmapped" and len(head[0].cells) == len(_STAR):
            head.insert(0, Row(0, _STAR))
        grid = read_grid(rows, find_layout(head, source))
    _add_trunk_classes(grid, head)
    _recognise_program(grid, hints)
    _add_gencode_genes(grid)
    return grid


def _recognise_program(grid: Grid, hints: Hints) -> None:
    """Some programs write ordinary tables, which are known by their headings."""
    headings = grid.headings
    # The whole header must match, since a file with any other column may be several joined.
    if program := _QUANTIFIERS.get(" ".join(headings)):
        kinds = [Heading(heading).measurement for heading in headings]
        column = next(kinds.index(kind) for kind in (*hints.preferred, "counts") if kind in kinds)
        grid.format, grid.samples, grid.measurement = program, {column: ""}, headings[column]
    elif _FEATURE_COUNTS.issubset(map(str.lower, headings)):
        grid.are_counts = True
        # Its samples are named by their alignments' files, unless someone has edited the table.
        if all(heading.lower().endswith((".bam", ".sam")) for heading in headings[6:]):
            grid.as_format("featureCounts", range(6, len(headings)))
    elif any(meaning(headings[k]) == "probe class" for k in grid.texts):
        samples = [k for k in grid.numeric if not _NSOLVER.fullmatch(plain(headings[k]))]
        if samples != grid.numeric:
            grid.as_format("nSolver table", samples)


def _read_gct(rows: Rows) -> Grid | None:
    """GCT states its sizes, so nothing is guessed, and a file that was cut short is noticed."""
    head, source = rows.head, rows.source
    if head[0].cells[0].strip() not in ("#1.2", "#1.3"):
        return None
    try:
        sizes = [int(size) for size in " ".join(head[1].cells).split()]
        # Version 1.2 always has one column of details about the genes, and no row of them.
        n_genes, n_samples, n_columns, n_rows = sizes if len(sizes) == 4 else [*sizes, 1, 0]
        header = [cell.strip() for cell in head[2].cells]
    except (IndexError, ValueError):
        message = "a GCT file needs its sizes on line 2, and its header on line 3."
        raise source.error(message) from None
    source.check(n_genes, source.limits.genes, "genes")
    source.check(n_genes * n_samples, source.limits.values, "values")
    first, end = 1 + n_columns, 1 + n_columns + n_samples
    if min(sizes) < 0 or sum(map(bool, header[first:])) != n_samples or len(header) < first:
        message = f"line 2 announces {n_samples} samples, but the header differs."
        raise source.error(message, head[2].line)
    grid = read_grid(rows, Layout(header, 3 + n_rows, [*range(first, end)], [*range(first)]))
    if len(grid.values) != n_genes:
        raise source.error(
            f"line 2 announces {n_genes:,} genes, but there are {len(grid.values):,}. "
            "Copy the file again, or correct line 2."
        )
    padded = ([cell.strip() for cell in row.cells] + [""] * end for row in head[3 : 3 + n_rows])
    grid.details = {cells[0]: cells[first:end] for cells in padded} | grid.details
    return grid.as_format("GCT")


def is_geo(head: list[Row]) -> bool:
    return any(row.cells[0].startswith(("!Series_", "!Sample_", "!series_")) for row in head)


def geo_details(rows: list[Row], n: int, source: Source) -> Details:
    """Collect the samples' titles, sources and characteristics, which are 'name: value'."""
    details: Details = {}
    for key, *cells in (row.cells for row in rows):
        if not key.startswith(("!Sample_characteristics", "!Sample_title", "!Sample_source_name")):
            continue
        for sample, cell in enumerate(cells[:n]):
            name, colon, value = cell.partition(":")
            if not (key.startswith("!Sample_characteristics") and colon):
                name, value = key.removeprefix("!Sample_"), cell
            elif key.endswith("_ch2"):
                name = f"{name.strip()} (ch2)"
            if cell:
                name = next((h for h in details if plain(h) == plain(name)), name.strip())
                source.check(len(details), 1000, "characteristics")
                details.setdefault(name, [""] * n)[sample] = value.strip()
    return details


def _read_geo(rows: Rows) -> Grid | None:
    head, source = rows.head, rows.source
    if not is_geo(head):
        return None
    table = [k for k, row in enumerate(head) if not row.cells[0].startswith("!")]
    if len(table) < 2:
        raise source.error(
            "the series matrix's table is empty, as is usual for RNA-seq. Download the counts "
            "from the series' supplementary files, and give this file as their labels."
        )
    header = [cell.strip() for cell in head[table[0]].cells]
    n = sum(map(bool, header[1:]))

    def to_the_end() -> Iterator[Row]:
        ended = False
        for row in rows:
            ended |= row.cells[0].startswith("!series_matrix_table_end")
            yield row
        if not ended:
            raise source.error(
                "the series matrix lacks its last line, so it was cut short. Download it again."
            )

    checked = Rows(source, to_the_end(), rows.format, rows.delimiter)
    grid = read_grid(checked, Layout(header, table[0] + 1, [*range(1, n + 1)], [0]))
    grid.details = geo_details(head[: table[0]], n, source)
    return grid.as_format("GEO series matrix")


def _read_res(rows: Rows) -> Grid | None:
    """Under its header, a RES file has the samples' descriptions and then the number of genes."""
    head = rows.head
    if [plain(cell) for cell in head[0].cells[:2]] == ["description", "accession"]:
        for k, row in enumerate(head[1:3], start=1):
            if row.cells[0].strip().isdigit() and not any(map(str.strip, row.cells[1:])):
                del head[1 : k + 1]
                return read_grid(rows, find_layout(head, rows.source)).as_format("RES")
    return None


def _add_trunk_classes(grid: Grid, head: list[Row]) -> None:
    """The trunk authors' format lists classes as '#CLASSMEM name label label ...'."""
    for_ids = [""] if grid.numeric[0] in grid.texts else []  # A column of numeric ids has no label.
    for row in head:
        if row.cells[0].startswith("#CLASSMEM"):
            name, *labels = " ".join(row.cells).split()[1:] or [""]
            if len(labels) != (n := len(grid.numeric) - len(for_ids)):
                message = f"{len(labels)} labels are listed for {n} samples."
                raise grid.source.error(message, row.line)
            grid.details[name] = for_ids + labels


def _add_gencode_genes(grid: Grid) -> None:
    """GENCODE names a transcript 'ENST…|ENSG…|…|…|transcript|symbol|…', and so gives its gene."""
    ids = next(iter(grid.texts.values()))
    if ids[0].startswith("ENS") and all(name.count("|") >= 6 for name in ids):
        grid.texts[len(grid.headings)] = ["|".join(name.split("|")[1:6:4]) for name in ids]
        grid.headings.append("gene_id")


def _read_h5ad(source: Source) -> Grid:
    """Read X, or the layer that the user chose, with the obs and var tables."""
    try:
        import h5py
        from anndata.io import read_elem
    except ImportError:
        raise source.error("reading .h5ad needs the h5ad extra: pip install '.[h5ad]'.") from None
    try:
        with (
            source.open() as stream,
            h5py.File(stream) as file,
            warnings.catch_warnings(action="ignore"),
        ):
            layers = (["X"] if "X" in file else []) + list(file.get("layers", ()))
            if (layer := source.options.layer or "X") not in layers:
                raise source.question(f"it has no matrix {quoted(layer)}.", "layer", layers)
            parts = ("X" if layer == "X" else f"layers/{layer}"), "obs", "var"
            stored = file[parts[0]]
            n_samples, n_genes = map(int, stored.attrs.get("shape", getattr(stored, "shape", ())))
            source.check(n_samples, source.limits.samples, "samples")
            source.check(n_genes, source.limits.genes, "genes")
            source.check(n_samples * n_genes, source.limits.values, "values")
            sizes: list[int] = []
            for group in (file[part] for part in parts if isinstance(file[part], h5py.Group)):
                group.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
            source.check(sum(sizes), source.limits.unpacked_bytes, "bytes when unpacked")
            matrix, obs, var = (read_elem(file[part]) for part in parts)
            values = np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix, float)
            genes, about_samples = _frame_columns(var), _frame_columns(obs)
    except InputError:
        raise
    except Exception as error:  # h5py and anndata raise many kinds for a bad file
        message = "this is no AnnData file with a matrix X, or it was cut short."
        raise source.error(message) from error
    if not values.size or (np.abs(values) > LARGEST_VALUE).any():
        raise source.error("X is empty, or has infinite values. Write NaN for a missing value.")
    samples = about_samples.pop(next(iter(about_samples)))
    grid = Grid.of(source, f"AnnData, matrix {quoted(layer)}", genes, samples, values.T)
    grid.details = about_samples
    grid.rows_left_out.update(f"matrix {quoted(other)}" for other in layers if other != layer)
    return grid


def _frame_columns(frame: Any) -> Details:
    """Return a DataFrame's index and then its columns, as text."""
    index_name = "" if frame.index.name in (None, *frame.columns) else frame.index.name
    return {
        str(name): ["" if na else str(cell) for cell, na in zip(cells, cells.isna(), strict=True)]
        for name, cells in [(index_name, frame.index), *frame.items()]
    }
