"""What a column's values say of it, beside those of columns that are samples."""

from enum import Enum

import numpy as np

from generules.rules.arrays import Floats
from generules.rules.evaluation.transforms import HIGHEST_LOG

MIN_ROWS = 8  # Fewer values are no evidence either way.
# Wider limits ask fewer questions of real samples, and let more auxiliary columns pass for samples.
MAX_SHIFT = 2.0  # in log2; between libraries, whose depth differs, twice that
MAX_STRETCH = 3.0
SAME_QUANTILES = 0.75  # in log2
TIED = 0.97  # Replicates can correlate this well, but not with one of them always the higher.
RELATED, UNRELATED = 0.5, 0.25


class Look(Enum):
    ALIKE = "its values are like the other samples'"
    UNTOLD = "there are too few values to tell"
    BLANK = "it is empty or constant"
    SHIFTED = "its values are on another scale"
    TIED = "its values follow another column's, always to one side"
    SUMMARY = "its values sum up the other columns"
    FOREIGN = "its values are not like expression"


def look(values: Floats, samples: Floats, neighbours: Floats, suspect: bool) -> Look:
    """Compare one column with the (rows, n) columns of samples, and with those next to it.

    A `suspect` column, whose heading speaks against it, gets no benefit of the doubt.
    """
    if len(values) < MIN_ROWS:
        return Look.UNTOLD
    reference = samples[:, 0]
    if len(np.unique(values[~np.isnan(values)])) < 2:
        return Look.BLANK
    both = ~np.isnan(values) & ~np.isnan(reference)
    if both.sum() < MIN_ROWS:
        return Look.UNTOLD
    if _is_code(values[both]) and not _is_code(reference[both]):
        return Look.FOREIGN
    if _sums_up(values, samples, suspect):
        return Look.SUMMARY
    if any(_is_tied(values, other) for other in (reference, *neighbours.T)):
        return Look.TIED
    quantiles, usual = _quantiles(values[both]), _quantiles(reference[both])
    same = np.abs(quantiles - usual).max() <= SAME_QUANTILES
    # Log ratios have no usual order of genes, so a lack of correlation says nothing of them.
    ordered = samples.shape[1] > 1 and _correlation(reference, samples[:, 1]) > RELATED
    presumed = suspect and samples.shape[1] == 1 and reference[both].min() >= 0
    if (
        (ordered or presumed)
        and _correlation(values, reference) < UNRELATED
        and (suspect or not same)
    ):
        return Look.FOREIGN
    whole = [not (column[both] % 1).any() for column in (values, reference)]
    stretch = (np.ptp(quantiles) + 1e-9) / (np.ptp(usual) + 1e-9)
    comparable = _is_logged(values[both]) == _is_logged(reference[both]) and whole[0] == whole[1]
    near = abs(quantiles[1] - usual[1]) <= min(MAX_SHIFT * (1 + all(whole)), np.ptp(usual))
    alike = same or (comparable and near and 1 / MAX_STRETCH < stretch < MAX_STRETCH)
    return Look.ALIKE if alike else Look.SHIFTED


def _is_code(values: Floats) -> bool:
    """Flags, probabilities and row numbers."""
    few = len(np.unique(values)) <= min(max(3, len(values) // 8), 12) and not (values % 1).any()
    return bool(few or (values.min() >= 0 and values.max() <= 1) or np.ptp(np.diff(values)) == 0)


def _sums_up(values: Floats, samples: Floats, suspect: bool) -> bool:
    whole = ~np.isnan(samples).any(axis=1) & ~np.isnan(values)
    values, samples = values[whole], samples[whole]
    if samples.shape[1] < 2 or len(values) < MIN_ROWS or (values == samples.T).all(axis=1).any():
        return False
    if suspect or samples.shape[1] > 2:
        statistics = [
            f(samples, axis=1) for f in (np.sum, np.mean, np.median, np.std, np.min, np.max)
        ]
        statistics.append(samples.std(axis=1, ddof=1))
    else:  # Of two samples, a third may well be the mixture.
        statistics = [samples.sum(axis=1)]
    if 2 < samples.shape[1] <= len(values) / 3:  # The mean of some of them, whichever they are.
        weights = np.linalg.lstsq(samples, values)[0]
        if np.count_nonzero(weights > 1e-3) > 1:
            statistics.append(samples @ weights)
    if any(np.allclose(values, statistic, rtol=2e-3, atol=6e-3) for statistic in statistics):
        return True
    inside = (samples.min(axis=1) <= values) & (values <= samples.max(axis=1))
    related = _correlation(values, samples[:, 0]) > RELATED
    return bool(suspect and samples.shape[1] > 2 and inside.mean() > 0.98 and related)


def _is_tied(values: Floats, other: Floats) -> bool:
    both = ~np.isnan(values) & ~np.isnan(other)
    values, other = values[both], other[both]
    above, below = (values > other).sum(), (values < other).sum()
    one_sided = above + below >= MIN_ROWS and min(above, below) <= 0.02 * (above + below)
    return (
        one_sided and _is_logged(values) == _is_logged(other) and _correlation(values, other) > TIED
    )


def _is_logged(values: Floats) -> bool:
    return bool(np.percentile(values, 99) < HIGHEST_LOG)


def _quantiles(values: Floats) -> Floats:
    logs = values if _is_logged(values) else np.log2(np.maximum(values, 1))
    return np.percentile(logs, [15, 50, 85])


def _correlation(first: Floats, second: Floats) -> float:
    """Spearman's, with tied values sharing a rank."""
    both = ~np.isnan(first) & ~np.isnan(second)
    ranks = [np.sort(column[both]).searchsorted(column[both]) for column in (first, second)]
    if both.sum() < 2 or not all(ranked.any() for ranked in ranks):
        return 0.0
    return float(np.corrcoef(ranks[0], ranks[1])[0, 1])
