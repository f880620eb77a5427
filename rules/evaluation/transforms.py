"""The ways from a sample's raw values to the unit that a model's thresholds are written in.

docs/architecture.md lists the steps of adding one. Arrays have one column per sample.
"""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.arithmetic import VALUE_LIMIT, ordered_sum, ranks_among
from generules.rules.format.schema import Duplicates, Input, Range

HIGHEST_LOG = 40.0  # No log-scale expression value comes near this.
USUAL_LIBRARY_SIZE = 20_000_000.0  # for made-up samples; deep enough for any model
# Laboratories write the number of cycles for a target that never amplified: 40, 45 or 50.
UNDETECTED_CT, LAST_CT = 40.0, 45.0


class Transform(ABC):
    """One transform, with the settings that a rule file's `input` gives it."""

    duplicates: ClassVar[Duplicates] = "mean"  # how a new model combines repeated genes
    needs_library_size: ClassVar[bool] = False
    needs_housekeepers: ClassVar[bool] = False  # They are its reference genes.
    inexact: ClassVar[bool] = False  # Runtimes may differ in the last bit.
    portable: ClassVar[bool] = False  # only the order of a sample's values counts
    highest: ClassVar[float] = math.inf  # No transformed value is over this.

    def __init__(self, settings: Input) -> None:
        self.settings = settings

    @abstractmethod
    def apply(self, raw: Floats, reference: Floats, library_size: Floats | None) -> Floats:
        """Transform any genes, given the same samples' raw reference values. NaN stays NaN."""

    @abstractmethod
    def undo(self, values: Floats, reference_rows: Ints) -> Floats:
        """Make up raw values for all of a model's genes that come as near `values` as can be."""

    @abstractmethod
    def expects(self, low: float, high: float) -> str:
        """Say what a sample must hold, if the model's genes typically lie from low to high."""

    @property
    def lowest(self) -> float:
        """No transformed value is under this."""
        return -math.inf


class AsMeasured(Transform):
    def apply(self, raw: Floats, reference: Floats, library_size: Floats | None) -> Floats:
        return np.clip(raw, -VALUE_LIMIT, VALUE_LIMIT)

    def undo(self, values: Floats, reference_rows: Ints) -> Floats:
        return values.copy()

    def expects(self, low: float, high: float) -> str:
        kind = "log-scale values" if high < HIGHEST_LOG else "values"
        return f"{kind}, {_typically(low, high)}"


class Log2(Transform):
    inexact = True

    def apply(self, raw: Floats, reference: Floats, library_size: Floats | None) -> Floats:
        assert self.settings.floor is not None
        return np.log2(np.clip(raw, self.settings.floor, VALUE_LIMIT))

    def undo(self, values: Floats, reference_rows: Ints) -> Floats:
        return np.exp2(np.clip(values, -99, 99))

    def expects(self, low: float, high: float) -> str:
        return f"unlogged values, {_typically(2 ** min(low, 99), 2 ** min(high, 99))}"

    @property
    def lowest(self) -> float:
        assert self.settings.floor is not None
        return math.log2(self.settings.floor)


class Log2Cpm(Transform):
    duplicates = "sum"
    needs_library_size = True
    inexact = True

    def apply(self, raw: Floats, reference: Floats, library_size: Floats | None) -> Floats:
        assert library_size is not None
        return np.log2(np.clip(raw, 0.0, VALUE_LIMIT) / library_size * 1e6 + 1.0)

    def undo(self, values: Floats, reference_rows: Ints) -> Floats:
        return (np.exp2(np.clip(values, 0, 99)) - 1) * USUAL_LIBRARY_SIZE / 1e6

    def expects(self, low: float, high: float) -> str:
        return "raw read counts, neither logged nor normalised"

    @property
    def lowest(self) -> float:
        return 0.0


class Rank(Transform):
    duplicates = "max"  # Only a maximum keeps its rank through any change of units.
    portable = True
    highest = 100.0

    def apply(self, raw: Floats, reference: Floats, library_size: Floats | None) -> Floats:
        return ranks_among(raw, reference)

    def undo(self, values: Floats, reference_rows: Ints) -> Floats:
        # With the reference genes at 1, 2, 3 and so on, each half step is the next possible rank.
        raw = np.round(values * len(reference_rows) / 50) / 2 + 0.5
        reference = values[reference_rows]
        order = np.argsort(np.argsort(reference, axis=0, kind="stable"), axis=0)
        raw[reference_rows] = np.where(np.isnan(reference), np.nan, order + 1)
        return raw

    def expects(self, low: float, high: float) -> str:
        return "values in any unit, since only their order within a sample counts"

    @property
    def lowest(self) -> float:
        return 0.0


class Housekeeping(Transform):
    """How far a gene's expression lies above the mean of the sample's housekeepers, in log2."""

    needs_housekeepers = True
    inexact = True
    direction: ClassVar[float]  # in which the logged value moves as expression rises
    raw_name: ClassVar[str]  # what a raw value is called

    @staticmethod
    @abstractmethod
    def detected(raw: Floats) -> Bools:
        """False for NaN too."""

    @classmethod
    @abstractmethod
    def logged(cls, raw: Floats) -> Floats:
        """On a scale of doublings, with NaN unless detected."""

    @staticmethod
    @abstractmethod
    def unlogged(logged: Floats) -> Floats:
        """The raw values."""

    @classmethod
    def level(cls, reference: Floats) -> Floats:
        """The housekeepers' mean. NaN unless all of them are detected."""
        return ordered_sum(cls.logged(reference)) / len(reference)

    @property
    def levels(self) -> Range:
        assert self.settings.housekeeping is not None
        return self.settings.housekeeping

    @property
    def lowest(self) -> float:
        assert self.settings.lowest is not None
        return self.settings.lowest

    def apply(self, raw: Floats, reference: Floats, library_size: Floats | None) -> Floats:
        level = self.level(reference)
        values = np.fmax(self.direction * (self.logged(raw) - level), self.lowest)
        return np.where(np.isnan(raw) | np.isnan(level), np.nan, values)

    def undo(self, values: Floats, reference_rows: Ints) -> Floats:
        values = values.copy()
        values[reference_rows] -= np.nan_to_num(values[reference_rows]).mean(axis=0)
        return self.unlogged((self.levels.low + self.levels.high) / 2 + self.direction * values)

    def expects(self, low: float, high: float) -> str:
        ends = self.unlogged(np.array([self.levels.low, self.levels.high]))
        start, end = map(_rounded, ends.tolist())
        return f"raw {self.raw_name}s, not normalised, whose housekeepers average {start} to {end}"


class DeltaCt(Housekeeping):
    direction = -1.0
    raw_name = "Ct value"

    @staticmethod
    def detected(raw: Floats) -> Bools:
        return (raw > 0) & (raw < LAST_CT) & (raw != UNDETECTED_CT)

    @classmethod
    def logged(cls, raw: Floats) -> Floats:
        return np.where(cls.detected(raw), raw, np.nan)

    @staticmethod
    def unlogged(logged: Floats) -> Floats:
        return logged


class Log2Housekeeping(Housekeeping):
    direction = 1.0
    raw_name = "count"

    @staticmethod
    def detected(raw: Floats) -> Bools:
        return raw > 0

    @classmethod
    def logged(cls, raw: Floats) -> Floats:
        return np.log2(np.where(cls.detected(raw), np.minimum(raw, VALUE_LIMIT), np.nan))

    @staticmethod
    def unlogged(logged: Floats) -> Floats:
        return np.exp2(np.clip(logged, -99, 99))


TRANSFORMS: dict[str, type[Transform]] = {
    "none": AsMeasured,
    "log2": Log2,
    "log2-cpm": Log2Cpm,
    "rank": Rank,
    "delta-ct": DeltaCt,
    "log2-housekeeping": Log2Housekeeping,
}
# What a user may choose. A portable transform has a parameter of its own.
TRANSFORM_CHOICES = ("auto", *(name for name, kind in TRANSFORMS.items() if not kind.portable))


def transform_of(settings: Input) -> Transform:
    return TRANSFORMS[settings.transform](settings)


def could_be_cycles(raw: Floats) -> bool:
    """Mostly from the teens to the thirties. Logged expression lies lower, and counts wider."""
    values = raw[raw > 0]
    if len(values) <= 0.9 * np.count_nonzero(~np.isnan(raw)):
        return False
    low, middle, high = np.percentile(values, [2, 50, 99])
    return bool(low >= 5 and 18 <= middle <= UNDETECTED_CT and high <= 50)


def _typically(low: float, high: float) -> str:
    return f"typically from {_rounded(low)} to {_rounded(high)}"


def _rounded(value: float) -> str:
    return f"{float(f'{value:.2g}'):,.10g}"
