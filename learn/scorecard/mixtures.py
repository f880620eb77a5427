"""Fitting the check for mixtures: the markers of each class that would show it inside another."""

from itertools import permutations

import numpy as np

from generules.learn.data.screening import Moments, strongest
from generules.learn.data.training_set import TrainingSet
from generules.learn.scorecard.rounding import round_like
from generules.learn.scorecard.summaries import class_summaries
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.format.schema import Mixture

MARKERS, FEWEST_MARKERS, CANDIDATES = 8, 4, 60  # for each host and other class
MOST_GENES, MOST_CANDIDATES = 300, 3000  # in all, since the laboratory must measure them
# A limit lies so many of the host's standard deviations over its mean, and so many typical spreads
# more. Lower limits notice a smaller share of the other class, and stop more pure samples.
HOST_REACH, MARGIN = 1.3, 1.0
RANK_MARGIN = 10.0  # for a portable model, since ranks move between laboratories
# A marker's 20th percentile in its own class must clear the host's reach by some typical spreads.
OTHER_REACH, LEAST_GAP = 0.84, 0.5
POOLED_SAMPLES = 10  # A class's variance is drawn towards all the classes' as if by so many.


def fit_mixtures(training: TrainingSet, moments: Moments, allowed: Bools) -> list[Mixture] | None:
    """Two classes that lie on a continuum have no such markers, and get no entry."""
    examples, names, typical = training.examples, training.names, moments.typical_spread
    pool, pairs = (
        np.flatnonzero(allowed & (moments.usable > 0)),
        [*permutations(range(examples.n_classes), 2)],
    )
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
        best = strongest(gaps, MARKERS)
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
        np.concatenate(lists), np.concatenate([1 / (1 + np.arange(len(own))) for own in lists])
    )
    return np.sort(np.argsort(-votes, kind="stable")[: min(most, np.count_nonzero(votes))])
