"""The table of --subjects, and matching it to a batch by the samples' names."""

import re
from collections import Counter
from collections.abc import Sequence

from generules.rules.errors import listing, quoted
from generules.rules.vocabulary import plain
from generules.service.readers.records import text_rows
from generules.service.readers.rows import Row, sheet_names
from generules.service.readers.source import Source
from generules.service.subjects.subject import Subject, subjects_of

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


def read_subjects(source: Source, samples: Sequence[str]) -> tuple[list[Subject], list[str]]:
    """Each sample's subject, which is empty if it has no row, and what the table has unused."""
    rows, warnings = _rows(source)
    present, known = set(samples), dict[str, Subject]()
    # Only letter case is forgiven, since a looser match could name the wrong patient.
    spellings = Counter(sample.casefold() for sample in present)
    by_case = {own.casefold(): own for own in present if spellings[own.casefold()] == 1}
    with source.blamed():
        subjects = subjects_of(rows, alike=True)
    for (typed, _), subject in zip(rows, subjects, strict=True):
        name = by_case.get(typed.casefold(), typed)
        old, new = (
            own.model_dump(exclude_none=True) for own in (known.get(name, subject), subject)
        )
        if clashes := [key for key in old if new.get(key, old[key]) != old[key]]:
            raise source.fault(
                f"two rows for the sample {quoted(name)} disagree on {listing(clashes)}. Keep one."
            )
        known[name] = Subject(**old | new)
    found = []
    for sample in samples:
        own, twin = known.get(sample), f"{sample} (2)"
        if own and twin in present and twin not in known:
            warnings.append(f"Two samples are named {quoted(sample)}, so neither gets its row.")
            own = None
        found.append(own or Subject())
    return found, warnings


def _rows(source: Source) -> tuple[list[tuple[str, dict[str, str]]], list[str]]:
    rows = text_rows(source, "\t;,|", as_shown=True)
    header = next(
        (row for row in rows if "sample" in _keys(row) and len(set(_keys(row)) - {None}) > 1), None
    )
    if header is None:
        raise source.fault(
            f"it needs a header with 'sample', and any of {listing(Subject.model_fields, 9)}."
        )
    keys, found = _keys(header), []
    if twice := [key for key, n in Counter(keys).items() if key and n > 1]:
        raise source.fault(f"two columns stand for {listing(twice)}. Keep one.", header.line)
    width = max(k for k, cell in enumerate(header.cells, start=1) if cell)
    is_text = not sheet_names(source)
    for row in rows:
        if row.line <= header.line or row.cells == header.cells or sum(map(bool, row.cells)) < 2:
            continue
        # In text even an empty extra cell shows a shift. A sheet's rows have such cells anyway.
        if any(row.cells[width:]) or (is_text and len(row.cells) > len(keys)):
            raise source.fault(
                "the row has more cells than the header. Put a name that holds the separator in "
                "quotation marks.",
                row.line,
            )
        cells = {key: cell for key, cell in zip(keys, row.cells, strict=False) if key}
        if not (name := cells.pop("sample", "")):
            raise source.fault("the row names no sample.", row.line)
        found.append((name, cells))
    unused = [cell for cell, key in zip(header.cells, keys, strict=True) if cell and not key]
    return found, [f"{source.name}: these columns are not used: {listing(unused)}."] * bool(unused)


def _keys(row: Row) -> list[str | None]:
    return [
        next((key for key, words in _HEADINGS.items() if re.fullmatch(words, plain(cell))), None)
        for cell in row.cells
    ]
