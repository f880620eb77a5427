"""Finding the header, and the columns that hold numbers, in the first rows of a table."""

from collections import Counter
from itertools import accumulate, takewhile
from typing import NamedTuple

from generules.rules.vocabulary import is_missing, meaning, plain
from generules.service.readers.numbers import is_number
from generules.service.readers.rows import Row
from generules.service.readers.source import NO_NUMBERS, Source

_IDENTIFIERS = "gene", "symbol", "sample", "patient", "gene number"
_CORNERS = (*_IDENTIFIERS, "description", "blank")  # what the first cell of a header may mean
_ANNOTATION = "gene", "symbol", "gene number", "description", "aliases", "probe class"


class Layout(NamedTuple):
    """Where a table's header, text and numbers are. It does not say which columns are samples."""

    header: list[str]
    body: int  # the position in the file's head of the first row under the header
    numeric: list[int]
    text: list[int]  # Whole numbers may be identifiers, so a column can be in both lists.


def find_layout(head: list[Row], source: Source) -> Layout:
    """Work out a table's layout. Titles and comments above the header are passed over."""
    table = [row.cells for row in head if not row.is_comment and len(row.cells) > 1]
    if not table:
        raise source.error(
            "no table was found. Give gene identifiers and values in columns, separated by tabs, "
            "commas or semicolons."
        )
    lower = table[len(table) // 2 :]  # These rows are below any titles.
    width = Counter(map(len, reversed(lower))).most_common(1)[0][0]
    typical = [cells for cells in lower if len(cells) == width]
    numeric = [k for k in range(1, width) if _kind([cells[k] for cells in typical]) != "text"]
    numeric = numeric or list(range(1, width))
    filled = [k for k in numeric if any(k < len(r.cells) and r.cells[k].strip() for r in head)]
    numeric = filled or numeric
    if (at := _header_position(head, width, numeric, source)) is None:
        header = [source.sample_name if k == numeric[-1] else "" for k in range(width)]
        body = next(k for k, row in enumerate(head) if _is_data(row, numeric[-1:]))
        return _classify_columns(header, head, body, source)
    header = [cell.strip() for cell in head[at].cells]
    header[0] = header[0].removeprefix("#").strip()
    # R leaves out the heading of the row names, so its header is one cell short at the start.
    # A header may instead be short at the end, above an empty column or a workbook's merged cell.
    if len(header) == width - 1:
        last_is_filled = any(cells[-1].strip() for cells in typical)
        is_shifted = meaning(header[0]) not in _CORNERS or (header[0] and not header[-1])
        below = (row for row in head[at + 1 : at + 2] if len(row.cells) == width)
        is_merged = any(not row.cells[0].strip() and not _is_data(row, numeric) for row in below)
        if (last_is_filled or is_shifted) and not is_merged:
            header.insert(0, "")
    header += [""] * (width - len(header))
    header, body = _with_second_line(header, head, at, numeric)
    return _classify_columns(header, head, body, source)


def _kind(cells: list[str]) -> str:
    """A column with a few words among its numbers holds values, and those words are errors."""
    if not (filled := [cell for cell in cells if not is_missing(cell)]):
        return "empty"
    counts = accumulate(map(is_number, filled))  # Counting stops as soon as a third are numbers.
    return "numbers" if any(3 * n >= len(filled) for n in counts) else "text"


def _is_data(row: Row, numeric: list[int]) -> bool:
    cells = [row.cells[k] for k in numeric[:200] if k < len(row.cells)]
    return not row.is_comment and 2 * sum(map(is_number, cells)) >= max(len(cells), 1)


def _header_position(head: list[Row], width: int, numeric: list[int], source: Source) -> int | None:
    """Return where the header is, or None for one sample's list without any."""
    # An instrument's settings may stand above the table, as tables of other widths.
    fits = [len(row.cells) >= width - 1 and not any(row.cells[width + 2 :]) for row in head]
    first = next((k for k, row in enumerate(head) if fits[k] and _is_data(row, numeric)), len(head))

    def names(row: Row) -> list[str]:
        cells = row.cells if len(row.cells) >= width else ["", *row.cells]
        return [cells[k].strip() for k in numeric if k < len(cells) and cells[k].strip()]

    def has_corner(row: Row) -> bool:
        return meaning(row.cells[0]) in _CORNERS

    # The header is a row above the first numbers. Each list here is a likelier part of the last.
    wide = [k for k in range(first) if fits[k] and 2 * len(names(head[k])) > len(numeric)]
    if len(numeric) == 1:  # One cell above a two-column list is a title, unless it is R's header.
        wide = [k for k in wide if len(head[k].cells) >= width or _is_r_header(head, k, first)]
    worded = [k for k in wide if not (head[k].is_comment or all(map(is_missing, names(head[k]))))]
    distinct = [k for k in worded if 2 * len(set(names(head[k]))) > len(names(head[k]))]
    cornered = [k for k in distinct or worded if has_corner(head[k])]
    first_has_corner = first < len(head) and has_corner(head[first])
    if first_has_corner and head[first].cells[0].strip() and not (cornered and distinct):
        return first  # The samples have numbers for names.
    commented = [k for k in wide if head[k].is_comment and has_corner(head[k])]
    if choice := cornered[-1:] or distinct[:1] or worded[:1] or commented[-1:]:
        return choice[0]
    if first == len(head):
        raise source.error(NO_NUMBERS)
    row = head[first]
    below = [cell for later in head[first + 1 : first + 20] for cell in names(later)]
    numbered = all(map(str.isdigit, names(row))) and not all(c.lstrip("-").isdigit() for c in below)
    if first_has_corner or len(row.cells) == width - 1 or (numbered and len(numeric) > 2):
        return first
    # A list may have a column of numeric ids, such as Entrez ids, before its one of values.
    if len(numeric) == 1 or (len(numeric) == 2 and width > 3 and numeric[-1] == width - 1):
        return None
    raise source.error(
        "the table has no header. Add a first line that starts with 'gene' and names the samples.",
        row.line,
    )


def _is_r_header(head: list[Row], at: int, first: int) -> bool:
    return at == first - 1 and " " not in head[at].cells[-1].strip() and not head[at].is_comment


def _with_second_line(
    header: list[str], head: list[Row], at: int, numeric: list[int]
) -> tuple[list[str], int]:
    """Join repeated headings to a line that tells them apart. Also return where the body starts."""
    if len({header[k] for k in numeric}) == len(numeric):
        return header, at + 1
    for other in (at - 1, at + 1):
        if 0 <= other < len(head) and not _is_data(head[other], numeric):
            line = [cell.strip() for cell in head[other].cells] + [""] * len(header)
            if head[other].is_comment or meaning(line[0]) in ("label", "sample detail"):
                continue
            upper, lower = (line, header) if other < at else (header, line)
            merged = upper.copy()
            for k in range(1, len(merged)):  # A merged cell has its text only in its first column.
                merged[k] = merged[k] or merged[k - 1]
            # If the ids come last, the first column is a sample's too, and is headed like others.
            starts_with_values = upper[0] and lower[0] and lower[0] in lower[1:]
            columns = [0, *numeric] if starts_with_values else numeric
            joined = {k: f"{merged[k]} {lower[k]}".strip() for k in columns}
            if len(set(joined.values())) == len(columns):
                names = [joined.get(k, lower[k] or upper[k]) for k in range(len(header))]
                return names, max(at, other) + 1
    return header, at + 1


def _has_decimals(cell: str) -> bool:
    return is_number(cell) and ("." in cell or "," in cell) and not cell.strip().endswith(".0")


def _classify_columns(header: list[str], head: list[Row], body: int, source: Source) -> Layout:
    """Decide which columns are read as numbers, and which as text."""
    rows = [r.cells for r in head[body:] if not r.is_comment and len(r.cells) >= len(header)]
    rows = rows[len(rows) // 4 :]  # The first rows may describe the samples.
    kinds = [_kind([cells[k] for cells in rows]) for k in range(len(header))]
    meanings = list(map(meaning, header))
    used = [k for k, kind in enumerate(kinds) if kind != "empty" or meanings[k] != "blank"]
    if not used:
        raise source.error("the table has a header, but no rows under it.")

    for k in used:  # A gene column is text even if its ids, such as 810059.1, look like values.
        is_gene_itself = k != used[0] and plain(header[k]) in ("id", "ids", "name")  # such as IDS
        of_genes = meanings[k] in ("gene", "symbol") and not is_gene_itself
        if (of_genes or header[k] == source.options.gene_column) and kinds[k] != "empty":
            kinds[k] = "text"

    # An empty column is a failed sample, unless its heading or its place is that of annotation.
    leading = takewhile(lambda k: kinds[k] != "numbers", used)
    last_text = max((k for k in leading if kinds[k] == "text"), default=0)
    for k in used:
        if kinds[k] == "empty" and (k < last_text or meanings[k] in _ANNOTATION):
            kinds[k] = "text"

    def may_name_rows(k: int) -> bool:
        of_ids = meanings[k] in (*_IDENTIFIERS, "label") or header[k] == source.options.gene_column
        return (of_ids or k == used[0]) and not any(_has_decimals(cells[k]) for cells in rows)

    text = [k for k in used if kinds[k] == "text" or may_name_rows(k)]
    if not text:
        raise source.error(
            "the first column holds values, so the identifiers are missing. Add a first column "
            "that names each row."
        )
    nameless = [k for k in text if meanings[k] == "blank"]
    numeric = [k for k in used if kinds[k] != "text" and k not in nameless]
    return Layout(header, body, numeric, text)
