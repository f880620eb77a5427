"""Finding the header, and the columns that hold numbers, in the first rows of a table."""

from collections import Counter
from dataclasses import dataclass
from itertools import takewhile

from generules.rules.vocabulary import is_missing, meaning, plain
from generules.service.readers.numbers import is_number
from generules.service.readers.rows import Row
from generules.service.readers.source import NO_NUMBERS, Source

IDENTIFIERS = ("gene", "symbol", "sample", "patient", "gene number")
_CORNERS = (*IDENTIFIERS, "description", "blank")
_ANNOTATION = "gene", "symbol", "gene number", "description", "aliases", "probe class"


@dataclass(frozen=True)
class TableLayout:
    """What the cells look like. What the columns stand for is left to the plan."""

    header: list[str]
    body: int  # the position in the head at which the rows under the header start
    numeric: list[int]
    text: list[int]  # Whole numbers may be identifiers, so a column can be in both lists.


def find_layout(head: list[Row], source: Source) -> TableLayout:
    """Work out a table's layout. Titles and comments above the header are passed over."""
    table = [row.cells for row in head if not row.is_comment and len(row.cells) > 1]
    if not table:
        raise source.error(
            "no table was found. Give gene identifiers and values in columns, separated by tabs, "
            "commas or semicolons."
        )
    lower = table[len(table) // 2 :]
    width = Counter(len(cells) for cells in reversed(lower)).most_common(1)[0][0]
    source.check(width, source.limits.side, "columns")
    sample = [cells for cells in lower if len(cells) == width]
    numeric = [k for k in range(1, width) if _kind([cells[k] for cells in sample]) != "text"]
    numeric = numeric or list(range(1, width))
    filled = [k for k in numeric if any(k < len(r.cells) and r.cells[k].strip() for r in head)]
    at = _header_position(head, width, numeric := filled or numeric, source)
    body = 0 if at is None else at + 1
    if at is None:
        body = next(k for k, row in enumerate(head) if _is_data(row, numeric[-1:]))
        header = [""] * width
        header[numeric[-1]] = source.sample_name
    else:
        header = [cell.strip() for cell in head[at].cells]
        header[0] = header[0].removeprefix("#").strip()
        last_is_filled = any(cells[-1].strip() for cells in sample)
        ends_empty = not header[-1] and bool(header[0]) and len(header) == width - 1
        # A workbook does not store the empty end of a merged cell, which a second line shows.
        two_lines = at + 1 < len(head) and len(head[at + 1].cells) == width
        two_lines = (
            two_lines and not head[at + 1].cells[0].strip() and not _is_data(head[at + 1], numeric)
        )
        if (
            len(header) == width - 1
            and not two_lines
            and (last_is_filled or ends_empty or meaning(header[0]) not in _CORNERS)
        ):
            header.insert(0, "")  # R leaves out the heading of the row names.
        header += [""] * (width - len(header))
        header, body = _with_second_line(header, head, at, numeric)
    rows = [
        row.cells for row in head[body:] if not row.is_comment and len(row.cells) >= len(header)
    ]
    return _sort_columns(header, body, rows, source)


def _kind(cells: list[str]) -> str:
    """A column with a few words among its numbers holds values, and those words are errors."""
    filled = [cell for cell in cells if not is_missing(cell)]
    if not filled:
        return "empty"
    enough = len(filled) / 3
    numbers = 0
    for cell in filled:
        numbers += is_number(cell)
        if numbers >= enough:
            return "numbers"
    return "text"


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

    def is_corner(row: Row) -> bool:
        return meaning(row.cells[0]) in _CORNERS

    wide = [k for k in range(first) if fits[k] and 2 * len(names(head[k])) > len(numeric)]
    if len(numeric) == 1:  # One cell above a two-column list is a title, unless it is R's header.
        wide = [k for k in wide if len(head[k].cells) >= width or _is_r_header(head, k, first)]
    usual = [k for k in wide if not head[k].is_comment and not all(map(is_missing, names(head[k])))]
    distinct = [k for k in usual if 2 * len(set(names(head[k]))) > len(names(head[k]))]
    cornered = [k for k in distinct or usual if is_corner(head[k])]
    headed = first < len(head) and is_corner(head[first]) and head[first].cells[0].strip()
    if headed and not set(cornered) & set(distinct):
        return first  # The samples have numbers for names.
    hashed = [k for k in wide if head[k].is_comment and is_corner(head[k])]
    if choice := cornered[-1:] or distinct[:1] or usual[:1] or hashed[-1:]:
        return choice[0]
    if first == len(head):
        raise source.error(NO_NUMBERS)
    row = head[first]
    below = [cell for later in head[first + 1 : first + 20] for cell in names(later)]
    numbered = all(map(str.isdigit, names(row))) and not all(c.lstrip("-").isdigit() for c in below)
    if is_corner(row) or len(row.cells) == width - 1 or (numbered and len(numeric) > 2):
        return first
    if len(numeric) == 1 or (
        len(numeric) < width - 1 and numeric[-1] == width - 1 and len(numeric) == 2
    ):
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
    """Where headings repeat, join them to a neighbouring line that tells them apart."""
    if len({header[k] for k in numeric}) == len(numeric):
        return header, at + 1
    for other in (at - 1, at + 1):
        if 0 <= other < len(head) and not _is_data(head[other], numeric):
            line = [cell.strip() for cell in head[other].cells] + [""] * len(header)
            if head[other].is_comment or meaning(line[0]) in ("label", "sample detail"):
                continue
            lines = (line, header) if other < at else (header, line)
            # A merged cell has its text only in its first column.
            upper = lines[0].copy()
            for k in range(1, len(upper)):
                upper[k] = upper[k] or upper[k - 1]
            joined = {k: f"{upper[k]} {lines[1][k]}".strip() for k in numeric}
            if len(set(joined.values())) == len(numeric):
                names = [joined.get(k, lines[1][k] or lines[0][k]) for k in range(len(header))]
                return names, max(at, other) + 1
    return header, at + 1


def _whole(cells: list[str]) -> bool:
    stripped = map(str.strip, cells)
    return not any(is_number(c) and ("." in c or "," in c) and c[-2:] != ".0" for c in stripped)


def _sort_columns(
    header: list[str], body: int, rows: list[list[str]], source: Source
) -> TableLayout:
    rows = rows[len(rows) // 4 :]  # The first rows may describe the samples.
    kinds = [_kind([cells[k] for cells in rows]) for k in range(len(header))]
    used = [k for k, kind in enumerate(kinds) if kind != "empty" or meaning(header[k]) != "blank"]
    if not used:
        raise source.error("the table has a header, but no rows under it.")

    for k in used:  # Ids such as 810059.1 look like values, and may come below these rows.
        named = meaning(header[k]) in ("gene", "symbol") and (
            k == used[0] or plain(header[k]) not in ("id", "ids", "name")  # IDS is a gene.
        )
        if (named or header[k] == source.options.gene_column) and kinds[k] != "empty":
            kinds[k] = "text"

    # An empty column is a failed sample, unless its heading or its place is that of annotation.
    leading = takewhile(lambda k: kinds[k] != "numbers", used)
    last_text = max((k for k in leading if kinds[k] == "text"), default=0)
    for k in used:
        if kinds[k] == "empty" and (k < last_text or meaning(header[k]) in _ANNOTATION):
            kinds[k] = "text"

    def may_name_rows(k: int) -> bool:
        offered = k == used[0] or header[k] == source.options.gene_column
        if not (offered or meaning(header[k]) in (*IDENTIFIERS, "label")):
            return False
        return _whole([cells[k] for cells in rows])

    text = [k for k in used if kinds[k] == "text" or may_name_rows(k)]
    if not text:
        raise source.error(
            "the first column holds values, so the identifiers are missing. Add a first column "
            "that names each row."
        )
    nameless = [k for k in text if meaning(header[k]) == "blank"]
    return TableLayout(
        header, body, [k for k in used if kinds[k] != "text" and k not in nameless], text
    )
