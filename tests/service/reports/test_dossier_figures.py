"""A dossier agrees with its table, with itself and with the model's review."""

import html
import json
import re

import pandas as pd
import pytest

from generules.rules import RuleSet
from tests.support import cli, synthetic, write_cohort


def dossier(folder, values, labels, *options):
    """Its metrics, the text of its page, and its table."""
    cohort = write_cohort(folder, values, labels)
    said = cli("validate", *cohort, *options, "--out", folder / "out", "--json").out
    page = (folder / "out/validation.html").read_text().partition("<main>")[2]
    text = " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())
    return json.loads(said), text, pd.read_csv(folder / "out/samples.tsv", sep="\t")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("figures")


@pytest.fixture(scope="module")
def repeated(folder):
    """Weak enough for the repeats to disagree on some samples."""
    return dossier(folder, *synthetic(per_class=24, n_genes=40, shift=0.8), "--name", "assay")


def test_its_counts_are_those_of_its_table(repeated):
    metrics, text, table = repeated
    right, called = table["label"] == table["top_class"], table["status"] == "called"
    kept = table["status"] != "rejected"
    assert 0 < called.sum() < len(table)
    for key, hits in {
        "called": called,
        "right": right[kept],
        "right_when_called": right[called],
    }.items():
        assert (metrics[key]["count"], metrics[key]["of"]) == (hits.sum(), len(hits))
        assert f"{hits.sum()} of {len(hits)}, {hits.mean():.0%}" in text
    assert metrics["confusion"] == pd.crosstab(table["label"], table["top_class"]).T.to_dict()


def test_a_figure_has_one_interval(repeated):
    metrics, text, _ = repeated
    balanced = re.search(r"Balanced accuracy (\d[^)]*\))", text)[1]
    row = f"{metrics['right']['count']} of {metrics['right']['of']} {balanced}"
    assert f"The rules that make the call {row}" in text
    assert f"{row} From " in text  # The learning curve's last row.
    areas = re.findall(r"AUC (\S+) \((\S+) to (\S+)\)", text)
    errors = re.findall(r"Calibration error (\S+) \((\S+) to (\S+)\)", text)
    assert len(areas) == 3
    for key, ((value, low, high),) in {"auc": set(areas), "calibration_error": errors}.items():
        assert value == f"{metrics[key]:.3f}"
        assert float(low) < metrics[key] < float(high)


def test_it_has_the_model_that_is_reviewed(repeated, folder):
    cohort = folder / "matrix.tsv", "--labels", folder / "labels.tsv"
    cli("train", *cohort, "--out", folder / "assay")
    cli("review", folder / "assay", "--out", folder / "review.html")
    rules, text = RuleSet.load(folder / "assay"), repeated[1]
    for digest in rules.fingerprint, rules.file.about.trained_logic:
        assert digest in text
        assert digest in (folder / "review.html").read_text()
    assert RuleSet.load(folder / "out/validated_rules.json").fingerprint == rules.fingerprint
    for rule in rules.file.fuzzy_rules:
        assert f"{rule.id} {rule.if_[0].gene} {rule.if_[0].is_} (" in text


def test_it_says_why_samples_were_rejected(model, tmp_path):
    values, labels = synthetic("ABC", per_class=5, seed=7, shift=3.2)
    values.iloc[1], values.iloc[2] = 2 ** values.iloc[1], 7.0
    _, text, table = dossier(tmp_path, values, labels, "--model", model)
    assert table["detail"].dropna().to_dict() == {1: "wrong_scale", 2: "constant_profile"}
    assert "Rejected as constant_profile: all values are the same 1" in text
    # Full separation of so few samples still leaves room for doubt.
    assert re.search(r"AUC 1\.000 \(0\.[67]\d\d to 1\.000\)", text)


def test_a_subgroup_needs_ten_patients(model, tmp_path):
    values, labels = synthetic("ABC", per_class=8, seed=7)
    table = labels.to_frame().assign(sex=["F", "M"] * 12)
    assert "By sex" in dossier(tmp_path, values, table, "--model", model)[1]
    table["patient"] = [f"P{k}" for k in range(12)] * 2
    assert "By sex" not in dossier(tmp_path, values, table, "--model", model)[1]


def test_a_split_describes_the_model_that_it_tested(tmp_path):
    values, labels = synthetic(per_class=12, n_genes=30)
    table = labels.to_frame().assign(split=["train", "train", "test"] * 8)
    _, text, samples = dossier(tmp_path, values, table, "--split")
    assert "on 16 samples, which the labels marked for training" in text
    assert "tested once on 8 samples" in text
    assert not re.search("each fold|same folds|whole cohort", text)
    found = cli("predict", tmp_path / "out/validated_rules.json", tmp_path / "matrix.tsv").table
    tested = samples.set_index("sample").query("status != 'training'")
    leading = found.loc[tested.index, ["p_A", "p_B"]].astype(float).max(axis=1)
    assert leading.tolist() == pytest.approx(tested["probability"].tolist(), abs=1e-4)
