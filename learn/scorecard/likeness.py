"""Fitting the tissue check, a correlation with the nearest class: its genes, and its limits."""

import numpy as np

from generules.learn.data.screening import Moments, in_turns, strongest
from generules.learn.data.splits import Split, Splits
from generules.learn.data.training_set import TrainingSet
from generules.learn.scorecard.summaries import class_summaries
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.likeness import Pattern
from generules.rules.format.schema import Likeness

# Twice as many tell tissues apart no better, and make the file larger.
MARKERS, VARIABLE_GENES = 150, 40
MIN_GENES = 10  # A correlation over fewer says too little, so the model goes without the check.
# How far under its class's mean a sample may fall, in standard deviations of Fisher's z. Less
# gives fewer calls on unknown samples, and fewer on known ones.
TOLERANCE = 1.3
# A class's deviation is taken halfway to this one, so that a diverse class does not let in
# everything, and an even one does not turn its own members away.
USUAL_DEVIATION = 0.15
OUTLYING = 3.0  # median residuals; a mislabelled sample counts as no further out
CHANCE = 2.5  # With few genes, still allow this many standard errors of a correlation.
# A class's mean and deviation are drawn towards the cohort's as if by this many samples.
PRIOR_FOR_MEAN, PRIOR_FOR_DEVIATION = 2, 10
# Another laboratory's samples keep only part of the correlation, so a portable model asks for no
# more than this share of it. A lower share lets in more of them, and more other organs.
PORTABLE_SHARE = 0.6


def fit_tissue(training: TrainingSet, splits: Splits, allowed: Bools) -> Likeness | None:
    """Pick the genes, and set the limits on samples that were held out of that."""
    genes = tissue_genes(splits.whole.moments, allowed)
    picked = [tissue_genes(fold.moments, allowed) for fold in splits.folds]
    if not picked or min(map(len, (genes, *picked))) < MIN_GENES:
        return None
    held_out = np.concatenate(list(map(_correlations, picked, splits.folds)))
    usual, limits = fit_limits(held_out, splits.labels, training.examples.n_classes, len(genes))
    if training.transform.portable:
        limits = np.minimum(limits, np.round(PORTABLE_SHARE * usual, 3))
    return Likeness(
        genes=[str(training.names.genes[g]) for g in genes],
        min_correlation=dict(zip(training.names.classes, limits.tolist(), strict=True)),
    )


def tissue_genes(moments: Moments, allowed: Bools) -> Ints:
    """Each class's markers in both directions, and the genes that vary most.

    Those are the genes in which other tissues differ too, and a silent gene is neither.
    """
    pool = np.flatnonzero(allowed & (moments.usable > 0))
    if not len(pool):
        return pool
    contrasts = moments.contrasts()[:, pool]
    markers = in_turns(np.vstack([contrasts, -contrasts]), max(MARKERS, 4 * len(contrasts)))
    return pool[np.union1d(markers, strongest(moments.variation[pool], VARIABLE_GENES))]


def fit_limits(
    correlations: Floats, labels: Ints, n_classes: int, n_genes: int
) -> tuple[Floats, Floats]:
    """From held-out samples, return each class's usual correlation and its limit."""

    def by_class(values: Floats, prior: int) -> Floats:
        totals = np.bincount(labels, values, n_classes) + prior * values.mean()
        return totals / (np.bincount(labels, minlength=n_classes) + prior)

    z = np.arctanh(correlations.clip(-0.9999, 0.9999))
    means = by_class(z, PRIOR_FOR_MEAN)
    residuals = np.abs(z - means[labels])
    variances = by_class(
        residuals.clip(max=OUTLYING * np.median(residuals)) ** 2, PRIOR_FOR_DEVIATION
    )
    deviations = np.sqrt(np.sqrt(variances) * USUAL_DEVIATION)
    margins = np.maximum(TOLERANCE * deviations, CHANCE / np.sqrt(n_genes))
    return np.tanh(means), np.floor(1e4 * np.tanh(means - margins)) / 1e4


def _correlations(genes: Ints, fold: Split) -> Floats:
    train, held_out = fold.train, fold.held_out
    means, _, spread = class_summaries(train.values(genes), train, fold.moments.typical_spread)
    return Pattern.of("tissue", means.T, spread).correlation(
        held_out.values(genes), held_out.labels
    )
