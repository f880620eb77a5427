"""How inner loops are compiled, and how they are spread over threads."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import TypeVar, cast

import numba
from joblib import effective_n_jobs

Function = TypeVar("Function", bound=Callable[..., object])
Item = TypeVar("Item")
Result = TypeVar("Result")


def kernel(function: Function, fastmath: set[str] | bool = False) -> Function:
    """Compile a function once per installation, and let it run beside other threads.

    Where the package is read-only, numba keeps the compiled code in the user's cache folder.
    """
    options = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    try:
        return cast(Function, numba.njit(function, cache=True, **options))
    except RuntimeError:  # That folder cannot be written either, so compile in each process.
        return cast(Function, numba.njit(function, **options))


def summing_kernel(function: Function) -> Function:
    """Compile like `kernel`, but let sums be reordered so that they use vector instructions."""
    return kernel(function, fastmath={"reassoc"})


def map_threads(
    work: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None, per_task: int = 1
) -> list[Result]:
    """Return `work(item)` for each item, in order. Quick items should go several to a task.

    joblib is not used, since it polls every 10 ms, which is longer than most of these tasks take.
    """
    threads, listed = effective_n_jobs(n_jobs), list(items)
    if threads == 1:
        return list(map(work, listed))
    pool, tasks = ThreadPoolExecutor(threads), [listed[b] for b in blocks(len(listed), per_task)]
    try:
        return list(chain(*pool.map(lambda task: [work(item) for item in task], tasks)))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C should not have to wait.


def map_sharing_threads(
    work: Callable[[Item, int], Result], items: Sequence[Item], n_jobs: int | None
) -> list[Result]:
    """Return `work(item, threads)` for a few long tasks that can use threads themselves.

    Each gets one thread, except in a last round that would leave some idle.
    """
    threads = effective_n_jobs(n_jobs)
    whole_rounds = len(items) - len(items) % threads
    first, last = items[:whole_rounds], items[whole_rounds:]
    results = map_threads(lambda item: work(item, 1), first, threads)
    return results + map_threads(lambda item: work(item, threads // len(last)), last, threads)


def blocks(length: int, size: int) -> list[slice]:
    """Cut `range(length)` into tasks whose bounds do not depend on the number of threads."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
