"""What the other methods say of a sample. They stand beside its call, and never change it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from generules.rules.arrays import Bools, Ints
from generules.rules.evaluation.engine import Verdict


@dataclass(frozen=True)
class CrossCheck:
    """Marks are (classes + 1, samples). The last row stands for none of the classes."""

    backed: dict[str, Bools]  # by each method; the one that makes the call is first
    leader: Ints

    @classmethod
    def of(cls, verdict: Verdict, primary: str, damc_majority: Bools | None = None) -> Self:
        fuzzy, trunk = verdict.fuzzy.points, verdict.trunk.points
        never = np.zeros(fuzzy.shape[1], bool)
        backed = {
            "fuzzy": np.vstack([fuzzy == fuzzy.max(axis=0), never]),
            "trunk": np.vstack([trunk > 0, (trunk < 0).all(axis=0)]),
        }
        if damc_majority is not None:
            backed["damc"] = np.vstack([damc_majority, never])
        return cls({primary: backed[primary]} | backed, verdict.leader)

    @property
    def rivals(self) -> Bools:
        """What any other method backs, but for the leader."""
        _, *others = self.backed.values()
        backed = np.logical_or.reduce(others)
        return backed & (np.arange(len(backed))[:, None] != self.leader)
