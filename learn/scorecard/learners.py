"""Learning the rules on every split, and from the held-out points the way to a call."""

from dataclasses import dataclass, field

import numpy as np

from generules.learn.data.cohort import Names
from generules.learn.data.splits import Split, Splits
from generules.learn.fuzzy.partition import preselected_genes
from generules.learn.kernels import map_sharing_threads
from generules.learn.scorecard.calibration import (
    DOUBT,
    MIN_PROBABILITY,
    Calibration,
    calibrate,
    calibrated_scale,
    points_between,
)
from generules.learn.scorecard.lines import Limits, Scorecard, learn_lines
from generules.learn.scorecard.rule_list import RuleList
from generules.learn.trunks.growth import TrunkOptions
from generules.learn.trunks.rules import fit_trunks
from generules.rules.arrays import Floats, Ints
from generules.rules.evaluation.arithmetic import probabilities
from generules.rules.evaluation.fuzzy import Totals, settle

# A second line is always a little more accurate, and harder to retell. So the first decides with
# these log-odds against all rivals, or with less if it would decide under this share of the calls.
SURE_LEAD, FIRST_LINE_CALLS = 2.5, 0.7
# A portable model's tissue check is lenient, so its calls need this much of a class's usual points
# over the others'. Less gives more calls in another laboratory, and more on another organ.
PORTABLE_LEVEL = 0.9
MOST_LEAD = 10  # points; bounds the search where a point means next to nothing


@dataclass(frozen=True)
class Learned:
    """The fuzzy rules, and the way from their points to a call."""

    rules: RuleList
    calibration: Calibration
    min_points: dict[str, float] = field(default_factory=dict)


def learn_fuzzy_rules(splits: Splits, names: Names, limits: Limits, n_jobs: int | None) -> Learned:
    def learn(split: Split, threads: int) -> Scorecard:
        genes = preselected_genes(
            split.train, split.moments, np.random.default_rng(split.seed), threads
        )
        return learn_lines(split.train, split.moments, genes, limits)

    card, *in_folds = map_sharing_threads(learn, [splits.whole, *splits.folds], n_jobs)
    examples, folds = splits.whole.train, list(zip(splits.folds, in_folds, strict=True))
    if not (folds and card.true):  # Without folds, a class has one member.
        return Learned(RuleList.of(card, 1.0, examples, names), Calibration(0.01))
    totals = [[line * own.worth for line in own.totals(fold.held_out)] for fold, own in folds]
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


def _needed_points(trained: Floats, labels: Ints, held_out: Floats, truth: Ints) -> list[float]:
    """Held-out samples fall short of those that chose the rules, so less is asked by as much."""
    usual, new = (
        np.sum(points_between(*own, 1) - points_between(*own, 0))
        for own in ((trained, labels), (held_out, truth))
    )
    share = 0.5 + (PORTABLE_LEVEL - 0.5) * np.clip(new / max(usual, 1e-9), 0, 1)
    return points_between(trained, labels, share).round(1).tolist()


def deciding_lead(first: Floats, second: Floats, labels: Ints, worth: float) -> float:
    """From held-out totals, the whole points of lead at which the first line needs no second."""
    scale = calibrated_scale(_points(first, second, np.inf), labels)
    leads = np.diff(np.sort(first, axis=0)[-2:], axis=0)[0] / worth
    sure = (SURE_LEAD + np.log(len(first) - 1)) / scale / worth
    for lead in range(min(round(sure), MOST_LEAD), 1, -1):
        chances = probabilities(_points(first, second, lead * worth), scale, DOUBT).max(axis=0)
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
