"""What only a whole batch can show: that its run has gone astray. No call depends on it."""

import math

import numpy as np

from generules.rules.arrays import Floats, Ints
from generules.rules.evaluation.engine import Evaluation
from generules.rules.evaluation.measures import DISTANCE_CAP, Layout
from generules.rules.evaluation.transforms import Housekeeping
from generules.rules.format.schema import ResultWarning

MIN_BATCH = 10
ENOUGH_SAMPLES = 2000  # These show any drift. A larger batch is thinned, since medians are slow.
# A run's shift may be DRIFT, plus CHANCE_DRIFT over the root of its size. Lower limits would warn
# of ordinary differences between runs.
DRIFT, CHANCE_DRIFT = 0.5, 1.0
ONE_SIDED, UNLIKELY = 0.9, 0.001  # a class's share of the calls, and the chance of that


def of_run(layout: Layout, calls: Ints, shifts: Floats) -> list[ResultWarning]:
    """`calls` has the class of each sample that is called. `shifts` is from `control_shifts`."""
    shift, limit = run_shift(shifts), shift_limit(layout, shifts.shape[1])
    moved = "the control genes have moved together, away from their levels in training"
    signs = [moved if shift and limit and shift > limit else "", _one_sided(layout, calls)]
    advice = "Check the run, its controls and its processing before you release these results."
    message = f"About this run: {' and '.join(filter(None, signs))}. {advice}"
    return [ResultWarning(code="unusual_run", message=message)] if any(signs) else []


def enough_of(batch_size: int) -> slice:
    """Choose the samples whose shifts are worth working out."""
    step = batch_size // ENOUGH_SAMPLES + 1
    return slice(None, None, step) if batch_size >= MIN_BATCH else slice(0)


def control_shifts(layout: Layout, evaluation: Evaluation, some: slice) -> Floats:
    """How far the control genes lie from training, in spreads, as (genes, some samples)."""
    typical = layout.medians[:, evaluation.nearest[some], 0]
    apart = (evaluation.values[layout.ranged, some] - typical) / layout.spread[:, 0]
    return apart[np.isin(layout.ranged, layout.controls["ranges"])]


def run_shift(shifts: Floats) -> float | None:
    """How far a control gene's median over the run lies from training, on average over the genes.

    The median leaves out odd samples. None if too few samples have values.
    """
    if not len(measured := shifts[np.isfinite(shifts).sum(axis=1) >= MIN_BATCH]):
        return None
    return float(np.abs(np.nanmedian(measured, axis=1)).clip(max=DISTANCE_CAP).mean())


def shift_limit(layout: Layout, n_samples: int) -> float | None:
    """A portable model has none, because another laboratory's ranks are expected to differ."""
    if layout.transform.portable or n_samples < MIN_BATCH:
        return None
    return DRIFT + CHANCE_DRIFT / math.sqrt(n_samples)


def depths(layout: Layout, evaluation: Evaluation) -> Floats:
    """Each sample's library size or housekeepers' level in log2, whose fall the transform hides.

    It is NaN where the model has neither.
    """
    if isinstance(transform := layout.transform, Housekeeping):
        return transform.direction * transform.level(evaluation.raw[layout.reference])
    sizes = evaluation.library_size
    return np.full(len(evaluation.status), np.nan) if sizes is None else np.log2(sizes.clip(1))


def _one_sided(layout: Layout, calls: Ints) -> str:
    about = layout.file.about
    if (n := len(calls)) < MIN_BATCH:
        return ""
    name, k = layout.file.classes[np.bincount(calls).argmax()], int(np.bincount(calls).max())
    trained = about.training_samples.get(name, 0) / max(sum(about.training_samples.values()), 1)
    share = (
        about.prevalence[name] if about.prevalence else max(trained, 1 / len(layout.file.classes))
    )
    if k < ONE_SIDED * n or k <= share * n:
        return ""
    # Chernoff's bound on the chance of so many.
    surprise = k * math.log(k / n / share) + (n - k) * math.log(max(n - k, 1) / n / (1 - share))
    if surprise < -math.log(UNLIKELY):
        return ""
    name = layout.file.full_name(name)
    return f"{k} of its {n} calls are {name}, where about {share:.0%} would be expected"
