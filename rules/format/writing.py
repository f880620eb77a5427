"""Writing files so that a failure or an interruption loses nothing."""

import errno
import os
import secrets
import signal
import threading
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from generules.rules.errors import InputError

_STOPS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


def write_files(files: Mapping[Path, str | bytes | None], private: Container[Path] = ()) -> None:
    """Write all the files, or none. A content of None removes the file.

    Only their owner may read the `private` ones. A symbolic link is written through.
    """
    staged: dict[Path, Path] = {}
    with _held_back() as stops:
        try:
            for path, content in files.items():
                check_writable(path, folder=False)
                if stops:  # A program's own handler may let it go on, so it must learn of this.
                    raise InterruptedError(errno.EINTR, "interrupted")
                if content is not None:
                    # Not hidden, since a process that is killed outright leaves it behind.
                    staged[path] = _target(path).with_name(f"unfinished-{secrets.token_hex(6)}.tmp")
                    _stage(staged[path], content, path, private=path in private)
            for path in files:
                if path in staged:
                    staged[path].replace(_target(path))
                else:
                    path.unlink(missing_ok=True)
        except OSError as error:
            message = f"{path}: cannot write: {error.strerror}. Choose another --out."
            raise InputError(message) from None
        finally:
            for temporary in staged.values():
                with suppress(OSError):
                    temporary.unlink()


def _target(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _stage(temporary: Path, content: str | bytes, path: Path, *, private: bool) -> None:
    temporary.parent.mkdir(parents=True, exist_ok=True)
    temporary.touch(0o600 if private else 0o666, exist_ok=False)
    with temporary.open("wb") as file:
        if path.exists():
            temporary.chmod(path.stat().st_mode)
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())


def check_writable(path: Path, *, folder: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse an output path before any long work is done for it."""
    if path.exists() and not (path.is_dir() if folder else path.is_file()):
        raise InputError(
            f"{path}: this is not a {'folder' if folder else 'file'}. Choose another --out."
        )
    if path.exists() and any(given.exists() and path.samefile(given) for given in inputs):
        raise InputError(f"{path}: this is one of the inputs. Choose another --out.")
    start = _target(path) if folder else _target(path).parent
    nearest = next(parent for parent in (start, *start.parents) if parent.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{path}: cannot write in {nearest}. Choose another --out.")


@contextmanager
def _held_back() -> Iterator[list[int]]:
    """Put off the signals that stop a process, and yield the list of those that have come."""
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield received
        return
    before = {
        kind: signal.signal(kind, lambda number, _: received.append(number))
        for kind in _STOPS
        if signal.getsignal(kind) not in (signal.SIG_IGN, None)
    }
    try:
        yield received
    finally:
        for kind, handler in before.items():
            signal.signal(kind, handler)
        for number in received:
            signal.raise_signal(number)
