"""Cross-validation, with every learned step repeated inside each fold."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import numpy as np

from generules.learn.data.cohort import Cohort
from generules.learn.data.training_set import TrainingSet
from generules.learn.job import Job
from generules.learn.validation.cluster import workers
from generules.learn.validation.folds import Design, Fold, leave_study_out
from generules.learn.validation.metrics import Predictions, summarise
from generules.rules.arrays import Ints
from generules.rules.errors import InputError
from generules.rules.format.validation import Validation

T = TypeVar("T")


@dataclass(frozen=True)
class FoldResult:
    predictions: Predictions
    genes: list[str]
    others: Mapping[str, Ints] = field(default_factory=dict)  # further methods' classes, or -1


@dataclass(frozen=True)
class HeldOut:
    """The figures, and the predictions behind them. With repeats, a row comes several times."""

    figures: Validation
    rows: Ints
    predictions: Predictions
    others: Mapping[str, Ints] = field(default_factory=dict)


# Learns from a training set, and classifies the held-out rows of its cohort.
OnFold = Callable[[TrainingSet, Ints], FoldResult]


def on_folds(
    job: Job, doing: str, work: Callable[[TrainingSet, Ints], T], folds: Sequence[Fold]
) -> list[T]:
    """Run some work on each fold, on threads or on the job's cluster."""
    results = {}
    with (
        workers(job.scheduler, job.cohort, job.n_jobs) as on_each,
        job.listener.step(doing, len(folds)) as advance,
    ):
        for k, result in on_each(partial(_run_fold, work), folds):
            results[k] = result
            advance()
    return [results[k] for k in sorted(results)]


def cross_validate(
    job: Job, design: Design, method: str, on_fold: OnFold, needs_signal: bool = False
) -> HeldOut:
    """Validate by a design and, if the cohort has several studies, by leaving each one out.

    `needs_signal` says that the model will make no calls unless the design finds a signal.
    """
    held_out = _validate(job, design, method, on_fold, needs_signal)
    if job.cohort.studies is None:
        return held_out
    try:
        by_study = leave_study_out(job.cohort)
    except InputError as error:
        job.listener.warn(f"Studies cannot be left out in turn. {error}")
        return held_out
    further = {"leave_one_study_out": _validate(job, by_study, method, on_fold, False).figures}
    return replace(held_out, figures=held_out.figures.model_copy(update=further))


def _run_fold(work: Callable[[TrainingSet, Ints], T], cohort: Cohort, fold: Fold) -> T:
    rows, held_out = fold
    return work(TrainingSet.of(cohort, rows), held_out)


def _validate(
    job: Job, design: Design, method: str, on_fold: OnFold, needs_signal: bool
) -> HeldOut:
    results = on_folds(job, f"Validating by {design.description}", on_fold, design.folds)
    pooled = Predictions.pooled([result.predictions for result in results])
    chosen = Counter(gene for result in results for gene in result.genes)
    selection = {gene: round(count / len(results), 3) for gene, count in chosen.most_common(500)}
    how = design.repeats, method, design.description, job.recipe.aim.prevalence
    own = {"rules_from": "author"} if job.recipe.given else {"gene_selection": selection}
    figures = summarise(pooled, job.cohort.classes, *how)
    if needs_signal and not figures.signal:
        figures = summarise(pooled := pooled.uncalled(), job.cohort.classes, *how)
    others = {key: np.concatenate([r.others[key] for r in results]) for key in results[0].others}
    rows = np.concatenate([held for _, held in design.folds])
    return HeldOut(figures.model_copy(update=own), rows, pooled, others)
