"""Looking over a cohort's values for what would spoil a model, or flatter its validation."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from generules.rules.arrays import Floats, Ints
from generules.rules.errors import listing
from generules.rules.evaluation.transforms import HIGHEST_LOG

GENES_INSPECTED = 2000  # enough for a sample's 99th percentile
ONE_VALUE = 0.9  # of each class, since a label's copy may have a few slips
GIVEN_AWAY = 0.85  # A lower share also stops at batches that merely lean towards a class.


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
    columns, typical = np.arange(values.shape[1]), np.empty((0, values.shape[1]))
    for c in np.unique(labels):
        rows = np.flatnonzero(labels == c)
        # A few rows rule out nearly every gene, which spares a pass over the whole matrix.
        for inspected, needed in ((rows[:9], 0.5), (rows, ONE_VALUE)):
            ordered = np.sort(values[inspected[:, None], columns], axis=0)
            measured = np.count_nonzero(~np.isnan(ordered), axis=0)
            middle = ordered[np.maximum(measured - 1, 0) // 2, np.arange(len(columns))]
            kept = (ordered == middle).sum(axis=0) >= needed * measured
            columns, typical, middle = columns[kept], typical[:, kept], middle[kept]
        typical = np.vstack([typical, middle])
    return columns[np.fmax.reduce(typical) > np.fmin.reduce(typical)]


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
