"""Timing functions, and running the product as a process."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

GENERULES = Path(sys.executable).with_name("generules")


def best_time(work: Callable[[], object], repeats: int = 3) -> float:
    """The shortest of several runs, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def best_times(*works: Callable[[], object], repeats: int = 7) -> list[float]:
    """The shortest run of each. They take turns, so that a slow spell falls on all alike."""
    rounds = [[best_time(work, repeats=1) for work in works] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


def run(*command: object) -> int:
    """Run a command quietly, and return its peak memory in bytes."""
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    with process:
        assert process.stderr is not None
        errors = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(errors.decode())
    return usage.ru_maxrss * 1024


@contextmanager
def serving(*arguments: object, **environment: str) -> Iterator[tuple[str, subprocess.Popen[str]]]:
    """Run `generules serve` on a free loopback port. Yields its address and its process."""
    command = [str(part) for part in (GENERULES, "serve", *arguments, "--port", 0)]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | environment
    ) as process:
        try:
            assert process.stderr is not None
            line = process.stderr.readline()
            address = re.search(r"http://\S+?(?=/ )", line)
            assert address, line
            yield address[0], process
        finally:
            process.kill()
