"""Learning the rules on every inner fold, and calibrating them on the held-out points."""

from dataclasses import dataclass, field

import numpy as np

from generules.learn.cohort.cohort import TrainingSet
from generules.learn.cohort.examples import Examples, Names
from generules.learn.cohort.splits import Split, Splits
from generules.learn.fuzzy.frf_fs import Ranking, frf_fs
from generules.learn.kernels import map_sharing_threads
from generules.learn.parameters import Parameters
from generules.learn.rounding import in_halves
from generules.learn.scorecard.calibration import Calibration, calibrate, call_leads
from generules.learn.scorecard.lines import Scorecard, learn_lines
from generules.learn.scorecard.markers import Candidates, Markers, matches
from generules.learn.trunks.growth import TrunkOptions
from generules.learn.trunks.rules import evidence_of, fit_trunks
from generules.rules.arrays import Floats, Ints
from generules.rules.evaluation.fuzzy import Bounds, combine_lines
from generules.rules.format.schema import (
    MAX_RULE_GENES,
    SMALLEST,
    Condition,
    FuzzyRule,
    GeneSelection,
    Term,
)

# A shift of every value shows only in genes that no class moves, so even a small panel keeps this
# many of them. More would take places from the rules.
FEWEST_CONTROLS = 4
# A portable model's tissue check is lenient, so a call also needs a score of this share of what the
# class needs. Less gives more calls in another laboratory, and many more on another organ.
PORTABLE_SURPLUS = 0.4

Terms = dict[str, dict[Term, list[float | None]]]


@dataclass(frozen=True)
class Learned:
    """The fuzzy rules as they are saved. From `baseline` on, the fields are the rule file's own."""

    columns: Ints  # The genes of `terms` are these columns of the training set.
    terms: Terms
    rules: list[FuzzyRule]
    calibration: Calibration
    baseline: dict[str, float]
    min_lead: float | None
    head_starts: dict[str, dict[str, float]] | None
    min_points: dict[str, float] = field(default_factory=dict)
    selection: GeneSelection | None = None


def learn_scorecard(
    training: TrainingSet, splits: Splits, parameters: Parameters, n_jobs: int | None
) -> Learned:
    """Run FRF-fs, whose wrapper chooses the two lines of rules, and calibrate on inner folds."""
    included = np.flatnonzero(np.isin(training.columns, training.cohort.included))
    examples, (genes, classes) = splits.whole.train, training.names
    size, portable = parameters.panel_size, training.transform.portable
    # On a panel or a short list of genes, the rules must leave some places to the checks.
    places = size - len(training.reference) if size else len(genes)
    places -= 0 if portable else min(FEWEST_CONTROLS, places // 3)
    max_genes = min(parameters.max_genes or MAX_RULE_GENES, places)

    def learn(split: Split, threads: int) -> tuple[Ranking, Scorecard]:
        ranking = frf_fs(split.train, split.moments, split.seed, threads, included.tolist())
        markers, studies = Markers.ranked(ranking, included), training.cohort.studies[training.rows]
        candidates = Candidates(markers, split.train, portable, studies)
        return ranking, learn_lines(candidates, split.train, max_genes, included)

    (ranking, card), *in_folds = map_sharing_threads(learn, [splits.whole, *splits.folds], n_jobs)
    calibration, min_lead = Calibration(), 1.0
    if in_folds and card.has_valid_rule:  # Without folds, a class has one member.
        totals = [
            [line * fold_card.worth for line in fold_card.totals(fold.held_out)]
            for fold, (_, fold_card) in zip(splits.folds, in_folds, strict=True)
        ]
        first, second = (np.concatenate(line, axis=-1) for line in zip(*totals, strict=True))
        held_out = splits.labels, splits.sampling, card.worth
        # The scale depends on which line decides, so it is first fitted with both lines counted.
        scale = calibrate([_points(first, second, np.inf)], *held_out).scale
        # The first line decides alone where it already has the lead that any call needs.
        min_lead = float(call_leads(scale, examples.class_sizes).max())
        # Two classes keep their second line only if some sample has both within that lead.
        everyone = np.hstack([first / card.worth, card.totals(examples)[0]])
        remaining = everyone > everyone.max(axis=0) - min_lead
        card = card.with_lines(close := remaining @ remaining.T, included)
        second = second * close[..., None]
        each = [_points(first, second, lead) for lead in (min_lead * card.worth, np.inf)]
        calibration = calibrate(each, *held_out)

    columns, rules = _spell_out(card, examples, training.names)
    # A gene keeps its whole partition, so that a reviewer can turn a rule round.
    terms = {genes[column]: ranking.partitions.saved_terms(column) for column in columns}
    # The rule file keeps what a class needs as the negative score from which it starts.
    head_starts = {
        name: {rival: -need for rival, need in zip(classes, row, strict=True) if need}
        for name, row in zip(classes, card.second_needs.tolist(), strict=True)
        if any(row)
    }
    surplus = in_halves(PORTABLE_SURPLUS * card.needs).tolist()
    ranked, offered = ranking.partitions.genes, set(Markers.ranked(ranking, included).genes)
    importance = zip(ranked, ranking.importance.tolist(), strict=True)
    return Learned(
        np.array(columns),
        terms,
        rules,
        calibration,
        baseline=dict(zip(classes, (0.0 - card.needs).tolist(), strict=True)),
        min_lead=min_lead if card.rivals.any() else None,
        head_starts=head_starts or None,
        min_points=dict(zip(classes, surplus, strict=True)) if portable else {},
        selection=GeneSelection(
            offered=len(genes),
            screened=len(splits.whole.moments.screened),
            importance={genes[column]: round(score, 2) for column, score in importance},
            ranked=[genes[column] for column in ranked if column in offered],
            subset=list(terms),
        ),
    )


def _spell_out(
    card: Scorecard, examples: Examples, names: Names
) -> tuple[list[int], list[FuzzyRule]]:
    """List the columns and the rules, line by line and class by class, the most points first."""
    markers, classes = card.markers, np.array(names.classes)
    order = np.lexsort((-card.points, markers.classes, card.rivals.any(axis=1)))
    strengths, rules = markers.strengths(examples), []
    for number, k in enumerate(order, start=1):
        term: Term = "high" if markers.signs[k] > 0 else "low"
        rule = FuzzyRule(
            id=f"F{number}",
            if_=[Condition(gene=names.genes[markers.genes[k]], is_=term)],
            then=names.classes[markers.classes[k]],
            against=classes[card.rivals[k]].tolist() or None,
            weight=card.points[k],
        )
        rules.append(with_counts(rule, strengths[k], classes[examples.labels]))
    return list(dict.fromkeys(markers.genes[order].tolist())), rules


def with_counts(rule: FuzzyRule, strengths: Floats, classes: np.ndarray) -> FuzzyRule:
    """Count the samples that match a rule, among those of its class and of its rivals."""
    own = classes == rule.then
    matched = matches(strengths) & (own | np.isin(classes, rule.against) if rule.against else True)
    return rule.updated(evidence=evidence_of(matched, own))


def _points(first: Floats, second: Floats, min_lead: float) -> Floats:
    """Where second lines leave classes level, the leader gets a tiny lead, so it stays first."""
    tally = combine_lines(Bounds(first, first), Bounds(second, second), min_lead)
    return tally.points + SMALLEST * np.eye(len(first))[:, tally.leader]


def calibrate_trunks(names: Names, splits: Splits, n_jobs: int | None) -> Calibration:
    def held_out_points(fold: Split, threads: int) -> Floats:
        trunks = fit_trunks(fold.train, names, TrunkOptions(), threads)
        return trunks.evaluator(names).descend(fold.held_out.values(trunks.columns)).points

    if not splits.folds:
        return Calibration()
    points = np.hstack(map_sharing_threads(held_out_points, splits.folds, n_jobs))
    return calibrate([points], splits.labels, splits.sampling, 1.0)
