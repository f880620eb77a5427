"""Fitting the tissue check, which asks how closely a sample follows the centroid of its class."""

import numpy as np

from generules.learn.cohort.cohort import TrainingSet
from generules.learn.cohort.screening import Moments, in_turns, strongest
from generules.learn.cohort.splits import Split, Splits
from generules.learn.scorecard.summaries import class_summaries
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.measures import CorrelationTest
from generules.rules.format.schema import SMALLEST, CentroidCorrelation

# The check reads this many of the classes' markers, and this many genes of each of two other kinds.
# More tell tissues apart no better, and make the file larger.
TISSUE_MARKERS, FURTHER_GENES = 150, 40
MIN_TISSUE_GENES = 10  # A correlation over fewer says too little, so the model goes without it.
# A sample may fall this far under its class's usual correlation, in Fisher's z. Less gives fewer
# calls on unknown samples, and fewer on known ones.
TOLERANCE = 0.21
PRIOR_SAMPLES = 5  # A class's usual correlation is drawn towards the cohort's as if by so many.
# An unrelated profile hardly ever correlates by this many standard errors. No limit is under that,
# and a check on few genes allows its own class as much.
CHANCE = 2.5
# Another laboratory's samples keep only part of the correlation, so a portable model asks for no
# more than this share of it. A lower share lets in more of them, and more other organs.
PORTABLE_SHARE = 0.6
# A sample loses this much of Fisher's z for each spread by which its tumour genes fall short. More
# stops more normal tissue, and more tumours that grow slowly.
TUMOUR_WEIGHT = 0.27
DISORDER_GENES = 2000  # the most variable; enough to hold the tumour genes, and quick to factor
SAMPLES_PER_PATTERN = 10  # A cohort can show about one shared pattern for so many samples.


def fit_tissue(training: TrainingSet, splits: Splits, allowed: Bools) -> CentroidCorrelation | None:
    """Pick the genes, and set the limits on samples that were held out of that."""
    genes = tissue_genes(splits.whole.moments, allowed)
    picked = [tissue_genes(fold.moments, allowed) for fold in splits.folds]
    if not picked or min(map(len, (genes, *picked))) < MIN_TISSUE_GENES:
        return None
    # Ranks move too far between laboratories for a portable model to judge by their level.
    portable, names = training.transform.portable, training.names
    rising = tumour_genes(splits.whole, allowed & (not portable))
    held_out = [_scores(own, rising, fold) for own, fold in zip(picked, splits.folds, strict=True)]
    scores = np.concatenate(held_out)
    limits = fit_limits(scores, splits.labels, len(names.classes), len(genes), portable)
    return CentroidCorrelation(
        genes=[str(names.genes[g]) for g in genes],
        min_correlation=dict(zip(names.classes, limits.tolist(), strict=True)),
        tumour_genes=[str(names.genes[g]) for g in rising] or None,
        tumour_weight=TUMOUR_WEIGHT if len(rising) else 0.0,
    )


def tissue_genes(moments: Moments, allowed: Bools) -> Ints:
    """Each class's markers in both directions, and the genes that vary most.

    Those are the genes in which other tissues differ too, and a silent gene is neither.
    """
    pool = np.flatnonzero(allowed & (moments.usable > 0))
    if not len(pool):
        return pool
    contrasts = moments.contrasts()[:, pool]
    markers = in_turns(np.vstack([contrasts, -contrasts]), TISSUE_MARKERS)
    return pool[np.union1d(markers, strongest(moments.variation[pool], FURTHER_GENES))]


def tumour_genes(split: Split, allowed: Bools) -> Ints:
    """The genes that rise as a tumour's profile grows more disordered, in every class alike.

    Disorder is what remains of a profile beyond its class's mean and the patterns that many
    samples share. It grows with an unstable genome, so these tend to be the genes of cell division.
    Normal tissue has less of them than any class, although training never saw it.
    """
    examples, moments = split.train, split.moments
    genes = np.flatnonzero(allowed & (moments.usable > 0))
    if len(genes) < TISSUE_MARKERS + 2 * FURTHER_GENES:  # A panel has no genes to spare.
        return genes[:0]
    genes = genes[strongest(moments.spread[genes], DISORDER_GENES)]
    residuals = examples.values(genes) - moments.means[:, genes].T[:, examples.labels]
    residuals = np.nan_to_num(residuals) / (moments.spread[genes] + moments.typical_spread)[:, None]
    variances, patterns = np.linalg.eigh(residuals.T @ residuals)
    unshared = slice(len(examples) - len(examples) // SAMPLES_PER_PATTERN)
    disorder = np.log(np.maximum(patterns[:, unshared] ** 2 @ variances[unshared], SMALLEST))
    disorder -= (np.bincount(examples.labels, disorder) / np.bincount(examples.labels))[
        examples.labels
    ]
    return np.sort(genes[strongest(residuals @ disorder, FURTHER_GENES)])


def fit_limits(
    scores: Floats, labels: Ints, n_classes: int, n_genes: int, portable: bool = False
) -> Floats:
    """From the scores of held-out samples, return each class's limit."""
    z = np.arctanh(scores.clip(SMALLEST - 1, 1 - SMALLEST))
    totals, sizes = (np.bincount(labels, weights, n_classes) for weights in (z, None))
    usual = (totals + PRIOR_SAMPLES * z.mean()) / (sizes + PRIOR_SAMPLES)
    by_chance = CHANCE / np.sqrt(n_genes)
    limits = np.tanh(usual - max(TOLERANCE, by_chance))
    if portable:
        limits = np.minimum(limits, PORTABLE_SHARE * np.tanh(usual))
    return np.floor(1e4 * np.maximum(limits, np.tanh(by_chance))) / 1e4


def _scores(genes: Ints, rising: Ints, fold: Split) -> Floats:
    """What the check gives the held-out samples, each against its own class."""
    train, both = fold.train, np.r_[genes, rising]
    means, _, spread = class_summaries(train.values(both), train, fold.moments.typical_spread)
    rows, tumour_rows = np.split(np.arange(len(both)), [len(genes)])
    no_limits = np.zeros(0)
    test = CorrelationTest.on(
        "tissue", rows, tumour_rows, means.T, spread, no_limits, TUMOUR_WEIGHT
    )
    return test.score(fold.held_out.values(both), fold.held_out.labels)
