"""Telling what kind of values a cohort holds, and freezing their transform. No label is seen."""

from collections.abc import Callable, Mapping

import numpy as np

from generules.learn.data.cohort import Cohort
from generules.rules.arrays import Floats, Ints
from generules.rules.evaluation.transforms import HIGHEST_LOG, TRANSFORMS, Housekeeping
from generules.rules.format.schema import SMALLEST, Input, TransformName

FLOOR_PERCENTILE = 10  # A higher floor hides more background noise, and more faint markers.
WHOLE_PROFILE = 0.9  # of the training genes; a sum of fewer would understate the library
SHALLOW = 0.05  # of the median training library; lower accepts noisier counts
DEEP_ENOUGH = 500_000  # reads, however deep the training libraries were
FLOORED = 0.02  # of the values; counts that pass a filter put fewer on any one number
LOWEST_PERCENTILE = 0.5  # of the detected values: about the limit of detection
USUAL_REACH = 2.5  # standard deviations: the training range, without any one patient's value
LEVEL_MARGIN = 4.0  # doublings past the training range: 16 times more or less RNA
MAX_INSPECTED = 2_000_000  # values; enough for steady percentiles, and quick to sort


def detect_transform(matrix: Floats, why_counts: str | None = None) -> tuple[TransformName, str]:
    """Return the transform that suits (samples, genes) values, and the reason."""
    values = inspected(matrix, np.arange(len(matrix)))
    if why_counts:
        return "log2-cpm", why_counts
    top = float(np.percentile(values, 99.9))
    median = np.median(values)
    if values.min() > 0 and 0.5 < median < 2 and top > 8 * median:
        return "log2", "the values lie around 1 with a long upper tail, like unlogged ratios"
    if top < HIGHEST_LOG:
        return "none", f"nearly all values are under {top:.3g}, so they are on a log scale already"
    whole = np.mean(values[values > 0] % 1 == 0)
    if values.min() == 0 and np.mean(values == 0) >= 0.01 and whole > 0.5:
        return "log2-cpm", "the values are whole numbers with many zeros, like read counts"
    if np.mean(values > 0) < 0.55 and values.min() < -top / 3:
        return "none", "the values spread evenly around zero, so they have no logarithm"
    if whole == 1:
        return "log2", (
            f"values reach {top:,.0f} and, though they are whole numbers, nothing else says that "
            "they are read counts (if they are, give --transform log2-cpm)"
        )
    return "log2", f"values reach {top:,.0f}, like unlogged intensities or TPM"


def could_be_logs(matrix: Floats) -> bool:
    """Small decimals, as under the heading "vst_counts". Estimated counts are decimals too."""
    values = inspected(matrix, np.arange(len(matrix)))
    return bool((values % 1).any() and np.percentile(values, 99) < HIGHEST_LOG)


def could_be_counts(matrix: Floats) -> bool:
    """Whole numbers past any log scale. An array's would be negative, or pile up at a floor."""
    values = inspected(matrix, np.arange(len(matrix)))
    lowest, commonest = values.min(), np.mean(values == values.min())
    floored = lowest > 1 and commonest > FLOORED
    return bool(
        lowest >= 0 and values.max() > HIGHEST_LOG and not floored and not (values % 1).any()
    )


def fit_input(cohort: Cohort, rows: Ints) -> Input:
    """Freeze the settings of a cohort's transform from the given training rows."""
    name = cohort.transform
    fitted = SETTINGS[name](cohort, rows)
    return Input.model_validate(
        {"transform": name, "duplicates": TRANSFORMS[name].duplicates, **fitted, **cohort.settings}
    )


def fewest_reads(library_sizes: Floats) -> float:
    return float(f"{np.clip(SHALLOW * np.median(library_sizes), 1, DEEP_ENOUGH):.1g}")


def _floor(cohort: Cohort, rows: Ints) -> dict[str, float]:
    values = inspected(cohort.values, rows)
    floor = np.percentile(values[values > 0], FLOOR_PERCENTILE) if (values > 0).any() else 1.0
    return {"floor": max(float(f"{floor:.3g}"), SMALLEST)}


def _library(cohort: Cohort, rows: Ints) -> dict[str, float]:
    assert cohort.library_size is not None
    measured = np.median([np.count_nonzero(~np.isnan(cohort.values[row])) for row in rows])
    return {
        "profile_genes": int(np.ceil(WHOLE_PROFILE * measured)),
        "min_library_size": fewest_reads(cohort.library_size[rows]),
    }


def _housekeeping(cohort: Cohort, rows: Ints) -> dict[str, object]:
    kind = TRANSFORMS[cohort.transform]
    assert issubclass(kind, Housekeeping)
    level = kind.level(cohort.values[rows[:, None], cohort.reference].T)
    step = 1 + len(rows) * len(cohort.genes) // MAX_INSPECTED
    above = kind.direction * (kind.logged(cohort.values[rows[::step]]) - level[::step, None])
    reach = USUAL_REACH * level.std() + LEVEL_MARGIN
    low, high = np.round([level.mean() - reach, level.mean() + reach], 1).tolist()
    return {
        "lowest": float(np.floor(np.nanpercentile(above, LOWEST_PERCENTILE))),
        "housekeeping": {"low": low, "high": high},
    }


SETTINGS: dict[TransformName, Callable[[Cohort, Ints], Mapping[str, object]]] = {
    "none": lambda *_: {},
    "log2": _floor,
    "log2-cpm": _library,
    "rank": lambda *_: {},
    "delta-ct": _housekeeping,
    "log2-housekeeping": _housekeeping,
}


def inspected(matrix: Floats, rows: Ints) -> Floats:
    """The measured values of the rows, or of evenly spaced ones if there are very many."""
    values = matrix[rows[:: 1 + len(rows) * matrix.shape[1] // MAX_INSPECTED]].ravel()
    values = values[~np.isnan(values)]
    return values if len(values) else np.zeros(1)
