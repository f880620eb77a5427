"""The one exception that stands for an error in the user's input."""

from collections.abc import Iterable
from os.path import commonprefix

LONGEST = 60  # A message shows at most this many characters of a name.


class InputError(ValueError):
    """Bad input. The message names the place, the cause and the remedy."""


def listing(names: Iterable[object], limit: int = 5) -> str:
    """Quote the first few names for a message, and count the rest.

    Long names lose the beginning that they share, so that the part that differs shows.
    """
    names = list(names)
    texts = list(map(str, names[:limit]))
    shared = len(commonprefix(texts)) - 10  # noqa: RUF071 (these are not paths)
    if len(set(texts)) > 1 and max(map(len, texts)) > LONGEST and shared > 3:
        names[:limit] = [f"...{text[shared:]}" for text in texts]
    shown = ", ".join(quoted(name) for name in names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def quoted(name: object) -> str:
    """Quote a user's text on one line, shortened if it is long."""
    text = str(name)
    return repr(text if len(text) <= LONGEST else f"{text[:35]}...{text[-22:]}")
