"""The fuzzy random forest (Algorithms 1 and 2 of Cadenas et al. 2013), stored as flat arrays.

Memberships are (genes, terms, samples) arrays, and are all 0 where a value is missing.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from generules.learn.cohort.examples import Examples
from generules.learn.kernels import blocks, kernel, map_threads, summing_kernel
from generules.rules.arrays import Bools, Floats, Ints

Strategy = Literal["trees", "leaves"]
Weighting = Literal["none", "leaf", "tree", "both"]

MAX_NODES = 127  # Each costs memory in every tree, and few trees grow this large.
NEARLY_PURE = 0.95  # Ramps leave a trace of every class in a node, so none is quite pure.
MIN_NODE_WEIGHT = 0.04  # A node with less of the bag is not split, since it would fit noise.
TREES_PER_TASK = 25  # Smaller tasks share out more evenly, and cost more calls.
SAMPLES_PER_TASK = 512  # Larger tasks take more memory for their votes.


class Trees(NamedTuple):
    """Arrays indexed by tree, then node. Node 0 is the root, and children follow their parent."""

    gene: Ints  # This is a position among the partitions, or -1 at a leaf.
    first_child: Ints  # A node has one child for each term of its gene.
    depth: Ints
    share: Floats  # This part of its parent's measured weight reached the node.
    classes: Floats  # A third axis has the classes' shares at the node.
    size: Ints  # Each tree has so many nodes.
    seed: Ints

    @classmethod
    def empty(cls, seeds: Ints, n_classes: int) -> Self:
        shape = len(seeds), MAX_NODES
        first_child, depth = np.zeros((2, *shape), np.int64)
        shares = np.zeros(shape), np.zeros((*shape, n_classes))
        return cls(np.full(shape, -1), first_child, depth, *shares, np.ones_like(seeds), seeds)

    def take(self, trees: slice) -> Self:
        return type(self)(*(getattr(self, name)[trees] for name in self._fields))


@kernel
def grow_trees(
    trees: Trees,
    memberships: Floats,
    n_terms: Ints,
    class_starts: Ints,
    bags: Floats,
    lightest: float,
) -> None:
    """Algorithm 2, FDecisionTree, fills in each tree from its bag. No lighter node is split."""
    tries = int(np.log2(len(memberships))) + 1
    chi = np.empty((MAX_NODES, bags.shape[1]))  # Each example reaches each node to this degree.
    parent = np.zeros(MAX_NODES, np.int64)
    counts = np.zeros(len(class_starts) - 1)
    for t in range(len(trees.size)):
        np.random.seed(trees.seed[t])
        gene, pool = trees.gene[t], np.arange(len(memberships))
        for i in range(bags.shape[1]):
            chi[0, i] = bags[t, i]
        for node in range(MAX_NODES):
            if node == trees.size[t]:
                break
            classes = trees.classes[t, node]
            weight = _class_shares(chi[node], class_starts, classes)
            if weight <= 0:  # No example came here, so the leaf answers as its parent would.
                for c in range(len(classes)):
                    classes[c] = trees.classes[t, parent[node], c]
            full = trees.size[t] + memberships.shape[1] > MAX_NODES
            if full or weight < lightest or classes.max() >= NEARLY_PURE:
                continue
            tried, here, best = 0, chi[node], 0.0
            for drawn in range(len(pool)):
                # Draw without replacement, by swapping a random later gene into this place.
                other = np.random.randint(drawn, len(pool))
                g = pool[other]
                pool[drawn], pool[other] = g, pool[drawn]
                if _used_above(g, node, gene, parent):
                    continue
                gain = information_gain(here, memberships[g], n_terms[g], class_starts, counts)
                if gain / weight > best + 1e-12:
                    gene[node], best = g, gain / weight
                tried += 1
                if tried == tries:
                    break
            if gene[node] >= 0:
                first, last = trees.size[t], trees.size[t] + n_terms[gene[node]]
                trees.first_child[t, node], trees.size[t] = first, last
                parent[first:last] = node
                trees.depth[t, first:last] = trees.depth[t, node] + 1
                terms, shares = memberships[gene[node]], trees.share[t, first:last]
                _measured_shares(chi[node], terms, shares)
                descend(chi[node], terms, shares, chi[first:last])


@summing_kernel
def information_gain(
    chi: Floats, terms: Floats, n_terms: int, class_starts: Ints, counts: Floats
) -> float:
    """Return a split's gain among the measured examples, times their weight. `counts` is reused."""
    n_classes, gain, whole = len(class_starts) - 1, 0.0, 0.0
    for term in range(n_terms):
        total = 0.0
        for c in range(n_classes):
            count = 0.0
            for i in range(np.uint64(class_starts[c]), np.uint64(class_starts[c + 1])):
                count += chi[i] * terms[term, i]
            counts[c] = count + counts[c] * (term > 0)
            gain, total = gain + _x_log_x(count), total + count
        gain, whole = gain - _x_log_x(total), whole + total
    for c in range(n_classes):
        gain -= _x_log_x(counts[c])
    return gain + _x_log_x(whole)


@kernel
def _x_log_x(x: float) -> float:
    return x * np.log(x) if x > 1e-12 else 0.0


@kernel
def descend(chi: Floats, terms: Floats, shares: Floats, children: Floats) -> None:
    """Send examples to each child by membership, or by the child's share where missing."""
    for child in range(len(shares)):
        for i in range(len(chi)):
            measured = terms[0, i] + terms[1, i] + terms[2, i] > 0
            children[child, i] = chi[i] * (terms[child, i] if measured else shares[child])


@kernel
def leaf_votes(trees: Trees, memberships: Floats, n_terms: Ints, by_membership: bool) -> Floats:
    """Sum the class shares of the leaves that each sample reaches: (trees, classes, samples)."""
    n_samples, n_classes = memberships.shape[2], trees.classes.shape[2]
    votes = np.zeros((len(trees.size), n_classes, n_samples))
    chi = np.ones((MAX_NODES, n_samples))
    for t in range(len(trees.size)):
        for node in range(trees.size[t]):
            g, first = trees.gene[t, node], trees.first_child[t, node]
            if g >= 0:
                last = first + n_terms[g]
                descend(chi[node], memberships[g], trees.share[t, first:last], chi[first:last])
                continue
            for c in range(n_classes):
                share = trees.classes[t, node, c]
                for i in range(n_samples):
                    reach = chi[node, i] if by_membership else np.ceil(chi[node, i])
                    votes[t, c, i] += reach * share
    return votes


@kernel
def _used_above(candidate: int, node: int, gene: Ints, parent: Ints) -> bool:
    while node > 0:
        node = parent[node]
        if gene[node] == candidate:
            return True
    return False


@summing_kernel
def _class_shares(chi: Floats, class_starts: Ints, shares: Floats) -> float:
    total = 0.0
    for c in range(len(shares)):
        weight = 0.0
        for value in chi[class_starts[c] : class_starts[c + 1]]:
            weight += value
        shares[c] = weight
        total += weight
    for c in range(len(shares)):
        shares[c] /= total
    return total


@summing_kernel
def _measured_shares(chi: Floats, terms: Floats, shares: Floats) -> None:
    total = 0.0
    for term in range(len(shares)):
        weight = 0.0
        for i in range(len(chi)):
            weight += chi[i] * terms[term, i]
        shares[term], total = weight, total + weight
    for term in range(len(shares)):
        shares[term] /= total


@dataclass(frozen=True)
class Ensemble:
    """Fuzzy trees over one set of partitions."""

    trees: Trees
    n_terms: Ints
    accuracy: Floats  # Each tree has this balanced accuracy on its out-of-bag examples.
    out_of_bag: Bools  # (trees, examples)

    def support(
        self,
        memberships: Floats,
        strategy: Strategy,
        weighting: Weighting,
        voters: Bools | None = None,
        n_jobs: int | None = None,
    ) -> Floats:
        """Return each class's share of the votes: (samples, classes).

        `voters` is (trees, samples), and says which trees may vote on which sample.
        """
        by_tree, by_leaf = weighting in ("tree", "both"), weighting in ("leaf", "both")
        tree_weights = self.accuracy if by_tree else np.ones(len(self.accuracy))

        def combine(samples: slice) -> Floats:
            part = np.ascontiguousarray(memberships[:, :, samples])
            total = np.full((self.trees.classes.shape[2], part.shape[2]), 1e-12)
            for trees in blocks(len(self.accuracy), TREES_PER_TASK):
                votes = leaf_votes(self.trees.take(trees), part, self.n_terms, by_leaf)
                if strategy == "trees":
                    votes = _decisions(votes)
                if voters is not None:
                    votes *= voters[trees, None, samples]
                total += (votes * tree_weights[trees, None, None]).sum(axis=0)
            return (total / total.sum(axis=0)).T

        tasks = blocks(memberships.shape[2], SAMPLES_PER_TASK)
        return np.vstack(map_threads(combine, tasks, n_jobs))


def frf_learning(
    memberships: Floats,
    n_terms: Ints,
    examples: Examples,
    n_trees: int,
    rng: np.random.Generator,
    n_jobs: int | None = None,
    lightest: float = MIN_NODE_WEIGHT,
) -> Ensemble:
    """Algorithm 1, FRFlearning, grows each tree on a bootstrap sample and tests it on the rest."""
    bags = examples.bootstrap(n_trees, rng)
    trees = Trees.empty(rng.integers(2**31, size=n_trees), examples.n_classes)

    def grow(block: slice) -> Floats:
        part = trees.take(block)
        grow_trees(part, memberships, n_terms, examples.class_starts, bags[block], lightest)
        decisions = _decisions(leaf_votes(part, memberships, n_terms, True))
        right = decisions[:, examples.labels, np.arange(len(examples))]
        weights = (bags[block] == 0) * examples.balanced_weights
        # A tree with nothing out of its bag is taken to be at chance.
        hits = (right * weights).sum(axis=1) + 1e-12 / examples.n_classes
        return hits / (weights.sum(axis=1) + 1e-12)

    accuracy = np.concatenate(map_threads(grow, blocks(n_trees, TREES_PER_TASK), n_jobs))
    return Ensemble(trees, n_terms, accuracy, bags == 0)


def _decisions(votes: Floats) -> Floats:
    """Give each tree one vote for its leading class, shared among classes that tie."""
    leading = votes == votes.max(axis=1, keepdims=True)
    return leading / leading.sum(axis=1, keepdims=True)
