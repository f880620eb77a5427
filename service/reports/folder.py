"""Writing a batch's reports into a folder, which may hold those of earlier batches."""

import html
import json
import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from unicodedata import normalize
from urllib.parse import quote

from markupsafe import Markup
from pydantic import ValidationError

from generules.rules.errors import listing
from generules.rules.format.writing import write_files
from generules.service.chart.fhir import bundle
from generules.service.chart.hl7 import message
from generules.service.reports.batch import Entry, list_page, report_page
from generules.service.reports.pdf import as_pdf
from generules.service.reports.sample import SampleReport
from generules.service.terminal import progress, warn

INDEX = "index.html"
_LINK, _NO_LINK = Markup(f'<a href="{INDEX}">← All samples</a>'), Markup("<!--no batch-->")
_BESIDE: dict[str, Callable[[SampleReport], str | bytes]] = {
    ".pdf": lambda report: as_pdf([report_page(report)]),
    ".fhir.json": lambda report: json.dumps(bundle([report]), indent=2),
    ".hl7": message,
}
_KINDS = ".html", *_BESIDE
_WINDOWS_PORTS = [f"{device}{n}" for device in ("com", "lpt") for n in range(10)]
_RESERVED = ["index", "con", "prn", "aux", "nul", *_WINDOWS_PORTS]
_HEAD_BYTES = 200_000  # of a report, far more than its title and its entry take
_TITLE = re.compile(r"<title>Report on (.*?)</title>", re.DOTALL)
_ENTRY = re.compile(r'<meta name="generules-entry" content="([^"]*)">')

Owner = tuple[str, str]  # a sample's name, and whatever else it is known by


@dataclass(frozen=True)
class Saved:
    """What a folder holds under one stem."""

    owner: Owner | None  # None if it is no report
    entry: Entry | None  # None if it is a report of an earlier release

    def yields_to(self, batch: Mapping[Owner, Entry]) -> bool:
        """Another patient and other values under the same name are another sample."""
        old, new = self.entry, self.owner and batch.get(self.owner)
        if not (old and new and old.patient and new.patient):
            return True
        return old.patient == new.patient or old.digest == new.digest


def write_reports(reports: Sequence[SampleReport], out: Path, endings: Container[str] = ()) -> Path:
    """Write every report, and an index of all in the folder. Returns the page to open first.

    `endings` are those of the files that are wanted beside each page.
    """
    saved, new = _saved(out), {entry.owner: entry for entry in map(Entry.of, reports)}
    owners = {stem: own.owner if own.yields_to(new) else None for stem, own in saved.items()}
    stems = file_stems(new, owners)
    earlier = {stem: own.entry for stem, own in saved.items() if own.entry}
    entries = earlier | dict(zip(stems, new.values(), strict=True))
    indexed = len(entries) > 1 or (out / INDEX).exists()
    files: dict[Path, str | bytes] = {}
    with progress("Writing the reports", len(reports)) as advance:
        for report, stem in zip(reports, stems, strict=True):
            files[out / f"{stem}.html"] = report_page(report, _LINK if indexed else _NO_LINK)
            for ending, written in _BESIDE.items():
                # A sample's other files are renewed too, or they would keep its old result.
                if ending in endings or (out / f"{stem}{ending}").exists():
                    files[out / f"{stem}{ending}"] = written(report)
            advance()
    if indexed and not (out / INDEX).exists():  # A report that was alone now has a batch.
        for page in (out / f"{stem}.html" for stem in earlier if stem not in stems):
            files[page] = page.read_bytes().replace(_NO_LINK.encode(), _LINK.encode())
    if indexed:
        linked = {quote(f"{stem}.html"): entry for stem, entry in entries.items()}
        files[out / INDEX] = list_page(linked, reports)
    write_files(files)
    if others := [stem for stem in saved if stem not in entries]:
        warn([f"{out} also holds files that its index does not list, named {listing(others)}."])
    if changed := [e.sample for stem, e in earlier.items() if _differs(e, entries[stem])]:
        names = listing(changed)
        warn([f"The result, patient or values differ, so reports were replaced for {names}."])
    return out / (f"{stems[0]}.html" if len(reports) == 1 else INDEX)


def file_stems(samples: Iterable[Owner], owners: Mapping[str, Owner | None]) -> list[str]:
    """Give each sample the stem that it has among the `owners`, or else a safe one that is free."""
    own = {name: stem for stem, name in reversed(list(owners.items()))}
    taken, stems = {*_RESERVED, *map(_folded, owners)}, []
    for sample in samples:
        safe = re.sub(r"[^\w-]+", "_", normalize("NFC", sample[0])).strip("_-")
        base = safe.encode()[:80].decode(errors="ignore") or "sample"
        copies = (base if copy == 1 else f"{base}-{copy}" for copy in count(1))
        stems.append(own.pop(sample, "") or next(s for s in copies if _folded(s) not in taken))
        taken.add(_folded(stems[-1]))
    return stems


def _folded(stem: str) -> str:
    """Some file systems tell neither case nor the forms of an accent apart."""
    return normalize("NFKC", stem).casefold()


def _differs(old: Entry, new: Entry) -> bool:
    return (old.result, old.digest) != (new.result, new.digest) or old.patient not in (
        "",
        new.patient,
    )


def _saved(folder: Path) -> dict[str, Saved]:
    named = (p.name.removesuffix(kind) for kind in _KINDS for p in folder.glob(f"*{kind}"))
    return {stem: _read(folder / f"{stem}.html") for stem in sorted({*named} - {"index"})}


def _read(page: Path) -> Saved:
    try:
        with page.open("rb") as file:
            head = file.read(_HEAD_BYTES).decode(errors="replace")
        if found := _ENTRY.search(head):
            entry = Entry.model_validate_json(html.unescape(found[1]))
            return Saved(entry.owner, entry)
    except (OSError, ValidationError):
        return Saved(None, None)
    title = _TITLE.search(head)
    return Saved((html.unescape(title[1]), "") if title else None, None)
