"""Candidate rules, each of one gene's term and one class, and how the classes meet them."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from generules.learn.cohort.examples import Examples
from generules.learn.fuzzy.frf_fs import Ranking
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.format.schema import SMALLEST

# Each class chooses among this many of the genes that the forest ranks highest for it. More let in
# faint genes that help on large cohorts, and that mislead on small ones.
RANKED_GENES = 200
MATCHED = 0.5  # A sample matches a rule that fires this strongly on it.
TYPICAL = 0.6  # Most of a rule's class must meet it this fully, and most rivals fail it so.
LIKELIHOOD_RATIO = 2.0  # A rule must match its class this many times as often as its rivals.
# New samples meet a rule less neatly than those that chose it. So a strength's variance is taken to
# double, and to grow by a fixed amount, in a cohort of the reference size. A smaller cohort gets
# more of that allowance. More of it makes the points more alike, and their fit less close.
REFERENCE_SIZE, CHANCE_VARIANCE = 150, 0.1
# A gene's rank may be off by this much in another laboratory. Allowing for that makes a portable
# model favour genes whose classes lie far apart.
RANK_NOISE = 10.0
# The variance of a marker's gap between studies counts as this much noise. More favours the markers
# that hold in every study, over those that are strongest in some.
STUDY_NOISE = 4.0


@dataclass(frozen=True)
class Markers:
    """Each says that a gene is high, or low, in a class."""

    classes: Ints
    genes: Ints  # columns of the matrix
    signs: Ints  # 1 for high, and -1 for low
    ramps: Floats  # (markers, start and end), ascending

    @classmethod
    def ranked(cls, ranking: Ranking, included: Ints) -> Self:
        """The highest and the lowest term of each class's best genes, and of the included ones."""
        partitions = ranking.partitions
        places = np.argsort(-ranking.by_class, axis=1, kind="stable").argsort(axis=1)
        offered = (places < RANKED_GENES) | np.isin(partitions.genes, included)
        classes, positions = np.tile(np.nonzero(offered), 2)
        signs = np.repeat([1, -1], offered.sum())
        ramp = np.where(signs > 0, partitions.n_terms[positions] - 2, 0)
        return cls(classes, partitions.genes[positions], signs, partitions.ramps[positions, ramp])

    def __len__(self) -> int:
        return len(self.genes)

    def take(self, positions: Ints | slice) -> Self:
        return type(self)(*(getattr(self, f.name)[positions] for f in fields(self)))

    def strengths(self, examples: Examples) -> Floats:
        """(markers, examples), from 0 to 1, and NaN where the gene is missing."""
        genes, row = np.unique(self.genes, return_inverse=True)
        values = examples.values(genes)[row]
        values -= np.where(self.signs > 0, self.ramps[:, 0], self.ramps[:, 1])[:, None]
        values /= self.signs[:, None] * np.diff(self.ramps)
        return values.clip(0, 1, out=values)


@dataclass(frozen=True)
class Candidates:
    """Markers with what the training examples show of them. Each array has a row for each."""

    markers: Markers
    strengths: Floats  # (markers, examples); a missing value has its class's mean
    residuals: Floats  # from the class's mean, and scaled so that their products are correlations
    means: Floats  # (markers, classes)
    variance: Floats  # of a strength within the classes
    noise: Floats  # the further variance that is expected in new samples
    marks_against_all: Bools  # True if the rule holds by itself, with all other classes as rivals
    marks_against: Bools  # (markers, classes): the same, with one class as the rival

    @classmethod
    def of(
        cls, markers: Markers, examples: Examples, portable: bool, studies: Ints | None = None
    ) -> Self:
        """`studies` has one entry for each row of the examples' matrix."""
        starts, sizes = examples.class_starts, np.diff(examples.class_starts)
        strengths, own = markers.strengths(examples), (np.arange(len(markers)), markers.classes)

        def class_means(values: np.ndarray) -> Floats:
            return np.add.reduceat(values, starts[:-1], axis=1, dtype=float) / sizes

        matched, failed = class_means(strengths >= MATCHED), class_means(strengths <= 1 - TYPICAL)
        typical = class_means(strengths >= TYPICAL)[own] > 0.5

        def holds(rivals_matched: Floats, rivals_failed: Floats) -> Bools:
            rare = matched[own] >= LIKELIHOOD_RATIO * rivals_matched
            return typical & rare & (rivals_failed > 0.5)

        # A rule of the first line must hold whether the other classes count as equals or by size.
        others = np.arange(len(sizes)) != markers.classes[:, None]
        as_equals, by_size = (
            holds(np.average(matched, 1, weights), np.average(failed, 1, weights))
            for weights in (others, others * sizes)
        )
        against_each = holds(matched.T, failed.T).T

        missing = np.isnan(strengths)
        means = class_means(np.nan_to_num(strengths)) / (1 - class_means(missing)).clip(SMALLEST)
        expected = np.repeat(means, sizes, axis=1)
        strengths = np.where(missing, expected, strengths)
        residuals = strengths - expected
        variance = class_means(residuals**2).mean(axis=1)
        noise = REFERENCE_SIZE / len(examples) * (variance + CHANCE_VARIANCE)
        noise += (portable * RANK_NOISE / np.diff(markers.ramps)[:, 0]) ** 2
        if studies is not None:
            between = _between_studies(markers, residuals, examples.labels, studies[examples.rows])
            noise += STUDY_NOISE * between
        residuals /= np.linalg.norm(residuals, axis=1, keepdims=True) + SMALLEST
        against_all = as_equals & by_size
        return cls(markers, strengths, residuals, means, variance, noise, against_all, against_each)

    @property
    def gaps(self) -> Floats:
        """How much more strongly each marker's class meets it than each other class does."""
        return self.means[np.arange(len(self.means)), self.markers.classes, None] - self.means

    @property
    def halfway(self) -> Floats:
        """The strength midway between each marker's class and each other class."""
        return self.means + self.gaps / 2


def _between_studies(markers: Markers, residuals: Floats, labels: Ints, studies: Ints) -> Floats:
    """How much more than by chance the gap between a marker's class and the rest varies by study.

    `residuals` has the (markers, examples) strengths less their classes' means.
    """
    in_study = np.eye(studies.max() + 1)[studies]
    members = markers.classes[:, None] == labels
    inside, outside = members @ in_study, ~members @ in_study
    compared = (inside > 0) & (outside > 0)
    inside, outside = inside.clip(1), outside.clip(1)
    gaps = (residuals * members) @ in_study / inside - (residuals * ~members) @ in_study / outside
    chance = residuals.var(axis=1, keepdims=True) * (1 / inside + 1 / outside)
    excess = ((gaps**2 - chance) * compared).sum(axis=1)
    return excess.clip(0) / (compared.sum(axis=1) - 1).clip(1)
