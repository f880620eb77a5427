"""The SQL export's first half: from a long table of values to one row for each sample."""

from collections.abc import Callable

import numpy as np

from generules.rules.evaluation.arithmetic import VALUE_LIMIT, ordered_sum
from generules.rules.evaluation.measures import Layout
from generules.rules.evaluation.samples import MOST_READS, WHOLE_LIBRARY
from generules.rules.evaluation.transforms import LAST_CT, UNDETECTED_CT, Housekeeping
from generules.rules.export.sql.checks import scores
from generules.rules.export.sql.text import (
    BLANK,
    Query,
    best,
    case,
    count_of,
    double,
    identifier,
    num,
    number_or_null,
    text,
)
from generules.rules.format.schema import LibraryGene
from generules.rules.ruleset import RuleSet

TINY = 1e-200  # PostgreSQL refuses to underflow, so smaller magnitudes are raised to this.

# Each step of a transform keeps the sample, the gene's number and the raw value, and adds to them.
_KEPT = {"sample": "a.sample", "g": "a.g", "x": "a.x"}


def samples_query(rules: RuleSet, table: str) -> Query:
    """Start a query that gives each sample its rules' genes' values, and most of its scores."""
    query = Query()
    _genes(query, rules)
    _read(query, rules, ".".join(map(identifier, table.split("."))))
    TRANSFORMS[rules.file.input.transform](query, rules.engine.layout)
    _one_row_per_sample(query, rules)
    return query


def per_class(rules: RuleSet, stem: str) -> list[str]:
    """Name one column for each class, by its number."""
    return [f"{stem}{c}" for c in range(len(rules.classes))]


def _genes(query: Query, rules: RuleSet) -> None:
    """Add the table `gr_genes`, which has the lists that each gene is in, and its numbers."""
    layout, rows = rules.engine.layout, []
    roles = {f"in_{name}": members for name, members in layout.gene_lists.items()}
    roles |= {"ranged": layout.ranged, "positive": np.flatnonzero(layout.positive)}
    middle = ordered_sum(layout.centres.T) / len(rules.classes)
    for g, gene in enumerate(rules.file.genes):
        ranges = gene.expected.low, gene.expected.high, gene.possible.low, gene.possible.high
        numbers = map(num, (*ranges, gene.spread, middle[g], *layout.centres[g]))
        rows.append([g, text(gene.id), *(int(g in each) for each in roles.values()), *numbers])
    names = ["low", "high", "lowest", "highest", "spread", "middle", *per_class(rules, "centre")]
    blank = [BLANK, "NULL", *[0] * len(roles), *[num(1)] * len(names)]
    query.table(f"gr_genes ({', '.join(['g', 'id', *roles, *names])})", [*rows, blank])


def _read(query: Query, rules: RuleSet, table: str) -> None:
    """Add `gr_samples`, with the library sizes, and `gr_given`, with the genes' raw values."""
    settings, counts = rules.file.input, rules.engine.transform.needs_library_size
    whole_table = counts or rules.file.checks.min_tumour_content
    wanted = "" if whole_table else " WHERE CAST(e.gene AS TEXT) IN (SELECT id FROM gr_genes)"
    columns = {"sample": "e.sample", "gene": "CAST(e.gene AS TEXT)", "value": "e.value"}
    columns["t"] = "LOWER(TRIM(CAST(e.value AS TEXT)))"
    query.step("gr_spelled", columns, f"{table} e{wanted}")
    columns = {"sample": "sample", "gene": "gene", "x": number_or_null("value", "t")}
    query.step("gr_numbers", columns, "gr_spelled")

    totals = {"sample": "e.sample", "library_size": "1"}
    if counts:
        gene = "e.gene NOT IN ('library_size', 'tumour_content')"
        most = num(MOST_READS)
        counted = case([(f"{gene} AND e.x > {most}", most), (f"{gene} AND e.x > 0", "e.x")], "0")
        total = f"SUM({counted})"
        whole = f"{count_of(f'{gene} AND e.x IS NOT NULL')} >= {settings.profile_genes}"
        if settings.library_genes is not None:
            _whole_libraries(query, settings.library_genes)
            whole += " AND e.sample IN (SELECT sample FROM gr_whole)"
        stated = "MAX(CASE WHEN e.gene = 'library_size' THEN e.x END)"
        totals["library_size"] = f"COALESCE({stated}, {case([(whole, best([total, '1'], '>='))])})"
    if rules.file.checks.min_tumour_content:
        totals["tumour_content"] = "MIN(CASE WHEN e.gene = 'tumour_content' THEN e.x END)"
    source = "gr_numbers" if whole_table else table
    query.step("gr_samples", totals, f"{source} e GROUP BY e.sample")
    combined = {"mean": "SUM(e.x) / COUNT(*)", "sum": "SUM(e.x)", "max": "MAX(e.x)"}
    columns = {"sample": "e.sample", "g": "m.g", "x": combined[settings.duplicates]}
    source = "gr_numbers e JOIN gr_genes m ON m.id = e.gene\n  WHERE e.x IS NOT NULL"
    blanks = f"UNION ALL SELECT sample, {BLANK}, NULL FROM gr_samples"
    query.step("gr_given", columns, f"{source} GROUP BY e.sample, m.g\n  {blanks}")


def _whole_libraries(query: Query, genes: list[LibraryGene]) -> None:
    """Add the samples whose measured genes account for nearly all of the training reads."""
    rows = [(text(gene.id), gene.per_mille) for gene in genes]
    query.table("gr_library (id, per_mille)", [*rows, ("''", 0)])  # A table cannot be empty.
    measured = (
        "(SELECT DISTINCT e.sample, m.id, m.per_mille FROM gr_numbers e\n"
        "    JOIN gr_library m ON m.id = e.gene WHERE e.x IS NOT NULL) a\n"
        f"  GROUP BY sample HAVING SUM(per_mille) >= {WHOLE_LIBRARY}"
    )
    query.step("gr_whole", {"sample": "sample"}, measured)


def _one_row_per_sample(query: Query, rules: RuleSet) -> None:
    columns = {"sample": "s.sample"} | scores(rules.engine.layout)
    for g in rules.file.rows_of(gene.id for gene in rules.named_genes):
        columns[f"v{g}"] = f"MAX(CASE WHEN a.g = {g} THEN a.v END)"
    source = (
        "gr_samples s JOIN gr_values a ON a.sample = s.sample\n"
        "  JOIN gr_genes m ON m.g = a.g GROUP BY s.sample"
    )
    query.step("gr_wide", columns, source)


def _as_measured(query: Query, _layout: Layout) -> None:
    query.step("gr_values", _KEPT | {"v": _clamped(-VALUE_LIMIT)}, "gr_given a")


def _log2(query: Query, layout: Layout) -> None:
    _exact_log2(query, _clamped(layout.file.input.floor or 0), "gr_given a")


def _log2_cpm(query: Query, _layout: Layout) -> None:
    usable = f"s.library_size BETWEEN 1 AND {num(VALUE_LIMIT)}"
    per_million = case([(usable, f"{_clamped(0)} / s.library_size * 1e6 + 1")])
    _exact_log2(query, per_million, "gr_given a JOIN gr_samples s ON s.sample = a.sample")


def _rank(query: Query, _layout: Layout) -> None:
    def references(window: str) -> str:
        return f"SUM(m.in_reference) OVER (PARTITION BY a.sample{window})"

    # A window in the order of x ends after the values that equal it.
    halves = double(f"2 * {references(' ORDER BY a.x')} - {references(', a.x')}")
    rank = f"{halves} * 50 / NULLIF({references('')}, 0)"
    query.step("gr_values", _KEPT | {"v": rank}, "gr_given a JOIN gr_genes m ON m.g = a.g")


def _delta_ct(query: Query, layout: Layout) -> None:
    detected = f"a.x > 0 AND a.x < {num(LAST_CT)} AND a.x <> {num(UNDETECTED_CT)}"
    query.step("gr_cycles", _KEPT | {"v": case([(detected, _clamped(0))])}, "gr_given a")
    _above_housekeepers(query, layout)


def _log2_housekeeping(query: Query, layout: Layout) -> None:
    _exact_log2(query, case([("a.x > 0", _clamped(0))]), "gr_given a", "gr_log_counts")
    _above_housekeepers(query, layout)


def _above_housekeepers(query: Query, layout: Layout) -> None:
    """Subtract the housekeepers' `level` from logged values, which are NULL if undetected."""
    transform, n = layout.transform, len(layout.reference)
    assert isinstance(transform, Housekeeping)
    of_reference = "(CASE WHEN m.in_reference = 1 THEN a.v END) OVER (PARTITION BY a.sample)"
    columns = {
        "logged": "a.v",
        "level": case([(f"COUNT{of_reference} = {n}", f"SUM{of_reference} / {n}")]),
    }
    query.step("gr_level", _KEPT | columns, f"{query.last} a JOIN gr_genes m ON m.g = a.g")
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
    """Give a power of two, as intensities often are, the whole logarithm that LN would miss."""
    query.step("gr_unlogged", _KEPT | {"u": unlogged}, source)
    query.extend("gr_logged", {"rough": f"LN(u) / LN({double('2')})"})
    whole = f"POWER({double('2')}, ROUND(rough)) = u", "ROUND(rough)"
    query.extend(step, {"v": case([whole], "rough")})
