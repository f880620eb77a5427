"""FRF-fs, second stage: rank genes by their use in the forest (Algorithms 3 and 4, then OWA)."""

import numpy as np

from generules.learn.fuzzy.ensemble import Ensemble
from generules.rules.arrays import Floats

# A split counts this much of one a level above it. Less would hide the genes that part two close
# classes, which come deep in a tree, and more would let in the chance splits of small nodes.
DEPTH_DECAY = 0.75


def imp_frf(ensemble: Ensemble) -> Floats:
    """Algorithm 4, IMPFRF: each gene's importance in each tree, as (trees, genes).

    The ensemble already holds what Algorithm 3, INFFRF, collects: the gene, gain and depth of
    each split, and each tree's out-of-bag accuracy.
    """
    trees = ensemble.trees
    tree, node = np.nonzero(trees.gene >= 0)
    importance = np.zeros((len(trees.gene), len(ensemble.n_terms)))
    weighted_gain = DEPTH_DECAY ** trees.depth[tree, node] * trees.gain[tree, node]
    np.add.at(importance, (tree, trees.gene[tree, node]), weighted_gain)
    lowest = importance.min(axis=1, keepdims=True)
    span = np.ptp(importance, axis=1, keepdims=True)
    scaled = np.divide(importance - lowest, span, out=np.sign(importance), where=span > 0)
    return scaled * ensemble.accuracy[:, None]


def owa_rank(importance: Floats) -> Floats:
    """RANK: weigh each tree's k-th most important gene by 1/k, and sum over the trees."""
    tree, gene = np.nonzero(importance)
    order = np.lexsort((-importance[tree, gene], tree))
    weighted = importance[tree, gene[order]] / (1 + np.arange(len(tree)) - tree.searchsorted(tree))
    return np.bincount(gene[order], weighted, importance.shape[1]).astype(float)
