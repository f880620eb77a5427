"""The page that lists a batch's results."""

import hashlib
import re
import secrets
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Literal, Self
from unicodedata import normalize

import numpy as np

from generules.rules.evaluation.samples import RUN_FAILURES
from generules.rules.format.schema import Record, ResultWarning
from generules.rules.text import warnings, wording
from generules.rules.text.reasons import by_question
from generules.rules.text.warnings import RunWarning
from generules.service.reports.pages import render
from generules.service.reports.runs import Trends
from generules.service.reports.sample import SampleReport
from generules.service.subjects import CONFLICT, Subject
from generules.service.terminal import read_alike

MOST_INLINE = 30  # More would make the page slow to write, and too large for a tab to keep.
_URGENCY = {"rejected": 0, "indeterminate": 1, "called": 2}
# A failed run is a reason already, and how the genes were matched seldom needs a second look.
_ATTENTION = {
    "patient_conflict": "Its patient id has two identities",
    "disputed_call": "A cross-check disputes the call",
    "replicate_wells": "Replicate wells disagree",
    "file_reading": "Its file has a warning",
} | dict.fromkeys(warnings.OF_MODELS, "Its model has a warning")
_ROUTINE = {"control_sample", "controls"}  # The rows say as much, so these notes are folded away.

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
    key: str = ""
    """In a folder, the id of its messages. It is empty if an earlier release wrote them."""
    run: int | None = None
    superseded_by: str | None = None
    """The stem of the report that replaces it."""

    @property
    def details(self) -> Subject:
        return self.subject or Subject()

    @property
    def ids(self) -> tuple[str | None, ...]:
        """Of its patient, its specimen and its order."""
        details = self.details
        return details.patient_id or self.patient, details.specimen_id, details.order_id

    @property
    def own_name(self) -> str:
        """Without the file's name, which a batch of several plates puts before it."""
        return self.sample.rpartition("/")[2]

    @property
    def is_a_patients(self) -> bool:
        return bool(self.patient) and not self.details.control

    def is_for_specimen_of(self, new: Self) -> bool:
        """Whether both are of one patient, specimen, order and model.

        The ids are compared too, because a key is lacking in old entries, and differs between a
        specimen's blocks.
        """
        identified = self.is_a_patients and self.details.patient_id and self.details.specimen_id
        same_ids = (self.model, self.ids) == (new.model, new.ids)
        return self.key == new.key or bool(identified and same_ids)

    def is_renewed_by(self, new: Self) -> bool:
        """Whether `new` may overwrite it: the measurement is the same, and no result is lost."""
        same_source = (self.sample, self.file) == (new.sample, new.file)
        same_values = (self.model, self.digest) == (new.model, new.digest)
        if not (same_values and (same_source or self.is_for_specimen_of(new))):
            return False
        if CONFLICT in self.warnings and new.patient and not new.details.correction:
            return True  # No message was written, and the table has been put right.
        if self.is_a_patients and (self.status != new.status or new.details.control):
            return False
        free = {"correction", "control"} if new.details.control else {"correction"}
        known = self.details.model_dump(exclude=free, exclude_none=True)
        kept = known.items() <= new.details.model_dump().items()
        return kept and (self.subject is not None or self.patient in ("", new.patient))

    @classmethod
    def of(cls, report: SampleReport) -> Self:
        result, file = report.result, report.model.rules.file
        attention = [
            f"{question}: {', '.join(reason.code.replace('_', ' ') for reason in reasons)}"
            for question, reasons in by_question(result.reasons).items()
        ]
        attention += [_ATTENTION[w.code] for w in result.warnings if w.code in _ATTENTION]
        if control := report.workings.control:
            attention = [] if control.passed else ["The control failed"]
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
    in_file = RUN_FAILURES - {"failed_control"}  # That one depends on the table of subjects.
    failures = "".join(w.message for w in report.result.warnings if w.code in in_file)
    return hashlib.sha256(values.tobytes() + failures.encode()).hexdigest()[:12]


def report_page(report: SampleReport, links: str = "") -> str:
    """One sample's report as a file of its own. `links` stand above it."""
    return render("report.html", report=report, links=links)


def _urgency(entry: Entry) -> tuple[bool, bool, int, bool]:
    passed = bool(entry.details.control) and not entry.attention
    return bool(entry.superseded_by), passed, _URGENCY[entry.status], not entry.attention


def named_by_files(files: Iterable[str]) -> str:
    names = [name for name in dict.fromkeys(files) if name]
    return wording.listed(
        names if len(names) <= 3 else [*names[:2], f"{len(names) - 2} more files"]
    )


def _notes(entries: Iterable[Entry], *, routine: bool) -> list[str]:
    """Each warning once, even where several files have it, each under its own name."""
    samples, files_by_text = [], defaultdict[str, dict[str, None]](dict)
    for entry in entries:
        own = []
        for warning in (w for w in entry.warnings if (w.code in _ROUTINE) == routine):
            text = getattr(warning, "in_full", warning.message).partition(f"{entry.file}: ")[2]
            if warning.code == "file_reading" and entry.file and text:
                files_by_text[text][entry.file] = None
            else:
                own.append(warning)
        samples.append((entry.sample, own))
    of_files = [f"{named_by_files(files)}: {text}" for text, files in files_by_text.items()]
    return warnings.of_batch(samples) + of_files


def list_page(
    linked: dict[str, Entry],
    reports: Sequence[SampleReport],
    notes: Sequence[str] = (),
    trends: Trends | None = None,
    **context: Any,
) -> str:
    """List entries by their addresses, the no-calls first. `reports` are the newest among them."""
    rows = sorted(linked.items(), key=lambda row: _urgency(row[1]))
    current = [entry for entry in linked.values() if not entry.superseded_by]
    models = list(dict.fromkeys(entry.model for entry in linked.values()))
    alone = len(current) == 1
    name = f"Sample {current[0].sample}" if alone else wording.counted(len(current), "sample")
    if files := named_by_files(entry.file for entry in current):
        name += f" from {files}"
    title = f"{name} · model {wording.listed(models)}"
    return render(
        "batch.html",
        rows=rows,
        current=current,
        name=name,
        whose=reports[0].whose if len(rows) == 1 else title,
        title=title,
        models=models,
        read=read_alike(dict.fromkeys(report.workings.origin for report in reports)),
        notes=[*notes, *_notes(current, routine=False)],
        routine_notes=_notes(current, routine=True),
        trends=trends,
        named_by_files=named_by_files,
        **{"key": "samples", "inline": [], "on_demand": False, "downloads": None} | context,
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
