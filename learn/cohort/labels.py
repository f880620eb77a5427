"""Labelled samples, and looking over their classes before training."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import chain, combinations, compress
from unicodedata import normalize

import numpy as np

from generules.learn.listener import Warn
from generules.learn.parameters import Parameters
from generules.rules.arrays import Ints
from generules.rules.errors import InputError, listing, quoted
from generules.rules.evaluation.samples import Profiles
from generules.rules.format.schema import Measurement
from generules.rules.vocabulary import is_missing, meaning, plain

Columns = Mapping[str, list[str]]  # It holds a table's cells of text under their headings.

# These cells give no label. "none" and "-" are absent, since they are real classes in some studies.
NO_LABEL = {"", "na", "n/a", "#na", "#n/a", "nan", "<na>", "null", "?", ".", "[not available]"}
# These headings name a batch. "site" and "type" are absent, since they more often name the class.
_BATCH = re.compile(
    r"batch|(?<![a-z])(study|cohort|data ?set|series|run|plate|lab(oratory)?|cent(er|re)|platform"
    r"|hospital|clinic|institut(e|ion)|library(?!.?size)|(library|lib)?prep(aration)?|lot"
    r"|flow.?cell|lane|chip|code.?set|instrument|scanner|sequencer|operator"
    r"|(scan|run|seq|hyb|extract|process|assay)[a-z]*.?(date|day|kit)"
    r"|date.?(of.?)?(scan|seq|hyb|extract|process|assay)[a-z]*)"
    r"(?!(?!id)[a-z])",
    re.IGNORECASE,
)
# Samples that share one of these come from one patient, although the heading does not say so.
_SPECIMEN = re.compile(r"specimen(id|identifier)|accession(id|identifier|no|number)")
# A column such as "case" names nobody if it holds only these.
_YES_OR_NO = {"", "0", "1", "y", "n", "yes", "no", "true", "false", "case", "control"}
_MARKS = dict.fromkeys(("0", "0.0", "false", ""), False) | dict.fromkeys(("1", "1.0", "true"), True)
_DESIGN = re.compile(r"split|fold\d*")
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")

MIN_CLASS = 3  # Validation holds out one patient, calibration another, and a third is learned from.
SMALL_CLASS = 10  # With fewer, even a perfect record has an interval down to under 70%.
MAX_CLASSES = 30  # Training's time grows with the pairs of classes.
MAX_CLASS_NAME = 200  # More characters would not fit a report's heading.
_PLACEHOLDER = re.compile(
    r"(result|diagnosis)?(unknown|missing|pending|awaited)(result|diagnosis|review)?|unk|tb[acd]"
    r"|(un|non|not(yet)?|tobe)(labell?ed|classifi(ed|able)|determined|assigned|decided|diagnosed"
    r"|specified|confirmed|evaluable|evaluated|assessed|tested|reported|known|certain|clear)"
    r"|not(available|applicable|done|performed)|indetermin(ate|ed)|inconclusive|equivocal"
    r"|ambiguous|no(call|result|diagnosis|data|label)|awaiting\w*|(under|in)review|inprogress"
)


@dataclass(frozen=True)
class Label:
    name: str
    patients: tuple[str, ...] = ()  # Each column that names patients gives an id, or "" if unknown.
    split: str = ""
    batches: tuple[tuple[str, str], ...] = ()  # These headings and cells say how it was measured.
    details: tuple[tuple[str, str], ...] = ()  # These say all else that is known, such as the sex.
    study: str = ""


@dataclass(frozen=True)
class Labelled:
    """One table of expression, with a label or None for each of its samples."""

    profiles: Profiles
    labels: list[Label | None]
    gene_details: Columns = field(default_factory=dict)
    holds: Collection[Measurement] = ()  # Its file says that it holds these measurements.
    disposable: bool = False  # Training may overwrite the values, to save memory.
    assay: str | None = None  # A qPCR or nCounter file calls for this transform.
    housekeepers: Sequence[str] = ()  # Its file names these genes as housekeepers.


def labels_in(columns: Columns, column: str | None) -> list[Label | None]:
    """Read each record's label, with its patient, split and batches if there are such columns."""
    columns = columns if column else _with_indicators_joined(columns)
    labels = columns[_label_column(columns, column)]
    absent = [""] * len(labels)
    others = {heading: cells for heading, cells in columns.items() if cells is not labels}
    patients = [list(map(_id, cells)) for h, cells in others.items() if names_patients(h)]
    patients = [ids for ids in patients if not _YES_OR_NO.issuperset(ids)]
    splits = next((c for h, c in columns.items() if plain(h) == "split"), absent)
    studies = next((cells for h, cells in others.items() if plain(h) == "study"), absent)
    batches = {h: cells for h, cells in others.items() if _BATCH.search(_CAMEL.sub(" ", h))}
    details = {
        h: cells
        for h, cells in others.items()
        if not (meaning(h) == "sample" or names_patients(h) or _DESIGN.fullmatch(plain(h)))
    }

    def known(cells: Columns, k: int) -> tuple[tuple[str, str], ...]:
        return tuple((h, c[k].casefold()) for h, c in cells.items() if c[k].lower() not in NO_LABEL)

    def label(k: int) -> Label:
        ids, name = tuple(column[k] for column in patients), " ".join(labels[k].split())
        study = "" if studies[k].lower() in NO_LABEL else " ".join(studies[k].split())
        return Label(name, ids, splits[k], known(batches, k), known(details, k), study)

    return [None if name.lower() in NO_LABEL else label(k) for k, name in enumerate(labels)]


def names_patients(heading: str) -> bool:
    return meaning(heading) == "patient" or bool(_SPECIMEN.fullmatch(plain(heading)))


def _id(cell: str) -> str:
    """A word such as "unknown" is nobody's id. A spreadsheet may have dropped leading zeros."""
    unknown = is_missing(cell) or cell.lower() in NO_LABEL or _PLACEHOLDER.fullmatch(plain(cell))
    text = " ".join(normalize("NFKC", cell).casefold().split())
    return "" if unknown else re.sub(r"^0+(?=\d+$)", "", text)


def _with_indicators_joined(columns: Columns) -> Columns:
    """Make one column of labels from a column of 0 and 1 for each class."""
    marks = {h: [_MARKS.get(cell.lower()) for cell in cells] for h, cells in columns.items()}
    marks = {h: marked for h, marked in marks.items() if None not in marked and any(marked)}
    classes = [list(compress(marks, row)) for row in zip(*marks.values(), strict=True)]
    named = any(meaning(heading) == "label" for heading in columns)
    if named or len(marks) < 2 or max(map(len, classes)) > 1:
        return columns
    others = {heading: cells for heading, cells in columns.items() if heading not in marks}
    return others | {"label": ["".join(names) for names in classes]}


def _label_column(columns: Columns, wanted: str | None) -> str:
    if wanted is not None and wanted in columns:
        return wanted
    if wanted is not None:
        fitting = [h for h in columns if plain(h) == plain(wanted)]
    else:
        filled = [h for h in columns if not NO_LABEL.issuperset(map(str.lower, columns[h]))]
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
        f"{problem}. Choose one with `label_column`: {listing(columns, 20) or 'there is none'}."
    )


def _is_bookkeeping(heading: str, cells: list[str]) -> bool:
    row_numbers = heading == "column 1" and len(set(cells)) == len(cells)
    names = meaning(heading) == "sample" or names_patients(heading)
    return row_numbers or names or plain(heading) in ("split", "batch", "study")


def warn_of_unlabelled(tables: Sequence[Labelled], warn: Warn) -> None:
    pairs = (pair for t in tables for pair in zip(t.profiles.samples, t.labels, strict=True))
    if names := [name for name, label in pairs if not label]:
        warn(f"{len(names)} unlabelled samples are left out: {listing(names, 10)}.")


def class_key(name: str) -> str:
    """Ignore case, and spaces, underscores or hyphens inside a name. ER+ and ER- stay apart."""
    return re.sub(r"(?<=[^\W_])[\s_-]+(?=[^\W\d_])|[\s_]+", "", normalize("NFKC", name).casefold())


def one_spelling(labels: Sequence[str], warn: Warn) -> dict[str, str]:
    """Map each label to the commonest spelling of its class."""
    spellings = defaultdict(list)
    for name, _ in sorted(Counter(labels).items(), key=lambda item: (-item[1], item[0])):
        spellings[class_key(name)].append(name)
    for names in spellings.values():
        if len(names) > 1:
            warn(f"One class is spelled {listing(names)}. All are read as {quoted(names[0])}.")
    if len(spellings) <= 100:
        for (first, firsts), (second, seconds) in combinations(spellings.items(), 2):
            if _look_alike(first, second):
                warn(
                    f"{quoted(firsts[0])} and {quoted(seconds[0])} are kept as two classes. "
                    "If they are one class spelled two ways, correct the labels."
                )
    return {name: names[0] for names in spellings.values() for name in names}


def _look_alike(first: str, second: str) -> bool:
    """Notice a slip of one letter, but pass subtype1 and 2, LumA and LumB, or II and III."""
    same_digits = re.findall(r"\d", first) == re.findall(r"\d", second)
    series = first[:-1] == second[:-1] or first.rstrip("iv") == second.rstrip("iv")
    if not same_digits or series or abs(len(first) - len(second)) > 1:
        return False
    return SequenceMatcher(None, first, second).ratio() >= 0.8


def named_classes(parameter: str, present: Sequence[str], names: Sequence[str]) -> list[str]:
    """Return the classes that a parameter names, in any spelling."""
    known = {class_key(name): name for name in present}
    if unknown := [name for name in names if class_key(name) not in known]:
        raise InputError(
            f"`{parameter}`: no sample has the class {listing(unknown)}. "
            f"The classes are {listing(present, 30)}."
        )
    return sorted({known[class_key(name)] for name in names})


def chosen_classes(present: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """Resolve `classes`. Each entry is one class, or several separated by commas."""
    known = set(map(class_key, present))
    entries = ([entry] if class_key(entry) in known else entry.split(",") for entry in wanted)
    return named_classes("classes", present, list(chain(*entries))) or sorted(present)


def classes_to_learn(present: list[str], parameters: Parameters, warn: Warn) -> list[str]:
    """Unless the user names the classes, leave out labels that only say the class is not known."""
    declined = named_classes("decline", present, parameters.decline)
    if parameters.classes:
        return sorted({*chosen_classes(present, parameters.classes), *declined})
    if unknown := [c for c in present if _PLACEHOLDER.fullmatch(plain(c)) and c not in declined]:
        warn(
            f"Samples labelled {listing(unknown)} are left out as unlabelled. To train on such a "
            "class, name it with `classes`."
        )
    if len(unknown) == len(present):
        raise InputError("No sample has a label. Check the label column.")
    return [name for name in present if name not in unknown]


def patients_per_class(labels: Ints, patients: Ints, n_classes: int = 0) -> Ints:
    return np.bincount(np.unique([labels, patients], axis=1)[0], minlength=n_classes)


def check_sizes(classes: list[str], labels: Ints, patients: Ints, warn: Warn) -> None:
    """Refuse classes that cannot be validated."""
    unit = "patients" if len(set(patients)) < len(patients) else "samples"
    sizes = dict(zip(classes, patients_per_class(labels, patients).tolist(), strict=True))
    if len(sizes) < 2:
        raise InputError(
            f"The labels have only one class, {listing(sizes)}. Training needs at least "
            "two classes."
        )
    large = [name for name, size in sizes.items() if size >= MIN_CLASS]
    if len(large) < len(sizes):
        each = (f"{quoted(name)} ({n})" for name, n in [*sizes.items()][:60] if n < MIN_CLASS)
        small = ", ".join(each)
        remedy = "Add samples, or check the label column."
        if len(large) >= 2:
            remedy = f"Correct the labels, or keep the others with `classes={','.join(large)!r}`."
        raise InputError(
            f"Classes too small to validate, with fewer than {MIN_CLASS} {unit}: {small}. {remedy}"
        )
    if len(sizes) > MAX_CLASSES:
        raise InputError(
            f"There are {len(sizes)} classes; the limit is {MAX_CLASSES}. Choose with `classes`."
        )
    if long := [name for name in sizes if len(name) > MAX_CLASS_NAME]:
        raise InputError(
            f"The class name {listing(long)} is longer than the limit of {MAX_CLASS_NAME} "
            "characters."
        )
    if few := [name for name, size in sizes.items() if size < SMALL_CLASS]:
        warn(f"Fewer than {SMALL_CLASS} {unit} of {listing(few, 30)}: expect wide intervals.")
