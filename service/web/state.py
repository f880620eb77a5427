"""What a running service holds, and each model's made-up example."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path

import numpy as np
from flask import current_app, g
from werkzeug.exceptions import NotFound, ServiceUnavailable

from generules.rules.errors import InputError, quoted
from generules.rules.evaluation.measures import class_centres
from generules.rules.evaluation.samples import Profiles
from generules.rules.evaluation.transforms import USUAL_LIBRARY_SIZE, to_raw
from generules.rules.model import Assessment, Model
from generules.rules.ruleset import RuleSet
from generules.service.audit import AuditLog, input_digests
from generules.service.reports.sample import SampleReport, sample_reports
from generules.service.subjects import Subject, tumour_contents
from generules.service.terminal import tsv
from generules.service.web.access import Access
from generules.service.web.monitoring import Metrics
from generules.service.web.queue import Queue


@dataclass(frozen=True)
class Service:
    loaded: Sequence[Model]
    access: Access
    metrics: Metrics
    audit: AuditLog | None
    example: Path | None  # real samples to offer in place of made-up ones
    saved: Mapping[str, datetime]  # when each rule file was written, by its fingerprint
    patient_system: str | None  # of the patients' ids, if FHIR is to be a transaction
    queue: Queue = field(default_factory=Queue)

    @cached_property
    def models(self) -> dict[str, Model]:
        """Each under its name or, if a later one has taken that, under its fingerprint."""
        last = {model.name: model.rules.fingerprint for model in self.loaded}
        newest = {fingerprint: name for name, fingerprint in last.items()}
        return {newest.get(m.rules.fingerprint, m.rules.fingerprint): m for m in self.loaded}

    def address(self, model: Model) -> str:
        return model.name if self.models.get(model.name) is model else model.rules.fingerprint

    def model(self, address: str) -> Model:
        by_fingerprint = (m for m in self.models.values() if m.rules.fingerprint == address.lower())
        if model := self.models.get(address) or next(by_fingerprint, None):
            return model
        raise NotFound(f"There is no model {quoted(address)}.")

    def reports(
        self, model: Model, batch: list[Profiles], subjects: Sequence[Subject]
    ) -> list[SampleReport]:
        return sample_reports(model, self.assess(model, batch, subjects), subjects)

    def assess(
        self, model: Model, batch: list[Profiles], subjects: Sequence[Subject], again: bool = False
    ) -> Assessment:
        """Evaluate samples, and log each result. One that is given `again` is counted once."""
        assessment = model.assess(batch, tumour_contents(subjects))
        if self.audit:
            try:
                self.audit.record(g.request_id, model, assessment, self._made_up)
            except InputError as error:
                current_app.logger.error("%s", error)
                message = "The audit log cannot be written, so no result is given."
                raise ServiceUnavailable(message) from None
        if not again:
            self.metrics.count(model, assessment)
        return assessment

    @cached_property
    def _made_up(self) -> set[str]:
        """So that the example's file is known when it is uploaded."""
        examples = (model.assess([example_samples(model.rules)]) for model in self.loaded)
        return {digest for assessment in examples for digest in input_digests(assessment)}


def service() -> Service:
    return current_app.extensions["generules"]


def example_samples(rules: RuleSet) -> Profiles:
    """One made-up sample for each class, with every gene at that class's median."""
    file, counts = rules.file, rules.engine.transform.needs_library_size
    values = to_raw(class_centres(file), file).round(0 if counts else 4).T
    sizes = np.full(len(values), USUAL_LIBRARY_SIZE) if counts else None
    return Profiles([f"Made-up {name}" for name in file.classes], rules.genes, values, sizes)


def example_table(rules: RuleSet) -> str:
    samples = example_samples(rules)
    by_gene = zip(samples.genes, samples.values.T.tolist(), strict=True)
    rows = [[gene, *row] for gene, row in by_gene]
    if samples.library_size is not None:
        rows.insert(0, ["library_size", *samples.library_size.tolist()])
    return tsv([["gene", *samples.samples], *rows])
