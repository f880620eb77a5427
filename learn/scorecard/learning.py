"""Learning the rules on every inner fold, and from the held-out points the way to a call."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from generules.learn.cohort.cohort import Names, TrainingSet
from generules.learn.cohort.examples import Examples
from generules.learn.cohort.sampling import Sampling
from generules.learn.cohort.splits import Split, Splits
from generules.learn.fuzzy.frf_fs import Ranking, frf_fs
from generules.learn.fuzzy.partition import Partitions
from generules.learn.kernels import map_sharing_threads
from generules.learn.parameters import Parameters
from generules.learn.rounding import in_halves
from generules.learn.scorecard.calibration import (
    UNCALIBRATED,
    Calibration,
    calibrate,
    call_leads,
)
from generules.learn.scorecard.lines import Scorecard, learn_lines
from generules.learn.scorecard.markers import MATCHED, Candidates, Markers
from generules.learn.trunks.growth import TrunkOptions
from generules.learn.trunks.rules import fit_trunks
from generules.rules.arrays import Floats, Ints
from generules.rules.evaluation.fuzzy import FuzzyRules, Tally, Totals, settle
from generules.rules.format.schema import (
    MAX_RULE_GENES,
    SMALLEST,
    Condition,
    Evidence,
    FuzzyRule,
    GeneSelection,
    Term,
)

# A shift of every value shows only in genes that no class moves. More would cost accuracy.
CONTROL_GENES = 4
# A portable model's tissue check is lenient, so a call also needs a score of this share of what the
# class needs. Less gives more calls in another laboratory, and many more on another organ.
PORTABLE_SURPLUS = 0.4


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
    def of(
        cls,
        card: Scorecard,
        partitions: Partitions,
        min_lead: float,
        examples: Examples,
        names: Names,
    ) -> Self:
        """Line by line and class by class, with the most points first."""
        markers = card.markers
        classes = np.array(names.classes, object)
        second = card.rivals.sum(axis=1) > 0
        matches, rules = markers.strengths(examples) >= MATCHED, list[FuzzyRule]()
        terms: dict[int, dict[Term, list[float | None]]] = {}
        for k in np.lexsort((-card.points, markers.classes, second)):
            gene, c = int(markers.genes[k]), markers.classes[k]
            # A gene keeps its whole partition, so that a reviewer can turn a rule round.
            terms[gene] = {
                name: [None if math.isinf(corner) else corner for corner in corners]
                for name, corners in partitions.terms(partitions.genes.tolist().index(gene)).items()
            }
            term: Term = "high" if markers.signs[k] > 0 else "low"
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
            name: {rival: -need for rival, need in zip(classes, row, strict=True) if need}
            for name, row in zip(classes, card.second_needs.tolist(), strict=True)
            if any(row)
        }
        return cls(
            np.array(list(terms)),
            {str(names.genes[gene]): by_term for gene, by_term in terms.items()},
            rules,
            dict(zip(names.classes, (0.0 - card.needs).tolist(), strict=True)),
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
    selection: GeneSelection | None = None


def learn_scorecard(
    training: TrainingSet, splits: Splits, parameters: Parameters, n_jobs: int | None
) -> Learned:
    """Run FRF-fs, whose wrapper chooses the two lines of rules, and calibrate on inner folds."""
    included = np.flatnonzero(np.isin(training.columns, training.cohort.included))
    places = places_for_rules(training, parameters.panel_size)
    max_genes = min(parameters.max_genes or MAX_RULE_GENES, places)
    examples, names, portable = splits.whole.train, training.names, training.transform.portable

    def learn(split: Split, threads: int) -> tuple[Ranking, Scorecard]:
        ranking = frf_fs(split.train, split.moments, split.seed, threads, included.tolist())
        markers = Markers.ranked(ranking, included)
        candidates = Candidates.of(markers, split.train, portable, training.studies)
        return ranking, learn_lines(candidates, split.train, max_genes, included)

    (ranking, card), *in_folds = map_sharing_threads(learn, [splits.whole, *splits.folds], n_jobs)
    calibration, min_lead = UNCALIBRATED, 1.0
    if in_folds and card.has_valid_rule:  # Without folds, a class has one member.
        totals = [
            [line * fold_card.worth for line in fold_card.totals(fold.held_out)]
            for fold, (_, fold_card) in zip(splits.folds, in_folds, strict=True)
        ]
        first, second = (np.concatenate(line, axis=-1) for line in zip(*totals, strict=True))
        sampling = _held_out(training, splits)
        # The scale depends on which line decides, so it is first fitted with both lines counted.
        scale = calibrate(_points(first, second, np.inf), splits.labels, sampling, card.worth).scale
        # The first line decides alone where it already has the lead that any call needs.
        min_lead = float(call_leads(scale, np.diff(examples.class_starts)).max())
        # Two classes keep their second line only if they both remained in some sample.
        everyone = np.hstack([first / card.worth, card.totals(examples)[0]])
        remaining = everyone > everyone.max(axis=0) - min_lead
        card = card.with_lines(close := remaining @ remaining.T, included)
        points = _points(first, second * close[..., None], min_lead * card.worth)
        calibration = calibrate(points, splits.labels, sampling, card.worth)
    rules = RuleList.of(card, ranking.partitions, min_lead, examples, names)
    surplus = dict(
        zip(names.classes, in_halves(PORTABLE_SURPLUS * card.needs).tolist(), strict=True)
    )
    selection = _selection(ranking, splits.whole, included, rules, names)
    return Learned(rules, calibration, surplus if portable else {}, selection)


def _held_out(training: TrainingSet, splits: Splits) -> Sampling:
    """The patients and batches of the held-out examples, fold after fold."""
    rows = np.concatenate([fold.held_out.rows for fold in splits.folds])
    return training.cohort.sampling(training.rows[rows])


def _selection(
    ranking: Ranking, split: Split, included: Ints, rules: RuleList, names: Names
) -> GeneSelection:
    offered = set(Markers.ranked(ranking, included).genes.tolist())
    return GeneSelection(
        offered=len(names.genes),
        screened=len(split.moments.screened),
        importance={str(names.genes[g]): round(score, 2) for g, score in ranking.by_gene.items()},
        ranked=[str(names.genes[g]) for g in ranking.by_gene if g in offered],
        subset=list(rules.terms),
    )


def places_for_rules(training: TrainingSet, size: int | None) -> int:
    """Those of a panel, or of a short list of genes, that the checks can spare."""
    places = size - len(training.reference) if size else len(training.columns)
    return places if training.transform.portable else places - min(CONTROL_GENES, places // 3)


def _points(first: Floats, second: Floats, min_lead: float) -> Floats:
    """Where second lines leave classes level, the leader stays first by a hair."""
    tally = settle(Totals(first, first), Totals(second, second), min_lead)
    return tally.points + SMALLEST * np.eye(len(first))[:, tally.leader]


def calibrate_trunks(training: TrainingSet, splits: Splits, n_jobs: int | None) -> Calibration:
    def held_out_points(fold: Split, threads: int) -> Floats:
        trunks = fit_trunks(fold.train, training.names, TrunkOptions(), threads)
        return trunks.descend(fold.held_out.values(trunks.columns)).points

    if not splits.folds:
        return UNCALIBRATED
    points = np.hstack(map_sharing_threads(held_out_points, splits.folds, n_jobs))
    return calibrate(points, splits.labels, _held_out(training, splits), 1.0)
