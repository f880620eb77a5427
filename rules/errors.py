"""The one exception that stands for a fault in the user's input."""

from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the place, the cause and the remedy."""


def listing(names: Iterable[object], limit: int = 5) -> str:
    """Quote the first few names for a message, and count the rest."""
    names = list(names)
    shown = ", ".join(quoted(name) for name in names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def quoted(name: object) -> str:
    """Quote a user's text on one line, shortened if it is long."""
    text = str(name)
    return repr(text if len(text) <= 60 else text[:57] + "...")
