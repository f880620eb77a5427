"""Cross-validation: its schemes, and repeating every learned step in each of their folds."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, effective_n_jobs
from sklearn.model_selection import LeaveOneGroupOut

from generules.learn.cohort.cohort import Cohort, TrainingSet
from generules.learn.cohort.splits import Fold, stratified_folds
from generules.learn.run import TrainingRun
from generules.learn.validation.metrics import Predictions, summarise
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.errors import InputError, listing
from generules.rules.evaluation.codes import REJECTED
from generules.rules.format.validation import Validation

T = TypeVar("T")

CONNECT_SECONDS = 15  # time for a busy scheduler, without a long wait on a wrong address
MAX_LOSSES = 5  # in a row, with no fold finished. Then it is the work that kills the workers.
FOLD_BYTES = 200  # that a running fold holds, for each gene and class, as measured
MAX_BYTES = 300_000_000  # for the folds that run at once, so that `jobs` cannot exhaust memory

Work = Callable[[Cohort, Fold], Any]
# Yields each fold's position with its result, in any order.
Runner = Callable[[Work, Sequence[Fold]], Iterator[tuple[int, Any]]]

# A label is suspect if another class is this many times as probable. More names fewer right
# labels, and misses more wrong ones.
ODDS = 6.0


@dataclass(frozen=True)
class Scheme:
    """The folds of a validation."""

    folds: list[Fold]
    description: str
    repeats: int = 1

    @property
    def is_split(self) -> bool:
        return len(self.folds) == 1


def repeated_folds(cohort: Cohort, n_folds: int = 5, repeats: int = 2, seed: int = 0) -> Scheme:
    each = [
        stratified_folds(cohort.labels, cohort.patients, n_folds, (seed + repeat) % 2**32)
        for repeat in range(repeats)
    ]
    description = f"{len(each[0])}-fold cross-validation"
    if repeats > 1:
        description += f", repeated {repeats} times"
    return _scheme(cohort, [fold for folds in each for fold in folds], description, repeats)


def leave_one_out(cohort: Cohort) -> Scheme:
    units = cohort.patient_numbers
    return _scheme(cohort, list(LeaveOneGroupOut().split(units, groups=units)), "leave-one-out")


def given_split(cohort: Cohort) -> Scheme:
    """Train on the marked samples, and test on the others."""
    training = cohort.marked_train
    if training is None or training.all() or not training.any():
        raise InputError(
            "The labels need a column 'split' that says 'train' for some samples, but not all."
        )
    patients = cohort.patients
    if patients is not None and len(np.intersect1d(patients[training], patients[~training])):
        raise InputError("A patient has samples on both sides of the split. Move them to one side.")
    description = f"a split into {training.sum()} training and {(~training).sum()} test samples"
    return _scheme(cohort, [(np.flatnonzero(training), np.flatnonzero(~training))], description)


def _scheme(cohort: Cohort, folds: list[Fold], description: str, repeats: int = 1) -> Scheme:
    for training in [rows for rows, _ in folds] or [np.array([], int)]:
        if lacking := set(range(len(cohort.classes))).difference(cohort.labels[training]):
            raise InputError(
                f"Validation would have to train without the class "
                f"{listing(cohort.classes[c] for c in sorted(lacking))}. Add samples of it from "
                "more patients, or leave it out with `classes`."
            )
    by_patient = "" if cohort.patients is None else ", by patient"
    return Scheme(folds, description + by_patient, repeats)


@dataclass(frozen=True)
class FoldResult:
    predictions: Predictions
    genes: list[str]
    others: Mapping[str, Ints] = field(default_factory=dict)  # further methods' classes, or -1


@dataclass(frozen=True)
class HeldOut:
    """The metrics, and the predictions behind them: one for each row, in the rows' order."""

    metrics: Validation
    rows: Ints
    predictions: Predictions
    mean_probabilities: Floats  # (rows, classes), over the repeats
    others: Mapping[str, Ints] = field(default_factory=dict)


# Learns from a training set, and classifies the held-out rows of its cohort.
OnFold = Callable[[TrainingSet, Ints], FoldResult]


def on_folds(
    run: TrainingRun, doing: str, work: Callable[[TrainingSet, Ints], T], folds: Sequence[Fold]
) -> list[T]:
    """Run some work on each fold, on threads or on the run's cluster."""
    results = {}
    with (
        workers(run.parameters.scheduler, run.cohort, run.parameters.jobs) as on_each,
        run.listener.step(doing, len(folds)) as advance,
    ):
        for k, result in on_each(partial(_run_fold, work), folds):
            results[k] = result
            advance()
    return [results[k] for k in sorted(results)]


def _run_fold(work: Callable[[TrainingSet, Ints], T], cohort: Cohort, fold: Fold) -> T:
    rows, held_out = fold
    return work(TrainingSet.of(cohort, rows), held_out)


def summary_of(
    run: TrainingRun, predictions: Predictions, rows: Ints, scheme: Scheme, method: str
) -> Validation:
    """The metrics of the predictions for some of the cohort's rows."""
    cohort, prevalence = run.cohort, run.about.prevalence
    sampling = cohort.sampling(rows)
    return summarise(predictions, sampling, cohort.classes, scheme.description, prevalence, method)


def cross_validate(
    run: TrainingRun, scheme: Scheme, method: str, on_fold: OnFold, needs_signal: bool = False
) -> HeldOut:
    """`needs_signal` says that the model will make no calls unless the scheme finds a signal."""
    results = on_folds(run, f"Validating by {scheme.description}", on_fold, scheme.folds)
    repeated = Predictions.pooled([result.predictions for result in results])
    rows = np.concatenate([held for _, held in scheme.folds])
    counted = repeated.one_each(rows)
    pooled = repeated.take(counted)
    chosen = Counter(gene for result in results for gene in result.genes)
    selection = {gene: round(count / len(results), 3) for gene, count in chosen.most_common(500)}
    origin = {"rules_from": "author"} if run.parameters.rules else {"gene_selection": selection}
    summary = partial(summary_of, run, rows=rows[counted], scheme=scheme, method=method)
    metrics = summary(pooled)
    if needs_signal and not metrics.signal:
        metrics = summary(pooled := pooled.uncalled())
    others = {key: np.concatenate([r.others[key] for r in results]) for key in results[0].others}
    others = {key: answers[counted] for key, answers in others.items()}
    means = pd.DataFrame(repeated.probabilities).groupby(rows).mean().to_numpy()
    return HeldOut(metrics.updated(**origin), rows[counted], pooled, means, others)


@contextmanager
def workers(scheduler: str | None, cohort: Cohort, jobs: int) -> Iterator[Runner]:
    if scheduler is None:
        yield partial(_on_threads, jobs, cohort)
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("`scheduler` needs the dask extra: pip install '.[dask]'.") from None
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"`scheduler`: cannot reach {scheduler}: {error}. Check the address."
        ) from None
    with client:
        if not client.nthreads():
            raise InputError(f"`scheduler`: {scheduler} has no workers. Start some first.")
        yield partial(_on_cluster, client, cohort)


def _on_threads(
    jobs: int, cohort: Cohort, work: Work, folds: Sequence[Fold]
) -> Iterator[tuple[int, Any]]:
    tasks = (delayed(work)(cohort, fold) for fold in folds)
    each = FOLD_BYTES * len(cohort.classes) * len(cohort.genes)
    threads = min(effective_n_jobs(jobs), max(MAX_BYTES // each, 2))
    return enumerate(Parallel(threads, prefer="threads", return_as="generator")(tasks))


def _on_cluster(
    client: Any, cohort: Cohort, work: Work, folds: Sequence[Fold]
) -> Iterator[tuple[int, Any]]:
    """The cluster may keep only one copy of the cohort. If that is lost, it is sent again."""
    from distributed import KilledWorker, as_completed

    left, losses = dict(enumerate(folds)), 0
    while left:
        if (losses := losses + 1) > MAX_LOSSES:
            raise InputError("`scheduler`: its workers keep dying. Check their logs and memory.")
        try:
            (shared,) = client.scatter([cohort], hash=False, timeout=CONNECT_SECONDS)
            tasks = {client.submit(work, shared, fold, pure=False): k for k, fold in left.items()}
        except (TimeoutError, CancelledError):
            raise InputError("`scheduler`: it has no workers left, or has stopped.") from None
        except OSError:  # The worker that was to get it has just died.
            continue
        for task in as_completed(tasks):
            with suppress(CancelledError, KilledWorker):
                yield tasks[task], task.result()
                del left[tasks[task]]
                losses = 0


def suspect_labels(held_out: HeldOut) -> Bools:
    """For each row. A model with no signal contradicts nothing."""
    shares, predictions = held_out.mean_probabilities, held_out.predictions
    contradicted = shares.max(axis=1) >= ODDS * shares[np.arange(len(shares)), predictions.truth]
    return contradicted & (predictions.status != REJECTED) & bool(held_out.metrics.signal)
