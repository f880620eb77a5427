"""One sample's values, and the rules that they fire."""

import math
from collections import defaultdict
from dataclasses import dataclass

from generules.rules.evaluation.engine import Evaluation
from generules.rules.format.schema import Condition, FuzzyRule, Gene
from generules.rules.ruleset import RuleSet


@dataclass(frozen=True)
class Reading:
    """One gene's value in the sample."""

    gene: Gene
    given: float
    value: float  # in the declared unit

    @property
    def missing(self) -> bool:
        return math.isnan(self.value)

    @property
    def absent(self) -> bool:
        """A value that was given is still missing if it could not be transformed."""
        return math.isnan(self.given)

    @property
    def unusual(self) -> bool:
        expected = self.gene.expected
        return not self.gene.profile_only and (
            self.value < expected.low or self.value > expected.high
        )


@dataclass(frozen=True)
class Firing:
    """The rules that share their conditions, and so their strength."""

    conditions: tuple[Condition, ...]
    strength: float | None  # None if one of the genes is missing
    rules: list[FuzzyRule]


def readings_of(rules: RuleSet, found: Evaluation, sample: int) -> dict[str, Reading]:
    columns = found.raw[:, sample].tolist(), found.values[:, sample].tolist()
    rows = zip(rules.file.genes, *columns, strict=True)
    return {gene.id: Reading(gene, given, value) for gene, given, value in rows}


def firings_of(rules: RuleSet, found: Evaluation, sample: int) -> dict[str, list[Firing]]:
    """Every fuzzy rule, under the first gene that it names."""
    strengths = rules.engine.fuzzy.firing(found.values[:, [sample]])[:, 0].tolist()
    alike, by_gene = dict[tuple[Condition, ...], Firing](), defaultdict(list)
    for rule, strength in zip(rules.file.fuzzy_rules, strengths, strict=True):
        if (tests := tuple(rule.if_)) not in alike:
            alike[tests] = Firing(tests, None if math.isnan(strength) else strength, [])
            by_gene[tests[0].gene].append(alike[tests])
        alike[tests].rules.append(rule)
    return by_gene
