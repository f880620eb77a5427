"""What the other methods say of a sample. They stand beside its call, and never change it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from generules.rules.arrays import Bools, Ints
from generules.rules.evaluation.engine import Verdict


@dataclass(frozen=True)
class CrossCheck:
    """Marks are (classes, samples)."""

    backed: dict[str, Bools]  # by each method; the one that makes the call is first
    leader: Ints

    @classmethod
    def of(cls, verdict: Verdict, primary: str, damc_majority: Bools | None = None) -> Self:
        fuzzy, trunk = verdict.fuzzy.points, verdict.trunk.points
        backed = {"fuzzy": fuzzy == fuzzy.max(axis=0), "trunk": trunk > 0}
        if damc_majority is not None:
            backed["damc"] = damc_majority
        return cls({primary: backed[primary]} | backed, verdict.leader)

    @property
    def rivals(self) -> Bools:
        """What another method backs in place of the leader.

        One that backs the leader among others, or no class, says next to nothing against a call.
        """
        _, *others = self.backed.values()
        each = np.arange(len(self.leader))
        return np.logical_or.reduce([marks & ~marks[self.leader, each] for marks in others])
