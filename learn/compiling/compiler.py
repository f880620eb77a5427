"""Compiling the attributes that FRF-fs chose into a scorecard, and writing that out as rules."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from generules.learn.compiling.calibration import marker_scale
from generules.learn.compiling.points import award_points, balancing_baseline
from generules.learn.data.cohort import Names
from generules.learn.data.examples import Examples
from generules.learn.fuzzy.attributes import SIDES, Attributes, strength
from generules.learn.fuzzy.forward import Separation
from generules.rules.arrays import Floats, Ints
from generules.rules.evaluation.fuzzy import FuzzyRules, Tally
from generules.rules.format.schema import Condition, Evidence, FuzzyRule, Term

MATCHED = 0.5  # A training sample counts as evidence for a rule that fires this strongly on it.


@dataclass(frozen=True)
class Scorecard:
    """Fuzzy rules as arrays."""

    attributes: Attributes
    weights: Floats  # (above and below, attributes, classes)
    baseline: Floats
    worth: float  # of a point, in a unit that is the same in every fold

    @classmethod
    def of(cls, attributes: Attributes, points: Floats, baseline: Floats, worth: float) -> Self:
        """From signed (attributes, classes) points, to be multiplied by the degrees."""
        used = np.flatnonzero(points.any(axis=1))
        if not len(used):  # Nothing tells the classes apart, but a rule file needs a rule.
            used, points = np.array([0]), np.ones_like(points)
        attributes, points = attributes.take(used), points[used]
        # A gene's "low" is 1 minus its "high". A pair's two sides are not so tied, so each class
        # gets a share of both, and what they have in common cancels between the classes.
        weights = np.maximum([points, -points], 0)
        for k in np.flatnonzero(attributes.sizes == 2):
            weights[:, k] = (points[k] - points[k].min()) / 2, (points[k].max() - points[k]) / 2
        baseline = baseline + (points - weights.sum(axis=0)).sum(axis=0) / 2
        return cls(attributes, weights, np.round(baseline - baseline.min(), 1), worth)

    def points(self, examples: Examples) -> Floats:
        """(classes, examples). A missing value counts as halfway."""
        sides = np.nan_to_num(self.attributes.sides(examples), nan=0.5)
        return self.baseline[:, None] + np.einsum("sac,sae->ce", self.weights, sides)

    def marker_scale(self, examples: Examples) -> Floats:
        return marker_scale(self.points(examples), examples.labels)


def compile_scorecard(attributes: Attributes, separation: Separation) -> Scorecard:
    points, worth = award_points(separation)
    return Scorecard.of(attributes, points, balancing_baseline(separation, points), worth)


@dataclass(frozen=True)
class RuleList:
    """Fuzzy rules as they are saved, with the columns of the matrix that they read."""

    columns: Ints
    terms: dict[str, dict[Term, list[float | None]]]
    rules: list[FuzzyRule]
    baseline: dict[str, float]

    @classmethod
    def of(cls, card: Scorecard, examples: Examples, names: Names) -> Self:
        genes, ramps = card.attributes.genes.ravel().tolist(), card.attributes.ramps.reshape(-1, 2)
        ramp_of = dict(zip(genes, ramps.tolist(), strict=True))
        terms: dict[str, dict[Term, list[float | None]]] = {
            str(names.genes[column]): {"low": [None, None, *ramp], "high": [*ramp, None, None]}
            for column, ramp in ramp_of.items()
        }
        rules = [
            rule.model_copy(update={"id": f"F{number}"})
            for number, rule in enumerate(_spelled_out(card, examples, names), start=1)
        ]
        baseline = dict(zip(names.classes, card.baseline.tolist(), strict=True))
        return cls(np.array(list(ramp_of)), terms, rules, baseline)

    @cached_property
    def _evaluator(self) -> FuzzyRules:
        return FuzzyRules(self.rules, self.terms, self.baseline)

    def tally(self, values: Floats) -> Tally:
        """Evaluate the rules on (genes, samples) values of their own columns."""
        return self._evaluator.tally(values)


def _spelled_out(card: Scorecard, examples: Examples, names: Names) -> Iterator[FuzzyRule]:
    """Gene by gene, under the class that each does most for, as a reader looks for them."""
    attributes, strongest = card.attributes, card.weights.max(axis=0)
    highs = [attributes.highs(examples, which) for which in (0, 1)]
    main = card.weights[0].argmax(axis=1) if examples.n_classes == 2 else strongest.argmax(axis=1)
    for k in np.lexsort((-strongest.max(axis=1), main)):
        ids = [str(names.genes[column]) for column in attributes.genes[k]]
        for weights, side in zip(card.weights[:, k], SIDES[attributes.ways[k]], strict=True):
            for terms in side:
                matched = strength(terms, highs[0][k], highs[1][k]) >= MATCHED
                tests = dict(zip(ids, terms, strict=True))
                for c in np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]:
                    correct = matched & (examples.labels == c)
                    yield FuzzyRule(
                        id="F",
                        if_=[Condition(gene=gene, is_=term) for gene, term in tests.items()],
                        then=names.classes[c],
                        weight=weights[c],
                        evidence=Evidence(matched=int(matched.sum()), correct=int(correct.sum())),
                    )
