"""Learning the rules on every split, and from the held-out points their size and calibration."""

from dataclasses import dataclass

import numpy as np

from generules.learn.compiling.calibration import Calibration, calibrate, marker_levels, min_points
from generules.learn.compiling.compiler import RuleList, Scorecard, compile_scorecard
from generules.learn.compiling.markers import compile_markers
from generules.learn.compiling.sizes import smallest_as_good
from generules.learn.data.cohort import Names
from generules.learn.data.splits import Split, Splits
from generules.learn.fuzzy.forward import Separation, forward_selection
from generules.learn.fuzzy.frf_fs import Ranking, frf_fs
from generules.learn.fuzzy.partition import screened_genes
from generules.learn.kernels import map_sharing_threads
from generules.learn.trunks.growth import TrunkOptions
from generules.learn.trunks.rules import fit_trunks
from generules.rules.arrays import Floats


@dataclass(frozen=True)
class Learned:
    """The fuzzy rules, the ranking that they came from, and the way from points to a call."""

    ranking: Ranking | None  # None for rules that were given
    rules: RuleList
    calibration: Calibration
    min_points: dict[str, float]


def learn_fuzzy_rules(
    splits: Splits, names: Names, sizes: list[int], portable: bool, n_jobs: int | None
) -> Learned:
    """`sizes` are the numbers of genes to choose from, the largest first."""
    (ranking, cards), *in_folds = map_sharing_threads(
        lambda split, threads: scorecards(split, sizes, portable, threads),
        [splits.whole, *splits.folds],
        n_jobs,
    )
    examples, folds = splits.whole.train, list(zip(splits.folds, in_folds, strict=True))
    if not folds:  # A class has one member, so nothing can be held out.
        return Learned(ranking, RuleList.of(cards[0], examples, names), Calibration(0.01), {})
    evidence = [
        np.hstack([own[k].points(fold.held_out) * own[k].worth for fold, (_, own) in folds])
        for k in range(len(sizes))
    ]
    k = smallest_as_good(evidence, splits.labels)
    levels = np.concatenate([_marker_levels(own[k], fold) for fold, (_, own) in folds])
    calibration = calibrate(evidence[k], splits.labels, cards[k].worth, levels)
    needed = min_points(cards[k].marker_scale(examples), calibration, names.classes)
    return Learned(ranking, RuleList.of(cards[k], examples, names), calibration, needed)


def scorecards(
    split: Split, sizes: list[int], portable: bool, n_jobs: int | None
) -> tuple[Ranking, list[Scorecard]]:
    """Select genes by FRF-fs, and compile a scorecard of each size."""
    examples = split.train
    ranking = frf_fs(examples, split.moments, np.random.default_rng(split.seed), n_jobs)
    if portable and examples.n_classes == 2:
        # The filter's chance losses would change these genes, and with them another lab's calls.
        columns = screened_genes(split.moments)
        return ranking, [compile_markers(columns, examples, size) for size in sizes]
    attributes = ranking.attributes
    separation = Separation.of(attributes, examples, split.moments.typical_spread)
    path = forward_selection(separation, ranking.importance, attributes.sizes, sizes[0])
    n_genes = np.cumsum(attributes.sizes[path])
    subsets = (path[: max(np.count_nonzero(n_genes <= size), 1)] for size in sizes)
    return ranking, [
        compile_scorecard(attributes.take(own), separation.take(own)) for own in subsets
    ]


def calibrate_trunks(splits: Splits, names: Names, n_jobs: int | None) -> Calibration:
    def held_out_points(fold: Split, threads: int) -> Floats:
        trunks = fit_trunks(fold.train, names, TrunkOptions(), threads)
        return trunks.descend(fold.held_out.values(trunks.columns)).points

    if not splits.folds:
        return Calibration(0.01)
    points = np.hstack(map_sharing_threads(held_out_points, splits.folds, n_jobs))
    return calibrate(points, splits.labels, 1.0, np.zeros(points.shape[1]))


def _marker_levels(card: Scorecard, fold: Split) -> Floats:
    held_out = fold.held_out
    return marker_levels(card.points(held_out), held_out.labels, card.marker_scale(fold.train))
