"""Assembling labelled tables into one cohort, without what would spoil or flatter its model."""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from generules.learn.cohort import patients as grouping
from generules.learn.cohort.annotation import (
    aliases_of,
    annotated,
    gene_notes,
    named_genes,
    on_panel,
    under_shared_ids,
    with_symbols,
)
from generules.learn.cohort.cohort import Cohort
from generules.learn.cohort.frames import annotation_table
from generules.learn.cohort.labels import (
    Columns,
    Label,
    Labelled,
    check_sizes,
    chosen_classes,
    diagnoses,
    named_classes,
    one_spelling,
    warn_of_unlabelled,
)
from generules.learn.cohort.quality import (
    batch_columns,
    confounded,
    label_columns,
    library_sizes,
    mixed_scales,
    numbered,
)
from generules.learn.cohort.seen import digests_of
from generules.learn.cohort.studies import (
    Source,
    checked_for_alignment,
    number_studies,
    replicates_across,
    sources_of,
)
from generules.learn.kernels import blocks
from generules.learn.listener import Listener, Warn
from generules.learn.parameters import Parameters
from generules.rules.arrays import Floats, Ints
from generules.rules.errors import InputError, listing, quoted
from generules.rules.evaluation.transforms import TRANSFORMS
from generules.rules.format.schema import MAX_NAME, ResultWarning
from generules.rules.genes.matching import GeneNote, combine
from generules.rules.vocabulary import is_date


@dataclass(frozen=True)
class _Member:
    name: str
    file: int
    row: int
    label: Label
    place: int  # among all the rows of the tables
    study: int


def assemble(
    parts: Sequence[Labelled], parameters: Parameters, listener: Listener, to_learn: bool = True
) -> Cohort:
    """Join the tables, ordering the samples by their values and the genes by their names.

    Unless rules are `to_learn` from it, its classes may be of any number and size, and it
    is one study.
    """
    warn = listener.warn
    warn_of_unlabelled(parts, warn)
    parts = under_shared_ids(parts, warn)
    by_place, names = number_studies(parts)
    if not to_learn:
        by_place, names = np.zeros_like(by_place), []
    sources = sources_of(parts, by_place, names, parameters, warn)
    failed = {place: cause for source in sources for place, cause in source.failed.items()}
    members, labels, classes = _members(parts, by_place, failed, parameters, warn)
    present = sorted({member.study for member in members}) or [0]
    members = [replace(member, study=present.index(member.study)) for member in members]
    sources = [sources[study] for study in present]
    first, kinds = sources[0].platform, [TRANSFORMS[s.platform.transform] for s in sources]
    housekeepers = _housekeepers(sources)
    genes = _shared_genes(parts, sources, kinds[0].duplicates, warn)
    if lacking := set(housekeepers).difference(genes):
        raise InputError(f"`housekeeping`: not every study has {listing(sorted(lacking))}.")
    counts = any(kind.needs_library_size for kind in kinds)
    library = _library_sizes(parts, members) if counts else None
    policies = [kind.duplicates for kind in kinds]
    within = _replicates_within(parts, members, labels, policies) if len(sources) > 1 else []
    values = _matrix(parts, members, genes, policies)
    rearrange(values, order := by_content(values, labels))
    members, labels = [members[k] for k in order], labels[order]
    studies, row_of = np.array([member.study for member in members], np.int64), np.argsort(order)
    if len(sources) > 1:
        replicates = replicates_across(values, labels, studies)
        replicates += [row_of[group].tolist() for group in within]
    else:
        replicates = grouping.replicates(values, labels) if members else []
    patients = _patients(members, replicates, warn)
    if to_learn:
        check_sizes(classes, labels, patients, warn)
    for study in () if parameters.portable else range(len(sources)):
        rows = np.flatnonzero(studies == study)
        own = values if len(sources) == 1 else values[rows]
        if mixed := mixed_scales(own, [members[row].name for row in rows]):
            raise InputError(mixed)
    notes = _notes(parts, genes, annotation_table(parameters.genes))
    leaks = [genes[g] for g in label_columns(values, labels)] if to_learn else []
    if leaks:
        warn(f"Left out as a copy of the label, with one value in each class: {listing(leaks)}.")
    excluded = [
        g for probes in named_genes("exclude", parameters.exclude, notes, genes) for g in probes
    ]
    eligible = _eligible(genes, notes, parameters.panel, [*housekeepers, *leaks, *excluded], warn)
    included = _included(parameters.include, notes, genes, eligible)
    accepted = parameters.accept_confounding
    confounding, batches = _confounding(members, labels, classes, patients, accepted)
    for warning in confounding:
        warn(warning.message)
    sizes = ", ".join(f"{n} {c}" for c, n in zip(classes, np.bincount(labels), strict=True))
    listener.tell(f"{len(labels):,} samples ({sizes}) and {len(eligible):,} genes.")
    for source in sources:
        whose = f" of {quoted(source.platform.study)}" if len(sources) > 1 else ""
        listener.tell(f"Transform{whose}: {source.platform.transform}, because {source.why}.")
    if housekeepers:
        listener.tell(f"Housekeepers: {listing(housekeepers, 30)}.")
    cohort = Cohort(
        values,
        genes,
        labels,
        classes,
        eligible,
        patients,
        first.transform,
        library_size=None if library is None else library[order],
        studies=studies if len(sources) > 1 else None,
        platforms=[source.platform for source in sources],
        marked_train=np.array([m.label.split.lower() in ("train", "training") for m in members]),
        has_panel=parameters.panel is not None,
        batches=batches,
        patient_digests=digests_of([m.name for m in members], [m.label for m in members], values),
        notes=notes,
        warnings=confounding,
        reference=[genes.index(gene) for gene in housekeepers],
        included=included,
        places=np.array([member.place for member in members]),
        failed=failed,
        replicates=replicates,
        measurement=first.measurement,
        sizes_stated=first.sizes_stated,
    )
    return checked_for_alignment(cohort, listener)


def _housekeepers(sources: list[Source]) -> list[str]:
    named = {tuple(source.housekeepers) for source in sources if source.housekeepers}
    if len(named) > 1:
        raise InputError("The studies' housekeepers differ. Name them with `housekeeping=A,B,C`.")
    return list(min(named, default=()))


def _members(
    parts: Sequence[Labelled],
    studies: Ints,
    failed: Container[int],
    parameters: Parameters,
    warn: Warn,
) -> tuple[list[_Member], Ints, list[str]]:
    """The samples to train on, in the order of the files."""
    rows = ((f, row) for f, part in enumerate(parts) for row in range(len(part.labels)))
    members = [
        _Member(parts[f].profiles.samples[row], f, row, label, place, int(studies[place]))
        for place, (f, row) in enumerate(rows)
        if (label := parts[f].labels[row]) and place not in failed
    ]
    spelling = one_spelling([member.label.name for member in members], warn)
    present = sorted(set(spelling.values()))
    declined = named_classes("decline", present, parameters.decline)
    others = [name for name in present if name not in declined]
    classes = (
        chosen_classes(present, parameters.classes)
        if parameters.classes
        else diagnoses(others, warn)
    )
    classes = sorted({*classes, *declined})
    number = {name: c for c, name in enumerate(classes)}
    members = [member for member in members if spelling[member.label.name] in number]
    return members, np.array([number[spelling[m.label.name]] for m in members], np.int64), classes


def _replicates_within(
    parts: Sequence[Labelled], members: list[_Member], labels: Ints, policies: Sequence[str]
) -> grouping.Groups:
    """Look in each study alone, on all of its own genes. Groups hold positions among `members`."""
    kept, groups = [replace(part, disposable=False) for part in parts], []
    for study in range(len(policies)):
        rows = np.flatnonzero([member.study == study for member in members])
        own = [members[row] for row in rows]
        genes = set.intersection(*({*parts[f].profiles.genes} for f in {m.file for m in own}))
        values = _matrix(kept, own, sorted(genes), policies)
        groups += [rows[group].tolist() for group in grouping.replicates(values, labels[rows])]
    return groups


def _patients(members: list[_Member], replicates: grouping.Groups, warn: Warn) -> Ints | None:
    names = np.array([member.name for member in members], object)
    groups = grouping.by_id([m.label for m in members], [m.study for m in members])
    for evidence, further in {
        "a TCGA barcode": grouping.by_barcode(names.tolist()),
        "nearly the same values": replicates,
    }.items():
        known = grouping.number_patients(len(members), groups)
        if further := [rows for rows in further if known is None or np.ptp(known[rows])]:
            sets = sorted({" and ".join(sorted(names[rows])) for rows in further})
            more = f"; and {len(sets) - 10} more" if len(sets) > 10 else ""
            warn(
                f"Samples that share {evidence} count as one patient's, and stay in one fold: "
                f"{'; '.join(sets[:10])}{more}."
            )
            groups += further
    return grouping.number_patients(len(members), groups)


def _confounding(
    members: list[_Member], labels: Ints, classes: list[str], patients: Ints | None, accepted: bool
) -> tuple[list[ResultWarning], list[Ints]]:
    """These warnings are saved with the model, so they name no file, batch or sample.

    Also returns the groupings that mix the classes, within which a signal can be judged.
    """
    groupings: dict[str, Sequence[Hashable]] = {"file": [member.file for member in members]}
    for heading, batches in batch_columns([member.label for member in members]).items():
        groupings[f"batch (the column {quoted(heading)})"] = batches
    given_away = {
        what: revealed
        for what, batches in groupings.items()
        if len(classes) > 1 and (revealed := confounded(batches, labels, patients))
    }
    confounding = [
        f"{what} and class are confounded: they cannot be told apart for "
        f"{listing(classes[c] for c in revealed)}. Rules may learn how the samples were "
        "measured, not the tumours, and validation cannot show that."
        for what, revealed in given_away.items()
    ]
    if confounding and not accepted:
        raise InputError(
            f"In this cohort, {confounding[0]} Add batches that mix the classes, or give "
            "`accept_confounding` to train a model whose every result says so."
        )
    advice = "Do not rely on the calls until they are tested on a batch that mixes the classes."
    return [
        ResultWarning(code="confounded", message=f"In the training cohort, {warning} {advice}")
        for warning in confounding
    ], numbered(batches for what, batches in groupings.items() if what not in given_away)


def _shared_genes(
    parts: Sequence[Labelled], sources: list[Source], policy: str, warn: Warn
) -> list[str]:
    first = Counter(parts[0].profiles.genes)
    shared = set(first).intersection(*(part.profiles.genes for part in parts[1:]))
    shared = shared.difference(*(source.unmeasured for source in sources))
    if not shared:
        raise InputError("The expression files have no gene in common. Use one kind of identifier.")
    if len(shared) < max(len(set(part.profiles.genes)) for part in parts):
        each = "study" if len(sources) > 1 else "file"
        warn(f"Only the {len(shared):,} genes that every {each} has are used.")
    if repeated := [gene for gene, n in first.items() if n > 1 and gene and not is_date(gene)]:
        warn(f"{len(repeated)} repeated genes are combined by their {policy}: {listing(repeated)}.")
    return sorted(shared)


def _matrix(
    parts: Sequence[Labelled], members: list[_Member], genes: list[str], policies: Sequence[str]
) -> Floats:
    """The members' values, with one column for each gene. Each study has a policy on repeats."""
    shape, table = (len(members), len(genes)), parts[0].profiles.values
    # Rows only move up, so a table that nobody else holds can become the matrix.
    reusable = len(parts) == 1 and parts[0].disposable and table.flags.writeable
    values = table[: shape[0], : shape[1]] if reusable else np.empty(shape)
    for f in {member.file for member in members}:
        part, columns = parts[f], defaultdict(list)
        for column, gene in enumerate(part.profiles.genes):
            columns[gene].append(column)
        firsts = np.array([columns[gene][0] for gene in genes])
        repeated = [(g, columns[gene]) for g, gene in enumerate(genes) if len(columns[gene]) > 1]
        moves = np.array([(k, m.row) for k, m in enumerate(members) if m.file == f]).reshape(-1, 2)
        for block in blocks(len(moves), 64):
            to, rows = moves[block, 0], part.profiles.values[moves[block, 1]]
            values[to] = rows[:, firsts]
            own = np.array([policies[members[k].study] for k in to])
            for (g, copies), policy in product(repeated, set(own)):
                values[to[own == policy], g] = combine(rows[:, copies][own == policy].T, policy)
    return values


def _library_sizes(parts: Sequence[Labelled], members: list[_Member]) -> Floats:
    sizes = [library_sizes(part.profiles) for part in parts]
    return np.array([sizes[member.file][member.row] for member in members])


def _notes(
    parts: Sequence[Labelled], genes: list[str], table: Columns | None
) -> dict[str, GeneNote]:
    """The user's table wins over the first file, and that over the later ones."""
    notes: dict[str, GeneNote] = {}
    for part in reversed(parts):
        notes |= gene_notes(part.profiles.genes, part.gene_details)
    notes |= annotated(genes, table) if table else {}
    return with_symbols(genes, notes, parts[0].profiles.entrez)


def _included(
    names: Sequence[str], notes: dict[str, GeneNote], genes: list[str], eligible: Ints
) -> list[int]:
    usable, included = {genes[g]: int(g) for g in eligible}, set[int]()
    for name, probes in zip(names, named_genes("include", names, notes, genes), strict=True):
        fitting = [gene for gene in ([name] if name in probes else probes) if gene in usable]
        if len(fitting) != 1:
            why = (
                f"stands for {listing(fitting)}. Name one"
                if fitting
                else "is excluded, off the panel or a housekeeper"
            )
            raise InputError(f"`include`: {quoted(name)} {why}.")
        included.add(usable[fitting[0]])
    return sorted(included)


def _eligible(
    genes: list[str],
    notes: dict[str, GeneNote],
    panel: Sequence[str] | None,
    barred: list[str],
    warn: Warn,
) -> Ints:
    if long := [gene for gene in genes if len(gene) > MAX_NAME]:
        raise InputError(f"The id {listing(long)} is over the limit of {MAX_NAME} characters.")
    usable = {gene for gene in genes if gene and not is_date(gene)}
    if panel is not None:
        usable &= on_panel(panel, aliases_of(genes, notes), warn)
    if not usable:
        raise InputError("No gene has a usable identifier. Name the genes in the first column.")
    if not (usable := usable.difference(barred)):
        raise InputError(
            "Every gene is excluded, a housekeeper or a copy of the label, so none is left."
        )
    return np.array([k for k, gene in enumerate(genes) if gene in usable])


def by_content(values: Floats, labels: Ints) -> Ints:
    """Order the rows by a weighted sum of their values, which rounding the values hardly moves."""
    # A plain sum would be the same for all the samples of a normalised cohort.
    weights = np.nan_to_num(np.fmax.reduce(values, axis=0))
    sums = np.concatenate(
        [np.nan_to_num(values[rows]) @ weights for rows in blocks(len(values), 16)]
    )
    sums = sums.astype(np.float32)  # so that the order of the additions leaves no trace
    distinct, counts = np.unique(sums, return_counts=True)
    tied = np.isin(sums, distinct[counts > 1])
    keys = [(sums[s], tied[s] and values[s].tobytes(), labels[s]) for s in range(len(values))]
    return np.array(sorted(range(len(values)), key=keys.__getitem__))


def rearrange(values: Floats, order: Ints) -> None:
    """Reorder the rows where they are."""
    for genes in blocks(values.shape[1], 256):
        values[:, genes] = values[order, genes]
