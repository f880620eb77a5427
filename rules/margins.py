"""How far a sample lies from the limit that it failed, and where the training samples lay."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from generules.rules.arrays import Floats
from generules.rules.drift import depths
from generules.rules.evaluation.arithmetic import lead_of, pick
from generules.rules.evaluation.codes import MISSING_GENES, NO_MARKERS, WEAK_EVIDENCE, Code
from generules.rules.evaluation.engine import Evaluation
from generules.rules.evaluation.limits import Limit
from generules.rules.explanation import lead_needed
from generules.rules.format.schema import Range
from generules.rules.ruleset import RuleSet

# The scores that a report can plot. The rule file records the training samples' range of each.
TITLES = {
    "lead": "Lead in points",
    "best_score": "The best class’s score in points",
    "library_size": "Reads in the library",
    "under": "Genes under their training range",
    "over": "Genes over their training range",
    "unusual": "Genes outside their training range",
    "negative": "Genes with a negative value",
    "distance": "Distance from the nearest class",
    "tissue": "Likeness to the nearest class’s tissue",
    "confirmation": "Likeness of the confirming markers",
    "other_markers": "Markers of the second class that are present",
}
# The limits on these scores are for one gene, so the scores are divided by the number of genes.
_PER_GENE = "under", "over", "unusual", "negative", "distance"
_SHARES = "under", "over", "unusual", "negative", "other_markers"  # They are shown in percent.
FEWEST_SAMPLES = 10  # A smaller class gets the whole cohort's range, which hides its members.


def _plotted(evaluation: Evaluation) -> dict[str, Floats]:
    """Gather the scores, each in the unit of its limit."""
    verdict, scores = evaluation.verdict, dict(evaluation.scores)
    scores |= {name: scores[name] / np.maximum(scores["n"], 1) for name in _PER_GENE}
    scores["lead"] = lead_of(verdict.points, verdict.leader)
    scores["best_score"] = pick(verdict.points, verdict.leader)
    if evaluation.library_size is not None:
        scores["library_size"] = evaluation.library_size
    return scores


def usual_scores(rules: RuleSet, training: Evaluation) -> dict[str, dict[str, Range]]:
    """Give the range of each score that holds 90% of the training samples nearest each class."""

    def usual(scores: Floats, c: int) -> Range:
        own = scores[(training.nearest == c) & np.isfinite(scores)]
        ends = np.nanpercentile(own if len(own) >= FEWEST_SAMPLES else scores, [5, 95])
        return Range(low=float(f"{ends[0]:.3g}"), high=float(f"{ends[1]:.3g}"))

    recorded = {name: scores for name, scores in _plotted(training).items() if name in TITLES}
    recorded["depth"] = depths(rules.engine.layout, training)  # A folder's trends start from it.
    return {
        name: {label: usual(scores, c) for c, label in enumerate(rules.classes)}
        for name, scores in recorded.items()
        if np.isfinite(scores).any()
    }


@dataclass(frozen=True)
class Margin:
    """One score of a sample beside the limit that it failed, for its report to plot."""

    title: str
    value: float
    limit: float
    too_low: bool
    usual: Range | None
    """The training samples' range. Bridged models and those before version 4 have none."""
    is_share: bool

    @classmethod
    def of(cls, code: Code, rules: RuleSet, evaluation: Evaluation, sample: int) -> Self | None:
        """Return None if the reason is no number against a limit, as with a failed control."""
        if not (limit := _failed_limit(code, rules, evaluation, sample)):
            return None
        name, nearest = limit.score, evaluation.nearest[sample]
        title = "Genes that are needed, and missing" if name.startswith("missing_") else None
        title = (TITLES | {"tumour_content": "Tumour content in percent"}).get(name, title)
        scores = np.broadcast_to(_plotted(evaluation)[name], evaluation.status.shape)
        if not title or not math.isfinite(value := float(scores[sample])):
            return None
        bound = limit.value[nearest] if isinstance(limit.value, list) else limit.value
        if limit.relation == "<" and value >= bound:  # A library can also be absurdly large.
            return None
        usual = (rules.file.about.usual_scores or {}).get(name, {}).get(rules.classes[nearest])
        return cls(title, value, bound, limit.relation == "<", usual, name in _SHARES)

    def shown(self, number: float) -> str:
        """Round a number, but not so far that the sample would seem to meet its limit."""
        if abs(number) >= 100 or (number % 1 == 0 and not self.is_share):
            return f"{math.floor(number):,}"
        forms = [f".{n}%" for n in range(4)] if self.is_share else [f".{n}f" for n in range(2, 6)]
        apart = (form for form in forms if format(self.value, form) != format(self.limit, form))
        return format(number, next(apart, forms[-1]))


def _failed_limit(code: Code, rules: RuleSet, evaluation: Evaluation, sample: int) -> Limit | None:
    if code in (WEAK_EVIDENCE, MISSING_GENES):
        needed = lead_needed(rules, evaluation, sample)
        return None if needed is None else Limit("lead", "<", needed)
    if code is NO_MARKERS and rules.file.decision.primary == "fuzzy":
        return Limit("best_score", "<", rules.engine.min_points.tolist())
    if code.name == "library_size_needed":
        return Limit("library_size", "<", rules.file.input.fewest_reads)
    for way in rules.engine.inspector.ways.get(code, ()):
        held = (np.broadcast_to(x.holds(evaluation.scores), evaluation.status.shape) for x in way)
        if all(each[sample] for each in held):
            return way[-1]
    return None
