"""Assembling labelled tables into one cohort, with warnings of what would spoil its model."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from generules.learn.data.annotation import (
    annotated,
    gene_notes,
    on_panel,
    under_shared_ids,
    with_symbols,
)
from generules.learn.data.classes import check_sizes, chosen_classes, diagnoses, one_spelling
from generules.learn.data.cohort import Cohort
from generules.learn.data.labels import Columns, Label, Labelled, unlabelled
from generules.learn.data.order import by_content, rearrange
from generules.learn.data.pitfalls import (
    confounded,
    copies,
    label_columns,
    mixed_scales,
    number_patients,
)
from generules.learn.data.transforms import could_be_counts, could_be_logs, detect_transform
from generules.learn.kernels import blocks
from generules.learn.listener import Listener
from generules.rules.arrays import Floats, Ints
from generules.rules.errors import InputError, listing, quoted
from generules.rules.evaluation.samples import Profiles, total_count
from generules.rules.evaluation.transforms import TRANSFORMS
from generules.rules.format.schema import TransformName
from generules.rules.genes.hgnc import are_genes
from generules.rules.genes.matching import GeneNote, combine
from generules.rules.vocabulary import is_date

MIN_STUDY = 5  # Smaller files are parts of one cohort, not studies.


@dataclass(frozen=True)
class Choices:
    """What the user chose about a cohort."""

    classes: Sequence[str] = ()
    genes: Columns | None = None
    panel: Sequence[str] | None = None
    transform: str = "auto"
    portable: bool = False


@dataclass(frozen=True)
class _Member:
    name: str
    file: int
    row: int
    label: Label


def assemble(parts: Sequence[Labelled], choices: Choices, listener: Listener) -> Cohort:
    """Join the tables, ordering the samples by their values and the genes by their names."""
    with listener.collecting() as warnings:
        warnings += unlabelled(parts)
        parts = under_shared_ids(parts, warnings)
        members, labels, classes = _members(parts, choices.classes, warnings)
        transform, why = _transform(parts, choices, warnings)
        kind = TRANSFORMS[transform]
        genes = _shared_genes(parts, kind.duplicates, warnings)
        library = _library_sizes(parts, members) if kind.needs_library_size else None
        values = _matrix(parts, members, genes, kind.duplicates)
        rearrange(values, order := by_content(values, labels))
        members, labels = [members[k] for k in order], labels[order]
        patients = _patients(members, values, warnings)
        check_sizes(classes, labels, patients, warnings)
        if not kind.portable and (mixed := mixed_scales(values, [m.name for m in members])):
            if choices.transform == "auto":
                raise InputError(mixed)
            warnings.append(mixed)
        notes = _notes(parts, genes, choices.genes)
        eligible = _eligible(genes, notes, choices.panel, warnings)
        if leaks := [genes[g] for g in np.intersect1d(label_columns(values, labels), eligible)]:
            warnings.append(
                f"{listing(leaks)} has one value in each class. If it is the label and not a gene, "
                "remove it, or the accuracy will mean nothing."
            )
        findings = _confounding(members, labels, classes, patients)
        warnings += findings
    sizes = ", ".join(f"{n} {c}" for c, n in zip(classes, np.bincount(labels), strict=True))
    listener.tell(f"{len(labels):,} samples ({sizes}) and {len(eligible):,} genes.")
    listener.tell(f"Transform: {transform}, because {why}.")
    files = np.array([member.file for member in members])
    return Cohort(
        values,
        genes,
        labels,
        classes,
        eligible,
        patients,
        transform,
        library_size=None if library is None else library[order],
        studies=files if len(parts) > 1 and np.bincount(files).min() >= MIN_STUDY else None,
        marked_train=np.array([m.label.split.lower() in ("train", "training") for m in members]),
        has_panel=choices.panel is not None,
        notes=notes,
        warnings=findings,
    )


def _members(
    parts: Sequence[Labelled], wanted: Sequence[str], warnings: list[str]
) -> tuple[list[_Member], Ints, list[str]]:
    """The samples to train on, in the order of the files."""
    members, blank = [], []
    for f, part in enumerate(parts):
        for row, (name, label) in enumerate(zip(part.profiles.samples, part.labels, strict=True)):
            if label and np.isnan(part.profiles.values[row]).all():
                blank.append(name)
            elif label:
                members.append(_Member(name, f, row, label))
    if blank:
        warnings.append(f"{len(blank)} samples have no values, and are left out: {listing(blank)}.")
    spelling = one_spelling([member.label.name for member in members], warnings)
    present = sorted(set(spelling.values()))
    classes = chosen_classes(present, wanted) if wanted else diagnoses(present, warnings)
    number = {name: c for c, name in enumerate(classes)}
    members = [member for member in members if spelling[member.label.name] in number]
    return members, np.array([number[spelling[m.label.name]] for m in members], np.int64), classes


def _patients(members: list[_Member], values: Floats, warnings: list[str]) -> Ints | None:
    if groups := copies(values):
        warnings.append(
            f"{sum(map(len, groups))} samples have the same values as another, such as "
            f"{listing(sorted(members[row].name for row in groups[0]))}. Copies count as one "
            "patient, and stay in one fold."
        )
    return number_patients([m.label.patient.casefold() or (m.file, m.row) for m in members], groups)


def _confounding(
    members: list[_Member], labels: Ints, classes: list[str], patients: Ints | None
) -> list[str]:
    """These warnings are saved with the model, so they name no file, batch or sample."""
    own = [dict(member.label.batches) for member in members]
    groupings: dict[str, Sequence[Hashable]] = {"file": [member.file for member in members]}
    for heading in dict.fromkeys(heading for batches in own for heading in batches):
        groupings[f"batch (the column {quoted(heading)})"] = [b.get(heading) for b in own]
    return [
        f"In training, {what} and class were confounded: they cannot be told apart for "
        f"{listing(classes[c] for c in found)}. The rules may have learned how the samples were "
        "measured, not the tumours, and validation cannot show that. Do not rely on the calls "
        "until they are tested on a batch that mixes the classes."
        for what, batches in groupings.items()
        if (found := confounded(batches, labels, patients))
    ]


def _transform(
    parts: Sequence[Labelled], choices: Choices, warnings: list[str]
) -> tuple[TransformName, str]:
    given = None if choices.transform == "auto" else choices.transform
    if choices.portable:
        if given not in (None, "none"):
            warnings.append(
                f"--transform {given} is not used: it would not change a portable model's ranks."
            )
        return "rank", "a portable model uses only the order of the genes within a sample"
    found = [detect_transform(part.profiles.values, _why_counts(part)) for part in parts]
    transform = Counter(kind for kind, _ in found).most_common(1)[0][0]
    why = next(reason for kind, reason in found if kind == transform)
    if len({kind == "none" for kind, _ in found}) > 1:
        message = (
            "Some of the files look logged and others do not. Convert them, or use --portable."
        )
        if given is None:
            raise InputError(message)
        warnings.append(message)
    if given not in (None, transform) and f"give --transform {given}" not in why:
        warnings.append(f"--transform {given} is used, although {why}.")
    counts = TRANSFORMS[given or transform].needs_library_size
    if counts and any((part.profiles.values < 0).any() for part in parts):
        raise InputError(
            f"{given or transform} needs read counts, but some values are negative. Choose another "
            "--transform."
        )
    return (given, "you chose it") if given else (transform, why)


def _why_counts(part: Labelled) -> str | None:
    """Evidence of read counts that does not rest on their zeros, which may be filtered out."""
    profiles = part.profiles
    sizes = profiles.library_size
    if part.counts and not could_be_logs(profiles.values):
        return "the file's format or its heading says that it holds read counts"
    if not could_be_counts(profiles.values):
        return None
    if sizes is not None and not np.isnan(sizes).all():
        return "the values are whole numbers, with library sizes"
    if are_genes(profiles.genes, profiles.entrez):
        return (
            "the values are whole numbers with no floor, for genes and not probes, like read counts"
        )
    return None


def _shared_genes(parts: Sequence[Labelled], policy: str, warnings: list[str]) -> list[str]:
    first = Counter(parts[0].profiles.genes)
    shared = set(first).intersection(*(part.profiles.genes for part in parts[1:]))
    if not shared:
        raise InputError("The expression files have no gene in common. Use one kind of identifier.")
    if len(shared) < max(len(set(part.profiles.genes)) for part in parts):
        warnings.append(f"Only the {len(shared):,} genes that every file has are used.")
    if repeated := [gene for gene, n in first.items() if n > 1 and gene and not is_date(gene)]:
        warnings.append(
            f"{len(repeated)} repeated genes are combined by their {policy}: {listing(repeated)}."
        )
    return sorted(shared)


def _matrix(
    parts: Sequence[Labelled], members: list[_Member], genes: list[str], policy: str
) -> Floats:
    """The members' values, with one column for each gene."""
    shape, given = (len(members), len(genes)), parts[0].profiles.values
    # Rows only move up, so a table that nobody else holds can become the matrix.
    reusable = len(parts) == 1 and parts[0].disposable and given.flags.writeable
    values = given[: shape[0], : shape[1]] if reusable else np.empty(shape)
    for f, part in enumerate(parts):
        columns = defaultdict(list)
        for column, gene in enumerate(part.profiles.genes):
            columns[gene].append(column)
        firsts = np.array([columns[gene][0] for gene in genes])
        repeated = [(g, columns[gene]) for g, gene in enumerate(genes) if len(columns[gene]) > 1]
        moves = np.array([(k, m.row) for k, m in enumerate(members) if m.file == f]).reshape(-1, 2)
        for block in blocks(len(moves), 64):
            to, rows = moves[block, 0], part.profiles.values[moves[block, 1]]
            values[to] = rows[:, firsts]
            for g, own in repeated:
                values[to, g] = combine(rows[:, own].T, policy)
    return values


def _library_sizes(parts: Sequence[Labelled], members: list[_Member]) -> Floats:
    def size(profiles: Profiles, row: int) -> float:
        given = np.nan if profiles.library_size is None else profiles.library_size[row]
        return given if given >= 1 else total_count(profiles.values[row])

    return np.array([size(parts[member.file].profiles, member.row) for member in members])


def _notes(
    parts: Sequence[Labelled], genes: list[str], table: Columns | None
) -> dict[str, GeneNote]:
    """The user's table wins over the first file, and that over the later ones."""
    notes: dict[str, GeneNote] = {}
    for part in reversed(parts):
        notes |= gene_notes(part.profiles.genes, part.gene_details)
    notes |= annotated(genes, table) if table else {}
    return with_symbols(genes, notes, parts[0].profiles.entrez)


def _eligible(
    genes: list[str], notes: dict[str, GeneNote], panel: Sequence[str] | None, warnings: list[str]
) -> Ints:
    usable = {gene for gene in genes if 0 < len(gene) <= 200 and not is_date(gene)}
    if panel is not None:
        aliases = {gene: notes.get(gene, GeneNote()).other_names for gene in genes}
        usable &= on_panel(panel, aliases, warnings)
    if not usable:
        raise InputError("No gene has a usable identifier. Name the genes in the first column.")
    return np.array([k for k, gene in enumerate(genes) if gene in usable])
