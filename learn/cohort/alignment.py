"""Comparing two platforms: whether they share a scale, and a line between them for each gene.

The lines align one study with another, and bridge a model to a new laboratory.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from generules.learn.cohort.examples import Examples
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.format.schema import Gene

# Two studies share a scale unless their genes' squared gaps exceed BY_CHANCE times what chance
# gives, plus a NEGLIGIBLE share of a gene's variance. Aligning a smaller gap would add error.
BY_CHANCE, NEGLIGIBLE = 3.0, 0.1
MAX_STRETCH = 0.25  # Their typical spreads may differ by this log ratio, beyond chance.
QUIETEST = 0.1  # A gene with under this share of the typical spread is at its platform's floor.
# A marker is given up if its correlation between the platforms is under WEAK, and SHORTFALL
# standard errors under the expected one. A stricter test would drop good markers by chance.
WEAK, SHORTFALL = 0.2, 3.0
PAIRED = 0.8  # One gene, measured on two platforms, is expected to have this correlation.
TAILS = 1.5  # Expression has heavy tails, so its spread is this much less certain than a normal's.


def share_a_scale(first: Examples, other: Examples) -> bool:
    """Compare two studies class by class. Both have the same genes and the same classes."""
    ours, theirs = first.moments(), other.moments()
    sizes = np.array([first.class_sizes, other.class_sizes])
    freedom = (sizes - 1).sum(axis=1)
    variances = [(m.spread**2 + m.typical_spread**2) / 2 for m in (ours, theirs)]
    noise = np.average(variances, axis=0, weights=freedom + 1e-9)
    gaps = (ours.means - theirs.means).mean(axis=0) * (ours.measured * theirs.measured > 0)
    chance = (1 / sizes).sum() / first.n_classes**2
    stretch = abs(np.log(ours.typical_spread / theirs.typical_spread))
    stretched = freedom.all() and stretch > MAX_STRETCH + np.sqrt((1 / freedom).sum())
    return bool(not stretched and np.mean(gaps**2 / noise) <= BY_CHANCE * chance + NEGLIGIBLE)


@dataclass(frozen=True)
class GeneMap:
    """On the new platform, each gene's value is `offset + slope * old`."""

    offset: Floats
    slope: Floats  # It is always above 0.
    error: Floats  # This is the standard error of the offset.
    flat: Bools  # The new platform gives the gene one value, or none.
    contrary: Bools  # The new values do not follow the classes, or the samples' old values.

    def forward(self, old: Floats) -> Floats:
        return self.offset[:, None] + self.slope[:, None] * old

    def back(self, new: Floats, genes: Ints | slice = slice(None)) -> Floats:
        return (new - self.offset[genes, None]) / self.slope[genes, None]

    @classmethod
    def between(cls, first: Examples, other: Examples) -> Self:
        """Draw the lines from one study to another, which has the same genes and classes."""
        moments, blocks = first.moments(), map(other.values, other.gene_blocks)
        noise = np.maximum(moments.spread, QUIETEST * moments.typical_spread) ** 2
        return cls.by_classes(moments.means.T, noise, blocks, other.labels)

    @classmethod
    def by_classes(cls, means: Floats, noise: Floats, new: Iterable[Floats], labels: Ints) -> Self:
        """Match each gene's mean and spread, with the classes weighted equally.

        The old platform has these (genes, classes) means, and this variance within the classes.
        `new` yields the (genes, samples) values in blocks of genes, which need not be held at once.
        """
        in_class, pairs, start = np.eye(means.shape[1])[labels], [], 0
        for block in new:
            weights = ~np.isnan(block) / 1.0
            weights /= np.maximum(weights @ in_class, 1)[:, labels]
            pairs.append(_Pair.of(means[start : start + len(block), labels], block, weights))
            start += len(block)
        pair, total = _Pair(*np.hstack(pairs)), np.sqrt(means.var(axis=1) + noise)
        slope = _slopes(pair.new_spread / total, TAILS / (2 * np.maximum(pair.n - 1, 1)))
        offset, error = pair.new_mean - slope * pair.old_mean, slope * np.sqrt(noise / pair.n)
        contrary = pair.falls_short_of(means.std(axis=1) / total)
        return cls(offset, slope, error, pair.new_spread == 0, contrary)

    @classmethod
    def by_originals(cls, genes: list[Gene], old: Floats, new: Floats) -> Self:
        """Match each gene's spread over the same samples, and take the median offset."""
        pair = _Pair.of(old, new, ~np.isnan(old + new) / 1.0)
        ratio = pair.new_spread / np.where(pair.old_spread > 0, pair.old_spread, np.inf)
        slope = _slopes(ratio, TAILS * (1 - pair.r.clip(0) ** 2) / np.maximum(pair.n - 2, 1))
        gaps = np.ma.masked_invalid(new - slope[:, None] * old)
        varied = pair.old_spread > np.array([gene.spread for gene in genes])
        offset, error = np.ma.median(gaps, axis=1), gaps.std(axis=1) / np.sqrt(pair.n)
        flat = (pair.new_spread == 0) & varied | (gaps.count(axis=1) == 0)
        contrary = pair.falls_short_of(np.where(varied, PAIRED, 0.0))
        return cls(offset.filled(0.0), slope, error.filled(0.0), flat, contrary)


class _Pair(NamedTuple):
    """For each gene, the moments of its old and new values, and their correlation `r`."""

    n: Floats
    old_mean: Floats
    new_mean: Floats
    old_spread: Floats
    new_spread: Floats
    r: Floats

    @classmethod
    def of(cls, old: Floats, new: Floats, weights: Floats) -> Self:
        """The arrays are (genes, samples). A missing value has a weight of 0."""
        n = np.maximum(np.count_nonzero(weights, axis=1), 1) / 1.0
        weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
        both = np.nan_to_num([old, new])
        means = (both * weights).sum(axis=2)
        apart = both - means[..., None]
        spreads = np.sqrt((apart**2 * weights).sum(axis=2))
        spreads[spreads <= 1e-9 * np.abs(means)] = 0.0
        covariance = (apart.prod(axis=0) * weights).sum(axis=1)
        r = covariance / np.where(spreads.all(axis=0), spreads.prod(axis=0), np.inf)
        spreads *= np.sqrt(n / np.maximum(n - 1, 1))
        return cls(n, means[0], means[1], spreads[0], spreads[1], r.clip(-0.999, 0.999))

    def falls_short_of(self, expected: Floats) -> Bools:
        gap = np.arctanh(expected.clip(0, 0.99)) - np.arctanh(self.r)
        return (self.r < WEAK) & (gap * np.sqrt(np.maximum(self.n - 3, 0)) > SHORTFALL)


def _slopes(ratios: Floats, variance: Floats) -> Floats:
    """Shrink each gene's ratio of spreads towards the median one, the more if it is uncertain."""
    known = ratios > 0
    if not known.any():
        return np.ones(len(ratios))
    logs = np.log(np.where(known, ratios, 1.0))
    common = np.median(logs[known])
    real = max(np.mean((logs - common)[known] ** 2 - variance[known]), 1e-3)
    return np.exp(common + known * (logs - common) * real / (real + variance))
