"""Growing a two-class decision trunk, with its depth by stability (Ulfenborg et al. 2013)."""

from typing import Literal, NamedTuple

import numpy as np

from generules.learn.cohort.examples import Examples, Moments
from generules.learn.kernels import kernel, map_threads
from generules.learn.rounding import between_values
from generules.rules.arrays import Bools, Floats, Ints

Procedure = Literal["robust", "original"]
Criterion = Literal["t", "polarization"]

MAX_DEPTH, MAX_STABLE_GENES, MIN_REMAINING = 5, 6, 4  # These are the authors' limits.
ROBUST_CANDIDATES = 200  # More slow every left-out trunk, and offer more chance fits.
WEAKEST_GENE = 0.5  # A robust trunk ends before a gene with less of the first gene's overall score.
FEWEST_MATCHED = 3  # A robust trunk's rule that rested on fewer samples would be mostly chance.
ROBUST_FOLDS = 200  # Larger cohorts leave out several samples at a time, so time stays linear.
TAIL_IMPURITY = 0.1  # A robust level's tail may hold this much of the other class per own sample.


class TrunkOptions(NamedTuple):
    procedure: Procedure = "robust"
    criterion: Criterion = "t"
    depth: int | None = None
    uncertain: bool = False


class Level(NamedTuple):
    """x <= low gives `low_class`; otherwise x >= high gives the other; otherwise go down."""

    column: int
    low: float
    high: float
    low_class: int


class Trunk(NamedTuple):
    levels: list[Level]
    stability: list[dict[int, int]]  # Each level counts the folds that chose each column for it.


def fit_trunk(
    examples: Examples, moments: Moments, options: TrunkOptions, n_jobs: int | None = None
) -> Trunk:
    """Fit a trunk to two-class examples."""
    robust = options.procedure == "robust"
    columns, damping = np.arange(examples.matrix.shape[1]), 0.0
    if robust:
        columns, damping = moments.screen(ROBUST_CANDIDATES), np.sqrt(2) * moments.typical_spread
    # The original procedure breaks ties by the order of the samples, so restore that order.
    by_row = np.argsort(examples.rows)
    matrix = np.ascontiguousarray(examples.matrix.read(examples.rows[by_row], columns))
    labels = examples.labels[by_row]
    order = np.argsort(matrix.T.copy(), axis=1, kind="stable")
    by_t, weakest = options.criterion == "t", WEAKEST_GENE if options.depth is None else 0.0

    def grow(remaining: Bools) -> tuple[Ints, Floats]:
        return _grow(matrix, order, labels, remaining, robust, by_t, damping, weakest)

    fold_of = np.arange(len(labels)) % (ROBUST_FOLDS if robust else len(labels))
    left_out = map_threads(lambda fold: grow(fold_of != fold)[0], np.unique(fold_of), n_jobs)
    stability = stability_table([columns[genes] for genes in left_out])
    genes, cuts = grow(np.ones(len(labels), bool))
    if len(genes) == 0:  # No gene tells the classes apart.
        level = Level(int(columns[0]), 0.0, 0.0, 0)
        return Trunk([level._replace(low=-np.inf, high=np.inf) if robust else level], stability)

    wanted = options.depth or stable_depth(stability)
    depth = min(wanted, len(genes))
    if depth < wanted and not robust:
        cuts[-1, 3] = cuts[-1, 1:3].mean()  # An inner level that had to become the last.
    levels = [
        Level(int(columns[gene]), low, high, int(low_class))
        for gene, (low_class, low, high, _) in zip(genes[:depth], cuts.tolist(), strict=False)
    ]
    if not options.uncertain:
        cut = float(cuts[depth - 1, 3])
        levels[-1] = levels[-1]._replace(low=cut, high=cut)
    if robust:
        values = matrix[:, genes[:depth]].T
        levels = pruned(list(map(_rounded, levels, values)), values, labels, options.uncertain)
    return Trunk(levels, stability)


def pruned(levels: list[Level], values: Floats, labels: Ints, uncertain: bool) -> list[Level]:
    """Keep the rules that rest on enough samples and are mostly right. `values` has each level's.

    The last threshold moves until both its rules are sound. If it cannot, the level above is last.
    """
    kept, reaching = list[Level](), [np.ones(len(labels), bool)]
    for level, x in zip(levels, values, strict=True):
        left, is_low = reaching[-1], labels == level.low_class
        low = level.low if _sound(left & (x <= level.low), is_low) else -np.inf
        high = level.high if _sound(left & (x >= level.high), ~is_low) else np.inf
        kept.append(level._replace(low=low, high=high))
        reaching.append(left & (x > low) & (x < high))
    for depth in reversed(range(0 if uncertain else len(levels))):
        level, x = kept[depth], values[depth]
        if level.low != level.high:
            left = reaching[depth] & ~np.isnan(x)
            if (cut := _sound_cut(x[left], labels[left] == level.low_class)) is None:
                continue
            level = _rounded(level._replace(low=cut, high=cut), x)
            is_low, low, high = labels == level.low_class, x <= level.low, x >= level.high
            if not (_sound(left & low, is_low) and _sound(left & high, ~is_low)):
                continue
        kept = [*kept[:depth], level]
        break
    return [level for level in kept if np.isfinite([level.low, level.high]).any()] or kept[:1]


def _sound(matched: Bools, right: Bools) -> bool:
    return bool(FEWEST_MATCHED <= matched.sum() < 2 * (matched & right).sum())


def _sound_cut(values: Floats, is_low: Bools) -> float | None:
    """Of the thresholds that give two sound rules, return that of the lowest balanced error."""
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
    """Return the deepest level at which the folds chose at most six different genes, or else 1."""
    stable = [d for d, genes in enumerate(stability, start=1) if len(genes) <= MAX_STABLE_GENES]
    return max(stable, default=1)


def _rounded(level: Level, values: Floats) -> Level:
    low, high = (x if np.isinf(x) else between_values(x, values) for x in (level.low, level.high))
    return level._replace(low=low, high=high)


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
    genes, cuts = np.empty(MAX_DEPTH, np.int64), np.empty((MAX_DEPTH, 4))
    counts = np.bincount(labels, remaining * 1.0, 2)
    class_weights = np.array([1.0 / counts[0], 1.0 / counts[1]])
    overall, depth = np.zeros(matrix.shape[1]), 0
    while depth < MAX_DEPTH and min(counts[0], counts[1]) > 0:
        if by_t:
            scores = t_scores(matrix, labels, remaining, damping)
        else:
            scores = np.empty(matrix.shape[1])
            for g in range(len(scores)):
                values, classes, _ = _in_order(matrix[:, g], order[g], labels, remaining)
                scores[g] = polarization_score(values, classes)
        # Few samples reach a deep level, so a robust trunk also counts the first level's score.
        gene = _best_unused(scores, overall, genes[:depth])
        if gene < 0:
            break
        if robust and depth == 0:
            overall = scores
        if depth > 0 and abs(overall[gene]) < weakest * abs(overall[genes[0]]):
            break
        x, classes, rows = _in_order(matrix[:, gene], order[gene], labels, remaining)
        level = robust_level(x, classes, class_weights) if robust else original_level(x, classes)
        low_class, low, high, cut, start, stop = level
        genes[depth] = gene
        cuts[depth, 0], cuts[depth, 1] = low_class, low
        cuts[depth, 2], cuts[depth, 3] = high, cut
        depth += 1
        for k in range(len(rows)):
            remaining[rows[k]] = start <= k < stop
        counts = np.bincount(labels, remaining * 1.0, 2)
        if counts[0] + counts[1] < MIN_REMAINING or (robust and stop - start == len(rows)):
            break
    return genes[:depth], cuts[:depth]


@kernel
def _best_unused(scores: Floats, overall: Floats, used: Ints) -> int:
    best, highest = -1, 0.0
    for g in range(len(scores)):
        if scores[g] != 0 and abs(scores[g] + overall[g]) > highest and g not in used:
            best, highest = g, abs(scores[g] + overall[g])
    return best


@kernel
def t_scores(matrix: Floats, labels: Ints, remaining: Bools, damping: float) -> Floats:
    """Return (mean₁ − mean₀) / (√(var₀ + var₁) + damping) per gene, with population variances."""
    n_genes = matrix.shape[1]
    counts, means, squares = np.zeros((2, n_genes)), np.zeros((2, n_genes)), np.zeros((2, n_genes))
    for i in range(len(matrix)):
        if remaining[i]:
            row, count, mean = matrix[i], counts[labels[i]], means[labels[i]]
            for g in range(n_genes):
                count[g] += 1.0 if row[g] == row[g] else 0.0
                mean[g] += row[g] if row[g] == row[g] else 0.0
    for c in range(2):
        for g in range(n_genes):
            means[c, g] /= counts[c, g]
    for i in range(len(matrix)):
        if remaining[i]:
            row, mean, square = matrix[i], means[labels[i]], squares[labels[i]]
            for g in range(n_genes):
                square[g] += (row[g] - mean[g]) ** 2 if row[g] == row[g] else 0.0
    scores = np.empty(n_genes)
    for g in range(n_genes):
        spread = np.sqrt(squares[0, g] / counts[0, g] + squares[1, g] / counts[1, g])
        score = (means[1, g] - means[0, g]) / (spread + damping)
        scores[g] = score if score == score else 0.0
    return scores


@kernel
def _in_order(
    column: Floats, order: Ints, labels: Ints, remaining: Bools
) -> tuple[Floats, Ints, Ints]:
    """Return the remaining, measured samples of one gene in order: values, labels and rows."""
    values, classes = np.empty(len(order)), np.empty(len(order), np.int64)
    rows, n = np.empty(len(order), np.int64), 0
    for i in order:
        if remaining[i] and column[i] == column[i]:
            values[n], classes[n], rows[n] = column[i], labels[i], i
            n += 1
    return values[:n], classes[:n], rows[:n]


@kernel
def polarization_score(values: Floats, labels: Ints) -> float:
    """Add up the lengths of the pure runs at the two ends, if they are of opposite classes.

    A run does not include a value that the other class shares. The score is negative when class 1
    is the low one.
    """
    n = len(values)
    if n == 0 or labels[0] == labels[-1]:
        return 0.0
    first, last = _other_class_from(labels, 0, 1), _other_class_from(labels, n - 1, -1)
    length = 0.0
    for value in values:
        length += (value < values[first]) + (value > values[last])
    return length if labels[0] == 0 else -length


@kernel
def original_level(values: Floats, labels: Ints) -> tuple[int, float, float, float, int, int]:
    """Set the thresholds as the authors' program does.

    Returns the low class, the inner level's two thresholds, the last level's one, and the start
    and end of the positions that go down a level.
    """
    n = len(values)
    a = _other_class_from(labels, 0, 1)
    b = n - 1 if labels[-1] == labels[0] else _other_class_from(labels, n - 1, -1)
    t_low, t_high = _halfway(values, a - 1), _halfway(values, b)
    q_low, q_high = _halfway(values, n // 4), _halfway(values, 3 * n // 4)
    start, stop = 0, n
    while start < a and values[start] <= q_low:
        start += 1
    while stop - 1 > b and values[stop - 1] >= q_high:
        stop -= 1
    low = q_low if values[a] > q_low else t_low
    high = q_high if values[b] < q_high else t_high
    return labels[0], low, high, (t_low + t_high) / 2, start, stop


@kernel
def robust_level(
    values: Floats, labels: Ints, class_weights: Floats
) -> tuple[int, float, float, float, int, int]:
    """Set thresholds that one outlier cannot move, and that never separate equal values.

    Returns the same as `original_level`. The last level's threshold has the lowest balanced
    error. An inner level decides a tail that is nearly pure and holds at most half of its class.
    """
    n = len(values)
    counts, means = np.zeros(2), np.zeros(2)
    for i in range(n):
        counts[labels[i]] += 1
        means[labels[i]] += values[i]
    low_class = int(means[1] / counts[1] < means[0] / counts[0])
    high_class, centre = 1 - low_class, (means[0] / counts[0] + means[1] / counts[1]) / 2
    exchange = class_weights[high_class] / class_weights[low_class]
    cut, lowest_error, start, stop, lows, highs = centre, np.inf, 0, n, 0.0, 0.0
    for i in range(n - 1):
        lows += labels[i] == low_class
        highs += labels[i] == high_class
        if values[i] == values[i + 1]:
            continue
        lows_above, highs_above = counts[low_class] - lows, counts[high_class] - highs
        here = _halfway(values, i)
        error = highs / counts[high_class] + lows_above / counts[low_class]
        nearer = error < lowest_error + 1e-9 and abs(here - centre) < abs(cut - centre)
        if error < lowest_error - 1e-9 or nearer:
            cut, lowest_error = here, error
        if 2 * lows <= counts[low_class] and highs * exchange <= TAIL_IMPURITY * lows:
            start = i + 1
        clean = lows_above <= TAIL_IMPURITY * highs_above * exchange
        if stop == n and 2 * highs_above <= counts[high_class] and clean:
            stop = i + 1
    low = min(_halfway(values, start - 1), cut) if start > 0 else -np.inf
    high = max(_halfway(values, stop - 1), cut) if stop < n else np.inf
    while start > 0 and values[start - 1] > low:
        start -= 1
    while stop < n and values[stop] < high:
        stop += 1
    return low_class, low, high, cut, start, stop


@kernel
def _halfway(values: Floats, i: int) -> float:
    return (values[i] + values[min(i + 1, len(values) - 1)]) / 2


@kernel
def _other_class_from(labels: Ints, end: int, step: int) -> int:
    i = end
    while labels[i] == labels[end]:
        i += step
    return i
