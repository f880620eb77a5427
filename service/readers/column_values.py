"""Comparing a column's values with those of columns that are known to be samples."""

from enum import Enum

import numpy as np

from generules.rules.arrays import Floats
from generules.rules.evaluation.transforms import HIGHEST_LOG

MIN_ROWS = 8  # Fewer values are no evidence either way.
# Wider limits ask fewer questions of real samples, and let more auxiliary columns pass for samples.
MAX_SHIFT = 2.0  # of the median, in log2. It is doubled for counts, because depth differs.
MAX_STRETCH = 3.0  # The spread of the values may be this many times wider or narrower.
SAME_QUANTILES = 0.75  # Quantiles that differ by less, in log2, are as good as equal.
# Rank correlations. Replicates can reach the first too, but neither of them is always the higher.
FOLLOWING, RELATED, UNRELATED = 0.97, 0.5, 0.25


class Finding(Enum):
    ALIKE = "its values are like the other samples'"
    TOO_FEW = "there are too few values to tell"
    BLANK = "it is empty or constant"
    OTHER_SCALE = "its values are on another scale"
    FOLLOWING = "its values follow another column's, always to one side"
    SUMMARY = "its values sum up the other columns"
    NOT_EXPRESSION = "its values are not like expression"


def compare(values: Floats, samples: Floats, neighbours: Floats, suspect: bool) -> Finding:
    """Compare one column with the (rows, n) columns of samples, and with those next to it.

    A `suspect` column, whose heading speaks against it, gets no benefit of the doubt.
    """
    reference = samples[:, 0]
    if len(values) >= MIN_ROWS and len(np.unique(values[~np.isnan(values)])) < 2:
        return Finding.BLANK
    own, usual = _paired(values, reference)
    if len(own) < MIN_ROWS:
        return Finding.TOO_FEW
    if _is_code(own) and not _is_code(usual):
        return Finding.NOT_EXPRESSION
    if _is_summary(values, samples, suspect):
        return Finding.SUMMARY
    if any(_follows(values, other) for other in (reference, *neighbours.T)):
        return Finding.FOLLOWING
    quantiles, expected = _quantiles(own), _quantiles(usual)
    same = np.abs(quantiles - expected).max() <= SAME_QUANTILES
    # Samples correlate, since genes have usual levels. Log ratios, which can be negative, need not.
    if samples.shape[1] > 1:
        should_correlate = _correlation(reference, samples[:, 1]) > RELATED
    else:
        should_correlate = suspect and usual.min() >= 0
    if should_correlate and _correlation(own, usual) < UNRELATED and (suspect or not same):
        return Finding.NOT_EXPRESSION
    whole = [not (column % 1).any() for column in (own, usual)]
    stretch = (np.ptp(quantiles) + 1e-9) / (np.ptp(expected) + 1e-9)
    comparable = _is_logged(own) == _is_logged(usual) and whole[0] == whole[1]
    near = abs(quantiles[1] - expected[1]) <= min(MAX_SHIFT * (1 + all(whole)), np.ptp(expected))
    alike = same or (comparable and near and 1 / MAX_STRETCH < stretch < MAX_STRETCH)
    return Finding.ALIKE if alike else Finding.OTHER_SCALE


def _paired(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """Keep the rows in which both columns have a value."""
    both = ~np.isnan(first) & ~np.isnan(second)
    return first[both], second[both]


def _is_code(values: Floats) -> bool:
    """Whether the values are flags, probabilities or row numbers."""
    few = len(np.unique(values)) <= min(max(3, len(values) // 8), 12) and not (values % 1).any()
    return bool(few or (values.min() >= 0 and values.max() <= 1) or np.ptp(np.diff(values)) == 0)


def _is_summary(values: Floats, samples: Floats, suspect: bool) -> bool:
    """Whether the values are a statistic of the samples' values, such as their mean."""
    complete = ~np.isnan(samples).any(axis=1) & ~np.isnan(values)
    values, samples = values[complete], samples[complete]
    if samples.shape[1] < 2 or len(values) < MIN_ROWS or (values == samples.T).all(axis=1).any():
        return False
    statistics = [samples.sum(axis=1)]
    if suspect or samples.shape[1] > 2:  # The mean of just two samples may be a real mixture.
        statistics += [f(samples, axis=1) for f in (np.mean, np.median, np.std, np.min, np.max)]
        statistics.append(samples.std(axis=1, ddof=1))
    if 2 < samples.shape[1] <= len(values) / 3:  # Least squares finds the mean of any subgroup.
        weights = np.linalg.lstsq(samples, values)[0]
        if np.count_nonzero(weights > 1e-3) > 1:
            statistics.append(samples @ weights)
    if any(np.allclose(values, statistic, rtol=2e-3, atol=6e-3) for statistic in statistics):
        return True
    inside = (samples.min(axis=1) <= values) & (values <= samples.max(axis=1))
    related = _correlation(values, samples[:, 0]) > RELATED
    return bool(suspect and samples.shape[1] > 2 and inside.mean() > 0.98 and related)


def _follows(values: Floats, other: Floats) -> bool:
    """Whether the values track another column from one side, as the end of an interval does."""
    values, other = _paired(values, other)
    above, below = (values > other).sum(), (values < other).sum()
    one_sided = above + below >= MIN_ROWS and min(above, below) <= 0.02 * (above + below)
    same_scale = one_sided and _is_logged(values) == _is_logged(other)
    return same_scale and _correlation(values, other) > FOLLOWING


def _is_logged(values: Floats) -> bool:
    return bool(np.percentile(values, 99) < HIGHEST_LOG)


def _quantiles(values: Floats) -> Floats:
    logs = values if _is_logged(values) else np.log2(np.maximum(values, 1))
    return np.percentile(logs, [15, 50, 85])


def _correlation(first: Floats, second: Floats) -> float:
    """Return Spearman's correlation, or 0 if either column has no two different values."""
    x, y = (np.sort(column).searchsorted(column) for column in _paired(first, second))
    return float(np.corrcoef(x, y)[0, 1]) if x.any() and y.any() else 0.0
