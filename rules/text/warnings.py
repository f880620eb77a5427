"""The warnings of a result, and of a batch. Their codes are listed in the schema."""

import math
from collections import defaultdict
from collections.abc import Iterable
from itertools import compress
from typing import get_args

import numpy as np

from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.errors import listing
from generules.rules.evaluation.engine import Evaluation
from generules.rules.evaluation.measures import Layout
from generules.rules.format.schema import ResultWarning, RuleFile, WarningCode

OF_MODELS = (
    "no_signal", "confounded", "written_rules", "edited_rules", "stale_validation",
    "unsigned_figures",
)  # fmt: skip
OF_MEASUREMENTS = (
    "failed_run_controls", "no_template_signal", "wrong_units", "replicate_wells", "file_reading",
    "gene_matching", "unusual_run", "subjects_table", "failed_control", "controls",
)  # fmt: skip
_ORDER = get_args(WarningCode)

NO_SIGNAL = ResultWarning(
    code="no_signal",
    message="No signal: on held-out samples the rules did no better than chance, so this model "
    "makes no calls. Check the labels, or train on more samples.",
)
NO_SIGNAL_IN_VALIDATION = ResultWarning(
    code="no_signal",
    message="No signal: in validation this model did no better than chance. Do not rely on its "
    "calls or its probabilities, and train it again.",
)
FAILS_ACROSS_STUDIES = ResultWarning(
    code="no_signal",
    message="This portable model failed on the studies that were left out of its training in turn, "
    "so it makes no calls. Train an ordinary model on them, and bridge it to each laboratory.",
)
EDITED = ResultWarning(
    code="edited_rules",
    message="The rules were edited after training, so their probabilities may be off, and the "
    "training's validation does not apply to them.",
)
STALE_VALIDATION = ResultWarning(
    code="stale_validation",
    message="No validation is shown, because its metrics are for a rule file with another "
    "fingerprint. The rules are as trained, so either their description (such as the intended use) "
    "was changed afterwards, or validation.json is another model's. Training again with the new "
    "`intended_use`, `specimen` or `platform` renews both.",
)

MIN_BATCH = 10
ENOUGH_SAMPLES = 2000  # to see a drift. A larger batch is thinned, since medians are slow.
# How far the typical control gene's median may lie from training, in spreads: by so much, and by
# so much over the root of the batch's size. Less would warn of ordinary differences between runs.
DRIFT, CHANCE_DRIFT = 0.5, 1.0
ONE_SIDED, UNLIKELY = 0.9, 0.001  # a class's share of the calls, and the chance of that


class RunWarning(ResultWarning):
    """A warning about a run, whose details name samples. Only the batch's list gives those."""

    in_full: str


def of_matching(messages: Iterable[str]) -> list[ResultWarning]:
    return [ResultWarning(code="gene_matching", message=text) for text in messages]


def disputed(file: RuleFile, rivals: Bools) -> ResultWarning:
    """`rivals` is one sample's column of a cross-check's."""
    names = list(compress(map(file.full_name, file.classes), rivals))
    return ResultWarning(
        code="disputed_call",
        message=f"A cross-check points to {' and to '.join(names[:3])} instead, so confirm this "
        "call by another method.",
    )


def in_order(warnings: Iterable[ResultWarning]) -> list[ResultWarning]:
    """Each once, the gravest first."""
    return sorted(dict.fromkeys(warnings), key=lambda warning: _ORDER.index(warning.code))


def of_batch(samples: Iterable[tuple[str, Iterable[ResultWarning]]]) -> list[str]:
    """Each warning once, after the names of its samples unless it is about all of them."""
    samples, about = list(samples), defaultdict(list)
    for name, warnings in samples:
        for warning in warnings:
            about[warning].append(name)
    lines = []
    for warning in in_order(about):
        whose = f"{listing(about[warning], 10)}: " if len(about[warning]) < len(samples) else ""
        lines.append(whose + getattr(warning, "in_full", warning.message))
    return lines


def of_run(layout: Layout, calls: Ints, shifts: Floats) -> list[ResultWarning]:
    """What only a whole batch can show: that its run has gone astray. No call depends on it.

    `calls` has the class of each sample that is called, and `shifts` is from `control_shifts`.
    """
    if shifts.shape[1] < MIN_BATCH:
        return []
    signs = " and ".join(filter(None, [_drift(layout, shifts), _one_sided(layout, calls)]))
    advice = "Check the run, its controls and its processing before you release these results."
    message = f"About this run: {signs}. {advice}"
    return [ResultWarning(code="unusual_run", message=message)] if signs else []


def control_shifts(layout: Layout, evaluation: Evaluation, batch_size: int) -> Floats:
    """How far the control genes lie from training, in spreads, as (genes, some samples)."""
    if batch_size < MIN_BATCH:
        return np.empty((0, 0))
    some = slice(None, None, batch_size // ENOUGH_SAMPLES + 1)
    typical = layout.medians[:, evaluation.nearest[some], 0]
    apart = (evaluation.values[layout.ranged, some] - typical) / layout.spread[:, 0]
    return apart[np.isin(layout.ranged, layout.controls["ranges"])]


def _drift(layout: Layout, shifts: Floats) -> str:
    apart = shifts[np.isfinite(shifts).sum(axis=1) >= MIN_BATCH]
    if layout.transform.portable or not len(apart):  # Ranks are expected to move.
        return ""
    drift = np.median(np.abs(np.nanmedian(apart, axis=1)))
    if drift > DRIFT + CHANCE_DRIFT / math.sqrt(apart.shape[1]):
        return "the control genes have moved together, away from their levels in training"
    return ""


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
