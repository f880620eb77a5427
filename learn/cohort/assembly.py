"""Assembling labelled tables into one cohort, without what would spoil or flatter its model."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from generules.learn.cohort.annotation import chosen_columns, cohort_notes, under_shared_ids
from generules.learn.cohort.cohort import Cohort
from generules.learn.cohort.labels import (
    Label,
    Labelled,
    check_sizes,
    chosen_classes,
    diagnoses,
    named_classes,
    one_spelling,
    warn_of_unlabelled,
)
from generules.learn.cohort.patients import Groups, by_barcode, by_id, number_patients, replicates
from generules.learn.cohort.quality import (
    batch_columns,
    confounded,
    label_columns,
    library_sizes,
    numbered,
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
from generules.rules.format.schema import ResultWarning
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
    names, places = np.array([m.name for m in members], object), [m.place for m in members]
    study_of = np.array([studies.index(member.study) for member in members])

    copies = replicates_across(values, labels, study_of) if several else replicates(values, labels)
    copies += [np.argsort(order)[group].tolist() for group in within]
    patients = _patients(names, by_id([m.label for m in members], study_of.tolist()), copies, warn)
    if to_learn:
        check_sizes(classes, labels, patients, warn)
    for k in () if parameters.portable else range(len(studies)):
        refuse_mixed_scales(values[study_of == k] if several else values, [*names[study_of == k]])
    notes = cohort_notes(parts, genes, parameters.genes)
    leaks = [genes[g] for g in label_columns(values, labels)] if to_learn else []
    if leaks:
        warn(f"Left out as a copy of the label, with one value in each class: {listing(leaks)}.")
    eligible, included = chosen_columns(genes, notes, parameters, housekeepers + leaks, warn)
    accepted = parameters.accept_confounding
    confounding, batches = _confounding(members, labels, classes, patients, accepted)
    for warning in confounding:
        warn(warning.message)

    each = ", ".join(f"{n} {c}" for c, n in zip(classes, np.bincount(labels), strict=True))
    listener.tell(f"{len(labels):,} samples ({each}) and {len(eligible):,} genes.")
    for study in studies:
        whose = f" of {quoted(study.platform.study)}" if several else ""
        listener.tell(
            f"Transform{whose}: {study.platform.transform}, because {study.why_transform}."
        )
    if housekeepers:
        listener.tell(f"Housekeepers: {listing(housekeepers, 30)}.")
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
        marked_train=np.array([m.label.split.lower() in ("train", "training") for m in members]),
        has_panel=parameters.panel is not None,
        batches=batches,
        patient_digests=digests_of(names.tolist(), [member.label for member in members], values),
        notes=notes,
        warnings=confounding,
        reference=[genes.index(gene) for gene in housekeepers],
        included=included,
        places=np.array(places),
        failed=failed,
        replicates=copies,
    )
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
    present, wanted = sorted(set(spelling.values())), parameters.classes
    declined = named_classes("decline", present, parameters.decline)
    others = [name for name in present if name not in declined]
    chosen = chosen_classes(present, wanted) if wanted else diagnoses(others, warn)
    if not (classes := sorted({*chosen, *declined})):
        raise InputError("No sample has a label. Check the label column.")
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


def _patients(names: np.ndarray, groups: Groups, copies: Groups, warn: Warn) -> Ints:
    """Number the patients by their ids' `groups`, and warn where other evidence joins more."""
    by_evidence = {"a TCGA barcode": by_barcode(names.tolist()), "nearly the same values": copies}
    for evidence, further in by_evidence.items():
        known = number_patients(len(names), groups)
        if further := [rows for rows in further if np.ptp(known[rows])]:
            sets = sorted({" and ".join(sorted(names[rows])) for rows in further})
            more = f"; and {len(sets) - 10} more" if len(sets) > 10 else ""
            warn(
                f"Samples that share {evidence} count as one patient's, and stay in one fold: "
                f"{'; '.join(sets[:10])}{more}."
            )
            groups += further
    return number_patients(len(names), groups)


def _confounding(
    members: list[_Member], labels: Ints, classes: list[str], patients: Ints, accepted: bool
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
