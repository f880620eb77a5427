"""Trunks for any number of classes, written out as if-then rules."""

import math
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from generules.learn.cohort.examples import Examples, Names, class_moments
from generules.learn.kernels import map_sharing_threads
from generules.learn.trunks.growth import Trunk, TrunkOptions, fit_trunk
from generules.rules.arrays import Bools, Ints
from generules.rules.evaluation.trunks import TrunkRules
from generules.rules.format.schema import Comparison, Evidence, TrunkRule


class TrunkList(NamedTuple):
    """The trunks as they are saved, with the columns of the matrix that they read."""

    rules: list[TrunkRule]
    columns: Ints
    trunks: Sequence[Trunk] = ()

    def evaluator(self, names: Names) -> TrunkRules:
        """It takes the (genes, samples) values of these columns."""
        return TrunkRules(self.rules, [names.genes[c] for c in self.columns], names.classes)


def fit_trunks(
    examples: Examples, names: Names, options: TrunkOptions, n_jobs: int | None = None
) -> TrunkList:
    """Fit one trunk for two classes, or one for each class against all the others."""
    targets = [1] if examples.n_classes == 2 else range(examples.n_classes)
    problems = [
        Examples.of(examples.matrix, (examples.labels == c).astype(np.int64), 2, examples.rows)
        for c in targets
    ]
    tasks = list(zip(problems, class_moments(problems, n_jobs), strict=True))
    trunks = map_sharing_threads(lambda task, n: fit_trunk(*task, options, n), tasks, n_jobs)
    other, rules = names.classes[0] if examples.n_classes == 2 else None, list[TrunkRule]()
    for c, sides, trunk in zip(targets, problems, trunks, strict=True):
        rules += _spell_out(trunk, sides, names, (other, names.classes[c]), len(rules))
    rules = exclusive(rules) if options.procedure == "robust" else rules
    columns = list(dict.fromkeys(level.column for trunk in trunks for level in trunk.levels))
    return TrunkList(rules, np.array(columns), trunks)


def evidence_of(matched: Bools, right: Bools) -> Evidence:
    return Evidence(matched=int(matched.sum()), correct=int((matched & right).sum()))


def exclusive(rules: list[TrunkRule]) -> list[TrunkRule]:
    """Where a level's two rules meet, start the upper one slightly higher, so only one holds."""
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
    """Write a trunk's levels as rules. `outcomes` names its two sides, where None is the rest."""
    rules, remaining = list[TrunkRule](), np.ones(len(sides), bool)
    for level in trunk.levels:
        x, gene = sides.values(np.array([level.column]))[0], names.genes[level.column]
        for relation, value, holds, side in (
            ("at_most", level.low, x <= level.low, level.low_class),
            ("at_least", level.high, x >= level.high, 1 - level.low_class),
        ):
            if np.isinf(value):  # The level decides nothing on this side.
                continue
            matched, remaining, own = remaining & holds, remaining & ~holds, sides.labels == side
            # A rule's weight is the log-odds of its being right, with both sides equally common.
            weights = len(sides) * sides.balanced_weights
            right, wrong = weights @ np.array([matched & own, matched & ~own]).T
            rule = TrunkRule(
                id=f"T{n_before + len(rules) + 1}",
                trunk=None if outcomes[0] is not None else outcomes[1],
                if_=[Comparison(gene=gene, is_=relation, value=value)],
                then=outcomes[side],
                weight=max(round(float(np.log((right + 1) / (wrong + 1))), 1), 0.1),
                evidence=evidence_of(matched, own),
            )
            rules.append(rule)
    return rules
