"""Writing a scorecard out as the rules that are saved."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from generules.learn.data.cohort import Names
from generules.learn.data.examples import Examples
from generules.learn.scorecard.lines import Scorecard
from generules.learn.scorecard.markers import MATCHED
from generules.rules.arrays import Floats, Ints
from generules.rules.evaluation.fuzzy import FuzzyRules, Tally
from generules.rules.format.schema import Condition, Evidence, FuzzyRule, Term


@dataclass(frozen=True)
class RuleList:
    """Fuzzy rules as they are saved, with the columns of the matrix that they read."""

    columns: Ints
    terms: dict[str, dict[Term, list[float | None]]]
    rules: list[FuzzyRule]
    baseline: dict[str, float]
    min_lead: float | None = None
    head_starts: dict[str, dict[str, float]] | None = None

    @classmethod
    def of(cls, card: Scorecard, min_lead: float, examples: Examples, names: Names) -> Self:
        """Line by line and class by class, with the most points first."""
        markers, classes, second = (
            card.markers,
            np.array(names.classes, object),
            card.rivals.sum(axis=1) > 0,
        )
        matches, rules = markers.strengths(examples) >= MATCHED, list[FuzzyRule]()
        terms: dict[int, dict[Term, list[float | None]]] = {}
        for k in np.lexsort((-card.points, markers.classes, second)):
            gene, ramp, own = int(markers.genes[k]), markers.ramps[k].tolist(), markers.classes[k]
            # A gene has both terms, so that a reviewer can turn a rule round.
            both: dict[Term, list[float | None]] = {
                "low": [None, None, *ramp],
                "high": [*ramp, None, None],
            }
            term: Term = "high" if markers.signs[k] > 0 else "low"
            terms.setdefault(gene, both)[term] = both[term]
            members = examples.labels == own
            compared = members | (card.rivals[k][examples.labels] if second[k] else True)
            rules.append(
                FuzzyRule(
                    id=f"F{len(rules) + 1}",
                    if_=[Condition(gene=str(names.genes[gene]), is_=term)],
                    then=classes[own],
                    against=classes[card.rivals[k]].tolist() or None,
                    weight=card.points[k],
                    evidence=Evidence(
                        matched=int(matches[k, compared].sum()),
                        correct=int(matches[k, members].sum()),
                    ),
                )
            )
        head_starts = {
            name: {rival: start for rival, start in zip(classes, row, strict=True) if start}
            for name, row in zip(classes, card.head_starts.tolist(), strict=True)
            if any(row)
        }
        return cls(
            np.array(list(terms)),
            {str(names.genes[gene]): own for gene, own in terms.items()},
            rules,
            dict(zip(names.classes, card.baseline.tolist(), strict=True)),
            min_lead if second.any() else None,
            head_starts or None,
        )

    @cached_property
    def _evaluator(self) -> FuzzyRules:
        return FuzzyRules(self.rules, self.terms, self.baseline, self.min_lead, self.head_starts)

    def tally(self, values: Floats) -> Tally:
        """Evaluate the rules on (genes, samples) values of their own columns."""
        return self._evaluator.tally(values)
