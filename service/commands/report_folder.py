"""Writing a batch's reports into a folder, which may hold those of earlier batches."""

import json
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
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
from generules.rules.format.schema import Record, ResultWarning
from generules.rules.format.writing import locked, write_files
from generules.rules.text.warnings import in_order
from generules.service.commands import corrections
from generules.service.ehr.fhir import bundle, check_patients_are_known, patient_system_in
from generules.service.ehr.hl7 import check_ids_fit, message
from generules.service.reports.batch import Entry, file_stem, folded_stem, list_page, report_page
from generules.service.reports.pages import as_pdf
from generules.service.reports.runs import Run, Trends
from generules.service.reports.sample import SampleReport, check_can_be_filed, model_title
from generules.service.subjects import CONFLICT, Subject, conflicting_ids
from generules.service.terminal import progress, warn

INDEX, INDEX_DATA = "index.html", "index.json"
MAX_INDEX_BYTES = 500_000_000  # about a million reports
_LINK, _NO_LINK = Markup(f'<a href="{INDEX}">← All samples</a>'), Markup("<!--no batch-->")
_STEP = Markup(f' <a href="{INDEX}#{{0}}={{1}}">{{0}}</a>')  # The index's script redirects.
_REPLACED = Markup(' <a href="{0}">The report that this supersedes</a>')
_MESSAGES = ".fhir.json", ".hl7"
_KINDS = ".html", ".pdf", *_MESSAGES


class Index(Record):
    """What a folder holds."""

    format: Literal["generules-reports"] = "generules-reports"
    format_version: Literal[1, 2] = 2
    reports: dict[str, Entry]
    """By the stem of their files' names."""
    runs: list[Run] = []
    """They stay when their reports are moved out. Version 1 had none."""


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
        index = _index(out)
        # A superseded report and its correction link to each other, so neither's stem is freed.
        earlier = {s: e for s, e in index.reports.items() if present & {s, e.superseded_by}}
        if not (batch := _by_stem(reports, earlier, present)):
            return out / INDEX
        superseded = corrections.superseded_by({s: Entry.of(batch[s]) for s in batch}, earlier)
        marked = {s: earlier[s].updated(superseded_by=by) for s, by in superseded.items()}
        entries = earlier | marked
        subjects = {s: e.details for s, e in entries.items() if not e.superseded_by}
        subjects |= {stem: report.subject for stem, report in batch.items()}
        conflicts = conflicting_ids(subjects.values())
        replaced = corrections.stems_by(entries, "superseded_by")
        run_of, runs = _runs(batch, earlier, index.runs)
        for stem, report in batch.items():
            old = next((earlier[s] for s in (stem, *replaced[stem]) if s in earlier), None)
            batch[stem] = report = _in_folder(report, old, conflicts)
            entry = Entry.of(report)
            # A report that is held back now may have had messages before.
            key = entry.key or (earlier[stem].key if stem in earlier else "")
            entries[stem] = entry.updated(run=run_of[stem], key=key)
        notes = {key: _conflict(key, subjects, out) for key in sorted(conflicts)}
        reports, trends = list(batch.values()), Trends(runs)
        indexed = len(entries) > 1 or (out / INDEX).exists()

        files = _earlier_files(out, entries, earlier.keys() - batch.keys(), superseded)
        with progress("Writing the reports", len(batch)) as advance:
            for stem, run in run_of.items():
                report = _warned(batch[stem], trends.of_results(run))
                page, olds = out / f"{stem}.html", [out / f"{s}.html" for s in replaced[stem]]
                files[page] = report_page(report, _links(page, olds) if indexed else _NO_LINK)
                files |= _beside(report, page, olds, endings, patient_system)
                advance()
        if indexed:
            linked = {quote(f"{stem}.html"): entry for stem, entry in entries.items()}
            flagged = trends.warnings(sorted({*run_of.values(), len(runs)}))
            files[out / INDEX] = list_page(linked, reports, [*flagged, *notes.values()], trends)
        write_files(files | {out / INDEX_DATA: Index(reports=entries, runs=runs).model_dump_json()})
    warn(trends.warnings(sorted(set(run_of.values()))))
    warn(corrections.advice({stem: entries[stem] for stem in batch}, earlier, entries))
    patients = {report.subject.patient_id for report in reports}
    warn(note for patient, note in notes.items() if patient in patients)
    if others := sorted(present - {*entries, "index"}):
        warn([f"{out} also holds files that its index does not list, named {listing(others)}."])
    names = {entry.sample for entry in earlier.values() if not entry.details.control}
    added = (stem for stem in batch if stem not in earlier and not replaced[stem])
    if twins := listing(stem for stem in added if entries[stem].sample in names):
        warn([f"Earlier reports have the same sample names, so the new ones are named {twins}."])
    _warn_of_unfiled(reports, endings, patient_system)
    return out / (f"{next(iter(batch))}.html" if len(batch) == 1 else INDEX)


def _in_folder(
    report: SampleReport, old: Entry | None, conflicts: Container[object]
) -> SampleReport:
    """Add what only the folder knows. `old` is the entry that the report renews or supersedes."""
    # A block keeps its number at the receiver, even if it now comes without the specimen's others.
    if old and old.specimen == Entry.of(report).specimen:
        is_renewed = old.digest == report.digest
        report = replace(report, block=old.block if is_renewed else report.block or old.block)
    return _warned(report, [CONFLICT] if report.subject.patient_id in conflicts else [])


def _warned(report: SampleReport, more: Sequence[ResultWarning]) -> SampleReport:
    warnings = in_order([*more, *report.result.warnings])
    return replace(report, result=report.result.updated(warnings=warnings))


def _warn_of_unfiled(
    reports: Sequence[SampleReport], endings: Container[str], patient_system: str | None
) -> None:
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


def _links(page: Path, replaced: Iterable[Path] = ()) -> Markup:
    steps = (_STEP.format(way, quote(page.name)) for way in ("Previous", "Next"))
    return _LINK + Markup().join([*steps, *(_REPLACED.format(quote(p.name)) for p in replaced)])


def _earlier_files(
    out: Path, entries: Mapping[str, Entry], kept: Iterable[str], superseded: Mapping[str, str]
) -> dict[Path, str | bytes | None]:
    """Mark and archive the superseded reports, and link a report that was alone to the index."""
    files: dict[Path, str | bytes | None] = {}
    for stem in superseded if (out / INDEX).exists() else kept:
        with suppress(FileNotFoundError):
            page = out / f"{stem}.html"
            saved = page.read_bytes().replace(_NO_LINK.encode(), _links(page).encode())
            by = superseded.get(stem)
            files[page] = corrections.marked(saved, entries[stem], entries[by], by) if by else saved
    for stem in superseded:
        beside = (out / (stem + ending) for ending in (".pdf", *_MESSAGES))
        files |= corrections.archived(beside, out / (stem + corrections.ARCHIVE))
    return files


def _runs(
    batch: Mapping[str, SampleReport], earlier: Mapping[str, Entry], runs: Sequence[Run]
) -> tuple[dict[str, int], list[Run]]:
    """Return the number of each report's run, and all the folder's runs.

    A measurement that the folder has seen stays in its run, so that no chart counts it twice.
    A control or a blank well goes with the newest samples of its file, or else of the batch.
    """
    seen = {(entry.model, entry.digest): entry.run for entry in earlier.values()}
    new = len(runs) + 1
    run_of = {s: seen.get((model_title(r.model), r.digest)) or new for s, r in batch.items()}
    samples = (s for s, report in batch.items() if not (report.subject.control or report.is_blank))
    by_file = {batch[s].file_name: run_of[s] for s in sorted(samples, key=run_of.__getitem__)}
    members, runs = defaultdict(list), list(runs)
    for stem, report in batch.items():
        if report.subject.control or report.is_blank:
            run_of[stem] = by_file.get(report.file_name) or max(by_file.values() or run_of.values())
        members[run_of[stem]].append(report)
    for number, reports in members.items():
        run = Run.of(reports)
        if number == new:
            runs.append(run)
        elif run.size >= (old := runs[number - 1]).size and len(run.controls) >= len(old.controls):
            runs[number - 1] = run.updated(date=old.date)  # Its table may name the controls now.
    return run_of, runs


def _conflict(patient_id: str, subjects: Mapping[str, Subject], out: Path) -> str:
    """Name the reports of an id with two identities, and the messages that may have been sent."""
    stems = [stem for stem, subject in subjects.items() if subject.patient_id == patient_id]
    messages = (stem + kind for stem in stems for kind in _MESSAGES)
    sent = listing((name for name in messages if (out / name).exists()), 200)
    return (
        f"The reports {listing(stems, 200)} have one patient id, but not one name, birth date and "
        f"sex. Messages written earlier for that id: {sent or 'none'}. Correct the table of "
        "subjects. If an earlier run's report is the wrong one, write it again with the right "
        "patient and a 'correction'."
    )


def _beside(
    report: SampleReport,
    page: Path,
    replaced: Sequence[Path],
    endings: Container[str],
    patient_system: str | None,
) -> dict[Path, str | bytes]:
    """Write its PDF and messages: those wanted, and those that it or a superseded report had."""
    pages = [page, *replaced]
    for saved in (own.with_suffix(".fhir.json") for own in pages):
        if not patient_system and saved.is_file():
            patient_system = patient_system_in(saved.read_text("utf-8", "replace"))
    writers: dict[str, Callable[[], str | bytes]] = {".pdf": lambda: as_pdf([report_page(report)])}
    if report.can_be_filed:
        writers[".hl7"] = lambda: message(report)
        if not patient_system or report.subject.patient_id:
            writers[".fhir.json"] = lambda: json.dumps(bundle([report], patient_system), indent=2)
    return {
        page.with_suffix(ending): write()
        for ending, write in writers.items()
        if ending in endings or any(own.with_suffix(ending).exists() for own in pages)
    }


def _by_stem(
    reports: Iterable[SampleReport], earlier: Mapping[str, Entry], present: set[str]
) -> dict[str, SampleReport]:
    """Each report takes the stem of the one that it renews, or else a free one.

    One that has been superseded is left out, so that an old command cannot bring it back.
    """
    linked = (entry.superseded_by for entry in earlier.values() if entry.superseded_by)
    taken = set(map(folded_stem, [*present, *earlier, *linked]))
    by_digest = corrections.stems_by(earlier, "digest")
    batch, outdated = dict[str, SampleReport](), []
    for report in reports:
        new = Entry.of(report)
        same = [stem for stem in by_digest[new.digest] if stem not in batch]
        same.sort(key=lambda stem: earlier[stem].sample != new.sample)
        same.sort(key=lambda stem: earlier[stem].specimen != new.specimen)
        renewed = next((s for s in same if corrections.renews(new, earlier[s])), None)
        stands = renewed and earlier[renewed].specimen == new.specimen
        if not stands and any(corrections.revives(new, earlier[s]) for s in same):
            outdated.append(new.sample)
        elif renewed:
            # A correction that is written again without its reason stays a correction.
            kept = earlier[renewed].details.correction if stands else None
            reason = new.details.correction or kept
            batch[renewed] = replace(report, subject=new.details.updated(correction=reason))
        else:
            base = file_stem(new.sample)
            copies = (base if copy == 1 else f"{base}-{copy}" for copy in count(1))
            taken.add(folded_stem(stem := next(s for s in copies if folded_stem(s) not in taken)))
            batch[stem] = report
    if outdated:
        text = f"These results of {listing(outdated, 200)} have been superseded, so they are not"
        warn([f"{text} written again. To bring one back, give it a new 'correction'."])
    return batch


def _index(folder: Path) -> Index:
    if (path := folder / INDEX_DATA).exists():
        return documents.loaded(Index, documents.read_document(path, MAX_INDEX_BYTES), str(path))
    entries = {}
    for page in sorted(folder.glob("*.html")):
        with suppress(OSError, ValueError):
            entry = migrated_index_entry(page.read_text(encoding="utf-8"))
            entries[page.stem] = Entry.model_validate(entry)
    return Index(reports=entries)
