"""What a new report does to a folder's earlier ones, which are all known by their files' stems.

It renews a report on the same measurement if it takes nothing away from that. Otherwise it gets
files of its own. It then supersedes any report on its specimen, for which it needs a correction.
A correction also supersedes any report on its measurement, since that names someone else.
"""

import io
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from operator import attrgetter
from pathlib import Path
from urllib.parse import quote
from zipfile import ZipFile

from generules.rules.errors import InputError, listing
from generules.service.reports.batch import Entry
from generules.service.reports.pages import render
from generules.service.subjects import CONFLICT

Entries = Mapping[str, Entry]

ARCHIVE = ".superseded.zip"


def stems_by(entries: Entries, field: str) -> defaultdict[Hashable, list[str]]:
    stems = defaultdict[Hashable, list[str]](list)
    for stem, entry in entries.items():
        stems[attrgetter(field)(entry)].append(stem)
    return stems


def renews(new: Entry, old: Entry) -> bool:
    """Whether a report with the same digest may be overwritten, because no result is lost."""
    same_source = (old.measurement, old.file) == (new.measurement, new.file)
    if old.superseded_by or not (same_source or (old.specimen and old.specimen == new.specimen)):
        return False
    if _was_never_filed(old) and new.patient and not new.details.correction:
        return True  # The table of subjects has been put right.
    if old.specimen and (old.status != new.status or not new.specimen):
        return False
    changed = _changed(old, new) - ({"control"} if new.details.control else set())
    return not changed and (old.subject is not None or old.patient in ("", new.patient))


def revives(new: Entry, old: Entry) -> bool:
    """Whether it repeats a superseded report that has the same digest, with no new reason."""
    same_sample = old.measurement == new.measurement or old.specimen == new.specimen
    return (
        bool(old.superseded_by and new.specimen and same_sample)
        and (old.model, old.patient_key) == (new.model, new.patient_key)
        and not _changed(old, new) & _changed(new, old)
        and new.details.correction in (None, old.details.correction)
    )


def _changed(old: Entry, new: Entry) -> set[str]:
    """The details of the old report's subject that the new one lacks or contradicts."""
    known = old.details.model_dump(exclude={"correction"}, exclude_none=True)
    return {field for field, value in known.items() if getattr(new.details, field) != value}


def _was_never_filed(entry: Entry) -> bool:
    return CONFLICT in entry.warnings and not entry.key


def _standing(entries: Entries) -> Entries:
    """The reports on specimens that are not superseded."""
    return {stem: own for stem, own in entries.items() if own.specimen and not own.superseded_by}


def superseded_by(new: Entries, earlier: Entries) -> dict[str, str]:
    """For the stem of each report that is to be superseded, that of the one that replaces it."""
    standing = _standing(earlier)
    others = {stem: entry for stem, entry in standing.items() if stem not in new}
    by_specimen, by_measurement = stems_by(others, "specimen"), stems_by(others, "measurement")
    found: dict[str, str] = {}
    for stem, entry in new.items():
        if stem not in standing or standing[stem].specimen != entry.specimen:
            rivals = by_specimen[entry.specimen]
            # Of a specimen's several blocks, one that is measured again replaces only its namesake.
            namesakes = [s for s in rivals if earlier[s].name_in_file == entry.name_in_file]
            found |= {s: stem for s in namesakes or rivals if namesakes or s not in found}
    if unexplained := {old: by for old, by in found.items() if not new[by].details.correction}:
        samples = dict.fromkeys(new[stem].sample for stem in unexplained.values())
        raise InputError(
            "Nothing was written. The folder holds a different report on the same patient, "
            f"specimen, order and model for {listing(samples, 200)}: see "
            f"{listing(f'{stem}.html' for stem in unexplained)}. To replace it, give the reason in "
            "a column 'correction' of the table of subjects. If the specimen is another, correct "
            "its ids."
        )
    corrected = (stem for stem in new if new[stem].details.correction)
    return {s: stem for stem in corrected for s in by_measurement[new[stem].measurement]} | found


def marked(page: bytes, old: Entry, new: Entry, stem: str) -> bytes:
    """Say that a saved page is superseded: at its top, in its answer and on each printed sheet."""
    notice = render("superseded.html", old=old, new=new, link=quote(f"{stem}.html"))
    for place in (b"<title>", b'data-whose="', b'<p class="headline">'):
        page = page.replace(place, place + b"SUPERSEDED: ", 1)
    return page.replace(b"<main>", b"<main>" + notice.encode(), 1)


def archived(paths: Iterable[Path], archive: Path) -> dict[Path, bytes | None]:
    """Move files into a zip file, where nothing that looks for messages or PDFs will find them."""
    if not (present := [path for path in paths if path.is_file()]):
        return {}
    with ZipFile(data := io.BytesIO(), "w") as zipped:
        for path in present:
            zipped.writestr(f"SUPERSEDED-{path.name}", path.read_bytes())
    return {archive: data.getvalue()} | dict.fromkeys(present)


def advice(new: Entries, earlier: Entries, entries: Entries) -> Iterator[str]:
    """What the laboratory has still to do. `entries` are the folder's, with the `new` ones."""
    for stem, old in earlier.items():
        if old.superseded_by or not (by := stem if stem in new else entries[stem].superseded_by):
            continue
        if by != stem:
            yield f"{stem}.html is superseded by {by}.html. Recall any copy that was given out."
        if old.patient and not (_was_never_filed(old) or (old.key and old.key == new[by].key)):
            yield (
                f"If HL7 or FHIR was sent for {stem}.html before, no new message will replace "
                "that: have the result withdrawn from its patient's health record by hand."
            )
    replacing = stems_by(entries, "superseded_by")
    if idle := [e.sample for s, e in new.items() if e.details.correction and s not in replacing]:
        yield (
            f"The correction of {listing(idle)} supersedes no report in this folder. To withdraw "
            "a wrong report, write its run again, with a 'correction' and no ids in its row."
        )
    standing = _standing(entries)
    by_measurement, by_id = (stems_by(standing, f) for f in ("measurement", "details.specimen_id"))
    same = (s for stem in new for s in by_measurement[new[stem].measurement] if s not in new)
    if doubled := listing((f"{stem}.html" for stem in same), 200):
        yield (
            f"The folder has the same values under other ids, in {doubled}, and both reports "
            "stand. If the earlier ids are wrong, give the sample a 'correction'."
        )
    for stems in (by_id[key] for key in stems_by(new, "details.specimen_id") if key):
        if len({standing[stem].details.patient_id for stem in stems} - {None}) > 1:
            yield f"The reports {listing(stems)} have one specimen id, but not one patient id."
