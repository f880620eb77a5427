"""Applying DAMC-MC (Gantulga, Seo et al.): nearest neighbours on each class's own genes.

It stands beside the call, and never changes it.
"""

from dataclasses import dataclass

import numpy as np

from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.format.private import DamcFile, SampleRows

MIN_MEASURED = 0.75  # A sample with a smaller share of any subset's genes gets no opinion.


@dataclass(frozen=True)
class Support:
    """How many of each sample's neighbours are of each class, as (samples, classes) arrays.

    They are NaN where too many genes are missing.
    """

    by_class: Floats  # Each class's neighbours are found on that class's own subset of genes.
    whole: Floats  # These are found on the subset that was chosen for all classes at once.
    neighbours: int

    @property
    def majority(self) -> Bools:
        """Mark the (classes, samples) where more than half of the neighbours are of the class."""
        return (2 * self.by_class > self.neighbours + 1e-9).T

    @property
    def merged(self) -> Floats:
        """The paper's merge: the class's own support, with ties broken by `whole`."""
        return np.rint(self.by_class * 1e6) / 1e6 + self.whole * 1e-9

    @property
    def answer(self) -> Ints:
        merged = self.merged
        return np.where(merged.max(axis=1) >= 0, merged.argmax(axis=1), -1)


class Neighbours:
    """A DAMC-MC model as arrays, which finds a sample's neighbours among the training rows."""

    def __init__(self, file: DamcFile) -> None:
        self.file = file
        self._centres, self._spreads = np.array(file.centres), np.array(file.spreads)
        rows, self._classes = np.array(file.rows), np.eye(len(file.classes))[file.labels]
        # Classes may share a subset, so each distinct subset is searched only once.
        distinct = list(dict.fromkeys(map(tuple, file.subsets)))
        self._searches = [(np.array(s), np.ascontiguousarray(rows[:, s])) for s in distinct]
        self._fewest_genes = MIN_MEASURED * max(map(len, distinct))
        self._search_of = np.array([distinct.index(tuple(s)) for s in file.subsets])

    def support(self, values: Floats) -> Support:
        """Find the support for (samples, genes) values in the model's unit."""
        n_classes = len(self.file.classes)
        if (~np.isnan(values)).sum(axis=1).max() < self._fewest_genes:
            no_opinion = np.full((len(values), n_classes), np.nan)
            return Support(no_opinion, no_opinion, self.file.neighbours)
        standard = (values - self._centres) / self._spreads
        counts = np.empty((len(values), len(self._searches), n_classes))
        step = max(1, 10_000 // len(self._classes))  # Working in parts keeps the arrays small.
        for part in (slice(start, start + step) for start in range(0, len(values), step)):
            for s, (genes, rows) in enumerate(self._searches):
                counts[part, s] = self._count(standard[part, genes], rows)
        by_class = counts[:, self._search_of[:-1], np.arange(counts.shape[2])]
        return Support(by_class, counts[:, self._search_of[-1]], self.file.neighbours)

    @property
    def training_rows(self) -> SampleRows:
        rows = np.array(self.file.rows) * self._spreads + self._centres
        return SampleRows(genes=self.file.genes, aliases=self.file.aliases, rows=rows.tolist())

    def _count(self, samples: Floats, rows: Floats) -> Floats:
        k = self.file.neighbours
        squares = (samples[:, None] - rows) ** 2
        distances = np.fmax(squares, 0.0, out=squares).sum(axis=2)  # A missing gene adds 0.
        radius = np.partition(distances, k - 1, axis=1)[:, k - 1 : k]
        inside, edge = (distances < radius) @ self._classes, (distances == radius) @ self._classes
        # Neighbours that tie for the last places share them, so row order cannot matter.
        places = (k - inside.sum(axis=1, keepdims=True)) / edge.sum(axis=1, keepdims=True)
        counts = inside + edge * places
        counts[np.isnan(samples).sum(axis=1) > (1 - MIN_MEASURED) * samples.shape[1]] = np.nan
        return counts
