"""Who hears of a training run's warnings and progress."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

Advance = Callable[[], None]
Warn = Callable[[str], None]


class Listener:
    """A Python caller gets warnings, and nothing else. The command has its own, which prints."""

    def warn(self, message: str) -> None:
        warnings.warn(message, UserWarning, stacklevel=2)

    def tell(self, message: str) -> None:
        """Say what was found."""

    def step(self, description: str, total: int | None = None) -> AbstractContextManager[Advance]:
        """Surround a long step. It yields a function to call for each of `total` parts done."""
        return nullcontext(lambda: None)
