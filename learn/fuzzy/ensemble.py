"""The FRF ensemble (Algorithm 1 of Cadenas et al. 2013) and its two ways of combining votes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from generules.learn.data.examples import Examples
from generules.learn.fuzzy.tree import Trees, grow_trees, leaf_votes
from generules.learn.kernels import blocks, map_threads
from generules.rules.arrays import Bools, Floats, Ints

Strategy = Literal["trees", "leaves"]
Weighting = Literal["none", "leaf", "tree", "both"]

MIN_NODE_WEIGHT = 0.04  # of the bag; a lighter node is not split
TREES_PER_TASK = 25  # Smaller tasks share out more evenly, and cost more calls.
SAMPLES_PER_TASK = 512  # bounds the memory that one task's votes take


@dataclass(frozen=True)
class Ensemble:
    """Fuzzy trees over one set of partitions."""

    trees: Trees
    n_terms: Ints
    accuracy: Floats  # each tree's balanced accuracy on its out-of-bag examples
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
        tree_weights = (
            self.accuracy if weighting in ("tree", "both") else np.ones(len(self.accuracy))
        )

        def combine(samples: slice) -> Floats:
            part = np.ascontiguousarray(memberships[:, :, samples])
            total = np.full((self.trees.classes.shape[2], part.shape[2]), 1e-12)
            for trees in blocks(len(self.accuracy), TREES_PER_TASK):
                votes = leaf_votes(
                    self.trees,
                    trees.start,
                    trees.stop,
                    part,
                    self.n_terms,
                    weighting in ("leaf", "both"),
                )
                if strategy == "trees":
                    votes = _decisions(votes)
                if voters is not None:
                    votes *= voters[trees, None, samples]
                total += (votes * tree_weights[trees, None, None]).sum(axis=0)
            return (total / total.sum(axis=0)).T

        return np.vstack(
            map_threads(combine, blocks(memberships.shape[2], SAMPLES_PER_TASK), n_jobs)
        )


def frf_learning(
    memberships: Floats,
    n_terms: Ints,
    examples: Examples,
    n_trees: int,
    rng: np.random.Generator,
    n_jobs: int | None = None,
    min_weight: float = MIN_NODE_WEIGHT,
) -> Ensemble:
    """Algorithm 1, FRFlearning: grow each tree on a bootstrap sample, and test it on the rest."""
    bags = examples.bootstrap(n_trees, rng)
    seeds = rng.integers(2**31, size=n_trees)
    tries = int(np.log2(len(memberships))) + 1
    trees = Trees.empty(n_trees, examples.n_classes)
    out_of_bag, starts = bags == 0, examples.class_starts

    def grow(block: slice) -> Floats:
        start, stop = block.start, block.stop
        grow_trees(trees, start, stop, memberships, n_terms, starts, bags, tries, min_weight, seeds)
        decisions = _decisions(leaf_votes(trees, start, stop, memberships, n_terms, True))
        right = decisions[:, examples.labels, np.arange(len(examples))]
        weights = out_of_bag[block] * examples.balanced_weights
        # A tree with nothing out of its bag is taken to be at chance.
        return ((right * weights).sum(axis=1) + 1e-12 / examples.n_classes) / (
            weights.sum(axis=1) + 1e-12
        )

    accuracy = np.concatenate(map_threads(grow, blocks(n_trees, TREES_PER_TASK), n_jobs))
    return Ensemble(trees, n_terms, accuracy, out_of_bag)


def _decisions(votes: Floats) -> Floats:
    """Give each tree one vote for its leading class, shared among classes that tie."""
    leading = votes == votes.max(axis=1, keepdims=True)
    return leading / leading.sum(axis=1, keepdims=True)
