"""Steps that every runtime must take alike. Arrays here have one column per sample.

During an ONNX export the arguments are `Tensor`s in place of arrays. So some functions have two
forms with the same result: a quick one for arrays, and one that the export can record.
"""

import numpy as np

from generules.rules.arrays import Floats, Ints

VALUE_LIMIT = 1e30  # Values are clamped to this, far beyond any threshold, so nothing overflows.
MIN_EXPONENT = -500.0  # Exponents are raised to this, because some databases refuse to underflow.


def ordered_sum(terms: Floats) -> Floats:
    """Add along the first axis strictly from first to last.

    numpy's own sum groups terms by the array's shape, so a sample's last bit would depend on the
    size of its batch.
    """
    if not isinstance(terms, np.ndarray) or terms[0].size < 64:
        return np.add.accumulate(terms)[-1]
    total = terms[0].copy()
    for term in terms[1:]:
        total += term
    return total


def pick(rows: np.ndarray, index: Ints) -> np.ndarray:
    """For each sample s, take `rows[index[s], ..., s]`, such as the points of its leader."""
    if isinstance(index, np.ndarray):  # It takes a third of the time that the general form does.
        return rows[index, ..., np.arange(len(index))].T
    return np.take_along_axis(rows, index[(None,) * (rows.ndim - 1)], 0)[0]


def look_up(table: np.ndarray, index: Ints) -> np.ndarray:
    """Return `table[..., index]`, which NumPy cannot work out if the index is a `Tensor`."""
    return table.take(index, -1) if isinstance(index, np.ndarray) else index.look_up(table)


def lead_of(points: Floats, leader: Ints) -> Floats:
    """Say how far each sample's leader is ahead of the runner-up in (classes, samples) points."""
    is_leader = np.arange(len(points))[:, None] == leader
    return pick(points, leader) - np.where(is_leader, -VALUE_LIMIT, points).max(axis=0)


def probabilities(points: Floats, scale: float, smoothing: float) -> Floats:
    """Take a softmax of the scaled points, with the share `smoothing` split among the classes."""
    odds = np.exp(np.maximum(scale * (points - points.max(axis=0)), MIN_EXPONENT))
    return (1.0 - smoothing) * (odds / ordered_sum(odds)) + smoothing / len(points)


def ranks_among(values: Floats, reference: Floats) -> Floats:
    """Return the percentage of a sample's measured reference values that lie below each value.

    An equal value counts as half, and NaN stays NaN. Give one sample, or (genes, samples).
    """
    # Searching is quicker for many genes or few samples, but an ONNX graph can only compare.
    searchable = isinstance(values, np.ndarray) and values.ndim == 2
    if searchable and (len(values) > 500 or values.shape[1] < 20):
        return np.array(list(map(ranks_among, values.T, reference.T))).T.reshape(values.shape)
    measured = (~np.isnan(reference)).sum(axis=0)
    if values.ndim == 1:
        ordered = np.sort(reference)[:measured]
        halves = ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")
    else:
        halves = np.full_like(values, 0, np.int16)
        for other in reference:
            halves = halves + (other < values) + (other <= values)
    return np.where(np.isnan(values), np.nan, halves * 50.0 / np.where(measured, measured, np.nan))
