"""Writing a batch's reports into a folder, which may hold those of earlier batches."""

import json
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from markupsafe import Markup

from generules.rules.errors import InputError, listing
from generules.rules.format import documents
from generules.rules.format.migration import migrated_index_entry
from generules.rules.format.schema import Record
from generules.rules.format.writing import locked, write_files
from generules.rules.text.warnings import in_order
from generules.service.ehr.fhir import bundle, check_patients_are_known, patient_system_in
from generules.service.ehr.hl7 import check_ids_fit, message
from generules.service.reports.batch import (
    Entry,
    file_stem,
    folded_stem,
    list_page,
    report_page,
)
from generules.service.reports.pages import as_pdf
from generules.service.reports.sample import SampleReport, check_can_be_filed
from generules.service.subjects import CONFLICT, conflicting_ids
from generules.service.terminal import progress, warn

INDEX, INDEX_DATA = "index.html", "index.json"
MAX_INDEX_BYTES = 500_000_000  # about a million reports
_LINK, _NO_LINK = Markup(f'<a href="{INDEX}">← All samples</a>'), Markup("<!--no batch-->")
_STEP = Markup(f' <a href="{INDEX}#{{0}}={{1}}">{{0}}</a>')  # The list knows the way.
_MESSAGES = ".fhir.json", ".hl7"
_KINDS = ".html", ".pdf", *_MESSAGES


class Index(Record):
    """What a folder holds."""

    format: Literal["generules-reports"] = "generules-reports"
    format_version: Literal[1] = 1
    reports: dict[str, Entry]
    """By the stem of their files' names."""


def write_reports(
    reports: Sequence[SampleReport],
    out: Path,
    endings: Container[str] = (),
    patient_system: str | None = None,
) -> Path:
    """Write every report, and an index of all in the folder. Returns the page to open first.

    `endings` are those of the files that are wanted beside each page.
    """
    with locked(out):
        present = {p.name.removesuffix(kind) for kind in _KINDS for p in out.glob(f"*{kind}")}
        earlier = {stem: entry for stem, entry in _entries(out).items() if stem in present}
        new = list(map(Entry.of, reports))
        stems = list(_stems(new, earlier, present))
        kept = {stem: entry for stem, entry in earlier.items() if stem not in stems}
        conflicts = conflicting_ids(own.subject for own in (*kept.values(), *new))
        reports = [_held(r) if _patient_id(r) in conflicts else r for r in reports]
        entries = earlier | dict(zip(stems, map(Entry.of, reports), strict=True))
        notes = {key: _conflict(key, entries, out) for key in sorted(conflicts)}
        indexed = len(entries) > 1 or (out / INDEX).exists()
        files: dict[Path, str | bytes] = {}
        with progress("Writing the reports", len(reports)) as advance:
            for report, stem in zip(reports, stems, strict=True):
                page = out / f"{stem}.html"
                steps = (_STEP.format(way, quote(page.name)) for way in ("Previous", "Next"))
                links = _LINK + Markup().join(steps) if indexed else _NO_LINK
                files[page] = report_page(report, links)
                files |= _beside(report, page, endings, patient_system)
                advance()
        if indexed and not (out / INDEX).exists():  # A report that was alone now has a batch.
            for page in (out / f"{stem}.html" for stem in kept):
                with suppress(FileNotFoundError):
                    files[page] = page.read_bytes().replace(_NO_LINK.encode(), _LINK.encode())
        if indexed:
            linked = {quote(f"{stem}.html"): entry for stem, entry in entries.items()}
            files[out / INDEX] = list_page(linked, reports, notes=list(notes.values()))
        write_files(files | {out / INDEX_DATA: Index(reports=entries).model_dump_json()})
    warn(notes[key] for key in map(_patient_id, reports) if key in notes)
    if others := sorted(present - {*entries, "index"}):
        warn([f"{out} also holds files that its index does not list, named {listing(others)}."])
    names = {entry.sample for entry in earlier.values()}
    if twins := [s for s in stems if s not in earlier and entries[s].sample in names]:
        warn(
            [
                "The folder has reports of other values, patients or models under the same sample "
                f"names. They are kept, and the new ones are named {listing(twins)}."
            ]
        )
    checks = [check_can_be_filed] if ".hl7" in endings or ".fhir.json" in endings else []
    if ".hl7" in endings:
        checks.append(check_ids_fit)
    if patient_system:
        checks.append(check_patients_are_known)
    for check in checks:
        try:
            check(reports)
        except InputError as error:
            warn([str(error)])
    return out / (f"{stems[0]}.html" if len(reports) == 1 else INDEX)


def _patient_id(report: SampleReport | Entry) -> str | None:
    return report.subject.patient_id if report.subject else None


def _held(report: SampleReport) -> SampleReport:
    warnings = in_order([CONFLICT, *report.result.warnings])
    return replace(report, result=report.result.updated(warnings=warnings))


def _conflict(patient_id: str, entries: Mapping[str, Entry], out: Path) -> str:
    """Name the reports of an id with two identities, and the messages that may have been sent."""
    stems = [stem for stem, entry in entries.items() if _patient_id(entry) == patient_id]
    messages = (stem + kind for stem in stems for kind in _MESSAGES)
    sent = listing((name for name in messages if (out / name).exists()), 200)
    return (
        f"The reports {listing(stems, 200)} have one patient id, but not one name, birth date and "
        f"sex. Messages written earlier for that id: {sent or 'none'}. Correct the table of "
        "subjects. If an earlier run's report is the wrong one, withdraw its messages, and move "
        "its files out of the folder."
    )


def _beside(
    report: SampleReport, page: Path, endings: Container[str], patient_system: str | None
) -> dict[Path, str | bytes]:
    """A sample's earlier files are renewed too, or they might lack its patient."""
    if not patient_system and (saved := page.with_suffix(".fhir.json")).is_file():
        patient_system = patient_system_in(saved.read_text("utf-8", "replace"))
    writers: dict[str, Callable[[], str | bytes]] = {".pdf": lambda: as_pdf([report_page(report)])}
    if report.can_be_filed:
        writers[".hl7"] = lambda: message(report)
        if not patient_system or _patient_id(report):
            writers[".fhir.json"] = lambda: json.dumps(bundle([report], patient_system), indent=2)
    return {
        path: write()
        for ending, write in writers.items()
        if (path := page.with_suffix(ending)).exists() or ending in endings
    }


def _stems(new: Iterable[Entry], earlier: Mapping[str, Entry], present: set[str]) -> Iterator[str]:
    """Each report takes the stem of the one that it renews, or else a free one."""
    taken, by_sample = set(map(folded_stem, present)), defaultdict(list)
    for stem, entry in earlier.items():
        by_sample[entry.sample].append(stem)
    for entry in new:
        namesakes, base = by_sample[entry.sample], file_stem(entry.sample)
        if renewed := [stem for stem in namesakes if earlier[stem].is_renewed_by(entry)]:
            namesakes.remove(stem := renewed[0])
        else:
            copies = (base if copy == 1 else f"{base}-{copy}" for copy in count(1))
            taken.add(folded_stem(stem := next(s for s in copies if folded_stem(s) not in taken)))
        yield stem


def _entries(folder: Path) -> dict[str, Entry]:
    if (path := folder / INDEX_DATA).exists():
        document = documents.read_document(path, MAX_INDEX_BYTES)
        return documents.loaded(Index, document, str(path)).reports
    entries = {}
    for page in sorted(folder.glob("*.html")):
        with suppress(OSError, ValueError):
            entry = migrated_index_entry(page.read_text(encoding="utf-8"))
            entries[page.stem] = Entry.model_validate(entry)
    return entries
