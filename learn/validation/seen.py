"""Telling which samples a frozen model was trained or bridged on."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics.pairwise import nan_euclidean_distances

from generules.rules.arrays import Bools, Floats
from generules.rules.evaluation.engine import Evaluation
from generules.rules.evaluation.samples import Profiles
from generules.rules.model import Model, gathered

# A sample is a known one if it lies this much nearer it than known samples lie to their nearest.
# That allows for a file that was rounded. On under six genes chance comes nearer, so it is less.
NEAR, ENOUGH_GENES = 0.2, 6


def seen_by(model: Model, tables: Sequence[Profiles], evaluation: Evaluation) -> Bools | None:
    """None if the model lacks the private file that would tell."""
    marks = []
    for known in model.seen_samples:
        raw = gathered(model.matcher_of(known), tables)
        values = model.rules.engine.to_unit(raw, evaluation.raw, evaluation.library_size)
        marks.append(_among(values.T, np.array(known.rows)))
    return np.logical_or.reduce(marks) if marks else None


def _among(values: Floats, rows: Floats) -> Bools:
    centre, spread = rows.mean(axis=0), rows.std(axis=0) + 1e-9
    values, rows = (values - centre) / spread, (rows - centre) / spread
    apart = nan_euclidean_distances(rows)
    np.fill_diagonal(apart, np.inf)
    usual = min(np.median(apart.min(axis=1)), np.sqrt(rows.shape[1]))
    measured = np.count_nonzero(~np.isnan(values), axis=1)
    limit = usual * NEAR ** np.maximum(ENOUGH_GENES / np.maximum(measured, 1), 1)
    nearest = nan_euclidean_distances(values.clip(-1e6, 1e6), rows).min(axis=1)
    return nearest <= limit + 1e-5
