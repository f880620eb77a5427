"""The labelled examples that the learners share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from generules.learn.kernels import blocks, kernel
from generules.rules.arrays import Floats, Ints

VALUES_AT_ONCE = 2**17  # in a pass over every gene; few enough to stay in the processor's cache


@kernel
def gather(matrix: Floats, rows: Ints, columns: Ints) -> Floats:
    """`matrix[np.ix_(rows, columns)]`, several times as fast whichever way round it is stored."""
    part = np.empty((len(rows), len(columns)))
    for start in range(0, len(columns), 64):
        for r in range(len(rows)):
            for c in range(start, min(start + 64, len(columns))):
                part[r, c] = matrix[rows[r], columns[c]]
    return part


@dataclass(frozen=True)
class Matrix:
    """Samples × genes, with NaN for missing. It is read in parts, so that no fold copies it."""

    n_samples: int
    n_genes: int
    read: Callable[[Ints, Ints], Floats]  # some rows and columns

    @property
    def gene_blocks(self) -> list[Ints]:
        """Their bounds do not depend on the number of threads."""
        genes, size = np.arange(self.n_genes), max(VALUES_AT_ONCE // self.n_samples, 64)
        return [genes[block] for block in blocks(self.n_genes, size)]


@dataclass(frozen=True)
class Examples:
    """Rows of a matrix with their classes, sorted by class.

    Folds refer to rows of one matrix, so they do not copy it. A sample with a set-valued class
    appears once for each of its classes, with that class's share as its weight.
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
            matrix = Matrix(len(matrix), matrix.shape[1], partial(gather, matrix))
        return cls(matrix, rows[order], labels[order], weights[order], n_classes)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: Ints) -> Self:
        """Return the examples at the given positions."""
        keep = np.sort(positions)
        return replace(
            self, rows=self.rows[keep], labels=self.labels[keep], weights=self.weights[keep]
        )

    def at_most(self, per_class: int) -> Ints:
        """The positions of evenly spaced examples, so that a step's time stops growing."""
        members = np.split(np.arange(len(self)), self.class_starts[1:-1])
        spaced = (
            np.linspace(0, len(positions) - 1, min(len(positions), per_class))
            for positions in members
        )
        return np.concatenate(
            [positions[k.astype(int)] for positions, k in zip(members, spaced, strict=True)]
        )

    def values(self, genes: Ints) -> Floats:
        """Return the given genes' values as a (genes, examples) array."""
        return np.ascontiguousarray(self.matrix.read(self.rows, genes).T)

    @cached_property
    def class_starts(self) -> Ints:
        """Class c occupies the positions from `class_starts[c]` up to `class_starts[c + 1]`."""
        return np.searchsorted(self.labels, np.arange(self.n_classes + 1))

    @cached_property
    def balanced_weights(self) -> Floats:
        """Weights that give each class the same total, and sum to 1."""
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
        for start, stop in zip(self.class_starts, self.class_starts[1:], strict=False):
            bags[:, start:stop] /= np.maximum(bags[:, start:stop].sum(1, keepdims=True), 1e-12)
        return np.ascontiguousarray(bags / bags.sum(1, keepdims=True))
