"""Growing a two-class decision trunk, with its depth by stability (Ulfenborg et al. 2013)."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from generules.learn.data.examples import Examples
from generules.learn.data.screening import Moments, screen
from generules.learn.kernels import kernel, map_threads
from generules.learn.scorecard.rounding import between_values
from generules.learn.trunks.levels import (
    gather,
    original_level,
    polarization_score,
    robust_level,
    t_scores,
)
from generules.rules.arrays import Bools, Floats, Ints

Procedure = Literal["robust", "original"]
Score = Literal["t", "polarization"]

MAX_DEPTH = 5  # the authors', as are the next two
MAX_STABLE_GENES = 6
MIN_REMAINING = 4
ROBUST_CANDIDATES = 200  # More slow every left-out trunk, and offer more chance fits.
WEAKEST_GENE = 0.5  # A robust trunk ends before a gene with less of the first gene's overall score.
FEWEST_MATCHED = 3  # samples that a robust trunk's rule rests on
ROBUST_FOLDS = 200  # Larger cohorts leave out several samples at a time, so time stays linear.


@dataclass(frozen=True)
class TrunkOptions:
    procedure: Procedure = "robust"
    score: Score = "t"
    depth: int | None = None
    uncertain: bool = False


@dataclass(frozen=True)
class Level:
    """x <= low gives `low_class`; otherwise x >= high gives the other; otherwise go down."""

    column: int
    low: float
    high: float
    low_class: int


@dataclass(frozen=True)
class Trunk:
    levels: list[Level]
    stability: list[dict[int, int]]  # per depth: how many folds chose each column as its last level


def fit_trunk(
    examples: Examples, moments: Moments, options: TrunkOptions, n_jobs: int | None = None
) -> Trunk:
    """Fit a trunk to two-class examples."""
    robust = options.procedure == "robust"
    columns, damping = np.arange(examples.matrix.n_genes), 0.0
    if robust:
        columns, damping = screen(moments, ROBUST_CANDIDATES), np.sqrt(2) * moments.typical_spread
    # The original procedure breaks ties by the order of the samples, so restore that order.
    by_row = np.argsort(examples.rows)
    matrix = np.ascontiguousarray(examples.matrix.read(examples.rows[by_row], columns))
    labels = examples.labels[by_row]
    order = np.argsort(matrix.T.copy(), axis=1, kind="stable")
    by_t, weakest = options.score == "t", WEAKEST_GENE if options.depth is None else 0.0

    def grow(remaining: Bools) -> tuple[Ints, Floats]:
        return _grow(matrix, order, labels, remaining, robust, by_t, damping, weakest)

    fold_of = np.arange(len(labels)) % (ROBUST_FOLDS if robust else len(labels))
    left_out = map_threads(lambda fold: grow(fold_of != fold)[0], np.unique(fold_of), n_jobs)
    stability = stability_table([columns[genes] for genes in left_out])
    genes, found = grow(np.ones(len(labels), bool))
    if len(genes) == 0:  # No gene tells the classes apart.
        level = Level(int(columns[0]), 0.0, 0.0, 0)
        return Trunk([replace(level, low=-np.inf, high=np.inf) if robust else level], stability)

    depth = min(options.depth or stable_depth(stability), len(genes))
    if depth == len(genes) < (options.depth or stable_depth(stability)) and not robust:
        found[-1, 3] = found[-1, 1:3].mean()  # An inner level that had to become the last.
    levels = [
        Level(int(columns[gene]), low, high, int(low_class))
        for gene, (low_class, low, high, _) in zip(genes[:depth], found.tolist(), strict=False)
    ]
    if not options.uncertain:
        cut = float(found[depth - 1, 3])
        levels[-1] = replace(levels[-1], low=cut, high=cut)
    if robust:
        values = matrix[:, genes[:depth]].T
        levels = pruned(list(map(_rounded, levels, values)), values, labels, options.uncertain)
    return Trunk(levels, stability)


def pruned(levels: list[Level], values: Floats, labels: Ints, uncertain: bool) -> list[Level]:
    """Keep the rules that rest on enough samples and are mostly right. `values` has each level's.

    The last threshold moves until both of its rules are so. If it cannot, the level above is last.
    """
    kept, reaching = list[Level](), [np.ones(len(labels), bool)]
    for level, x in zip(levels, values, strict=True):
        left, is_low = reaching[-1], labels == level.low_class
        low = level.low if _sound(left & (x <= level.low), is_low) else -np.inf
        high = level.high if _sound(left & (x >= level.high), ~is_low) else np.inf
        kept.append(replace(level, low=low, high=high))
        reaching.append(left & (x > low) & (x < high))
    for depth in reversed(range(0 if uncertain else len(levels))):
        level, x = kept[depth], values[depth]
        if level.low != level.high:
            left = reaching[depth] & ~np.isnan(x)
            if (cut := _sound_cut(x[left], labels[left] == level.low_class)) is None:
                continue
            level = _rounded(replace(level, low=cut, high=cut), x)
            if not (
                _sound(left & (x <= level.low), labels == level.low_class)
                and _sound(left & (x >= level.high), labels != level.low_class)
            ):
                continue
        kept = [*kept[:depth], level]
        break
    return [level for level in kept if np.isfinite([level.low, level.high]).any()] or kept[:1]


def _sound(matched: Bools, right: Bools) -> bool:
    return bool(FEWEST_MATCHED <= matched.sum() < 2 * (matched & right).sum())


def _sound_cut(values: Floats, is_low: Bools) -> float | None:
    """Of the thresholds that give two sound rules, the one with the lowest balanced error."""
    order = np.argsort(values, kind="stable")
    values, n, n_low = values[order], len(values), is_low.sum()
    below, lows = np.arange(1, n), np.cumsum(is_low[order])[:-1]
    highs_above = n - below - (n_low - lows)
    fit = (2 * lows > below) & (2 * highs_above > n - below) & (np.diff(values) > 0)
    if not (fit := fit & (np.minimum(below, n - below) >= FEWEST_MATCHED)).any():
        return None
    best = np.argmax((lows / n_low + highs_above / (n - n_low)) * fit)
    return float(values[best : best + 2].mean())


def stability_table(folds: list[Ints]) -> list[dict[int, int]]:
    """Count the genes chosen at each level, down to the depth that every fold reached."""
    table = []
    for level in range(min(map(len, folds))):
        genes, counts = np.unique([fold[level] for fold in folds], return_counts=True)
        table.append({int(genes[k]): int(counts[k]) for k in np.argsort(-counts, kind="stable")})
    return table


def stable_depth(stability: list[dict[int, int]]) -> int:
    """The deepest level at which the folds chose at most six different genes, or else 1."""
    stable = [d for d, genes in enumerate(stability, start=1) if len(genes) <= MAX_STABLE_GENES]
    return max(stable, default=1)


def _rounded(level: Level, values: Floats) -> Level:
    low, high = (x if np.isinf(x) else between_values(x, values) for x in (level.low, level.high))
    return replace(level, low=low, high=high)


@kernel
def _grow(
    matrix: Floats,
    order: Ints,
    labels: Ints,
    remaining: Bools,
    robust: bool,
    by_t: bool,
    damping: float,
    weakest: float,
) -> tuple[Ints, Floats]:
    """Return each level's gene, and its low class, inner thresholds and last-level threshold."""
    genes, found = np.empty(MAX_DEPTH, np.int64), np.empty((MAX_DEPTH, 4))
    counts = _class_counts(labels, remaining)
    class_weights = np.array([1.0 / counts[0], 1.0 / counts[1]])
    overall, depth = np.zeros(matrix.shape[1]), 0
    while depth < MAX_DEPTH and min(counts[0], counts[1]) > 0:
        if by_t:
            scores = t_scores(matrix, labels, remaining, damping)
        else:
            scores = np.empty(matrix.shape[1])
            for g in range(len(scores)):
                values, classes, _ = gather(matrix[:, g], order[g], labels, remaining)
                scores[g] = polarization_score(values, classes)
        # Few samples reach a deep level, so a robust trunk also counts the first level's score.
        gene = _best_unused(scores, overall, genes[:depth])
        if gene < 0:
            break
        if robust and depth == 0:
            overall = scores
        if depth > 0 and abs(overall[gene]) < weakest * abs(overall[genes[0]]):
            break
        values, classes, rows = gather(matrix[:, gene], order[gene], labels, remaining)
        low_class, low, high, cut, start, stop = (
            robust_level(values, classes, class_weights)
            if robust
            else original_level(values, classes)
        )
        genes[depth] = gene
        found[depth, 0], found[depth, 1] = low_class, low
        found[depth, 2], found[depth, 3] = high, cut
        depth += 1
        for k in range(len(rows)):
            remaining[rows[k]] = start <= k < stop
        counts = _class_counts(labels, remaining)
        if counts[0] + counts[1] < MIN_REMAINING or (robust and stop - start == len(rows)):
            break
    return genes[:depth], found[:depth]


@kernel
def _class_counts(labels: Ints, remaining: Bools) -> Floats:
    counts = np.zeros(2)
    for i in range(len(labels)):
        counts[labels[i]] += remaining[i]
    return counts


@kernel
def _best_unused(scores: Floats, overall: Floats, used: Ints) -> int:
    best, highest = -1, 0.0
    for g in range(len(scores)):
        if scores[g] != 0 and abs(scores[g] + overall[g]) > highest:
            fresh = True
            for other in used:
                fresh &= other != g
            if fresh:
                best, highest = g, abs(scores[g] + overall[g])
    return best
