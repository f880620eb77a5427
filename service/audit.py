"""The audit log of the service and the commands. It holds no sample's name or value."""

import hashlib
import json
import os
import sys
from collections.abc import Container, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from io import FileIO
from pathlib import Path

from generules.rules.errors import InputError
from generules.rules.evaluation.codes import STATUSES
from generules.rules.format.writing import check_no_input_or_key
from generules.rules.model import Assessment, Model
from generules.rules.software import VERSION


def input_digests(assessment: Assessment) -> list[str]:
    samples = assessment.rules.raw.T.astype("<f8")
    return [hashlib.sha256(sample.tobytes()).hexdigest() for sample in samples]


class AuditLog:
    def __init__(self, path: Path, inputs: Iterable[Path]) -> None:
        """Refuse a path that cannot be written, or where a line would spoil an input or a key."""
        self._path = path
        if os.access(path, os.R_OK):  # A log may be closed to reading, but an input cannot be.
            check_no_input_or_key(path, inputs)
        self._append("")

    def record(
        self, request_id: str, model: Model, assessment: Assessment, made_up: Container[str] = ()
    ) -> None:
        """Raises InputError unless every line is on the disk."""
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        lines, statuses = [], assessment.rules.status
        for digest, status in zip(input_digests(assessment), statuses, strict=True):
            entry = {
                "time": now,
                "request_id": request_id,
                "fingerprint": model.rules.fingerprint,
                "input_digest": digest,
                "status": STATUSES[status],
                "version": VERSION,
            }
            lines.append(json.dumps(entry | {"example": True} if digest in made_up else entry))
        self._append("".join(line + "\n" for line in lines))

    def _append(self, text: str) -> None:
        try:
            self._write(text)
        except OSError as error:
            message = f"{self._path}: cannot write the audit log: {error.strerror}."
            raise InputError(message) from None

    def _write(self, text: str) -> None:
        with FileIO(self._path, "a") as file:  # Opening it each time follows log rotation.
            if sys.platform != "win32":
                import fcntl

                fcntl.flock(file, fcntl.LOCK_EX)  # against other threads and other workers
            size = os.fstat(file.fileno()).st_size
            data = (b"\n" if self._is_torn(size) else b"") + text.encode()
            try:
                while data:  # A disk that is nearly full takes a part, and raises nothing.
                    data = data[os.write(file.fileno(), data) :]
                if self._path.is_file():
                    os.fsync(file.fileno())
            except OSError:
                with suppress(OSError):
                    file.truncate(size)
                raise

    def _is_torn(self, size: int) -> bool:
        with suppress(OSError):  # A log may be closed to reading.
            if size:
                with self._path.open("rb") as file:
                    file.seek(size - 1)
                    return file.read(1) != b"\n"
        return False
