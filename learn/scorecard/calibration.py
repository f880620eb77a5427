"""From points to probabilities and a call, fitted on held-out samples, at an operating point."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from generules.learn.cohort.patients import Sampling
from generules.learn.rounding import in_halves
from generules.learn.scorecard.markers import LIKELIHOOD_RATIO
from generules.rules.arrays import Floats, Ints
from generules.rules.evaluation.arithmetic import lead_of, probabilities
from generules.rules.format.schema import HIGHEST_SCALE, SMALLEST, About, Decision, RuleFile

SMOOTHING = 0.002  # This share of probability is spread evenly, so that none reaches 0 or 1.
MAX_SCALE = 4.0  # A point is worth at most these log-odds, even if no held-out sample is wrong.
# An inner fold learns from fewer samples than the final rules do, so its points mean less. The
# scale is raised by this factor, without which the probabilities are too low.
FOLD_HANDICAP = 1.2
# The lead that a call needs is worth these odds against the next class. Higher odds give fewer and
# surer calls. They are fixed, since odds that are fitted to a few dozen samples are mostly noise.
CALL_ODDS = 3.0
# A no-call names the leading classes if they reach this probability together. A higher one names
# them less often, and misses the true class less often.
MIN_PROBABILITY = 0.8

# The (classes, samples) points of held-out samples as they decide, then any that count the second
# line for every sample, and the samples' labels.
HeldOutPoints = tuple[list[Floats], Ints]


@dataclass(frozen=True)
class Calibration:
    """A point is worth `scale` in log-odds, which is next to nothing until it has been fitted."""

    scale: float = 0.01
    held_out: HeldOutPoints | None = None  # They are kept only if they show a signal.

    @property
    def min_probability(self) -> float:
        """No probability reaches 1, so a model with no signal makes no calls."""
        return MIN_PROBABILITY if self.held_out else 1.0


def calibrate(
    each: list[Floats],
    labels: Ints,
    sampling: Sampling,
    worth: float,
    handicap: float = FOLD_HANDICAP,
) -> Calibration:
    """Fit to the first of `each` held-out points. `worth` of them make one of the final rules'."""
    points = each[0]
    scale = float(f"{min(handicap * worth * fit_scale(points, labels), HIGHEST_SCALE):.2g}")
    signal = sampling.shows_signal(labels, points.argmax(axis=0))
    return Calibration(scale, ([own / worth for own in each], labels) if signal else None)


def call_leads(scale: float, sizes: Ints) -> Floats:
    """Return the lead that a call of each class needs, from the classes' sizes in the cohort.

    The points treat all classes as equally common, so a rare class attracts false calls. Its odds
    are raised by the square root of its rarity, which leaves it within reach. However common a
    class is, its call needs the odds that one rule must give.
    """
    rarity = np.exp(np.log(sizes).mean()) / sizes
    return lead_for(np.maximum(CALL_ODDS * np.sqrt(rarity), LIKELIHOOD_RATIO), scale)


def lead_for(odds: Floats, scale: float) -> Floats:
    return np.maximum(in_halves(np.log(odds) / max(scale, SMALLEST)), 0.5)


def fit_scale(points: Floats, labels: Ints) -> float:
    """Use Platt's method with equal class weights. Its softened targets keep the scale finite."""
    n_classes, n = points.shape
    softening = n_classes / (n + n_classes)
    targets = np.eye(n_classes)[labels].T * (1 - softening) + softening / n_classes
    targets /= np.bincount(labels)[labels]

    def loss(scale: float) -> float:
        return -(targets * np.log(probabilities(points, scale, SMOOTHING))).sum()

    return float(minimize_scalar(loss, bounds=(0.001, MAX_SCALE), method="bounded").x)


def at_operating_point(
    decision: Decision, about: About, classes: Sequence[str], held_out: HeldOutPoints | None
) -> Decision:
    """Fit a decision to the prevalence and the sensitivity that the user asked for.

    `decision` takes the classes as equally common, as do the held-out points.
    """
    if not decision.call_lead:  # The model has no signal.
        return decision
    shift = _prevalence_points(about.prevalence, decision)
    leads = np.array([decision.call_lead[name] for name in classes])
    if about.prevalence:  # The cohort's own mix of classes no longer matters.
        leads = call_leads(decision.scale, np.ones(len(classes), np.int64))
    if about.sensitivity and held_out:
        each = np.array(held_out[0]) + np.array([[shift.get(name, 0.0)] for name in classes])
        for name, sensitivity in about.sensitivity.items():
            c = classes.index(name)
            # A longer lead sends more samples to the second line, which can lengthen a wrong one.
            wrong_leads = np.max([_wrong_leads(points, c) for points in each], axis=0)
            safe = _conformal_lead(wrong_leads[held_out[1] == c].round(9), sensitivity)
            leads = np.where(np.arange(len(classes)) == c, leads, np.maximum(leads, safe))
    if decision.primary == "trunk":  # Its leads are tenths, and in floats 2.3 - 1.3 is under 1.
        leads = (leads - 0.05).round(2)
    return _shifted(decision, shift).updated(
        call_lead=dict(zip(classes, leads.tolist(), strict=True)),
        # No sample is refused before the second line has been consulted.
        min_lead=decision.min_lead and max(decision.min_lead, float(leads.max())),
    )


def without_prevalence(file: RuleFile) -> Decision:
    """Return a file's decision as it was when it took the classes as equally common."""
    shift = _prevalence_points(file.about.prevalence, file.decision)
    return _shifted(file.decision, {name: -points for name, points in shift.items()})


def samples_needed(sensitivity: float) -> int:
    """With fewer samples, a new one would too often be more misleading than all of them."""
    return math.ceil(round(1 / (1 - sensitivity), 6)) - 1


def _wrong_leads(points: Floats, c: int) -> Floats:
    leaders = points.argmax(axis=0)
    return lead_of(points, leaders) * (leaders != c)


def _conformal_lead(wrong_leads: Floats, sensitivity: float) -> float:
    """Return the lead that few enough samples of a class give to a wrong class.

    A new sample passes the k-th highest of n such leads with a chance of k / (n + 1).
    """
    k = max(math.floor(round((len(wrong_leads) + 1) * (1 - sensitivity), 6)), 1)
    return math.floor(2 * np.sort(wrong_leads)[-min(k, len(wrong_leads))] + 1) / 2


def _prevalence_points(
    prevalence: Mapping[str, float] | None, decision: Decision
) -> dict[str, float]:
    """Apply Bayes' rule in points: a class that is rarer than the commonest needs more of them.

    They are in quarters, which a computer adds as exactly as a person does.
    """
    shares, scale = prevalence or {}, max(decision.scale, SMALLEST)
    ratios = {name: share / max(shares.values()) for name, share in shares.items()}
    return {name: round(4 * math.log(ratio) / scale) / 4 for name, ratio in ratios.items()}


def _shifted(decision: Decision, by: Mapping[str, float]) -> Decision:
    """`min_points` moves with the baseline, so a class's markers must be as clear as before."""

    def moved(table: Mapping[str, float]) -> dict[str, float]:
        return {name: round(x + by[name], 6) if by else x for name, x in table.items()}

    baseline, min_points = moved(decision.baseline), moved(decision.min_points)
    return decision.updated(baseline=baseline, min_points=min_points)
