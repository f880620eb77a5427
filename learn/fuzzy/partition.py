"""Fuzzy partitions (OFP_CLASS), which are also the filter step of FRF-fs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from generules.learn.data.examples import Examples
from generules.learn.data.screening import Moments, screen
from generules.learn.fuzzy.cut_points import Proposals, propose_cuts
from generules.learn.fuzzy.genetic import MAX_CUTS, CutProblem, evolve
from generules.learn.kernels import blocks, map_threads
from generules.learn.scorecard.rounding import round_like
from generules.rules.arrays import Floats, Ints

SCREENED_PER_CLASS = 300  # More keep weaker markers, and slow every later step.
MAX_SCREENED = 1500  # so that the time stops growing with the classes
MAX_SAMPLES = 300  # More would only refine the ramps, whose centres come from all the samples.
MIN_CUT_GAP = 3.0  # in standard deviations within a class: a medium term must be clearly its own

Corners = tuple[float, float, float, float]


@dataclass(frozen=True)
class Partitions:
    """The preselected genes, each with one or two ramps. Neighbouring terms share a ramp."""

    genes: Ints  # columns of the matrix
    ramps: Floats  # (genes, MAX_CUTS, start and end); NaN where a gene has fewer

    @property
    def n_terms(self) -> Ints:
        return 1 + np.isfinite(self.ramps[:, :, 0]).sum(axis=1)

    def take(self, positions: Ints | slice) -> Self:
        """Return the partitions at the given positions."""
        return type(self)(self.genes[positions], self.ramps[positions])

    def terms(self, position: int) -> dict[str, Corners]:
        """Return one gene's trapezoids by name. The outer ones reach to infinity."""
        ramps = self.ramps[position, : self.n_terms[position] - 1].ravel().tolist()
        edges = [-np.inf, -np.inf, *ramps, np.inf, np.inf]
        names = ["low", "high"] if len(ramps) == 2 else ["low", "medium", "high"]
        corners = zip(edges[::2], edges[1::2], edges[2::2], edges[3::2], strict=False)
        return dict(zip(names, corners, strict=True))

    def memberships(self, values: Floats) -> Floats:
        """Turn (genes, samples) values into (genes, terms, samples) memberships.

        They sum to 1 over a gene's terms, or are all 0 where the value is missing.
        """
        starts, ends = self.ramps[:, :, :1], self.ramps[:, :, 1:]
        above = np.zeros((len(values), MAX_CUTS + 2, values.shape[1]))
        above[:, 0] = ~np.isnan(values)
        # fmax gives 0 for NaN, which stands for a missing value or an absent ramp.
        above[:, 1:-1] = np.minimum(np.fmax((values[:, None] - starts) / (ends - starts), 0), 1)
        return above[:, :-1] - above[:, 1:]


def screened_genes(moments: Moments) -> Ints:
    return screen(moments, min(SCREENED_PER_CLASS * len(moments.means), MAX_SCREENED))


def preselected_genes(
    examples: Examples, moments: Moments, rng: np.random.Generator, n_jobs: int | None = None
) -> Ints:
    """The genes that `ofp_class` keeps, without the time that its genetic stage takes."""
    screened, examples = screened_genes(moments), _enough(examples)
    kept = np.unique(propose_cuts(examples.values(screened), examples, rng, n_jobs).gene)
    return screened[kept] if len(kept) else screened[:1]


def ofp_class(
    examples: Examples, moments: Moments, rng: np.random.Generator, n_jobs: int | None = None
) -> Partitions:
    """Partition the genes that the trees cut, and drop the others."""
    screened, examples = screened_genes(moments), _enough(examples)
    values = examples.values(screened)
    proposals = propose_cuts(values, examples, rng, n_jobs)
    kept = np.unique(proposals.gene)
    if len(kept) == 0:  # Nothing varies. One ramp keeps the later steps defined.
        centre = moments.means[0, screened[0]]
        ramps = np.full((1, MAX_CUTS, 2), np.nan)
        ramps[0, 0] = centre - 1 - abs(centre), centre + 1 + abs(centre)
        return Partitions(screened[:1], ramps)
    genes = screened[kept]
    means, within = np.sort(moments.means[:, genes].T, axis=1), moments.spread[genes]
    spread = np.maximum(np.hypot(within, np.ptp(means, axis=1) / 2), 1e-9)
    standard = values[kept] / spread[:, None]
    gene_of = np.searchsorted(kept, proposals.gene)
    cuts = centred_cuts(means, gene_of, proposals.cut) / spread[:, None]
    held_out = _held_out_shares(proposals, gene_of)
    weights = examples.balanced_weights * ~np.isnan(standard)
    standard = np.nan_to_num(standard)
    seeds = rng.integers(2**31, size=len(genes))
    ramps = np.full((len(genes), MAX_CUTS, 2), np.nan)

    gaps, labels = MIN_CUT_GAP * within / spread + 0.1, (examples.labels, examples.n_classes)
    placing, held_out, cut = weights * (1 - held_out), weights * held_out, ~np.isnan(cuts)

    def optimise(block: slice) -> None:
        for g in range(block.start, block.stop):
            own = standard[g], cuts[g][cut[g]], gaps[g]
            found = evolve(CutProblem(*own, *labels, placing[g], held_out[g]), seeds[g])
            ramps[g, : len(found)] = found

    map_threads(optimise, blocks(len(genes), 32), n_jobs)
    return Partitions(genes, round_like(ramps * spread[:, None, None], spread[:, None, None]))


def _enough(examples: Examples) -> Examples:
    return examples.take(examples.at_most(max(MAX_SAMPLES // examples.n_classes, 10)))


def centred_cuts(means: Floats, gene_of: Ints, proposed: Floats) -> Floats:
    """Move each proposed cut to the midpoint of the two class means that it falls between.

    Most genes are cut by only one or two trees, on a few samples, so the exact place is noise.
    `means` is (genes, classes), ascending. Returns (genes, classes - 1), NaN where there is no cut.
    """
    midpoints = (means[:, 1:] + means[:, :-1]) / 2
    gap = (means[gene_of, 1:-1] < proposed[:, None]).sum(axis=1)
    cuts = np.full(midpoints.shape, np.nan)
    cuts[gene_of, gap] = midpoints[gene_of, gap]
    return cuts


def _held_out_shares(proposals: Proposals, gene_of: Ints) -> Floats:
    """For each gene and example, the share of the gene's gain from trees that did not see it."""
    gains = np.zeros((gene_of.max() + 1, len(proposals.bags)))
    np.add.at(gains, (gene_of, proposals.tree), proposals.gain)
    return np.minimum(gains @ (proposals.bags == 0) / gains.sum(axis=1, keepdims=True), 1.0)
