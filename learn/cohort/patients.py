"""Telling which samples are one patient's, so that none tests a model that learned from another."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from generules.learn.cohort.cohort import MANY_GENES
from generules.learn.cohort.labels import Label
from generules.rules.arrays import Floats, Ints
from generules.rules.evaluation.transforms import HIGHEST_LOG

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
