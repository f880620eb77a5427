"""A sample's patient, specimen and order. No message made here quotes an identity."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from pathlib import PurePath
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from generules.rules.arrays import Floats
from generules.rules.controls import NO_CALL, failed_control
from generules.rules.errors import InputError, listing, quoted
from generules.rules.evaluation.samples import Origin, Profiles
from generules.rules.format.schema import Record, ResultWarning
from generules.rules.text.warnings import RunWarning
from generules.rules.text.wording import counted
from generules.rules.vocabulary import PATIENT_ID, PATIENT_NAME, is_missing, plain
from generules.service.readers.dates import Dates
from generules.service.readers.records import text_rows
from generules.service.readers.rows import Row, sheet_names
from generules.service.readers.source import Source, stem

MAX_LENGTH = 150  # characters, so that they all fit a page's footer and HL7's fields
CONFLICT = ResultWarning(
    code="patient_conflict",
    message="Another sample has this patient id, with another name, birth date or sex. Check both.",
)
NO_PATIENT = ResultWarning(code="no_patient", message="No patient is named for this sample.")
_WHICH_FILE = (
    "A row of the table of subjects may be for this sample or for another file's, so it is not "
    "used. Which file is each row for? Say so in a column 'file'."
)
_Entry = Annotated[str, Field(max_length=MAX_LENGTH)] | None
_PATIENT = "patient_id", "patient_name"
_SUFFIXES = "jr", "sr", "ii", "iii", "md", "phd"
_SEXES = {
    "female": ("f", "female", "w", "woman"),
    "male": ("m", "male", "man"),
    "other": ("o", "other", "x", "diverse", "intersex", "nonbinary"),
    "unknown": ("u", "unk", "unknown", "notknown", "unspecified"),
}

_ID = r"(id|identifier|no|number)"
_HEADINGS = {
    "sample": r"sample(id|name)?",
    "file": r"(file|plate)(name)?",
    "patient_id": PATIENT_ID,
    "patient_name": PATIENT_NAME,
    "birth_date": r"birthdate|dateofbirth|dob|born",
    "sex": r"sex|gender",
    "specimen_id": rf"(specimen|accession){_ID}",
    "collected": r"(date)?collected(on|at|date)?|collectiondate|dateofcollection",
    "order_id": rf"order{_ID}",
    "requester": r"request(er|or|edby)",
    "control": r"controls?|controlclass",
    "correction": r"correction(reason)?|reasonforcorrection",
    "tumour_content": r"(percent|pct)?tumou?r(cell)?(content|purity|cellularity)(percent|pct)?",
}


class Subject(Record):
    """Whose a sample is. It goes on reports, and is neither stored nor logged."""

    patient_id: _Entry = None
    patient_name: _Entry = None
    """FHIR and HL7 split it into its parts if it is written as "Family, Given"."""
    birth_date: _Entry = None
    sex: _Entry = None
    specimen_id: _Entry = None
    collected: _Entry = None
    """A date, with or without a time."""
    order_id: _Entry = None
    requester: _Entry = None
    tumour_content: Annotated[float, Field(ge=0, le=100)] | None = None
    """In percent."""
    control: _Entry = None
    """For a control: the class that it must be called as, or "none" if it must get no call."""
    correction: _Entry = None
    """Why this result replaces an earlier one."""

    @property
    def patient(self) -> tuple[str | None, ...]:
        return self.patient_id, self.patient_name, self.birth_date, self.sex

    @property
    def who(self) -> str:
        """The patient's name and id."""
        if self.patient_name and self.patient_id:
            return f"{self.patient_name} ({self.patient_id})"
        return self.patient_name or self.patient_id or ""

    @property
    def entries(self) -> dict[str, str]:
        """What is known, under the labels that a page gives it."""
        known = {
            "Patient": self.who,
            "Born": self.birth_date,
            "Sex": self.sex,
            "Specimen": self.specimen_id,
            "Collected": self.collected and self.collected.replace("T", " "),
            "Order": self.order_id,
            "Requested by": self.requester,
            "Tumour content": None if self.tumour_content is None else f"{self.tumour_content:g}%",
        }
        return {label: text for label, text in known.items() if text}


def name_parts(name: str) -> list[str]:
    """The family name and the given names, or else the whole: only a comma tells them apart."""
    parts = [part.strip() for part in name.split(",")]
    return parts if len(parts) == 2 and all(parts) and plain(parts[1]) not in _SUFFIXES else [name]


def one_line(text: str) -> str:
    return " ".join(re.sub("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", " ", text).split())


def subjects_of(
    rows: Sequence[tuple[str, Mapping[str, str | float | None]]], *, alike: bool
) -> list[Subject]:
    """From each sample's name and entries as typed. If the rows are `alike`, so are their dates."""
    typed = [{key: text for key in row if (text := _text(key, row[key]))} for _, row in rows]

    def readers(among: list[dict[str, str]]) -> dict[str, Dates]:
        return {
            key: Dates((row[key] for row in among if key in row), of_birth=key == "birth_date")
            for key in ("birth_date", "collected")
        }

    dates, subjects = readers(typed if alike else []), []
    for (sample, _), row in zip(rows, typed, strict=True):
        for key, text in row.items():
            try:
                row[key] = _read(key, text, dates)
            except InputError as error:
                raise InputError(f"{key} of the sample {quoted(sample)}: {error}") from None
        if row.get("birth_date", "") > row.get("collected", "9999"):
            raise InputError(f"the sample {quoted(sample)} was collected before its birth_date.")
        content = row.pop("tumour_content", None)
        subjects.append(Subject(**row, tumour_content=None if content is None else float(content)))
    return subjects


def _text(key: str, cell: str | float | None) -> str:
    text = one_line("" if cell is None else str(cell))
    is_name = key == "patient_name" and text.isalpha() and text.istitle()  # such as Na, or Null
    is_control = key == "control" and text.casefold() == NO_CALL
    return "" if is_missing(text) and not (is_name or is_control) else text


def _read(key: str, text: str, dates: Mapping[str, Dates]) -> str:
    if len(text) > MAX_LENGTH:
        raise InputError(f"it is longer than the limit of {MAX_LENGTH} characters.")
    if key in dates:
        return dates[key].iso(text)
    if key == "tumour_content":
        return _percent(text)
    if key == "sex":
        if sex := next((sex for sex, words in _SEXES.items() if plain(text) in words), None):
            return sex
        raise InputError(f"write one of {listing(_SEXES)}.")
    if re.fullmatch(r"\d([.,]\d+)?E\+\d+", text, re.IGNORECASE):
        raise InputError("a spreadsheet has rounded it. Export the column again, as text.")
    return text


def _percent(text: str) -> str:
    number = re.fullmatch(r"(\d{1,3}([.,]\d+)?) ?(%?)", text)
    if not number or (percent := float(number[1].replace(",", "."))) > 100:
        raise InputError(
            "write one percentage from 0 to 100, such as 40. For a range, its lower end."
        )
    if 0 < percent <= 1 and not number[3]:
        raise InputError(
            "is it a share, or a percentage? Write it as a percentage, with its % sign."
        )
    return str(percent)


def tumour_contents(subjects: Sequence[Subject | None]) -> Floats:
    """Return each sample's tumour content, with NaN where none is given.

    A control that has none counts as pure. Otherwise one that must get no call could not fail.
    """
    each = [subject or Subject() for subject in subjects or [None]]
    return np.array(
        [100 if s.control and s.tumour_content is None else s.tumour_content for s in each], float
    )


def conflicting_ids(subjects: Iterable[Subject | None]) -> set[str]:
    """The patient ids that come with more than one name, birth date or sex."""
    entries = {
        (subject.patient_id, k, plain(text))
        for subject in subjects
        if subject and subject.patient_id
        for k, text in enumerate(subject.patient)
        if text and text != "unknown"
    }
    return {key for (key, _), n in Counter(entry[:2] for entry in entries).items() if n > 1}


def with_warnings(
    batch: Sequence[Profiles],
    subjects: Sequence[Subject],
    further: Sequence[Sequence[ResultWarning]] = (),
) -> list[Profiles]:
    """Mark the controls, and give each sample its subject's warnings and any `further` ones."""
    conflicts, each, warned = conflicting_ids(subjects), zip_longest(subjects, further), []
    for table in batch:
        warnings, controls = {}, {}
        for row, (subject, more) in enumerate(islice(each, len(table.samples))):
            own = [CONFLICT] if subject.patient_id in conflicts else []
            own += [] if any(subject.patient) or subject.control else [NO_PATIENT]
            warnings[row] = [*table.warnings.get(row, ()), *own, *(more or ())]
            if subject.control:
                controls[row] = subject.control
        warned.append(replace(table, warnings=warnings, controls=controls))
    return warned


class _Row(NamedTuple):
    line: int
    file: str
    sample: str
    cells: dict[str, str]

    @property
    def plate(self) -> str:
        return self.file.casefold().replace("\\", "/")


class _Sample(NamedTuple):
    position: int
    file: int
    name: str  # in its file
    shown: str  # in the results, where it differs from every other


class _Samples:
    """A batch's samples, each known by its file and its name together.

    Only letter case is forgiven, since a looser match could name the wrong patient.
    """

    def __init__(self, origins: Sequence[Origin], shown: Sequence[str]) -> None:
        self._spellings = [_spellings(origin.file) for origin in origins]
        self._files_named = Counter(name for names in self._spellings for name in names)
        self._by_name = defaultdict[str, list[_Sample]](list)
        named = ((f, name) for f, origin in enumerate(origins) for name in origin.samples)
        self._all = [_Sample(s, file, name, shown[s]) for s, (file, name) in enumerate(named)]
        for sample in self._all:
            for key in {sample.name.casefold(), sample.shown.casefold()}:
                self._by_name[key].append(sample)
        self._like_wells = any(len({s.file for s in alike}) > 1 for alike in self._by_name.values())

    def on_plate(self, row: _Row) -> list[_Sample]:
        """The samples of the file that a row names, or all of them if it names none."""
        return [s for s in self._all if not row.plate or row.plate in self._spellings[s.file]]

    def meant(self, row: _Row, typed: set[str]) -> tuple[list[_Sample], str]:
        """The samples that a row could be for, and any doubt. `typed` has every row's sample."""
        name, file = row.sample.casefold(), row.plate
        found = [s for s in self._by_name[name] if not file or file in self._spellings[s.file]]
        found = [s for s in found if row.sample in (s.name, s.shown)] or found
        if not found:
            return [], ""
        # A numbered copy of the name could be meant too, unless it has a row of its own.
        copies = [s for s in self._by_name[f"{name} (2)"] if s.file == found[0].file]
        free = [s for s in {*found, *copies} if s.shown.casefold() == name or s.shown not in typed]
        found = free or found
        # Where files repeat names, as plates do wells, a row may be for a well that one lacks.
        says_file = self._files_named[file] == 1 or any(
            name != s.name.casefold() or name in self._spellings[s.file] for s in found
        )
        if len({s.file for s in found}) > 1 or (self._like_wells and not says_file):
            return found, _WHICH_FILE
        twins = f"Two samples are named {quoted(row.sample)}, so neither gets its row."
        return found, twins if len(found) > 1 else ""


def _spellings(file: str) -> set[str]:
    """A file's name with or without its ending, after any number of its folders."""
    *folders, name = PurePath(file.casefold()).parts or [""]
    unpacked = name.removesuffix(".gz")
    names = name, unpacked, PurePath(unpacked).stem, stem(name)
    return {PurePath(*folders[k:], n).as_posix() for k in range(len(folders) + 1) for n in names}


def read_subjects(
    source: Source, batch: Sequence[Profiles]
) -> tuple[list[Profiles], list[Subject]]:
    """The batch with what the table has to warn of, and each sample's subject or an empty one."""
    table, (rows, of_run) = PurePath(source.name).name, _rows(source)
    origins = [replace(profiles.origin, subjects=table) for profiles in batch if profiles.origin]
    shown = [name for profiles in batch for name in profiles.samples]
    samples, typed = _Samples(origins, shown), {row.sample for row in rows}
    with source.named_in_errors():
        subjects = subjects_of([(row.sample, row.cells) for row in rows], alike=True)
    known: dict[int | str, Subject] = {}  # by its sample's position, or else by its row's label
    own_warnings, unmatched = defaultdict(list), []
    for row, subject in zip(rows, subjects, strict=True):
        found, doubt = samples.meant(row, typed)
        label = "/".join(filter(None, [row.file, row.sample])) or f"line {row.line}"
        if not found:
            unmatched.append(label)
            for sample in samples.on_plate(row) if subject.control else ():
                own_warnings[sample.position].append(_absent_control(label))
        if doubt and subject.control:  # A control's row serves every plate that has such a sample.
            subject = Subject(control=subject.control, tumour_content=subject.tumour_content)
        elif doubt:
            warning = ResultWarning(code="subjects_table", message=doubt)
            for sample in found:
                own_warnings[sample.position].append(warning)
            found = []
        for key, name in [(s.position, s.shown) for s in found] or [(label, label)]:
            with source.named_in_errors():
                known[key] = _merged(known.get(key, subject), subject, name)
    if unmatched:
        text = f"The table of subjects has {counted(len(unmatched), 'row')} with no sample"
        in_full = f"{text}, so this run has no result for {listing(unmatched, 200)}."
        of_run.append(RunWarning(code="subjects_table", message=f"{text}.", in_full=in_full))
    batch = [replace(own, origin=origin) for own, origin in zip(batch, origins, strict=True)]
    whose = [known.get(s, Subject()) for s in range(len(shown))]
    further = [own_warnings[s] + of_run for s in range(len(shown))]
    return with_warnings(batch, whose, further), whose


def _merged(first: Subject, second: Subject, sample: str) -> Subject:
    old, new = (subject.model_dump(exclude_none=True) for subject in (first, second))
    if clashes := [field for field in old if new.get(field, old[field]) != old[field]]:
        raise InputError(
            f"two rows for the sample {quoted(sample)} disagree on {listing(clashes)}. Keep "
            "one, or name each row's file in a column 'file'."
        )
    return Subject(**old | new)


def _absent_control(name: str) -> ResultWarning:
    """A control that was not run has not passed."""
    return failed_control(
        f"The table of subjects has the control {quoted(name)}, but no sample has that name. "
        "Correct its name or, if it is another plate's, name each row's file in a column 'file'."
    )


def _rows(source: Source) -> tuple[list[_Row], list[ResultWarning]]:
    rows = text_rows(source, "\t;,|", as_shown=True)
    header = next(
        (row for row in rows if "sample" in _keys(row) and len(set(_keys(row)) - {None}) > 1), None
    )
    if header is None:
        raise source.error(
            f"it needs a header with 'sample', and any of {listing(Subject.model_fields, 20)}."
        )
    keys, entries = _keys(header), []
    if twice := [key for key, n in Counter(keys).items() if key and n > 1]:
        raise source.error(f"two columns stand for {listing(twice)}. Keep one.", header.line)
    width = max(k for k, cell in enumerate(header.cells, start=1) if cell)
    is_text = not sheet_names(source)
    for row in rows:
        cells = {key: cell for key, cell in zip(keys, row.cells, strict=False) if key and cell}
        alone = sum(map(bool, row.cells)) < 2
        is_note = alone and (row.is_comment or cells.keys().isdisjoint(_PATIENT))
        if row.line <= header.line or row.cells == header.cells or is_note:
            continue
        # In text even an empty extra cell shows a shift. A sheet's rows have such cells anyway.
        if any(row.cells[width:]) or (is_text and len(row.cells) > len(keys)):
            raise source.error(
                "the row has more cells than the header. Put a name that holds the separator in "
                "quotation marks.",
                row.line,
            )
        if "sample" not in cells and not alone:
            raise source.error("the row names no sample.", row.line)
        entries.append(_Row(row.line, cells.pop("file", ""), cells.pop("sample", ""), cells))
    blank = [entry.line for entry in entries if entry.sample and not entry.file]
    if blank and any(entry.file for entry in entries):  # as where a sheet's cells are merged
        raise source.error("the row names no file, though others do. Fill it in.", blank[0])
    unused = [cell for cell, key in zip(header.cells, keys, strict=True) if cell and not key]
    text = f"These columns of the table of subjects are not used: {listing(unused)}."
    return entries, [ResultWarning(code="subjects_table", message=text)] if unused else []


def _keys(row: Row) -> list[str | None]:
    return [
        next((key for key, words in _HEADINGS.items() if re.fullmatch(words, plain(cell))), None)
        for cell in row.cells
    ]
