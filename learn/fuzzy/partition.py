"""Fuzzy partitions by OFP_CLASS, which is also the filter of FRF-fs.

Bagged entropy trees propose cut points. A genetic algorithm then sets which cuts stay, and how wide
each one's ramp is.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from generules.learn.cohort.examples import Examples, Moments
from generules.learn.kernels import kernel, map_threads
from generules.learn.rounding import round_like
from generules.rules.arrays import Floats, Ints
from generules.rules.format.schema import Term

Corners = tuple[float, float, float, float]
Bins = NDArray[np.uint8]

MAX_SAMPLES = 300  # More would only refine the ramps, whose centres come from all the samples.
CUT_TREES = 120  # More trees, or fewer genes a node, keep more genes: steadier, but slower.
GENES_PER_NODE = 0.1  # If a node tried more than this share, every tree would cut the same genes.
MAX_TRIES = 60  # A node tries at most so many genes, so the time stops growing with the classes.
MIN_CUT_WEIGHT = 0.1  # In a node with less of the bag, a cut is mostly chance.
MAX_CUT_NODES = 31  # This is room for all the nodes that MIN_CUT_WEIGHT allows.
N_BINS = 16  # A cut lies between two of them. Its place is set again later, so few will do.
BAG_UNITS = 4096  # Weights are whole numbers of these, so that entropies can be looked up.

MAX_CUTS = 2  # The terms are then low, medium and high.
MIN_CUT_GAP = 3.0  # A medium term needs cuts so many standard deviations apart, to be its own.
# A ramp runs from the level of the classes below its cut to that of those above, and passes each by
# this many standard deviations. Narrower ramps fit one gene better, but make forests and rules
# worse. With wider ones, a typical member of a class is no longer clearly "high".
MIN_MARGIN, MAX_MARGIN = 0.5, 1.0
POPULATION, OFFSPRING = 6, 10  # A gene has few cuts, so a small search does, and it runs often.
MUTATION_RATE = 0.3  # It is high, since so few children must try every cut.


class Partitions(NamedTuple):
    """The preselected genes, each with one or two ramps. Neighbouring terms share a ramp."""

    genes: Ints  # These are columns of the matrix.
    ramps: Floats  # The shape is (genes, MAX_CUTS, start and end), with NaN where a gene has fewer.

    @property
    def n_terms(self) -> Ints:
        return 1 + np.isfinite(self.ramps[:, :, 0]).sum(axis=1)

    def take(self, positions: Ints | slice) -> Self:
        """Return the partitions at the given positions."""
        return type(self)(self.genes[positions], self.ramps[positions])

    def terms(self, position: int) -> dict[Term, Corners]:
        """Return one gene's trapezoids by name. The outer ones reach to infinity."""
        ramps = self.ramps[position, : self.n_terms[position] - 1].ravel().tolist()
        edges = [-np.inf, -np.inf, *ramps, np.inf, np.inf]
        names: list[Term] = ["low", "high"] if len(ramps) == 2 else ["low", "medium", "high"]
        corners = zip(edges[::2], edges[1::2], edges[2::2], edges[3::2], strict=False)
        return dict(zip(names, corners, strict=True))

    def by_gene(self, names: Sequence[object]) -> dict[Any, dict[Term, Corners]]:
        return {name: self.terms(position) for position, name in enumerate(names)}

    def saved_terms(self, column: int) -> dict[Term, list[float | None]]:
        """Return a column's terms as a rule file has them, with None for an open side."""
        terms = self.terms(self.genes.tolist().index(column))
        return {name: [None if np.isinf(x) else x for x in xs] for name, xs in terms.items()}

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


def ofp_class(
    examples: Examples,
    moments: Moments,
    rng: np.random.Generator,
    n_jobs: int | None = None,
    included: Sequence[int] = (),
) -> Partitions:
    """Partition the genes that the trees cut and the `included` ones, and drop the others."""
    screened = moments.screened
    examples = examples.thinned(MAX_SAMPLES)
    proposals = propose_cuts(examples.values(screened), examples, rng, n_jobs)
    # If nothing varies, one gene keeps the later steps defined.
    kept, gene_of = np.unique(proposals.gene if len(proposals.gene) else [0], return_inverse=True)
    genes = np.r_[screened[kept], np.setdiff1d(included, screened[kept])].astype(np.int64)
    gene_of = gene_of[: len(proposals.gene)]
    means = np.sort(moments.means[:, genes].T, axis=1)
    within = np.maximum(moments.spread[genes], 1e-6 * (1 + np.abs(means).max(axis=1)))[:, None]
    values = examples.values(genes)
    cuts = centred_cuts(means, gene_of, proposals.cut) / within
    levels = _levels(means) / within[..., None]
    held_out = _held_out_shares(proposals, gene_of, len(genes))
    weights = examples.balanced_weights * ~np.isnan(values)
    standard = np.nan_to_num(values) / within
    placing, held_out = weights * (1 - held_out), weights * held_out
    seeds, labels = rng.integers(2**31, size=len(genes)), (examples.labels, examples.n_classes)

    def optimise(g: int) -> Floats:
        cut = ~np.isnan(cuts[g])
        gene = standard[g], cuts[g][cut], levels[g][cut]
        return evolve(CutProblem(*gene, *labels, placing[g], held_out[g]), seeds[g])

    ramps = np.full((len(genes), MAX_CUTS, 2), np.nan)
    for g, fittest in enumerate(map_threads(optimise, range(len(genes)), n_jobs, per_task=32)):
        ramps[g, : len(fittest)] = fittest
    scale = np.hypot(within, np.ptp(means, axis=1, keepdims=True) / 2)
    return Partitions(genes, round_like(ramps * within[..., None], scale[..., None]))


def centred_cuts(means: Floats, gene_of: Ints, proposed: Floats) -> Floats:
    """Move each proposed cut to the midpoint of the two class means that it falls between.

    Most genes are cut by only one or two trees, on a few samples, so the exact place is noise.
    The widest gap between two classes always gets a cut too.
    `means` is (genes, classes), ascending. Returns (genes, classes - 1), NaN where there is no cut.
    """
    midpoints = (means[:, 1:] + means[:, :-1]) / 2
    gap = (means[gene_of, 1:-1] < proposed[:, None]).sum(axis=1)
    cuts = np.full(midpoints.shape, np.nan)
    cuts[gene_of, gap] = midpoints[gene_of, gap]
    widest = np.arange(len(means)), np.diff(means, axis=1).argmax(axis=1)
    cuts[widest] = midpoints[widest]
    return cuts


def _levels(means: Floats) -> Floats:
    """Return each cut's mean of the classes below it and of those above: (genes, cuts, 2)."""
    n_below = np.arange(1, means.shape[1])
    below = np.cumsum(means, axis=1)[:, :-1]
    return np.dstack([below / n_below, (means.sum(axis=1, keepdims=True) - below) / n_below[::-1]])


class Proposals(NamedTuple):
    """Each array but `bags` has an entry for each split of each tree."""

    gene: Ints
    cut: Floats
    gain: Floats  # The information gain is scaled by the node's share of the bag.
    tree: Ints
    bags: Floats  # These (trees, examples) weights are 0 where a tree did not see an example.


def propose_cuts(
    values: Floats, examples: Examples, rng: np.random.Generator, n_jobs: int | None
) -> Proposals:
    """Grow one crisp tree per bootstrap sample on (genes, examples) values, and list the cuts."""
    bags = examples.bootstrap(CUT_TREES, rng)
    units = np.round(bags * BAG_UNITS).astype(np.int64)
    whole = np.arange(units.sum(axis=1).max() + 1)
    x_log_x = xlogy(whole, whole) / BAG_UNITS
    seeds = rng.integers(2**31, size=CUT_TREES)
    bins, edges = _binned(values)
    grow = partial(_grow, bins, examples.labels, x_log_x)
    trees = map_threads(lambda t: grow(units[t], seeds[t]), range(CUT_TREES), n_jobs, per_task=20)
    gene, edge, gain = map(np.array, zip(*trees, strict=True))
    split = gene >= 0
    cuts = edges[gene[split], edge[split]]
    return Proposals(gene[split], cuts, gain[split], np.nonzero(split)[0], bags)


def _binned(values: Floats) -> tuple[Bins, Floats]:
    """Return each value's bin, or N_BINS if it is missing, and the edges between the bins."""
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
def _grow(bins: Bins, labels: Ints, x_log_x: Floats, units: Ints, seed: int) -> tuple[Any, ...]:
    """Grow one tree on a bag's `units`, and return each node's gene, edge and gain."""
    np.random.seed(seed)
    tries = min(max(int(np.sqrt(len(bins))), round(GENES_PER_NODE * len(bins))), MAX_TRIES)
    gene, edge = np.full(MAX_CUT_NODES, -1), np.full(MAX_CUT_NODES, -1)
    members, gain = np.empty(len(units), np.int64), np.zeros(MAX_CUT_NODES)
    node_of, slot = np.zeros(len(units), np.int64), np.empty(len(units), np.int64)
    counts, n_nodes = np.empty((labels[-1] + 2, N_BINS + 1), np.int64), 1
    for node in range(MAX_CUT_NODES):
        if node == n_nodes or n_nodes + 2 > MAX_CUT_NODES:
            break
        # The examples are sorted by class, and only the classes that are present get a row.
        n, present, weight = 0, 0, 0
        for i in range(len(units)):
            if node_of[i] == node and units[i] > 0:
                present += n == 0 or labels[i] != labels[members[n - 1]]
                members[n], slot[n] = i, present
                n, weight = n + 1, weight + units[i]
        if weight < MIN_CUT_WEIGHT * BAG_UNITS or present < 2:
            continue
        for _ in range(tries):
            # The best screened genes come first and are drawn most, so that none is overlooked.
            g = int(len(bins) * np.random.random() ** 2)
            for row in range(present + 1):
                for b in range(N_BINS + 1):
                    counts[row, b] = 0
            for k in range(n):
                counts[0, bins[g, members[k]]] += units[members[k]]
                counts[slot[k], bins[g, members[k]]] += units[members[k]]
            new_gain, at = _best_edge(counts, present, x_log_x)
            if new_gain > gain[node] + 1e-9:
                gene[node], edge[node], gain[node] = g, at, new_gain
        if gene[node] >= 0:
            for i in members[:n]:
                bin_number = bins[gene[node], i]
                node_of[i] = -1 if bin_number == N_BINS else n_nodes + (bin_number > edge[node])
            n_nodes += 2
    return gene, edge, gain


@kernel
def _best_edge(counts: Ints, present: int, x_log_x: Floats) -> tuple[float, int]:
    """Return a gene's highest information gain, and its edge. Row 0 of `counts` sums the rest."""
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


def _held_out_shares(proposals: Proposals, gene_of: Ints, n_genes: int) -> Floats:
    """Return the share of each gene's gain that comes from trees that did not see each example."""
    gains = np.full((n_genes, len(proposals.bags)), 1e-12)  # An included gene may have no cut.
    np.add.at(gains, (gene_of, proposals.tree), proposals.gain)
    return np.minimum(gains @ (proposals.bags == 0) / gains.sum(axis=1, keepdims=True), 1.0)


class CutProblem(NamedTuple):
    """One gene, in units of its standard deviation within the classes.

    A chromosome has one signed number for each of its cuts: the margin by which the cut's ramp
    passes the classes on either side, which is negative when the cut is off.
    """

    values: Floats
    cuts: Floats  # They ascend.
    levels: Floats  # Each cut has the mean of the classes below it, and of those above.
    labels: Ints
    n_classes: int
    placing: Floats  # Each example had this weight in the trees that proposed the cuts.
    held_out: Floats  # It had this weight out of their bags.


@kernel
def evolve(problem: CutProblem, seed: int) -> Floats:
    """Return the ramps of the fittest chromosome. Each child replaces the weakest, if fitter."""
    np.random.seed(seed)
    n_cuts = len(problem.cuts)
    size = max(POPULATION, n_cuts + 2)
    population, fitness = np.empty((size, n_cuts)), np.empty(size)
    for member in range(size):
        for k in range(n_cuts):
            width = np.random.uniform(MIN_MARGIN, MAX_MARGIN)
            population[member, k] = width if k == member % n_cuts else -width
        if member >= size - 2:  # The others start with one cut each, so that every cut is tried.
            second = (member + 1 + np.random.randint(0, max(n_cuts - 1, 1))) % n_cuts
            population[member, second] = abs(population[member, second])
        fitness[member] = held_out_gain(decode(population[member], problem), problem)
    for _ in range(OFFSPRING):
        child, other = population[_tournament(fitness)].copy(), population[_tournament(fitness)]
        for k in range(n_cuts):  # The crossover is uniform.
            child[k] = child[k] if np.random.random() < 0.5 else other[k]
        _mutate(child)
        gain, weakest = held_out_gain(decode(child, problem), problem), fitness.argmin()
        if gain > fitness[weakest]:
            fitness[weakest] = gain
            for k in range(n_cuts):
                population[weakest, k] = child[k]
    return decode(population[fitness.argmax()], problem)


@kernel
def decode(chromosome: Floats, problem: CutProblem) -> Floats:
    """Return (ramps, start and end), narrowed so as not to overlap. Empty if it is not valid."""
    ramps, n, last = np.empty((MAX_CUTS, 2)), 0, -np.inf
    for k, cut in enumerate(problem.cuts):
        if chromosome[k] > 0:
            if n == MAX_CUTS or cut - last <= MIN_CUT_GAP:
                return ramps[:0]
            ramps[n, 0] = problem.levels[k, 0] - chromosome[k]
            ramps[n, 1] = problem.levels[k, 1] + chromosome[k]
            if n > 0 and ramps[n - 1, 1] > ramps[n, 0]:
                ramps[n - 1, 1] = ramps[n, 0] = (last + cut) / 2
            n, last = n + 1, cut
    return ramps[:n]


@kernel
def held_out_gain(ramps: Floats, problem: CutProblem) -> float:
    """The fitness is the information, in nats, that the terms give about held-out classes."""
    if len(ramps) == 0:
        return -np.inf
    values, labels, n_classes = problem.values, problem.labels, problem.n_classes
    # A place of 1.25 means 0.75 in the second term and 0.25 in the third.
    places = np.zeros(len(values))
    for k in range(len(ramps)):
        start, width = ramps[k, 0], ramps[k, 1] - ramps[k, 0]
        for i in range(len(values)):
            places[i] += min(max((values[i] - start) / width, 0.0), 1.0)
    shares = np.full((MAX_CUTS + 2, n_classes), 0.5 / len(values) / n_classes)
    for i in range(len(values)):
        shares[int(places[i] + 0.5), labels[i]] += problem.placing[i]
    for term in range(len(shares)):
        total = shares[term].sum()
        for c in range(n_classes):
            shares[term, c] /= total
    gain = 0.0
    for i in range(len(values)):
        if problem.held_out[i] > 0:
            term = int(places[i])
            lower, upper = shares[term, labels[i]], shares[term + 1, labels[i]]
            likelihood = lower + (places[i] - term) * (upper - lower)
            gain += problem.held_out[i] * np.log(n_classes * likelihood)
    return gain


@kernel
def _tournament(fitness: Floats) -> int:
    first, second = np.random.randint(0, len(fitness)), np.random.randint(0, len(fitness))
    return first if fitness[first] >= fitness[second] else second


@kernel
def _mutate(chromosome: Floats) -> None:
    for k in range(len(chromosome)):
        on = (chromosome[k] > 0) != (len(chromosome) > 1 and np.random.random() < MUTATION_RATE)
        width = abs(chromosome[k]) + np.random.uniform(-0.25, 0.25)
        width = min(max(width, MIN_MARGIN), MAX_MARGIN)
        chromosome[k] = width if on else -width
