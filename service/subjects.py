"""A sample's patient, specimen and order. No message made here quotes an identity."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from typing import Annotated

import numpy as np
from pydantic import Field

from generules.rules.arrays import Floats
from generules.rules.controls import NO_CALL
from generules.rules.errors import InputError, listing, quoted
from generules.rules.evaluation.samples import Profiles
from generules.rules.format.schema import Record, ResultWarning
from generules.rules.vocabulary import is_missing, plain
from generules.service.readers.dates import Dates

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
    # A column that is filled down with "no" gives no reason, and must not replace a result.
    is_denial = key == "correction" and text.casefold() in ("no", "false", "0", "n")
    return "" if (is_missing(text) or is_denial) and not (is_name or is_control) else text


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


def tumour_contents(subjects: Sequence[Subject]) -> Floats:
    """Return each sample's tumour content, with NaN where none is given.

    A control that has none counts as pure. Otherwise one that must get no call could not fail.
    """
    each = subjects or [Subject()]
    return np.array(
        [100 if s.control and s.tumour_content is None else s.tumour_content for s in each], float
    )


def conflicting_ids(subjects: Iterable[Subject]) -> set[str]:
    """The patient ids that come with more than one name, birth date or sex."""
    entries = {
        (subject.patient_id, k, plain(text))
        for subject in subjects
        if subject.patient_id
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
