"""What a rule's conditions can ask about: one gene, or two that matter only together."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from generules.learn.data.examples import Examples
from generules.learn.data.pairs import Way
from generules.rules.arrays import Floats, Ints
from generules.rules.format.schema import Term

Conjunction = tuple[Term, Term]

# For each way, the conjunctions that put a sample above, and those that put it below.
SIDES: dict[Way, tuple[list[Conjunction], list[Conjunction]]] = {
    Way.IN_STEP: ([("high", "high")], [("low", "low")]),
    Way.APART: ([("high", "low")], [("low", "high")]),
    Way.CROSSED: ([("high", "high"), ("low", "low")], [("high", "low"), ("low", "high")]),
}


@dataclass(frozen=True)
class Attributes:
    """Each has two genes, with one ramp each. A gene alone is given twice."""

    genes: Ints  # (attributes, 2) columns of the matrix
    ramps: Floats  # (attributes, 2, start and end)
    ways: Ints

    @classmethod
    def of_genes(cls, genes: Ints, ramps: Floats) -> Self:
        twice = np.repeat(np.arange(len(genes))[:, None], 2, axis=1)
        return cls(genes[twice], ramps[twice], np.full(len(genes), Way.IN_STEP))

    def __len__(self) -> int:
        return len(self.ways)

    def take(self, positions: Ints | slice) -> Self:
        return type(self)(*(getattr(self, f.name)[positions] for f in fields(self)))

    @property
    def sizes(self) -> Ints:
        """In genes."""
        return 1 + (self.genes[:, 0] != self.genes[:, 1])

    def highs(self, examples: Examples, which: int) -> Floats:
        """The (attributes, examples) membership of the first or second gene in "high"."""
        values, ramps = examples.values(self.genes[:, which]), self.ramps[:, which]
        return np.clip((values - ramps[:, :1]) / np.diff(ramps), 0, 1)

    def sides(self, examples: Examples) -> tuple[Floats, Floats]:
        """How far each example is above and below: (attributes, examples), NaN if missing."""
        above, pairs = self.highs(examples, 0), np.flatnonzero(self.sizes == 2)
        below = 1 - above
        for k in pairs:
            both = above[k].copy(), self.take(slice(k, k + 1)).highs(examples, 1)[0]
            above[k], below[k] = (
                sum(strength(terms, *both) for terms in side) for side in SIDES[self.ways[k]]
            )
        return above, below

    def degrees(self, examples: Examples) -> Floats:
        """From 0 for fully below, to 1 for fully above."""
        above, below = self.sides(examples)
        return (above - below + 1) / 2

    def memberships(self, examples: Examples) -> Floats:
        """As those of a partition whose terms are below and above."""
        degrees = self.degrees(examples)
        for k in np.flatnonzero(self.sizes == 2):  # Two genes that move together stay near a half.
            known = np.ma.masked_invalid(degrees[k])
            degrees[k] = (
                ((known - known.mean()) / (3 * known.std()) + 0.5).clip(0, 1).filled(np.nan)
            )
        return np.nan_to_num(np.stack([1 - degrees, degrees, 0 * degrees], axis=1))


def strength(terms: Conjunction, *highs: Floats) -> Floats:
    return np.minimum(
        *(h if term == "high" else 1 - h for term, h in zip(terms, highs, strict=True))
    )
