"""Learning the rules on every inner fold, and from the held-out points the way to a call."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from generules.learn.cohort.cohort import Names, TrainingSet
from generules.learn.cohort.examples import Examples
from generules.learn.cohort.splits import Split, Splits
from generules.learn.fuzzy.partition import preselected_genes
from generules.learn.kernels import map_sharing_threads
from generules.learn.parameters import Parameters
from generules.learn.scorecard.calibration import (
    MIN_PROBABILITY,
    SMOOTHING,
    Calibration,
    calibrate,
    calibrated_scale,
    points_between,
)
from generules.learn.scorecard.lines import Limits, Scorecard, learn_lines
from generules.learn.scorecard.markers import MATCHED
from generules.learn.trunks.growth import TrunkOptions
from generules.learn.trunks.rules import fit_trunks
from generules.rules.arrays import Floats, Ints
from generules.rules.evaluation.arithmetic import probabilities
from generules.rules.evaluation.fuzzy import FuzzyRules, Tally, Totals, settle
from generules.rules.format.schema import MAX_RULE_GENES, Condition, Evidence, FuzzyRule, Term

# A shift of every value shows only in genes that no class moves. More would cost accuracy.
CONTROL_GENES = 4

# A second line is always a little more accurate, and harder to retell. So the first decides with
# these log-odds against all rivals, or with less if it would decide under this share of the calls.
SURE_LEAD, FIRST_LINE_CALLS = 2.5, 0.7
# A portable model's tissue check is lenient, so its calls need this much of a class's usual points
# over the others'. Less gives more calls in another laboratory, and more on another organ.
PORTABLE_LEVEL = 0.9
MOST_LEAD = 10  # points; bounds the search where a point means next to nothing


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
        markers = card.markers
        classes = np.array(names.classes, object)
        second = card.rivals.sum(axis=1) > 0
        matches, rules = markers.strengths(examples) >= MATCHED, list[FuzzyRule]()
        terms: dict[int, dict[Term, list[float | None]]] = {}
        for k in np.lexsort((-card.points, markers.classes, second)):
            gene, ramp, c = int(markers.genes[k]), markers.ramps[k].tolist(), markers.classes[k]
            # A gene has both terms, so that a reviewer can turn a rule round.
            both: dict[Term, list[float | None]] = {
                "low": [None, None, *ramp],
                "high": [*ramp, None, None],
            }
            term: Term = "high" if markers.signs[k] > 0 else "low"
            terms.setdefault(gene, both)[term] = both[term]
            members = examples.labels == c
            compared = members | (card.rivals[k][examples.labels] if second[k] else True)
            rules.append(
                FuzzyRule(
                    id=f"F{len(rules) + 1}",
                    if_=[Condition(gene=str(names.genes[gene]), is_=term)],
                    then=classes[c],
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
            {str(names.genes[gene]): by_term for gene, by_term in terms.items()},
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


@dataclass(frozen=True)
class Learned:
    """The fuzzy rules, and the way from their points to a call."""

    rules: RuleList
    calibration: Calibration
    min_points: dict[str, float] = field(default_factory=dict)


def learn_scorecard(
    training: TrainingSet, splits: Splits, parameters: Parameters, n_jobs: int | None
) -> Learned:
    """Choose the two lines of rules, and calibrate them on inner folds."""
    included = np.flatnonzero(np.isin(training.columns, training.cohort.included))
    places = places_for_rules(training, parameters.panel_size)
    max_genes = min(parameters.max_genes or MAX_RULE_GENES, places)
    examples, names = splits.whole.train, training.names
    limits = Limits.of(examples.n_classes, max_genes, included, training.transform.portable)

    def learn(split: Split, threads: int) -> Scorecard:
        rng = np.random.default_rng(split.seed)
        genes = preselected_genes(split.train, split.moments, rng, threads)
        return learn_lines(split.train, split.moments, genes, limits)

    card, *in_folds = map_sharing_threads(learn, [splits.whole, *splits.folds], n_jobs)
    folds = list(zip(splits.folds, in_folds, strict=True))
    if not (folds and card.true):  # Without folds, a class has one member.
        return Learned(RuleList.of(card, 1.0, examples, names), Calibration(0.01))
    totals = [
        [line * fold_card.worth for line in fold_card.totals(fold.held_out)]
        for fold, fold_card in folds
    ]
    first, second = (np.concatenate(line, axis=-1) for line in zip(*totals, strict=True))
    min_lead = deciding_lead(first, second, splits.labels, card.worth)

    trained = card.totals(examples)[0]
    everyone = np.hstack([first / card.worth, trained])
    remaining = everyone > everyone.max(axis=0) - min_lead
    card = card.with_lines(close := remaining @ remaining.T, limits.included)
    points = _points(first, second * close[..., None], min_lead * card.worth)
    calibration = calibrate(points, splits.labels, card.worth)
    needed = _needed_points(trained, examples.labels, first / card.worth, splits.labels)
    min_points = dict(zip(names.classes, needed, strict=True)) if limits.portable else {}
    return Learned(RuleList.of(card, min_lead, examples, names), calibration, min_points)


def places_for_rules(training: TrainingSet, size: int | None) -> int:
    """Those of a panel, or of a short list of genes, that the checks can spare."""
    places = size - len(training.reference) if size else len(training.columns)
    return places if training.transform.portable else places - min(CONTROL_GENES, places // 3)


def _needed_points(trained: Floats, labels: Ints, held_out: Floats, truth: Ints) -> list[float]:
    """Held-out samples fall short of those that chose the rules, so less is asked by as much."""
    usual, new = (
        np.sum(points_between(*samples, 1) - points_between(*samples, 0))
        for samples in ((trained, labels), (held_out, truth))
    )
    share = 0.5 + (PORTABLE_LEVEL - 0.5) * np.clip(new / max(usual, 1e-9), 0, 1)
    return points_between(trained, labels, share).round(1).tolist()


def deciding_lead(first: Floats, second: Floats, labels: Ints, worth: float) -> float:
    """From held-out totals, the whole points of lead at which the first line needs no second."""
    scale = calibrated_scale(_points(first, second, np.inf), labels)
    leads = np.diff(np.sort(first, axis=0)[-2:], axis=0)[0] / worth
    sure = (SURE_LEAD + np.log(len(first) - 1)) / scale / worth
    for lead in range(min(round(sure), MOST_LEAD), 1, -1):
        chances = probabilities(_points(first, second, lead * worth), scale, SMOOTHING).max(axis=0)
        calls = chances >= min(MIN_PROBABILITY, np.quantile(chances, 0.75))
        if np.mean(leads[calls] >= lead) >= FIRST_LINE_CALLS:
            return float(lead)
    return 1.0


def _points(first: Floats, second: Floats, min_lead: float) -> Floats:
    """Where second lines leave classes level, the leader stays first by a hair."""
    tally = settle(Totals(first, first), Totals(second, second), min_lead)
    return tally.points + 1e-9 * np.eye(len(first))[:, tally.leader]


def calibrate_trunks(splits: Splits, names: Names, n_jobs: int | None) -> Calibration:
    def held_out_points(fold: Split, threads: int) -> Floats:
        trunks = fit_trunks(fold.train, names, TrunkOptions(), threads)
        return trunks.descend(fold.held_out.values(trunks.columns)).points

    if not splits.folds:
        return Calibration(0.01)
    points = np.hstack(map_sharing_threads(held_out_points, splits.folds, n_jobs))
    return calibrate(points, splits.labels, 1.0)
