"""One sample's values, and the rules that they fire."""

import math
from dataclasses import dataclass

from generules.rules.describing.wording import scorecard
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
    fuzzy, firing = rules.file.fuzzy_rules, rules.engine.fuzzy.firing(found.values[:, [sample]])
    strength = {
        r.id: None if math.isnan(x) else x for r, x in zip(fuzzy, firing[:, 0], strict=True)
    }
    return {
        gene: [Firing(tests, strength[own[0].id], own) for tests, own in line.items()]
        for gene, line in scorecard(fuzzy).items()
    }
