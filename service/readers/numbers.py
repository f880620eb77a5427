"""Numbers as people write them: decimal commas, grouped thousands, and words for missing."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from generules.rules.arrays import Floats
from generules.rules.vocabulary import LARGEST_VALUE, is_missing, is_undetected

_TOO_LARGE = (
    "is infinite or too large. Write NA if it is missing, and add 1 before taking the logarithm of "
    "a zero"
)

_NUMBER = re.compile(r"[-+−]?(\d+([.,'’\s]\d{3})*([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?|[-+]?[iI]nf")
_SPACING = re.compile(r"(?<=\d)['’\s](?=\d{3}\b)")
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d*)?")
    for mark, other in (",.", ".,")
}


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None or is_undetected(cell)


@dataclass(frozen=True)
class NumberStyle:
    """A file's decimal mark and its mark between thousands. Each is None if it is in doubt."""

    decimal: str | None = "."
    grouping: str | None = None

    @classmethod
    def of(cls, cells: Sequence[str], delimiter: str | None) -> Self:
        """Tell the style from some of a file's numbers. 1,234 alone does not tell it."""
        cells = [_without_spacing(cell) for cell in cells]
        with_comma, with_point = ([cell for cell in cells if mark in cell] for mark in ",.")
        commas = sum(_proves_decimal(cell, ",", ".") for cell in with_comma)
        points = sum(_proves_decimal(cell, ".", ",") for cell in with_point)
        if commas > points or (not points and any(cell.count(".") > 1 for cell in with_point)):
            return cls(",", ".")
        if points or any(cell.count(",") > 1 for cell in with_comma):
            return cls(".", ",")
        # Every mark could be either. If they part thousands, smaller numbers will have no mark.
        hundreds = any(len(cell) == 3 and cell.isdigit() for cell in cells)
        if with_comma and not with_point and not hundreds and (delimiter == ";" or len(cells) > 30):
            return cls(",", None)
        among_whole = hundreds or len(cells) - len(with_point) > max(len(with_point), 10)
        # In a workbook, which has no delimiter, a point is always decimal.
        return cls(None if with_point and among_whole and delimiter else ".", None)

    def parse(self, rows: list[Sequence[str]]) -> tuple[Floats, list[tuple[int, int, str]]]:
        """Convert rows of cells. A missing cell is NaN, and so is an invalid one.

        Also return the errors, each with its row, its column and its cause.
        """
        values, errors = np.empty((len(rows), len(rows[0]))), []
        if not self._parse_at_once(chain.from_iterable(rows), values.ravel()):
            for r, cells in enumerate(rows):
                if not self._parse_at_once(cells, values[r]):
                    for k, cell in enumerate(cells):
                        try:
                            values[r, k] = self._parse_cell(cell)
                        except ValueError as cause:
                            values[r, k] = np.nan
                            errors.append((r, k, str(cause)))
        beyond = np.abs(values) > LARGEST_VALUE
        values[beyond] = np.nan
        return values, errors + [(r, k, _TOO_LARGE) for r, k in np.argwhere(beyond).tolist()]

    def _parse_at_once(self, cells: Iterable[str], out: Floats) -> bool:
        """Fill `out` and return True if Python can read every cell as it stands."""
        if self.decimal == ".":
            with suppress(ValueError):
                out[...] = np.fromiter(map(float, cells), float, len(out))
                return True
        return False

    def _parse_cell(self, cell: str) -> float:
        if self.decimal == "." or "." not in cell:
            try:
                return float(cell.replace(",", ".") if self.decimal == "," else cell)
            except ValueError:
                pass
        if is_missing(cell):
            return np.nan
        if not _NUMBER.fullmatch(cell.strip()):
            raise ValueError("is not a number. Correct it, or write NA if it is missing")
        text = _without_spacing(cell)
        if self.grouping and _GROUPED[self.grouping].fullmatch(text):
            text = text.replace(self.grouping, "")
        marks = [mark for mark in text if mark in ",."]
        if marks not in ([], [self.decimal]):
            raise ValueError(
                "may have a decimal mark or a thousands separator. Write every number with a "
                "decimal point and no separator"
            )
        return float(text.replace(",", "."))


def _without_spacing(cell: str) -> str:
    return _SPACING.sub("", cell.strip().replace("−", "-"))


def _proves_decimal(cell: str, mark: str, other: str) -> bool:
    if cell.count(mark) > 1 or cell.rfind(mark) < cell.rfind(other):
        return False
    return not _GROUPED[mark].fullmatch(cell)
