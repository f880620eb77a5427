"""Which of a folder's reports a new one supersedes, and how those are kept."""

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote
from zipfile import ZipFile

from generules.rules.errors import InputError, listing
from generules.service.reports.batch import Entry
from generules.service.reports.pages import render
from generules.service.subjects import CONFLICT

ARCHIVE = ".superseded.zip"


def superseded_by(new: Mapping[str, Entry], earlier: Mapping[str, Entry]) -> dict[str, str]:
    """For the stem of each report that is to be superseded, that of the one that replaces it."""
    by_model_and_patient, by_model_and_name = defaultdict(list), defaultdict(list)
    for stem, old in earlier.items():
        if stem not in new and old.is_a_patients and not old.superseded_by:
            by_model_and_patient[old.model, old.ids[0]].append(stem)
            by_model_and_name[old.model, old.own_name].append(stem)
    found: dict[str, str] = {}
    for stem in (stem for stem in new if stem not in earlier):
        entry = new[stem]
        rivals = by_model_and_patient[entry.model, entry.ids[0]]
        rivals = [s for s in rivals if earlier[s].is_for_specimen_of(entry)]
        # Of a specimen's several blocks, one that is measured again replaces only its namesake.
        namesakes = [s for s in rivals if earlier[s].own_name == entry.own_name]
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
    # A correction also withdraws its measurement from any other ids that it was filed under.
    for stem, entry in new.items():
        for s in by_model_and_name[entry.model, entry.own_name] if entry.details.correction else ():
            if earlier[s].digest == entry.digest:
                found.setdefault(s, stem)
    return found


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


def advice(
    superseded: Mapping[str, str], entries: Mapping[str, Entry], stems: Sequence[str]
) -> Iterator[str]:
    """What the laboratory has still to do, once the reports with these stems are written."""
    for old, new in superseded.items():
        text = f"{old}.html is superseded by {new}.html. Recall any copy that was given out."
        if entries[old].key != entries[new].key or CONFLICT in entries[new].warnings:
            text += (
                " If its HL7 or FHIR was sent, no new message will replace that: have the result "
                "withdrawn from its patient's health record by hand."
            )
        yield text
    replacing = {entry.superseded_by for entry in entries.values()}
    corrected = (stem for stem in stems if entries[stem].details.correction)
    if idle := [entries[stem].sample for stem in corrected if stem not in replacing]:
        yield (
            f"The correction of {listing(idle)} supersedes no report in this folder. If a wrong "
            "one was issued, withdraw it by hand."
        )
