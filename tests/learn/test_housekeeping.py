"""Models of Ct values and of counts, which are normalised by each sample's housekeepers."""

import numpy as np
import pandas as pd
import pytest

from generules.learn import train
from tests.support import HOUSEKEEPERS, as_measured, codes, rule_genes, synthetic


@pytest.fixture(scope="module", params=["delta-ct", "log2-housekeeping"])
def assay(request):
    """The rules, new samples, and a function that gives them so many doublings less RNA."""
    values, labels = synthetic()
    values, options = as_measured(values, request.param)
    rules = train(values, labels, no_validate=True, **options).rules
    samples = as_measured(synthetic(per_class=5, seed=1)[0], request.param)[0]
    return rules, samples, (lambda x, d: x + d) if "ct" in request.param else lambda x, d: x / 2**d


def test_high_means_more_expressed(assay):
    markers = {f"GENE{g}" for g in range(4)}
    rules = assay[0].document["fuzzy_rules"]
    said = {(r["if"][0]["is"], r["then"]) for r in rules if r["if"][0]["gene"] in markers}
    assert said and said <= {("high", "A"), ("low", "B")}


@pytest.mark.parametrize("doublings", [-2, 0.7, 3])
def test_the_loading_changes_no_result(assay, doublings):
    rules, samples, less = assay
    wanted = rules.classify(samples)
    assert (wanted["status"] == "called").sum() >= 8
    pd.testing.assert_frame_equal(rules.classify(less(samples, doublings)), wanted)


def test_housekeepers_that_are_missing_or_far_off_reject_the_sample(assay):
    rules, samples, less = assay
    for spoiled in (
        samples.assign(**{HOUSEKEEPERS[0]: np.nan}),
        samples.assign(**{HOUSEKEEPERS[0]: 0}),
        less(samples, -9),
    ):
        assert set(map(tuple, rules.classify(spoiled)["reasons"].map(codes))) == {
            ("bad_housekeepers",)
        }


def test_an_undetected_marker_counts_as_low(assay):
    rules, samples, _ = assay
    assert "GENE0" in rule_genes(rules.document)
    of_a, is_ct = samples[:1], rules.document["input"]["transform"] == "delta-ct"
    measured, low, undetected = (
        rules.classify(of_a.assign(GENE0=value)).iloc[0]
        for value in (of_a["GENE0"], *((34, 40) if is_ct else (1, 0)))
    )
    assert undetected["p_A"] == low["p_A"] < measured["p_A"]
    assert "missing_genes" not in codes(undetected["reasons"])


def test_ct_values_get_a_question():
    values, labels = synthetic()
    for options in ({}, {"portable": True}):
        with pytest.raises(ValueError, match="look like Ct values"):
            train(35 - values, labels, **options)
    with pytest.raises(ValueError, match="housekeeping=A,B,C"):
        train(35 - values, labels, transform="delta-ct")
    with pytest.raises(ValueError, match="'ACTB' is not among"):
        train(35 - values, labels, transform="delta-ct", housekeeping="GENE149,ACTB")
