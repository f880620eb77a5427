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
from generules.rules.format.documents import read_start

LOCK, UNFINISHED = ".generules.lock", "unfinished-{}.tmp"
_ELSEWHERE = "Write somewhere else."
_STOP_SIGNALS = [kind for kind in signal.Signals if kind.name in ("SIGINT", "SIGTERM", "SIGHUP")]
# A private or public key, as PEM, OpenSSH's one line, a JWK or a set of them, or Ed25519 in DER.
_KEY = re.compile(
    rb"^(\xef\xbb\xbf)? *-----BEGIN [A-Z ]*KEY|\Assh-\w+ AAAA"
    rb'|"kty"\s*:\s*"(OKP|EC|RSA|oct)"|\A0.{3,6}\x06\x03\+ep',
    re.MULTILINE,
)
_KEY_BYTES = 20_000  # Only this much of a file's start is searched for a key.


def write_files(files: Mapping[Path, str | bytes | None], private: Container[Path] = ()) -> None:
    """Write all the files, or none. A content of None removes the file.

    Only their owner may read the `private` ones. A symbolic link is written through.
    """
    for path in files:
        check_writable(path, folder=False)
    staged: dict[Path, Path] = {}
    with ExitStack() as stack:
        stops = stack.enter_context(_signals_deferred())
        for folder in sorted({_real(path).parent for path in files if files[path] is not None}):
            stack.enter_context(locked(folder))
        try:
            for path, content in files.items():
                if stops:  # The signal may not end the program, which must then hear of a failure.
                    raise InterruptedError(errno.EINTR, "interrupted")
                if content is not None:
                    # The name is not hidden, so that users see it if a killed process leaves it.
                    staged[path] = _real(path).with_name(UNFINISHED.format(secrets.token_hex(6)))
                    _stage(staged[path], content, path, private=path in private)
            for path in files:
                if path in staged:
                    staged[path].replace(_real(path))
                else:
                    path.unlink(missing_ok=True)
        except OSError as error:
            raise _refusal(path, f"cannot write: {error.strerror}") from None
        finally:
            for temporary in staged.values():
                _remove(temporary)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait until no other run writes to a folder, and keep them out. Locks may be nested.

    An unfinished file there must be a killed run's. It may hold patients' data, so it is removed.
    """
    from filelock import FileLock  # It is imported here, since most commands write nothing.

    lock = FileLock(_real(folder) / LOCK, is_singleton=True)
    try:
        lock.acquire()
    except OSError as error:
        raise _refusal(folder, f"cannot write: {error.strerror}") from None
    try:
        for left in folder.glob(UNFINISHED.format("*")):
            _remove(left)
        yield
    finally:
        if lock.lock_counter == 1:  # A run that is waiting for this lock will create the file anew.
            _remove(folder / LOCK)
        lock.release()


def _refusal(path: Path, cause: str) -> InputError:
    return InputError(f"{path}: {cause}. {_ELSEWHERE}")


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _real(path: Path) -> Path:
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
        raise _refusal(path, f"this is not a {'folder' if folder else 'file'}")
    check_no_input_or_key(path, inputs)
    start = _real(path) if folder else _real(path).parent
    nearest = next(parent for parent in (start, *start.parents) if parent.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise _refusal(path, f"cannot write in {nearest}")


def check_no_input_or_key(path: Path, inputs: Iterable[Path]) -> None:
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise _refusal(path, "this is one of the inputs")
    # Another user's private key cannot be read, but could be replaced, so that is refused too.
    if path.is_file() and _KEY.search(read_start(path, _KEY_BYTES, _ELSEWHERE)):
        raise _refusal(path, "this file holds a key")


@contextmanager
def _signals_deferred() -> Iterator[list[int]]:
    """Put off the signals that stop a process, and yield the list of those that have come."""
    received: list[int] = []
    may_handle = threading.current_thread() is threading.main_thread()
    before = {
        kind: signal.signal(kind, lambda number, _: received.append(number))
        for kind in _STOP_SIGNALS
        if may_handle and signal.getsignal(kind) not in (signal.SIG_IGN, None)
    }
    try:
        yield received
    finally:
        for kind, handler in before.items():
            signal.signal(kind, handler)
        for number in received:
            signal.raise_signal(number)
