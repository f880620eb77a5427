"""Prometheus's metrics. They hold no name or value from a request."""

from collections.abc import Iterable
from functools import partial

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Histogram

from generules.rules.evaluation.checks import CODES
from generules.rules.evaluation.codes import STATUSES
from generules.rules.model import Assessment, Model

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
SECONDS = 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120


class Metrics:
    def __init__(self, models: Iterable[Model]) -> None:
        self.registry = registry = CollectorRegistry()
        whose = "model", "fingerprint"
        counter = partial(Counter, registry=registry)
        self._results = counter("generules_results", "Results", [*whose, "status"])
        self._reasons = counter("generules_reasons", "Reasons given", [*whose, "reason"])
        histogram = partial(Histogram, registry=registry, buckets=SECONDS)
        self._seconds = histogram("generules_request_seconds", "Time to answer", ["route", "code"])
        for model in models:  # Every series starts at 0, so that a rate shows its first rise.
            for status in STATUSES:
                self._results.labels(model.name, model.rules.fingerprint, status)
            for code in CODES:
                self._reasons.labels(model.name, model.rules.fingerprint, code)

    def count(self, model: Model, assessment: Assessment) -> None:
        labels, evaluation = (model.name, model.rules.fingerprint), assessment.rules
        for status, n in enumerate(np.bincount(evaluation.status).tolist()):
            self._results.labels(*labels, STATUSES[status]).inc(n)
        for code in CODES.values() if evaluation.codes.any() else ():
            if n := np.count_nonzero(evaluation.codes & code.mask):
                self._reasons.labels(*labels, code.name).inc(int(n))

    def time(self, route: str, status: int, seconds: float) -> None:
        self._seconds.labels(route, status).observe(seconds)
