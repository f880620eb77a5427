"""Candidate rules, each of one gene and one class, and how well they part the classes."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from generules.learn.cohort.examples import Examples
from generules.learn.cohort.labels import SMALL_CLASS
from generules.learn.cohort.screening import Moments, strongest
from generules.learn.rounding import round_like
from generules.rules.arrays import Bools, Floats, Ints

MATCHED = 0.5  # A sample matches a rule that fires this strongly on it.
LIKELIHOOD_RATIO = 2.0  # A rule must match its class this many times as often as the rivals.
# Half of a rule's class must meet it this fully, and half of the rivals by no more than the rest.
TYPICAL = 0.8
# A ramp passes the class's median and the rivals' by about this share of their gap. A wider one
# loses less of a value, but then "high" no longer holds of a typical member.
OVERSHOOT = 0.25
ENOUGH_GAP = 1.5  # damped standard deviations; more against one rival makes up for no other
# Correlations are shrunk as if by this many samples with none, and always by at least this share.
PRIOR_SAMPLES, LEAST_SHRINKAGE = 20, 0.15
POOLED_SAMPLES = 10  # A class's variance is drawn towards all the classes' as if by so many.
# Genes are chosen for varying little, so a strength is taken to vary by this much more.
CHANCE_VARIANCE = 0.05


@dataclass(frozen=True)
class Markers:
    """Each says that a gene is high, or low, in a class."""

    classes: Ints
    genes: Ints  # columns of the matrix
    signs: Ints  # 1 for high, and -1 for low
    ramps: Floats  # (markers, start and end), ascending

    def __len__(self) -> int:
        return len(self.genes)

    def take(self, positions: Ints | slice) -> Self:
        return type(self)(*(getattr(self, f.name)[positions] for f in fields(self)))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    @cached_property
    def terms(self) -> Ints:
        """Equal for markers that name the same term of one gene, which can have only one ramp."""
        return 2 * self.genes + (self.signs > 0)

    def strengths(self, examples: Examples) -> Floats:
        """(markers, examples), from 0 to 1, and NaN where the gene is missing."""
        genes, row = np.unique(self.genes, return_inverse=True)
        values = examples.values(genes)[row]
        values -= np.where(self.signs > 0, self.ramps[:, 0], self.ramps[:, 1])[:, None]
        values /= self.signs[:, None] * np.diff(self.ramps)
        return values.clip(0, 1, out=values)


@dataclass(frozen=True)
class Pool:
    """The genes that rules are made from."""

    genes: Ints  # columns of the matrix
    means: Floats  # (classes, genes)
    medians: Floats  # or the means again, of a class too small to hide its members
    spreads: Floats  # within classes, and damped so that a nearly constant gene cannot win
    included: Bools

    @classmethod
    def of(cls, genes: Ints, included: Ints, examples: Examples, moments: Moments) -> Self:
        genes = np.union1d(genes, included)
        by_class = np.split(examples.values(genes), examples.class_starts[1:-1], axis=1)
        means = moments.means[:, genes]
        medians = [
            _medians(v) if v.shape[1] >= SMALL_CLASS else m
            for v, m in zip(by_class, means, strict=True)
        ]
        spreads = moments.spread[genes] + moments.typical_spread
        return cls(genes, means, np.array(medians), spreads, np.isin(genes, included))


def _medians(values: Floats) -> Floats:
    """numpy's nanmedian warns of an empty row, which threads cannot silence safely."""
    measured = np.count_nonzero(~np.isnan(values), axis=1)[:, None]
    middle = (np.hstack([measured - 1, measured]) // 2).clip(0, values.shape[1] - 1)
    return np.nan_to_num(np.take_along_axis(np.sort(values, axis=1), middle, 1).mean(axis=1))


def candidates(pool: Pool, c: int, rivals: Sequence[int], most: int) -> Markers:
    """The genes that best mark a class against some rivals, and the included ones."""
    genes, signs = np.tile(np.arange(len(pool.genes)), 2), np.repeat([1, -1], len(pool.genes))
    gaps = np.tile(pool.means[c] - pool.means[list(rivals)], 2) * signs
    t_scores = gaps / pool.spreads[genes]
    scores = t_scores[0] if len(rivals) == 1 else t_scores.clip(-1, ENOUGH_GAP).mean(axis=0)
    best = strongest(scores + 0.05 * t_scores.mean(axis=0), most)
    best = np.r_[best, np.setdiff1d(np.flatnonzero(pool.included[genes]), best)]
    genes, signs, gaps = genes[best], signs[best], gaps[:, best]
    # The ramp starts at the upper quartile of the rivals that lie on the far side.
    beyond = np.maximum((gaps > 0).sum(axis=0), 1)
    place, ordered = len(gaps) - beyond + (beyond - 1) / 4, np.sort(gaps, axis=0)
    below, above = (
        ordered[f(place).astype(int), np.arange(len(best))] for f in (np.floor, np.ceil)
    )
    gap = np.maximum(below + (above - below) * (place % 1), 1e-3 * pool.spreads[genes])
    # An end moves from the mean towards the median in coarse steps, as that is a patient's value.
    outward = (pool.medians - pool.means)[:, genes] * signs / gap
    short = np.column_stack(
        [outward[c], -outward[rivals[0]] if len(rivals) == 1 else np.full(len(best), -0.05)]
    )
    past = OVERSHOOT + np.floor(10 * short).clip(-3, 3) / 10
    ends = pool.means[c, genes, None] + (signs * gap)[:, None] * (past * [1, -1] - [0, 1])
    ramps = round_like(np.sort(ends, axis=1), gap[:, None])
    ramps[:, 1] = np.maximum(ramps[:, 1], ramps[:, 0] + 1e-9 * (1 + np.abs(ramps[:, 0])))
    return Markers(np.full(len(best), c), pool.genes[genes], signs, ramps)


@dataclass(frozen=True)
class Noise:
    """What a rule should withstand beyond the cohort's own variation, in the model's unit."""

    of_genes: float  # each by itself. It favours genes whose classes lie far apart.
    of_samples: float  # all genes together. It favours rules in both directions.


@dataclass(frozen=True)
class Separation:
    """The mean of each marker's strength in each class, and their covariance within classes."""

    markers: Markers
    sizes: Ints  # of the classes
    means: Floats  # (markers, classes), as are the next four
    ridge: Floats
    matched: Floats  # the samples that match
    fully: Floats  # those that meet the marker nearly fully
    hardly: Floats  # and those that meet it hardly at all
    residuals: list[Floats]  # each class's; their products and the ridge give its covariance

    @classmethod
    def of(cls, markers: Markers, examples: Examples, noise: Noise) -> Self:
        starts, sizes = examples.class_starts, np.diff(examples.class_starts)
        strengths, slopes = markers.strengths(examples), 1 / np.diff(markers.ramps)

        def by_class(values: np.ndarray) -> Floats:
            return np.add.reduceat(values, starts[:-1], axis=1, dtype=float)

        marks = strengths >= MATCHED, strengths >= TYPICAL, strengths <= 1 - TYPICAL
        missing = np.isnan(strengths)
        strengths[missing] = 0.0
        means = by_class(strengths) / np.maximum(sizes - by_class(missing), 1)
        strengths -= np.repeat(means, sizes, axis=1)
        strengths[missing] = 0.0
        squares, degrees = by_class(strengths**2), sizes - 1 + POOLED_SAMPLES
        pooled = squares.sum(axis=1, keepdims=True) / max(len(examples) - len(sizes), 1)
        variance = (squares + POOLED_SAMPLES * pooled) / degrees
        trust = (1 - LEAST_SHRINKAGE) * 2 * sizes / (PRIOR_SAMPLES + 2 * sizes)
        ridge = variance - trust * squares / degrees + (noise.of_genes * slopes) ** 2
        ridge += (1 - trust) * (CHANCE_VARIANCE - variance / 4)
        shifted = markers.signs[:, None] * slopes * noise.of_samples
        residuals = [
            np.hstack([in_class * np.sqrt(trust[c] / degrees[c]), shifted])
            for c, in_class in enumerate(np.split(strengths, starts[1:-1], axis=1))
        ]
        matched, fully, hardly = map(by_class, marks)
        return cls(markers, sizes, means, ridge, matched, fully, hardly, residuals)

    @cached_property
    def variance(self) -> Floats:
        return (
            np.column_stack([(residuals**2).sum(axis=1) for residuals in self.residuals])
            + self.ridge
        )

    def true_against_each(self) -> Bools:
        """The (markers, rival classes) for which a marker is true by itself."""
        rates = self.matched / self.sizes
        rare = self._own(rates)[:, None] >= LIKELIHOOD_RATIO * rates
        return self._typical[:, None] & rare & (2 * self.hardly > self.sizes)

    def true_against_all(self) -> Bools:
        """The others count both by their samples and by their classes."""
        rates = self.matched / self.sizes
        n_others = self.sizes.sum() - self.sizes[self.markers.classes]
        by_samples = (self.matched.sum(axis=1) - self._own(self.matched)) / n_others
        by_classes = (rates.sum(axis=1) - self._own(rates)) / (len(self.sizes) - 1)
        rare = self._own(rates) >= LIKELIHOOD_RATIO * np.maximum(by_samples, by_classes)
        return (
            self._typical
            & rare
            & (2 * (self.hardly.sum(axis=1) - self._own(self.hardly)) > n_others)
        )

    @property
    def _typical(self) -> Bools:
        return 2 * self._own(self.fully) > self.sizes[self.markers.classes]

    def _own(self, by_class: Floats) -> Floats:
        return by_class[np.arange(len(by_class)), self.markers.classes]
