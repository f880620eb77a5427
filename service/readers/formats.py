"""A reader for each named format. It knows its own columns, so nothing is told from values."""

import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from generules.rules.errors import InputError, quoted
from generules.rules.vocabulary import LARGEST_VALUE, plain
from generules.service.readers.grid import Details, Grid, read_grid
from generules.service.readers.header import TableLayout, find_layout
from generules.service.readers.headings import Heading
from generules.service.readers.ncounter import as_nsolver, is_rcc, read_rcc
from generules.service.readers.qpcr import is_qpcr, read_qpcr
from generules.service.readers.rows import Row, Rows, open_rows, read_head
from generules.service.readers.source import Known, Source

_STAR = ["gene", "unstranded", "stranded_first", "stranded_second"]  # It writes no header.
_FEATURE_COUNTS = {"chr", "start", "end", "strand", "length"}


# The headers of programs that write one sample to a file.
QUANTIFIERS = {
    "Name Length EffectiveLength TPM NumReads": "salmon",
    "target_id length eff_length est_counts tpm": "kallisto",
    "gene_id transcript_id(s) length effective_length expected_count TPM FPKM": "RSEM",
    " ".join(_STAR): "STAR",
    "gene_id gene_name gene_type unstranded stranded_first stranded_second tpm_unstranded "
    "fpkm_unstranded fpkm_uq_unstranded": "GDC STAR",
    "Gene ID Gene Name Reference Strand Start End Coverage FPKM TPM": "StringTie",
}


def open_grid(source: Source, sheet: str | None, known: Known) -> Grid:
    """A file that is of no named format is a plain table, whose `samples` are not known yet."""
    if source.is_h5ad:
        return read_h5ad(source)
    with open_rows(source, sheet=sheet) as rows:
        if not (head := read_head(rows.stream, source)):
            raise source.error("the file is empty.")
        for recognises, read in (
            (is_gct, read_gct),
            (is_geo, read_geo),
            (is_rcc, read_rcc),
            (is_qpcr, read_qpcr),
            (is_res, read_res),
        ):
            if recognises(head):
                return read(head, rows, source)
        if head[0].cells[0] == "N_unmapped" and len(head[0].cells) == len(_STAR):
            head = [Row(0, _STAR), *head]
        grid = read_grid(head, rows, find_layout(head, source), source)
    grid = _with_trunk_classes(grid, head)
    named = as_quantifier(grid, known) or as_feature_counts(grid) or as_nsolver(grid)
    return _with_gencode_genes(named or grid)


def as_quantifier(grid: Grid, known: Known) -> Grid | None:
    """With any other column, a file may be several that were joined, so it is a plain table."""
    if not (program := QUANTIFIERS.get(" ".join(grid.headings))):
        return None
    kinds = [Heading(heading).measurement for heading in grid.headings]
    column = next(kinds.index(kind) for kind in (*known.preferred, "counts") if kind in kinds)
    return replace(grid, format=program, samples={column: ""}, measurement=grid.headings[column])


def as_feature_counts(grid: Grid) -> Grid | None:
    """Its samples are named by their alignments' files, unless someone has edited the table."""
    if not _FEATURE_COUNTS.issubset(map(str.lower, grid.headings)):
        return None
    if all(heading.lower().endswith((".bam", ".sam")) for heading in grid.headings[6:]):
        grid = grid.named("featureCounts", range(6, len(grid.headings)))
    return replace(grid, counts=True)


def is_gct(head: list[Row]) -> bool:
    return head[0].cells[0].strip() in ("#1.2", "#1.3")


def read_gct(head: list[Row], rows: Rows, source: Source) -> Grid:
    """GCT states its sizes, so nothing is guessed, and a file that was cut short is noticed."""
    try:
        sizes = [int(size) for size in " ".join(head[1].cells).split()]
        n_genes, n_samples, n_row_details, n_column_details = (
            sizes if len(sizes) == 4 else [*sizes, 1, 0]
        )
        header = [cell.strip() for cell in head[2].cells]
    except (IndexError, ValueError):
        raise source.error(
            "a GCT file needs its sizes on line 2, and its header on line 3."
        ) from None
    source.check(n_genes, source.limits.genes, "genes")
    source.check(n_genes * n_samples, source.limits.values, "values")
    first = 1 + n_row_details
    if min(sizes) < 0 or sum(map(bool, header[first:])) != n_samples or len(header) < first:
        raise source.error(
            f"line 2 announces {n_samples} samples, but the header differs.", head[2].line
        )
    last = first + n_samples
    described = {
        row.cells[0].strip(): [cell.strip() for cell in (row.cells + [""] * last)[first:last]]
        for row in head[3 : 3 + n_column_details]
    }
    layout = TableLayout(header, 3 + n_column_details, list(range(first, last)), list(range(first)))
    grid = read_grid(head, rows, layout, source)
    if len(grid.values) != n_genes:
        raise source.error(
            f"line 2 announces {n_genes:,} genes, but there are {len(grid.values):,}. "
            "Copy the file again, or correct line 2."
        )
    return replace(grid.named("GCT"), described=described | grid.described)


def is_geo(head: list[Row]) -> bool:
    return any(row.cells[0].startswith(("!Series_", "!Sample_", "!series_")) for row in head)


def geo_details(rows: list[Row], n: int, source: Source) -> dict[str, list[str]]:
    """Each characteristic, written 'name: value', is a detail. A second channel has its own."""
    details: dict[str, list[str]] = {}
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
                name = next(
                    (earlier for earlier in details if plain(earlier) == plain(name)), name.strip()
                )
                source.check(len(details), 1000, "characteristics")
                details.setdefault(name, [""] * n)[sample] = value.strip()
    return details


def read_geo(head: list[Row], rows: Rows, source: Source) -> Grid:
    table_rows = [k for k, row in enumerate(head) if not row.cells[0].startswith("!")]
    if len(table_rows) < 2:
        raise source.error(
            "the series matrix's table is empty, as is usual for RNA-seq. Download the counts "
            "from the series' supplementary files, and give this file as their labels."
        )
    header = [cell.strip() for cell in head[table_rows[0]].cells]
    n = sum(map(bool, header[1:]))
    details = geo_details(head[: table_rows[0]], n, source)
    ended = []

    def watched() -> Iterator[Row]:
        for row in chain(head[table_rows[0] + 1 :], rows.stream):
            ended.append(row.cells[0].startswith("!series_matrix_table_end"))
            yield row

    layout = TableLayout(header, len(head), list(range(1, n + 1)), [0])
    grid = read_grid(head, replace(rows, stream=watched(), lines=None), layout, source)
    if not any(ended):
        raise source.error(
            "the series matrix lacks its last line, so it was cut short. Download it again."
        )
    return replace(grid.named("GEO series matrix"), described=details)


def is_res(head: list[Row]) -> bool:
    return _res_body(head) > 0


def read_res(head: list[Row], rows: Rows, source: Source) -> Grid:
    head = [head[0], *head[_res_body(head) :]]
    return read_grid(head, rows, find_layout(head, source), source).named("RES")


def _res_body(head: list[Row]) -> int:
    """A RES file has the samples' descriptions and the number of genes under its header."""
    if [plain(cell) for cell in head[0].cells[:2]] == ["description", "accession"]:
        for k, row in enumerate(head[1:3], start=1):
            if row.cells[0].strip().isdigit() and not any(map(str.strip, row.cells[1:])):
                return k + 1
    return 0


def _with_trunk_classes(grid: Grid, head: list[Row]) -> Grid:
    """The trunk authors' format lists classes as '#CLASSMEM name label label ...'."""
    details, unlabelled = dict(grid.described), [""] if grid.numeric[0] in grid.texts else []
    for row in head:
        if row.cells[0].startswith("#CLASSMEM"):
            name, *labels = " ".join(row.cells).split()[1:] or [""]
            if len(labels) != (n := len(grid.numeric) - len(unlabelled)):
                raise grid.source.error(
                    f"{len(labels)} labels are listed for {n} samples.", row.line
                )
            details[name] = unlabelled + labels
    return replace(grid, described=details)


def _with_gencode_genes(grid: Grid) -> Grid:
    """GENCODE names a transcript 'ENST…|ENSG…|…|…|transcript|symbol|…', and so gives its gene."""
    ids = next(iter(grid.texts.values()))
    if not (ids[0].startswith("ENS") and all(name.count("|") >= 6 for name in ids)):
        return grid
    genes = ["|".join(name.split("|")[1:6:4]) for name in ids]
    texts = grid.texts | {len(grid.headings): genes}
    return replace(grid, headings=[*grid.headings, "gene_id"], texts=texts)


def read_h5ad(source: Source) -> Grid:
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
            for part in parts:
                if isinstance(file[part], h5py.Group):
                    file[part].visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
            source.check(sum(sizes), source.limits.unpacked_bytes, "bytes when unpacked")
            matrix, obs, var = (read_elem(file[part]) for part in parts)
            values = np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix, float)
            genes, about_samples = _frame_columns(var), _frame_columns(obs)
    except InputError:
        raise
    except Exception as error:  # h5py and anndata raise many kinds for a bad file
        raise source.error(
            "this is no AnnData file with a matrix X, or it was cut short."
        ) from error
    if not values.size or (np.abs(values) > LARGEST_VALUE).any():
        raise source.error("X is empty, or has infinite values. Write NaN for a missing value.")
    samples = about_samples.pop(next(iter(about_samples)))
    return replace(
        Grid.of(source, f"AnnData, matrix {quoted(layer)}", genes, samples, values.T),
        described=about_samples,
        skipped=Counter(f"matrix {quoted(other)}" for other in layers if other != layer),
    )


def _frame_columns(frame: Any) -> Details:
    """Of a DataFrame, with its index first."""
    named = "" if frame.index.name in (None, *frame.columns) else frame.index.name
    return {
        str(key): [
            "" if absent else str(cell) for cell, absent in zip(cells, cells.isna(), strict=True)
        ]
        for key, cells in [(named, frame.index), *frame.items()]
    }
