"""Comparing two studies class by class: whether they share a scale, and the lines between them.

Both sets of examples have the same genes and the same classes.
"""

import numpy as np

from generules.learn.cohort.examples import Examples
from generules.learn.cohort.gene_map import GeneMap
from generules.learn.cohort.screening import class_moments

# Two studies share a scale unless their genes' squared gaps exceed this many times what chance
# gives, plus this share of a gene's variance. Aligning a smaller gap would add error.
BY_CHANCE, NEGLIGIBLE = 3.0, 0.1
STRETCH = 0.25  # Their typical spreads may differ by this log ratio, beyond chance.
QUIETEST = 0.1  # in typical spreads. A gene that seems to vary less is at its platform's floor.


def share_a_scale(first: Examples, other: Examples) -> bool:
    (ours,), (theirs,) = class_moments([first]), class_moments([other])
    sizes = np.array([np.bincount(first.labels), np.bincount(other.labels)])
    freedom = (sizes - 1).sum(axis=1)
    variances = [(m.spread**2 + m.typical_spread**2) / 2 for m in (ours, theirs)]
    noise = np.average(variances, axis=0, weights=freedom + 1e-9)
    gaps = (ours.means - theirs.means).mean(axis=0) * (ours.measured * theirs.measured > 0)
    chance = (1 / sizes).sum() / first.n_classes**2
    stretch = abs(np.log(ours.typical_spread / theirs.typical_spread))
    stretched = freedom.all() and stretch > STRETCH + np.sqrt((1 / freedom).sum())
    return bool(not stretched and np.mean(gaps**2 / noise) <= BY_CHANCE * chance + NEGLIGIBLE)


def lines_between(first: Examples, other: Examples) -> GeneMap:
    (moments,) = class_moments([first])
    noise = np.maximum(moments.spread, QUIETEST * moments.typical_spread) ** 2
    values = map(other.values, other.matrix.gene_blocks)
    return GeneMap.by_classes(moments.means.T, noise, values, other.labels)
