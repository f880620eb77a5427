"""FRF-fs (Cadenas et al. 2013): filter by partitioning, rank with a forest, then a wrapper."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import rel_entr

from generules.learn.cohort.examples import Examples, Moments
from generules.learn.fuzzy.forest import Ensemble, frf_learning
from generules.learn.fuzzy.partition import Partitions, ofp_class
from generules.learn.kernels import kernel
from generules.rules.arrays import Floats, Ints

RANKING_TREES = 300  # More give a steadier ranking, and take longer.
NODE_WEIGHT = 0.5  # Splits of nodes with less of one class's weight are many, and say little.
RANKING_SAMPLES = 500  # More would slow the forest. The wrapper still sees every sample.
# A split counts this much of one a level above it. Less would hide the genes that part two close
# classes, which come deep in a tree, and more would let in the chance splits of small nodes.
DEPTH_DECAY = 0.75
# These are the wrapper's thresholds δ1 to δ4 of the paper, in units of one misclassified sample.
JOIN_BASE, STAY_CANDIDATE, ACCEPT_GROUP, ABANDON_GROUP = 0.1, 0.5, 0.1, 1.0
MAX_COMPLEMENTARY = 12  # The time of the wrapper's second phase is quadratic in this.

Error = Callable[[list[int]], float]


@dataclass(frozen=True)
class Ranking:
    """What the first two stages found, with the most important gene first."""

    partitions: Partitions
    importance: Floats
    by_class: Floats  # These (classes, genes) importances count only what splits say of one class.


def frf_fs(
    examples: Examples,
    moments: Moments,
    seed: int,
    n_jobs: int | None = None,
    included: Sequence[int] = (),
    n_trees: int = RANKING_TREES,
) -> Ranking:
    """Run the filter and the ranking. A wrapper then picks from the result."""
    rng = np.random.default_rng(seed)
    partitions = ofp_class(examples, moments, rng, n_jobs, included)
    examples = examples.thinned(RANKING_SAMPLES)
    memberships = partitions.memberships(examples.values(partitions.genes))
    lightest = NODE_WEIGHT / examples.n_classes
    forest = frf_learning(memberships, partitions.n_terms, examples, n_trees, rng, n_jobs, lightest)
    gains = gains_by_class(forest)
    importance, *by_class = (owa_rank(imp_frf(forest, g)) for g in (gains.sum(axis=0), *gains))
    order = np.argsort(-importance, kind="stable")
    return Ranking(partitions.take(order), importance[order], np.array(by_class)[:, order])


def gains_by_class(ensemble: Ensemble) -> Floats:
    """Return each class's part of each split's information gain, as (classes, splits)."""
    trees = ensemble.trees
    tree, node = np.nonzero(trees.gene >= 0)
    terms = np.arange(ensemble.n_terms.max())
    exists = terms < ensemble.n_terms[trees.gene[tree, node], None]
    children = tree[:, None], (trees.first_child[tree, node, None] + terms) * exists
    information = rel_entr(trees.classes[children], trees.classes[tree, node, None] + 1e-12)
    return (information * (trees.share[children] * exists)[..., None]).sum(axis=1).T.clip(0)


def imp_frf(ensemble: Ensemble, gains: Floats) -> Floats:
    """Algorithm 4, IMPFRF, gives each gene's importance in each tree, as (trees, genes).

    The ensemble already holds what Algorithm 3, INFFRF, collects: the gene and depth of each
    split, and each tree's out-of-bag accuracy. `gains` has each split's gain, or one class's part.
    """
    trees = ensemble.trees
    tree, node = np.nonzero(trees.gene >= 0)
    importance = np.zeros((len(trees.gene), len(ensemble.n_terms)))
    weighted_gain = DEPTH_DECAY ** trees.depth[tree, node] * gains
    np.add.at(importance, (tree, trees.gene[tree, node]), weighted_gain)
    lowest = importance.min(axis=1, keepdims=True)
    span = np.ptp(importance, axis=1, keepdims=True)
    scaled = np.divide(importance - lowest, span, out=np.sign(importance), where=span > 0)
    return scaled * ensemble.accuracy[:, None]


def owa_rank(importance: Floats) -> Floats:
    """The paper's RANK weighs each tree's k-th most important gene by 1/k, over all the trees."""
    tree, gene = np.nonzero(importance)
    order = np.lexsort((-importance[tree, gene], tree))
    weighted = importance[tree, gene[order]] / (1 + np.arange(len(tree)) - tree.searchsorted(tree))
    return np.bincount(gene[order], weighted, importance.shape[1]).astype(float)


def wrapper_method(n_ranked: int, error: Error, max_genes: int) -> list[int]:
    """In Algorithm 5, genes are numbered by rank, and `error` cross-validates a subset of them."""
    base, complementary = [0], []
    best = error(base)
    for gene in range(1, n_ranked):
        if len(base) == max_genes:
            break
        new_error = error([*base, gene])
        if best - new_error > JOIN_BASE:
            base, best = [*base, gene], new_error  # The printed algorithm omits this update.
        elif new_error - best < STAY_CANDIDATE:
            complementary.append(gene)

    chosen, complementary = base, complementary[:MAX_COMPLEMENTARY]
    for first in range(len(complementary)):
        group = base
        for gene in complementary[first : first + max_genes - len(base)]:
            group = [*group, gene]
            new_error = error(group)
            as_good_and_smaller = new_error <= best and len(group) < len(chosen)
            if best - new_error >= ACCEPT_GROUP or as_good_and_smaller:
                chosen, best = group, new_error
            elif new_error - best > ABANDON_GROUP:
                break
    return sorted(chosen)


def leave_one_out_error(memberships: Floats, examples: Examples) -> Error:
    """Return the wrapper's error: that of a nearest-prototype classifier on memberships.

    Like the forest it accepts every kind of value, and its leave-one-out has a closed form.
    """
    labels = examples.labels
    distances = _held_out_distances(memberships, labels, examples.n_classes)
    variance = distances[:, np.arange(len(examples)), labels].mean(axis=1)
    # Adding the mean variance tempers the evidence, so that one clean gene does not end the search.
    evidence = distances / (-2 * (variance + variance.mean() + 0.01))[:, None, None]
    weights = examples.balanced_weights * len(examples)
    return lambda genes: _error(evidence, np.array(genes), labels, weights)


@kernel
def _held_out_distances(memberships: Floats, labels: Ints, n_classes: int) -> Floats:
    """Return the (genes, examples, classes) squared distances to each class's mean memberships.

    An example is left out of its own class's mean. A missing value is at distance 0 from all.
    """
    n_genes, n_terms, n = memberships.shape
    distances = np.zeros((n_genes, n, n_classes))
    for g in range(n_genes):
        terms, sums, counts = memberships[g], np.zeros((n_terms, n_classes)), np.zeros(n_classes)
        for t, i in np.ndindex(n_terms, n):
            sums[t, labels[i]] += terms[t, i]
            counts[labels[i]] += terms[t, i]
        for i, c in np.ndindex(n, n_classes):
            if terms[0, i] + terms[1, i] + terms[2, i] > 0:
                own = c == labels[i]
                scale = 1 / max(counts[c] - own, 1e-12)
                for t in range(n_terms):
                    mean = (sums[t, c] - own * terms[t, i]) * scale
                    distances[g, i, c] += (terms[t, i] - mean) ** 2
    return distances


@kernel
def _error(evidence: Floats, genes: Ints, labels: Ints, weights: Floats) -> float:
    """Average the misclassified count and the Brier score, which breaks the count's ties."""
    n_classes, total = evidence.shape[2], 0.0
    odds = np.empty(n_classes)
    for i in range(len(labels)):
        for c in range(n_classes):
            odds[c] = 0.0
            for g in genes:
                odds[c] += evidence[g, i, c]
        top, brier, wrong = odds.max(), 0.0, False
        for c in range(n_classes):
            odds[c] = np.exp((odds[c] - top) / np.sqrt(len(genes)))
        for c in range(n_classes):
            brier += (odds[c] / odds.sum() - (c == labels[i])) ** 2 / 2
            wrong |= c != labels[i] and odds[c] >= odds[labels[i]]
        total += weights[i] * (wrong + brier) / 2
    return total
