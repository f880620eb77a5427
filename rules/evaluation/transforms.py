"""Transforms, which turn a sample's raw values into the unit of a model's thresholds.

docs/architecture.md lists the steps of adding one. Arrays have one column per sample.
"""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.arithmetic import VALUE_LIMIT, ordered_sum, ranks_among
from generules.rules.format.schema import Duplicates, Input, RuleFile

HIGHEST_LOG = 40.0  # No log-scale expression value comes near this.
USUAL_LIBRARY_SIZE = 20_000_000.0  # Made-up samples get this, which is enough for any model.
# Laboratories write the number of cycles for a target that never amplified: 40, 45 or 50.
UNDETECTED_CT, LAST_CT = 40.0, 45.0


class Transform(ABC):
    """One transform, with the settings that a rule file's `input` gives it."""

    duplicates: ClassVar[Duplicates] = "mean"  # A new model combines a repeated gene in this way.
    needs_library_size: ClassVar[bool] = False
    needs_housekeepers: ClassVar[bool] = False  # If so, they are the model's reference genes.
    inexact: ClassVar[bool] = False  # If true, the runtimes may differ in a value's last bit.
    portable: ClassVar[bool] = False  # If true, only the order of a sample's values counts.
    lowest, highest = -math.inf, math.inf  # Every transformed value lies between these.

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


class AsMeasured(Transform):
    def apply(self, raw: Floats, reference: Floats, library_size: Floats | None) -> Floats:
        return np.clip(raw, -VALUE_LIMIT, VALUE_LIMIT)

    def undo(self, values: Floats, reference_rows: Ints) -> Floats:
        return values.copy()

    def expects(self, low: float, high: float) -> str:
        kind = "log-scale values" if high < HIGHEST_LOG else "values"
        return f"{kind}, typically from {_span(low, high)}"


class Log2(Transform):
    inexact = True

    def __init__(self, settings: Input) -> None:
        super().__init__(settings)
        assert settings.floor is not None
        self.floor, self.lowest = settings.floor, math.log2(settings.floor)

    def apply(self, raw: Floats, reference: Floats, library_size: Floats | None) -> Floats:
        return np.log2(np.clip(raw, self.floor, VALUE_LIMIT))

    def undo(self, values: Floats, reference_rows: Ints) -> Floats:
        return np.exp2(np.clip(values, -99, 99))

    def expects(self, low: float, high: float) -> str:
        return f"unlogged values, typically from {_span(2 ** min(low, 99), 2 ** min(high, 99))}"


class Log2Cpm(Transform):
    duplicates = "sum"
    needs_library_size = inexact = True
    lowest = 0.0

    def apply(self, raw: Floats, reference: Floats, library_size: Floats | None) -> Floats:
        assert library_size is not None
        return np.log2(np.clip(raw, 0.0, VALUE_LIMIT) / library_size * 1e6 + 1.0)

    def undo(self, values: Floats, reference_rows: Ints) -> Floats:
        return (np.exp2(np.clip(values, 0, 99)) - 1) * USUAL_LIBRARY_SIZE / 1e6

    def expects(self, low: float, high: float) -> str:
        return "raw read counts, neither logged nor normalised"


class Rank(Transform):
    duplicates = "max"  # Only a maximum keeps its rank through any change of units.
    portable = True
    lowest, highest = 0.0, 100.0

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


class Housekeeping(Transform):
    """How far a gene's expression lies above the mean of the sample's housekeepers, in log2."""

    needs_housekeepers = inexact = True
    direction: ClassVar[float]  # It is 1 if the logged value rises with expression, and else -1.
    raw_name: ClassVar[str]  # Messages call a raw value by this name.

    def __init__(self, settings: Input) -> None:
        super().__init__(settings)
        assert settings.housekeeping is not None and settings.lowest is not None
        self.levels, self.lowest = settings.housekeeping, settings.lowest

    @staticmethod
    @abstractmethod
    def logged(raw: Floats) -> Floats:
        """Put raw values on a scale where 1 is a doubling. A gene that is undetected gets NaN."""

    @staticmethod
    @abstractmethod
    def unlogged(logged: Floats) -> Floats:
        """Turn logged values back into raw ones."""

    @classmethod
    def detected(cls, raw: Floats) -> Bools:
        return ~np.isnan(cls.logged(raw))

    @classmethod
    def level(cls, reference: Floats) -> Floats:
        """Return the housekeepers' logged mean, or NaN unless all of them are detected."""
        return ordered_sum(cls.logged(reference)) / len(reference)

    def apply(self, raw: Floats, reference: Floats, library_size: Floats | None) -> Floats:
        level = self.level(reference)
        values = np.fmax(self.direction * (self.logged(raw) - level), self.lowest)
        return np.where(np.isnan(raw) | np.isnan(level), np.nan, values)

    def undo(self, values: Floats, reference_rows: Ints) -> Floats:
        values = values.copy()
        values[reference_rows] -= np.nan_to_num(values[reference_rows]).mean(axis=0)
        return self.unlogged((self.levels.low + self.levels.high) / 2 + self.direction * values)

    def expects(self, low: float, high: float) -> str:
        usual = _span(*self.unlogged(np.array([self.levels.low, self.levels.high])))
        return f"raw {self.raw_name}s, not normalised, whose housekeepers average {usual}"


class DeltaCt(Housekeeping):
    direction = -1.0
    raw_name = "Ct value"

    @staticmethod
    def logged(raw: Floats) -> Floats:
        return np.where((raw > 0) & (raw < LAST_CT) & (raw != UNDETECTED_CT), raw, np.nan)

    @staticmethod
    def unlogged(logged: Floats) -> Floats:
        return logged


class Log2Housekeeping(Housekeeping):
    direction = 1.0
    raw_name = "count"

    @staticmethod
    def logged(raw: Floats) -> Floats:
        return np.log2(np.where(raw > 0, np.minimum(raw, VALUE_LIMIT), np.nan))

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
# A user may choose among these. The rank transform is chosen by the parameter `portable` instead.
TRANSFORM_CHOICES = ("auto", *(name for name, kind in TRANSFORMS.items() if not kind.portable))


def transform_of(settings: Input) -> Transform:
    return TRANSFORMS[settings.transform](settings)


def to_raw(values: Floats, file: RuleFile) -> Floats:
    """Make up raw values that a model's transform turns into these, as nearly as can be."""
    return transform_of(file.input).undo(values, file.reference_rows)


def could_be_cycles(raw: Floats) -> bool:
    """Ct values lie mostly from 15 to 35. Logged expression lies lower, and counts vary more."""
    values = raw[raw > 0]
    if len(values) <= 0.9 * np.count_nonzero(~np.isnan(raw)):
        return False
    low, middle, high = np.percentile(values, [2, 50, 99])
    return bool(low >= 5 and 18 <= middle <= UNDETECTED_CT and high <= 50)


def _span(*ends: float) -> str:
    """Write a range such as "1.5 to 1,200", with two significant digits."""
    return " to ".join(f"{float(f'{end:.2g}'):,.10g}" for end in ends)
