"""Slow requests take turns, so that threads and memory are left for the quick ones."""

import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import TypeVar

from flask import g, request
from werkzeug.exceptions import ServiceUnavailable

QUICK_BYTES = 1_000_000  # A whole profile fits. More would let one body delay the others.
PLACES = 8  # One slow request works, since Python runs one thread at a time. The others wait.
WAIT_SECONDS = 20  # well within a client's or a proxy's patience
RETRY_SECONDS = 10

T = TypeVar("T")


def busy() -> ServiceUnavailable:
    return ServiceUnavailable("The service is busy with other large requests.")


class Queue:
    def __init__(self) -> None:
        self._line, self._moved = deque[object](), threading.Condition()

    def enter(self) -> None:
        """Wait for this request's turn, which lasts until the request ends."""
        with self._moved:
            if "place" not in g:
                if len(self._line) >= PLACES:
                    raise busy()
                g.place = object()
                self._line.append(g.place)
            deadline = time.monotonic() + WAIT_SECONDS
            while self._line[0] is not g.place:
                if time.monotonic() > deadline or _client_left():
                    raise busy()
                self._moved.wait(0.25)

    def leave(self, _error: BaseException | None = None) -> None:
        if "place" in g:
            with self._moved:
                self._line.remove(g.pop("place"))
                self._moved.notify_all()


def while_wanted(parts: Iterable[T]) -> Iterator[T]:
    """Give up long work between its parts if nobody waits for it."""
    for k, part in enumerate(parts):
        if k and _client_left():
            raise busy()
        yield part


def _client_left() -> bool:
    return bool(request.environ.get("waitress.client_disconnected", bool)())
