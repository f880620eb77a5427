"""Fitting the two checks on a sample's identity.

The tissue check is a correlation with the nearest class's centroid. The check for mixtures lists
the markers of each class that would show it inside another.
"""

from itertools import permutations

import numpy as np

from generules.learn.cohort.cohort import TrainingSet
from generules.learn.cohort.screening import Moments, in_turns, strongest
from generules.learn.cohort.splits import Split, Splits
from generules.learn.rounding import round_like
from generules.learn.scorecard.summaries import class_summaries
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.measures import Centroids
from generules.rules.format.schema import CentroidCorrelation, Mixture

# Twice as many tell tissues apart no better, and make the file larger.
TISSUE_MARKERS, VARIABLE_GENES = 150, 40
# A correlation over fewer says too little, so the model goes without the check.
MIN_TISSUE_GENES = 10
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

MIXTURE_MARKERS, FEWEST_MARKERS, CANDIDATES = 8, 4, 60  # for each host and other class
MOST_GENES, MOST_CANDIDATES = 300, 3000  # in all, since the laboratory must measure them
# A limit lies so many of the host's standard deviations over its mean, and so many typical spreads
# more. Lower limits notice a smaller share of the other class, and stop more pure samples.
HOST_REACH, MARGIN = 1.3, 1.0
RANK_MARGIN = 10.0  # for a portable model, since ranks move between laboratories
# A marker's 20th percentile in its own class must clear the host's reach by some typical spreads.
OTHER_REACH, LEAST_GAP = 0.84, 0.5
POOLED_SAMPLES = 10  # A class's variance is drawn towards all the classes' as if by so many.


def fit_tissue(training: TrainingSet, splits: Splits, allowed: Bools) -> CentroidCorrelation | None:
    """Pick the genes, and set the limits on samples that were held out of that."""
    genes = tissue_genes(splits.whole.moments, allowed)
    picked = [tissue_genes(fold.moments, allowed) for fold in splits.folds]
    if not picked or min(map(len, (genes, *picked))) < MIN_TISSUE_GENES:
        return None
    held_out = np.concatenate(list(map(_correlations, picked, splits.folds)))
    usual, limits = fit_limits(held_out, splits.labels, training.examples.n_classes, len(genes))
    if training.transform.portable:
        limits = np.minimum(limits, np.round(PORTABLE_SHARE * usual, 3))
    return CentroidCorrelation(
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
    markers = in_turns(np.vstack([contrasts, -contrasts]), max(TISSUE_MARKERS, 4 * len(contrasts)))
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
    return Centroids.of("tissue", means.T, spread).correlation(
        held_out.values(genes), held_out.labels
    )


def fit_mixtures(training: TrainingSet, moments: Moments, allowed: Bools) -> list[Mixture] | None:
    """Two classes that lie on a continuum have no such markers, and get no entry."""
    examples, names, typical = training.examples, training.names, moments.typical_spread
    pool = np.flatnonzero(allowed & (moments.usable > 0))
    pairs = [*permutations(range(examples.n_classes), 2)]
    if len(pool) < FEWEST_MARKERS:
        return None
    means = moments.means[:, pool]
    pool = pool[
        _most_used([strongest(means[b] - means[a], CANDIDATES) for a, b in pairs], MOST_CANDIDATES)
    ]
    means, deviations, _ = class_summaries(examples.values(pool), examples, typical)
    sizes = np.diff(examples.class_starts)[:, None]
    variances = sizes * deviations**2 + POOLED_SAMPLES * moments.spread[pool] ** 2
    deviations = np.sqrt(variances / (sizes + POOLED_SAMPLES))
    reach, low = means + HOST_REACH * deviations, means - OTHER_REACH * deviations

    def markers(host: int, other: int, among: Ints) -> Ints:
        gaps: Floats = (low[other] - reach[host])[among]
        best = strongest(gaps, MIXTURE_MARKERS)
        best = best[gaps[best] > 0]
        enough = len(best) >= FEWEST_MARKERS and np.median(gaps[best]) > LEAST_GAP * typical
        return among[best if enough else best[:0]]

    shared = _most_used([markers(*pair, np.arange(len(pool))) for pair in pairs], MOST_GENES)
    margin = MARGIN * typical + RANK_MARGIN * training.transform.portable
    limits = round_like(reach + margin, np.array(typical))
    mixtures = [
        Mixture(
            host=names.classes[host],
            other=names.classes[other],
            limits={str(names.genes[pool[g]]): limits[host, g] for g in genes},
        )
        for host, other in (pairs if len(shared) else ())
        if len(genes := markers(host, other, shared))
    ]
    return mixtures or None


def _most_used(lists: list[Ints], most: int) -> Ints:
    """An earlier place in a list counts for more."""
    votes = np.bincount(
        np.concatenate(lists),
        np.concatenate([1 / (1 + np.arange(len(ranked))) for ranked in lists]),
    )
    return np.sort(np.argsort(-votes, kind="stable")[: min(most, np.count_nonzero(votes))])
