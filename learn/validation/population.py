"""Predictive values in a population whose classes are not as common as the cohort's."""

import numpy as np

from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.format.validation import Estimate, InPopulation

N_DRAWS = 4000  # enough for an interval in whole percent


def in_population(
    truth: Ints, c: int, led: Bools, called: Bools, repeats: int, prevalence: Floats
) -> InPopulation | None:
    """`led` and `called` mark the samples that class c led in, and was called for."""
    sizes, own = np.bincount(truth, minlength=len(prevalence)), np.arange(len(prevalence)) == c
    if not sizes.all():
        return None

    def share(marked: Bools, right: Bools) -> Estimate | None:
        """Bayes' rule on each class's rate. The interval is from Jeffreys' draws of those."""
        if not marked.any():
            return None
        hits = np.bincount(truth, marked, len(sizes))
        half = np.where(own, 0.5, 0.5 / (len(sizes) - 1))  # The other classes count as one.
        shape = hits / repeats + half, (sizes - hits) / repeats + half
        rates = np.r_[[hits / sizes], np.random.default_rng(0).beta(*shape, (N_DRAWS, len(sizes)))]
        value, *draws = rates @ (prevalence * right) / np.maximum(rates @ prevalence, 1e-300)
        low, high = np.percentile(draws, [2.5, 97.5])
        value, low, high = np.round([value, min(low, value), max(high, value)], 4).clip(0, 1)
        return Estimate(value=value, low=low, high=high)

    return InPopulation(
        positive_predictive_value=share(led, own),
        negative_predictive_value=share(~led, ~own),
        calls=share(called, own),
    )
