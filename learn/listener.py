"""Where a training run's warnings and progress go."""

import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from traceback import walk_stack

Advance = Callable[[], None]
Warn = Callable[[str], None]


class Listener:
    """A Python caller gets warnings and nothing else. The commands have a subclass that prints."""

    def warn(self, message: str) -> None:
        warnings.warn(message, UserWarning, stacklevel=_caller()[0])

    def tell(self, message: str) -> None:
        """Say what was found."""

    def step(self, description: str, total: int | None = None) -> AbstractContextManager[Advance]:
        """Surround a long step. It yields a function to call for each of `total` parts done."""
        return nullcontext(lambda: None)


@contextmanager
def warnings_at_caller() -> Iterator[None]:
    """Show scikit-learn's warnings about some input at the user's line, and not at its own."""
    show = warnings.showwarning
    if threading.current_thread() is not threading.main_thread():  # Every thread shares the hook.
        yield
        return
    warnings.showwarning = lambda message, category, *_: show(message, category, *_caller()[1:])
    try:
        yield
    finally:
        warnings.showwarning = show


def _caller() -> tuple[int, str, int]:
    """Return the stack level, the file and the line at which the user's code called ours."""
    ours = "generules.", "sklearn.", "contextlib", "warnings"
    return next(
        (level, frame.f_code.co_filename, line)
        for level, (frame, line) in enumerate(walk_stack(sys._getframe(1)), start=1)
        if not (frame.f_back and frame.f_globals.get("__name__", "").startswith(ours))
    )
