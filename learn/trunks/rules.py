"""Trunks for any number of classes, written out as if-then rules."""

import math
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import pairwise
from typing import Literal

import numpy as np

from generules.learn.cohort.cohort import Names
from generules.learn.cohort.examples import Examples
from generules.learn.cohort.screening import class_moments
from generules.learn.kernels import map_sharing_threads
from generules.learn.trunks.growth import Trunk, TrunkOptions, fit_trunk
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.trunks import Descent, TrunkRules
from generules.rules.format.schema import Comparison, Evidence, TrunkRule


@dataclass(frozen=True)
class TrunkList:
    """The trunks as they are saved, with the columns of the matrix that they read."""

    trunks: list[Trunk]
    columns: Ints
    genes: list[str]
    classes: list[str]
    rules: list[TrunkRule]

    @cached_property
    def _evaluator(self) -> TrunkRules:
        return TrunkRules(self.rules, self.genes, self.classes)

    def descend(self, values: Floats) -> Descent:
        """Evaluate the rules on (genes, samples) values of their own columns."""
        return self._evaluator.descend(values)


def fit_trunks(
    examples: Examples, names: Names, options: TrunkOptions, n_jobs: int | None = None
) -> TrunkList:
    """Fit one trunk for two classes, or one for each class against all the others."""
    targets = [1] if examples.n_classes == 2 else range(examples.n_classes)
    problems = [
        Examples.of(examples.matrix, (examples.labels == c).astype(np.int64), 2, examples.rows)
        for c in targets
    ]
    trunks = map_sharing_threads(
        lambda problem, threads: fit_trunk(*problem, options, threads),
        list(zip(problems, class_moments(problems, n_jobs), strict=True)),
        n_jobs,
    )
    other, rules = names.classes[0] if examples.n_classes == 2 else None, list[TrunkRule]()
    for c, sides, trunk in zip(targets, problems, trunks, strict=True):
        rules += _spell_out(trunk, sides, names, (other, names.classes[c]), len(rules))
    rules = exclusive(rules) if options.procedure == "robust" else rules
    columns = list(dict.fromkeys(level.column for trunk in trunks for level in trunk.levels))
    genes = [str(names.genes[column]) for column in columns]
    return TrunkList(trunks, np.array(columns), genes, list(names.classes), rules)


def exclusive(rules: list[TrunkRule]) -> list[TrunkRule]:
    """Where a level's two rules meet, start the upper one a hair higher, so that only one holds."""
    apart = rules[:1]
    for lower, upper in pairwise(rules):
        (below,), (above,) = lower.if_, upper.if_
        same_gene = (lower.trunk, below.gene) == (upper.trunk, above.gene)
        one_level = same_gene and (below.is_, above.is_) == ("at_most", "at_least")
        if one_level and above.value <= below.value:
            digits = Decimal(repr(below.value))
            value = float(digits + Decimal(1).scaleb(min(int(digits.as_tuple().exponent), -2) - 2))
            value = max(value, math.nextafter(below.value, math.inf))
            upper = upper.updated(if_=[above.updated(value=value)])
        apart.append(upper)
    return apart


def _spell_out(
    trunk: Trunk, sides: Examples, names: Names, outcomes: tuple[str | None, str], n_before: int
) -> list[TrunkRule]:
    rules: list[TrunkRule] = []
    remaining = np.ones(len(sides), bool)
    for level in trunk.levels:
        x = sides.values(np.array([level.column]))[0]
        branches: list[tuple[Literal["at_most", "at_least"], float, Bools, int]] = [
            ("at_most", level.low, x <= level.low, level.low_class),
            ("at_least", level.high, x >= level.high, 1 - level.low_class),
        ]
        for relation, value, holds, side in branches:
            if np.isinf(value):  # The level decides nothing on this side.
                continue
            matched, remaining = remaining & holds, remaining & ~holds
            correct = matched & (sides.labels == side)
            right, wrong = (
                len(sides) * sides.balanced_weights @ np.array([correct, matched & ~correct]).T
            )
            rules.append(
                TrunkRule(
                    id=f"T{n_before + len(rules) + 1}",
                    trunk=None if outcomes[0] is not None else outcomes[1],
                    if_=[
                        Comparison(gene=str(names.genes[level.column]), is_=relation, value=value)
                    ],
                    then=outcomes[side],
                    weight=max(round(float(np.log((right + 1) / (wrong + 1))), 1), 0.1),
                    evidence=Evidence(matched=int(matched.sum()), correct=int(correct.sum())),
                )
            )
    return rules
