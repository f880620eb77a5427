"""Models, metrics and results as plain text."""

from collections.abc import Sequence

from generules.rules.evaluation.codes import QUESTIONS
from generules.rules.explanation import Explanation
from generules.rules.format.validation import Validation
from generules.rules.model import Model
from generules.rules.result import Result
from generules.rules.text import metrics as tables
from generules.rules.text import wording
from generules.rules.text.reasons import by_question
from generules.service.terminal import aligned

COLUMNS = ("sample", "status", "call", "probability", "trunk", "damc", "reasons")


def model_in_words(model: Model) -> str:
    """A screenful, with a line for each class. The review has every rule and metric."""
    file, metrics = model.rules.file, model.validation
    by_trunk = file.decision.primary == "trunk"
    first = file.trunk_rules if by_trunk else [r for r in file.fuzzy_rules if not r.against]
    rows = [("Class", "Genes of its trunk" if by_trunk else "First-line markers")]
    for name in file.classes:
        own = (rule for rule in first if name in (rule.then, getattr(rule, "trunk", None)))
        genes = (model.rules.gene_by_id[test.gene].label for rule in own for test in rule.if_)
        rows.append((name, ", ".join(dict.fromkeys(genes))))
    n_rules = wording.counted(len(file.trunk_rules if by_trunk else file.fuzzy_rules), "rule")
    n_genes = wording.counted(len(model.rules.deciding_genes), "gene")
    lines = [f"The model decides by {n_rules} on {n_genes} (unit: {file.input.unit})."]
    lines += [aligned(rows, "  "), *wording.origin_and_operating_point(file)]
    lines += wording.lost_genes(file)
    if metrics:
        accuracy = f"Balanced accuracy: {tables.balanced_share(metrics.balanced)}."
        lines += ["", tables.scheme(metrics), f"{tables.headline(metrics)} {accuracy}"]
        lines += _by_study(metrics)
    return "\n\n".join(["\n".join(lines), *(warning.message for warning in model.warnings)])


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
    return "\n\n".join(parts + _by_study(metrics))


def _by_study(metrics: Validation) -> list[str]:
    if not metrics.leave_one_study_out:
        return []
    return [f"By study. {tables.BY_STUDY_MEANS}\n" + aligned(tables.by_study(metrics), "  ")]


def explanation_in_words(explanation: Explanation) -> str:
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
    shares = (f"p_{name}" for name in classes)
    rows = [[*COLUMNS, *shares, "fingerprint", "warnings", "explanation"]] + [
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
            explanation_in_words(r.explanation) if r.explanation else "",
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
