"""Telling which samples are one patient's, so that folds and tests count each patient once."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from generules.learn.cohort.examples import MANY_GENES
from generules.learn.cohort.labels import Label
from generules.learn.listener import Warn
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.transforms import HIGHEST_LOG
from generules.rules.format.validation import SIGNAL_Z, beats_chance

MIN_VALUES = 20  # Profiles with fewer different values can be alike by chance.
MOST_REPLICATES = 12  # A larger group of close samples is more likely a subtype.
# Replicates lie this much nearer each other than the next sample, and than samples usually lie to
# their neighbours. In 18 public cohorts, a higher limit begins to join distinct patients.
NEAR = 0.6
NEAR_IF_MOST_OF_CLASS = 0.2  # On a panel of markers, a small class is itself a tight cluster.
# Another study may well give an id such as P1 or 017 to another patient.
SERIAL_ID = re.compile(r"\D*0*\d{1,4}\D?")
_TCGA_PATIENT = re.compile(r"TCGA[-._](\w\w)[-._]([0-9A-Z]{4})(?![0-9A-Z])", re.IGNORECASE)

Groups = list[list[int]]  # Each group lists some rows.


def number_patients(n_samples: int, groups: Groups) -> Ints:
    """Number the patients as they appear. Groups that share a row are one patient."""
    links = np.array([(group[0], row) for group in groups for row in group], int).reshape(-1, 2)
    graph = coo_array((np.ones(len(links)), tuple(links.T)), shape=(n_samples, n_samples))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def patients_of(names: list[str], groups: Groups, copies: Groups, warn: Warn) -> Ints:
    """Number the patients by their ids' `groups`, and warn where other evidence joins more."""
    by_evidence = {"a TCGA barcode": by_barcode(names), "nearly the same values": copies}
    for evidence, further in by_evidence.items():
        known = number_patients(len(names), groups)
        if further := [rows for rows in further if np.ptp(known[rows])]:
            sets = sorted({" and ".join(sorted(names[row] for row in rows)) for rows in further})
            more = f"; and {len(sets) - 10} more" if len(sets) > 10 else ""
            warn(
                f"Samples that share {evidence} count as one patient's, and stay in one fold: "
                f"{'; '.join(sets[:10])}{more}."
            )
            groups += further
    return number_patients(len(names), groups)


def any_repeated(patients: Ints) -> bool:
    """Say whether any patient has several samples."""
    return len(np.unique(patients)) < len(patients)


def sharing(keys: Iterable[Hashable]) -> Groups:
    """Group the rows that have the same key. A key of None is unknown."""
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        rows[key].append(row)
    return [group for key, group in rows.items() if key is not None and len(group) > 1]


def by_id(labels: Sequence[Label], studies: Sequence[Hashable]) -> Groups:
    """Group the rows by id. A serial id holds within its study, and a number within its column."""
    rows = defaultdict(list)
    for row, (label, study) in enumerate(zip(labels, studies, strict=True)):
        for column, patient in enumerate(label.patients):
            scope = study if SERIAL_ID.fullmatch(patient) else None, column * patient.isdigit()
            rows[patient, scope].append(row)
    return [group for (patient, _), group in rows.items() if patient and len(set(group)) > 1]


def barcode_in(name: str) -> str | None:
    """Return the part of a TCGA barcode that names the patient."""
    found = _TCGA_PATIENT.search(name.casefold())
    return "-".join(["tcga", *found.groups()]) if found else None


def by_barcode(samples: Sequence[str]) -> Groups:
    return sharing(map(barcode_in, samples))


def replicates(values: Floats, labels: Ints) -> Groups:
    """Group the rows that are copies of one profile, or nearly."""
    digests = (hashlib.sha256(np.ascontiguousarray(profile).data).digest() for profile in values)
    copies = [rows for rows in sharing(digests) if len(np.unique(values[rows[0]])) >= MIN_VALUES]
    profiles, k = _standardised(values), min(MOST_REPLICATES, len(values) // 3)
    if profiles.shape[1] < MIN_VALUES or k < 2:
        return copies
    search = NearestNeighbors(n_neighbors=k, algorithm="brute").fit(profiles)
    distances, neighbours = search.kneighbors()
    # Compare the distance to the m-th neighbour with that to the next, or with the usual if less.
    beyond = np.minimum(distances[:, 1:], np.median(distances[:, -1]))
    nearness = (distances[:, :-1] + 1e-4) / (beyond + 1e-4)
    sizes, near = np.bincount(labels), []
    for row, m in zip(*np.nonzero(nearness < NEAR), strict=True):
        group = [int(row), *neighbours[row, : m + 1].tolist()]
        most_of_class = 2 * np.sum(labels[group] == labels[row]) > sizes[labels[row]]
        if not most_of_class or nearness[row, m] < NEAR_IF_MOST_OF_CLASS:
            near.append(group)
    return copies + near


def _standardised(values: Floats) -> Floats:
    """Log the values, remove each sample's level and each gene's, and put missing values at 0."""
    varying = np.flatnonzero(np.fmax.reduce(values) > np.fmin.reduce(values))
    profiles = np.ma.masked_invalid(values[:, varying[:: 1 + len(varying) // MANY_GENES]])
    if not len(varying):
        return np.zeros(profiles.shape)
    positive = profiles.compressed()[profiles.compressed() > 0]
    if len(positive) and np.percentile(positive, 99) > HIGHEST_LOG:
        profiles = np.ma.log2(np.ma.maximum(profiles, np.percentile(positive, 10)))
    profiles = profiles - profiles.mean(axis=1, keepdims=True)
    profiles = (profiles - profiles.mean(axis=0)).filled(0.0)
    spread = profiles.std(axis=0)
    return profiles / (spread + np.median(spread) + 1e-12)


@dataclass(frozen=True)
class Sampling:
    """Each sample's patient and batches, which say how far the samples are independent."""

    patients: Ints
    batches: Sequence[Ints] = ()  # Each numbers one kind of batch, with -1 for an unknown one.

    def take(self, samples: Ints | Bools) -> Self:
        return type(self)(self.patients[samples], [batch[samples] for batch in self.batches])

    def shows_signal(self, truth: Ints, answers: Ints) -> bool:
        """Say whether the answers beat chance, both over all patients and within their batches."""
        within = (self._beats_chance_within(batch, truth, answers) for batch in self.batches)
        return self.beats_chance(truth, answers) and all(within)

    def beats_chance(self, truth: Ints, answers: Ints) -> bool:
        shares = 1 / self._copies(truth)
        sizes, right = (np.bincount(truth, shares * hits) for hits in (1, answers == truth))
        return beats_chance((right[sizes > 0] / sizes[sizes > 0]).mean(), sizes[sizes > 0])

    def _copies(self, truth: Ints) -> Ints:
        """Count the samples that each sample's patient has in its class. They share one vote."""
        pairs = self.patients * (truth.max() + 1) + truth
        return np.bincount(pairs)[pairs]

    def _beats_chance_within(self, batch: Ints, truth: Ints, answers: Ints) -> bool:
        """In Mantel and Haenszel's test, chance is the answers shuffled inside each batch.

        A batch of one patient holds no comparison, so it joins the samples of no known batch.
        """
        names, sizes = np.unique(np.unique([batch, self.patients], axis=1)[0], return_counts=True)
        batch = np.where(np.isin(batch, names[sizes > 1]), batch, -1)
        copies, one_hot = self._copies(truth), np.eye(max(truth.max(), answers.max()) + 1)
        # Each class has the same weight, as in the balanced accuracy.
        classes = one_hot[truth] / np.bincount(truth, 1 / copies)[truth, None]
        excess = variance = 0.0
        for members in np.unique(batch)[:, None] == batch:
            votes = 1 / copies[members]
            actual, said = (
                np.sqrt(votes)[:, None] * (table - np.average(table, 0, votes))
                for table in (classes[members], one_hot[answers[members]])
            )
            excess += np.sum(actual * said)
            variance += np.sum((actual.T @ actual) * (said.T @ said)) / max(votes.sum() - 1, 1)
        return bool(excess > SIGNAL_Z * np.sqrt(variance + 1e-12))
