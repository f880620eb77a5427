"""FRF-fs's wrapper for a scorecard: forward selection of rules, and their weights.

Each training example is compared with each class that it is not. Its own class should lead that
rival, where each rule counts from halfway between the two classes. The loss of one comparison is
log(1 + exp(variance / 2 - lead)), which is the logistic loss with an allowance for the variance
that noise in the genes would give the lead. That allowance keeps the weights finite where the
classes do not overlap, and favours the markers that part them most widely. The loss is convex.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from generules.learn.cohort.examples import Examples
from generules.learn.kernels import summing_kernel
from generules.learn.scorecard.markers import Candidates
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.format.schema import SMALLEST

# The gain of a gene that is low counts by this share. A marker that is present says more of a
# tumour than one that is absent, as it is in most other tissues too.
ABSENCE = 0.7
TINY = 1e-300  # keeps a ratio defined where a class is never in doubt


@dataclass(frozen=True)
class Step:
    marker: int  # its position among the candidates
    rivals: Bools  # the classes that it counts against
    gain: float


class Search:
    """The rules chosen so far, as positions among the candidates."""

    def __init__(self, candidates: Candidates, examples: Examples) -> None:
        self.candidates, self._starts = candidates, examples.class_starts
        self.chosen = np.zeros(0, np.int64)
        self.rivals = np.zeros((0, examples.n_classes), bool)  # those that each rule counts against
        self.weights = np.zeros(0)
        self.least = np.zeros(0)  # the weights of the first rules, which may only rise
        sizes = np.diff(self._starts)
        # A class counts by the root of its size, so that a rare one is heard but does not rule.
        self._class_weights = 1 / np.sqrt(sizes)
        # How far each example is from being told from each rival, as (classes, examples).
        self._doubt = self._class_weights[examples.labels] / 2
        self._doubt = self._doubt * (np.arange(len(sizes))[:, None] != examples.labels)
        self._halfway, gaps = candidates.halfway, candidates.gaps
        variance = (candidates.variance + candidates.noise)[:, None]
        self._squares = gaps**2 / 4 + variance
        self._separation = gaps**2 / variance
        self._novelty = np.ones(len(gaps))
        self._preference = np.where((candidates.markers.signs < 0), ABSENCE, 1.0)

    @property
    def confusion(self) -> Floats:
        """How much of the loss's slope comes from each two classes, as (classes, classes)."""
        one_way = np.add.reduceat(self._doubt, self._starts[:-1], axis=1)
        return one_way + one_way.T

    def best_step(self, c: int, offered: Ints, rivals: Bools) -> Step | None:
        """The offered marker of a class that lowers the loss most against its rivals, if any does.

        The gain is that of one step of Newton's method in the marker's weight alone.
        """
        if not rivals.any():
            return None
        strengths, members = self.candidates.strengths[offered], slice(*self._starts[c : c + 2])
        own, theirs = self._doubt[:, members], self._doubt[c]
        own_doubt, their_doubt = own.sum(axis=1), np.add.reduceat(theirs, self._starts[:-1])
        slope = strengths[:, members] @ own.T
        slope -= np.add.reduceat(strengths * theirs, self._starts[:-1], axis=1)
        slope -= self._halfway[offered] * (own_doubt - their_doubt)
        slope, confusion = (slope * rivals).sum(axis=1).clip(0), rivals * (own_doubt + their_doubt)
        curvature = (self._squares[offered] * confusion).sum(axis=1) + TINY
        # Of two markers that add about as much, the one that is stronger by itself should win.
        separation = np.average(self._separation[offered], 1, confusion + TINY)
        gains = (
            slope**2 / curvature * separation * self._preference[offered] * self._novelty[offered]
        )
        best = gains.argmax()
        return Step(offered[best], rivals[best], gains[best]) if gains[best] > 0 else None

    def add(self, step: Step) -> None:
        """The rule has no weight until the next `refit`."""
        self.chosen = np.append(self.chosen, step.marker)
        self.rivals = np.vstack([self.rivals, step.rivals])
        self.weights = np.append(self.weights, 0.0)
        # A gene that nearly repeats a chosen one errs with it too, so it adds next to nothing.
        classes, residuals = self.candidates.markers.classes, self.candidates.residuals
        beside = (classes == classes[step.marker]) | (len(step.rivals) == 2)
        unshared = 1 - (residuals[beside] @ residuals[step.marker]) ** 2
        self._novelty[beside] = np.minimum(self._novelty[beside], unshared)

    def refit(self) -> None:
        """Take one step of Newton's method, with no weight under its least."""
        slope, curvature = self._evaluate()
        curvature += SMALLEST * np.eye(len(slope))
        root = np.linalg.cholesky(curvature)
        target = solve_triangular(root, curvature @ self.weights - slope, lower=True)
        least = np.r_[self.least, np.zeros(len(target) - len(self.least))]
        self.weights = least + nnls(root.T, target - root.T @ least)[0]
        self._evaluate()

    def _evaluate(self) -> tuple[Floats, Floats]:
        candidates, chosen = self.candidates, self.chosen
        slope, curvature, self._doubt = _derivatives(
            np.ascontiguousarray(candidates.strengths[chosen].T),
            self._starts,
            self._class_weights,
            candidates.markers.classes[chosen],
            self.rivals,
            self._halfway[chosen],
            candidates.noise[chosen],
            self.weights,
        )
        return slope, curvature


@summing_kernel
def _derivatives(
    strengths: Floats,
    class_starts: Ints,
    class_weights: Floats,
    classes: Ints,
    rivals: Bools,
    halfway: Floats,
    noise: Floats,
    weights: Floats,
) -> tuple[Floats, Floats, Floats]:
    """The loss's gradient and Hessian in the weights, and the doubt of each comparison."""
    n_classes, n_rules = len(class_weights), len(weights)
    gradient, hessian = np.zeros(n_rules), np.zeros((n_rules, n_rules))
    doubt = np.zeros((n_classes, len(strengths)))
    rules, signs, origin = np.empty(n_rules, np.int64), np.empty(n_rules), np.empty(n_rules)
    slopes = np.empty(n_rules)
    for own in range(n_classes):
        for rival in range(n_classes):
            if rival == own:
                continue
            n, variance = 0, 0.0
            for r in range(n_rules):
                other = own + rival - classes[r]
                if (classes[r] == own or classes[r] == rival) and rivals[r, other]:
                    rules[n], origin[n] = r, halfway[r, other]
                    signs[n] = 1.0 if classes[r] == own else -1.0
                    n, variance = n + 1, variance + weights[r] ** 2 * noise[r]
            for i in range(class_starts[own], class_starts[own + 1]):
                lead = 0.0
                for k in range(n):
                    evidence = signs[k] * (strengths[i, rules[k]] - origin[k])
                    lead += weights[rules[k]] * evidence
                    slopes[k] = weights[rules[k]] * noise[rules[k]] - evidence
                wrong = 1 / (1 + np.exp(lead - variance / 2))
                doubt[rival, i] = pull = class_weights[own] * wrong
                for k in range(n):
                    gradient[rules[k]] += pull * slopes[k]
                    hessian[rules[k], rules[k]] += pull * noise[rules[k]]
                    for m in range(n):
                        hessian[rules[k], rules[m]] += pull * (1 - wrong) * slopes[k] * slopes[m]
    return gradient, hessian, doubt
