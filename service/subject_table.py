"""Reading the table of subjects, and giving each of its rows to the right sample."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

from generules.rules.controls import NO_CALL, failed_control
from generules.rules.errors import InputError, listing, quoted
from generules.rules.evaluation.samples import Origin, Profiles
from generules.rules.format.schema import ResultWarning
from generules.rules.text.warnings import RunWarning
from generules.rules.text.wording import counted
from generules.rules.vocabulary import PATIENT_ID, PATIENT_NAME, plain
from generules.service.readers.records import text_rows
from generules.service.readers.rows import Row, sheet_names
from generules.service.readers.source import Source, stem
from generules.service.subjects import Subject, subjects_of, with_warnings

_WHICH_FILE = (
    "A row of the table of subjects may be for this sample or for another file's, so it is not "
    "used. Which file is each row for? Say so in a column 'file'."
)
_PATIENT = "patient_id", "patient_name"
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
        self._blanks = [set(map(str.casefold, origin.blanks)) for origin in origins]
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

    def beside_blank(self, row: _Row) -> list[_Sample]:
        """The samples of the files in which a row's sample is there, but has no profile."""
        return [s for s in self.on_plate(row) if row.sample.casefold() in self._blanks[s.file]]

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
        blanks = samples.beside_blank(row) if (subject.control or "").casefold() == NO_CALL else []
        for sample in blanks:
            own_warnings[sample.position].append(_blank_control(row.sample))
        if not (found or blanks):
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
        shown_as: dict[int | str, str] = {sample.position: sample.shown for sample in found}
        for key, name in (shown_as or {label: label}).items():
            with source.named_in_errors():
                known[key] = _merged(known.get(key, subject), subject, name)
    if unmatched:
        text = f"The table of subjects has {counted(len(unmatched), 'row')} with no sample"
        in_full = f"{text}, so this run has no result for {listing(unmatched, 200)}."
        of_run.append(RunWarning(code="subjects_table", message=f"{text}.", in_full=in_full))
    batch = [replace(own, origin=origin) for own, origin in zip(batch, origins, strict=True)]
    whose = [known.get(s, Subject()) for s in range(len(shown))]
    # A control keeps its own result, even if another control is absent.
    further = [([] if whose[s].control else own_warnings[s]) + of_run for s in range(len(shown))]
    return with_warnings(batch, whose, further), whose


def _merged(first: Subject, second: Subject, sample: str) -> Subject:
    old, new = (subject.model_dump(exclude_none=True) for subject in (first, second))
    if clashes := [field for field in old if new.get(field, old[field]) != old[field]]:
        raise InputError(
            f"two rows for the sample {quoted(sample)} disagree on {listing(clashes)}. Keep "
            "one, or name each row's file in a column 'file'."
        )
    return Subject(**old | new)


def _blank_control(name: str) -> ResultWarning:
    text = f"Controls: {name} gave no profile to classify, and so got no call, as it must."
    return ResultWarning(code="controls", message=text)


def _absent_control(name: str) -> ResultWarning:
    """A control that was not run has not passed."""
    return failed_control(
        f"The table of subjects has the control {quoted(name)}, but no such sample was read. "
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
