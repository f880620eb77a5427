"""What only a whole batch can show: that its run has gone astray. No call depends on it."""

import math

import numpy as np

from generules.rules.arrays import Floats, Ints
from generules.rules.evaluation.engine import Evaluation
from generules.rules.evaluation.measures import DISTANCE_CAP, Layout
from generules.rules.evaluation.transforms import Housekeeping
from generules.rules.format.schema import ResultWarning

MIN_BATCH = 10  # Fewer samples say too little about their run.
ENOUGH_SAMPLES = 2000  # These show any drift. A larger batch is thinned, since medians are slow.
# A run may shift by DRIFT spreads, plus CHANCE_DRIFT over the square root of its size. Lower limits
# would warn of ordinary differences between runs.
DRIFT, CHANCE_DRIFT = 0.5, 1.0
# A run is one-sided if one class has this share of its calls, and the chance of that is this small.
ONE_SIDED, UNLIKELY = 0.9, 0.001
ADVICE = "Check the run, its controls and its processing before you release these results."


def of_run(layout: Layout, calls: Ints, shifts: Floats) -> list[ResultWarning]:
    """Warn of a run, given the class of each of its calls, and its samples' `gene_shifts`."""
    shift, limit = run_shift(shifts), shift_limit(layout, shifts.shape[1])
    moved = "the control genes have moved together, away from their levels in training"
    signs = [moved if shift and limit and shift > limit else "", _one_sided(layout, calls)]
    message = f"About this run: {' and '.join(filter(None, signs))}. {ADVICE}"
    return [ResultWarning(code="unusual_run", message=message)] if any(signs) else []


def enough_of(batch_size: int) -> slice:
    """Choose the samples whose shifts are worth working out."""
    step = batch_size // ENOUGH_SAMPLES + 1
    return slice(None, None, step) if batch_size >= MIN_BATCH else slice(0)


def gene_shifts(layout: Layout, evaluation: Evaluation, some: slice) -> Floats:
    """Say how many spreads the control genes lie from the centres of each sample's nearest class.

    Those are the ranged genes that decide no call. The result is (genes, some samples).
    """
    rows = layout.gene_lists["for_ranges"]
    typical = layout.centres[rows][:, evaluation.nearest[some]]
    return (evaluation.values[rows, some] - typical) / layout.spread[rows]


def run_shift(shifts: Floats) -> float | None:
    """Take each gene's median shift over the run, which ignores odd samples, and average those.

    Return None if too few samples have values.
    """
    if not len(measured := shifts[np.isfinite(shifts).sum(axis=1) >= MIN_BATCH]):
        return None
    return float(np.abs(np.nanmedian(measured, axis=1)).clip(max=DISTANCE_CAP).mean())


def shift_limit(layout: Layout, n_samples: int) -> float | None:
    """Return the most that a run may shift. For a portable model, laboratories may differ."""
    if layout.transform.portable or n_samples < MIN_BATCH:
        return None
    return DRIFT + CHANCE_DRIFT / math.sqrt(n_samples)


def depths(layout: Layout, evaluation: Evaluation) -> Floats:
    """Return each sample's library size or housekeepers' level in log2, or NaN if it has neither.

    It falls as less RNA is measured, which the transformed values would not show.
    """
    if isinstance(transform := layout.transform, Housekeeping):
        return transform.direction * transform.level(evaluation.raw[layout.reference])
    sizes = evaluation.library_size
    return np.full(len(evaluation.status), np.nan) if sizes is None else np.log2(sizes.clip(1))


def _one_sided(layout: Layout, calls: Ints) -> str:
    """Say so if one class has far more of a run's calls than its usual share."""
    about, classes = layout.file.about, layout.file.classes
    if (n := len(calls)) < MIN_BATCH:
        return ""
    name, k = classes[np.bincount(calls).argmax()], int(np.bincount(calls).max())
    trained = about.training_samples.get(name, 0) / max(sum(about.training_samples.values()), 1)
    share = about.prevalence[name] if about.prevalence else max(trained, 1 / len(classes))
    if k < ONE_SIDED * n or k <= share * n:
        return ""
    # By Chernoff's bound, the chance of so many calls is at most exp(-surprise).
    surprise = k * math.log(k / n / share) + (n - k) * math.log(max(n - k, 1) / n / (1 - share))
    if surprise < -math.log(UNLIKELY):
        return ""
    name = layout.file.full_name(name)
    return f"{k} of its {n} calls are {name}, where about {share:.0%} would be expected"
