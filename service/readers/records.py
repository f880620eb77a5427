"""Small tables of text: labels, gene annotation and panels."""

from collections import Counter
from collections.abc import Container, Sequence

from generules.rules.vocabulary import meaning
from generules.service.readers.grid import MAX_TEXTS, Details
from generules.service.readers.rows import DELIMITERS, Row, open_rows
from generules.service.readers.source import Source


def text_rows(source: Source, delimiters: str = DELIMITERS, as_shown: bool = False) -> list[Row]:
    rows, n_cells = [], 0
    with open_rows(source, delimiters, as_shown=as_shown) as opened:
        for row in opened.stream:
            rows.append(Row(row.line, [cell.strip() for cell in row.cells]))
            n_cells += len(row.cells)
            source.check(n_cells, MAX_TEXTS, "cells")
    if not rows:
        raise source.error("the file is empty.")
    return rows


def as_columns(rows: list[Row], source: Source, known: Container[str]) -> Details:
    """Find the header among titles and comments. A row that names something `known` is not one."""
    plain = [row for row in rows if not row.is_comment or row.cells[0] in known]
    filled = [row for row in plain if sum(map(bool, row.cells)) > 1]
    if not filled:
        raise source.error(
            "it needs at least two columns, separated by tabs, commas or semicolons."
        )
    width = Counter(_extent(row) for row in reversed(filled)).most_common(1)[0][0]
    first = next((row.line for row in plain if any(cell in known for cell in row.cells[:50])), None)
    above = [row for row in plain if first is None or row.line < first]
    wide = [row for row in above if _extent(row) >= width]

    def headings(row: Row) -> int:
        return sum(meaning(cell) not in (None, "blank") for cell in row.cells)

    # R leaves out the heading of the row names, so its header is one cell short.
    short = [row for row in above if len(row.cells) == width - 1 and row.line < filled[0].line + 1]
    short = [row for row in short if headings(row) or width > 2][-1:]
    hashed = [
        row for row in rows if row.is_comment and headings(row) > 1 and row.line < filled[0].line
    ]
    header = max(wide[:20], key=headings, default=None)
    if header is None or not headings(header):
        header = next(iter(short or hashed[-1:] or wide[:1]), None)
    names = [""] * width if header is None else [""] * (width - len(header.cells)) + header.cells
    body = [
        row
        for row in plain
        if header is None or (row.line > header.line and row.cells != header.cells)
    ]
    for row in body:
        if _extent(row) > len(names):
            raise source.error(
                f"the row has {_extent(row)} cells, but the table has {len(names)} columns. Put a "
                "value that holds the separator in quotation marks.",
                row.line,
            )
    columns: Details = {}
    for k, name in enumerate(names):
        cells = [row.cells[k] if k < len(row.cells) else "" for row in body]
        if name in columns and columns[name] != cells:
            raise source.error(f"two columns are headed {name!r}. Rename one.")
        if name or any(cells):
            columns[name or f"column {k + 1}"] = cells
    return columns


def _extent(row: Row) -> int:
    return max(k for k, cell in enumerate(row.cells, start=1) if cell)


def read_annotation(source: Source, genes: Sequence[str]) -> Details:
    """Return a table's columns. The cohort's genes help to tell its header from its rows."""
    return as_columns(text_rows(source), source, set(genes))


def read_panel(source: Source) -> list[str]:
    """Return the genes that are listed one to a line."""
    rows = text_rows(source, "\t;,")
    return [next(filter(None, row.cells)) for row in rows if not row.is_comment]
