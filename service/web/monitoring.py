"""The audit log and Prometheus's metrics. Neither holds a name or a value from a request."""

import hashlib
import json
import os
import sys
from collections.abc import Container, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from io import FileIO
from pathlib import Path

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest

from generules.rules.errors import InputError
from generules.rules.evaluation.checks import CODES
from generules.rules.evaluation.codes import STATUSES
from generules.rules.model import Assessment, Model

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
SECONDS = 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120


def input_digests(assessment: Assessment) -> list[str]:
    return [
        hashlib.sha256(sample.astype("<f8").tobytes()).hexdigest()
        for sample in assessment.rules.raw.T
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


class Metrics:
    def __init__(self, models: Iterable[Model]) -> None:
        registry, whose = CollectorRegistry(), ("model", "fingerprint")
        self._registry = registry
        results = Counter("generules_results", "Results", [*whose, "status"], registry=registry)
        self._reasons = Counter(
            "generules_reasons", "Reasons given", [*whose, "reason"], registry=registry
        )
        self._seconds = Histogram(
            "generules_request_seconds",
            "Time to answer",
            ["route", "code"],
            registry=registry,
            buckets=SECONDS,
        )
        # Every series starts at 0, so that a rate shows its first rise.
        self._results = {}
        for model in models:
            labels = model.name, model.rules.fingerprint
            self._results[labels] = [results.labels(*labels, status) for status in STATUSES]
            for code in CODES:
                self._reasons.labels(*labels, code)

    def count(self, model: Model, assessment: Assessment) -> None:
        labels, evaluation = (model.name, model.rules.fingerprint), assessment.rules
        for status, n in enumerate(np.bincount(evaluation.status).tolist()):
            self._results[labels][status].inc(n)
        if masks := int(np.bitwise_or.reduce(evaluation.codes)):
            for code in (code for code in CODES.values() if code.mask & masks):
                self._reasons.labels(*labels, code.name).inc(
                    int(np.count_nonzero(evaluation.codes & code.mask))
                )

    def time(self, route: str, status: int, seconds: float) -> None:
        self._seconds.labels(route, status).observe(seconds)

    def exposition(self) -> bytes:
        return generate_latest(self._registry)
