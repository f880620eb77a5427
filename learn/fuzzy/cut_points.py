"""OFP_CLASS, first stage: bagged entropy trees propose cut points."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from generules.learn.data.examples import Examples
from generules.learn.kernels import blocks, kernel, map_threads
from generules.rules.arrays import Floats, Ints

N_TREES = 120  # More trees, or fewer genes a node, keep more genes: steadier, but slower.
GENES_PER_NODE = 0.1  # With all of them, every tree would cut the same few genes.
MAX_TRIES = 60  # genes a node, so that the time stops growing with the classes
MIN_NODE_WEIGHT = 0.1  # of the bag; cuts in smaller nodes are mostly chance
MAX_NODES = 31  # room for the nodes that MIN_NODE_WEIGHT allows
N_BINS = 16  # A cut lies between two of them. Its place is set again later, so few will do.
BAG_UNITS = 4096  # Weights are whole numbers of these, so that entropies can be looked up.

Bins = NDArray[np.uint8]


@dataclass(frozen=True)
class Proposals:
    """One entry for each split of each tree."""

    gene: Ints
    cut: Floats
    gain: Floats  # information gain, scaled by the node's share of the bag
    tree: Ints
    bags: Floats  # (trees, examples); 0 where the tree did not see the example


def propose_cuts(
    values: Floats, examples: Examples, rng: np.random.Generator, n_jobs: int | None
) -> Proposals:
    """Grow one crisp tree per bootstrap sample on (genes, examples) values, and list the cuts."""
    bags = examples.bootstrap(N_TREES, rng)
    units = np.round(bags * BAG_UNITS).astype(np.int64)
    whole = np.arange(units.sum(axis=1).max() + 1)
    x_log_x = xlogy(whole, whole) / BAG_UNITS
    seeds = rng.integers(2**31, size=N_TREES)
    bins, edges = _binned(values)
    tries = min(max(int(np.sqrt(len(values))), round(GENES_PER_NODE * len(values))), MAX_TRIES)
    gene, edge = np.full((2, N_TREES, MAX_NODES), -1)
    gain = np.zeros((N_TREES, MAX_NODES))
    labels, n_classes = examples.labels, examples.n_classes

    def grow(trees: slice) -> None:
        for t in range(trees.start, trees.stop):
            _grow(
                bins,
                labels,
                n_classes,
                units[t],
                x_log_x,
                tries,
                seeds[t],
                gene[t],
                edge[t],
                gain[t],
            )

    map_threads(grow, blocks(N_TREES, 20), n_jobs)
    split = gene >= 0
    cuts = edges[gene[split], edge[split]]
    return Proposals(gene[split], cuts, gain[split], np.nonzero(split)[0], bags)


def _binned(values: Floats) -> tuple[Bins, Floats]:
    """Each value's bin, or N_BINS if it is missing, and the edges between each gene's bins."""
    ordered, missing = np.sort(values, axis=1), np.isnan(values)
    last = np.maximum(np.count_nonzero(~missing, axis=1) - 1, 0)[:, None]
    above = np.minimum((last + 1) * np.arange(1, N_BINS) // N_BINS, last)
    beside = (np.take_along_axis(ordered, k, axis=1) for k in (np.maximum(above - 1, 0), above))
    edges = np.add(*beside) / 2
    bins = missing * np.uint8(N_BINS)
    for edge in edges.T:
        bins += values > edge[:, None]
    return bins, edges


@kernel
def draw_next(pool: Ints, drawn: int) -> int:
    """Draw without replacement: swap a random later entry into place `drawn`, and return it."""
    other = np.random.randint(drawn, len(pool))
    pool[drawn], pool[other] = pool[other], pool[drawn]
    return pool[drawn]


@kernel
def _grow(
    bins: Bins,
    labels: Ints,
    n_classes: int,
    units: Ints,
    x_log_x: Floats,
    tries: int,
    seed: int,
    gene: Ints,
    edge: Ints,
    gain: Floats,
) -> None:
    np.random.seed(seed)
    pool, members = np.arange(len(bins)), np.empty(len(units), np.int64)
    node_of, slot = np.zeros(len(units), np.int64), np.empty(len(units), np.int64)
    counts, n_nodes = np.empty((n_classes + 1, N_BINS + 1), np.int64), 1
    for node in range(MAX_NODES):
        if node == n_nodes or n_nodes + 2 > MAX_NODES:
            break
        # The examples are sorted by class, and only the classes that are present get a row.
        n, present, weight = 0, 0, 0
        for i in range(len(units)):
            if node_of[i] == node and units[i] > 0:
                present += n == 0 or labels[i] != labels[members[n - 1]]
                members[n], slot[n] = i, present
                n, weight = n + 1, weight + units[i]
        if weight < MIN_NODE_WEIGHT * BAG_UNITS or present < 2:
            continue
        for drawn in range(tries):
            g = draw_next(pool, drawn)
            for row in range(present + 1):
                for b in range(N_BINS + 1):
                    counts[row, b] = 0
            for k in range(n):
                counts[0, bins[g, members[k]]] += units[members[k]]
                counts[slot[k], bins[g, members[k]]] += units[members[k]]
            found, at = _best_edge(counts, present, x_log_x)
            if found > gain[node] + 1e-9:
                gene[node], edge[node], gain[node] = g, at, found
        if gene[node] >= 0:
            for i in members[:n]:
                own = bins[gene[node], i]
                node_of[i] = -1 if own == N_BINS else n_nodes + (own > edge[node])
            n_nodes += 2


@kernel
def _best_edge(counts: Ints, present: int, x_log_x: Floats) -> tuple[float, int]:
    """One gene's highest information gain, and its edge. Row 0 of `counts` sums the others."""
    for row in range(present + 1):
        for b in range(1, N_BINS):
            counts[row, b] += counts[row, b - 1]
    best, best_edge, before = 0.0, 0, 0.0
    for b in range(N_BINS - 1, -1, -1):  # The last "edge" splits nothing off.
        after = x_log_x[counts[0, b]] + x_log_x[counts[0, N_BINS - 1] - counts[0, b]]
        for row in range(1, present + 1):
            after -= x_log_x[counts[row, b]] + x_log_x[counts[row, N_BINS - 1] - counts[row, b]]
        if b == N_BINS - 1:
            before = after
        elif before - after > best + 1e-9:
            best, best_edge = before - after, b
    return best, best_edge
