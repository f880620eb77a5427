"""Any text file or workbook as a stream of numbered rows of cells.

Rows come from the csv module, not from pandas.read_csv, because that pads a short row silently,
and the row's values would then belong to the wrong samples.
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
from functools import cached_property, partial
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

import webencodings

from generules.rules.errors import quoted
from generules.service.readers.source import DAMAGED_GZIP, GZIP, HDF5, ZIP, Source

DELIMITERS = "\t;,| "  # in order of preference
# A file's layout is told from its head, which is its first rows. A wide table has a shorter head.
HEAD_ROWS, HEAD_CELLS = 200, 200_000
# The delimiter is told from the first lines, which must be enough to get past a long preamble.
HEAD_LINES, HEAD_CHARACTERS = 300, 2_000_000
BYTES_AT_ONCE = 100_000  # Fewer cost more calls, and more no longer stay in the processor's cache.

_PREAMBLE = "#", "!", "* "  # Such lines say nothing of the delimiter. The last is QuantStudio's.
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old Excel workbook (.xls)",
    b"%PDF": "a PDF",
    HDF5: "an HDF5 file, which is read only as a matrix with the ending .h5ad",
    b"\xfd7zX": "an xz archive",
}


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def is_comment(self) -> bool:
        return self.cells[0].lstrip().startswith(("#", "!Series_", "!Sample_", "!series_"))


class Lines:
    """A text's lines. For speed, a reader may parse a whole `block` itself and then skip it."""

    def __init__(self, blocks: Iterator[list[str]]) -> None:
        self._blocks, self._block = blocks, deque[str]()
        self.n_read = 0

    def __iter__(self) -> Iterator[str]:
        while self.block():
            self.n_read += 1
            yield self._block.popleft() + "\n"

    def block(self) -> deque[str]:
        """Return the next few lines without using them up. At the end there are none."""
        self._block = self._block or deque(next(self._blocks, ()))
        return self._block

    def skip_block(self) -> None:
        self.n_read += len(self._block)
        self._block.clear()


@dataclass
class Rows:
    """The rows of a file that are not empty. They can be read once."""

    source: Source
    stream: Iterator[Row]  # Once the head has been taken, it goes on from there.
    format: str
    delimiter: str | None = None  # A workbook has none.
    lines: Lines | None = None  # that the stream is parsed from, unless spaces align the cells

    def __iter__(self) -> Iterator[Row]:
        return chain(self.head, self.stream)

    @cached_property
    def head(self) -> list[Row]:
        head, n_rows, n_cells = [], 0, 0
        for row in self.stream:
            head.append(row)
            n_rows += not row.is_comment
            n_cells += len(row.cells)
            self.source.check(len(row.cells), self.source.limits.rows_or_columns, "columns")
            self.source.check(n_cells, 50 * HEAD_CELLS, "cells of comments and headings")
            if n_rows >= HEAD_ROWS or (n_cells > HEAD_CELLS and n_rows >= 20):
                break
        return head


@contextmanager
def open_rows(
    source: Source, delimiters: str = DELIMITERS, sheet: str | None = None, as_shown: bool = False
) -> Iterator[Rows]:
    """Open a file by its content, whatever its name. `as_shown` applies a sheet's id formats."""
    with source.open() as file:
        magic = file.read(4)
        file.seek(0)
        if magic in _OTHER_FORMATS:
            raise source.error(f"this is {_OTHER_FORMATS[magic]}. Save it as .xlsx, TSV or CSV.")
        if magic == ZIP:
            sheet = sheet or next(iter(sheet_names(source)), "")
            stream = _without_empty(_sheet_rows(file, source, sheet, as_shown), source)
            yield Rows(source, stream, f"the sheet {quoted(sheet)}")
            return
        binary = gzip.GzipFile(fileobj=file) if magic[:2] == GZIP else file
        try:
            yield _text_rows(_blocks_of_lines(binary, source), delimiters, source)
        except UnicodeDecodeError:
            raise source.error(
                "the encoding is not UTF-8. Save it as UTF-8 text ('CSV UTF-8' in Excel) or .xlsx."
            ) from None
        except DAMAGED_GZIP:
            raise source.error("the gzip file is damaged or cut short. Copy it again.") from None


def _blocks_of_lines(file: BinaryIO | gzip.GzipFile, source: Source) -> Iterator[list[str]]:
    """Decode a file piece by piece, so that reading stops as soon as a limit is passed."""
    pieces = iter(partial(file.read, BYTES_AT_ONCE), b"")
    texts, _ = webencodings.iter_decode(pieces, "utf-8", errors="strict")
    size, unfinished = 0, ""
    for text in map(io.IncrementalNewlineDecoder(None, translate=True).decode, texts):
        source.check(size := size + len(text), source.limits.unpacked_bytes, "bytes when unpacked")
        lines = text.split("\n")
        lines[0] = unfinished + lines[0]
        source.check(max(map(len, lines)), source.limits.line_characters, "characters in a line")
        if "\0" in text:
            raise source.error("this is not UTF-8 text. Save it as 'CSV UTF-8', TSV or .xlsx.")
        unfinished = lines.pop()
        if lines:
            yield lines
    if unfinished:
        yield [unfinished]


def _text_rows(blocks: Iterator[list[str]], delimiters: str, source: Source) -> Rows:
    head: list[str] = []
    for block in blocks:
        head += block
        if len(head) >= HEAD_LINES or (len(head) >= 10 and sum(map(len, head)) > HEAD_CHARACTERS):
            break
    lines, delimiter = Lines(chain([head], blocks)), _delimiter(head[:HEAD_LINES], delimiters)
    stream = _without_empty(_split(lines, delimiter, source), source)
    return Rows(source, stream, "delimited text", delimiter, None if delimiter == " " else lines)


def _split(lines: Lines, delimiter: str, source: Source) -> Iterator[Row]:
    texts, start = (line.strip() + "\n" for line in lines) if delimiter == " " else lines, 1
    try:
        for cells in csv.reader(texts, delimiter=delimiter, skipinitialspace=True):
            # A quotation mark that is not closed swallows the next lines, with their delimiters.
            if lines.n_read > start and any("\n" in c and delimiter in c for c in cells):
                raise csv.Error
            yield Row(start, cells)
            start = lines.n_read + 1  # The caller may have skipped a block in the meantime.
    except csv.Error:
        raise source.error(
            "a cell is too long, or a quotation mark is not closed. Mend that line.", start
        ) from None


def _delimiter(head: list[str], delimiters: str) -> str:
    """Return the first delimiter that splits many of the lines into the same number of cells."""
    lines = [line for line in head if line.strip() and not line.startswith(_PREAMBLE)][-40:]

    def lines_of_equal_width(delimiter: str) -> int:
        split = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
        try:
            widths = Counter(len(next(split([line]))) for line in lines if delimiter in line)
        except csv.Error:
            return 0
        return max((n for width, n in widths.items() if width > 1), default=0)

    scores = {delimiter: lines_of_equal_width(delimiter) for delimiter in delimiters}
    return next(d for d in delimiters if scores[d] >= 0.5 * max(scores.values()))


def _without_empty(rows: Iterator[Row], source: Source) -> Iterator[Row]:
    empty = 0  # A sheet formatted to its last row has a million such rows.
    for row in rows:
        if any(map(str.strip, row.cells)):
            yield row
        else:
            source.check(empty := empty + 1, 5 * source.limits.rows_or_columns, "empty lines")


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
        width, rows = 0, book[sheet].iter_rows(values_only=not as_shown) if sheet else ()
        for line, row in enumerate(rows, start=1):
            cells = list(map(_shown, row) if as_shown else row)
            # A sheet stores empty cells at the end of a row only if they have a format.
            while len(cells) > width and cells[-1] is None:
                cells.pop()
            width = max(width, len(cells))
            padding = [""] * (width - len(cells)) if cells else []
            yield Row(line, ["" if cell is None else str(cell) for cell in cells] + padding)


def _shown(cell: Any) -> object:
    """Return an id as its sheet shows it: 123 in the format "P"00000 is P00123."""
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
