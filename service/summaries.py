"""Models, metrics and results as plain text."""

from collections.abc import Sequence

from generules.rules.evaluation.codes import QUESTIONS
from generules.rules.explanation import Explanation
from generules.rules.format.schema import group_trunks
from generules.rules.format.validation import Validation
from generules.rules.result import Result
from generules.rules.ruleset import RuleSet
from generules.rules.text import metrics as tables
from generules.rules.text import wording
from generules.rules.text.reasons import by_question
from generules.service.terminal import aligned

COLUMNS = ("sample", "status", "call", "probability", "trunk", "damc", "reasons")


def rules_in_words(rules: RuleSet) -> str:
    file, genes = rules.file, rules.gene_by_id
    lines = [f"First line (unit: {file.input.unit})", _scorecard(rules, False)]
    lines += [f"  {name} needs {wording.needs(file, name)}." for name in file.classes]
    if any(rule.against for rule in file.fuzzy_rules):
        lead = wording.counted(file.decision.min_lead or 0, "point")
        lines += ["", f"Second line, between classes that are less than {lead} from the lead"]
        lines.append(_scorecard(rules, True))
        for name in filter(rules.rivals, file.classes):
            needs = (f"{wording.needs(file, name, c)} against {c}" for c in rules.rivals(name))
            lines.append(f"  {name} needs {', '.join(needs)}.")
    if file.decision.primary == "fuzzy" and (needed := wording.call_needs(file)):
        lines += ["", f"A score is the points earned less those needed. A call needs {needed}."]
    for trunk in group_trunks(file.trunk_rules):
        lines += ["", f"Trunk for {trunk[0].trunk}" if trunk[0].trunk else "Trunk"]
        lines += [
            f"  {rule.id:4}{wording.trunk_rule(rule, genes, first=k == 0)} "
            f"[{wording.evidence(rule)}]"
            for k, rule in enumerate(trunk)
        ]
    if selection := file.selection:
        importance, labels = selection.importance, {gene.id: gene.label for gene in file.genes}
        top = sorted(importance, key=lambda gene: -importance[gene])[:8]
        lines += [
            "",
            f"FRF-fs's filter kept {len(importance)} of {selection.offered:,} genes.",
            "  Top ranked: " + ", ".join(f"{labels.get(g, g)} ({importance[g]:g})" for g in top),
            "  In the rules: " + ", ".join(labels.get(g, g) for g in selection.subset),
        ]
    return "\n".join(lines)


def _scorecard(rules: RuleSet, second: bool) -> str:
    against = "Against" if second else ""
    rows = [("", "Class", "Marker", "Grey zone", "Points", "Its class", "Others", against)]
    for rule in rules.file.fuzzy_rules:
        if bool(rule.against) != second:
            continue
        tests = [(rules.gene_by_id[test.gene], test) for test in rule.if_]
        marker = " and ".join(f"{g.title} {t.is_} ({wording.midpoint(g, t.is_)})" for g, t in tests)
        zone = "; ".join(wording.grey_zone(*test) for test in tests)
        points, rivals = f"+{wording.number(rule.weight)}", ", ".join(rule.against or ())
        counts = wording.counts(rule, rules.file)
        rows.append((rule.id, rule.then, marker, zone, points, *counts, rivals))
    return aligned(rows, "  ")


def validation_in_words(metrics: Validation) -> str:
    parts = [
        f"Validation, with 95% intervals in brackets. {tables.scheme(metrics)}\n"
        + aligned(tables.overall(metrics), "  "),
        aligned(tables.by_class(metrics), "  "),
        aligned(tables.confusion(metrics), "  "),
    ]
    if metrics.signal is False and metrics.balanced_accuracy is not None:
        parts.append(f"  {tables.no_signal(metrics)}")
    if chosen := list(metrics.gene_selection.items())[:10]:
        parts.append("  Selected in the folds: " + ", ".join(f"{g} {s:.0%}" for g, s in chosen))
    if metrics.leave_one_study_out:
        parts.append(
            f"By study. {tables.BY_STUDY_MEANS}\n" + aligned(tables.by_study(metrics), "  ")
        )
    return "\n\n".join(parts)


def explanation_in_words(explanation: Explanation | None) -> str:
    if explanation is None:
        return ""
    start, *points = wording.adding_up(
        [explanation.start, *(gene.points for gene in explanation.genes)]
    )
    terms = (
        f"{gain:+.2f} {gene.gene}" for gene, gain in zip(explanation.genes, points, strict=True)
    )
    lead = f"{explanation.class_} leads {explanation.against} by {start + sum(points):.2f}"
    if explanation.line == 2:
        lead += ", with the second line"
    return f"{lead}: {', '.join([f'{start:+.2f} at the start', *terms])}."


def result_rows(
    results: Sequence[Result], classes: Sequence[str], explain: bool = False
) -> list[list[str]]:
    """The rows of `predict`'s TSV, with its header. Numbers are written in full."""
    header = [
        *COLUMNS,
        *(f"p_{name}" for name in classes),
        "fingerprint",
        "warnings",
        "explanation",
    ]
    rows = [header] + [
        [
            r.sample,
            r.status,
            r.call or "",
            repr(r.probability) if r.call else "",
            r.trunk or "",
            r.damc or "",
            " | ".join(f"{reason.code}: {reason.message}" for reason in r.reasons)
            + (f" Of the model's classes it is {_either(r)}." if r.candidates else ""),
            *(repr(r.probabilities[name]) if r.probabilities else "" for name in classes),
            r.fingerprint,
            " | ".join(f"{warning.code}: {warning.message}" for warning in r.warnings),
            explanation_in_words(r.explanation) if explain else "",
        ]
        for r in results
    ]
    return rows if explain else [row[:-1] for row in rows]


def result_table(results: Sequence[Result]) -> str:
    """Results for a terminal, with each reason spelled out once under the table."""
    rows = [
        (
            r.sample,
            r.status,
            r.call or "",
            wording.leading_percent(r.probability) if r.call and r.probability else "",
            r.trunk or "",
            r.damc or "",
            ", ".join(reason.code for reason in r.reasons)
            + (f" ({_either(r)})" if r.candidates else ""),
        )
        for r in results
    ]
    grouped = by_question(dict.fromkeys(reason for r in results for reason in r.reasons))
    reasons = [
        "\n".join([QUESTIONS[question], *(f"  {x.code}: {x.message}" for x in answers)])
        for question, answers in grouped.items()
    ]
    sums = [f"{r.sample}: {explanation_in_words(r.explanation)}" for r in results if r.explanation]
    return "\n\n".join(
        [aligned([COLUMNS, *rows]), *sums, *reasons, f"Model fingerprint: {results[0].fingerprint}"]
    )


def _either(result: Result) -> str:
    return f"probably {wording.listed(result.candidates or [], 'or')}"
