"""Each check in SQL, by its name: a test that it fails."""

from collections.abc import Callable

import numpy as np

from generules.rules.evaluation.arithmetic import VALUE_LIMIT
from generules.rules.evaluation.checks import MIN_GENES, MIN_GENES_FOR_SIGN, TUMOUR_CONTENT, Need
from generules.rules.evaluation.measures import (
    DISTANCE_CAP,
    FEWEST,
    FLAT,
    FROM_MIDDLE,
    ONE_IN,
    Layout,
    MixtureTest,
)
from generules.rules.export.sql.text import (
    BLANK,
    Query,
    by_index,
    case,
    count_of,
    double,
    num,
    select,
)


def measures(layout: Layout) -> dict[str, str]:
    """Aggregates over a sample's rows of `gr_values a`, `gr_genes m` and `gr_samples s`."""
    usable = f"{num(layout.file.input.fewest_reads)} AND {num(VALUE_LIMIT)}"
    raw = "CASE WHEN m.ranged = 1 THEN a.x END"
    extreme = "(a.v < m.lowest OR a.v > m.highest)"
    columns = {
        "n": double(count_of("m.ranged = 1")),
        "has_library": f"COALESCE(MAX(s.library_size), 0) BETWEEN {usable}",
        "n_deciding": count_of("m.deciding = 1"),
        "n_reference": count_of("m.is_reference = 1"),
        "n_under": count_of("m.ranged = 1 AND a.v < m.low"),
        "n_over": count_of("m.ranged = 1 AND a.v > m.high"),
        "n_negative": count_of("m.ranged = 1 AND a.x < 0"),
        "n_extreme": count_of(f"m.deciding = 1 AND ({extreme} OR m.positive = 1 AND a.x <= 0)"),
        "is_constant": f"MIN({raw}) = MAX({raw})",
    }
    if layout.limits.min_tumour_content:
        columns["tumour_content"] = "MAX(s.tumour_content)"
    if levels := layout.file.input.housekeeping:
        usual = f"a.level BETWEEN {num(levels.low)} AND {num(levels.high)}"
        columns["n_housekeepers"] = count_of(f"m.is_reference = 1 AND {usual} AND NOT {extreme}")
    for c in range(len(layout.file.classes)):
        apart, cap = f"ABS(a.v - m.median{c}) / m.spread", f"{DISTANCE_CAP:g}"
        capped = case([("m.ranged = 0", "NULL"), (f"{apart} > {cap}", cap)], apart)
        columns[f"distance{c}"] = f"SUM({capped})"
    for key in layout.correlation_checks:
        columns[f"n_{key}"] = count_of(f"m.in_{key} = 1")
        columns[f"n_tumour_{key}"] = count_of(f"m.tumour_{key} = 1")
    return columns | {f"n_for_{key}": count_of(f"m.for_{key} = 1") for key in layout.controls}


def add_correlation(query: Query, layout: Layout, key: str) -> None:
    """Give each sample `r_<key>` and `shortfall_<key>`, both against the class `nearest`."""
    samples, classes = query.last, range(len(layout.file.classes))
    origin = "m.middle" if FROM_MIDDLE[key] else "0"
    median = by_index("d.nearest", [f"m.median{c}" for c in classes])
    terms = {
        "sample": "d.sample",
        "w": case(
            [(f"m.in_{key} = 1 AND a.v IS NOT NULL", f"1 / ({double('m.spread')} * m.spread)")]
        ),
        "a": _flushed(f"a.v - {origin}"),
        "b": _flushed(f"{median} - {origin}"),
        "gap": case([(f"m.tumour_{key} = 1", _flushed(f"({median} - a.v) / m.spread"))]),
    }
    source = f"{samples} d JOIN gr_values a ON a.sample = d.sample JOIN gr_genes m ON m.g = a.g"
    query.step(f"gr_{key}_terms", select(terms, source))

    def moment(x: str, y: str) -> str:
        return f"(SUM(w * {x} * {y}) - SUM(w * {x}) * SUM(w * {y}) / SUM(w))"

    varies = " AND ".join(f"{moment(x, x)} > {num(FLAT)} * SUM(w * {x} * {x})" for x in "ab")
    pearson = f"{moment('a', 'b')} / (SQRT{moment('a', 'a')} * SQRT{moment('b', 'b')})"
    columns = {"sample": "sample", "r": case([(varies, pearson)], "0"), "gap": "AVG(gap)"}
    query.step(f"gr_{key}_sums", select(columns, f"{query.last} GROUP BY sample"))
    joined = f"{samples} d JOIN {query.last} c ON c.sample = d.sample"
    found = {f"r_{key}": "c.r", f"shortfall_{key}": case([("c.gap > 0", "c.gap")], "0")}
    query.step(f"gr_{key}", select({"d.*": "d.*"} | found, joined))


def add_mixture(query: Query, test: MixtureTest) -> None:
    """Add `n_others`, the classes that show beside `nearest`, and `n_hidden`, that could not."""
    samples, sizes = query.last, test.listed.sum(axis=1)
    rows = [
        f"({host}, {other}, {sizes[other, host]}, {test.rows[other, k, host]}, "
        f"{num(test.limits[other, k, host])})"
        for other, k, host in np.argwhere(test.listed)
    ]
    rows += [f"({host}, -1, 0, {BLANK}, {num(0)})" for host in range(len(test.rows))]
    query.step("gr_mixtures (host, other, n, g, highest)", "  VALUES\n    " + ",\n    ".join(rows))
    counts = {"n_over": count_of("a.v > x.highest"), "n_measured": count_of("a.v IS NOT NULL")}
    source = (
        f"{samples} d JOIN gr_values a ON a.sample = d.sample\n"
        "  JOIN gr_mixtures x ON x.g = a.g AND x.host = d.nearest GROUP BY d.sample, x.other"
    )
    query.step("gr_other_markers", select({"sample": "d.sample", "n": "MAX(x.n)"} | counts, source))
    shown = count_of(f"n_over >= {FEWEST} AND {ONE_IN} * n_over > n_measured")
    seen = count_of(f"n_measured >= {FEWEST} AND 2 * n_measured >= n")
    columns = {"sample": "sample", "shown": shown, "seen": seen}
    query.step("gr_others", select(columns, f"{query.last} GROUP BY sample"))
    joined = f"{samples} d JOIN {query.last} c ON c.sample = d.sample"
    pairs = by_index("d.nearest", list(map(str, np.count_nonzero(sizes, axis=0))))
    columns = {"d.*": "d.*", "n_others": "c.shown", "n_hidden": f"{pairs} - c.seen"}
    query.step("gr_mixed", select(columns, joined))


def _flushed(x: str) -> str:
    """PostgreSQL refuses to underflow, as the square of a tiny number would."""
    return double(case([(f"ABS({x}) < 1e-60", "0")], x))


def _too_many_missing(layout: Layout) -> str:
    deciding = len(layout.deciding)
    return (
        f"{deciding} - n_deciding > {num(layout.limits.max_missing * deciding)}"
        f" OR 2 * n_reference < {len(layout.reference)}"
    )


def _wrong_scale(layout: Layout) -> str:
    limits = layout.limits
    one_sided, least, most = map(
        num, (limits.max_one_sided, limits.min_negative, limits.max_negative)
    )
    return (
        f"n >= {MIN_GENES} AND (n_under > {one_sided} * n OR n_over > {one_sided} * n)"
        f" OR n >= {MIN_GENES_FOR_SIGN} AND (n_negative < {least} * n OR n_negative > {most} * n)"
    )


def _platform_shift(layout: Layout) -> str:
    return f"n >= {MIN_GENES} AND n_under + n_over > {num(layout.limits.max_unusual)} * n"


def _unlike_every_class(layout: Layout) -> str:
    limits, classes = layout.limits, range(len(layout.file.classes))
    tests = [f"distance{c} > {num(limits.max_distance)} * n" for c in classes]
    return " AND ".join([f"n >= {MIN_GENES}", *tests])


def _unlike(key: str, layout: Layout) -> str:
    test = layout.correlation_checks[key]
    limit = by_index("nearest", list(map(num, test.limits)))
    score = f"r_{key} - {num(test.tumour_weight)} * shortfall_{key} * (1 - r_{key} * r_{key})"
    return f"2 * n_{key} >= {len(test.rows)} AND {score} < {limit}"


def unmet(need: Need, layout: Layout) -> str:
    if need is TUMOUR_CONTENT:
        return "tumour_content IS NULL"
    lacks = f"2 * n_for_{need.key} < {len(layout.controls[need.key])} OR n < {need.fewest_ranged}"
    if test := layout.correlation_checks.get(need.key):
        lacks += f" OR 2 * n_tumour_{need.key} < {len(test.tumour_rows)}"
    return f"{lacks} OR n_hidden > 0" if layout.mixture and need.key == "confirmation" else lacks


CHECKS: dict[str, Callable[[Layout], str]] = {
    "low_tumour_content": lambda m: f"tumour_content < {num(m.limits.min_tumour_content or 0)}",
    "bad_housekeepers": lambda layout: f"n_housekeepers < {len(layout.reference)}",
    "too_many_missing": _too_many_missing,
    "library_size_needed": lambda _: "NOT has_library",
    "constant_profile": lambda _: "n >= 2 AND is_constant",
    "wrong_scale": _wrong_scale,
    "platform_shift": _platform_shift,
    "out_of_range": lambda _: "n_extreme > 0",
    "unlike_every_class": _unlike_every_class,
    "unfamiliar_tissue": lambda layout: _unlike("tissue", layout),
    "class_not_confirmed": lambda layout: f"is_called AND {_unlike('confirmation', layout)}",
    "mixed_sample": lambda _: "n_others > 0",
    "declined_class": lambda m: f"nearest IN ({', '.join(map(str, np.flatnonzero(m.declined)))})",
}
