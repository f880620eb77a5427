"""Writing files so that a failure or an interruption loses nothing."""

import errno
import os
import re
import secrets
import signal
import threading
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from generules.rules.errors import InputError

LOCK, UNFINISHED = ".generules.lock", "unfinished-{}.tmp"
_STOPS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]
# A private or public key, as PEM, OpenSSH's one line, a JWK or a set of them, or Ed25519 in DER.
_KEY = re.compile(
    rb"^(\xef\xbb\xbf)? *-----BEGIN [A-Z ]*KEY|\Assh-\w+ AAAA"
    rb'|"kty"\s*:\s*"(OKP|EC|RSA|oct)"|\A0.{3,6}\x06\x03\+ep',
    re.MULTILINE,
)
_KEY_BYTES = 20_000  # A file that is a key shows it within these.


def write_files(files: Mapping[Path, str | bytes | None], private: Container[Path] = ()) -> None:
    """Write all the files, or none. A content of None removes the file.

    Only their owner may read the `private` ones. A symbolic link is written through.
    """
    for path in files:
        check_writable(path, folder=False)
    staged: dict[Path, Path] = {}
    with ExitStack() as stack:
        stops = stack.enter_context(_held_back())
        for folder in sorted({_target(path).parent for path in files if files[path] is not None}):
            stack.enter_context(locked(folder))
        try:
            for path, content in files.items():
                if stops:  # A program's own handler may let it go on, so it must learn of this.
                    raise InterruptedError(errno.EINTR, "interrupted")
                if content is not None:
                    # Not hidden, since a process that is killed outright leaves it behind.
                    staged[path] = _target(path).with_name(UNFINISHED.format(secrets.token_hex(6)))
                    _stage(staged[path], content, path, private=path in private)
            for path in files:
                if path in staged:
                    staged[path].replace(_target(path))
                else:
                    path.unlink(missing_ok=True)
        except OSError as error:
            raise _cannot_write(path, error) from None
        finally:
            for temporary in staged.values():
                _remove(temporary)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait until no other run writes to a folder, and keep them out. Locks may be nested.

    Any unfinished file is then that of a killed run. It may hold patients' data, so it is removed.
    """
    from filelock import FileLock  # not at the top, because most commands write nothing

    lock = FileLock(_target(folder) / LOCK, is_singleton=True)
    try:
        lock.acquire()
    except OSError as error:
        raise _cannot_write(folder, error) from None
    try:
        for left in folder.glob(UNFINISHED.format("*")):
            _remove(left)
        yield
    finally:
        if lock.lock_counter == 1:  # Whoever waits on a removed file takes a new one.
            _remove(folder / LOCK)
        lock.release()


def _cannot_write(path: Path, error: OSError) -> InputError:
    return InputError(f"{path}: cannot write: {error.strerror}. Write somewhere else.")


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _target(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _stage(temporary: Path, content: str | bytes, path: Path, *, private: bool) -> None:
    temporary.touch(0o600 if private else 0o666, exist_ok=False)
    with temporary.open("wb") as file:
        if path.exists() and not private:
            temporary.chmod(path.stat().st_mode)
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())


def check_writable(path: Path, *, folder: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse an output path before any long work is done for it."""
    if path.exists() and not (path.is_dir() if folder else path.is_file()):
        raise InputError(
            f"{path}: this is not a {'folder' if folder else 'file'}. Write somewhere else."
        )
    check_no_input_or_key(path, inputs)
    start = _target(path) if folder else _target(path).parent
    nearest = next(parent for parent in (start, *start.parents) if parent.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{path}: cannot write in {nearest}. Write somewhere else.")


def check_no_input_or_key(path: Path, inputs: Iterable[Path]) -> None:
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path}: this is one of the inputs. Write somewhere else.")
    if path.is_file() and _holds_key(path):
        raise InputError(f"{path}: this file holds a key. Write somewhere else.")


def _holds_key(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return bool(_KEY.search(file.read(_KEY_BYTES)))
    except OSError as error:  # Another user's private key cannot be read, but could be replaced.
        raise _cannot_write(path, error) from None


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
