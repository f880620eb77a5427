"""The screen for genes that tell the classes apart only together, which no t-score can see."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

from generules.learn.data.examples import Examples
from generules.learn.data.screening import Moments, strongest
from generules.learn.kernels import kernel
from generules.rules.arrays import Floats, Ints

WORD = 64  # examples of each class; one gene's highs and lows in them are the bits of a number
# The most variable genes are searched. Time grows with their square, and few samples prove little.
CROSSED_PER_SAMPLE, MAX_CROSSED, MAX_CORRELATED = 25, 6000, 200
FALSE_PAIRS = 0.01  # the chance that a search of pure noise finds one
MAX_PAIRS = 4


class Way(IntEnum):
    """How two genes join. A gene alone is IN_STEP with itself."""

    IN_STEP = 0  # both high, against both low
    APART = 1  # the first high and the second low, against the reverse
    CROSSED = 2  # on the same side, against on opposite sides


class Pair(NamedTuple):
    score: float  # chi-square
    first: int
    second: int
    way: Way


def screen_pairs(examples: Examples, moments: Moments) -> list[Pair]:
    """Return the strongest few pairs, no two of which share a gene."""
    variation = np.hypot(moments.spread, moments.means.std(axis=0)) * moments.usable
    genes = strongest(variation, min(CROSSED_PER_SAMPLE * len(examples), MAX_CROSSED))
    genes = genes[moments.spread[genes] > 1e-3 * variation[genes]]
    few = examples.take(examples.at_most(WORD))
    found = _crossed(few, moments, genes) + _correlated(few, moments, genes[:MAX_CORRELATED])
    pairs, used = list[Pair](), set[int]()
    for pair in sorted(found, key=lambda pair: -pair.score):
        if used.isdisjoint(pair[1:3]):
            pairs.append(pair)
            used.update(pair[1:3])
    return pairs[:MAX_PAIRS]


def _crossed(examples: Examples, moments: Moments, genes: Ints) -> list[Pair]:
    """Two genes are on the same side of their centres in one class, and not in another."""
    high = examples.values(genes) > moments.means[:, genes].mean(axis=0)[:, None]
    sizes, starts = np.diff(examples.class_starts), examples.class_starts[:-1]
    place = (np.arange(len(examples)) - starts[examples.labels]).astype(np.uint64)
    # A gene that is mostly on one side in some class needs no partner to be seen.
    even = (np.abs(np.add.reduceat(high, starts, axis=1, dtype=int) / sizes - 0.5) <= 0.25).all(
        axis=1
    )
    words = np.add.reduceat(high[even].astype(np.uint64) << place, starts, axis=1)
    scores, partners = _best_partners(np.ascontiguousarray(words.T), sizes)
    return _proven(scores, genes[even], partners, np.full(len(scores), Way.CROSSED), len(sizes))


def _correlated(examples: Examples, moments: Moments, genes: Ints) -> list[Pair]:
    """Two genes share noise that hides the classes, and their difference or their sum has none."""
    means, sizes = moments.means[:, genes], np.diff(examples.class_starts)
    values = examples.values(genes)
    residuals = np.nan_to_num(values - means[examples.labels].T) / moments.spread[genes, None]
    residuals /= np.maximum(np.linalg.norm(residuals, axis=1, keepdims=True), 1e-12)
    correlation = residuals @ residuals.T
    offsets = (means - np.average(means, axis=0, weights=sizes)) / moments.spread[genes]
    between = offsets.T @ (offsets * sizes[:, None])
    alone = np.add.outer(between.diagonal(), between.diagonal())
    joint = (alone - 2 * np.sign(correlation) * between) / (2.02 - 2 * np.abs(correlation))
    # A gene that is a marker alone keeps its own rules, which are easier to believe than a pair's.
    faint = between.diagonal() <= _beyond_chance(len(genes), len(sizes))
    gains = np.triu(joint - 2 * alone, 1) * np.outer(faint, faint)
    each, partners = np.arange(len(genes)), gains.argmax(axis=1) if len(genes) else genes
    ways = np.where(correlation[each, partners] > 0, Way.APART, Way.IN_STEP)
    return _proven(gains[each, partners], genes, partners, ways, len(sizes))


def _proven(scores: Floats, genes: Ints, partners: Ints, ways: Ints, n_classes: int) -> list[Pair]:
    """The genes and their best partners whose scores are beyond the chance of so many tries."""
    return [
        Pair(scores[g], genes[g], genes[partners[g]], Way(ways[g]))
        for g in np.flatnonzero(scores > _beyond_chance(len(genes), n_classes))
    ]


def _beyond_chance(n_genes: int, n_classes: int) -> float:
    return float(chdtri(n_classes - 1, FALSE_PAIRS / (1 + n_genes**2 / 2)))


@kernel
def _best_partners(words: NDArray[np.uint64], sizes: Ints) -> tuple[Floats, Ints]:
    """For each gene of (classes, genes) words, the later one whose agreement varies most."""
    n_genes, n = words.shape[1], sizes.sum()
    scores, partners = np.zeros(n_genes), np.zeros(n_genes, np.int64)
    squares, totals = np.empty(n_genes), np.empty(n_genes)
    for g in range(n_genes):
        for k in range(n_genes - g - 1):
            squares[k] = totals[k] = 0.0
        for c in range(len(sizes)):
            own, later, per_sample = words[c, g], words[c, g + 1 :], 1 / sizes[c]
            for k in range(len(later)):
                apart = float(_ones(own ^ later[k]))
                squares[k] += apart * apart * per_sample
                totals[k] += apart
        for k in range(n_genes - g - 1):
            score = 4 * (squares[k] - totals[k] * totals[k] * (1 / n))
            if score > scores[g]:
                scores[g], partners[g] = score, g + 1 + k
    return scores, partners


@kernel
def _ones(word: np.uint64) -> int:
    """The compiler knows this loop, and makes one instruction of it."""
    count = 0
    while word:
        word &= word - np.uint64(1)
        count += 1
    return count
