import json
import re

import pandas as pd
import pytest

from tests.pages import assert_readable, opened
from tests.support import cli, synthetic, write_cohort


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """With a flipped label, a replicate, a failed sample, and two that have no usable label."""
    values, labels = synthetic(per_class=32)
    labels.iloc[[0, 5, 6]] = "B", "Pending", None
    values.iloc[1], values.iloc[40] = values.iloc[2] + 0.001, 7.0
    table = labels.to_frame().assign(
        sex=["F", "M"] * 32, batch=["one", "one", "$two$", "$two$"] * 16
    )
    return write_cohort(tmp_path_factory.mktemp("dossier"), values, table.assign(alias=table.index))


@pytest.fixture(scope="module")
def dossier(cohort):
    out = cohort[0].parent / "out"
    return out, json.loads(cli("validate", *cohort, "--out", out, "--json").out)


def test_the_table_names_each_finding_and_changes_no_label(dossier):
    table = pd.read_csv(dossier[0] / "samples.tsv", sep="\t", keep_default_na=False)
    assert table["finding"][table["finding"] != ""].to_dict() == {
        0: "suspect_label", 1: "replicate", 2: "replicate", 40: "failed_sample",
    }  # fmt: skip
    assert list(table.loc[0, ["label", "top_class"]]) == ["B", "A"]
    assert list(table["status"][[5, 6, 40]]) == ["left_out"] * 3
    assert len(table) == 64


def test_the_page_has_every_part_and_names_no_sample(dossier, cohort, browser):
    page = opened(browser, dossier[0] / "validation.html")
    text = page.inner_text("main")
    assert "patient-0" not in page.content()
    for wanted in [
        "Left out for no label\t1 of 64", "for the same value in every gene", "60 patients",
        "single gene", "shrunken centroids", "ogistic regression",
        "The trunk", "DAMC-MC", "does as well as the rules", "Learning curve",
        "Decision curves", "By sex", "Principal components, by batch", "seed 0", "Cadenas",
        "What the authors must add",
    ]:  # fmt: skip
        assert wanted in text
    assert "By alias" not in text
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    assert_readable(page)


def test_its_metrics_and_its_fingerprint_are_those_of_validate_and_train(dossier, cohort, tmp_path):
    assert dossier[1] == json.loads(cli("validate", *cohort, "--json").out)
    said = cli("train", *cohort, "--out", tmp_path / "m").err
    assert re.search(r"Suspect labels: 1, .*validate --out", said)
    logic = json.loads((tmp_path / "m/rules.json").read_text())["about"]["trained_logic"]
    assert logic in (dossier[0] / "validation.html").read_text()


def test_a_frozen_models_dossier_leaves_out_what_needs_training(model, tmp_path):
    values, labels = synthetic("ABC", per_class=5, seed=7)
    labels.iloc[0], values.iloc[1] = "C", 2 ** values.iloc[1]
    cli(
        "validate",
        *write_cohort(tmp_path, values, labels),
        "--model",
        model,
        "--out",
        tmp_path / "out",
    )
    findings = pd.read_csv(tmp_path / "out/samples.tsv", sep="\t")["finding"].dropna()
    assert findings.to_dict() == {0: "suspect_label", 1: "failed_sample"}
    page = (tmp_path / "out/validation.html").read_text()
    assert "Decision curves" in page
    assert not re.search("Learning curve|shrunken|patient-7", page)


def test_a_dossier_of_a_cohort_that_is_all_rejected(model, tmp_path):
    values, labels = synthetic("ABC", per_class=2, seed=7)
    cli(
        "validate",
        *write_cohort(tmp_path, 2**values, labels),
        "--model",
        model,
        "--out",
        tmp_path / "out",
    )
    assert "it called 0 of 6" in (tmp_path / "out/validation.html").read_text()


@pytest.mark.parametrize("design", ["--leave-one-out", "--split"])
def test_other_designs_have_a_dossier_too(tmp_path, design):
    values, labels = synthetic(per_class=8, n_genes=30)
    table = labels.to_frame().assign(split=["train", "train", "train", "test"] * 4)
    cli("validate", *write_cohort(tmp_path, values, table), design, "--out", tmp_path / "out")
    assert "Learning curve" in (tmp_path / "out/validation.html").read_text()


def test_an_input_is_never_overwritten(tmp_path):
    matrix, _, labels = write_cohort(tmp_path, *synthetic())
    labels = labels.rename(tmp_path / "samples.tsv")
    cli("validate", matrix, "--labels", labels, "--out", tmp_path, expect=2)
    assert labels.read_text().startswith("sample\tlabel\npatient")
