"""A first, cheap pass over every gene, which leaves a few hundred for the costly steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from generules.learn.cohort.examples import Examples
from generules.learn.kernels import kernel, map_threads
from generules.rules.arrays import Floats, Ints

SCREENED_PER_CLASS = 300  # More keep weaker markers, and slow every later step.
MAX_SCREENED = 1500  # so that the time stops growing with the classes
MIN_MEASURED = 0.8  # A gene missing in more of the training samples would often block a call.
# A gene with under this share of the 90th percentile of the spreads sits at its floor. An
# unfiltered matrix has thousands, which say nothing of how much a gene varies.
SILENT = 0.15


@dataclass(frozen=True)
class Moments:
    """Each gene's class means and its spread within classes."""

    means: Floats  # (classes, genes)
    spread: Floats  # pooled standard deviation
    measured: Floats  # share of examples with a value

    @cached_property
    def typical_spread(self) -> float:
        """The median spread. It damps scores, so that a nearly constant gene cannot win."""
        varying = self.spread[self.spread > 1e-9 * np.abs(self.means).max(axis=0)]
        if not len(varying):
            return 1e-9
        return float(np.median(varying[varying >= SILENT * np.quantile(varying, 0.9)]))

    @cached_property
    def variation(self) -> Floats:
        """Within the classes and between them."""
        return np.hypot(self.spread, self.means.std(axis=0))

    @cached_property
    def usable(self) -> Floats:
        """1 for the genes that are measured often enough to learn from, else 0."""
        return (self.measured >= min(MIN_MEASURED, np.median(self.measured))).astype(float)

    @cached_property
    def screened(self) -> Ints:
        """The genes that FRF-fs's filter and the second lines choose from."""
        return screen(self, min(SCREENED_PER_CLASS * len(self.means), MAX_SCREENED))

    def contrasts(self) -> Floats:
        """The damped t-score of each class against the mean of the others: (classes, genes)."""
        others = (self.means.sum(axis=0) - self.means) / (len(self.means) - 1)
        return (self.means - others) * self._per_unit

    def closest_contrasts(self) -> Floats:
        """The same for each class against its closest rival. Other classes would dilute them."""
        scores, n = self.means * self._per_unit, len(self.means)
        if n == 2:
            return scores[:0]
        squares = np.einsum("ag,bg->ab", scores, scores)
        distances = np.add.outer(squares.diagonal(), squares.diagonal()) - 2 * squares
        np.fill_diagonal(distances, np.inf)
        a, b = np.unique(np.sort([np.arange(n), distances.argmin(axis=1)], axis=0), axis=1)
        return scores[a] - scores[b]

    @property
    def _per_unit(self) -> Floats:
        return self.usable / (self.spread + self.typical_spread)


def class_moments(sets: Sequence[Examples], n_jobs: int | None = None) -> list[Moments]:
    """Each set's moments of every gene, skipping missing values, in one pass over their matrix."""
    matrix = sets[0].matrix

    def of_block(genes: Ints) -> list[tuple[Floats, Floats, Floats]]:
        values = np.ascontiguousarray(matrix.read(np.arange(matrix.n_samples), genes))
        return [_moments(values, e.rows, e.labels, e.weights, e.n_classes) for e in sets]

    return [
        Moments(*(np.concatenate(column, axis=-1) for column in zip(*parts, strict=True)))
        for parts in zip(*map_threads(of_block, matrix.gene_blocks, n_jobs), strict=True)
    ]


def screen(moments: Moments, n_genes: int) -> Ints:
    return in_turns(np.abs(np.vstack([moments.contrasts(), moments.closest_contrasts()])), n_genes)


def in_turns(strength: Floats, n_genes: int) -> Ints:
    """Return up to `n_genes` genes, taking the strongest of each row in turn."""
    turns = np.array([strongest(row, n_genes) for row in strength])
    # Within a turn the strongest goes first, so that the order of the classes cannot matter.
    within = np.argsort(-np.take_along_axis(strength, turns, axis=1), axis=0, kind="stable")
    turns = np.take_along_axis(turns, within, axis=0).T.ravel()
    _, first = np.unique(turns, return_index=True)
    genes = turns[np.sort(first)][:n_genes]
    informative = genes[strength[:, genes].max(axis=0) > 0]
    return informative if len(informative) else genes[:1]


def strongest(scores: Floats, n: int) -> Ints:
    """Return the indices of the `n` highest scores, best first. The first index wins a tie."""
    n = min(n, len(scores))
    top = np.flatnonzero(scores >= np.partition(scores, -n)[-n])
    return top[np.argsort(-scores[top], kind="stable")][:n]


@kernel
def _moments(
    matrix: Floats, rows: Ints, labels: Ints, weights: Floats, n_classes: int
) -> tuple[Floats, Floats, Floats]:
    width = matrix.shape[1]
    totals, means = np.zeros((n_classes, width)), np.zeros((n_classes, width))
    for i in range(len(rows)):
        values, total, mean = matrix[rows[i]], totals[labels[i]], means[labels[i]]
        weight = weights[i]
        for g in range(width):
            known = values[g] == values[g]
            total[g] += weight if known else 0.0
            mean[g] += weight * values[g] if known else 0.0
    measured = np.zeros(width)
    for g in range(width):
        overall = 0.0
        for c in range(n_classes):
            measured[g] += totals[c, g]
            overall += means[c, g]
        # A class with no value of the gene gets the overall mean, so it shows no contrast.
        overall /= max(measured[g], 1e-12)
        for c in range(n_classes):
            means[c, g] = means[c, g] / totals[c, g] if totals[c, g] > 0 else overall
    spread = np.zeros(width)
    for i in range(len(rows)):
        values, mean, weight = matrix[rows[i]], means[labels[i]], weights[i]
        for g in range(width):
            residual = values[g] - mean[g]
            spread[g] += weight * residual * residual if residual == residual else 0.0
    everything = weights.sum()
    for g in range(width):
        spread[g] = np.sqrt(spread[g] / max(measured[g] - n_classes, 1.0))
        measured[g] /= everything
    return means, spread, measured
