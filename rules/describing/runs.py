"""What only a whole batch can show: that its run has gone astray. No result depends on it."""

import math

import numpy as np

from generules.rules.evaluation.codes import CALLED
from generules.rules.evaluation.engine import Evaluation
from generules.rules.ruleset import RuleSet

MIN_BATCH = 10
# How far the typical control gene's median may lie from training, in spreads: by so much, and by
# so much over the root of the batch's size. Less would warn of ordinary differences between runs.
DRIFT, CHANCE_DRIFT = 0.5, 1.0
ONE_SIDED, UNLIKELY = 0.9, 0.001  # a class's share of the calls, and the chance of that


def run_warnings(rules: RuleSet, found: Evaluation) -> list[str]:
    """One warning, or none."""
    if len(found.status) < MIN_BATCH:
        return []
    signs = " and ".join(filter(None, [_drift(rules, found), _one_sided(rules, found)]))
    advice = "Check the run, its controls and its processing before you release these results."
    return [f"About this run: {signs}. {advice}"] * bool(signs)


def _drift(rules: RuleSet, found: Evaluation) -> str:
    model = rules.engine.checks
    control = np.isin(model.ranged, model.controls["ranges"])
    apart = (found.values[model.ranged] - model.medians[:, found.nearest, 0]) / model.spread[:, 0]
    apart = apart[control & (np.isfinite(apart).sum(axis=1) >= MIN_BATCH)]
    if model.transform.portable or not len(apart):  # Ranks are expected to move.
        return ""
    drift = np.median(np.abs(np.nanmedian(apart, axis=1)))
    moved = drift > DRIFT + CHANCE_DRIFT / math.sqrt(apart.shape[1])
    return "the control genes have moved together, away from their levels in training" * bool(moved)


def _one_sided(rules: RuleSet, found: Evaluation) -> str:
    calls, about = found.verdict.leader[found.status == CALLED], rules.file.about
    if (n := len(calls)) < MIN_BATCH:
        return ""
    name, k = rules.classes[np.bincount(calls).argmax()], int(np.bincount(calls).max())
    trained = about.training_samples.get(name, 0) / max(sum(about.training_samples.values()), 1)
    share = about.prevalence[name] if about.prevalence else max(trained, 1 / len(rules.classes))
    if k < ONE_SIDED * n or k <= share * n:
        return ""
    # Chernoff's bound on the chance of so many.
    surprise = k * math.log(k / n / share) + (n - k) * math.log(max(n - k, 1) / n / (1 - share))
    if surprise < -math.log(UNLIKELY):
        return ""
    name = rules.file.full_name(name)
    return f"{k} of its {n} calls are {name}, where about {share:.0%} would be expected"
