"""Fitting the check for mixtures: the markers of each class that would show it inside another."""

from itertools import permutations

import numpy as np

from generules.learn.cohort.cohort import USUAL_REACH, TrainingSet
from generules.learn.cohort.labels import SMALL_CLASS
from generules.learn.cohort.screening import Moments, strongest
from generules.learn.rounding import round_like
from generules.learn.scorecard.markers import RANK_NOISE
from generules.learn.scorecard.summaries import class_summaries
from generules.rules.arrays import Bools, Ints
from generules.rules.evaluation.measures import FEWEST, ONE_IN
from generules.rules.format.schema import Mixture

# For each host and other class. With fewer markers, one tumour's oddities pass for a mixture.
MIXTURE_MARKERS, FEWEST_MARKERS = 14, 4
MOST_GENES = 300  # in all, since the laboratory must measure them
# A limit starts this many of the host's standard deviations over its mean, and goes this share of
# the way on to the other class. Lower limits notice less of that class, and stop more pure samples.
HOST_REACH, LIMIT_SHARE = 1.3, 0.15


def fit_mixtures(training: TrainingSet, moments: Moments, allowed: Bools) -> list[Mixture] | None:
    """Two classes that lie on a continuum have no such markers, and get no entry."""
    examples, names, typical = training.examples, training.names, moments.typical_spread
    pool = np.sort(moments.screened[allowed[moments.screened]])
    if len(pool) < FEWEST_MARKERS:
        return None
    values = examples.values(pool)
    means, deviations, _ = class_summaries(values, examples, typical)
    # Markers are chosen for varying little in the host, so a small host borrows from all classes.
    sizes = np.diff(examples.class_starts)[:, None]
    variances = sizes * deviations**2 + SMALL_CLASS * moments.spread[pool] ** 2
    deviations = np.sqrt(variances / (sizes + SMALL_CLASS))
    reach = means + HOST_REACH * deviations + RANK_NOISE * training.transform.portable

    def markers(host: int, other: int, among: Ints) -> Ints:
        gaps = (means[other] - reach[host])[among]
        best = strongest(gaps / (deviations[host, among] + typical), MIXTURE_MARKERS)
        best = best[gaps[best] > 0]
        enough = len(best) >= FEWEST_MARKERS and np.median(gaps[best]) > typical
        return among[best if enough else best[:0]]

    def mixture(host: int, other: int, genes: Ints) -> Mixture:
        start, gap = reach[host, genes], means[other, genes] - reach[host, genes]
        # Markers that rise together in pure samples of the host get higher limits.
        shares = np.nan_to_num((values[genes].T[examples.labels == host] - start) / gap)
        showing = np.sort(shares)[:, -max(len(genes) // ONE_IN + 1, FEWEST)]
        limits = start + gap * max(LIMIT_SHARE, showing.mean() + USUAL_REACH * showing.std())
        ids = (str(names.genes[g]) for g in pool[genes])
        by_gene = dict(zip(ids, round_like(limits, typical).tolist(), strict=True))
        return Mixture(host=names.classes[host], other=names.classes[other], limits=by_gene)

    pairs = [*permutations(range(examples.n_classes), 2)]
    shared = _most_used([markers(*pair, np.arange(len(pool))) for pair in pairs])
    found = ((*pair, markers(*pair, shared)) for pair in (pairs if len(shared) else ()))
    return [mixture(host, other, genes) for host, other, genes in found if len(genes)] or None


def _most_used(lists: list[Ints]) -> Ints:
    """An earlier place in a list counts for more."""
    votes = np.bincount(
        np.concatenate(lists),
        np.concatenate([1 / (1 + np.arange(len(ranked))) for ranked in lists]),
    )
    return np.sort(np.argsort(-votes, kind="stable")[: min(MOST_GENES, np.count_nonzero(votes))])
