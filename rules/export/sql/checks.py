"""The checks in SQL: the scores of a sample, and their comparison with the limits."""

import numpy as np

from generules.rules.evaluation.arithmetic import VALUE_LIMIT
from generules.rules.evaluation.limits import Limit, Ways
from generules.rules.evaluation.measures import (
    DISTANCE_CAP,
    FLAT,
    MIN_MIXTURE_MARKERS,
    Layout,
    MixtureTest,
)
from generules.rules.export.sql.text import (
    BLANK,
    Query,
    best,
    by_index,
    case,
    count_of,
    double,
    identifier,
    num,
    select,
)


def scores(layout: Layout) -> dict[str, str]:
    """Most scores are aggregates over a sample's `gr_values a`, `gr_genes m` and `gr_samples s`."""
    usable = f"{num(layout.file.input.fewest_reads)} AND {num(VALUE_LIMIT)}"
    raw = "CASE WHEN m.ranged = 1 THEN a.x END"
    extreme = "(a.v < m.lowest OR a.v > m.highest)"
    columns = {
        "n": double(count_of("m.ranged = 1")),
        "no_library": _flag(f"COALESCE(MAX(s.library_size), 0) NOT BETWEEN {usable}"),
        "under": count_of("m.ranged = 1 AND a.v < m.low"),
        '"over"': count_of("m.ranged = 1 AND a.v > m.high"),
        "unusual": count_of("m.ranged = 1 AND (a.v < m.low OR a.v > m.high)"),
        "negative": count_of("m.ranged = 1 AND a.x < 0"),
        "impossible": count_of(f"m.in_deciding = 1 AND ({extreme} OR m.positive = 1 AND a.x <= 0)"),
        "constant": _flag(f"MIN({raw}) = MAX({raw})"),
    }
    if layout.file.checks.min_tumour_content:
        columns["tumour_content"] = "MAX(s.tumour_content)"
        columns["no_tumour_content"] = _flag("MAX(s.tumour_content) IS NULL")
    if levels := layout.file.input.housekeeping:
        usual = f"a.level BETWEEN {num(levels.low)} AND {num(levels.high)}"
        sound = count_of(f"m.in_reference = 1 AND {usual} AND NOT {extreme}")
        columns["bad_housekeepers"] = f"{len(layout.reference)} - {sound}"
    for c in range(len(layout.file.classes)):
        apart, cap = f"ABS(a.v - m.median{c}) / m.spread", f"{DISTANCE_CAP:g}"
        capped = case([("m.ranged = 0", "NULL"), (f"{apart} > {cap}", cap)], apart)
        columns[f"distance{c}"] = f"SUM({capped})"
    for name, rows in layout.gene_lists.items():
        columns[f"missing_{name}"] = f"{len(rows)} - {count_of(f'm.in_{name} = 1')}"
    return columns


def add_scores(query: Query, layout: Layout) -> None:
    """Add the scores that need the rules' verdict, or that come from other scores."""
    distances = [f"distance{c}" for c in range(len(layout.file.classes))]
    columns = {
        "nearest": case([("is_called", "leader")], "fuzzy_leader"),
        "called": _flag("is_called"),
        "distance": best(distances, "<="),
    }
    query.extend("gr_nearest", columns)
    for key in layout.correlation_checks:
        _add_correlation(query, layout, key)
    if layout.mixture:
        _add_mixture(query, layout.mixture)


def _add_correlation(query: Query, layout: Layout, key: str) -> None:
    """Add the score `key`, which is a correlation with the class `nearest`."""
    samples, classes = query.last, range(len(layout.file.classes))
    origin = "m.middle" if layout.correlation_checks[key].relative else "0"
    median = by_index("d.nearest", [f"m.median{c}" for c in classes])
    terms = {
        "sample": "d.sample",
        "w": case(
            [(f"m.in_{key} = 1 AND a.v IS NOT NULL", f"1 / ({double('m.spread')} * m.spread)")]
        ),
        "a": _flushed(f"a.v - {origin}"),
        "b": _flushed(f"{median} - {origin}"),
        "gap": case([(f"m.in_{key}_tumour = 1", _flushed(f"({median} - a.v) / m.spread"))]),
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
    weight = num(layout.correlation_checks[key].tumour_weight)
    score = f"c.r - {weight} * {case([('c.gap > 0', 'c.gap')], '0')} * (1 - c.r * c.r)"
    query.step(f"gr_{key}", select({"d.*": "d.*", key: score}, joined))


def _add_mixture(query: Query, test: MixtureTest) -> None:
    """Add the scores `other_markers` and `hidden_classes`."""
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
    share = case([(f"n_over >= {MIN_MIXTURE_MARKERS}", f"{double('n_over')} / n_measured")], "0")
    seen = count_of(f"n_measured >= {MIN_MIXTURE_MARKERS} AND 2 * n_measured >= n")
    columns = {"sample": "sample", "share": f"MAX({share})", "seen": seen}
    query.step("gr_others", select(columns, f"{query.last} GROUP BY sample"))
    joined = f"{samples} d JOIN {query.last} c ON c.sample = d.sample"
    pairs = by_index("d.nearest", list(map(str, np.count_nonzero(sizes, axis=0))))
    columns = {"d.*": "d.*", "other_markers": "c.share", "hidden_classes": f"{pairs} - c.seen"}
    query.step("gr_mixed", select(columns, joined))


def _flushed(x: str) -> str:
    """PostgreSQL refuses to underflow, as the square of a tiny number would."""
    return double(case([(f"ABS({x}) < 1e-60", "0")], x))


def _flag(test: str) -> str:
    """Give 1 or 0, because PostgreSQL does not compare a truth value with a number."""
    return case([(test, "1")], "0")


def fails(ways: Ways) -> str:
    """Test whether all the limits of any one way to fail hold. Each score is a column."""
    tests = (" AND ".join(map(_holds, way)) for way in ways)
    return f"COALESCE({' OR '.join(tests)}, FALSE)"


def _holds(limit: Limit) -> str:
    value = limit.value
    bound = by_index("nearest", list(map(num, value))) if isinstance(value, list) else num(value)
    return f"{identifier(limit.score)} {limit.relation} {bound}{' * n' if limit.per_gene else ''}"
