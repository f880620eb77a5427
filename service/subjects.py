"""A sample's patient, specimen and order. No message made here quotes an identity."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from generules.rules.arrays import Floats
from generules.rules.errors import InputError, listing, quoted
from generules.rules.format.schema import Record, ResultWarning
from generules.rules.vocabulary import is_missing, plain
from generules.service.readers.dates import Dates
from generules.service.readers.records import text_rows
from generules.service.readers.rows import Row, sheet_names
from generules.service.readers.source import Source

MAX_LENGTH = 150  # characters, so that they all fit a page's footer and HL7's fields
CONFLICT = ResultWarning(
    code="patient_conflict",
    message="Another sample has this patient id, with another name, birth date or sex. Check both.",
)
NO_PATIENT = ResultWarning(code="no_patient", message="No patient is named for this sample.")
_Entry = Annotated[str, Field(max_length=MAX_LENGTH)] | None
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
    "patient_id": rf"patient{_ID}|mrn|medicalrecordnumber",
    "patient_name": r"patient(s|full)?name",
    "birth_date": r"birthdate|dateofbirth|dob|born",
    "sex": r"sex|gender",
    "specimen_id": rf"(specimen|accession){_ID}",
    "collected": r"(date)?collected(on|at|date)?|collectiondate|dateofcollection",
    "order_id": rf"order{_ID}",
    "requester": r"request(er|or|edby)",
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
    return "" if is_missing(text) and not is_name else text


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
    """For each sample of a batch, with NaN where none is given."""
    return np.array(
        [subject.tumour_content if subject else None for subject in subjects or [None]], float
    )


def warnings_about(subjects: Sequence[Subject | None]) -> list[list[ResultWarning]]:
    """For each sample of a batch. None stands for one that was not meant to have a subject."""
    entries = {
        (subject.patient_id, k, plain(text))
        for subject in subjects
        if subject and subject.patient_id
        for k, text in enumerate(subject.patient)
        if text
    }
    shared = {key for (key, _), n in Counter(entry[:2] for entry in entries).items() if n > 1}

    def about(subject: Subject) -> list[ResultWarning]:
        if subject.patient_id in shared:
            return [CONFLICT]
        return [] if any(subject.patient) else [NO_PATIENT]

    return [about(subject) if subject else [] for subject in subjects]


def read_subjects(source: Source, samples: Sequence[str]) -> tuple[list[Subject], list[str]]:
    """Each sample's subject, which is empty if it has no row, and what the table has unused."""
    rows, warnings = _rows(source)
    present, known = set(samples), dict[str, Subject]()
    # Only letter case is forgiven, since a looser match could name the wrong patient.
    spellings = Counter(sample.casefold() for sample in present)
    by_case = {name.casefold(): name for name in present if spellings[name.casefold()] == 1}
    with source.blamed():
        subjects = subjects_of(rows, alike=True)
    for (typed, _), subject in zip(rows, subjects, strict=True):
        name = by_case.get(typed.casefold(), typed)
        old, new = (
            entry.model_dump(exclude_none=True) for entry in (known.get(name, subject), subject)
        )
        if clashes := [key for key in old if new.get(key, old[key]) != old[key]]:
            raise source.error(
                f"two rows for the sample {quoted(name)} disagree on {listing(clashes)}. Keep one."
            )
        known[name] = Subject(**old | new)
    by_sample = []
    for sample in samples:
        listed, twin = known.get(sample), f"{sample} (2)"
        if listed and twin in present and twin not in known:
            warnings.append(f"Two samples are named {quoted(sample)}, so neither gets its row.")
            listed = None
        by_sample.append(listed or Subject())
    return by_sample, warnings


def _rows(source: Source) -> tuple[list[tuple[str, dict[str, str]]], list[str]]:
    rows = text_rows(source, "\t;,|", as_shown=True)
    header = next(
        (row for row in rows if "sample" in _keys(row) and len(set(_keys(row)) - {None}) > 1), None
    )
    if header is None:
        raise source.error(
            f"it needs a header with 'sample', and any of {listing(Subject.model_fields, 9)}."
        )
    keys, entries = _keys(header), []
    if twice := [key for key, n in Counter(keys).items() if key and n > 1]:
        raise source.error(f"two columns stand for {listing(twice)}. Keep one.", header.line)
    width = max(k for k, cell in enumerate(header.cells, start=1) if cell)
    is_text = not sheet_names(source)
    for row in rows:
        if row.line <= header.line or row.cells == header.cells or sum(map(bool, row.cells)) < 2:
            continue
        # In text even an empty extra cell shows a shift. A sheet's rows have such cells anyway.
        if any(row.cells[width:]) or (is_text and len(row.cells) > len(keys)):
            raise source.error(
                "the row has more cells than the header. Put a name that holds the separator in "
                "quotation marks.",
                row.line,
            )
        cells = {key: cell for key, cell in zip(keys, row.cells, strict=False) if key}
        if not (name := cells.pop("sample", "")):
            raise source.error("the row names no sample.", row.line)
        entries.append((name, cells))
    unused = [cell for cell, key in zip(header.cells, keys, strict=True) if cell and not key]
    warnings = [f"{source.name}: these columns are not used: {listing(unused)}."] if unused else []
    return entries, warnings


def _keys(row: Row) -> list[str | None]:
    return [
        next((key for key, words in _HEADINGS.items() if re.fullmatch(words, plain(cell))), None)
        for cell in row.cells
    ]
