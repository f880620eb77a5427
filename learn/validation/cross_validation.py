"""Repeating every learned step in each fold of a scheme, and without each study in turn."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, effective_n_jobs
from sklearn.model_selection import LeaveOneGroupOut

from generules.learn.cohort.cohort import Cohort, TrainingSet, like_the_first
from generules.learn.cohort.labels import MIN_CLASS
from generules.learn.cohort.patients import any_repeated
from generules.learn.cohort.splits import Fold, stratified_folds
from generules.learn.run import TrainingRun
from generules.learn.validation.metrics import Predictions, summarise
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.errors import InputError, listing, quoted
from generules.rules.evaluation.codes import REJECTED
from generules.rules.format.validation import BY_STUDY, Validation

T = TypeVar("T")

CONNECT_SECONDS = 15  # This gives a busy scheduler time, without a long wait on a wrong address.
MAX_LOSSES = 5  # If so many tries in a row finish no fold, the work itself kills the workers.
FOLD_BYTES = 200  # A running fold was measured to hold so many bytes for each gene and class.
MAX_BYTES = 300_000_000  # The folds that run at once fit in this, so `jobs` cannot exhaust memory.
# A label is suspect if another class is this many times as probable. More names fewer right
# labels, and misses more wrong ones.
SUSPECT_ODDS = 6.0
BRIDGED_ON = 5  # A new laboratory can be asked for about so many patients of each class.


@dataclass(frozen=True)
class Scheme:
    """The folds of a validation."""

    folds: list[Fold]
    design: str
    repeats: int = 1

    @property
    def is_split(self) -> bool:
        return len(self.folds) == 1


def repeated_folds(cohort: Cohort, n_folds: int = 5, repeats: int = 2, seed: int = 0) -> Scheme:
    each = [
        stratified_folds(cohort.labels, cohort.patients, n_folds, (seed + repeat) % 2**32)
        for repeat in range(repeats)
    ]
    design = f"{len(each[0])}-fold cross-validation"
    if repeats > 1:
        design += f", repeated {repeats} times"
    return _scheme(cohort, [fold for folds in each for fold in folds], design, repeats)


def leave_one_out(cohort: Cohort) -> Scheme:
    folds = LeaveOneGroupOut().split(cohort.rows, groups=cohort.patients)
    return _scheme(cohort, list(folds), "leave-one-out")


def given_split(cohort: Cohort) -> Scheme:
    """Train on the marked samples, and test on the others."""
    training = cohort.marked_train
    if training is None or training.all() or not training.any():
        raise InputError(
            "The labels need a column 'split' that says 'train' for some samples, but not all."
        )
    if len(np.intersect1d(cohort.patients[training], cohort.patients[~training])):
        raise InputError("A patient has samples on both sides of the split. Move them to one side.")
    design = f"a split into {training.sum()} training and {(~training).sum()} test samples"
    return _scheme(cohort, [(np.flatnonzero(training), np.flatnonzero(~training))], design)


def _scheme(cohort: Cohort, folds: list[Fold], design: str, repeats: int = 1) -> Scheme:
    for training, _ in folds:
        if lacking := set(range(len(cohort.classes))).difference(cohort.labels[training]):
            raise InputError(
                f"Validation would have to train without the class "
                f"{listing(cohort.classes[c] for c in sorted(lacking))}. Add samples of it from "
                "more patients, or leave it out with `classes`."
            )
    by_patient = ", by patient" if any_repeated(cohort.patients) else ""
    return Scheme(folds, design + by_patient, repeats)


@dataclass(frozen=True)
class FoldResult:
    predictions: Predictions
    genes: list[str]
    others: Mapping[str, Ints] = field(default_factory=dict)  # Further methods give a class or -1.


@dataclass(frozen=True)
class HeldOut:
    """The metrics, and the predictions behind them: one for each row, in the rows' order."""

    metrics: Validation
    rows: Ints
    predictions: Predictions
    mean_probabilities: Floats  # Each row's probabilities are averaged over the repeats.
    others: Mapping[str, Ints] = field(default_factory=dict)

    @property
    def suspects(self) -> Bools:
        """Mark the rows whose labels are firmly contradicted. A model with no signal marks none."""
        shares, predictions = self.mean_probabilities, self.predictions
        of_label = shares[np.arange(len(shares)), predictions.truth]
        contradicted = shares.max(axis=1) >= SUSPECT_ODDS * of_label
        return contradicted & (predictions.status != REJECTED) & bool(self.metrics.signal)


# This learns from a training set, and classifies the held-out rows of its cohort. A third argument
# may give it some known rows of the study that the held-out ones come from.
OnFold = Callable[..., FoldResult]


def summary_of(
    run: TrainingRun, predictions: Predictions, rows: Ints, design: str, method: str = "rules"
) -> Validation:
    """Return the metrics of the predictions for some of the cohort's rows."""
    sampling, classes = run.cohort.sampling(rows), run.cohort.classes
    return summarise(predictions, sampling, classes, design, run.about.prevalence, method)


def cross_validate(run: TrainingRun, scheme: Scheme, method: str, on_fold: OnFold) -> HeldOut:
    results = on_folds(run, f"Validating by {scheme.design}", on_fold, scheme.folds)
    repeated = Predictions.pooled([result.predictions for result in results])
    rows = np.concatenate([held for _, held in scheme.folds])
    counted = repeated.one_each(rows)
    pooled = repeated.take(counted)
    chosen = Counter(gene for result in results for gene in result.genes)
    selection = {gene: round(count / len(results), 3) for gene, count in chosen.most_common(500)}
    origin = {"rules_from": "author"} if run.parameters.rules else {"gene_selection": selection}
    summary = partial(summary_of, run, rows=rows[counted], design=scheme.design, method=method)
    metrics = summary(pooled)
    # Trained rules make no calls unless their folds find a signal, so none may be counted.
    if method in ("rules", "trunk") and not scheme.is_split and not metrics.signal:
        metrics = summary(pooled := pooled.uncalled())
    others = {k: np.concatenate([r.others[k] for r in results])[counted] for k in results[0].others}
    means = pd.DataFrame(repeated.probabilities).groupby(rows).mean().to_numpy()
    return HeldOut(metrics.updated(**origin), rows[counted], pooled, means, others)


def with_studies(run: TrainingRun, held_out: HeldOut, on_fold: OnFold) -> HeldOut:
    """Add each study's metrics to those of a cross-validation."""
    cohort, metrics = run.cohort, held_out.metrics
    summary = partial(summary_of, run, method=metrics.method)
    if not cohort.portable:
        native = np.isin(cohort.studies[held_out.rows], like_the_first(cohort, cohort.rows))
        if native.any() and not native.all():
            own = summary(held_out.predictions.take(native), held_out.rows[native], metrics.design)
            metrics = metrics.updated(first_study=own.updated(study=cohort.platform.study))
    if folds := list(_study_folds(run)):
        work = partial(_on_study, on_fold, run.parameters.seed)
        results, studies = on_folds(run, f"Validating by {BY_STUDY}", work, folds), []
        for (_, held), (predictions, tested) in zip(folds, results, strict=True):
            name, n_known = cohort.platforms[cohort.studies[held[0]]].study, len(held) - len(tested)
            each = summary(predictions, tested, BY_STUDY)
            studies.append(each.updated(study=name, bridging_samples=n_known))
        everyone, rows = zip(*results, strict=True)
        pooled = summary(Predictions.pooled(everyone), np.concatenate(rows), BY_STUDY)
        metrics = metrics.updated(studies=studies, leave_one_study_out=pooled)
    return replace(held_out, metrics=metrics)


def _study_folds(run: TrainingRun) -> Iterator[Fold]:
    cohort, patients = run.cohort, run.cohort.patients
    for study, platform in enumerate(cohort.platforms):
        held = np.flatnonzero(cohort.studies == study)
        rows = np.flatnonzero(~np.isin(patients, patients[held]))  # A patient may be in two.
        kept_in = f"The study {quoted(platform.study)} cannot be left out in validation, since"
        if len(np.unique(cohort.labels[rows])) < len(cohort.classes):
            run.listener.warn(f"{kept_in} the other patients lack a class.")
        elif study == 0 and run.parameters.rules and not cohort.portable:
            run.listener.warn(f"{kept_in} the written thresholds are in its unit.")
        else:
            yield rows, held


def _on_study(
    on_fold: OnFold, seed: int, training: TrainingSet, held: Ints
) -> tuple[Predictions, Ints]:
    """Bridge on a few patients of each class, and return the predictions and rows of the rest.

    Each class keeps a patient to test. If one then has too few to bridge on, nothing is bridged.
    """
    cohort = training.cohort
    chosen = [patients[:-1][:BRIDGED_ON] for patients in cohort.shuffled_patients(held, seed)]
    known = np.isin(cohort.patients[held], np.concatenate(chosen))
    known &= min(map(len, chosen)) >= MIN_CLASS and not known.all() and not cohort.portable
    return on_fold(training, held[~known], held[known]).predictions, held[~known]


def on_folds(
    run: TrainingRun, doing: str, work: Callable[[TrainingSet, Ints], T], folds: Sequence[Fold]
) -> list[T]:
    """Run some work on each fold, on threads or on the run's cluster."""
    runner, results = _on_threads if run.parameters.scheduler is None else _on_cluster, {}
    with run.listener.step(doing, len(folds)) as advance:
        for k, result in runner(run, partial(_run_fold, work), folds):
            results[k] = result
            advance()
    return [results[k] for k in sorted(results)]


def _run_fold(work: Callable[[TrainingSet, Ints], T], cohort: Cohort, fold: Fold) -> T:
    rows, held_out = fold
    return work(TrainingSet.of(cohort, rows), held_out)


def _on_threads(run: TrainingRun, work: Any, folds: Sequence[Fold]) -> Iterator[tuple[int, Any]]:
    tasks = (delayed(work)(run.cohort, fold) for fold in folds)
    each = FOLD_BYTES * len(run.cohort.classes) * len(run.cohort.genes)
    threads = min(effective_n_jobs(run.parameters.jobs), max(MAX_BYTES // each, 2))
    return enumerate(Parallel(threads, prefer="threads", return_as="generator")(tasks))


def _on_cluster(run: TrainingRun, work: Any, folds: Sequence[Fold]) -> Iterator[tuple[int, Any]]:
    """Yield each fold's position with its result, in any order."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise InputError("`scheduler` needs the dask extra: pip install '.[dask]'.") from None
    address, left, losses = run.parameters.scheduler, dict(enumerate(folds)), 0
    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"`scheduler`: cannot reach {address}: {error}. Check the address."
        ) from None
    with client:
        if not client.nthreads():
            raise InputError(f"`scheduler`: {address} has no workers. Start some first.")
        while left:  # The cluster may lose its only copy of the cohort, which is then sent again.
            if (losses := losses + 1) > MAX_LOSSES:
                raise InputError(
                    "`scheduler`: its workers keep dying. Check their logs and memory."
                )
            try:
                (shared,) = client.scatter([run.cohort], hash=False, timeout=CONNECT_SECONDS)
                tasks = {client.submit(work, shared, left[k], pure=False): k for k in left}
            except (TimeoutError, CancelledError):
                raise InputError("`scheduler`: it has no workers left, or has stopped.") from None
            except OSError:  # The worker that was to get it has just died.
                continue
            for task in as_completed(tasks):
                with suppress(CancelledError, KilledWorker):
                    yield tasks[task], task.result()
                    del left[tasks[task]]
                    losses = 0
