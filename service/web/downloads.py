"""Downloads from a page of results. The service keeps nothing, so the page sends a sample back."""

import base64
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from generules.rules.errors import InputError
from generules.rules.evaluation.samples import Origin, Profiles
from generules.rules.format.documents import parse_document, validated
from generules.rules.format.schema import Record, ResultWarning
from generules.rules.model import Model
from generules.service.reports.folder import file_stem
from generules.service.reports.pdf import can_print
from generules.service.reports.sample import SampleReport, sample_reports
from generules.service.subjects.subject import Subject
from generules.service.summaries import result_rows
from generules.service.terminal import tsv
from generules.service.web.state import service

MAX_TICKET_BYTES = 2_000_000  # far above the largest model's genes


class Ticket(Record):
    """All that is needed to write one sample's report again."""

    fingerprint: str
    sample: str
    subject: Subject | None = None
    values: str  # of the model's measured genes, as float64 in base64, which is short and exact
    file_ids: dict[str, str]  # of the genes that the report shows
    library_size: float | None
    file: str | None
    summary: str
    warnings: list[ResultWarning]  # Some came from its file or its batch, which are gone.

    @classmethod
    def of(cls, report: SampleReport) -> Self:
        origin, ids, why = (
            report.workings.origin,
            report.workings.file_ids,
            report.result.explanation,
        )
        genes = why.genes if why else []
        return cls(
            fingerprint=report.result.fingerprint,
            sample=report.result.sample,
            subject=report.subject,
            values=base64.b64encode(report.workings.measured.astype("<f8").tobytes()).decode(),
            file_ids={g.gene: ids[g.gene] for g in genes if ids.get(g.gene, g.gene) != g.gene},
            library_size=report.workings.library_size,
            file=report.file_name or None,
            summary=origin.summary if origin else "",
            warnings=report.result.warnings,
        )

    @classmethod
    def read(cls, text: str) -> Self:
        if len(text) > MAX_TICKET_BYTES:
            raise InputError("The download's request is too large.")
        source = "The download's request"
        return validated(cls, parse_document(text.encode(), source, max_depth=3), source)

    def report(self, model: Model) -> SampleReport:
        try:
            values = np.frombuffer(base64.b64decode(self.values), "<f8")[None]
        except ValueError:
            raise InputError("The download's request is not valid.") from None
        if self.fingerprint != model.rules.fingerprint or values.size != len(model.measured_genes):
            raise InputError("The model has changed since these results. Upload the file again.")
        origin = Origin(self.file, self.summary, nameless="/" in self.file) if self.file else None
        profiles = Profiles(
            [self.sample],
            model.measured_genes,
            values,
            np.array([self.library_size], float),
            origin=origin,
            warnings={0: self.warnings},
        )
        assessment = service().assess(model, [profiles], [self.subject], again=True)
        assessment = replace(assessment, rules=replace(assessment.rules, file_ids=[self.file_ids]))
        return sample_reports(model, assessment, [self.subject])[0]


@dataclass(frozen=True)
class Downloads:
    """What a page of results offers."""

    reports: list[SampleReport]

    @property
    def table(self) -> str:
        """The address of the batch's table, as `predict` writes it, with any subjects."""
        rows = result_rows([r.result for r in self.reports], self.reports[0].model.rules.classes)
        if any(report.subject for report in self.reports):
            whose = [(report.subject or Subject()).model_dump() for report in self.reports]
            cells = [
                list(whose[0]),
                *([str("" if x is None else x) for x in own.values()] for own in whose),
            ]
            rows = [row + own for row, own in zip(rows, cells, strict=True)]
        encoded = base64.b64encode(tsv(rows).encode("utf-8-sig")).decode()  # as Excel needs it
        return f"data:text/tab-separated-values;charset=utf-8;base64,{encoded}"

    def table_name(self, key: str) -> str:
        first = self.reports[0]
        return f"results-{file_stem(first.model.name)}-{first.issued:%Y-%m-%d}-{key[-6:]}.tsv"

    @property
    def address(self) -> str:
        return service().address(self.reports[0].model)

    @property
    def pdf(self) -> bool:
        return can_print()

    def stem(self, report: SampleReport) -> str:
        return file_stem(report.result.sample)

    def ticket(self, report: SampleReport) -> str:
        return Ticket.of(report).model_dump_json()
