"""Cross-validation, with every learned step repeated inside each fold."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from generules.learn.data.cohort import Cohort
from generules.learn.data.training_set import TrainingSet
from generules.learn.job import Job
from generules.learn.validation.cluster import workers
from generules.learn.validation.folds import Design, Fold, leave_study_out
from generules.learn.validation.metrics import Predictions, summarise
from generules.rules.arrays import Ints
from generules.rules.errors import InputError
from generules.rules.format.validation import Validation


@dataclass(frozen=True)
class FoldResult:
    predictions: Predictions
    genes: list[str]


# Learns from a training set, and classifies the held-out rows of its cohort.
OnFold = Callable[[TrainingSet, Ints], FoldResult]


def cross_validate(
    job: Job, design: Design, method: str, on_fold: OnFold, needs_signal: bool = False
) -> Validation:
    """Validate by a design and, if the cohort has several studies, by leaving each one out.

    `needs_signal` says that the model will make no calls unless the design finds a signal.
    """
    cohort, listener = job.cohort, job.listener

    def run(design: Design, needs_signal: bool = False) -> Validation:
        results = {}
        with listener.step(f"Validating by {design.description}", len(design.folds)) as advance:
            for k, result in on_each(partial(_run_fold, on_fold), design.folds):
                results[k] = result
                advance()
        return _figures([results[k] for k in sorted(results)], job, method, design, needs_signal)

    with workers(job.scheduler, cohort, job.n_jobs) as on_each:
        figures = run(design, needs_signal)
        if cohort.studies is None:
            return figures
        try:
            by_study = leave_study_out(cohort)
        except InputError as error:
            listener.warn(f"Studies cannot be left out in turn. {error}")
            return figures
        return figures.model_copy(update={"leave_one_study_out": run(by_study)})


def _run_fold(on_fold: OnFold, cohort: Cohort, fold: Fold) -> FoldResult:
    rows, held_out = fold
    return on_fold(TrainingSet.of(cohort, rows), held_out)


def _figures(
    results: list[FoldResult], job: Job, method: str, design: Design, needs_signal: bool
) -> Validation:
    pooled = Predictions.pooled([result.predictions for result in results])
    chosen = Counter(gene for result in results for gene in result.genes)
    selection = {gene: round(count / len(results), 3) for gene, count in chosen.most_common(500)}
    how = design.repeats, method, design.description, job.recipe.aim.prevalence
    own = {"rules_from": "author"} if job.recipe.given else {"gene_selection": selection}
    figures = summarise(pooled, job.cohort.classes, *how)
    if needs_signal and not figures.signal:
        figures = summarise(pooled.uncalled(), job.cohort.classes, *how)
    return figures.model_copy(update=own)
