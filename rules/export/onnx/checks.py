"""Each transform and each check in ONNX, by its name. A check gives whether it fails."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from generules.rules.arrays import Ints
from generules.rules.evaluation.arithmetic import VALUE_LIMIT
from generules.rules.evaluation.checks import MIN_GENES, MIN_GENES_FOR_SIGN, TUMOUR_CONTENT, Need
from generules.rules.evaluation.measures import DISTANCE_CAP, FEWEST, FLAT, ONE_IN, Layout
from generules.rules.evaluation.transforms import LAST_CT, UNDETECTED_CT, Housekeeping
from generules.rules.export.onnx.graph import Graph, Tensor


@dataclass(frozen=True)
class Inputs:
    """The graph's inputs, with one column per sample."""

    with_nan: Tensor
    raw: Tensor  # 0 where missing, since runtimes differ in how NaN passes Min and Max
    known: Tensor
    library_size: Tensor  # 1 where there is no usable one
    no_library: Tensor


def read_inputs(layout: Layout, graph: Graph) -> Inputs:
    with_nan = Tensor(graph, "expression").apply("Transpose")
    known = ~with_nan.apply("IsNaN")
    raw = known.choose(with_nan, 0.0)
    if not layout.transform.needs_library_size:
        return Inputs(with_nan, raw, known, graph.constant([1.0]), graph.constant([False]))
    settings = layout.file.input
    size, total = Tensor(graph, "library_size"), raw.at_least(0.0).at_most(1e20).ordered_sum()
    whole = size.apply("IsNaN") & (known.count() >= float(settings.profile_genes or 0))
    size = whole.choose(total.at_least(1.0), size)
    no_library = ~((size >= settings.fewest_reads) & (size <= VALUE_LIMIT))
    return Inputs(with_nan, raw, known, no_library.choose(1.0, size), no_library)


def _as_measured(_layout: Layout, inputs: Inputs) -> Tensor:
    return inputs.raw.at_most(VALUE_LIMIT).at_least(-VALUE_LIMIT)


def _log2(layout: Layout, inputs: Inputs) -> Tensor:
    return _exact_log2(inputs.raw.at_most(VALUE_LIMIT).at_least(layout.file.input.floor))


def _log2_cpm(_layout: Layout, inputs: Inputs) -> Tensor:
    counts = inputs.raw.at_most(VALUE_LIMIT).at_least(0.0)
    return _exact_log2(counts / inputs.library_size * 1e6 + 1.0)


def _rank(layout: Layout, inputs: Inputs) -> Tensor:
    halves = inputs.raw.graph.constant(0.0)
    for r in layout.reference:  # Comparing with NaN is false, so a missing one adds nothing.
        other = inputs.with_nan[r]
        halves = halves + (other < inputs.raw).to_float() + (other <= inputs.raw).to_float()
    return halves * 50.0 / inputs.known[layout.reference].count().at_least(1.0)


def _cycles(raw: Tensor) -> tuple[Tensor, Tensor]:
    detected = (raw > 0.0) & (raw < LAST_CT) & ~raw.equals(UNDETECTED_CT)
    return detected, detected.choose(raw, 0.0)


def _log2_counts(raw: Tensor) -> tuple[Tensor, Tensor]:
    return raw > 0.0, _exact_log2((raw > 0.0).choose(raw.at_most(VALUE_LIMIT), 1.0))


# Each gives whether a value is detected, and its logged value if so.
_LOGGED = {"delta-ct": _cycles, "log2-housekeeping": _log2_counts}


def housekeeping_level(layout: Layout, inputs: Inputs) -> tuple[Tensor, Tensor]:
    """Whether every housekeeper is detected, and their mean if so."""
    detected, logged = _LOGGED[layout.file.input.transform](inputs.raw[layout.reference])
    return (~detected).count() < 0.5, logged.ordered_sum() / float(len(layout.reference))


def _above_housekeepers(layout: Layout, inputs: Inputs) -> Tensor:
    transform = layout.transform
    assert isinstance(transform, Housekeeping)
    detected, logged = _LOGGED[layout.file.input.transform](inputs.raw)
    above = (logged - housekeeping_level(layout, inputs)[1]) * transform.direction
    return detected.choose(above.at_least(transform.lowest), transform.lowest)


TRANSFORMS: dict[str, Callable[[Layout, Inputs], Tensor]] = {
    "none": _as_measured,
    "log2": _log2,
    "log2-cpm": _log2_cpm,
    "rank": _rank,
    "delta-ct": _above_housekeepers,
    "log2-housekeeping": _above_housekeepers,
}


def _exact_log2(x: Tensor) -> Tensor:
    """Dividing by ln 2 can miss a whole number, and real intensities are often powers of two."""
    rough = x.apply("Log") / np.log(2)
    whole = rough.apply("Round")
    return x.graph.op("Pow", 2.0, whole).equals(x).choose(whole, rough)


@dataclass(frozen=True)
class Leaning:
    called: Tensor
    nearest: Tensor


class Measures:
    """What the checks count, as in the Python engine."""

    def __init__(self, layout: Layout, inputs: Inputs, values: Tensor, rules: Leaning) -> None:
        self.layout, self.limits, self.rules = layout, layout.limits, rules
        self.inputs, self.values, self.known = inputs, values, inputs.known
        self.ranged_raw, self.ranged = inputs.raw[layout.ranged], values[layout.ranged]
        self.ranged_known = inputs.known[layout.ranged]
        self.n = self.ranged_known.count()
        self.under = (self.ranged_known & (self.ranged < layout.low)).count()
        self.over = (self.ranged_known & (self.ranged > layout.high)).count()
        self.tumour_content = Tensor(values.graph, "tumour_content")
        self.enough = self.n >= float(MIN_GENES)

    def lacks_most(self, rows: Ints) -> Tensor:
        if not len(rows):
            return self.values.graph.constant(False)
        return (~self.known[rows]).count() > len(rows) / 2

    def unmet(self, need: Need) -> Tensor:
        if need is TUMOUR_CONTENT:
            return self.tumour_content.apply("IsNaN")
        return self.lacks_most(self.layout.controls[need.key]) | (
            self.n < float(need.fewest_ranged)
        )


def _bad_housekeepers(m: Measures) -> Tensor:
    detected, level = housekeeping_level(m.layout, m.inputs)
    levels = m.layout.file.input.housekeeping
    assert levels is not None
    return (
        ~detected | (level < levels.low) | (level > levels.high) | _extreme(m, m.layout.reference)
    )


def _too_many_missing(m: Measures) -> Tensor:
    deciding = m.layout.deciding
    failed = (~m.known[deciding]).count() > m.limits.max_missing * len(deciding)
    return failed | m.lacks_most(m.layout.reference)


def _constant_profile(m: Measures) -> Tensor:
    first = m.ranged_raw.pick(m.ranged_known.to_float().argmax())
    return (m.n >= 2.0) & ((m.ranged_known & ~m.ranged_raw.equals(first)).count() < 0.5)


def _wrong_scale(m: Measures) -> Tensor:
    one_sided = m.under.at_least(m.over) > m.n * m.limits.max_one_sided
    negative = (m.ranged_known & (m.ranged_raw < 0.0)).count()
    signs = (negative < m.n * m.limits.min_negative) | (negative > m.n * m.limits.max_negative)
    return (m.enough & one_sided) | ((m.n >= float(MIN_GENES_FOR_SIGN)) & signs)


def _extreme(m: Measures, rows: Ints) -> Tensor:
    extreme = m.known & ((m.values < m.layout.lowest) | (m.values > m.layout.highest))
    return extreme[rows].count() > 0.0


def _unlike_every_class(m: Measures) -> Tensor:
    apart = (m.ranged.apply("Unsqueeze", [1]) - m.layout.medians).apply("Abs") / m.layout.spread
    capped = m.ranged_known.apply("Unsqueeze", [1]).choose(apart.at_most(DISTANCE_CAP), 0.0)
    return m.enough & (capped.ordered_sum().min() > m.n * m.limits.max_distance)


def _unlike(key: str, m: Measures) -> Tensor:
    test, graph, nearest = m.layout.correlation_checks[key], m.values.graph, m.rules.nearest
    known, centroids = m.known[test.rows], test.centroids
    a = known.choose(m.values[test.rows] - centroids.origin, 0.0)
    b = graph.constant(centroids.centres).apply("Gather", nearest, axis=1)
    w = known.choose(centroids.weights, 0.0)
    wa, wb = w * a, w * b
    total, sa, sb, aa, bb, ab = (x.ordered_sum() for x in (w, wa, wb, wa * a, wb * b, wa * b))
    va, vb = aa - sa * sa / total, bb - sb * sb / total
    varies = (va > aa * FLAT) & (vb > bb * FLAT)
    correlation = (ab - sa * sb / total) / (va.apply("Sqrt") * vb.apply("Sqrt"))
    too_low = varies.choose(correlation, 0.0) < graph.constant(test.limits)[nearest]
    return ~m.lacks_most(test.rows) & too_low


def _mixed_sample(m: Measures) -> Tensor:
    test, graph = m.layout.mixture, m.values.graph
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
    "library_size_needed": lambda m: m.inputs.no_library,
    "constant_profile": _constant_profile,
    "wrong_scale": _wrong_scale,
    "platform_shift": lambda m: m.enough & (m.under + m.over > m.n * m.limits.max_unusual),
    "out_of_range": lambda m: _extreme(m, m.layout.deciding),
    "unlike_every_class": _unlike_every_class,
    "unfamiliar_tissue": lambda m: _unlike("tissue", m),
    "class_not_confirmed": lambda m: m.rules.called & _unlike("confirmation", m),
    "mixed_sample": _mixed_sample,
    "declined_class": lambda m: m.values.graph.constant(m.layout.declined)[m.rules.nearest],
}
