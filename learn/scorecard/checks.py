"""Fitting the checks on a sample, above all whether it is like its class and like no other."""

from collections.abc import Sized
from itertools import permutations

import numpy as np
import pandas as pd

from generules.learn.cohort.cohort import USUAL_REACH, TrainingSet
from generules.learn.cohort.examples import MANY_GENES, Moments, in_turns, strongest
from generules.learn.cohort.labels import SMALL_CLASS
from generules.learn.cohort.splits import Split, Splits
from generules.learn.rounding import round_like
from generules.learn.scorecard.markers import RANK_NOISE
from generules.learn.scorecard.ranges import (
    class_summaries,
    control_genes,
    fit_portable_ranges,
    fit_ranges,
    summarise_genes,
)
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.measures import MIN_MIXTURE_MARKERS, MIXTURE_SHARE, CorrelationTest
from generules.rules.format.schema import SMALLEST, CentroidCorrelation, Checks, Gene, Mixture

# The tissue check reads this many of the classes' markers, and this many each of variable genes and
# of tumour genes. More tell tissues apart no better, and make the file larger.
TISSUE_MARKERS, FURTHER_GENES = 150, 40
MIN_TISSUE_GENES = 10  # A correlation over fewer says too little, so the model goes without it.
# A sample may fall this far under its class's usual correlation, in Fisher's z. Less gives fewer
# calls on unknown samples, and fewer on known ones.
TOLERANCE = 0.21
PRIOR_SAMPLES = 5  # The cohort's usual correlation counts as so many samples of each class.
# Another laboratory's samples keep only part of the correlation, so a portable model asks for no
# more than this share of it. A lower share lets in more of them, and more other organs.
PORTABLE_SHARE = 0.6
# A sample loses this much of Fisher's z for each spread by which its tumour genes fall short. More
# stops more normal tissue, and more tumours that grow slowly.
TUMOUR_WEIGHT = 0.27

# The check for mixtures reads so many markers of each other class, and so many genes in all. With
# fewer, one tumour's oddities pass for a mixture. With more, the laboratory must measure more.
MIXTURE_MARKERS, MIXTURE_GENES = 14, 300
# A marker's limit starts this many standard deviations over its mean in the sample's own class, and
# goes this share of the way on to its mean in the other class. Lower limits notice less of that
# class, and stop more pure samples.
HOST_REACH, LIMIT_SHARE = 1.3, 0.15


def fit_checks(
    training: TrainingSet, splits: Splits, fuzzy: Ints, trunks: Ints
) -> tuple[list[Gene], Checks]:
    """Given the columns of both rule sets, return the genes that the model reads and the limits."""
    moments, allowed = splits.whole.moments, training.fit_for_checks()
    tissue = _fit_tissue(training, splits, allowed)
    mixtures = _fit_mixtures(training, moments, allowed)
    in_rules, typical = np.r_[fuzzy, trunks], moments.typical_spread
    ranged = pd.unique(np.r_[training.columns[in_rules], training.reference])
    if training.transform.portable:
        genes, checks = fit_portable_ranges(training, ranged, _reversible(moments), typical)
    else:
        allowed[in_rules] = False
        ranged = pd.unique(np.r_[ranged, training.columns[control_genes(moments, allowed)]])
        is_control = ~np.isin(ranged, training.columns[fuzzy])
        genes, checks = fit_ranges(training, ranged, is_control, typical)
    listed = {gene for mixture in mixtures for gene in mixture.limits}
    listed.update([*tissue.genes, *(tissue.tumour_genes or ())] if tissue else ())
    further = training.columns[[gene in listed for gene in training.names.genes]]
    profile = summarise_genes(training, np.setdiff1d(further, ranged), typical)
    genes += [gene.updated(profile_only=True) for gene in profile]
    return genes, checks.updated(tissue=tissue, mixtures=mixtures or None)


def _fit_tissue(
    training: TrainingSet, splits: Splits, allowed: Bools
) -> CentroidCorrelation | None:
    """Pick the genes, and set the limits on samples that had no part in picking them."""
    genes, *picked = (tissue_genes(s.moments, allowed) for s in (splits.whole, *splits.folds))
    if not picked or min(map(len, (genes, *picked))) < MIN_TISSUE_GENES:
        return None
    # Ranks move too far between laboratories for a portable model to judge by their level.
    portable, names = training.transform.portable, training.names
    rising = _tumour_genes(splits.whole, allowed & (not portable))
    held_out = [_scores(own, rising, fold) for own, fold in zip(picked, splits.folds, strict=True)]
    limits = tissue_limits(np.hstack(held_out), splits.labels, names.classes, len(genes), portable)
    return CentroidCorrelation(
        genes=[names.genes[g] for g in genes],
        min_correlation=limits,
        tumour_genes=[names.genes[g] for g in rising] or None,
        tumour_weight=TUMOUR_WEIGHT if len(rising) else 0.0,
    )


def tissue_genes(moments: Moments, allowed: Bools) -> Ints:
    """Pick each class's markers in both directions, and the genes that vary most.

    Other tissues differ in those genes too, and a silent gene is of neither kind.
    """
    if not len(pool := np.flatnonzero(allowed & moments.usable)):
        return pool
    contrasts = moments.contrasts()[:, pool]
    markers = in_turns(np.vstack([contrasts, -contrasts]), TISSUE_MARKERS)
    return pool[np.union1d(markers, strongest(moments.variation[pool], FURTHER_GENES))]


def _reversible(moments: Moments) -> bool:
    """Say whether one class with its order reversed would look like another to the tissue check."""
    means = moments.means[:, tissue_genes(moments, moments.usable)]
    centred = means - means.mean(axis=1, keepdims=True)
    return bool((centred @ centred.T).min() < 0)


def _tumour_genes(split: Split, allowed: Bools) -> Ints:
    """Pick the genes that rise as a tumour's profile grows more disordered, in every class alike.

    Disorder is what remains of a profile beyond its class's mean and the patterns that many
    samples share. It grows with an unstable genome, so these tend to be the genes of cell division.
    Normal tissue has less of them than any class, although training never saw it.
    """
    examples, labels, moments = split.train, split.train.labels, split.moments
    genes = np.flatnonzero(allowed & moments.usable)
    if len(genes) < TISSUE_MARKERS + 2 * FURTHER_GENES:  # A panel has no genes to spare.
        return genes[:0]
    genes = genes[strongest(moments.spread[genes], MANY_GENES)]
    residuals = examples.values(genes) - moments.means[:, genes].T[:, labels]
    residuals = np.nan_to_num(residuals) / (moments.spread[genes] + moments.typical_spread)[:, None]
    variances, patterns = np.linalg.eigh(residuals.T @ residuals)
    # It takes about as many samples to show a shared pattern as to show a class.
    unshared = slice(len(examples) - len(examples) // SMALL_CLASS)
    disorder = np.log(np.maximum(patterns[:, unshared] ** 2 @ variances[unshared], SMALLEST))
    disorder -= (np.bincount(labels, disorder) / examples.class_sizes)[labels]
    return np.sort(genes[strongest(residuals @ disorder, FURTHER_GENES)])


def _scores(genes: Ints, rising: Ints, fold: Split) -> Floats:
    """Return what the tissue check gives the held-out samples, each against its own class."""
    train, both = fold.train, np.r_[genes, rising]
    means, _, spread = class_summaries(train.values(both), train, fold.moments.typical_spread)
    rows, tumour_rows = np.split(np.arange(len(both)), [len(genes)])
    test = CorrelationTest(rows, tumour_rows, means.T, spread, TUMOUR_WEIGHT)
    return test.score(fold.held_out.values(both), fold.held_out.labels)


def tissue_limits(
    scores: Floats, labels: Ints, classes: list[str], n_genes: int, portable: bool = False
) -> dict[str, float]:
    """From the scores of held-out samples, return each class's least correlation."""
    z = np.arctanh(scores.clip(SMALLEST - 1, 1 - SMALLEST))
    totals, sizes = (np.bincount(labels, weights, len(classes)) for weights in (z, None))
    usual = (totals + PRIOR_SAMPLES * z.mean()) / (sizes + PRIOR_SAMPLES)
    # An unrelated profile hardly ever correlates this well, so no limit is lower. On few genes the
    # class's own samples vary as much, so they get that much tolerance.
    by_chance = USUAL_REACH / np.sqrt(n_genes)
    limits = np.tanh(usual - max(TOLERANCE, by_chance))
    if portable:
        limits = np.minimum(limits, PORTABLE_SHARE * np.tanh(usual))
    limits = np.floor(1e4 * np.maximum(limits, np.tanh(by_chance))) / 1e4
    return dict(zip(classes, limits.tolist(), strict=True))


def can_show_a_class(markers: Sized) -> bool:
    """The check for mixtures must still be able to run when half of the markers are missing."""
    return len(markers) >= 2 * MIN_MIXTURE_MARKERS


def _fit_mixtures(training: TrainingSet, moments: Moments, allowed: Bools) -> list[Mixture]:
    """Find the markers that would show each other class in a sample of each `host` class.

    Two classes that lie on a continuum have no such markers, and get no entry.
    """
    examples, names, typical = training.examples, training.names, moments.typical_spread
    pool = np.sort(moments.screened[allowed[moments.screened]])
    if not can_show_a_class(pool):
        return []
    values, sizes = examples.values(pool), examples.class_sizes[:, None]
    means, deviations, _ = class_summaries(values, examples, typical)
    # Markers are chosen for varying little in the host, so a small host borrows from all classes.
    variances = sizes * deviations**2 + SMALL_CLASS * moments.spread[pool] ** 2
    deviations = np.sqrt(variances / (sizes + SMALL_CLASS))
    reach = means + HOST_REACH * deviations + RANK_NOISE * training.transform.portable

    def markers(host: int, other: int, among: Ints) -> Ints:
        gaps = (means[other] - reach[host])[among]
        best = strongest(gaps / (deviations[host, among] + typical), MIXTURE_MARKERS)
        best = best[gaps[best] > 0]
        enough = can_show_a_class(best) and np.median(gaps[best]) > typical
        return among[best if enough else best[:0]]

    def mixture(host: int, other: int, genes: Ints) -> Mixture:
        start, gap = reach[host, genes], means[other, genes] - reach[host, genes]
        # Markers that rise together in pure samples of the host get higher limits.
        shares = np.nan_to_num((values[genes].T[examples.labels == host] - start) / gap)
        showing = np.sort(shares)[:, -max(int(len(genes) * MIXTURE_SHARE) + 1, MIN_MIXTURE_MARKERS)]
        limits = start + gap * max(LIMIT_SHARE, showing.mean() + USUAL_REACH * showing.std())
        ids = (names.genes[g] for g in pool[genes])
        by_gene = dict(zip(ids, round_like(limits, typical).tolist(), strict=True))
        return Mixture(host=names.classes[host], other=names.classes[other], limits=by_gene)

    # The pairs of classes vote for the genes to measure, most strongly for their best ones.
    pairs, votes = [*permutations(range(examples.n_classes), 2)], np.zeros(len(pool))
    for pair in pairs:
        ranked = markers(*pair, np.arange(len(pool)))
        votes[ranked] += 1 / (1 + np.arange(len(ranked)))
    shared = np.intersect1d(strongest(votes, MIXTURE_GENES), np.flatnonzero(votes))
    found = ((*pair, markers(*pair, shared)) for pair in pairs)
    return [mixture(host, other, genes) for host, other, genes in found if len(genes)]
