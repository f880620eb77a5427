"""Looking over a cohort's classes before training."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import combinations
from unicodedata import normalize

import numpy as np

from generules.rules.arrays import Ints
from generules.rules.errors import InputError, listing, quoted
from generules.rules.vocabulary import plain

MIN_CLASS = 3  # One to hold out for validation, one for calibration, and one to learn from.
SMALL_CLASS = 10  # With fewer, even a perfect record has an interval down to under 70%.
MAX_CLASSES = 30  # The compiler's time grows with the pairs of classes.
_PLACEHOLDER = re.compile(
    r"(result|diagnosis)?(unknown|missing|pending|awaited)(result|diagnosis|review)?|unk|tb[acd]"
    r"|(un|non|not(yet)?|tobe)(labell?ed|classifi(ed|able)|determined|assigned|decided|diagnosed"
    r"|specified|confirmed|evaluable|evaluated|assessed|tested|reported|known|certain|clear)"
    r"|not(available|applicable|done|performed)|indetermin(ate|ed)|inconclusive|equivocal"
    r"|ambiguous|no(call|result|diagnosis|data|label)|awaiting\w*|(under|in)review|inprogress"
)


def class_key(name: str) -> str:
    """Ignore case, and spaces, underscores or hyphens inside a name. ER+ and ER- stay apart."""
    return re.sub(r"(?<=[^\W_])[\s_-]+(?=[^\W\d_])|[\s_]+", "", normalize("NFKC", name).casefold())


def one_spelling(labels: Sequence[str], warnings: list[str]) -> dict[str, str]:
    """Map each label to the commonest spelling of its class."""
    spellings = defaultdict(list)
    for name, _ in sorted(Counter(labels).items(), key=lambda item: (-item[1], item[0])):
        spellings[class_key(name)].append(name)
    for names in spellings.values():
        if len(names) > 1:
            warnings.append(
                f"One class is spelled {listing(names)}. All are read as {quoted(names[0])}."
            )
    if len(spellings) <= 100:
        for (first, firsts), (second, seconds) in combinations(spellings.items(), 2):
            if _look_alike(first, second):
                warnings.append(
                    f"{quoted(firsts[0])} and {quoted(seconds[0])} are kept as two classes. "
                    "If they are one class spelled two ways, correct the labels."
                )
    return {name: names[0] for names in spellings.values() for name in names}


def _look_alike(first: str, second: str) -> bool:
    """A slip of one letter, but not as in subtype1 and subtype2, LumA and LumB, or II and III."""
    same_digits = re.findall(r"\d", first) == re.findall(r"\d", second)
    series = first[:-1] == second[:-1] or first.rstrip("iv") == second.rstrip("iv")
    if not same_digits or series or abs(len(first) - len(second)) > 1:
        return False
    return SequenceMatcher(None, first, second).ratio() >= 0.8


def chosen_classes(present: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """Resolve --classes. Each entry is one class, or several separated by commas."""
    known = {class_key(name): name for name in present}
    names = [
        n for entry in wanted for n in ([entry] if class_key(entry) in known else entry.split(","))
    ]
    if unknown := [name for name in names if class_key(name) not in known]:
        raise InputError(
            f"--classes: no sample is labelled {listing(unknown)}. The classes are "
            f"{listing(present, 30)}."
        )
    return sorted({known[class_key(name)] for name in names} or present)


def diagnoses(present: Sequence[str], warnings: list[str]) -> list[str]:
    """Leave out the labels that only say that the class is not known."""
    unknown = [name for name in present if _PLACEHOLDER.fullmatch(plain(name))]
    if unknown:
        warnings.append(
            f"Samples labelled {listing(unknown)} are left out as unlabelled. To train on such a "
            "class, name it with --classes."
        )
    return [name for name in present if name not in unknown]


def check_sizes(
    classes: list[str], labels: Ints, patients: Ints | None, warnings: list[str]
) -> None:
    """Refuse classes that cannot be validated."""
    unit = "samples" if patients is None else "patients"
    members = np.arange(len(labels)) if patients is None else patients
    sizes = {name: len(np.unique(members[labels == c])) for c, name in enumerate(classes)}
    if len(sizes) < 2:
        raise InputError(
            f"The labels have only one class, {listing(sizes)}. Training needs at least "
            "two classes."
            if sizes
            else "No sample has a label. Check the label column."
        )
    large = [name for name, size in sizes.items() if size >= MIN_CLASS]
    if len(large) < len(sizes):
        small = ", ".join(
            f"{quoted(n)} ({s})" for n, s in list(sizes.items())[:60] if s < MIN_CLASS
        )
        remedy = "Add samples, or check the label column."
        if len(large) >= 2:
            remedy = f"Correct the labels, or keep the others with --classes {','.join(large)!r}."
        raise InputError(
            f"Classes too small to validate, with fewer than {MIN_CLASS} {unit}: {small}. {remedy}"
        )
    if len(sizes) > MAX_CLASSES:
        raise InputError(
            f"There are {len(sizes)} classes; the limit is {MAX_CLASSES}. Choose with --classes."
        )
    if long := [name for name in sizes if len(name) > 200]:
        raise InputError(
            f"The class name {listing(long)} is longer than the limit of 200 characters."
        )
    if few := [name for name, size in sizes.items() if size < SMALL_CLASS]:
        warnings.append(
            f"Fewer than {SMALL_CLASS} {unit} of {listing(few, 30)}: expect wide intervals."
        )


def declined_classes(present: Sequence[str], wanted: Sequence[str]) -> list[str]:
    known = {class_key(name): name for name in present}
    if unknown := [name for name in wanted if class_key(name) not in known]:
        raise InputError(
            f"--decline: no sample has the class {listing(unknown)}. "
            f"The classes are {listing(present, 30)}."
        )
    return sorted({known[class_key(name)] for name in wanted})
