"""The page that lists a batch's results."""

import hashlib
import secrets
from collections.abc import Sequence
from typing import Any, Literal, Self

from generules.rules.describing import wording
from generules.rules.evaluation.checks import CODES
from generules.rules.format.schema import Record
from generules.service.reports.pages import render
from generules.service.reports.sample import SampleReport
from generules.service.terminal import read_alike

_URGENCY = {"rejected": 0, "indeterminate": 1, "called": 2}


class Entry(Record):
    """A report's row in the list. A saved report carries its own, so a list is never stale."""

    sample: str
    status: Literal["called", "indeterminate", "rejected"]
    result: str
    probability: float | None
    attention: list[str]
    model: str
    file: str
    issued: str
    nameless: bool
    digest: str
    """Of the sample's values, so that a report that is replaced by other ones is noticed."""
    patient: str = ""

    @property
    def owner(self) -> tuple[str, str]:
        """A sample that is named after its file is known by the file's folder too."""
        return self.sample, self.file * self.nameless

    @classmethod
    def of(cls, report: SampleReport) -> Self:
        result, file = report.result, report.model.rules.file
        attention = [CODES[reason.code].label for reason in result.reasons]
        attention += ["The methods disagree"] * (report.suitable and report.opinions.disagree)
        attention += ["Its file has a warning"] * bool(report.origin and report.origin.warnings)
        attention += ["Its model has a warning"] * bool(report.model.cautions)
        raw = report.assessment.rules.raw[:, report.position]
        either = wording.listed(list(map(file.title, result.candidates or [])), "or")
        no_call = f"No call: {result.status}" + f". If of a known class: {either}" * bool(either)
        return cls(
            sample=result.sample,
            status=result.status,
            result=file.title(result.call) if result.call else no_call,
            probability=result.probability if result.call else None,
            attention=attention,
            model=f"{report.model.name} ({result.fingerprint[:8]})",
            file=report.file_name,
            issued=report.issued.date().isoformat(),
            nameless=bool(report.origin and report.origin.nameless),
            digest=hashlib.sha256(raw.tobytes()).hexdigest()[:12],
            patient=report.subject.who if report.subject else "",
        )


def report_page(report: SampleReport, links: str = "") -> str:
    """One sample's report as a file of its own. `links` stand above it."""
    return render("report.html", report=report, entry=Entry.of(report), links=links)


def list_page(linked: dict[str, Entry], reports: Sequence[SampleReport], **context: Any) -> str:
    """List entries by their addresses, the no-calls first, under the notes on the `reports`."""
    rows = sorted(linked.items(), key=lambda row: (_URGENCY[row[1].status], not row[1].attention))
    model, assessment = reports[0].model, reports[0].assessment
    models = list(dict.fromkeys(entry.model for entry in linked.values()))
    whose = f"{wording.counted(len(rows), 'sample')} · model {wording.listed(models)}"
    return render(
        "batch.html",
        rows=rows,
        whose=reports[0].whose if len(rows) == 1 else whose,
        title=reports[0].title if len(rows) == 1 else whose,
        models=models,
        read=read_alike(assessment.files),
        warnings=[*model.cautions, *assessment.notes],
        **{"key": "samples", "inline": [], "downloads": None, "of_subjects": []} | context,
    )


def batch_page(reports: Sequence[SampleReport], **context: Any) -> str:
    """The list with every report inside it, since the service keeps nothing to link to."""
    key = f"r{secrets.token_hex(6)}"  # so that a link never leads to a sample of another batch
    linked = {f"#{key}-{report.position + 1}": Entry.of(report) for report in reports}
    return list_page(linked, reports, key=key, inline=reports, **context)
