"""Labelled samples, as they come from a file or a DataFrame."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress

from generules.rules.errors import InputError, listing, quoted
from generules.rules.evaluation.samples import Profiles
from generules.rules.vocabulary import meaning, plain

Columns = Mapping[str, list[str]]  # a table of text, by heading

# Not "none" or "-", which are real classes in some studies.
NO_LABEL = {"", "na", "n/a", "#na", "#n/a", "nan", "<na>", "null", "?", ".", "[not available]"}
# Not "site" or "type", which are more often the class under another name.
_BATCH = re.compile(
    r"batch|(?<![a-z])(study|cohort|data ?set|series|run|plate|lab(oratory)?|cent(er|re)|platform)"
    r"(?!(?!id)[a-z])",
    re.IGNORECASE,
)
_MARKS = dict.fromkeys(("0", "0.0", "false", ""), False) | dict.fromkeys(("1", "1.0", "true"), True)
_DESIGN = re.compile(r"split|fold\d*")
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")


@dataclass(frozen=True)
class Label:
    name: str
    patient: str = ""
    split: str = ""
    batches: tuple[tuple[str, str], ...] = ()  # by heading: where or when it was measured
    details: tuple[tuple[str, str], ...] = ()  # by heading: all else that is known, such as the sex


@dataclass(frozen=True)
class Labelled:
    """One table of expression, with a label or None for each of its samples."""

    profiles: Profiles
    labels: list[Label | None]
    gene_details: Columns = field(default_factory=dict)
    counts: bool = False  # True if the file's format says that the values are read counts
    disposable: bool = False  # True if training may overwrite the values, to save memory
    assay: str | None = None  # for a qPCR or nCounter file, the transform that it calls for
    housekeepers: Sequence[str] = ()  # that the file names


def labels_in(columns: Columns, column: str | None) -> list[Label | None]:
    """Read each record's label, with its patient, split and batches if there are such columns."""
    columns = columns if column else _with_indicators_joined(columns)
    labels = columns[_label_column(columns, column)]
    absent = [""] * len(labels)
    patients = next(
        (c for h, c in columns.items() if meaning(h) == "patient" and c is not labels), absent
    )
    splits = next((c for h, c in columns.items() if plain(h) == "split"), absent)
    patients = ["" if patient.lower() in NO_LABEL else patient for patient in patients]
    batches = {
        h: c for h, c in columns.items() if _BATCH.search(_CAMEL.sub(" ", h)) and c is not labels
    }
    details = {
        h: c
        for h, c in columns.items()
        if c is not labels
        and meaning(h) not in ("sample", "patient")
        and not _DESIGN.fullmatch(plain(h))
    }

    def label(k: int) -> Label:
        own = ((h, c[k].casefold()) for h, c in batches.items() if c[k].lower() not in NO_LABEL)
        known = ((h, c[k].casefold()) for h, c in details.items() if c[k].lower() not in NO_LABEL)
        return Label(" ".join(labels[k].split()), patients[k], splits[k], tuple(own), tuple(known))

    return [None if name.lower() in NO_LABEL else label(k) for k, name in enumerate(labels)]


def _with_indicators_joined(columns: Columns) -> Columns:
    """Make one column of labels from a column of 0 and 1 for each class."""
    marks = {h: [_MARKS.get(cell.lower()) for cell in cells] for h, cells in columns.items()}
    marks = {h: own for h, own in marks.items() if None not in own and any(own)}
    classes = [list(compress(marks, row)) for row in zip(*marks.values(), strict=True)]
    named = any(meaning(heading) == "label" for heading in columns)
    if named or len(marks) < 2 or max(map(len, classes)) > 1:
        return columns
    others = {heading: cells for heading, cells in columns.items() if heading not in marks}
    return others | {"label": ["".join(own) for own in classes]}


def _label_column(columns: Columns, wanted: str | None) -> str:
    if wanted is not None:
        fitting = (
            [wanted] if wanted in columns else [h for h in columns if plain(h) == plain(wanted)]
        )
    else:
        filled = [
            h for h, cells in columns.items() if any(c.lower() not in NO_LABEL for c in cells)
        ]
        if not filled or (set(map(plain, columns)) - set(map(plain, filled))) & {"label"}:
            raise InputError("the table holds no labels. Give each sample's class.")
        fitting = (
            [h for h in filled if plain(h) == "label"]
            or [h for h in filled if meaning(h) == "label"]
            or [h for h in filled if not _is_bookkeeping(h, columns[h])]
        )
        # A label has several values, and they repeat.
        fitting = [h for h in fitting if 1 < len(set(columns[h])) < len(columns[h])] or fitting
    if len(fitting) == 1:
        return fitting[0]
    problem = f"there is no column {quoted(wanted)}" if wanted else "the label column is not clear"
    raise InputError(
        f"{problem}. Choose one with --label-column: {listing(columns, 20) or 'there is none'}."
    )


def _is_bookkeeping(heading: str, cells: list[str]) -> bool:
    row_numbers = heading == "column 1" and len(set(cells)) == len(cells)
    return (
        row_numbers
        or meaning(heading) in ("sample", "patient")
        or plain(heading) in ("split", "batch")
    )


def unlabelled(tables: Sequence[Labelled]) -> list[str]:
    """Warn of the samples that have no label, if there are any."""
    pairs = (pair for t in tables for pair in zip(t.profiles.samples, t.labels, strict=True))
    names = [name for name, label in pairs if not label]
    return [f"{len(names)} unlabelled samples are left out: {listing(names, 10)}."] * bool(names)
