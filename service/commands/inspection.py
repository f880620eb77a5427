"""What `inspect` finds out about a file."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from generules.rules.errors import listing
from generules.rules.evaluation.codes import REJECTED
from generules.rules.format.schema import Record
from generules.rules.ruleset import RuleSet
from generules.rules.text.reasons import expected_scale
from generules.rules.text.warnings import of_batch
from generules.rules.text.wording import counted
from generules.service.readers.expression import read_tables, tables_for, tell_apart
from generules.service.readers.source import Hints, Source
from generules.service.readers.table import Column, Table, profiles_of
from generules.service.terminal import aligned

PREVIEW = 5  # genes, and samples


class Fit(Record):
    """How a file suits a model."""

    matched: dict[str, str]
    """The model's gene to the file's identifier."""
    absent: list[str]
    absent_from_rules: list[str]
    """Those of the absent genes that decide the call."""
    expects: str
    units_fit: bool
    """False if the model would reject most of the samples."""
    rejected: dict[str, int]
    """The number of samples for each reason."""


class Inspection(Record):
    file: str
    summary: str
    format: str
    shape: str
    why: str
    measurement: str | None
    samples: list[str]
    genes: int
    columns: list[Column]
    rows_left_out: dict[str, int]
    preview: dict[str, dict[str, float | None]]
    """Gene to sample to value, for the first few of each."""
    warnings: list[str]
    model: Fit | None


class Inspections(Record):
    files: list[Inspection]


def inspect_files(sources: Sequence[Source], rules: RuleSet | None) -> Inspections:
    if rules:
        tables = tables_for(sources, rules)
    else:
        tables = tell_apart(read_tables(sources, Hints(), ask_for_lane=False))
    return Inspections(files=[_inspect(table, rules) for table in tables])


def _inspect(table: Table, rules: RuleSet | None) -> Inspection:
    corner = table.values[:PREVIEW, :PREVIEW].T.tolist()
    of_runs = ((name, table.run_warnings[s]) for s, name in enumerate(table.samples))
    return Inspection(
        file=table.grid.source.name,
        summary=table.summary,
        format=table.grid.format,
        shape=table.axes.shape,
        why=table.axes.why,
        measurement=table.measurement,
        samples=table.samples,
        genes=len(set(table.genes)),
        columns=table.columns,
        rows_left_out=table.rows_left_out,
        preview={
            gene: {s: None if np.isnan(x) else x for s, x in zip(table.samples, row, strict=False)}
            for gene, row in zip(table.genes, corner, strict=False)
        },
        warnings=[*of_batch(of_runs), *table.column_warnings, *table.warnings],
        model=_fit(table, rules) if rules else None,
    )


def _fit(table: Table, rules: RuleSet) -> Fit:
    column_of = rules.matcher.match(table.genes, table.entrez).column_of
    matched = {gene: table.genes[column_of[gene]] for gene in rules.genes if gene in column_of}
    evaluation = rules.engine.assess([profiles_of(table)])
    rejected = np.flatnonzero(evaluation.status == REJECTED)
    return Fit(
        matched=matched,
        absent=[gene for gene in rules.genes if gene not in matched],
        absent_from_rules=[gene for gene in rules.deciding_genes if gene not in matched],
        expects=expected_scale(rules.file),
        units_fit=2 * len(rejected) <= len(table.samples),
        rejected=Counter(rules.reasons.of_sample(evaluation, s)[0].code for s in rejected.tolist()),
    )


def inspection_in_words(inspection: Inspection) -> str:
    roles = [("columns", "role", "evidence")] + [
        (listing((column.heading for column in alike), 3), *role)
        for role, alike in groupby(inspection.columns, key=lambda c: (c.role, c.evidence))
    ]
    preview = [["", *inspection.samples[:PREVIEW]]] + [
        [gene, *("missing" if x is None else f"{x:.10g}" for x in row.values())]
        for gene, row in inspection.preview.items()
    ]
    parts = [
        f"{inspection.file}: {inspection.summary}\n"
        f"It is read as {inspection.shape}, because {inspection.why}.",
        aligned(roles, "  "),
        aligned(preview, "  "),
        *([_fit_in_words(inspection.model, len(inspection.samples))] if inspection.model else []),
        *(f"Warning: {warning}" for warning in inspection.warnings),
    ]
    return "\n\n".join(parts)


def _fit_in_words(fit: Fit, n_samples: int) -> str:
    lines = [f"{len(fit.matched)} of the model's {len(fit.matched) + len(fit.absent)} genes match."]
    if other := [f"{name} as {gene}" for gene, name in fit.matched.items() if name != gene]:
        lines.append(f"  Under another identifier: {listing(other)}.")
    if fit.absent:
        lines.append(f"  Absent: {listing(fit.absent, 10)}.")
        lines.append(f"  Of those, the rules need {listing(fit.absent_from_rules, 30) or 'none'}.")
    only_genes = set(fit.rejected) == {"too_many_missing"} and not fit.units_fit
    verdict = "fit" if fit.units_fit else "cannot be judged" if only_genes else "do not fit"
    lines.append(f"The units {verdict}. The model expects {fit.expects}.")
    lines += [
        f"  {n} of {counted(n_samples, 'sample')} would be rejected as {code}."
        for code, n in fit.rejected.items()
    ]
    return "\n".join(lines)
