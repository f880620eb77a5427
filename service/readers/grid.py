"""A table's cells as text and numbers, before anything is known of what they stand for."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from operator import itemgetter
from typing import Any, Literal, Self

import numpy as np

from generules.rules.arrays import Floats
from generules.rules.errors import InputError, quoted
from generules.rules.evaluation.transforms import UNDETECTED_CT
from generules.rules.format.schema import ResultWarning
from generules.rules.vocabulary import LARGEST_VALUE, is_missing, is_undetected, meaning
from generules.service.readers.header import Layout
from generules.service.readers.numbers import NumberStyle, is_number
from generules.service.readers.rows import Row, Rows
from generules.service.readers.source import NO_NUMBERS, Source

MAX_TEXTS = 10_000_000  # This many different cells take about 600 MB as Python strings.
CELLS_AT_ONCE = 4000  # Fewer cost more calls, and more no longer stay in the processor's cache.
STYLE_CELLS = 2000  # This many numbers are enough to show how a file writes them.

Details = dict[str, list[str]]  # For each heading, a cell for every sample or for every gene.
Warnings = defaultdict[int, list[ResultWarning]]


@dataclass
class Grid:
    """A file's columns, which are always known by their positions in the file."""

    source: Source
    format: str
    headings: list[str]
    texts: dict[int, list[str]]
    numeric: list[int]
    values: Floats  # (rows, numeric columns)
    # A cell that is no number is an error only if its column turns out to be needed.
    errors: dict[int, InputError] = field(default_factory=dict)
    details: Details = field(default_factory=dict)  # rows of words that describe `numeric`
    rows_left_out: Counter[str] = field(default_factory=Counter)  # by their kind
    blank_wells: set[str] = field(default_factory=set)  # the names of no-template wells
    # A named format says which columns are samples. One with an empty name gets its file's name.
    samples: Mapping[int, str] | None = None
    measurement: str | None = None
    are_counts: bool = False
    # A qPCR or nCounter run calls for a transform, may name housekeepers, and may have failed.
    assay: Literal["delta-ct", "log2-housekeeping"] | None = None
    housekeepers: Sequence[str] = ()
    run_warnings: Warnings = field(default_factory=lambda: defaultdict(list))  # by column

    @classmethod
    def of(
        cls, source: Source, format: str, genes: Details, samples: list[str], values: Floats
    ) -> Self:
        """Build a named format's grid from text about the genes, and (genes, samples) values."""
        numeric = list(range(len(genes), len(genes) + len(samples)))
        texts = dict(enumerate(genes.values()))
        return cls(source, format, [*genes, *samples], texts, numeric, values).as_format(format)

    def as_format(self, format: str, samples: Iterable[int] | None = None) -> Self:
        """Name the format, and its columns of samples. By default every numeric column is one."""
        columns = self.numeric if samples is None else samples
        self.format = format
        self.samples = {k: self.headings[k] for k in columns if k not in self.texts}
        return self

    def heading(self, column: int) -> str:
        return self.headings[column] or f"column {column + 1}"

    @cached_property
    def _place(self) -> dict[int, int]:
        return {column: place for place, column in enumerate(self.numeric)}

    def column(self, column: int) -> Floats:
        return self.values[:, self._place[column]]

    def numbers(self, columns: list[int]) -> Floats:
        """Return (rows, columns) values. Adjacent columns, which may be gigabytes, get no copy."""
        places = [self._place[k] for k in columns]
        adjacent = places and places == list(range(places[0], places[-1] + 1))
        return self.values[:, places[0] : places[-1] + 1] if adjacent else self.values[:, places]

    def details_of(self, columns: list[int]) -> Details:
        return {h: [cells[self._place[k]] for k in columns] for h, cells in self.details.items()}


def read_grid(rows: Rows, layout: Layout) -> Grid:
    """Read the rows under the header."""
    if not layout.numeric:
        raise rows.source.error(NO_NUMBERS)
    reader = _Reader(rows, layout)
    reader.add_rows(rows.head[layout.body :])
    while rows.lines and (lines := rows.lines.block()):
        if reader.add_at_once(lines):
            rows.lines.skip_block()
        else:
            reader.add_rows(islice(rows.stream, len(lines)))
    reader.add_rows(rows.stream)
    if not reader.values:
        raise rows.source.error("the table has a header, but no rows of values under it.")
    reader.grid.values = np.frombuffer(reader.values).reshape(-1, len(layout.numeric))
    return reader.grid


class _Reader:
    """Fills a grid, a block of rows at a time."""

    def __init__(self, rows: Rows, layout: Layout) -> None:
        header, _, numeric, text = layout
        self.values, texts = array("d"), {k: list[str]() for k in text}
        self.grid = Grid(rows.source, rows.format, header, texts, numeric, np.empty(0))
        self._delimiter, self._width = rows.delimiter, max(numeric + text) + 1
        span = slice(numeric[0], numeric[-1] + 1)
        adjacent = span.stop - span.start == len(numeric)
        self._numeric_cells = itemgetter(span) if adjacent else itemgetter(*numeric)
        self._style: NumberStyle | None = None  # It is unknown until a number has a mark in it.
        self._early_cells: list[str] = []  # Whole numbers from before then help to tell it.
        self._distinct = [set[str]() for _ in text]
        self._first_row: list[str] | None = None
        self._after_comment = False

    def add_at_once(self, lines: Collection[str]) -> bool:
        """Add lines in one quick step, and return True, if all are full rows of simple numbers."""
        grid, text = self.grid, "\n".join(lines)
        if (
            self._first_row is None
            or self._after_comment
            or (self._style and self._style.decimal != ".")
            or text.count(str(self._delimiter)) != len(lines) * (self._width - 1)
            # NumPy would differ from the csv module on a space before a quote, or an open quote.
            or ' "' in text
            or text.rpartition("\n")[2].count('"') % 2
        ):
            return False
        kinds = [("numbers", float, (len(grid.numeric),)), ("texts", object, (len(grid.texts),))]
        how: dict[str, Any] = {"delimiter": self._delimiter, "comments": None, "quotechar": '"'}
        try:
            rows = np.loadtxt(lines, kinds, usecols=[*grid.numeric, *grid.texts], ndmin=1, **how)
        except ValueError:
            return False
        texts = [list(map(str.strip, column)) for column in rows["texts"].T.tolist()]
        # Leave a repeated header, or a point that may not be decimal, to be read row by row.
        if (
            len(rows) < len(lines)
            or not (np.abs(rows["numbers"]) <= LARGEST_VALUE).all()
            or all(grid.headings[k] in cells for k, cells in zip(grid.texts, texts, strict=True))
            or (not self._style and text.count(".") != "".join(map("".join, texts)).count("."))
        ):
            return False
        self._store(rows["numbers"], texts)
        return True

    def add_rows(self, rows: Iterable[Row]) -> None:
        grid, of_values = self.grid, self._rows_of_values(rows)
        while block := list(islice(of_values, max(2, CELLS_AT_ONCE // self._width))):
            cells = [self._numeric_cells(row.cells) for row in block]
            values, errors = self._style_for(cells).parse(cells)
            for r, k, cause in errors:
                if is_undetected(cells[r][k]):
                    values[r, k], grid.assay = UNDETECTED_CT, "delta-ct"
                elif (column := grid.numeric[k]) not in grid.errors:
                    name, heading = self._name(block[r]), grid.headings[column]
                    cell = f"row {quoted(name)}, column {quoted(heading)}: {quoted(cells[r][k])}"
                    grid.errors[column] = grid.source.error(f"{cell} {cause}.", block[r].line)
            self._store(values, [[row.cells[k].strip() for row in block] for k in grid.texts])

    def _rows_of_values(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Yield the rows that hold values. Keep the others as details, or count them."""
        grid, header, width = self.grid, self.grid.headings, self._width
        for row in rows:
            first = self._first_row
            if len(row.cells) != width or not is_number(row.cells[grid.numeric[-1]]):
                if _is_comment(row, header, width):
                    grid.rows_left_out["comment or repeated header"] += 1
                    self._after_comment = first is not None
                    continue
                row = _with_full_width(row, width, grid.source)
                if not any(map(is_number, cells := self._numeric_cells(row.cells))):
                    if not (name := self._name(row)):
                        grid.rows_left_out["row with no name and no numbers"] += 1
                        continue
                    if _describes_columns(name, cells, above_values=first is None):
                        grid.details[name] = [cell.strip() for cell in cells]
                        continue
            elif row.cells[0].strip() == header[0] and _is_comment(row, header, width):
                self._after_comment = first is not None
                continue  # The samples have numbers for names, and the header came again.
            if self._after_comment and first and all(row.cells[k] == first[k] for k in grid.texts):
                raise grid.source.error(
                    f"the table starts again with {quoted(self._name(row))}, as if several files "
                    "were joined. Give them as separate files, or add a column of samples' names.",
                    row.line,
                )
            self._first_row, self._after_comment = first or row.cells, False
            yield row

    def _store(self, values: Floats, texts: list[list[str]]) -> None:
        source, limits = self.grid.source, self.grid.source.limits
        self.values.frombytes(values.tobytes())
        for column, cells in zip(self.grid.texts.values(), texts, strict=True):
            column += map(source.strings.setdefault, cells, cells)
        n_rows = len(self.values) // values.shape[1]
        if n_rows > limits.rows_or_columns:  # A long table may have more rows, but not more ids.
            for distinct, column in zip(self._distinct, self.grid.texts.values(), strict=True):
                distinct.update(column[-len(values) :] if distinct else column)
            source.check(min(map(len, self._distinct)), limits.rows_or_columns, "genes or samples")
        source.check(len(self.values), limits.values, "values")
        source.check(n_rows * len(texts), 4 * limits.values, "cells of annotation")
        source.check(len(source.strings), MAX_TEXTS, "different cells of annotation")

    def _style_for(self, rows: list[Sequence[str]]) -> NumberStyle:
        """The first block that has a point or a comma in a number settles the file's style."""
        if self._style is None:
            text = "".join(map("".join, rows))
            if "." in text or "," in text:
                cells = [*self._early_cells, *chain.from_iterable(rows)]
                marked = islice((cell for cell in cells if "." in cell or "," in cell), STYLE_CELLS)
                whole = islice(filter(str.isdigit, cells), STYLE_CELLS)
                if numbers := list(filter(is_number, marked)):
                    self._style = NumberStyle.of([*numbers, *whole], self._delimiter)
            self._early_cells = self._early_cells or list(islice(chain(*rows), 1000))
        return self._style or NumberStyle()

    def _name(self, row: Row) -> str:
        return next(filter(None, (row.cells[k].strip() for k in self.grid.texts)), "")


def _is_comment(row: Row, header: list[str], width: int) -> bool:
    """Whether a row is a comment, a note under the table, or the header once more."""
    cells = row.cells
    if row.is_comment:  # A name may begin with #, but then it has values beside it.
        return len(cells) < width or not any(map(is_number, cells[1:]))
    if cells[0].strip() == header[0] and [cell.strip() for cell in cells[:width]] == header[:width]:
        return True
    return " " in cells[0].strip() and not any(map(str.strip, cells[1:]))


def _with_full_width(row: Row, width: int, source: Source) -> Row:
    """Refuse a row of another width, except a gene with no value in one sample's list."""
    if len(row.cells) == 1 and width == 2:
        return Row(row.line, [*row.cells, ""])
    if len(row.cells) < width or any(map(str.strip, row.cells[width:])):
        raise source.error(
            f"the row has {len(row.cells)} cells, but the table has {width} columns. Look for a "
            "lost or stray separator, a decimal comma, or a file that was cut short.",
            row.line,
        )
    return row


def _describes_columns(name: str, cells: Sequence[str], above_values: bool) -> bool:
    """Whether a row with no numbers holds details, such as classes, rather than faulty values."""
    words = sum(not is_missing(cell) for cell in cells)
    named = meaning(name) in ("label", "patient", "sample detail", "description", "symbol")
    return words > 0 and (named or (above_values and words > 1))
