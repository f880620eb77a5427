"""Running validation folds on threads or, with the dask extra, on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs

from generules.learn.data.cohort import Cohort
from generules.learn.validation.folds import Fold
from generules.rules.errors import InputError

CONNECT_SECONDS = 15  # time for a busy scheduler, without a long wait on a wrong address
MAX_LOSSES = 5  # in a row, with no fold finished. Then it is the work that kills the workers.
FOLD_BYTES = 200  # that a running fold holds, for each gene and class, as measured
MAX_BYTES = 300_000_000  # for the folds that run at once, so that --jobs cannot exhaust memory

Work = Callable[[Cohort, Fold], Any]
# Yields each fold's position with its result, in any order.
Runner = Callable[[Work, Sequence[Fold]], Iterator[tuple[int, Any]]]


@contextmanager
def workers(scheduler: str | None, cohort: Cohort, jobs: int) -> Iterator[Runner]:
    if scheduler is None:
        yield partial(_on_threads, jobs, cohort)
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs the dask extra: pip install '.[dask]'.") from None
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--scheduler: cannot reach {scheduler}: {error}. Check the address."
        ) from None
    with client:
        if not client.nthreads():
            raise InputError(f"--scheduler: {scheduler} has no workers. Start some first.")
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
            raise InputError("--scheduler: its workers keep dying. Check their logs and memory.")
        try:
            (shared,) = client.scatter([cohort], hash=False, timeout=CONNECT_SECONDS)
            tasks = {client.submit(work, shared, fold, pure=False): k for k, fold in left.items()}
        except (TimeoutError, CancelledError):
            raise InputError("--scheduler: it has no workers left, or has stopped.") from None
        except OSError:  # The worker that was to get it has just died.
            continue
        for task in as_completed(tasks):
            with suppress(CancelledError, KilledWorker):
                yield tasks[task], task.result()
                del left[tasks[task]]
                losses = 0
