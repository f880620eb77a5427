"""A table's cells as text and numbers, before anything is known of what they stand for."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from operator import itemgetter
from typing import Any, Literal, Self

import numpy as np

from generules.rules.arrays import Floats
from generules.rules.errors import InputError, quoted
from generules.rules.evaluation.transforms import UNDETECTED_CT
from generules.rules.format.schema import ResultWarning
from generules.rules.vocabulary import LARGEST_VALUE, is_missing, is_undetected, meaning
from generules.service.readers.header import TableLayout
from generules.service.readers.numbers import NumberStyle, is_number
from generules.service.readers.rows import Row, Rows
from generules.service.readers.source import NO_NUMBERS, Source

MAX_TEXTS = 10_000_000  # different ones; each is a Python string, so this is about 600 MB
CELLS_AT_ONCE = 4000  # Fewer cost more calls, and more no longer stay in the processor's cache.
STYLE_CELLS = 2000  # enough to show how the file's numbers are written

Details = dict[str, list[str]]  # columns of text, by heading


@dataclass(frozen=True)
class Run:
    """What a file says of the qPCR or nCounter run that it came from."""

    transform: Literal["delta-ct", "log2-housekeeping"]  # that its values call for
    housekeepers: Sequence[str] = ()
    warnings: Mapping[str, Sequence[ResultWarning]] = field(default_factory=dict)  # by sample


@dataclass(frozen=True)
class Grid:
    """Columns are known by their positions in the file."""

    source: Source
    format: str
    headings: list[str]
    texts: dict[int, list[str]]
    numeric: list[int]
    values: Floats  # (rows, numeric columns)
    errors: dict[int, InputError] = field(default_factory=dict)  # They count if the column is used.
    described: Details = field(default_factory=dict)  # rows of words, over `numeric`
    skipped: Counter[str] = field(default_factory=Counter)  # other rows, by their kind
    # A named format knows the rest. A sample with an empty name gets its file's.
    samples: Mapping[int, str] | None = None  # by column
    measurement: str | None = None
    counts: bool = False  # True if the values are read counts
    run: Run | None = None

    @classmethod
    def of(
        cls, source: Source, format: str, genes: Details, samples: list[str], values: Floats
    ) -> Self:
        """From columns of text about the genes, and (genes, samples) values."""
        numeric = list(range(len(genes), len(genes) + len(samples)))
        texts = dict(enumerate(genes.values()))
        return cls(source, format, [*genes, *samples], texts, numeric, values).named(format)

    def named(self, format: str, columns: Iterable[int] | None = None) -> Self:
        """As a format whose samples are the given columns, or else all that hold values."""
        columns = self.numeric if columns is None else columns
        samples = {k: self.headings[k] for k in columns if k not in self.texts}
        return replace(self, format=format, samples=samples)

    def heading(self, column: int) -> str:
        return self.headings[column] or f"column {column + 1}"


def read_grid(head: list[Row], rows: Rows, layout: TableLayout, source: Source) -> Grid:
    """Read the rows under the header."""
    if not layout.numeric:
        raise source.error(NO_NUMBERS)
    reader = _Reader(layout, rows.delimiter, source)
    reader.add_rows(head[layout.body :])
    while rows.lines and (lines := rows.lines.ahead()):
        if reader.add_plain(lines):
            rows.lines.pass_over()
        else:
            reader.add_rows(islice(rows.stream, len(lines)))
    reader.add_rows(rows.stream)
    if not reader.values:
        raise source.error("the table has a header, but no rows of values under it.")
    values = np.frombuffer(reader.values).reshape(-1, len(layout.numeric))
    grid = Grid(source, rows.format, layout.header, reader.texts, layout.numeric, values)
    return replace(
        grid,
        errors=reader.errors,
        described=reader.described,
        skipped=reader.skipped,
        run=reader.run,
    )


class _Reader:
    def __init__(self, layout: TableLayout, delimiter: str | None, source: Source) -> None:
        self._layout, self._delimiter, self._source = layout, delimiter, source
        first, last = layout.numeric[0], layout.numeric[-1]
        in_a_run = last - first + 1 == len(layout.numeric)
        self._numbers = (
            itemgetter(slice(first, last + 1)) if in_a_run else itemgetter(*layout.numeric)
        )
        self._style: NumberStyle | None = None  # unknown until a number has a mark in it
        self._plain: list[str] = []  # some numbers from before that
        self._distinct = [set[str]() for _ in layout.text]
        self.values, self.texts = array("d"), {k: list[str]() for k in layout.text}
        self.errors: dict[int, InputError] = {}
        self.described: dict[str, list[str]] = {}
        self.skipped = Counter[str]()
        self.run: Run | None = None
        self._width = max(layout.numeric + layout.text) + 1
        self._first: list[str] | None = None  # the first row of values
        self._resumed = False  # True after a comment among the values

    def add_plain(self, lines: list[str]) -> bool:
        """Add lines in one step if all are full rows of plain numbers, and else leave them."""
        layout, text = self._layout, "".join(lines)
        if (
            self._first is None
            or self._resumed
            or (self._style and self._style.decimal != ".")
            or text.count(str(self._delimiter)) != len(lines) * (self._width - 1)
            or ' "' in text
            or lines[-1].count('"') % 2
        ):
            return False
        kinds = [("numbers", float, (len(layout.numeric),)), ("texts", object, (len(layout.text),))]
        how: dict[str, Any] = {"delimiter": self._delimiter, "comments": None, "quotechar": '"'}
        try:
            rows = np.loadtxt(lines, kinds, usecols=layout.numeric + layout.text, ndmin=1, **how)
        except ValueError:
            return False
        texts = [list(map(str.strip, column)) for column in rows["texts"].T.tolist()]
        if (
            len(rows) < len(lines)
            or not (np.abs(rows["numbers"]) <= LARGEST_VALUE).all()
            or all(layout.header[k] in column for k, column in zip(layout.text, texts, strict=True))
            or (not self._style and text.count(".") != "".join(map("".join, texts)).count("."))
        ):
            return False
        self._keep(rows["numbers"], texts)
        return True

    def add_rows(self, rows: Iterable[Row]) -> None:
        body = self._body(rows)
        while block := list(islice(body, max(2, CELLS_AT_ONCE // self._width))):
            self._add(block)

    def _body(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Yield the rows that hold values, and account for the others."""
        header, width = self._layout.header, self._width
        for row in rows:
            first = self._first
            if len(row.cells) != width or not is_number(row.cells[self._layout.numeric[-1]]):
                if _is_comment(row, header, width):
                    self.skipped["comment or repeated header"] += 1
                    self._resumed = first is not None
                    continue
                row = Row(row.line, _whole(row, width, self._source))
                if not any(map(is_number, numbers := self._numbers(row.cells))):
                    if not (name := self._name(row)):
                        self.skipped["row with no name and no numbers"] += 1
                        continue
                    if _describes_columns(name, numbers, above_values=first is None):
                        self.described[name] = [cell.strip() for cell in numbers]
                        continue
            elif row.cells[0].strip() == header[0] and _is_comment(row, header, width):
                self._resumed = first is not None
                continue  # The samples have numbers for names, and the header came again.
            if self._resumed and first and all(row.cells[k] == first[k] for k in self._layout.text):
                raise self._source.error(
                    f"the table starts again with {quoted(self._name(row))}, as if several files "
                    "were joined. Give them as separate files, or add a column of samples' names.",
                    row.line,
                )
            self._first, self._resumed = first or row.cells, False
            yield row

    def _add(self, rows: list[Row]) -> None:
        cells, source = [self._numbers(row.cells) for row in rows], self._source
        values, errors = self._style_for(cells).parse(cells)
        for r, k, cause in errors:
            if is_undetected(cells[r][k]):
                values[r, k], self.run = UNDETECTED_CT, Run("delta-ct")
            elif (column := self._layout.numeric[k]) not in self.errors:
                heading = quoted(self._layout.header[column])
                place = f"row {quoted(self._name(rows[r]))}, column {heading}"
                error = f"{place}: {quoted(cells[r][k])} {cause}."
                self.errors[column] = source.error(error, rows[r].line)
        self._keep(values, [[row.cells[k].strip() for row in rows] for k in self._layout.text])

    def _keep(self, values: Floats, texts: list[list[str]]) -> None:
        source, limits = self._source, self._source.limits
        self.values.frombytes(values.tobytes())
        for column, cells in zip(self.texts.values(), texts, strict=True):
            column += map(source.names.setdefault, cells, cells)
        n_rows = len(self.values) // values.shape[1]
        if n_rows > limits.side:  # Only a long table may be, and it repeats its names.
            for distinct, column in zip(self._distinct, self.texts.values(), strict=True):
                distinct.update(column[-len(values) :] if distinct else column)
            source.check(min(map(len, self._distinct)), limits.side, "genes or samples")
        source.check(len(self.values), limits.values, "values")
        source.check(n_rows * len(texts), 4 * limits.values, "cells of annotation")
        source.check(len(source.names), MAX_TEXTS, "different cells of annotation")

    def _style_for(self, rows: list[Sequence[str]]) -> NumberStyle:
        if self._style is None:
            text = "".join(map("".join, rows))
            if "." in text or "," in text:
                cells = [*self._plain, *chain.from_iterable(rows)]
                marked = islice((cell for cell in cells if "." in cell or "," in cell), STYLE_CELLS)
                whole = islice(filter(str.isdigit, cells), STYLE_CELLS)
                numbers = [*filter(is_number, marked), *whole]
                if any("." in number or "," in number for number in numbers):
                    self._style = NumberStyle.of(numbers, self._delimiter)
            self._plain = self._plain or list(islice(chain(*rows), 1000))
        return self._style or NumberStyle()

    def _name(self, row: Row) -> str:
        return next(filter(None, (row.cells[k].strip() for k in self._layout.text)), "")


def _is_comment(row: Row, header: list[str], width: int) -> bool:
    """A comment, a note under the table, or the header again where two files were joined."""
    cells = row.cells
    if row.is_comment:  # A name may begin with #, but then it has values beside it.
        return len(cells) < width or not any(map(is_number, cells[1:]))
    if cells[0].strip() == header[0] and [cell.strip() for cell in cells[:width]] == header[:width]:
        return True
    return " " in cells[0].strip() and not any(map(str.strip, cells[1:]))


def _whole(row: Row, width: int, source: Source) -> list[str]:
    cells = row.cells
    if len(cells) == 1 and width == 2:
        return [*cells, ""]
    if len(cells) < width or any(map(str.strip, cells[width:])):
        raise source.error(
            f"the row has {len(cells)} cells, but the table has {width} columns. Look for a lost "
            "or stray separator, a decimal comma, or a file that was cut short.",
            row.line,
        )
    return cells


def _describes_columns(name: str, cells: Sequence[str], above_values: bool) -> bool:
    """Whether a row with no numbers, such as the samples' classes, is meant as one of words."""
    words = sum(not is_missing(cell) for cell in cells)
    known = meaning(name) in ("label", "patient", "sample detail", "description", "symbol")
    return words > 0 and (known or (above_values and words > 1))
