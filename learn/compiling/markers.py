"""The compiler for portable two-class rules: equal votes, half of them up and half down.

Correlations between genes do not carry over to another platform, so they are not used. What does
carry over is a wide gap between the classes. With as many genes up as down, a shift of all the
ranks cancels out.
"""

import numpy as np

from generules.learn.compiling.compiler import Scorecard
from generules.learn.data.examples import Examples
from generules.learn.fuzzy.attributes import Attributes
from generules.rules.arrays import Floats, Ints

RANK_NOISE = 20.0  # how far a gene's rank may well move between laboratories, in percent


def compile_markers(columns: Ints, examples: Examples, max_genes: int) -> Scorecard:
    """Pick from the genes at `columns`, each with a ramp between the two class means."""
    values = np.ma.masked_invalid(examples.values(columns))
    means = np.column_stack(
        [values[:, examples.labels == c].mean(axis=1).filled(50) for c in (0, 1)]
    )
    gap = means[:, 1] - means[:, 0]
    ramps = np.round(np.sort(means, axis=1))
    ramps[:, 1] = np.maximum(ramps[:, 1], ramps[:, 0] + 1)
    high = np.clip((values - ramps[:, :1]) / np.diff(ramps), 0, 1).filled(0.5)
    votes = (2 * high - 1) * np.sign(gap)[:, None]
    chosen = pick_markers(votes, gap, examples, max_genes)
    points = np.outer(np.where(gap[chosen] < 0, -1, 1), [-1, 1])
    attributes = Attributes.of_genes(columns[chosen], ramps[chosen])
    return Scorecard.of(attributes, points, -points.sum(axis=0) / 2, worth=1.0)


def pick_markers(votes: Floats, gap: Floats, examples: Examples, max_genes: int) -> list[int]:
    """Take up and down genes in turn, with extra weight on the samples covered worst so far.

    `votes` is (genes, examples), from -1 for the first class to 1 for the second.
    """
    agreement = votes * (2 * examples.labels - 1)
    reliability = np.abs(gap) / (np.abs(gap) + RANK_NOISE)
    chosen: list[int] = []
    margin = np.zeros(len(examples))
    for turn in range(max_genes):
        weights = np.exp(-margin / max(len(chosen), 1))
        weights /= np.bincount(examples.labels, weights)[examples.labels]
        merit = agreement @ weights * reliability * ((gap > 0) == turn % 2)
        merit[chosen] = 0
        if merit.max() > 0:
            chosen.append(int(merit.argmax()))
            margin += agreement[chosen[-1]]
    return chosen or [0]
