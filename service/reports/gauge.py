"""The layout of a small plot, which sets a sample's value beside some ranges."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from generules.rules.format.schema import FuzzyRule, Gene
from generules.rules.margins import Margin

# Positions run from 0 to WIDTH. The classes' names stand to the left of START.
WIDTH, START = 240, 66
LONGEST_NAME = 12


@dataclass(frozen=True)
class Band:
    name: str
    start: float
    end: float

    @property
    def label(self) -> str:
        """Names that share a long beginning differ at the end, so the middle goes."""
        return self.name if len(self.name) <= LONGEST_NAME else f"{self.name[:6]}~{self.name[-5:]}"


@dataclass(frozen=True)
class Gauge:
    bands: list[Band]
    ramps: list[tuple[float, float]]
    sample: float | None

    @classmethod
    def of(
        cls,
        gene: Gene,
        classes: Sequence[str],
        rules: Sequence[FuzzyRule] = (),
        value: float = math.nan,
        cuts: Sequence[float] = (),
    ) -> Self:
        """It shades the grey zones of the `rules`, or the band between a trunk level's `cuts`."""
        summaries = {name: gene.by_class[name] for name in classes}
        terms = (gene.terms[t.is_] for rule in rules for t in rule.if_ if t.gene == gene.id)
        sides = {tuple(corners[k : k + 2]) for corners in terms for k in (0, 2)}
        sides = {(min(cuts), max(cuts))} if cuts else sides
        ramps = sorted((a, b) for a, b in sides if a is not None and b is not None)
        return cls.scaled({name: (s.low, s.high) for name, s in summaries.items()}, ramps, value)

    @classmethod
    def of_margin(cls, margin: Margin) -> Self:
        """The scores that pass run from the limit to the plot's edge."""
        spans = {"training": (margin.usual.low, margin.usual.high)} if margin.usual else {}
        numbers = [0, margin.value, margin.limit, *spans.get("training", ())]
        room = (max(numbers) - min(numbers)) / 10
        edge = max(numbers) + room if margin.too_low else min(numbers)
        spans["passes"] = min(margin.limit, edge), max(margin.limit, edge)
        return cls.scaled(spans, [], margin.value, min(numbers))

    @classmethod
    def scaled(
        cls,
        spans: Mapping[str, tuple[float, float]],
        ramps: Sequence[tuple[float, float]],
        value: float,
        *also: float,
    ) -> Self:
        shown = [x for ends in (*ramps, *spans.values(), also) for x in ends]
        shown += [] if math.isnan(value) else [value]
        low, high = min(shown), max(shown)

        def at(x: float) -> float:
            return round(START + (WIDTH - START - 4) * (x - low) / ((high - low) or 1), 1)

        return cls(
            [Band(name, at(start), at(end)) for name, (start, end) in spans.items()],
            [(at(a), at(b)) for a, b in ramps],
            None if math.isnan(value) else at(value),
        )
