"""The page that lists a batch's results."""

import re
import secrets
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Literal, Self
from unicodedata import normalize

from generules.rules.format.schema import Record, ResultWarning
from generules.rules.text import warnings, wording
from generules.rules.text.reasons import by_question
from generules.rules.text.warnings import RunWarning
from generules.service.reports.pages import render
from generules.service.reports.runs import Trends
from generules.service.reports.sample import SampleReport, model_title
from generules.service.subjects import Subject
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
    """The number of its messages. It is empty if it could have none, or is an earlier release's."""
    block: str = ""
    run: int | None = None
    superseded_by: str | None = None
    """The stem of the report that replaces it."""

    @property
    def details(self) -> Subject:
        return self.subject or Subject()

    @property
    def patient_key(self) -> str:
        return self.details.patient_id or self.patient

    @property
    def name_in_file(self) -> str:
        """Without the file's name, which a batch of several plates puts before it."""
        return self.sample.rpartition("/")[2]

    @property
    def measurement(self) -> tuple[str, ...]:
        """The same for two reports on one sample's values, whoever they name."""
        return self.model, self.digest, self.name_in_file

    @property
    def specimen(self) -> tuple[object, ...] | None:
        """The same for two reports that must not both stand. A control's result replaces none."""
        details = self.details
        if details.control or not (self.patient or details.specimen_id):
            return None
        which = details.specimen_id or self.measurement
        return self.model, self.patient_key, details.order_id, which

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
            model=model_title(report.model),
            file=report.file_name,
            issued=report.issued.date().isoformat(),
            digest=report.digest,
            patient=report.subject.who,
            subject=report.subject,
            table=report.table_name,
            warnings=result.warnings,
            key=report.key if report.can_be_filed else "",
            block=report.block,
        )


def report_page(report: SampleReport, links: str = "") -> str:
    """One sample's report as a file of its own. `links` stand above it."""
    return render("report.html", report=report, links=links)


def _urgency(entry: Entry) -> tuple[bool, int, bool]:
    """A failed control comes first, and one that passed after the samples."""
    of_control = -1 if entry.attention else len(_URGENCY)
    rank = of_control if entry.details.control else _URGENCY[entry.status]
    return bool(entry.superseded_by), rank, not entry.attention


def named_by_files(files: Iterable[str]) -> str:
    names = [name for name in dict.fromkeys(files) if name]
    return wording.listed(
        names if len(names) <= 3 else [*names[:2], f"{len(names) - 2} more files"]
    )


def _notes(entries: Sequence[Entry], *, routine: bool) -> list[str]:
    """Give each warning once, after the names of the samples or files that it is about."""
    samples, files_by_text = [], defaultdict[str, dict[str, None]](dict)
    has_runs = len({entry.run for entry in entries}) > 1  # Each run may have a well A01.
    for entry in entries:
        own = []
        for warning in (w for w in entry.warnings if (w.code in _ROUTINE) == routine):
            text = getattr(warning, "in_full", warning.message).partition(f"{entry.file}: ")[2]
            if warning.code == "file_reading" and entry.file and text:
                files_by_text[text][entry.file] = None
            else:
                own.append(warning)
        name = f"{entry.sample} of run {entry.run}" if has_runs and entry.run else entry.sample
        samples.append((name, own))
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
