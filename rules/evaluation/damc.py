"""Applying DAMC-MC (Gantulga, Seo et al.): nearest neighbours on each class's own genes.

It stands beside the call, and never changes it.
"""

from dataclasses import dataclass

import numpy as np

from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.format.private import DamcFile, SampleRows

MIN_MEASURED = 0.75  # of each subset's genes; with fewer there is no opinion


@dataclass(frozen=True)
class Support:
    """How many of a sample's neighbours are of each class. NaN where there is no opinion."""

    by_class: Floats  # (samples, classes), each class on its own genes
    whole: Floats  # (samples, classes), on the genes of the whole set
    neighbours: int

    @property
    def majority(self) -> Bools:
        """The (classes, samples) where a class has most of its neighbours."""
        return (2 * self.by_class > self.neighbours + 1e-9).T

    @property
    def merged(self) -> Floats:
        """The paper's merge: the class's own support, with ties settled on the whole set."""
        return np.rint(self.by_class * 1e6) / 1e6 + self.whole * 1e-9

    @property
    def answer(self) -> Ints:
        merged = self.merged
        return np.where(merged.max(axis=1) >= 0, merged.argmax(axis=1), -1)


class Neighbours:
    """A DAMC-MC model laid out for evaluation."""

    def __init__(self, file: DamcFile) -> None:
        self.file = file
        self._centres, self._spreads = np.array(file.centres), np.array(file.spreads)
        rows, self._classes = np.array(file.rows), np.eye(len(file.classes))[file.labels]
        # Two classes share one subset, so each distinct subset is searched once.
        distinct = list(dict.fromkeys(map(tuple, file.subsets)))
        self._searches = [(np.array(s), np.ascontiguousarray(rows[:, s])) for s in distinct]
        self._fewest_genes = MIN_MEASURED * max(map(len, distinct))
        self._search_of = np.array([distinct.index(tuple(s)) for s in file.subsets])

    def support(self, values: Floats) -> Support:
        """Find the support for (samples, genes) values in the declared unit."""
        n_classes = len(self.file.classes)
        if (~np.isnan(values)).sum(axis=1).max() < self._fewest_genes:
            no_opinion = np.full((len(values), n_classes), np.nan)
            return Support(no_opinion, no_opinion, self.file.neighbours)
        standard = (values - self._centres) / self._spreads
        counts = np.empty((len(values), len(self._searches), n_classes))
        step = max(1, 10_000 // len(self._classes))
        for start in range(0, len(values), step):
            for s, (genes, rows) in enumerate(self._searches):
                counts[start : start + step, s] = self._count(
                    standard[start : start + step, genes], rows
                )
        by_class = counts[:, self._search_of[:-1], np.arange(counts.shape[2])]
        return Support(by_class, counts[:, self._search_of[-1]], self.file.neighbours)

    @property
    def training_rows(self) -> SampleRows:
        rows = np.array(self.file.rows) * self._spreads + self._centres
        return SampleRows(genes=self.file.genes, aliases=self.file.aliases, rows=rows.tolist())

    def _count(self, samples: Floats, rows: Floats) -> Floats:
        k = self.file.neighbours
        squares = (samples[:, None] - rows) ** 2
        distances = np.fmax(squares, 0.0, out=squares).sum(axis=2)  # skips missing genes
        radius = np.partition(distances, k - 1, axis=1)[:, k - 1 : k]
        inside, edge = (distances < radius) @ self._classes, (distances == radius) @ self._classes
        # Neighbours that tie for the last places share them, so row order cannot matter.
        places = (k - inside.sum(axis=1, keepdims=True)) / edge.sum(axis=1, keepdims=True)
        counts = inside + edge * places
        counts[np.isnan(samples).sum(axis=1) > (1 - MIN_MEASURED) * samples.shape[1]] = np.nan
        return counts
