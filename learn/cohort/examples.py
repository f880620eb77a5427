"""The labelled examples that the learners share, and a first, cheap pass over all their genes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from generules.learn.kernels import blocks, kernel, map_threads
from generules.rules.arrays import Bools, Floats, Ints

VALUES_AT_ONCE = 2**17  # A pass over every gene reads blocks that fit the processor's cache.
MANY_GENES = 2000  # So many genes stand for a whole profile. More would only cost time.
SCREENED_PER_CLASS = 300  # More keep weaker markers, and slow every later step.
MAX_SCREENED = 1500  # With many classes this limit saves time, and keeps fewer for each.
MIN_MEASURED = 0.8  # A gene missing in more of the training samples would often block a call.
# A gene with under this share of the 90th percentile of the spreads sits at its floor. An
# unfiltered matrix has thousands, which say nothing of how much a gene varies.
AT_FLOOR = 0.15


class Names(NamedTuple):
    """What the matrix's columns and the class numbers are called."""

    genes: list[str]
    classes: list[str]


class Matrix(NamedTuple):
    """Samples × genes, with NaN for missing. It is read in parts, so that no fold copies it."""

    shape: tuple[int, ...]
    read: Callable[[Ints, Ints], Floats]  # It takes some rows and some columns.


@dataclass(frozen=True)
class Examples:
    """Rows of a matrix with their classes, sorted by class.

    A sample with a set-valued class appears once for each of its classes, with that class's share
    as its weight.
    """

    matrix: Matrix
    rows: Ints
    labels: Ints
    weights: Floats
    n_classes: int

    @classmethod
    def of(
        cls,
        matrix: Floats | Matrix,
        labels: Ints,
        n_classes: int,
        rows: Ints | None = None,
        weights: Floats | None = None,
    ) -> Self:
        """Sort examples by class. By default each row of the matrix is one example."""
        order = np.argsort(labels, kind="stable")
        rows = np.arange(len(labels)) if rows is None else rows
        weights = np.ones(len(labels)) if weights is None else weights
        if isinstance(matrix, np.ndarray):
            matrix = Matrix(matrix.shape, partial(gather, matrix))
        return cls(matrix, rows[order], labels[order], weights[order], n_classes)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: Ints) -> Self:
        """Return the examples at the given positions."""
        keep = np.sort(positions)
        kept = self.rows[keep], self.labels[keep], self.weights[keep]
        return type(self)(self.matrix, *kept, self.n_classes)

    def thinned(self, about: int) -> Self:
        """Keep evenly spaced examples of each class, so that a step's time stops growing."""
        sizes, most = self.class_sizes, max(about // self.n_classes, 10)
        spaced = [np.linspace(0, size - 1, min(size, most)).astype(int) for size in sizes]
        return self.take(np.concatenate(list(map(np.add, self.class_starts, spaced))))

    def values(self, genes: Ints) -> Floats:
        """Return the given genes' values as a (genes, examples) array."""
        return np.ascontiguousarray(self.matrix.read(self.rows, genes).T)

    def moments(self, n_jobs: int | None = None) -> "Moments":
        return class_moments([self], n_jobs)[0]

    @property
    def gene_blocks(self) -> list[Ints]:
        """Cut the columns into blocks, whose bounds do not depend on the number of threads."""
        n_samples, n_genes = self.matrix.shape
        genes, size = np.arange(n_genes), max(VALUES_AT_ONCE // n_samples, 64)
        return [genes[block] for block in blocks(n_genes, size)]

    @cached_property
    def class_starts(self) -> Ints:
        """Class c occupies the positions from `class_starts[c]` up to `class_starts[c + 1]`."""
        return np.searchsorted(self.labels, np.arange(self.n_classes + 1))

    @property
    def class_sizes(self) -> Ints:
        return np.diff(self.class_starts)

    @cached_property
    def balanced_weights(self) -> Floats:
        """These weights give each class the same total, and sum to 1."""
        totals = np.bincount(self.labels, self.weights)
        return self.weights / totals[self.labels] / np.count_nonzero(totals)

    def bootstrap(self, n_bags: int, rng: np.random.Generator) -> Floats:
        """Draw samples with replacement. Returns (bags, examples) weights, 0 when out of bag.

        Within a bag each class has the same total, and the weights sum to 1.
        """
        samples, sample_of = np.unique(self.rows, return_inverse=True)
        n = len(samples)
        drawn = rng.integers(n, size=(n_bags, n)) + n * np.arange(n_bags)[:, None]
        counts = np.bincount(drawn.ravel(), minlength=n_bags * n).reshape(n_bags, n)
        bags = counts[:, sample_of] * self.weights
        for of_class in np.split(bags, self.class_starts[1:-1], axis=1):
            of_class /= np.maximum(of_class.sum(1, keepdims=True), 1e-12)
        return np.ascontiguousarray(bags / bags.sum(1, keepdims=True))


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


def class_moments(sets: Sequence[Examples], n_jobs: int | None = None) -> list[Moments]:
    """Return each set's moments of every gene, in one pass over the matrix that the sets share."""
    matrix = sets[0].matrix

    def of_block(genes: Ints) -> list[tuple[Floats, Floats, Floats]]:
        values = np.ascontiguousarray(matrix.read(np.arange(matrix.shape[0]), genes))
        return [_moments(values, e.rows, e.labels, e.weights, e.n_classes) for e in sets]

    by_block = map_threads(of_block, sets[0].gene_blocks, n_jobs)
    return [Moments(*map(np.hstack, zip(*own, strict=True))) for own in zip(*by_block, strict=True)]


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


@kernel
def gather(matrix: Floats, rows: Ints, columns: Ints) -> Floats:
    """Return `matrix[np.ix_(rows, columns)]`, several times as fast in either memory order."""
    part = np.empty((len(rows), len(columns)))
    for start in range(0, len(columns), 64):
        for r in range(len(rows)):
            for c in range(start, min(start + 64, len(columns))):
                part[r, c] = matrix[rows[r], columns[c]]
    return part


@kernel
def _moments(
    matrix: Floats, rows: Ints, labels: Ints, weights: Floats, n_classes: int
) -> tuple[Floats, Floats, Floats]:
    """Return the fields of `Moments`. A missing value, which differs from itself, is skipped."""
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
