import numpy as np
import pandas as pd
import pytest

from generules.rules import RuleSet
from tests.support import codes, small_document, small_sample

RNG = np.random.default_rng(0)
GENES = [f"G{g}" for g in range(30)]
MEDIANS, SPREAD = RNG.normal(8, 2, (30, 2)), RNG.uniform(0.5, 2, 30)
NOISE = RNG.normal(size=30)
FAILURES = {"tissue": "unfamiliar_tissue", "confirmation": "class_not_confirmed"}


def reasons(key, limit, values):
    """For a sample that the rules call "pos", given its values of one correlation's genes."""
    document = small_document() | {"format_version": 2}
    for name, (neg, pos), spread in zip(GENES, MEDIANS.tolist(), SPREAD.tolist(), strict=True):
        by_class = {
            c: {"low": m, "median": m, "high": m} for c, m in {"neg": neg, "pos": pos}.items()
        }
        details = {"id": name, "profile_only": True, "spread": spread, "by_class": by_class}
        document["genes"].append(document["genes"][-1] | details)
    document["checks"][key] = {"genes": GENES, "min_correlation": {"neg": -1, "pos": limit}}
    sample = small_sample().join(pd.DataFrame([values], ["s"], GENES))
    return codes(RuleSet(document).classify(sample)["reasons"].item())


def assert_correlation(key, values, wanted):
    assert reasons(key, wanted - 1e-9, values) == []
    assert reasons(key, wanted + 1e-9, values) == [FAILURES[key]]


@pytest.mark.parametrize("key", FAILURES)
def test_the_correlation_is_pearsons_weighted_over_the_measured_genes(key):
    sample = MEDIANS[:, 1] + NOISE
    sample[:5] = np.nan
    origin = MEDIANS.mean(axis=1) if key == "confirmation" else 0
    pair = np.array([sample - origin, MEDIANS[:, 1] - origin])[:, 5:]
    covariance = np.cov(pair, aweights=SPREAD[5:] ** -2)
    wanted = covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])
    assert_correlation(key, sample, float(wanted))


def test_a_flat_or_empty_sample_has_no_correlation():
    assert_correlation("tissue", np.full(30, 7.1), 0.0)
    assert reasons("tissue", -1, np.full(30, np.nan)) == ["tissue_not_checked"]
