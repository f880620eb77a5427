"""From points to probabilities and a call, fitted on held-out samples, at an operating point."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from generules.learn.cohort.sampling import Sampling
from generules.learn.rounding import in_halves
from generules.rules.arrays import Floats, Ints
from generules.rules.evaluation.arithmetic import lead_of, probabilities
from generules.rules.format.schema import HIGHEST_SCALE, SMALLEST, About, Decision

SMOOTHING = 0.002  # keeps every probability away from 0 and 1
MAX_SCALE = 4.0  # log-odds a point; bounds the confidence where no held-out sample is wrong
# An inner fold learns from fewer samples than the final rules do, so its points mean less. The
# scale is raised by this factor, without which the probabilities are too low.
FOLD_HANDICAP = 1.2
# The lead that a call needs is worth these odds against the next class. Higher odds give fewer and
# surer calls. Odds that are fitted to a few dozen samples are mostly noise.
CALL_ODDS = 3.0
LEAST_ODDS = 2.0  # However common its class is, a call must be this much likelier than the next.
MIN_PROBABILITY = 0.8  # that the two or three classes which remain in a no-call must reach together


@dataclass(frozen=True)
class Calibration:
    scale: float
    signal: bool = False
    held_out: tuple[Floats, Ints] | None = None  # the (classes, samples) points, and the labels

    @property
    def min_probability(self) -> float:
        """No probability reaches 1, so a model with no signal makes no calls."""
        return MIN_PROBABILITY if self.signal else 1.0


UNCALIBRATED = Calibration(0.01)


def calibrate(
    points: Floats, labels: Ints, sampling: Sampling, worth: float, handicap: float = FOLD_HANDICAP
) -> Calibration:
    """Fit to held-out (classes, samples) points. One of the final rules' is worth `worth`."""
    scale = float(f"{min(handicap * worth * fit_scale(points, labels), HIGHEST_SCALE):.2g}")
    if not sampling.shows_signal(labels, points.argmax(axis=0)):
        return Calibration(scale)
    return Calibration(scale, True, (points / worth, labels))


def call_leads(scale: float, sizes: Ints) -> Floats:
    """The lead that a call of each class needs, from the classes' sizes in the cohort.

    The points treat all classes as equally common, so a rare class attracts false calls. Its odds
    are raised by the root of its rarity, which leaves it within reach.
    """
    rarity = np.exp(np.log(sizes).mean()) / sizes
    return lead_for(np.maximum(CALL_ODDS * np.sqrt(rarity), LEAST_ODDS), scale)


def lead_for(odds: Floats, scale: float) -> Floats:
    return np.maximum(in_halves(np.log(odds) / max(scale, SMALLEST)), 0.5)


def points_between(points: Floats, labels: Ints, share: float) -> Floats:
    """Each class's points, a share of the way from its mean in other classes to that in its own."""
    in_class = np.eye(len(points))[labels]
    means = (points @ (in_class / np.maximum(in_class.sum(axis=0), 1))).T
    others = (means.sum(axis=0) - means.diagonal()) / (len(points) - 1)
    return others + share * (means.diagonal() - others)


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
    if not decision.call_lead:  # The model has no signal.
        return decision
    allowance = _prevalence_points(about.prevalence, decision)
    leads = np.array([decision.call_lead[name] for name in classes])
    if about.prevalence:  # The cohort's own mix of classes no longer matters.
        leads = call_leads(decision.scale, np.ones(len(classes), np.int64))
    for name, sensitivity in (about.sensitivity or {}).items() if held_out else ():
        assert held_out is not None
        points = held_out[0] + np.array([[allowance.get(each, 0.0)] for each in classes])
        c, leaders = classes.index(name), points.argmax(axis=0)
        wrong_leads = (lead_of(points, leaders) * (leaders != c))[held_out[1] == c]
        safe = _conformal_lead(wrong_leads.round(9), sensitivity)
        leads = np.where(np.arange(len(classes)) == c, leads, np.maximum(leads, safe))
    if decision.primary == "trunk":  # Its leads are tenths, and in floats 2.3 - 1.3 is under 1.
        leads = (leads - 0.05).round(2)
    return _shifted(decision, allowance).updated(
        call_lead=dict(zip(classes, leads.tolist(), strict=True)),
        # No sample is refused before the second line has been consulted.
        min_lead=decision.min_lead and max(decision.min_lead, float(leads.max())),
    )


def evened(decision: Decision, prevalence: Mapping[str, float] | None) -> Decision:
    """Take a prevalence out again."""
    allowance = _prevalence_points(prevalence, decision)
    return _shifted(decision, {name: -points for name, points in allowance.items()})


def samples_needed(sensitivity: float) -> int:
    """With fewer, the next sample beats every one of them too often."""
    return math.ceil(round(1 / (1 - sensitivity), 6)) - 1


def _conformal_lead(wrong_leads: Floats, sensitivity: float) -> float:
    """A new sample's wrong lead passes the k-th highest of n with a chance of k / (n + 1)."""
    k = max(math.floor(round((len(wrong_leads) + 1) * (1 - sensitivity), 6)), 1)
    return math.floor(2 * np.sort(wrong_leads)[-min(k, len(wrong_leads))] + 1) / 2


def _prevalence_points(
    prevalence: Mapping[str, float] | None, decision: Decision
) -> dict[str, float]:
    """Bayes' rule, in points: a class that is rarer than the commonest needs more of them.

    They are in quarters, which a computer adds as exactly as a person does.
    """
    if not prevalence:
        return {}
    commonest, scale = max(prevalence.values()), max(decision.scale, SMALLEST)
    return {
        name: round(4 * math.log(share / commonest) / scale) / 4
        for name, share in prevalence.items()
    }


def _shifted(decision: Decision, by: Mapping[str, float]) -> Decision:
    """`min_points` moves with the baseline, so a class's markers must be as clear as before."""
    if not by:
        return decision
    moved = {
        key: {name: round(points + by[name], 6) for name, points in table.items()}
        for key, table in {"baseline": decision.baseline, "min_points": decision.min_points}.items()
    }
    return decision.updated(**moved)
