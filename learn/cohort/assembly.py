"""Assembling labelled tables into one cohort, without what would spoil or flatter its model."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress, product
from typing import NamedTuple

import numpy as np
import pandas as pd

from generules.learn.cohort.annotation import chosen_columns, cohort_notes, under_shared_ids
from generules.learn.cohort.cohort import Cohort
from generules.learn.cohort.labels import (
    Label,
    Labelled,
    check_sizes,
    classes_to_learn,
    one_spelling,
    warn_of_unlabelled,
)
from generules.learn.cohort.patients import by_id, patients_of, replicates
from generules.learn.cohort.quality import (
    check_batches,
    label_columns,
    library_sizes,
    refuse_mixed_scales,
)
from generules.learn.cohort.seen import digests_of
from generules.learn.cohort.studies import (
    Study,
    checked_for_alignment,
    replicates_across,
    studies_of,
)
from generules.learn.kernels import blocks
from generules.learn.listener import Listener, Warn
from generules.learn.parameters import Parameters
from generules.rules.arrays import Floats, Ints
from generules.rules.errors import InputError, listing, quoted
from generules.rules.genes.matching import combine
from generules.rules.vocabulary import is_date


class _Member(NamedTuple):
    """A sample to train on, and where it was read."""

    name: str
    file: int
    row: int
    place: int  # This counts the rows of all the files.
    label: Label
    study: Study


def assemble(
    parts: Sequence[Labelled], parameters: Parameters, listener: Listener, to_learn: bool = True
) -> Cohort:
    """Join the tables, ordering the samples by their values and the genes by their names.

    A bridge's cohort is not `to_learn` from. It is one study, with classes of any number and size.
    """
    warn = listener.warn
    warn_of_unlabelled(parts, warn)
    parts = under_shared_ids(parts, warn)
    studies = studies_of(parts, parameters, warn, as_one=not to_learn)
    failed = {place: cause for study in studies for place, cause in study.failed.items()}
    members, labels, classes = _members(parts, studies, parameters, warn)
    studies = [study for study in studies if any(member.study is study for member in members)]
    several, genes = len(studies) > 1, _shared_genes(parts, studies, warn)
    housekeepers = _housekeepers(studies, genes)

    # Both of these read the tables, which `_matrix` may overwrite.
    counts = any(study.kind.needs_library_size for study in studies)
    sizes = np.concatenate([library_sizes(part.profiles) for part in parts]) if counts else None
    within = list(_replicates_within(parts, members, labels, studies)) if several else []
    values = _matrix(parts, members, genes)
    order = by_content(values, labels)
    for block in blocks(len(genes), 256):  # Reorder the rows without a copy of the matrix.
        values[:, block] = values[order, block]
    members, labels = [members[k] for k in order], labels[order]
    names, known = [member.name for member in members], [member.label for member in members]
    places = np.array([member.place for member in members])
    study_of = np.array([studies.index(member.study) for member in members])

    copies = replicates_across(values, labels, study_of) if several else replicates(values, labels)
    copies += [np.argsort(order)[group].tolist() for group in within]
    patients = patients_of(names, by_id(known, study_of.tolist()), copies, warn)
    if to_learn:
        check_sizes(classes, labels, patients, warn)
    for k in () if parameters.portable else range(len(studies)):
        own = study_of == k
        refuse_mixed_scales(values[own] if several else values, list(compress(names, own)))
    notes = cohort_notes(parts, genes, parameters.genes)
    leaks = [genes[g] for g in label_columns(values, labels)] if to_learn else []
    if leaks:
        warn(f"Left out as a copy of the label, with one value in each class: {listing(leaks)}.")
    eligible, included = chosen_columns(genes, notes, parameters, housekeepers + leaks, warn)
    cohort = Cohort(
        values,
        genes,
        labels,
        classes,
        eligible,
        patients,
        study_of,
        platform=studies[0].platform,
        platforms=[study.platform for study in studies if several],
        library_size=None if sizes is None else sizes[places],
        marked_train=np.array([label.split.lower() in ("train", "training") for label in known]),
        has_panel=parameters.panel is not None,
        patient_digests=digests_of(names, known, values),
        notes=notes,
        reference=[genes.index(gene) for gene in housekeepers],
        included=included,
        places=places,
        failed=failed,
        replicates=copies,
    )
    files = [member.file for member in members]
    cohort = check_batches(files, known, cohort, parameters.accept_confounding, warn)

    each = ", ".join(f"{n} {c}" for c, n in zip(classes, np.bincount(labels), strict=True))
    listener.tell(f"{len(labels):,} samples ({each}) and {len(eligible):,} genes.")
    for study in studies:
        whose = f" of {quoted(study.platform.study)}" if several else ""
        listener.tell(f"Transform{whose}: {study.platform.transform}, because {study.why}.")
    if housekeepers:
        listener.tell(f"Housekeepers: {listing(housekeepers, 30)}.")
    return checked_for_alignment(cohort, listener)


def _housekeepers(studies: list[Study], genes: list[str]) -> list[str]:
    named = {tuple(study.housekeepers) for study in studies if study.housekeepers}
    if len(named) > 1:
        raise InputError("The studies' housekeepers differ. Name them with `housekeeping=A,B,C`.")
    if lacking := set().union(*named).difference(genes):
        raise InputError(f"`housekeeping`: not every study has {listing(sorted(lacking))}.")
    return list(min(named, default=()))


def _members(
    parts: Sequence[Labelled], studies: list[Study], parameters: Parameters, warn: Warn
) -> tuple[list[_Member], Ints, list[str]]:
    """Return the samples to train on in the order of the files, their labels, and the classes."""
    study_at = {p: study for study in studies for p in study.places if p not in study.failed}
    rows = ((f, row) for f, part in enumerate(parts) for row in range(len(part.labels)))
    members = [
        _Member(parts[f].profiles.samples[row], f, row, place, label, study_at[place])
        for place, (f, row) in enumerate(rows)
        if (label := parts[f].labels[row]) and place in study_at
    ]
    spelling = one_spelling([member.label.name for member in members], warn)
    classes = classes_to_learn(sorted(set(spelling.values())), parameters, warn)
    members = [member for member in members if spelling[member.label.name] in classes]
    return members, np.array([classes.index(spelling[m.label.name]) for m in members]), classes


def _replicates_within(
    parts: Sequence[Labelled], members: list[_Member], labels: Ints, studies: list[Study]
) -> Iterator[Ints]:
    """Look in each study alone, on all of its own genes. Groups hold positions among `members`."""
    kept = [replace(part, disposable=False) for part in parts]
    for study in studies:
        rows = np.flatnonzero([member.study is study for member in members])
        own = [members[row] for row in rows]
        genes = set.intersection(*({*parts[f].profiles.genes} for f in {m.file for m in own}))
        for group in replicates(_matrix(kept, own, sorted(genes)), labels[rows]):
            yield rows[group]


def _shared_genes(parts: Sequence[Labelled], studies: list[Study], warn: Warn) -> list[str]:
    first, policy = Counter(parts[0].profiles.genes), studies[0].kind.duplicates
    shared = set(first).intersection(*(part.profiles.genes for part in parts[1:]))
    if not (shared := shared.difference(*(study.unmeasured for study in studies))):
        raise InputError("The expression files have no gene in common. Use one kind of identifier.")
    if len(shared) < max(len(set(part.profiles.genes)) for part in parts):
        each = "study" if len(studies) > 1 else "file"
        warn(f"Only the {len(shared):,} genes that every {each} has are used.")
    if repeated := [gene for gene, n in first.items() if n > 1 and gene and not is_date(gene)]:
        warn(f"{len(repeated)} repeated genes are combined by their {policy}: {listing(repeated)}.")
    return sorted(shared)


def _matrix(parts: Sequence[Labelled], members: list[_Member], genes: list[str]) -> Floats:
    """Gather the members' values. Each study's transform says how to combine a repeated gene."""
    shape, table = (len(members), len(genes)), parts[0].profiles.values
    # Rows only move up, so a table that nobody else holds can become the matrix.
    reusable = len(parts) == 1 and parts[0].disposable and table.flags.writeable
    values = table[: shape[0], : shape[1]] if reusable else np.empty(shape)
    for f in {member.file for member in members}:
        profiles, columns = parts[f].profiles, defaultdict(list)
        for column, gene in enumerate(profiles.genes):
            columns[gene].append(column)
        firsts = np.array([columns[gene][0] for gene in genes])
        repeated = [(g, columns[gene]) for g, gene in enumerate(genes) if len(columns[gene]) > 1]
        moves = np.array([(k, m.row) for k, m in enumerate(members) if m.file == f])
        for block in blocks(len(moves), 64):
            to, rows = moves[block, 0], profiles.values[moves[block, 1]]
            values[to] = rows[:, firsts]
            own = np.array([members[k].study.kind.duplicates for k in to])
            for (g, copies), policy in product(repeated, set(own)):
                values[to[own == policy], g] = combine(rows[:, copies][own == policy].T, policy)
    return values


def by_content(values: Floats, labels: Ints) -> Ints:
    """Order the rows by a weighted sum of their values, which rounding the values hardly moves."""
    # A plain sum would be the same for all the samples of a normalised cohort.
    weights = np.nan_to_num(np.fmax.reduce(values, axis=0))
    parts = [np.nan_to_num(values[rows]) @ weights for rows in blocks(len(values), 16)]
    sums = np.concatenate(parts).astype(np.float32)  # The order of the additions leaves no trace.
    tied = pd.Index(sums).duplicated(keep=False)
    keys = [(sums[s], tied[s] and values[s].tobytes(), labels[s]) for s in range(len(values))]
    return np.array(sorted(range(len(values)), key=keys.__getitem__))
