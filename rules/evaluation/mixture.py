"""Whether the markers of another class show in a sample. Arrays have one column per sample."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.format.schema import RuleFile

# A class shows if more than one in so many of its measured markers pass their limits, and at
# least so many do. One alone may be a tumour's own oddity.
ONE_IN, FEWEST = 3, 2


@dataclass(frozen=True)
class MixtureTest:
    """A rule file's mixtures as (other class, marker, host class) arrays."""

    rows: Ints  # among the file's genes
    limits: Floats
    listed: Bools  # False where an array is padded

    @classmethod
    def of(cls, file: RuleFile) -> Self | None:
        if not (mixtures := file.checks.mixtures):
            return None
        row_of, n = {gene.id: row for row, gene in enumerate(file.genes)}, len(file.classes)
        shape = n, max(len(own.limits) for own in mixtures), n
        rows, limits, listed = np.zeros(shape, np.int64), np.zeros(shape), np.zeros(shape, bool)
        for own in mixtures:
            at = file.classes.index(own.other), slice(len(own.limits)), file.classes.index(own.host)
            rows[at], listed[at] = [row_of[gene] for gene in own.limits], True
            limits[at] = list(own.limits.values())
        return cls(rows, limits, listed)

    @property
    def genes(self) -> Ints:
        return np.unique(self.rows[self.listed])

    def other_class(self, values: Floats, hosts: Ints) -> Ints:
        """The first class that shows by the most markers, or -1."""
        x, listed = values[self.rows[..., hosts], np.arange(len(hosts))], self.listed[..., hosts]
        over = (listed & (x > self.limits[..., hosts])).sum(axis=1)
        shows = (over >= FEWEST) & (ONE_IN * over > (listed & ~np.isnan(x)).sum(axis=1))
        return np.where(shows.any(axis=0), (over * shows).argmax(axis=0), -1)
