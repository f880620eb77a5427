"""The audit log: one JSON line for each result, with no name and no value."""

import hashlib
import json
import os
import sys
from collections.abc import Container
from contextlib import suppress
from datetime import UTC, datetime
from io import FileIO
from pathlib import Path

from generules.rules.errors import InputError
from generules.rules.evaluation.codes import STATUSES
from generules.rules.model import Assessment, Model


def input_digests(assessment: Assessment) -> list[str]:
    return [
        hashlib.sha256(own.astype("<f8").tobytes()).hexdigest() for own in assessment.rules.raw.T
    ]


class AuditLog:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._append("")
        except OSError as error:
            raise InputError(f"{path}: cannot write the audit log: {error.strerror}.") from None

    def record(
        self, request_id: str, model: Model, assessment: Assessment, made_up: Container[str]
    ) -> None:
        """Raises OSError unless every line is on the disk."""
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        entries = (
            {
                "time": now,
                "request_id": request_id,
                "fingerprint": model.rules.fingerprint,
                "input_digest": digest,
                "status": STATUSES[status],
            }
            | ({"example": True} if digest in made_up else {})
            for digest, status in zip(
                input_digests(assessment), assessment.rules.status, strict=True
            )
        )
        self._append("".join(json.dumps(entry) + "\n" for entry in entries))

    def _append(self, text: str) -> None:
        with FileIO(self._path, "a") as file:  # Opening it each time follows log rotation.
            if sys.platform != "win32":
                import fcntl

                fcntl.flock(file, fcntl.LOCK_EX)  # against other threads and other workers
            size = os.fstat(file.fileno()).st_size
            data = b"\n" * self._is_torn(size) + text.encode()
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
