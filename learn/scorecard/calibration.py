"""From points to probabilities and a call, fitted on out-of-fold predictions."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from generules.rules.arrays import Floats, Ints
from generules.rules.evaluation.arithmetic import probabilities
from generules.rules.format.validation import beats_chance

DOUBT = 0.002  # keeps every probability away from 0 and 1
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
        lambda scale: -(targets * np.log(probabilities(points, scale, DOUBT))).sum(),
        bounds=(0.001, MAX_SCALE),
        method="bounded",
    )
    return float(best.x)
