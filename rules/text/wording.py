"""Rules, numbers and a model's purpose in plain words. A threshold is always printed in full."""

import math
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import TypeVar

import numpy as np

from generules.rules.evaluation.transforms import Housekeeping, transform_of
from generules.rules.format.edits import Standing
from generules.rules.format.schema import (
    Comparison,
    FuzzyRule,
    Gene,
    Input,
    Rule,
    RuleFile,
    Term,
    TrunkRule,
)
from generules.rules.format.validation import Estimate, Proportion

Key = TypeVar("Key")
Item = TypeVar("Item")

_WITHDRAWN = {
    "edited": "edited, so its counts are withdrawn",
    "affected": "counts withdrawn after an edit elsewhere",
    "unsure": "counts withdrawn: the file was edited",
}


def number(value: float) -> str:
    """Write the shortest text that reads back as the same number."""
    return np.format_float_positional(value, trim="-")


def percent(share: float) -> str:
    """Write a whole percentage that never claims certainty either way."""
    return ">99%" if share > 0.99 else "<1%" if share < 0.01 else f"{round(100 * share)}%"


def leading_percent(share: float) -> str:
    """Round the leader's probability down, so that it never seems to reach a missed threshold."""
    return percent(share if share > 0.99 else math.floor(100 * share + 1e-9) / 100)


def chance(share: float, leading: float) -> str:
    """Write a class's probability. What the leader loses by rounding down goes to the others."""
    if not 0.5 < leading <= 0.99:
        return percent(share)
    shown = math.floor(100 * leading + 1e-9) / 100
    return percent(shown if share == leading else share * (1 - shown) / (1 - leading))


def adding_up(terms: Sequence[float]) -> list[float]:
    """Round to hundredths, so that the rounded terms add up to the rounded sum."""
    exact = 100 * np.array(terms)
    cents = np.floor(exact)
    cents[np.argsort(cents - exact, kind="stable")[: round(exact.sum() - cents.sum())]] += 1
    return (cents / 100 + 0.0).tolist()


def counted(n: float, noun: str) -> str:
    return f"{n:,.15g} {noun}{'' if n == 1 else 's'}"


def interval(estimate: Estimate) -> str:
    low, high = math.floor(100 * estimate.low), math.ceil(100 * estimate.high)
    return f"{low}% to {'over 99' if high == 100 else high}%"


def none_or_all(estimate: Estimate) -> str:
    """Give the counts of a share of 0 or 1, which `percent` would not show. Skip any other."""
    if isinstance(estimate, Proportion) and estimate.value in (0, 1):
        return f"{estimate.count} of {estimate.of}"
    return "0" if estimate.value == 0 else ""


def share(estimate: Estimate | None) -> str:
    if estimate is None:
        return "n/a"
    return f"{none_or_all(estimate) or percent(estimate.value)} ({interval(estimate)})"


def counted_share(estimate: Estimate | None) -> str:
    """Write a share with its interval, and with its counts if it has any."""
    if not isinstance(estimate, Proportion):
        return share(estimate)
    rounded = f", {percent(estimate.value)}" if 0 < estimate.value < 1 else ""
    return f"{estimate.count} of {estimate.of}{rounded} ({interval(estimate)})"


def proportion(estimate: Proportion) -> str:
    return f"{estimate.count} of {estimate.of} (95% interval {interval(estimate)})"


def midpoint(gene: Gene, term: Term) -> str:
    """Say for which values a term's membership is over a half, such as "over 11.5"."""
    return " and ".join(
        f"{side} {number(float((Decimal(start) + Decimal(end)) / 2))}"
        for side, start, end in _slopes(gene, term)
    )


def grey_zone(gene: Gene, term: Term) -> str:
    """Say for which values a term's membership lies between 0 and 1."""
    return " and ".join(f"{start} to {end}" for _, start, end in _slopes(gene, term))


def _slopes(gene: Gene, term: Term) -> list[tuple[str, str, str]]:
    a, b, c, d = ("" if x is None else number(x) for x in gene.terms[term])
    return [slope for slope in (("over", a, b), ("under", c, d)) if slope[1]]


def counts(rule: FuzzyRule, file: RuleFile) -> tuple[str, str]:
    """Say how many training samples of its own class a rule matched, and how many others."""
    sizes = file.about.training_samples
    if rule.evidence is None or rule.then not in sizes:
        return "", ""
    others = sum(sizes.get(name, 0) for name in rule.against or sizes if name != rule.then)
    wrong = rule.evidence.matched - rule.evidence.correct
    return f"{rule.evidence.correct} of {sizes[rule.then]}", f"{wrong} of {others}"


def grouped(pairs: Iterable[tuple[Key, Item]]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for key, item in pairs:
        groups.setdefault(key, []).append(item)
    return groups


def rules_by_gene(rules: Sequence[FuzzyRule]) -> dict[str, list[FuzzyRule]]:
    return grouped((test.gene, rule) for rule in rules for test in rule.if_)


def comparison(test: Comparison) -> str:
    return f"{test.is_.replace('_', ' ')} {number(test.value)}"


def undecided(level: Sequence[TrunkRule]) -> str:
    """Say where a value lies if none of a trunk level's rules holds."""
    sides = {"at_most": "over", "at_least": "under"}
    return " and ".join(f"{sides[r.if_[0].is_]} {number(r.if_[0].value)}" for r in level)


def outcome(rule: TrunkRule, name: Callable[[str], str] = str) -> str:
    return name(rule.then) if rule.then else f"not {name(str(rule.trunk))}"


def evidence(rule: Rule, standing: Standing = "trained") -> str:
    if standing != "trained":
        return _WITHDRAWN[standing]
    return f"{rule.evidence.correct} of {rule.evidence.matched}" if rule.evidence else "not counted"


def listed(names: Sequence[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def is_control_probe(gene: str) -> bool:
    return gene[:4].upper() == "AFFX"


def measured(value: float, gene: Gene, thresholds: Sequence[float] = ()) -> str:
    """Write a sample's value, a digit finer than the gene's thresholds are written."""
    if not math.isfinite(value) or abs(value) >= 1e15:
        return f"{value:.3g}"
    rounded = round(value, max(0, 2 - math.floor(math.log10(gene.spread))))
    # Rounding must not put a value on a threshold that it only came near.
    return number(value if rounded in thresholds else rounded)


def as_given(raw: float, settings: Input) -> str:
    """Write a raw value, to stand beside the transformed one."""
    transform = transform_of(settings)
    if not isinstance(transform, Housekeeping):
        return f"given: {raw:.7g}"
    if not transform.detected(np.array(raw)):
        return "not detected"
    return f"{transform.raw_name}: {round(raw, 3):.7g}"


def origin_and_operating_point(file: RuleFile) -> list[str]:
    """Say how a model was bridged, pooled or tuned. An ordinary model has nothing to say."""
    about, lines = file.about, []
    if parent := about.parent:
        lines.append(
            f"This model was bridged from {parent.name} ({parent.fingerprint[:8]}) on "
            f"{counted(parent.bridging_samples, 'sample')}."
        )
    if studies := about.studies:
        lines.append(f"This model was trained on {len(studies)} studies.")
        if file.input.transform != "rank":
            lines.append(f"It is for the platform of the first, “{studies[0]}”.")
    if declined := file.checks.declined:
        lines.append(f"It never calls {listed(list(map(file.full_name, declined)), 'or')}.")
    if least := file.checks.min_tumour_content:
        lines.append(f"It needs a tumour content of at least {least:g}%.")
    if shares := about.prevalence:
        lines.append(
            f"The probabilities assume that, of those tested, {_prevalences(file, shares)}."
        )
    for name, share in (about.sensitivity or {}).items():
        lines.append(
            f"It is set to call at most {exactly(1 - share)} of {file.full_name(name)} as another "
            "class."
        )
    return lines


def _prevalences(file: RuleFile, shares: dict[str, float]) -> str:
    alike = grouped((share, file.full_name(c)) for c, share in shares.items())
    parts = []
    for share, names in sorted(alike.items(), key=lambda item: (len(item[1]), item[0])):
        verb = "each are" if len(names) > 1 else "are"
        named = len(names) < 4 or len(alike) < 2
        classes = listed(names) if named else f"of {len(names)} other classes"
        parts.append(f"{exactly(share)} {verb} {classes}")
    return listed(parts)


def needs(file: RuleFile, name: str, rival: str | None = None) -> str:
    """Give the points that a class needs in a line and those that it can earn, as in "4 of 8"."""
    own = (rule for rule in file.fuzzy_rules if rule.then == name)
    most = round(sum(rule.weight for rule in own if rival in (rule.against or (None,))), 9)
    need = file.decision.need(name, rival)
    return f"{number(need)} of {number(most)}" if need <= most > 0 else number(need)


def call_needs(file: RuleFile) -> str:
    """Say what lead or probability a call needs, or nothing if the model makes no calls."""
    decision = file.decision
    if decision.call_lead:
        alike = grouped((counted(decision.call_lead[c], "point"), c) for c in file.classes)
        leads = [f"{lead} for {listed(names, 'or')}" for lead, names in alike.items()]
        return f"a lead of {', and of '.join(leads if len(alike) > 1 else alike)}"
    if decision.min_probability >= 1:
        return ""
    by_class = decision.class_min_probability or {}
    others = [f"{exactly(p, 4)} for {name}" for name, p in by_class.items()]
    usual = f"a probability of {exactly(decision.min_probability, 6)}"
    return f"{usual} ({listed(others)})" if others else usual


def lost_genes(file: RuleFile) -> list[str]:
    """Say which of its parent's genes a bridged model lacks, and why."""
    if not file.about.parent:
        return []
    causes = grouped((cause, gene) for gene, cause in file.about.parent.lost_genes.items())
    return [
        f"Not carried over, each because {cause}: {', '.join(genes)}."
        for cause, genes in causes.items()
    ] or ["Every gene was carried over."]


def exactly(share: float, digits: int = 3) -> str:
    return f"{number(float(f'{100 * share:.{digits}g}'))}%"


def odds_allowed(file: RuleFile, name: str) -> str:
    """Give the odds against a class at which it has just the probability that a call needs."""
    doubt = file.decision.smoothing
    share = (file.decision.threshold(name) - doubt / len(file.classes)) / (1 - doubt)
    return f"{1 / share - 1:.6g}"
