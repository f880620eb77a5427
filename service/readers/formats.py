"""Reading any expression file into a grid: what each format adds to a plain table."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from generules.rules.vocabulary import plain
from generules.service.readers.grid import Grid, read_grid
from generules.service.readers.instruments.ncounter import as_nsolver, is_rcc, read_rcc
from generules.service.readers.instruments.qpcr import is_qpcr, read_qpcr
from generules.service.readers.layout import Layout, find_layout
from generules.service.readers.rows import Row, Rows, open_rows
from generules.service.readers.source import Source

HEAD_ROWS = 200  # The layout is told from these. More are surer, and are held as text.
HEAD_CELLS = 200_000  # ends the head sooner in a wide table
_STAR_HEADER = ["gene", "unstranded", "stranded_first", "stranded_second"]


def open_grid(source: Source, sheet: str | None = None) -> Grid:
    if source.name.lower().endswith(".h5ad"):
        from generules.service.readers.h5ad import read_h5ad

        return read_h5ad(source)
    with open_rows(source, sheet=sheet) as rows:
        head = read_head(rows.stream, source)
        if not head:
            raise source.fault("the file is empty.")
        if head[0].cells[0].strip() in ("#1.2", "#1.3"):
            return _gct(head, rows, source)
        if is_geo(head):
            return _geo(head, rows, source)
        if is_rcc(head):
            return read_rcc(chain(head, rows.stream), source)
        if is_qpcr(head):
            return read_qpcr(chain(head, rows.stream), source)
        if head[0].cells[0] == "N_unmapped" and len(head[0].cells) == len(_STAR_HEADER):
            head = [Row(0, _STAR_HEADER), *head]  # STAR writes none.
        head = _without_res_lines(head)
        grid = read_grid(head, rows, find_layout(head, source), source)
        return as_nsolver(_with_gencode_genes(_with_trunk_classes(grid, head)))


def read_head(stream: Iterator[Row], source: Source) -> list[Row]:
    head, n_rows, n_cells = [], 0, 0
    for row in stream:
        head.append(row)
        n_rows += not row.is_comment
        n_cells += len(row.cells)
        source.check(len(row.cells), source.limits.side, "columns")
        source.check(n_cells, 50 * HEAD_CELLS, "cells of comments and headings")
        if n_rows >= HEAD_ROWS or (n_cells > HEAD_CELLS and n_rows >= 20):
            break
    return head


def _gct(head: list[Row], rows: Rows, source: Source) -> Grid:
    """GCT states its sizes, so nothing is guessed, and a file that was cut short is noticed."""
    try:
        sizes = [int(size) for size in " ".join(head[1].cells).split()]
        n_genes, n_samples, n_row_details, n_column_details = (
            sizes if len(sizes) == 4 else [*sizes, 1, 0]
        )
        header = [cell.strip() for cell in head[2].cells]
    except (IndexError, ValueError):
        raise source.fault(
            "a GCT file needs its sizes on line 2, and its header on line 3."
        ) from None
    source.check(n_genes, source.limits.genes, "genes")
    source.check(n_genes * n_samples, source.limits.values, "values")
    first = 1 + n_row_details
    if min(sizes) < 0 or sum(map(bool, header[first:])) != n_samples or len(header) < first:
        raise source.fault(
            f"line 2 announces {n_samples} samples, but the header differs.", head[2].line
        )
    last = first + n_samples
    described = {
        row.cells[0].strip(): [cell.strip() for cell in (row.cells + [""] * last)[first:last]]
        for row in head[3 : 3 + n_column_details]
    }
    layout = Layout(header, 3 + n_column_details, list(range(first, last)), list(range(first)))
    grid = read_grid(head, rows, layout, source)
    if len(grid.values) != n_genes:
        raise source.fault(
            f"line 2 announces {n_genes:,} genes, but there are {len(grid.values):,}. "
            "Copy the file again, or correct line 2."
        )
    return replace(grid, format="GCT", described=described | grid.described, declared=True)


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
                name = next((own for own in details if plain(own) == plain(name)), name.strip())
                source.check(len(details), 1000, "characteristics")
                details.setdefault(name, [""] * n)[sample] = value.strip()
    return details


def _geo(head: list[Row], rows: Rows, source: Source) -> Grid:
    table_rows = [k for k, row in enumerate(head) if not row.cells[0].startswith("!")]
    if len(table_rows) < 2:
        raise source.fault(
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

    layout = Layout(header, len(head), list(range(1, n + 1)), [0])
    grid = read_grid(head, replace(rows, stream=watched(), lines=None), layout, source)
    if not any(ended):
        raise source.fault(
            "the series matrix lacks its last line, so it was cut short. Download it again."
        )
    return replace(grid, format="GEO series matrix", described=details, declared=True)


def _without_res_lines(head: list[Row]) -> list[Row]:
    """A RES file has the samples' descriptions and the number of genes under its header."""
    if [plain(cell) for cell in head[0].cells[:2]] == ["description", "accession"]:
        for k, row in enumerate(head[1:3], start=1):
            if row.cells[0].strip().isdigit() and not any(map(str.strip, row.cells[1:])):
                return [head[0], *head[k + 1 :]]
    return head


def _with_trunk_classes(grid: Grid, head: list[Row]) -> Grid:
    """The trunk authors' format lists classes as '#CLASSMEM name label label ...'."""
    details, unlabelled = dict(grid.described), [""] * (grid.numeric[0] in grid.texts)
    for row in head:
        if row.cells[0].startswith("#CLASSMEM"):
            name, *labels = " ".join(row.cells).split()[1:] or [""]
            if len(labels) != (n := len(grid.numeric) - len(unlabelled)):
                raise grid.source.fault(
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
