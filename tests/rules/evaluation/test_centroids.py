import numpy as np
import pytest

from generules.rules.evaluation.measures import Centroids

RNG = np.random.default_rng(0)
MEDIANS, SPREAD = RNG.normal(8, 2, (30, 3)), RNG.uniform(0.5, 2, 30)


@pytest.mark.parametrize("key", ["tissue", "confirmation"])
def test_the_correlation_is_pearsons_weighted_over_the_measured_genes(key):
    sample = MEDIANS[:, 1] + RNG.normal(size=30)
    sample[:5] = np.nan
    origin = MEDIANS.mean(axis=1) * (key == "confirmation")
    pair = np.array([sample - origin, MEDIANS[:, 1] - origin])[:, 5:]
    covariance = np.cov(pair, aweights=SPREAD[5:] ** -2)
    wanted = covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])
    found = Centroids.of(key, MEDIANS, SPREAD).correlation(sample[:, None], np.array([1]))
    assert found.item() == pytest.approx(wanted)


def test_a_flat_or_empty_sample_has_no_correlation():
    samples = np.column_stack([np.full(30, 7.1), np.full(30, np.nan)])
    found = Centroids.of("tissue", MEDIANS, SPREAD).correlation(samples, np.array([0, 0]))
    assert found.tolist() == [0, 0]
