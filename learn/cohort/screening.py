"""A first, cheap pass over every gene, which leaves a few hundred for the costly steps."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from generules.rules.arrays import Bools, Floats, Ints

SCREENED_PER_CLASS = 300  # More keep weaker markers, and slow every later step.
MAX_SCREENED = 1500  # With many classes this limit saves time, and keeps fewer for each.
MIN_MEASURED = 0.8  # A gene missing in more of the training samples would often block a call.
# A gene with under this share of the 90th percentile of the spreads sits at its floor. An
# unfiltered matrix has thousands, which say nothing of how much a gene varies.
AT_FLOOR = 0.15


@dataclass(frozen=True)
class Moments:
    """Each gene's class means, its pooled standard deviation, and its share of measured values."""

    means: Floats  # (classes, genes)
    spread: Floats
    measured: Floats

    @cached_property
    def typical_spread(self) -> float:
        """The median spread damps scores, so that a nearly constant gene cannot win."""
        varying = self.spread[self.spread > 1e-9 * np.abs(self.means).max(axis=0)]
        if not len(varying):
            return 1e-9
        return float(np.median(varying[varying >= AT_FLOOR * np.quantile(varying, 0.9)]))

    @cached_property
    def variation(self) -> Floats:
        """This standard deviation counts the differences between the classes too."""
        return np.hypot(self.spread, self.means.std(axis=0))

    @cached_property
    def usable(self) -> Bools:
        """Mark the genes that are measured often enough to learn from."""
        return self.measured >= min(MIN_MEASURED, np.median(self.measured))

    @cached_property
    def screened(self) -> Ints:
        """FRF-fs's filter and the check for mixtures choose from these genes."""
        return self.screen(min(SCREENED_PER_CLASS * len(self.means), MAX_SCREENED))

    def screen(self, n_genes: int) -> Ints:
        """Return the best genes of each class, against all others and against its closest rival.

        Among all the others, the genes that part two close classes would not stand out.
        """
        scores, n = self.means * self._per_unit, len(self.means)
        squares = np.einsum("ag,bg->ab", scores, scores)
        distances = np.add.outer(squares.diagonal(), squares.diagonal()) - 2 * squares
        np.fill_diagonal(distances, np.inf)
        a, b = np.unique(np.sort([np.arange(n), distances.argmin(axis=1)], axis=0), axis=1)
        closest = scores[a] - scores[b] if n > 2 else scores[:0]
        return in_turns(np.abs(np.vstack([self.contrasts(), closest])), n_genes)

    def contrasts(self) -> Floats:
        """Return each class's damped t-score against the mean of the others: (classes, genes)."""
        others = (self.means.sum(axis=0) - self.means) / (len(self.means) - 1)
        return (self.means - others) * self._per_unit

    @property
    def _per_unit(self) -> Floats:
        return self.usable / (self.spread + self.typical_spread)


def in_turns(strength: Floats, n_genes: int) -> Ints:
    """Return up to `n_genes` genes, taking the strongest of each row in turn."""
    turns = np.array([strongest(row, n_genes) for row in strength])
    # Within a turn the strongest goes first, so that the order of the classes cannot matter.
    within = np.argsort(-np.take_along_axis(strength, turns, axis=1), axis=0, kind="stable")
    genes = pd.unique(np.take_along_axis(turns, within, axis=0).T.ravel())[:n_genes]
    informative = genes[strength[:, genes].max(axis=0) > 0]
    return informative if len(informative) else genes[:1]


def strongest(scores: Floats, n: int) -> Ints:
    """Return the indices of the `n` highest scores, best first. The first index wins a tie."""
    if n >= len(scores):
        return np.argsort(-scores, kind="stable")
    top = np.flatnonzero(scores >= np.partition(scores, -n)[-n])
    return top[np.argsort(-scores[top], kind="stable")][:n]
