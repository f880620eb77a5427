"""From points to probabilities and a call, fitted on held-out samples, at an operating point."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from generules.rules.arrays import Floats, Ints
from generules.rules.evaluation.arithmetic import probabilities
from generules.rules.format.schema import SMALLEST, About, Decision
from generules.rules.format.validation import beats_chance

SMOOTHING = 0.002  # keeps every probability away from 0 and 1
MAX_SCALE = 4.0  # log-odds a point; bounds the confidence where no held-out sample is wrong
# An inner fold learns from fewer samples than the rules do, so its points mean less. The scale is
# raised by a fixed share, and by this many samples' share of the cohort. More is overconfident.
SHARPENING, FOLD_HANDICAP, MAX_SHARPENING = 1.05, 12, 1.4
# A higher threshold gives fewer and surer calls. One fitted to a few dozen samples is mostly noise.
MIN_PROBABILITY = 0.8


@dataclass(frozen=True)
class Calibration:
    scale: float
    min_probability: float = 1.0
    signal: bool = False
    held_out: tuple[Floats, Ints] | None = None  # in the final rules' points, with the labels


def calibrate(points: Floats, labels: Ints, worth: float, in_folds: bool = True) -> Calibration:
    """Fit to held-out (classes, samples) points. One of the final rules' is worth `worth`."""
    scale = worth * (calibrated_scale if in_folds else fit_scale)(points, labels)
    scale = float(f"{min(scale, 100):.2g}")
    leaders = points.argmax(axis=0)
    sizes = np.bincount(labels)
    recalls = np.bincount(labels, leaders == labels)[sizes > 0] / sizes[sizes > 0]
    if not beats_chance(recalls.mean(), sizes[sizes > 0]):
        return Calibration(scale)
    return Calibration(scale, MIN_PROBABILITY, True, (points / worth, labels))


def points_between(points: Floats, labels: Ints, share: float) -> Floats:
    """Each class's points, a share of the way from its mean in other classes to that in its own."""
    in_class = np.eye(len(points))[labels]
    means = (points @ (in_class / np.maximum(in_class.sum(axis=0), 1))).T
    others = (means.sum(axis=0) - means.diagonal()) / (len(points) - 1)
    return others + share * (means.diagonal() - others)


def calibrated_scale(points: Floats, labels: Ints) -> float:
    """The scale for the final rules, from the points of the inner folds."""
    return min(SHARPENING + FOLD_HANDICAP / len(labels), MAX_SHARPENING) * fit_scale(points, labels)


def fit_scale(points: Floats, labels: Ints) -> float:
    """Platt's method with equal class weights. Its softened targets keep the scale finite."""
    n_classes, n = points.shape
    softening = n_classes / (n + n_classes)
    targets = np.eye(n_classes)[labels].T * (1 - softening) + softening / n_classes
    targets /= np.bincount(labels)[labels]
    best = minimize_scalar(
        lambda scale: -(targets * np.log(probabilities(points, scale, SMOOTHING))).sum(),
        bounds=(0.001, MAX_SCALE),
        method="bounded",
    )
    return float(best.x)


def at_operating_point(
    decision: Decision, about: About, classes: Sequence[str], held_out: tuple[Floats, Ints] | None
) -> Decision:
    """Move a decision to the population that is tested, and to the misses that can be borne.

    `decision` takes the classes as equally common, as do the held-out points.
    """
    starts = _head_starts(about.prevalence, decision)
    decision = _shifted(decision, starts)
    if not (about.sensitivity and held_out):
        return decision
    points, labels = held_out
    points = points + np.array([[starts.get(name, 0.0)] for name in classes])
    shares, raised = probabilities(points, decision.scale, decision.smoothing), dict[str, float]()
    for kept, sensitivity in about.sensitivity.items():
        c = classes.index(kept)
        needed = _threshold(np.delete(shares, c, axis=0).max(axis=0)[labels == c], sensitivity)
        for other in classes:
            if other != kept and needed > raised.get(other, decision.threshold(other)):
                raised[other] = needed
    raised = (decision.class_min_probability or {}) | raised
    return decision.updated(class_min_probability=raised or None)


def evened(decision: Decision, prevalence: Mapping[str, float] | None) -> Decision:
    """Take a prevalence out again."""
    return _shifted(
        decision, {c: -start for c, start in _head_starts(prevalence, decision).items()}
    )


def samples_needed(sensitivity: float) -> int:
    """With fewer, the next sample beats every one of them too often."""
    return math.ceil(round(1 / (1 - sensitivity), 6)) - 1


def _threshold(rivals: Floats, sensitivity: float) -> float:
    """Conformal: a new sample's rival passes the k-th highest of n with a chance of k / (n + 1)."""
    k = max(math.floor(round((len(rivals) + 1) * (1 - sensitivity), 6)), 1)
    return min(math.floor(1e4 * np.sort(rivals)[-min(k, len(rivals))] + 1) / 1e4, 1.0)


def _head_starts(prevalence: Mapping[str, float] | None, decision: Decision) -> dict[str, float]:
    """Bayes' rule, in points."""
    if not prevalence:
        return {}
    rarest, scale = min(prevalence.values()), max(decision.scale, SMALLEST)
    return {name: round(math.log(share / rarest) / scale, 2) for name, share in prevalence.items()}


def _shifted(decision: Decision, starts: Mapping[str, float]) -> Decision:
    """A class's markers must be as clearly on as before, so its need moves with its start."""
    if not starts:
        return decision
    moved = {
        key: {name: round(points + starts[name], 6) for name, points in table.items()}
        for key, table in {"baseline": decision.baseline, "min_points": decision.min_points}.items()
    }
    return decision.updated(**moved)
