import json

import numpy as np
import pandas as pd
import pytest

from generules.rules.evaluation.checks import CODES
from generules.rules.evaluation.engine import candidates
from tests.support import cli, write_cohort


@pytest.mark.parametrize(
    ("shares", "codes", "wanted"),
    [
        ([0.3, 0.05, 0.6, 0.05], ["weak_evidence"], [0, 2]),
        ([0.3, 0.25, 0.4, 0.05], ["weak_evidence", "no_markers"], [0, 1, 2]),
        ([0.25, 0.26, 0.27, 0.22], ["weak_evidence"], []),
        ([0.7, 0.1, 0.1, 0.1], ["weak_evidence"], []),  # No two of a tie can be left out.
        ([0.4, 0.3, 0.3], ["weak_evidence"], []),
        ([0.6, 0.4], ["weak_evidence"], []),
        ([0.9, 0.06, 0.04], ["no_markers"], []),
        ([0.5, 0.45, 0.05], ["weak_evidence", "unfamiliar_tissue"], []),
        ([0.5, 0.45, 0.05], ["weak_evidence", "missing_genes"], []),
        ([0.5, 0.45, 0.05], ["wrong_scale"], []),
    ],
)
def test_the_fewest_classes_that_pass_the_threshold(shares, codes, wanted):
    bits = np.array([sum(CODES[code].mask for code in codes)])
    assert np.flatnonzero(candidates(np.array([shares]).T, bits, 0.8)).tolist() == wanted


def test_a_sample_between_two_classes_gets_both_and_no_call(model, unseen, tmp_path):
    values, labels = unseen
    a, b = (values[labels == name].mean() for name in "AB")
    between = pd.DataFrame({f"s{k}": a + (b - a) * k / 20 for k in range(21)}).T
    matrix = write_cohort(tmp_path, between, labels)[0]
    results = json.loads(cli("predict", model, matrix, "--json").out)["results"]
    found = next(result for result in results if "candidates" in result)
    assert (found["status"], found["call"], found["candidates"]) == (
        "indeterminate",
        None,
        ["A", "B"],
    )
    assert "probably A or B" in cli("predict", model, matrix).table["reasons"][found["sample"]]
    cli("report", model, matrix, "--out", tmp_path / "out")
    assert "it is probably A or B." in (tmp_path / f"out/{found['sample']}.html").read_text()
