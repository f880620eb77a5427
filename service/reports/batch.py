"""The page that lists a batch's results."""

import hashlib
import re
import secrets
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Literal, Self
from unicodedata import normalize

import numpy as np

from generules.rules.evaluation.samples import RUN_FAILURES
from generules.rules.format.schema import Record, ResultWarning
from generules.rules.text import warnings, wording
from generules.rules.text.reasons import by_question
from generules.rules.text.warnings import RunWarning
from generules.service.reports.pages import render
from generules.service.reports.sample import SampleReport
from generules.service.subjects import CONFLICT, Subject
from generules.service.terminal import read_alike

MOST_INLINE = 30  # More would make the page slow to write, and too large for a tab to keep.
_URGENCY = {"rejected": 0, "indeterminate": 1, "called": 2}
_IDENTITY = "sample", "file", "digest", "model"
# A failed run is a reason already, and how the genes were matched seldom needs a second look.
_ATTENTION = {
    "patient_conflict": "Its patient id has two identities",
    "disputed_call": "A cross-check disputes the call",
    "replicate_wells": "Replicate wells disagree",
    "file_reading": "Its file has a warning",
} | dict.fromkeys(warnings.OF_MODELS, "Its model has a warning")

_WINDOWS_PORTS = [f"{device}{n}" for device in ("com", "lpt") for n in range(10)]
_RESERVED = ["index", "con", "prn", "aux", "nul", *_WINDOWS_PORTS]


class Entry(Record):
    """A report's row in the list."""

    sample: str
    status: Literal["called", "indeterminate", "rejected"]
    result: str
    probability: float | None
    attention: list[str]
    model: str
    file: str
    issued: str
    digest: str
    """Of the sample's measurement."""
    patient: str = ""
    subject: Subject | None = None
    table: str = ""
    """The name of the table of subjects."""
    warnings: Sequence[RunWarning | ResultWarning] = []

    def is_renewed_by(self, new: Self) -> bool:
        """Whether both are of one measurement by one model, and `new` takes it from no patient."""
        same = all(getattr(self, key) == getattr(new, key) for key in _IDENTITY)
        known = self.subject.model_dump(exclude_none=True).items() if self.subject else ()
        kept = all(getattr(new.subject, key, None) == text for key, text in known)
        corrected = CONFLICT in self.warnings and bool(new.patient)
        return same and (corrected or (kept and self.patient in ("", new.patient)))

    @classmethod
    def of(cls, report: SampleReport) -> Self:
        result, file = report.result, report.model.rules.file
        attention = [
            f"{question}: {', '.join(reason.code.replace('_', ' ') for reason in reasons)}"
            for question, reasons in by_question(result.reasons).items()
        ]
        attention += [_ATTENTION[w.code] for w in result.warnings if w.code in _ATTENTION]
        either = wording.listed(list(map(file.title, result.candidates or [])), "or")
        no_call = f"No call: {result.status}"
        if either:
            no_call += f". If of a known class: {either}"
        return cls(
            sample=result.sample,
            status=result.status,
            result=file.title(result.call) if result.call else no_call,
            probability=result.probability if result.call else None,
            attention=list(dict.fromkeys(attention)),
            model=f"{report.model.name} ({result.fingerprint[:8]})",
            file=report.file_name,
            issued=report.issued.date().isoformat(),
            digest=_digest(report),
            patient=report.subject.who if report.subject else "",
            subject=report.subject,
            table=report.table_name,
            warnings=result.warnings,
        )


def _digest(report: SampleReport) -> str:
    size = report.workings.library_size
    values = np.r_[report.workings.raw, [] if size is None else [size]]
    failures = "".join(w.message for w in report.result.warnings if w.code in RUN_FAILURES)
    return hashlib.sha256(values.tobytes() + failures.encode()).hexdigest()[:12]


def report_page(report: SampleReport, links: str = "") -> str:
    """One sample's report as a file of its own. `links` stand above it."""
    return render("report.html", report=report, links=links)


def in_list_order(linked: dict[str, Entry]) -> list[tuple[str, Entry]]:
    return sorted(linked.items(), key=lambda row: (_URGENCY[row[1].status], not row[1].attention))


def neighbours(linked: dict[str, Entry]) -> dict[str, dict[str, str]]:
    """For each address, those of the previous and the next report in the list."""
    links: dict[str, dict[str, str]] = {address: {} for address in linked}
    for (first, _), (second, _) in pairwise(in_list_order(linked)):
        links[first]["Next"], links[second]["Previous"] = second, first
    return links


def list_page(linked: dict[str, Entry], reports: Sequence[SampleReport], **context: Any) -> str:
    """List entries by their addresses, the no-calls first. `reports` are the newest among them."""
    rows = in_list_order(linked)
    models = list(dict.fromkeys(entry.model for entry in linked.values()))
    whose = f"{wording.counted(len(rows), 'sample')} · model {wording.listed(models)}"
    return render(
        "batch.html",
        rows=rows,
        beside=neighbours(linked),
        whose=reports[0].whose if len(rows) == 1 else whose,
        title=reports[0].title if len(rows) == 1 else whose,
        models=models,
        read=read_alike(dict.fromkeys(report.workings.origin for report in reports)),
        warnings=warnings.of_batch((entry.sample, entry.warnings) for entry in linked.values()),
        **{"key": "samples", "inline": [], "on_demand": False, "downloads": None, "notes": []}
        | context,
    )


def batch_page(reports: Sequence[SampleReport], **context: Any) -> str:
    """The list with every report inside it, since the service keeps nothing to link to.

    Where many can be downloaded, the page holds their tickets, and asks for each when it is read.
    """
    key = f"r{secrets.token_hex(6)}"  # so that a link never leads to a sample of another batch
    linked = {f"#{key}-{k}": Entry.of(report) for k, report in enumerate(reports, start=1)}
    on_demand = "downloads" in context and len(reports) > MOST_INLINE
    return list_page(linked, reports, key=key, inline=reports, on_demand=on_demand, **context)


def file_stem(sample: str) -> str:
    safe = re.sub(r"[^\w-]+", "_", normalize("NFC", sample)).strip("_-")
    stem = safe.encode()[:80].decode(errors="ignore") or "sample"
    return f"{stem}-2" if folded_stem(stem) in _RESERVED else stem


def folded_stem(stem: str) -> str:
    """Some file systems tell neither case nor the forms of an accent apart."""
    return normalize("NFKC", stem).casefold()
