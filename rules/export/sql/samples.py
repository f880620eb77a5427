"""The SQL export's first half: from a long table of values to one row for each sample."""

import numpy as np

from generules.rules.evaluation.arithmetic import ordered_sum
from generules.rules.export.sql.checks import measures
from generules.rules.export.sql.text import (
    BLANK,
    Query,
    best,
    case,
    count_of,
    identifier,
    num,
    number_or_null,
    select,
    text,
)
from generules.rules.export.sql.transforms import TRANSFORMS
from generules.rules.ruleset import RuleSet


def samples_query(rules: RuleSet, table: str) -> Query:
    """Its rows hold each named gene's transformed value, and the counts that the checks need."""
    query = Query()
    _genes(query, rules)
    _read(query, rules, ".".join(map(identifier, table.split("."))))
    TRANSFORMS[rules.file.input.transform](query, rules.engine.checks)
    _one_row_per_sample(query, rules)
    return query


def per_class(rules: RuleSet, stem: str) -> list[str]:
    """Name one column for each class, by its number."""
    return [f"{stem}{c}" for c in range(len(rules.classes))]


def _genes(query: Query, rules: RuleSet) -> None:
    model, rows = rules.engine.checks, []
    roles = {"deciding": model.deciding, "is_reference": model.reference, "ranged": model.ranged}
    roles |= {f"in_{key}": test.rows for key, test in model.likenesses.items()}
    roles |= {f"for_{key}": controls for key, controls in model.controls.items()}
    for g, gene in enumerate(rules.file.genes):
        medians = [gene.by_class[name].median for name in rules.classes]
        middle = ordered_sum(np.array(medians)[:, None])[0] / len(medians)
        limits = gene.expected.low, gene.expected.high, gene.possible.low, gene.possible.high
        flags = (str(int(g in members)) for members in roles.values())
        numbers = map(num, (*limits, gene.spread, middle, *medians))
        rows.append(f"    ({', '.join([str(g), text(gene.id), *flags, *numbers])})")
    blank = str(BLANK), "NULL", *["0"] * len(roles), *[num(1)] * (6 + len(rules.classes))
    rows.append(f"    ({', '.join(blank)})")
    fields = "g", "id", *roles, "low, high, lowest, highest, spread, middle"
    heading = f"gr_genes ({', '.join([*fields, *per_class(rules, 'median')])})"
    query.step(heading, "  VALUES\n" + ",\n".join(rows))


def _read(query: Query, rules: RuleSet, table: str) -> None:
    """Each sample's library size, and one number for each sample and gene of the model."""
    settings, counts = rules.file.input, rules.engine.transform.needs_library_size
    spelled = "LOWER(TRIM(CAST(e.value AS TEXT)))"
    whole_table = counts or rules.file.checks.min_tumour_content
    wanted = "" if whole_table else " WHERE CAST(e.gene AS TEXT) IN (SELECT id FROM gr_genes)"
    columns = {
        "sample": "e.sample",
        "gene": "CAST(e.gene AS TEXT)",
        "value": "e.value",
        "t": spelled,
    }
    query.step("gr_spelled", select(columns, f"{table} e{wanted}"))
    columns = {"sample": "sample", "gene": "gene", "x": number_or_null("value", "t")}
    query.step("gr_numbers", select(columns, "gr_spelled"))

    totals = {"sample": "e.sample", "library_size": "1"}
    if counts:
        gene = "e.gene NOT IN ('library_size', 'tumour_content')"
        counted = case([(f"{gene} AND e.x > 1e20", "1e20"), (f"{gene} AND e.x > 0", "e.x")], "0")
        total = f"SUM({counted})"
        whole = f"{count_of(f'{gene} AND e.x IS NOT NULL')} >= {settings.profile_genes}"
        given = "MAX(CASE WHEN e.gene = 'library_size' THEN e.x END)"
        totals["library_size"] = f"COALESCE({given}, {case([(whole, best([total, '1'], '>='))])})"
    if rules.file.checks.min_tumour_content:
        totals["tumour_content"] = "MIN(CASE WHEN e.gene = 'tumour_content' THEN e.x END)"
    source = "gr_numbers" if whole_table else table
    query.step("gr_samples", select(totals, f"{source} e GROUP BY e.sample"))
    combined = {"mean": "SUM(e.x) / COUNT(*)", "sum": "SUM(e.x)", "max": "MAX(e.x)"}
    columns = {"sample": "e.sample", "g": "m.g", "x": combined[settings.duplicates]}
    source = "gr_numbers e JOIN gr_genes m ON m.id = e.gene\n  WHERE e.x IS NOT NULL"
    blanks = f"UNION ALL SELECT sample, {BLANK}, NULL FROM gr_samples"
    query.step("gr_given", select(columns, f"{source} GROUP BY e.sample, m.g\n  {blanks}"))


def _one_row_per_sample(query: Query, rules: RuleSet) -> None:
    columns = {"sample": "s.sample"} | measures(rules.engine.checks)
    for g in (rules.genes.index(gene.id) for gene in rules.named_genes):
        columns[f"v{g}"] = f"MAX(CASE WHEN a.g = {g} THEN a.v END)"
    source = (
        "gr_samples s JOIN gr_values a ON a.sample = s.sample\n"
        "  JOIN gr_genes m ON m.g = a.g GROUP BY s.sample"
    )
    query.step("gr_wide", select(columns, source), columns)
