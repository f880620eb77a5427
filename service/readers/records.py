"""Small tables of text: labels, gene annotation and panels."""

from collections import Counter
from collections.abc import Container
from itertools import takewhile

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


def as_columns(rows: list[Row], source: Source, ids: Container[str]) -> Details:
    """Return a table's columns. A row that has one of the `ids` is never taken for its header."""
    table = [row for row in rows if not row.is_comment or row.cells[0] in ids]
    filled = [row for row in table if sum(map(bool, row.cells)) > 1]
    if not filled:
        raise source.error(
            "it needs at least two columns, separated by tabs, commas or semicolons."
        )
    width, top = Counter(map(_width, reversed(filled))).most_common(1)[0][0], filled[0].line
    above = list(takewhile(lambda row: not any(cell in ids for cell in row.cells[:50]), table))
    wide = [row for row in above if _width(row) >= width]
    # R leaves out the heading of the row names, so its header is one cell short.
    short = [row for row in above if len(row.cells) == width - 1 and row.line <= top]
    short = [row for row in short if _n_headings(row) or width > 2]
    commented = [row for row in rows if row.is_comment and row.line < top and _n_headings(row) > 1]
    header = max(wide[:20], key=_n_headings, default=None)
    if not (header and _n_headings(header)):
        header = next(iter(short[-1:] or commented[-1:] or wide), Row(0, []))
    names = [""] * (width - len(header.cells)) + header.cells
    body = [row for row in table if row.line > header.line and row.cells != header.cells]
    for row in body:
        if _width(row) > len(names):
            raise source.error(
                f"the row has {_width(row)} cells, but the table has {len(names)} columns. Put a "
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


def _n_headings(row: Row) -> int:
    """Count the cells that are familiar headings, such as "sample" or "symbol"."""
    return sum(meaning(cell) not in (None, "blank") for cell in row.cells)


def _width(row: Row) -> int:
    return max(k for k, cell in enumerate(row.cells, start=1) if cell)


def read_panel(source: Source) -> list[str]:
    """Return the genes that are listed one to a line."""
    rows = text_rows(source, "\t;,")
    return [next(filter(None, row.cells)) for row in rows if not row.is_comment]
