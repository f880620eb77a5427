"""The geometry of a gene's gauge: its terms, each class's training range, and the sample."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

from generules.rules.format.schema import Gene

WIDTH = 200
_MARGIN = 19  # room for the names of the outer terms


@dataclass(frozen=True)
class Lane:
    name: str
    start: float
    median: float
    end: float


@dataclass(frozen=True)
class Gauge:
    """Positions from 0 to WIDTH."""

    lanes: list[Lane]
    ramps: list[tuple[float, float]]
    terms: dict[str, float]  # where each term's name goes
    sample: float | None

    @classmethod
    def of(
        cls, gene: Gene, classes: Sequence[str], value: float = math.nan, cuts: Sequence[float] = ()
    ) -> Self:
        """With a trunk level's `cuts`, the one band lies between them."""
        edges = [*cuts] or [x for corners in gene.terms.values() for x in corners if x is not None]
        shown = [*edges, *(x for c in gene.by_class.values() for x in (c.low, c.high))]
        shown += [] if math.isnan(value) else [value]
        low, high = min(shown), max(shown)

        def at(x: float) -> float:
            return round(_MARGIN + (WIDTH - 2 * _MARGIN) * (x - low) / ((high - low) or 1), 1)

        sides = {tuple(c[k : k + 2]) for c in gene.terms.values() for k in (0, 2)}
        sides = {(min(cuts), max(cuts))} if cuts else sides
        ramps = sorted((at(a), at(b)) for a, b in sides if a is not None and b is not None)
        places = {"low": 0.0, "medium": at(fmean(edges or [low])), "high": float(WIDTH)}
        summaries = [gene.by_class[name] for name in classes]
        return cls(
            [
                Lane(n, at(s.low), at(s.median), at(s.high))
                for n, s in zip(classes, summaries, strict=True)
            ],
            ramps,
            {term: places[term] for term in gene.terms},
            None if math.isnan(value) else at(value),
        )
