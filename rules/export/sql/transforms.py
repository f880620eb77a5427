"""Each transform in SQL, by its name. From `gr_given`, it adds `gr_values`: sample, g, x and v."""

from collections.abc import Callable

from generules.rules.evaluation.arithmetic import VALUE_LIMIT
from generules.rules.evaluation.layout import Layout
from generules.rules.evaluation.transforms import LAST_CT, UNDETECTED_CT, Housekeeping
from generules.rules.export.sql.text import Query, case, double, num, select

TINY = 1e-200  # PostgreSQL refuses to underflow, so smaller magnitudes are raised to this.

_KEPT = {"sample": "a.sample", "g": "a.g", "x": "a.x"}


def _as_measured(query: Query, _model: Layout) -> None:
    query.step("gr_values", select(_KEPT | {"v": _clamped(-VALUE_LIMIT)}, "gr_given a"))


def _log2(query: Query, model: Layout) -> None:
    _exact_log2(query, _clamped(model.file.input.floor or 0), "gr_given a")


def _log2_cpm(query: Query, _model: Layout) -> None:
    usable = f"s.library_size BETWEEN 1 AND {num(VALUE_LIMIT)}"
    per_million = case([(usable, f"{_clamped(0)} / s.library_size * 1e6 + 1")])
    _exact_log2(query, per_million, "gr_given a JOIN gr_samples s ON s.sample = a.sample")


def _rank(query: Query, _model: Layout) -> None:
    def references(window: str) -> str:
        return f"SUM(m.is_reference) OVER (PARTITION BY a.sample{window})"

    # A window in the order of x ends after the values that equal it.
    halves = double(f"2 * {references(' ORDER BY a.x')} - {references(', a.x')}")
    rank = f"{halves} * 50 / NULLIF({references('')}, 0)"
    query.step("gr_values", select(_KEPT | {"v": rank}, "gr_given a JOIN gr_genes m ON m.g = a.g"))


def _delta_ct(query: Query, model: Layout) -> None:
    detected = f"a.x > 0 AND a.x < {num(LAST_CT)} AND a.x <> {num(UNDETECTED_CT)}"
    query.step("gr_cycles", select(_KEPT | {"v": case([(detected, _clamped(0))])}, "gr_given a"))
    _above_housekeepers(query, model)


def _log2_housekeeping(query: Query, model: Layout) -> None:
    _exact_log2(query, case([("a.x > 0", _clamped(0))]), "gr_given a", "gr_log_counts")
    _above_housekeepers(query, model)


def _above_housekeepers(query: Query, model: Layout) -> None:
    """From logged values that are NULL unless detected. It adds the housekeepers' `level` too."""
    transform, n = model.transform, len(model.reference)
    assert isinstance(transform, Housekeeping)
    own = "(CASE WHEN m.is_reference = 1 THEN a.v END) OVER (PARTITION BY a.sample)"
    columns = {"logged": "a.v", "level": case([(f"COUNT{own} = {n}", f"SUM{own} / {n}")])}
    query.step("gr_level", select(_KEPT | columns, f"{query.last} a JOIN gr_genes m ON m.g = a.g"))
    above, lowest = f"{num(transform.direction)} * (logged - level)", num(transform.lowest)
    value = case([("x IS NULL OR level IS NULL", "NULL"), (f"{above} > {lowest}", above)], lowest)
    query.extend("gr_values", {"v": double(value)})


TRANSFORMS: dict[str, Callable[[Query, Layout], None]] = {
    "none": _as_measured,
    "log2": _log2,
    "log2-cpm": _log2_cpm,
    "rank": _rank,
    "delta-ct": _delta_ct,
    "log2-housekeeping": _log2_housekeeping,
}


def _clamped(lowest: float) -> str:
    limit, floor = num(VALUE_LIMIT), num(lowest)
    tiny = f"a.x <> 0 AND ABS(a.x) < {num(TINY)}", f"SIGN(a.x) * {num(TINY)}"
    return double(case([(f"a.x > {limit}", limit), (f"a.x < {floor}", floor), tiny], "a.x"))


def _exact_log2(query: Query, unlogged: str, source: str, step: str = "gr_values") -> None:
    """Dividing by ln 2 can miss a whole number, and real intensities are often powers of two."""
    query.step("gr_unlogged", select(_KEPT | {"u": unlogged}, source))
    query.extend("gr_logged", {"rough": f"LN(u) / LN({double('2')})"})
    whole = f"POWER({double('2')}, ROUND(rough)) = u", "ROUND(rough)"
    query.extend(step, {"v": case([whole], "rough")})
