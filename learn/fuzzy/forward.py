"""The wrapper for a scorecard: forward selection from the ranking, by the expected confusion.

Each attribute's degree is taken as normal within a class, with a shared and shrunken covariance.
That predicts how often each two classes would be confused, with no cross-validation.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from generules.learn.data.examples import Examples
from generules.learn.fuzzy.attributes import Attributes
from generules.rules.arrays import Floats, Ints

# Correlations are shrunk as if by this many samples with none, and always by at least this share,
# since classes are not really normal. Less lets a gene in for cancelling another's noise.
PRIOR_SAMPLES, LEAST_SHRINKAGE = 60, 0.3
POOLING = 0.25  # of a shrunken variance comes from the other genes'
# A gene is taken to be this noisy at least, in typical spreads. That favours genes whose classes
# lie far apart over genes that merely happen to vary little.
NOISE = 0.35
# Two classes at a squared distance of D are confused in proportion to exp(-D / this).
CONFUSION = 10.0
DOUBTED = 0.4  # standard errors come off each class's offset, since the best owe some to luck
# A gene's gain is weighed by its importance to this power. More trusts the forest more.
FOREST_SAY, LEAST_IMPORTANCE = 0.25, 0.1


@dataclass(frozen=True)
class Separation:
    """The class means of the attributes' degrees, and their covariance within classes."""

    means: Floats  # (classes, attributes)
    residuals: Floats  # (attributes, examples); their products give the covariance
    ridge: Floats  # and this is added to its diagonal
    sizes: Ints  # of the classes

    @classmethod
    def of(cls, attributes: Attributes, examples: Examples, typical_spread: float) -> Self:
        degrees, n = attributes.degrees(examples), len(examples)
        known, in_class = ~np.isnan(degrees), np.eye(examples.n_classes)[examples.labels]
        counts = known @ in_class
        means = np.full(counts.shape, 0.5)
        np.divide(np.where(known, degrees, 0) @ in_class, counts, out=means, where=counts > 0)
        # Halfway between counting samples equally, which is steadier, and counting classes so.
        weights = np.sqrt(examples.balanced_weights)
        residuals = np.where(known, degrees - means[:, examples.labels], 0)
        residuals *= np.sqrt(weights / weights.mean())
        residuals /= np.sqrt(np.maximum(counts.sum(axis=1) - examples.n_classes, 1))[:, None]
        variance = (residuals**2).sum(axis=1)
        shrinkage = 1 - (1 - LEAST_SHRINKAGE) * n / (PRIOR_SAMPLES + n)
        noise = (NOISE * typical_spread / np.diff(attributes.ramps[:, 0])[:, 0]) ** 2
        pooling = POOLING * (attributes.sizes == 1)  # A pair's degrees are on a scale of their own.
        ridge = shrinkage * (variance + pooling * (variance.mean() - variance)) + noise + 1e-9
        return cls(
            means.T, residuals * np.sqrt(1 - shrinkage), ridge, np.diff(examples.class_starts)
        )

    def take(self, positions: Ints) -> Self:
        own = self.means[:, positions], self.residuals[positions], self.ridge[positions]
        return type(self)(*own, self.sizes)

    @property
    def variance(self) -> Floats:
        return (self.residuals**2).sum(axis=1) + self.ridge

    @property
    def offsets(self) -> Floats:
        """How far each class surely lies from the middle of the classes."""
        offsets = self.means - self.means.mean(axis=0)
        doubt = DOUBTED * np.sqrt(self.variance / self.sizes[:, None])
        return offsets - np.clip(offsets, -doubt, doubt)

    @cached_property
    def covariance(self) -> Floats:
        return self.residuals @ self.residuals.T + np.diag(self.ridge)


def forward_selection(
    separation: Separation, importance: Floats, sizes: Ints, max_genes: int
) -> Ints:
    """Take the attribute that most lowers the confusion, given those taken, until none fits.

    `importance` falls along the ranking, and `sizes` counts each attribute's genes.
    """
    means, residuals, variance = separation.offsets, separation.residuals, separation.variance
    a, b = np.triu_indices(len(means), 1)
    distances, factor = np.zeros(len(a)), np.zeros((max_genes, len(sizes)))
    enough = importance[min(max_genes, len(sizes) - 1)] + 1e-9
    trust = (np.minimum(importance / enough, 1) + LEAST_IMPORTANCE) ** FOREST_SAY
    chosen, free, room = list[int](), sizes <= max_genes, max_genes
    while free.any():
        hard = np.argsort(distances, kind="stable")[: 2 * len(means) if chosen else None]
        added = (means[a[hard]] - means[b[hard]]) ** 2 / variance
        confusion = np.exp((distances.min() - distances[hard]) / CONFUSION)
        gains = confusion @ -np.expm1(-added / CONFUSION) * trust
        best, step = int(np.where(free, gains, -1).argmax()), len(chosen)
        # One step of a Cholesky factorisation leaves what each other attribute has to add.
        shared = residuals @ residuals[best] - factor[:step, best] @ factor[:step]
        factor[step] = shared / np.sqrt(variance[best])
        own = means[:, best] / np.sqrt(variance[best])
        distances += (own[a] - own[b]) ** 2
        means -= np.outer(own, factor[step])
        variance = np.maximum(variance - factor[step] ** 2, 1e-9)
        chosen.append(best)
        free[best], room = False, room - sizes[best]
        free &= sizes <= room
    return np.array(chosen, np.int64)
