"""What the checks count in a batch of samples. Arrays have one column per sample."""

from dataclasses import dataclass

import numpy as np

from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.arithmetic import ordered_sum
from generules.rules.evaluation.layout import Layout

DISTANCE_CAP = 4.0  # in spreads, so that no single gene decides the distance


@dataclass(frozen=True)
class Leaning:
    """What the checks need to know of the rules' verdict."""

    called: Bools  # but for the checks
    nearest: Ints  # the class of that call, or else the fuzzy rules' leader


class Measures:
    def __init__(
        self,
        model: Layout,
        raw: Floats,
        values: Floats,
        no_library: Bools,
        rules: Leaning,
        run_faults: Ints,
        tumour_content: Floats,
    ) -> None:
        self.model, self.limits, self.rules = model, model.limits, rules
        self.raw, self.run_faults = raw, run_faults  # the masks of the failed checks of the run
        self.values, self.missing, self.no_library = values, np.isnan(raw), no_library
        self.ranged_raw, self.ranged = raw[model.ranged], values[model.ranged]
        self.n = len(model.ranged) - self.missing[model.ranged].sum(axis=0)
        self.under = (self.ranged < model.low).sum(axis=0)
        self.over = (self.ranged > model.high).sum(axis=0)
        self.tumour_content = np.broadcast_to(tumour_content, self.n.shape)
        # The class whose markers show beside the nearest one's, or -1.
        self.other_class = (
            model.mixture.other_class(values, rules.nearest)
            if model.mixture
            else np.full(len(self.n), -1)
        )

    def lacks_most(self, rows: Ints) -> Bools:
        return 2 * self.missing[rows].sum(axis=0) > len(rows)


def class_distance(values: Floats, medians: Floats, spread: Floats) -> Floats:
    """Sum, over the measured genes, the capped distance to the nearest class's medians.

    `medians` is (genes, classes, 1) and `spread` is (genes, 1, 1).
    """
    distances = np.abs(values[:, None] - medians)
    distances /= spread
    np.minimum(distances, DISTANCE_CAP, out=distances)
    return ordered_sum(np.fmax(distances, 0.0, out=distances)).min(axis=0)
