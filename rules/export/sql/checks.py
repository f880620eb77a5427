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
)


def scores(layout: Layout) -> dict[str, str]:
    """Give the scores that are totals over a sample's genes, as `Layout.scores` does.

    In them, `a` is a row of `gr_values`, `m` its gene in `gr_genes`, and `s` its sample.
    """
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
        apart, cap = f"ABS(a.v - m.centre{c}) / m.spread", f"{DISTANCE_CAP:g}"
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
    test = layout.correlation_checks[key]
    origin, weight = "m.middle" if test.relative else "0", f"1 / ({double('m.spread')} * m.spread)"
    centre = by_index("d.nearest", [f"m.centre{c}" for c in classes])
    terms = {
        "sample": "d.sample",
        "w": case([(f"m.in_{key} = 1 AND a.v IS NOT NULL", weight)]),
        "a": _not_tiny(f"a.v - {origin}"),
        "b": _not_tiny(f"{centre} - {origin}"),
        "gap": case([(f"m.in_{key}_tumour = 1", _not_tiny(f"({centre} - a.v) / m.spread"))]),
    }
    source = f"{samples} d JOIN gr_values a ON a.sample = d.sample JOIN gr_genes m ON m.g = a.g"
    query.step(f"gr_{key}_terms", terms, source)

    def moment(x: str, y: str) -> str:
        return f"(SUM(w * {x} * {y}) - SUM(w * {x}) * SUM(w * {y}) / SUM(w))"

    varies = " AND ".join(f"{moment(x, x)} > {num(FLAT)} * SUM(w * {x} * {x})" for x in "ab")
    pearson = f"{moment('a', 'b')} / (SQRT{moment('a', 'a')} * SQRT{moment('b', 'b')})"
    columns = {"sample": "sample", "r": case([(varies, pearson)], "0"), "shortfall": "AVG(gap)"}
    query.step(f"gr_{key}_sums", columns, f"{query.last} GROUP BY sample")
    penalty = f"{num(test.tumour_weight)} * {case([('c.shortfall > 0', 'c.shortfall')], '0')}"
    query.join(f"gr_{key}", samples, {key: f"c.r - {penalty} * (1 - c.r * c.r)"})


def _add_mixture(query: Query, test: MixtureTest) -> None:
    """Add the scores `other_markers` and `hidden_classes`."""
    samples, sizes = query.last, test.listed.sum(axis=1)
    other, _, host = listed = np.nonzero(test.listed)
    limits = map(num, test.limits[listed])
    rows = zip(host, other, sizes[other, host], test.rows[listed], limits, strict=True)
    blanks = [(c, -1, 0, BLANK, num(0)) for c in range(len(test.rows))]
    query.table("gr_mixtures (host, other, n, g, highest)", [*rows, *blanks])
    counts = {"n_over": count_of("a.v > x.highest"), "n_measured": count_of("a.v IS NOT NULL")}
    source = (
        f"{samples} d JOIN gr_values a ON a.sample = d.sample\n"
        "  JOIN gr_mixtures x ON x.g = a.g AND x.host = d.nearest GROUP BY d.sample, x.other"
    )
    query.step("gr_other_markers", {"sample": "d.sample", "n": "MAX(x.n)"} | counts, source)
    fewest = MIN_MIXTURE_MARKERS
    share = case([(f"n_over >= {fewest}", f"{double('n_over')} / n_measured")], "0")
    could_show = count_of(f"n_measured >= {fewest} AND 2 * n_measured >= n")
    columns = {"sample": "sample", "share": f"MAX({share})", "could_show": could_show}
    query.step("gr_others", columns, f"{query.last} GROUP BY sample")
    others = by_index("d.nearest", list(map(str, np.count_nonzero(sizes, axis=0))))
    columns = {"other_markers": "c.share", "hidden_classes": f"{others} - c.could_show"}
    query.join("gr_mixed", samples, columns)


def _not_tiny(x: str) -> str:
    """Turn a tiny number into 0. Its square would underflow, which PostgreSQL refuses."""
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
