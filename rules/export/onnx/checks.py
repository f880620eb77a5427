"""Each check in ONNX, by its name. It gives whether it fails."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from generules.rules.arrays import Ints
from generules.rules.evaluation.checks import MIN_GENES, MIN_GENES_FOR_SIGN, TUMOUR_CONTENT, Need
from generules.rules.evaluation.layout import Layout
from generules.rules.evaluation.likeness import FLAT
from generules.rules.evaluation.measures import DISTANCE_CAP
from generules.rules.evaluation.mixture import FEWEST, ONE_IN
from generules.rules.export.onnx.graph import Tensor
from generules.rules.export.onnx.transforms import Given, housekeeping_level


@dataclass(frozen=True)
class Leaning:
    called: Tensor
    nearest: Tensor


class Measures:
    """What the checks count, as in the Python engine."""

    def __init__(self, model: Layout, given: Given, values: Tensor, rules: Leaning) -> None:
        self.model, self.limits, self.rules = model, model.limits, rules
        self.given, self.values, self.known = given, values, given.known
        self.ranged_raw, self.ranged = given.raw[model.ranged], values[model.ranged]
        self.ranged_known = given.known[model.ranged]
        self.n = self.ranged_known.count()
        self.under = (self.ranged_known & (self.ranged < model.low)).count()
        self.over = (self.ranged_known & (self.ranged > model.high)).count()
        self.tumour_content = Tensor(values.graph, "tumour_content")
        self.enough = self.n >= float(MIN_GENES)

    def lacks_most(self, rows: Ints) -> Tensor:
        if not len(rows):
            return self.values.graph.constant(False)
        return (~self.known[rows]).count() > len(rows) / 2

    def unmet(self, need: Need) -> Tensor:
        if need is TUMOUR_CONTENT:
            return self.tumour_content.apply("IsNaN")
        return self.lacks_most(self.model.controls[need.key]) | (self.n < float(need.fewest_ranged))


def _bad_housekeepers(m: Measures) -> Tensor:
    (detected, level), levels = (
        housekeeping_level(m.model, m.given),
        m.model.file.input.housekeeping,
    )
    assert levels is not None
    return ~detected | (level < levels.low) | (level > levels.high) | _extreme(m, m.model.reference)


def _too_many_missing(m: Measures) -> Tensor:
    deciding = m.model.deciding
    failed = (~m.known[deciding]).count() > m.limits.max_missing * len(deciding)
    return failed | m.lacks_most(m.model.reference)


def _constant_profile(m: Measures) -> Tensor:
    first = m.ranged_raw.pick(m.ranged_known.to_float().argmax())
    return (m.n >= 2.0) & ((m.ranged_known & ~m.ranged_raw.equals(first)).count() < 0.5)


def _wrong_scale(m: Measures) -> Tensor:
    one_sided = m.under.at_least(m.over) > m.n * m.limits.max_one_sided
    negative = (m.ranged_known & (m.ranged_raw < 0.0)).count()
    signs = (negative < m.n * m.limits.min_negative) | (negative > m.n * m.limits.max_negative)
    return (m.enough & one_sided) | ((m.n >= float(MIN_GENES_FOR_SIGN)) & signs)


def _extreme(m: Measures, rows: Ints) -> Tensor:
    extreme = m.known & ((m.values < m.model.lowest) | (m.values > m.model.highest))
    return extreme[rows].count() > 0.0


def _unlike_every_class(m: Measures) -> Tensor:
    apart = (m.ranged.apply("Unsqueeze", [1]) - m.model.medians).apply("Abs") / m.model.spread
    capped = m.ranged_known.apply("Unsqueeze", [1]).choose(apart.at_most(DISTANCE_CAP), 0.0)
    return m.enough & (capped.ordered_sum().min() > m.n * m.limits.max_distance)


def _unlike(key: str, m: Measures) -> Tensor:
    test, graph, nearest = m.model.likenesses[key], m.values.graph, m.rules.nearest
    known, pattern = m.known[test.rows], test.pattern
    a = known.choose(m.values[test.rows] - pattern.origin, 0.0)
    b = graph.constant(pattern.centres).apply("Gather", nearest, axis=1)
    w = known.choose(pattern.weights, 0.0)
    wa, wb = w * a, w * b
    total, sa, sb, aa, bb, ab = (x.ordered_sum() for x in (w, wa, wb, wa * a, wb * b, wa * b))
    va, vb = aa - sa * sa / total, bb - sb * sb / total
    varies = (va > aa * FLAT) & (vb > bb * FLAT)
    correlation = (ab - sa * sb / total) / (va.apply("Sqrt") * vb.apply("Sqrt"))
    too_low = varies.choose(correlation, 0.0) < graph.constant(test.limits)[nearest]
    return ~m.lacks_most(test.rows) & too_low


def _mixed_sample(m: Measures) -> Tensor:
    test, graph = m.model.mixture, m.values.graph
    assert test is not None
    n_classes, width, _ = test.rows.shape
    rows, limits, listed = (
        graph.constant(table.reshape(-1, n_classes)).apply("Gather", m.rules.nearest, axis=1)
        for table in (test.rows, test.limits, test.listed.astype(float))
    )
    measured = m.known.to_float().apply("GatherElements", rows) * listed
    over = (m.values.apply("GatherElements", rows) > limits).to_float() * measured
    by_class = graph.constant(np.eye(n_classes).repeat(width, axis=1))
    over, measured = by_class.apply("MatMul", over), by_class.apply("MatMul", measured)
    return ((over >= float(FEWEST)) & (over * float(ONE_IN) > measured)).count() > 0.0


CHECKS: dict[str, Callable[[Measures], Tensor]] = {
    "low_tumour_content": lambda m: m.tumour_content < m.limits.min_tumour_content,
    "bad_housekeepers": _bad_housekeepers,
    "too_many_missing": _too_many_missing,
    "library_size_needed": lambda m: m.given.no_library,
    "constant_profile": _constant_profile,
    "wrong_scale": _wrong_scale,
    "platform_shift": lambda m: m.enough & (m.under + m.over > m.n * m.limits.max_unusual),
    "out_of_range": lambda m: _extreme(m, m.model.deciding),
    "unlike_every_class": _unlike_every_class,
    "unfamiliar_tissue": lambda m: _unlike("tissue", m),
    "class_not_confirmed": lambda m: m.rules.called & _unlike("confirmation", m),
    "mixed_sample": _mixed_sample,
    "declined_class": lambda m: m.values.graph.constant(m.model.declined)[m.rules.nearest],
}
