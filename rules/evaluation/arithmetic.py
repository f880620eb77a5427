"""Steps that every runtime must take alike. Arrays here have one column per sample."""

import numpy as np

from generules.rules.arrays import Floats

VALUE_LIMIT = 1e30  # Values are clamped to this, far beyond any threshold, so nothing overflows.
MIN_EXPONENT = -500.0  # Some databases refuse to underflow.


def ordered_sum(terms: Floats) -> Floats:
    """Add along the first axis strictly from first to last.

    numpy's own sum groups terms by the array's shape, so a sample's last bit would depend on the
    size of its batch.
    """
    if terms[0].size < 64:
        return np.add.accumulate(terms)[-1]
    total = terms[0].copy()
    for term in terms[1:]:
        total += term
    return total


def probabilities(points: Floats, scale: float, smoothing: float) -> Floats:
    """A softmax of the scaled points, with the share `smoothing` spread evenly over the classes."""
    odds = np.exp(np.maximum(scale * (points - points.max(axis=0)), MIN_EXPONENT))
    return (1.0 - smoothing) * (odds / ordered_sum(odds)) + smoothing / len(points)


def ranks_among(values: Floats, reference: Floats) -> Floats:
    """Return the percentage of a sample's measured reference values that lie below each value.

    An equal value counts as half, and NaN stays NaN. Give one sample, or (genes, samples).
    """
    if values.ndim == 2 and len(values) > 500:  # Then searching is quicker than comparing.
        return np.array(list(map(ranks_among, values.T, reference.T))).T.reshape(values.shape)
    measured = np.count_nonzero(~np.isnan(reference), axis=0)
    if values.ndim == 1:
        ordered = np.sort(reference)[:measured]
        halves = ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")
    else:
        halves = np.zeros(values.shape, np.int16)
        for part in np.array_split(reference, 1 + values.size * len(reference) // 500_000):
            halves += (part[:, None] < values).sum(axis=0, dtype=np.int16)
            halves += (part[:, None] <= values).sum(axis=0, dtype=np.int16)
    return np.where(np.isnan(values), np.nan, halves * 50.0 / np.where(measured, measured, np.nan))
