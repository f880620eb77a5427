"""The geometry of a gene's chart: its grey zones, each class's training range, and the sample."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from generules.rules.format.schema import Gene

# Positions run from 0 to WIDTH. The classes' names stand to the left of START.
WIDTH, START = 240, 66
LONGEST_NAME = 12


@dataclass(frozen=True)
class Lane:
    name: str
    start: float
    end: float

    @property
    def label(self) -> str:
        """Names that share a long beginning differ at the end, so the middle goes."""
        return self.name if len(self.name) <= LONGEST_NAME else f"{self.name[:6]}~{self.name[-5:]}"


@dataclass(frozen=True)
class Gauge:
    lanes: list[Lane]
    ramps: list[tuple[float, float]]
    sample: float | None

    @classmethod
    def of(
        cls, gene: Gene, classes: Sequence[str], value: float = math.nan, cuts: Sequence[float] = ()
    ) -> Self:
        """With a trunk level's `cuts`, the one band lies between them."""
        summaries = {name: gene.by_class[name] for name in classes}
        sides = {tuple(c[k : k + 2]) for c in gene.terms.values() for k in (0, 2)}
        sides = {(min(cuts), max(cuts))} if cuts else sides
        ramps = sorted((a, b) for a, b in sides if a is not None and b is not None)
        shown = [
            x for ends in (*ramps, *((s.low, s.high) for s in summaries.values())) for x in ends
        ]
        shown += [] if math.isnan(value) else [value]
        low, high = min(shown), max(shown)

        def at(x: float) -> float:
            return round(START + (WIDTH - START - 4) * (x - low) / ((high - low) or 1), 1)

        return cls(
            [Lane(name, at(own.low), at(own.high)) for name, own in summaries.items()],
            [(at(a), at(b)) for a, b in ramps],
            None if math.isnan(value) else at(value),
        )
