"""Putting samples in an order that neither their names nor their places in a file can change."""

import numpy as np

from generules.learn.kernels import blocks
from generules.rules.arrays import Floats, Ints


def by_content(values: Floats, labels: Ints) -> Ints:
    """Order the rows by a weighted sum of their values, which rounding the values hardly moves."""
    # A plain sum would be the same for all the samples of a normalised cohort.
    weights = np.nan_to_num(np.fmax.reduce(values, axis=0))
    sums = np.concatenate([np.nan_to_num(values[own]) @ weights for own in blocks(len(values), 16)])
    sums = sums.astype(np.float32)  # so that the order of the additions leaves no trace
    distinct, counts = np.unique(sums, return_counts=True)
    tied = np.isin(sums, distinct[counts > 1])
    keys = [(sums[s], tied[s] and values[s].tobytes(), labels[s]) for s in range(len(values))]
    return np.array(sorted(range(len(values)), key=keys.__getitem__))


def rearrange(values: Floats, order: Ints) -> None:
    """Reorder the rows where they are."""
    for genes in blocks(values.shape[1], 256):
        values[:, genes] = values[order, genes]
