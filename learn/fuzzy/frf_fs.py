"""FRF-fs (Cadenas et al. 2013): filter by partitioning, rank with a forest, then a wrapper."""

from dataclasses import dataclass

import numpy as np

from generules.learn.data.examples import Examples
from generules.learn.data.screening import Moments
from generules.learn.fuzzy.ensemble import frf_learning
from generules.learn.fuzzy.importance import imp_frf, owa_rank
from generules.learn.fuzzy.partition import Partitions, ofp_class
from generules.rules.arrays import Floats

RANKING_TREES = 300  # More give a steadier ranking, and take longer.
NODE_WEIGHT = 0.5  # of a class. Splits of lighter nodes are many, and say little of a gene.
RANKING_SAMPLES = 500  # More would slow the forest, and the wrapper sees them all.


@dataclass(frozen=True)
class Ranking:
    """What the first two stages found."""

    partitions: Partitions  # of the preselected genes, most important first
    importance: Floats

    @property
    def by_gene(self) -> dict[int, float]:
        return dict(zip(self.partitions.genes.tolist(), self.importance.tolist(), strict=True))


def frf_fs(
    examples: Examples,
    moments: Moments,
    rng: np.random.Generator,
    n_jobs: int | None = None,
    n_trees: int = RANKING_TREES,
) -> Ranking:
    """Run the filter and the ranking. A wrapper then picks from the result."""
    partitions = ofp_class(examples, moments, rng, n_jobs)
    examples = examples.take(examples.at_most(max(RANKING_SAMPLES // examples.n_classes, 10)))
    memberships, lightest = (
        partitions.memberships(examples.values(partitions.genes)),
        NODE_WEIGHT / examples.n_classes,
    )
    forest = frf_learning(memberships, partitions.n_terms, examples, n_trees, rng, n_jobs, lightest)
    importance = owa_rank(imp_frf(forest))
    order = np.argsort(-importance, kind="stable")
    return Ranking(partitions.take(order), importance[order])
