"""Each transform in ONNX, by its name."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from generules.rules.evaluation.arithmetic import VALUE_LIMIT
from generules.rules.evaluation.layout import Layout
from generules.rules.evaluation.transforms import LAST_CT, UNDETECTED_CT, Housekeeping
from generules.rules.export.onnx.graph import Graph, Tensor


@dataclass(frozen=True)
class Given:
    """The graph's inputs, with one column per sample."""

    with_nan: Tensor
    raw: Tensor  # 0 where missing, since runtimes differ in how NaN passes Min and Max
    known: Tensor
    library_size: Tensor  # 1 where there is no usable one
    no_library: Tensor


def read_inputs(model: Layout, graph: Graph) -> Given:
    with_nan = Tensor(graph, "expression").apply("Transpose")
    known = ~with_nan.apply("IsNaN")
    raw = known.choose(with_nan, 0.0)
    if not model.transform.needs_library_size:
        return Given(with_nan, raw, known, graph.constant([1.0]), graph.constant([False]))
    settings = model.file.input
    size, total = Tensor(graph, "library_size"), raw.at_least(0.0).at_most(1e20).ordered_sum()
    whole = size.apply("IsNaN") & (known.count() >= float(settings.profile_genes or 0))
    size = whole.choose(total.at_least(1.0), size)
    no_library = ~((size >= settings.fewest_reads) & (size <= VALUE_LIMIT))
    return Given(with_nan, raw, known, no_library.choose(1.0, size), no_library)


def _as_measured(_model: Layout, given: Given) -> Tensor:
    return given.raw.at_most(VALUE_LIMIT).at_least(-VALUE_LIMIT)


def _log2(model: Layout, given: Given) -> Tensor:
    return _exact_log2(given.raw.at_most(VALUE_LIMIT).at_least(model.file.input.floor))


def _log2_cpm(_model: Layout, given: Given) -> Tensor:
    counts = given.raw.at_most(VALUE_LIMIT).at_least(0.0)
    return _exact_log2(counts / given.library_size * 1e6 + 1.0)


def _rank(model: Layout, given: Given) -> Tensor:
    halves = given.raw.graph.constant(0.0)
    for r in model.reference:  # Comparing with NaN is false, so a missing one adds nothing.
        other = given.with_nan[r]
        halves = halves + (other < given.raw).to_float() + (other <= given.raw).to_float()
    return halves * 50.0 / given.known[model.reference].count().at_least(1.0)


def _cycles(raw: Tensor) -> tuple[Tensor, Tensor]:
    detected = (raw > 0.0) & (raw < LAST_CT) & ~raw.equals(UNDETECTED_CT)
    return detected, detected.choose(raw, 0.0)


def _log2_counts(raw: Tensor) -> tuple[Tensor, Tensor]:
    return raw > 0.0, _exact_log2((raw > 0.0).choose(raw.at_most(VALUE_LIMIT), 1.0))


# Each gives whether a value is detected, and its logged value if so.
_LOGGED = {"delta-ct": _cycles, "log2-housekeeping": _log2_counts}


def housekeeping_level(model: Layout, given: Given) -> tuple[Tensor, Tensor]:
    """Whether every housekeeper is detected, and their mean if so."""
    detected, logged = _LOGGED[model.file.input.transform](given.raw[model.reference])
    return (~detected).count() < 0.5, logged.ordered_sum() / float(len(model.reference))


def _above_housekeepers(model: Layout, given: Given) -> Tensor:
    transform = model.transform
    assert isinstance(transform, Housekeeping)
    detected, logged = _LOGGED[model.file.input.transform](given.raw)
    above = (logged - housekeeping_level(model, given)[1]) * transform.direction
    return detected.choose(above.at_least(transform.lowest), transform.lowest)


TRANSFORMS: dict[str, Callable[[Layout, Given], Tensor]] = {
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
