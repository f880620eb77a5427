"""OFP_CLASS, second stage: a genetic algorithm sets which cuts stay and how wide each ramp is.

A chromosome has an on/off bit and a half-width for each of one gene's cuts. It is held as one
signed number per cut: the half-width in standard deviations, negative when the cut is off.
"""

from typing import NamedTuple

import numpy as np

from generules.learn.kernels import kernel
from generules.rules.arrays import Floats, Ints

MAX_CUTS = 2  # so that the terms are low, medium and high
# Narrower ramps fit one gene better, but make forests and rule lists worse.
MIN_HALF_WIDTH = 1.25
MAX_HALF_WIDTH = 2.5  # A wider ramp is nearly a straight line through all the samples.
POPULATION = 6  # A gene has few cuts, so a small search does. It runs once for every gene.
OFFSPRING = 10
MUTATION_RATE = 0.3  # high, since so few children must try every cut


class CutProblem(NamedTuple):
    """One gene, in units of its standard deviation."""

    values: Floats
    cuts: Floats  # ascending
    min_gap: float  # Two cuts closer than this cannot both stay.
    labels: Ints
    n_classes: int
    placing: Floats  # each example's weight in the trees that proposed the cuts
    held_out: Floats  # its weight out of their bags


@kernel
def evolve(problem: CutProblem, seed: int) -> Floats:
    """Return the ramps of the fittest chromosome. Each child replaces the weakest, if fitter."""
    np.random.seed(seed)
    n_cuts = len(problem.cuts)
    population, fitness = np.empty((POPULATION, n_cuts)), np.empty(POPULATION)
    for member in range(POPULATION):
        for k in range(n_cuts):
            width = np.random.uniform(MIN_HALF_WIDTH, MAX_HALF_WIDTH)
            population[member, k] = width if k == member % n_cuts else -width
        if member >= POPULATION - 2:  # The others start with one cut, so that some are valid.
            second = (member + 1 + np.random.randint(0, max(n_cuts - 1, 1))) % n_cuts
            population[member, second] = abs(population[member, second])
        fitness[member] = held_out_gain(decode(population[member], problem), problem)
    for _ in range(OFFSPRING):
        child = _crossover(population[_tournament(fitness)], population[_tournament(fitness)])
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
            if n == MAX_CUTS or cut - last <= problem.min_gap:
                return ramps[:0]
            room = (cut - last) / 2
            ramps[n, 0], ramps[n, 1] = (
                cut - min(chromosome[k], room),
                cut + min(chromosome[k], room),
            )
            if n > 0 and ramps[n - 1, 1] > last + room:
                ramps[n - 1, 0], ramps[n - 1, 1] = last - room, min(last + room, ramps[n, 0])
            n, last = n + 1, cut
    return ramps[:n]


@kernel
def held_out_gain(ramps: Floats, problem: CutProblem) -> float:
    """The fitness: the information, in nats, that the terms give about held-out classes."""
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
def _crossover(first: Floats, second: Floats) -> Floats:
    child = np.empty(len(first))
    for k in range(len(child)):
        child[k] = first[k] if np.random.random() < 0.5 else second[k]
    return child


@kernel
def _mutate(chromosome: Floats) -> None:
    for k in range(len(chromosome)):
        on = (chromosome[k] > 0) != (len(chromosome) > 1 and np.random.random() < MUTATION_RATE)
        width = abs(chromosome[k]) + np.random.uniform(-0.25, 0.25)
        width = min(max(width, MIN_HALF_WIDTH), MAX_HALF_WIDTH)
        chromosome[k] = width if on else -width
