import json

import numpy as np
import pandas as pd
import pytest

from tests.support import (
    cli,
    predicted,
    rule_file,
    saved,
    small_document,
    small_sample,
    write_cohort,
)


def result_with(shares, reasons):
    """A result with these probabilities, from a model that a sample fails for these reasons."""
    document, classes = small_document() | {"format_version": 2}, list("abcd"[: len(shares)])
    never_fires = document["fuzzy_rules"][1] | {"then": "a", "weight": 0.001}
    rules = [never_fires | {"id": g, "if": [{"gene": g, "is": "low"}]} for g in ("ESR1", "GATA3")]
    document |= {"classes": classes, "fuzzy_rules": rules, "trunk_rules": []}
    document["decision"]["baseline"] = dict(zip(classes, np.log(shares).tolist(), strict=True))
    document["checks"]["max_missing"] = 0.5
    for gene in document["genes"]:
        gene["by_class"] = dict.fromkeys(classes, gene["by_class"]["pos"])
    if "no_markers" in reasons:
        document["decision"]["min_points"] = dict.fromkeys(classes, 1)
    if "unfamiliar_tissue" in reasons:
        genes, limits = ["ACTB", "GAPDH", "OR5H15", "RPLP0"], dict.fromkeys(classes, 0.9999)
        document["checks"]["tissue"] = {"genes": genes, "min_correlation": limits}
    sample = small_sample(GAPDH=12, GATA3=np.nan if "missing_genes" in reasons else 8)
    return predicted(document, 2**sample if "wrong_scale" in reasons else sample)[0]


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
def test_the_candidates_are_the_fewest_classes_that_are_probable_together(shares, codes, wanted):
    result = result_with(shares, codes)
    assert [reason["code"] for reason in result["reasons"]] == codes
    assert sorted(result.get("candidates", [])) == ["abcd"[c] for c in wanted]


def test_a_sample_between_two_classes_gets_both_and_no_call(model, unseen, tmp_path):
    values, labels = unseen
    a, b = (values[labels == name].mean() for name in "AB")
    between = pd.DataFrame({f"s{k}": a + (b - a) * k / 20 for k in range(21)}).T
    matrix = write_cohort(tmp_path, between, labels)[0]
    assert "mixed_sample" in cli("predict", model, matrix).table["reasons"]["s10"]
    document = rule_file(model)
    del document["checks"]["mixtures"]  # as between two classes that lie on a continuum
    model = saved(document)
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
