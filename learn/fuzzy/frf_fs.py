"""FRF-fs (Cadenas et al. 2013): filter by partitioning, rank with a forest, then a wrapper."""

from dataclasses import dataclass

import numpy as np

from generules.learn.compiling.rounding import round_like
from generules.learn.data.examples import Examples
from generules.learn.data.pairs import Pair, Way, screen_pairs
from generules.learn.data.screening import Moments
from generules.learn.fuzzy.attributes import Attributes
from generules.learn.fuzzy.ensemble import frf_learning
from generules.learn.fuzzy.genetic import MAX_CUTS
from generules.learn.fuzzy.importance import imp_frf, owa_rank
from generules.learn.fuzzy.partition import Partitions, ofp_class
from generules.rules.arrays import Floats, Ints

RANKING_TREES = 300  # More give a steadier ranking, and are grown again in every fold.
NODE_WEIGHT = 0.5  # of a class. Splits of lighter nodes are many, and say little of a gene.
RANKING_SAMPLES = 500  # More would slow the forest, and the wrapper sees them all.
# In spreads. Wide ramps let two genes' shared noise cancel, but of crossed genes only sides count.
PAIR_HALF_WIDTHS = {Way.IN_STEP: 2.0, Way.APART: 2.0, Way.CROSSED: 0.4}


@dataclass(frozen=True)
class Ranking:
    """What the first two stages found."""

    partitions: Partitions  # of the preselected genes
    attributes: Attributes  # those genes alone or in pairs, most important first
    importance: Floats  # of each attribute

    @property
    def by_gene(self) -> dict[int, float]:
        """Each gene's importance, highest first. The two genes of a pair have the same."""
        rows = zip(self.attributes.genes.tolist(), self.importance.tolist(), strict=True)
        return {gene: importance for genes, importance in rows for gene in genes}

    def genes_of(self, positions: Ints) -> list[int]:
        return list(dict.fromkeys(self.attributes.genes[positions].ravel().tolist()))


def frf_fs(
    examples: Examples,
    moments: Moments,
    rng: np.random.Generator,
    n_jobs: int | None = None,
    n_trees: int = RANKING_TREES,
) -> Ranking:
    """Run the filter and the ranking. A wrapper then picks from the result."""
    partitions, attributes = preselect(examples, moments, rng, n_jobs)
    examples = examples.take(examples.at_most(max(RANKING_SAMPLES // examples.n_classes, 10)))
    own = partitions.take(np.arange(len(attributes)))
    memberships = own.memberships(examples.values(own.genes))
    if len(pairs := np.flatnonzero(attributes.sizes == 2)):
        memberships[pairs] = attributes.take(pairs).memberships(examples)
    lightest = NODE_WEIGHT / examples.n_classes
    forest = frf_learning(memberships, own.n_terms, examples, n_trees, rng, n_jobs, lightest)
    importance = owa_rank(imp_frf(forest))
    order = np.argsort(-importance, kind="stable")
    return Ranking(partitions, attributes.take(order), importance[order])


def preselect(
    examples: Examples, moments: Moments, rng: np.random.Generator, n_jobs: int | None
) -> tuple[Partitions, Attributes]:
    """The filter. Its partitions are those of each attribute's first gene, then of the others."""
    found, pairs = ofp_class(examples, moments, rng, n_jobs), screen_pairs(examples, moments)
    paired = np.array([p.first for p in pairs] + [p.second for p in pairs], np.int64)
    alone = found.take(np.flatnonzero(~np.isin(found.genes, paired)))
    spread, ramps = moments.spread[paired, None], np.full((len(paired), MAX_CUTS, 2), np.nan)
    centres = moments.means[:, paired].mean(axis=0)[:, None]
    reach = np.outer([PAIR_HALF_WIDTHS[pair.way] for pair in pairs] * 2, [-1, 1])
    ramps[:, 0] = round_like(centres + reach * spread, spread)
    both = Partitions(np.append(alone.genes, paired), np.concatenate([alone.ramps, ramps]))
    return both, _attributes(both, pairs)


def _attributes(partitions: Partitions, pairs: list[Pair]) -> Attributes:
    """A rule knows only low and high, so a gene's one ramp spans those of its partition."""
    n_alone = len(partitions.genes) - 2 * len(pairs)
    first = np.arange(n_alone + len(pairs))
    positions = np.column_stack([first, first + len(pairs) * (first >= n_alone)])
    spans = np.column_stack(
        [partitions.ramps[:, 0, 0], np.nanmax(partitions.ramps[..., 1], axis=1)]
    )
    ways = np.array([Way.IN_STEP] * n_alone + [pair.way for pair in pairs])
    return Attributes(partitions.genes[positions], spans[positions], ways)
