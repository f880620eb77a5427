"""Moving a decision to the population that is tested, and to the misses that can be borne."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from generules.learn.data.cohort import Aim
from generules.rules.arrays import Floats, Ints
from generules.rules.evaluation.arithmetic import probabilities
from generules.rules.format.schema import SMALLEST, Decision


def aimed(
    decision: Decision, aim: Aim, classes: Sequence[str], held_out: tuple[Floats, Ints] | None
) -> Decision:
    """`decision` takes the classes as equally common, as do the held-out points."""
    starts = _head_starts(aim.prevalence, decision)
    decision = _shifted(decision, starts)
    if not (aim.sensitivity and held_out):
        return decision
    points, labels = held_out
    points = points + np.array([[starts.get(name, 0.0)] for name in classes])
    shares, raised = probabilities(points, decision.scale, decision.doubt), dict[str, float]()
    for kept, sensitivity in aim.sensitivity.items():
        c = classes.index(kept)
        needed = _threshold(np.delete(shares, c, axis=0).max(axis=0)[labels == c], sensitivity)
        for other in classes:
            if other != kept and needed > raised.get(other, decision.threshold(other)):
                raised[other] = needed
    raised = (decision.class_min_probability or {}) | raised
    return decision.model_copy(update={"class_min_probability": raised or None})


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
    return decision.model_copy(update=moved)
