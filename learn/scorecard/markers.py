"""Candidate rules, each of one gene's term and one class, and how the classes meet them."""

from typing import NamedTuple, Self

import numpy as np

from generules.learn.cohort.examples import Examples
from generules.learn.fuzzy.frf_fs import Ranking
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.format.schema import SMALLEST

# Each class chooses among this many of the genes that the forest ranks highest for it. More let in
# faint genes that help on large cohorts, and that mislead on small ones.
RANKED_GENES = 200
# Most of a rule's class must meet it this strongly, and most rivals must fail it as clearly. The
# rule must also match its class so many times as often as them. More leaves fewer, truer rules.
TYPICAL, LIKELIHOOD_RATIO = 0.6, 2.0
# New samples meet a rule less neatly than those that chose it. In a cohort of the reference size,
# the variance of a rule's strength is taken to double, and to grow by a fixed amount too. A smaller
# cohort gets more of that noise. More noise makes the points more alike, and their fit less close.
REFERENCE_SIZE, CHANCE_VARIANCE = 150, 0.1
# A gene's rank may be off by this much in another laboratory. Allowing for that makes a portable
# model favour genes whose classes lie far apart.
RANK_NOISE = 10.0
# The variance of a marker's gap between studies counts as this much noise. More favours the markers
# that hold in every study, over those that are strongest in some.
STUDY_NOISE = 4.0


def matches(strengths: Floats) -> Bools:
    """A sample matches a rule once it is halfway up the rule's ramp."""
    return strengths >= 0.5


class Markers(NamedTuple):
    """Each says that a gene is high, or low, in a class."""

    classes: Ints
    genes: Ints  # These are columns of the matrix.
    signs: Ints  # A sign is 1 for high, and -1 for low.
    ramps: Floats  # Each row has a ramp's start and its end, which is higher.

    @classmethod
    def ranked(cls, ranking: Ranking, included: Ints) -> Self:
        """Offer the highest and the lowest term of each class's best genes and included ones."""
        partitions = ranking.partitions
        places = np.argsort(-ranking.by_class, axis=1, kind="stable").argsort(axis=1)
        offered = (places < RANKED_GENES) | np.isin(partitions.genes, included)
        classes, positions = np.tile(np.nonzero(offered), 2)
        signs = np.repeat([1, -1], offered.sum())
        ramp = np.where(signs > 0, partitions.n_terms[positions] - 2, 0)
        return cls(classes, partitions.genes[positions], signs, partitions.ramps[positions, ramp])

    def take(self, positions: Ints) -> Self:
        return type(self)(*(getattr(self, name)[positions] for name in self._fields))

    def strengths(self, examples: Examples) -> Floats:
        """Return (markers, examples) strengths from 0 to 1, or NaN where the gene is missing."""
        genes, row = np.unique(self.genes, return_inverse=True)
        values = examples.values(genes)[row]
        values -= np.where(self.signs > 0, self.ramps[:, 0], self.ramps[:, 1])[:, None]
        values /= self.signs[:, None] * np.diff(self.ramps)
        return values.clip(0, 1, out=values)


class Candidates:
    """Markers with what the training examples show of them. Each array has a row for each."""

    def __init__(
        self, markers: Markers, examples: Examples, portable: bool, studies: Ints | None = None
    ) -> None:
        """`studies` has one entry for each row of the examples' matrix."""
        strengths, sizes = markers.strengths(examples), examples.class_sizes
        self.markers, own = markers, (np.arange(len(strengths)), markers.classes)

        def class_means(values: np.ndarray) -> Floats:
            return np.add.reduceat(values, examples.class_starts[:-1], axis=1, dtype=float) / sizes

        matched, failed = class_means(matches(strengths)), class_means(strengths <= 1 - TYPICAL)
        typical = class_means(strengths >= TYPICAL)[own] > 0.5

        def holds(rivals_matched: Floats, rivals_failed: Floats) -> Bools:
            rare = matched[own] >= LIKELIHOOD_RATIO * rivals_matched
            return typical & rare & (rivals_failed > 0.5)

        # A rule of the first line must hold against all the other classes together, whether they
        # count as equals or by their sizes. One of the second line must hold against each rival.
        self.others = np.arange(len(sizes)) != markers.classes[:, None]
        as_equals, by_size = (
            holds(np.average(matched, 1, weights), np.average(failed, 1, weights))
            for weights in (self.others, self.others * sizes)
        )
        self.first_rivals = self.others & (as_equals & by_size)[:, None]
        self.second_rivals = holds(matched.T, failed.T).T

        missing = np.isnan(strengths)
        means = class_means(np.nan_to_num(strengths)) / (1 - class_means(missing)).clip(SMALLEST)
        # A marker's own class meets it more strongly than each other class does, by these gaps.
        self.gaps = means[own][:, None] - means
        self.halfway = means + self.gaps / 2
        expected = np.repeat(means, sizes, axis=1)
        self.strengths = strengths = np.where(missing, expected, strengths)
        residuals = strengths - expected
        # A strength has this variance within the classes, and in new samples the noise besides.
        self.variance = class_means(residuals**2).mean(axis=1)
        self.noise = REFERENCE_SIZE / len(examples) * (self.variance + CHANCE_VARIANCE)
        self.noise += (portable * RANK_NOISE / np.diff(markers.ramps)[:, 0]) ** 2
        if studies is not None and studies.any():
            between = _between_studies(markers, residuals, examples.labels, studies[examples.rows])
            self.noise += STUDY_NOISE * between
        # At this length, the product of two markers' residuals is their correlation.
        residuals /= np.linalg.norm(residuals, axis=1, keepdims=True) + SMALLEST
        self.residuals = residuals


def _between_studies(markers: Markers, residuals: Floats, labels: Ints, studies: Ints) -> Floats:
    """Return how much the gap between a marker's class and the rest varies by study, past chance.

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
