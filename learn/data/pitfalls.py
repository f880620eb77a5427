"""Looking over a cohort's values for what would spoil a model, or flatter its validation."""

import hashlib
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from generules.rules.arrays import Floats, Ints
from generules.rules.errors import listing
from generules.rules.evaluation.transforms import HIGHEST_LOG

MIN_DISTINCT = 20  # Profiles with fewer different values can be equal by chance.
GENES_INSPECTED = 2000  # enough for a sample's 99th percentile
GIVEN_AWAY = 0.85  # A lower share also warns of batches that merely lean towards a class.


def copies(values: Floats) -> list[list[int]]:
    """Return the groups of rows that hold the same profile."""
    rows = defaultdict(list)
    for row, profile in enumerate(values):
        rows[hashlib.sha256(np.ascontiguousarray(profile).data).digest()].append(row)
    repeated = (group for group in rows.values() if len(group) > 1)
    return [group for group in repeated if len(np.unique(values[group[0]])) >= MIN_DISTINCT]


def number_patients(keys: Sequence[Hashable], copied: list[list[int]]) -> Ints | None:
    """Number the patients, if any has more than one sample. Copies of a profile are one's."""
    numbers: dict[Hashable, int] = {}
    patients = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    for group in copied:
        patients[np.isin(patients, patients[group])] = patients[group[0]]
    return patients if len(np.unique(patients)) < len(keys) else None


def mixed_scales(values: Floats, samples: Sequence[str]) -> str | None:
    """Say so if some rows look logged while others are far too high to be."""
    logged, unlogged = [], []
    for name, profile in zip(
        samples, values[:, :: 1 + values.shape[1] // GENES_INSPECTED], strict=True
    ):
        measured = profile[~np.isnan(profile)]
        top = np.percentile(measured, 99) if len(measured) else 0
        if top > 10 * HIGHEST_LOG:
            unlogged.append(name)
        elif top < HIGHEST_LOG and (measured % 1).any():  # Whole numbers are a shallow library.
            logged.append(name)
    if not (logged and unlogged):
        return None
    logged, unlogged = sorted(logged), sorted(unlogged)
    return (
        f"{len(logged)} samples look logged ({listing(logged, 3)}) and {len(unlogged)} do not "
        f"({listing(unlogged, 3)}). Put them on one scale, or use --portable."
    )


def label_columns(values: Floats, labels: Ints) -> Ints:
    """Return the columns that have one value in each class, and so only repeat the label."""
    typical = values[np.unique(labels, return_index=True)[1]]
    columns = np.flatnonzero(np.ptp(typical, axis=0) > 0)
    for profile, label in zip(values, labels, strict=True):
        columns = columns[profile[columns] == typical[label, columns]]
    return columns


def confounded(batches: Sequence[Hashable], labels: Ints, patients: Ints | None) -> list[int]:
    """Return the classes that a sample's batch gives away. A batch of None is unknown.

    Each sample is guessed to be of a class if most other patients' samples in its batch are. So
    batches of one sample, or of one patient, give nothing away.
    """
    batch, _ = pd.factorize(pd.Series(batches, dtype=object))
    patient = np.arange(len(labels)) if patients is None else patients
    in_class = pd.DataFrame(np.eye(labels.max() + 1)[labels])
    others = in_class.groupby(batch).transform("sum")
    others -= in_class.groupby([batch, patient]).transform("sum")
    guessed = (2 * others).gt(others.sum(axis=1), axis=0).to_numpy() & (batch >= 0)[:, None]
    return [
        c
        for c, said in enumerate(guessed.T)
        if min(said[labels == c].mean(), 1 - said[labels != c].mean()) >= GIVEN_AWAY
    ]
