"""Any text file or workbook as a stream of numbered rows of cells.

Rows come from the csv module, not from pandas.read_csv, because that pads a short row without a
word, and the row's values would then belong to the wrong samples.
"""

import csv
import gzip
import io
import re
import warnings
import zipfile
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import webencodings

from generules.rules.errors import quoted
from generules.service.readers.source import DAMAGED_GZIP, GZIP, HDF5, ZIP, Source

DELIMITERS = "\t;,| "  # in order of preference
HEAD_LINES = 300  # enough to get past a long preamble, to the lines that show the delimiter
HEAD_CHARACTERS = 2_000_000  # ends the head sooner in a wide table
CHARACTERS_AT_ONCE = 100_000  # Fewer cost more calls, and more no longer stay in the cache.

_PREAMBLE = "#", "!", "* "  # Such lines say nothing of the delimiter. The last is QuantStudio's.
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old Excel workbook (.xls)",
    b"%PDF": "a PDF",
    HDF5: "an HDF5 file, which is read only as a matrix with the ending .h5ad",
    b"\xfd7zX": "an xz archive",
}


HEAD_ROWS = 200  # The layout is told from these. More are surer, and are held as text.
HEAD_CELLS = 200_000  # ends the head sooner in a wide table


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def is_comment(self) -> bool:
        first = self.cells[0].lstrip()
        return first.startswith(("#", "!Series_", "!Sample_", "!series_"))


class Lines:
    """A text's lines. Between two rows, a reader may take those `ahead` for itself."""

    def __init__(self, text: Iterator[str], source: Source) -> None:
        self._text, self._source, self._size = text, source, 0
        self._ahead, self._unended = deque[str](), ""
        self._newlines = io.IncrementalNewlineDecoder(None, translate=True)
        self.passed = 0

    def __iter__(self) -> Iterator[str]:
        while self._ahead or self.read_on():
            self.passed += 1
            yield self._ahead.popleft()

    def ahead(self) -> list[str]:
        return list(self._ahead) if self._ahead or self.read_on() else []

    def pass_over(self) -> None:
        self.passed += len(self._ahead)
        self._ahead.clear()

    def read_on(self) -> bool:
        source, longest = self._source, self._source.limits.line_characters
        chunk, self._unended = self._unended, ""
        for part in map(self._newlines.decode, self._text):
            self._size += len(part)
            source.check(self._size, source.limits.unpacked_bytes, "bytes when unpacked")
            source.check(len(chunk) + len(part.partition("\n")[0]), longest, "characters in a line")
            if "\0" in part:
                raise source.error("this is not UTF-8 text. Save it as 'CSV UTF-8', TSV or .xlsx.")
            if end := part.rfind("\n") + 1:
                chunk, self._unended = chunk + part[:end], part[end:]
                break
            chunk += part
        lines = io.StringIO(chunk).readlines()
        if len(chunk) > longest:
            source.check(max(map(len, lines)), longest, "characters in a line")
        self._ahead += lines
        return bool(lines)


@dataclass(frozen=True)
class Rows:
    """The rows that are not empty."""

    stream: Iterator[Row]
    delimiter: str | None
    format: str
    lines: Lines | None = None  # that the stream draws on, if one delimiter parts each two cells


@contextmanager
def open_rows(
    source: Source, delimiters: str = DELIMITERS, sheet: str | None = None, as_shown: bool = False
) -> Iterator[Rows]:
    """Open a file by its content, whatever its name. A damaged one raises InputError."""
    with source.open() as file:
        magic = file.read(4)
        file.seek(0)
        if magic in _OTHER_FORMATS:
            raise source.error(f"this is {_OTHER_FORMATS[magic]}. Save it as .xlsx, TSV or CSV.")
        if magic == ZIP:
            sheet = sheet or next(iter(sheet_names(source)), "")
            yield Rows(
                _filled(_sheet_rows(file, source, sheet, as_shown), source),
                None,
                f"the sheet {quoted(sheet)}",
            )
            return
        binary = gzip.GzipFile(fileobj=file) if magic[:2] == GZIP else file
        try:
            parts = iter(partial(binary.read, CHARACTERS_AT_ONCE), b"")
            text, _ = webencodings.iter_decode(parts, "utf-8", errors="strict")
            yield _text_rows(Lines(text, source), delimiters, source)
        except UnicodeDecodeError:
            raise source.error(
                "the encoding is not UTF-8. Save it as UTF-8 text ('CSV UTF-8' in Excel) or .xlsx."
            ) from None
        except DAMAGED_GZIP:
            raise source.error("the gzip file is damaged or cut short. Copy it again.") from None


def _text_rows(lines: Lines, delimiters: str, source: Source) -> Rows:
    while len(head := lines.ahead()[:HEAD_LINES]) < HEAD_LINES:
        if (sum(map(len, head)) > HEAD_CHARACTERS and len(head) >= 10) or not lines.read_on():
            break
    delimiter = _delimiter(head, delimiters)
    spaced = delimiter == " "
    stream = (line.strip() + "\n" for line in lines) if spaced else lines
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True)

    def numbered() -> Iterator[Row]:
        start = 1
        try:
            for cells in reader:
                if lines.passed > start and any("\n" in c and delimiter in c for c in cells):
                    raise csv.Error
                yield Row(start, cells)
                start = lines.passed + 1  # only now, since lines may have been passed over
        except csv.Error:
            raise source.error(
                "a cell is too long, or a quotation mark is not closed. Mend that line.", start
            ) from None

    return Rows(_filled(numbered(), source), delimiter, "delimited text", None if spaced else lines)


def _delimiter(head: list[str], delimiters: str) -> str:
    """The first delimiter that cuts the lines about as evenly as any does."""
    lines = [line for line in head if line.strip() and not line.startswith(_PREAMBLE)][-40:]

    def evenness(delimiter: str) -> int:
        try:
            cut = (
                next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                for line in lines
                if delimiter in line
            )
            widths = Counter(len(cells) for cells in cut if len(cells) > 1)
        except csv.Error:
            return 0
        return max(widths.values(), default=0)

    scores = {delimiter: evenness(delimiter) for delimiter in delimiters}
    return next(d for d in delimiters if scores[d] >= 0.5 * max(scores.values()))


def _filled(rows: Iterator[Row], source: Source) -> Iterator[Row]:
    empty = 0  # A sheet formatted to its last row has a million such rows.
    for row in rows:
        if any(map(str.strip, row.cells)):
            yield row
        else:
            source.check(empty := empty + 1, 5 * source.limits.side, "empty lines")


def sheet_names(source: Source) -> list[str]:
    """The sheets that are not empty. There are none if the file is no workbook."""
    with source.open() as file:
        if file.read(4) != ZIP:
            return []
        with _workbook(file, source) as book:
            heads = {s.title: s.iter_rows(max_row=50, values_only=True) for s in book.worksheets}
            return [name for name, rows in heads.items() if any(map(any, rows))]


def _sheet_rows(file: BinaryIO, source: Source, sheet: str, as_shown: bool) -> Iterator[Row]:
    with _workbook(file, source) as book:
        width = 0
        for line, row in enumerate(
            book[sheet].iter_rows(values_only=not as_shown) if sheet else (), 1
        ):
            cells = list(map(_shown, row) if as_shown else row)
            # A sheet stores empty cells at the end of a row only if they have a format.
            while len(cells) > width and cells[-1] is None:
                cells.pop()
            width = max(width, len(cells))
            padding = [""] * (width - len(cells)) if cells else []
            yield Row(line, ["" if cell is None else str(cell) for cell in cells] + padding)


def _shown(cell: Any) -> object:
    """An id as its sheet shows it: 123 in the format "P"00000 is P00123."""
    if type(cell.value) is not int or not re.fullmatch(
        r'(0|"[^"0]*"|\\[^0]|[ /-])+', cell.number_format
    ):
        return cell.value
    first, *rest = re.sub(r'["\\]', "", cell.number_format).split("0")
    digits = str(cell.value).zfill(len(rest))
    extra = len(digits) - len(rest)
    return first + digits[:extra] + "".join(map(str.__add__, digits[extra:], rest))


@contextmanager
def _workbook(file: BinaryIO, source: Source) -> Iterator[Any]:
    import openpyxl

    warnings.filterwarnings("ignore", module="openpyxl")  # They are about styles, not values.
    try:
        unpacked = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
    except zipfile.BadZipFile:
        raise source.error("the workbook is damaged or cut short. Copy it again.") from None
    source.check(unpacked, source.limits.unpacked_bytes // 4, "bytes in a workbook when unpacked")
    try:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # The stored size is often wrong.
        yield book
    except Exception as error:  # openpyxl has no exception of its own for a bad file
        raise source.error(
            "this is not a readable .xlsx workbook. Save it again, or unzip it."
        ) from error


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
