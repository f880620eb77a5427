"""Fitting the tissue check and the confirmation of a class: their genes, and their limits."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from generules.learn.data.screening import Moments, strongest
from generules.learn.data.splits import Split, Splits
from generules.learn.data.training_set import TrainingSet
from generules.learn.scorecard.summaries import class_summaries
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.likeness import Pattern
from generules.rules.format.schema import Likeness

# More genes tell tissues apart a little better, and make the file larger and slower to load.
TISSUE_GENES = 200
MARKERS_PER_CLASS = 24
MOST_MARKERS = 264  # in all
MIN_GENES = 10  # A correlation over fewer says too little, so the model goes without the check.
# How far under its class's mean a sample may fall, in standard deviations of Fisher's z. Less
# gives fewer calls on unknown samples, and fewer on known ones: docs/benchmarks.md has the curve.
TOLERANCE = {"tissue": 2.0, "confirmation": 1.2}
CHANCE = 2.5  # In a very even cohort, still allow this many standard errors of a correlation.
# A class's mean and deviation are drawn towards the cohort's as if by this many samples.
PRIOR_FOR_MEAN, PRIOR_FOR_DEVIATION = 2, 10
# Another laboratory's samples keep only part of the correlation, so a portable model asks for no
# more than this share of it. A lower share lets in values that have lost their order.
PORTABLE_SHARE = 0.6

Picker = Callable[[Moments], Ints]


@dataclass(frozen=True)
class FittedLikeness:
    columns: Ints  # of the cohort
    limits: Floats  # for each class

    def as_saved(self, training: TrainingSet) -> Likeness:
        cohort = training.cohort
        return Likeness(
            genes=[cohort.genes[column] for column in self.columns],
            min_correlation=dict(zip(cohort.classes, self.limits.tolist(), strict=True)),
        )


def fit_likenesses(
    training: TrainingSet, splits: Splits, allowed: Bools, in_rules: Ints
) -> dict[str, FittedLikeness]:
    """Pick each check's genes, and set its limits on samples that were held out of that."""
    examples, beyond_rules = training.examples, allowed.copy()
    beyond_rules[in_rules] = False
    pickers: dict[str, Picker] = {
        "tissue": lambda moments: tissue_genes(moments, beyond_rules),
        "confirmation": lambda moments: confirming_genes(moments, allowed),
    }
    fitted, folds, labels = {}, splits.folds, splits.labels
    for key, pick in pickers.items():
        genes, picked = pick(splits.whole.moments), [pick(fold.moments) for fold in folds]
        if not folds or min(map(len, (genes, *picked))) < MIN_GENES:
            continue
        found = [_correlations(key, *own) for own in zip(picked, folds, strict=True)]
        z = np.arctanh(np.clip(np.concatenate(found), -0.9999, 0.9999))
        usual, limits = fit_limits(z, labels, examples.n_classes, TOLERANCE[key], len(genes))
        if training.transform.portable:
            limits = np.minimum(limits, PORTABLE_SHARE * usual)
        fitted[key] = FittedLikeness(training.columns[genes], np.floor(limits * 1e3) / 1e3)
    return fitted


def tissue_genes(moments: Moments, allowed: Bools) -> Ints:
    """The highest and lowest genes mark the tissue. The most variable show what varies in it."""
    level = moments.means.mean(axis=0)
    quarter = TISSUE_GENES // 4
    wanted = (level, quarter), (-level, quarter), (moments.spread, 2 * quarter)
    return _best(wanted, allowed & (moments.usable > 0))


def confirming_genes(moments: Moments, allowed: Bools) -> Ints:
    """Each class's strongest markers, as many up as down."""
    contrasts = moments.contrasts()
    in_all = min(MARKERS_PER_CLASS * len(contrasts), MOST_MARKERS)
    if len(contrasts) == 2:  # One class's up is the other's down.
        contrasts = contrasts[:1]
    each = in_all // (2 * len(contrasts))
    wanted = [(way * own, each) for own in contrasts for way in (1, -1)]
    return _best(wanted, allowed & (moments.usable > 0))


def fit_limits(
    z: Floats, labels: Ints, n_classes: int, tolerance: float, n_genes: int
) -> tuple[Floats, Floats]:
    """From held-out samples' Fisher's z, return each class's usual correlation and its limit."""

    def by_class(values: Floats, prior: int) -> Floats:
        totals = np.bincount(labels, values, n_classes) + prior * values.mean()
        return totals / (np.bincount(labels, minlength=n_classes) + prior)

    means = by_class(z, PRIOR_FOR_MEAN)
    deviations = np.sqrt(by_class((z - means[labels]) ** 2, PRIOR_FOR_DEVIATION))
    margins = np.maximum(tolerance * deviations, CHANCE / np.sqrt(n_genes))
    return np.tanh(means), np.tanh(means - margins)


def _correlations(key: str, genes: Ints, fold: Split) -> Floats:
    train, held_out = fold.train, fold.held_out
    means, _, spread = class_summaries(train.values(genes), train, fold.moments.typical_spread)
    pattern = Pattern.of(key, means.T, spread)
    return pattern.correlation(held_out.values(genes), held_out.labels)


def _best(wanted: Iterable[tuple[Floats, int]], allowed: Bools) -> Ints:
    """Join the highest of each score, as many as it asks for."""
    pool = np.flatnonzero(allowed)
    if not len(pool):
        return pool
    return np.unique(np.concatenate([pool[strongest(score[pool], n)] for score, n in wanted]))
