"""Deciding how many points each attribute gives to each class.

They start as the weights of a linear discriminant. Each is then rounded to a whole number or
dropped, and the others make up for it, so that a gene speaks for only the few classes that it must.
"""

import numpy as np
from scipy.spatial.distance import squareform

from generules.learn.fuzzy.forward import Separation
from generules.learn.kernels import kernel
from generules.rules.arrays import Floats, Ints

# A rule must be worth this share of a typical gene. Less gives more rules and no better calls.
RULE_COST = 0.05
MAX_CLASSES = 9  # that one gene speaks for, so that the largest model keeps to the format's limit
# A typical gene's points: more of them, and so finer weights, where each class has more samples.
FEWEST_POINTS, MOST_POINTS, SAMPLES_PER_POINT = 2, 5, 30
LUCK = 1.25  # standard errors of each chosen gene's gap. More favours the smaller class.
SWEEPS = 4  # over all the weights. The cost of a rule rises with each, so the weakest go first.


def award_points(separation: Separation) -> tuple[Floats, float]:
    """Return (attributes, classes) whole points, and the log-odds that one is worth.

    They are positive for a class that lies above, and negative for one that lies below.
    """
    covariance, n_classes = separation.covariance, len(separation.means)
    offsets = separation.offsets.T
    weights = np.linalg.solve(covariance, offsets).astype(float)
    weights -= np.median(weights, axis=1, keepdims=True)
    typical = np.clip(separation.sizes.mean() / SAMPLES_PER_POINT, FEWEST_POINTS, MOST_POINTS)
    worth = float(np.sqrt((weights**2).max(axis=1).mean()) / typical) + 1e-9
    weights /= worth
    if n_classes == 2:  # One's high is the other's low, so both rules stay or go together.
        return np.round(weights) * (weights * offsets > 0), worth
    rivalry = _rivalry(separation, weights)
    value = covariance.diagonal() * ((weights @ rivalry) * weights).sum(axis=1)
    # The weakest are settled first, and of equals the one with the smaller offset.
    order = np.lexsort((np.abs(offsets), np.abs(weights).round(9)))
    sides = np.sign(offsets) * (np.argsort(order) >= n_classes - MAX_CLASSES)
    return _thinned(weights, covariance, rivalry, sides, order, RULE_COST * value.mean()), worth


def balancing_baseline(separation: Separation, points: Floats) -> Floats:
    """Return the head starts that put each boundary halfway between its two classes.

    The genes were chosen for their gaps, so new samples lie nearer the boundary, and those of the
    smaller class most. There are more pairs than classes, so those most easily confused count most.
    """
    means, sizes = separation.means, separation.sizes
    a, b = np.triu_indices(len(means), 1)
    leads = (points[:, a] - points[:, b]).T
    upper, lower = (means[a] * leads).sum(axis=1), (means[b] * leads).sum(axis=1)
    error = np.abs(leads) @ np.sqrt(separation.variance) * np.sqrt(1 / sizes[a] + 1 / sizes[b])
    luck = np.minimum(LUCK * error, np.abs(upper - lower))
    midpoint = (upper + lower - luck * (sizes[b] - sizes[a]) / (sizes[a] + sizes[b])) / 2
    weight = np.exp(-_distances(separation, points) / 16) + 1e-3
    pairs = np.eye(len(means))[a] - np.eye(len(means))[b]
    return np.linalg.lstsq(pairs * weight[:, None], -midpoint * weight)[0]


def _distances(separation: Separation, points: Floats) -> Floats:
    """The squared distance between each two classes, by the lead of one over the other."""
    a, b = np.triu_indices(len(separation.means), 1)
    leads = points[:, a] - points[:, b]
    gap = ((separation.means[a] - separation.means[b]) * leads.T).sum(axis=1)
    return gap**2 / (((separation.covariance @ leads) * leads).sum(axis=0) + 1e-9)


def _rivalry(separation: Separation, points: Floats) -> Floats:
    """A Laplacian over the classes, in which an error between two close ones counts most."""
    distances = _distances(separation, points)
    closeness = squareform(np.exp((distances.min() - distances) / 16) + 0.02)
    closeness /= np.sqrt(np.outer(closeness.sum(axis=0), closeness.sum(axis=0)))
    return np.diag(closeness.sum(axis=0)) - closeness


@kernel
def _thinned(
    weights: Floats, covariance: Floats, rivalry: Floats, sides: Floats, order: Ints, cost: float
) -> Floats:
    """Coordinate descent on the error in the classes' leads, plus the cost of each rule.

    A weight keeps to its side, because a reader must believe each rule.
    """
    n_attributes, n_classes = weights.shape
    points, error = weights.copy(), np.empty(n_classes)
    for sweep in range(SWEEPS):
        for g in range(n_attributes):
            for c in range(n_classes):
                error[c] = 0.0
                for other in range(n_attributes):
                    error[c] += covariance[g, other] * (points[other, c] - weights[other, c])
            for c in order[g]:
                slope, curve = 0.0, covariance[g, g] * rivalry[c, c]
                for rival in range(n_classes):
                    slope += rivalry[c, rival] * error[rival]
                ideal = points[g, c] - slope / curve
                whole = np.rint(ideal)
                gain = curve * (ideal**2 - (ideal - whole) ** 2)
                if gain < cost * (sweep + 1) / SWEEPS or whole * sides[g, c] <= 0:
                    whole = 0.0
                error[c] += covariance[g, g] * (whole - points[g, c])
                points[g, c] = whole
    return points
