"""FRF-fs's wrapper for a scorecard: forward selection of rules by the confusion that is expected.

The lead of one class over another is taken as normal within each of them. With the points v, the
gaps d between their mean strengths and their covariance S, the two lie at the squared distance
2 v·d - v·S·v, and are confused in proportion to exp(-distance / softness). No cross-validation is
needed, and the sum over the pairs of classes is convex in the points.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from generules.learn.kernels import kernel
from generules.learn.scorecard.markers import Separation
from generules.rules.arrays import Bools, Floats, Ints

# A gain is weighed by the marker's own squared distance to this power, so that of two that add
# about as much, the stronger is taken. More gives rules that hold up better, and repeat each other.
STRENGTH = 0.5
# A rule takes a place against a further rival if it adds this share of the best rule for that.
WORTH_SHARING = 0.15
# In a first line of many classes, a low gene's gain counts by this share. A marker that is present
# says more of a tumour than one that is absent, as it is in most other tissues too.
ABSENCE = 0.7
NEWTON_STEPS = 3
LUCK = 1.25  # standard errors of each chosen gene's gap. More favours the smaller class.


@dataclass(frozen=True)
class Step:
    marker: int
    rivals: Bools  # (classes,)
    weight: float


class Search:
    """The rules chosen so far. Arrays of pairs follow `first` and `second`."""

    def __init__(self, separation: Separation, pairs: Ints, softness: float) -> None:
        self.separation, self._softness = separation, softness
        self._pairs = np.ascontiguousarray(pairs)
        self.first, self.second = pairs.T
        one_hot = np.eye(len(separation.sizes))
        self.sides = one_hot[self.first] - one_hot[self.second]  # (pairs, classes)
        self._pairs_of = [np.flatnonzero(side) for side in self.sides.T]  # each class's
        self.chosen: list[int] = []
        self.rivals = np.zeros((0, len(one_hot)), bool)  # (rules, classes)
        self.weights = np.zeros(0)
        self._signs = np.zeros((len(pairs), 0))  # how each rule moves the lead of first over second
        self._means = np.zeros((0, len(one_hot)))  # of the rules' strengths, in each class
        self._covariances = np.zeros((len(one_hot), 0, 0))  # of the rules, in each class
        self._residuals = [residuals[:0] for residuals in separation.residuals]

    def add(self, step: Step) -> None:
        separation, marked = self.separation, self.separation.markers.classes[step.marker]
        opposed = step.rivals[self.first] | step.rivals[self.second]
        self._signs = np.column_stack([self._signs, self.sides[:, marked] * opposed])
        self.chosen.append(step.marker)
        self.rivals = np.vstack([self.rivals, step.rivals])
        self._means = np.vstack([self._means, separation.means[step.marker]])
        self.weights = np.append(self.weights, step.weight)
        grown = np.zeros((len(step.rivals), len(self.chosen), len(self.chosen)))
        grown[:, :-1, :-1] = self._covariances
        for c, residuals in enumerate(separation.residuals):
            self._residuals[c] = np.vstack([self._residuals[c], residuals[step.marker]])
            grown[c, -1] = grown[c, :, -1] = self._residuals[c] @ residuals[step.marker]
        grown[:, -1, -1] += separation.ridge[step.marker]
        self._covariances = grown

    def best_step(
        self, marked: int, offered: Ints, allowed: Bools | None, alone: bool
    ) -> Step | None:
        """The offered marker of a class that lowers the confusion most, if any does.

        It counts against every rival, or else against the best of its (offered, classes) `allowed`.
        With `alone`, it is judged as if there were no other rules.
        """
        separation, pairs = self.separation, self._pairs_of[marked]
        if not (len(offered) and len(pairs)):
            return None
        rivals = self.first[pairs] + self.second[pairs] - marked
        points = self._signs[pairs] * self.sides[pairs, marked, None] * self.weights * (not alone)
        gaps = separation.means[offered, marked, None] - separation.means[offered][:, rivals]
        variance = separation.variance[offered]
        variance = (variance[:, [marked]] + variance[:, rivals]) / 2
        strength = gaps**2 / variance
        # What is left of each gap and variance, given the present lead over each rival.
        shared = separation.residuals[marked][offered] @ (points @ self._residuals[marked]).T
        for k, rival in enumerate(rivals):
            shared[:, k] += separation.residuals[rival][offered] @ (
                points[k] @ self._residuals[rival]
            )
        distances, _, spreads = self._distances(pairs)
        gaps = gaps - shared / 2
        variance = np.maximum(variance - shared**2 / 4 / (spreads + 1e-9), variance / 20)
        counts = np.ones(gaps.shape, bool)
        if allowed is not None:
            adds = gaps**2 / variance * (counts := allowed[:, rivals] & (gaps > 0))
            counts &= adds >= WORTH_SHARING * adds.max(axis=0)
        confusion = self._confusion(distances)
        weight = np.maximum(
            (gaps * counts) @ confusion / ((variance * counts) @ confusion + 1e-12), 0
        )
        added = weight[:, None] * (2 * gaps - weight[:, None] * variance)
        counts &= (added > 0) | (allowed is None)
        gain = -np.expm1(-(added * counts).clip(-200) / self._softness) @ confusion
        gain *= ((strength * counts) @ confusion / (counts @ confusion + 1e-12)) ** STRENGTH
        if len(separation.sizes) > 2 and allowed is None:
            gain *= np.where(separation.markers.signs[offered] < 0, ABSENCE, 1.0)
        if gain[best := int(gain.argmax())] <= 0:
            return None
        opposed = np.zeros(len(separation.sizes), bool)
        opposed[rivals[counts[best]]] = True
        return Step(int(offered[best]), opposed, float(weight[best]))

    def refit(self, tied: Floats | None = None) -> None:
        """Newton's method, with no weight under 0. The first rules' keep the ratios of `tied`."""
        basis = np.eye(len(self.weights))
        if tied is not None:
            basis = np.column_stack([basis[:, : len(tied)] @ tied, basis[:, len(tied) :]])
        for _ in range(NEWTON_STEPS if len(self.sides) > 1 else 1):
            distances, slopes, _ = self._distances()
            confusion = self._confusion(distances) + 1e-4
            curvature = _curvature(self._signs, self._pairs, self._covariances, confusion)
            if len(slopes) > 1:  # A change of points also moves the confusion among the pairs.
                curvature += 2 / self._softness * (slopes.T * confusion) @ slopes
            target = basis.T @ (confusion @ slopes + curvature @ self.weights)
            curvature = basis.T @ curvature @ basis
            root = np.linalg.cholesky(
                curvature + np.eye(len(target)) * (1e-8 * curvature.trace() + 1e-12)
            )
            solution, _ = nnls(
                root.T,
                solve_triangular(root, target, lower=True, check_finite=False),
                maxiter=100 * len(target),
            )
            self.weights = basis @ solution

    @property
    def distances(self) -> Floats:
        return self._distances()[0]

    @property
    def confusion_by_class(self) -> Floats:
        return self._confusion(self.distances) @ np.abs(self.sides)

    def boundaries(self) -> Floats:
        """For each pair, the lead of the first over the second that lies halfway between them.

        The genes were chosen for their gaps, so new samples lie nearer that, and those of the
        smaller class most.
        """
        separation, points = self.separation, self._signs * self.weights
        means, variance = self._means.T, separation.variance[self.chosen].T
        upper, lower = ((points * means[side]).sum(axis=1) for side in (self.first, self.second))
        n, m = separation.sizes[self.first], separation.sizes[self.second]
        spread = np.sqrt((variance[self.first] + variance[self.second]) / 2)
        error = (np.abs(points) * spread).sum(axis=1) * np.sqrt(1 / n + 1 / m)
        luck = np.minimum(LUCK * error, np.abs(upper - lower))
        return (upper + lower - luck * (m - n) / (n + m)) / 2

    def _distances(self, pairs: Ints | slice = slice(None)) -> tuple[Floats, Floats, Floats]:
        """Each pair's distance, half of its (pairs, rules) slope, and the variance of its lead."""
        signs, classes = self._signs[pairs], self._pairs[pairs]
        return _leads(signs, classes, self._covariances, self._means, self.weights)

    def _confusion(self, distances: Floats) -> Floats:
        return np.exp((distances.min() - distances) / self._softness)


@kernel
def _leads(
    signs: Floats, pairs: Ints, covariances: Floats, means: Floats, weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """For each pair of classes, 2 v·d - v·S·v, then d - S·v for each rule, then v·S·v."""
    distances, slopes, spreads = np.zeros(len(pairs)), np.zeros(signs.shape), np.zeros(len(pairs))
    for p in range(len(pairs)):
        a, b = pairs[p, 0], pairs[p, 1]
        for i in range(len(weights)):
            if signs[p, i] == 0:
                continue
            gap, shared = means[i, a] - means[i, b], 0.0
            for j in range(len(weights)):
                covariance = (covariances[a, i, j] + covariances[b, i, j]) / 2
                shared += signs[p, j] * weights[j] * covariance
            distances[p] += signs[p, i] * weights[i] * (2 * gap - shared)
            slopes[p, i] = signs[p, i] * (gap - shared)
            spreads[p] += signs[p, i] * weights[i] * shared
    return distances, slopes, spreads


@kernel
def _curvature(signs: Floats, pairs: Ints, covariances: Floats, confusion: Floats) -> Floats:
    """The sum of the pairs' S, each weighed by its confusion."""
    n_rules = signs.shape[1]
    curvature = np.zeros((n_rules, n_rules))
    for p in range(len(pairs)):
        a, b = pairs[p, 0], pairs[p, 1]
        for i in range(n_rules):
            if signs[p, i] == 0:
                continue
            for j in range(n_rules):
                covariance = (covariances[a, i, j] + covariances[b, i, j]) / 2
                curvature[i, j] += confusion[p] * signs[p, i] * signs[p, j] * covariance
    return curvature
