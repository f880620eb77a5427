"""How closely a sample follows a class's medians. Arrays have one column per sample."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.arithmetic import ordered_sum
from generules.rules.format.schema import Likeness, RuleFile

FLAT = 1e-9  # A variance under this share of the mean square is rounding error.

# Whether a likeness measures each gene from the middle of the classes. That leaves only what tells
# the classes apart, where the genes' own levels say what kind of tissue it is.
FROM_MIDDLE = {"tissue": False, "confirmation": True}


@dataclass(frozen=True)
class Pattern:
    """What each class looks like on some genes."""

    origin: Floats  # (genes, 1)
    centres: Floats  # (genes, classes), from the origin
    weights: Floats  # (genes, 1)

    @classmethod
    def of(cls, key: str, medians: Floats, spread: Floats) -> Self:
        """`medians` is (genes, classes), and `spread` has one entry for each gene."""
        middle = ordered_sum(medians.T) / medians.shape[1]
        origin = (middle if FROM_MIDDLE[key] else np.zeros(len(medians)))[:, None]
        return cls(origin, medians - origin, 1 / (spread * spread)[:, None])

    def correlation(self, values: Floats, classes: Ints) -> Floats:
        """Pearson's, weighted, of each sample with the given class over the measured genes."""
        a, b = values - self.origin, self.centres[:, classes]
        missing = np.isnan(a)
        a[missing] = 0.0
        w = np.where(missing, 0.0, self.weights)
        wa, wb = w * a, w * b
        total, sa, sb, aa, bb, ab = map(ordered_sum, (w, wa, wb, wa * a, wb * b, wa * b))
        total = np.where(total > 0, total, 1.0)
        va, vb = aa - sa * sa / total, bb - sb * sb / total
        varies = (va > FLAT * aa) & (vb > FLAT * bb)
        scale = np.sqrt(np.where(varies, va, 1.0)) * np.sqrt(np.where(varies, vb, 1.0))
        return np.where(varies, (ab - sa * sb / total) / scale, 0.0)


@dataclass(frozen=True)
class LikenessTest:
    """One of a rule file's likenesses, laid out for evaluation."""

    rows: Ints  # among the file's genes
    pattern: Pattern
    limits: Floats  # for each class

    @classmethod
    def of(cls, key: str, likeness: Likeness, file: RuleFile, medians: Floats) -> Self:
        row_of = {gene.id: row for row, gene in enumerate(file.genes)}
        rows = np.array([row_of[gene] for gene in likeness.genes])
        spread = np.array([file.genes[row].spread for row in rows])
        limits = np.array([likeness.min_correlation[name] for name in file.classes])
        return cls(rows, Pattern.of(key, medians[rows], spread), limits)

    def fails(self, values: Floats, classes: Ints) -> Bools:
        return self.pattern.correlation(values[self.rows], classes) < self.limits[classes]
