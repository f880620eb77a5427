import json
import shutil

import numpy as np
import pandas as pd
import pytest

from benchmarks.cohorts import load
from generules.learn import DecisionTrunk
from generules.rules import RuleSet
from tests.support import cli, shared, synthetic, write_cohort


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_train_prints_markers_and_accuracy_and_repeats_exactly(tmp_path):
    cohort = write_cohort(tmp_path, *synthetic("AB"))
    first = cli("train", *cohort, "--out", tmp_path / "1/m", "--jobs", 1)
    cli("train", *cohort, "--out", tmp_path / "2/m", "--jobs", 2)
    assert "First-line markers" in first.out
    assert "Balanced accuracy" in first.out
    assert "Transform: none, because" in first.err
    assert contents(tmp_path / "1/m") == contents(tmp_path / "2/m")

    cli("train", *cohort, "--out", tmp_path / "2/m", "--no-validate")
    without = contents(tmp_path / "1/m")
    del without["validation.json"]
    assert contents(tmp_path / "2/m") == without


def test_shared_files_hold_no_sample(model):
    values, _ = synthetic("ABC")
    for name in ("rules.json", "validation.json", "damc.json"):
        assert "patient-" not in (model / name).read_text()
    text = (model / "rules.json").read_text()
    assert (
        np.mean(
            [f" {value}" in text for value in values[RuleSet.load(model).genes].to_numpy().ravel()]
        )
        < 0.05
    )


def test_predict_agrees_across_forms(model, unseen, unseen_file, tmp_path):
    folder, alone = (
        cli("predict", path, unseen_file).table for path in (model, model / "rules.json")
    )
    assert list(folder.columns[:6]) == ["status", "call", "probability", "trunk", "damc", "reasons"]
    assert folder["call"].tolist() == folder["damc"].tolist() == unseen[1].tolist()
    pd.testing.assert_frame_equal(folder.assign(damc=""), alone)
    in_python = RuleSet.load(model).classify(unseen[0])
    assert folder["p_A"].map(float).tolist() == in_python["p_A"].tolist()
    cli("predict", model, unseen_file, "--json", "--out", tmp_path / "out.json")
    found = json.loads((tmp_path / "out.json").read_text())["results"]
    assert [result["probabilities"]["A"] for result in found] == in_python["p_A"].tolist()


def test_a_rejected_row_shows_no_class(model, unseen, tmp_path):
    row = cli("predict", model, write_cohort(tmp_path, 2 ** unseen[0], unseen[1])[0]).table.iloc[0]
    assert row.tolist()[:5] == ["rejected", "", "", "", ""]
    assert row["reasons"].startswith("wrong_scale: ")


def test_names_that_begin_like_formulas_stay_text(model, unseen, tmp_path):
    values = unseen[0][:3].set_axis(["=1+1", "@SUM(A1)", "-2+3"])
    names = cli("predict", model, write_cohort(tmp_path, values, unseen[1])[0]).table.index
    assert names.tolist() == ["'=1+1", "'@SUM(A1)", "'-2+3"]


def test_bad_input_leaves_the_model_whole(model, tmp_path):
    matrix, _, labels = write_cohort(tmp_path, *synthetic("AB"))
    out = shutil.copytree(model, tmp_path / "model")
    (tmp_path / "word.tsv").write_text(matrix.read_text() + "X" + "\t1" * 39 + "\toops\n")
    for arguments, message in [
        ([tmp_path / "absent.tsv", "--labels", labels], "absent.tsv: No such file"),
        ([tmp_path / "word.tsv", "--labels", labels], "'oops' is not a number"),
        ([matrix, "--labels", labels, "--classes", "A"], "only one class"),
        ([matrix, "--labels", labels, "--label-column", "stage"], "no column 'stage'"),
        ([matrix, "--labels", tmp_path], "Is a directory"),
    ]:
        assert message in cli("train", *arguments, "--out", out, expect=2).err
    assert contents(out) == contents(model)
    assert "not a folder" in cli("train", matrix, "--labels", labels, "--out", matrix, expect=2).err
    assert "one of the inputs" in cli("predict", model, matrix, "--out", matrix, expect=2).err


def test_a_failed_write_changes_nothing(model, tmp_path):
    (tmp_path / "a.mjs").write_text("old")
    (tmp_path / "a.d.mts").mkdir()
    command = "export", model, "--to=javascript", "--out", tmp_path / "a.mjs"
    assert "not a file" in cli(*command, expect=2).err
    assert (tmp_path / "a.mjs").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.d.mts", "a.mjs"]


def test_a_cohort_without_signal_says_so_and_makes_no_calls(tmp_path):
    cohort = write_cohort(tmp_path, *synthetic("AB", per_class=40, n_genes=500, shift=0))
    assert "No signal" in cli("train", *cohort, "--out", tmp_path / "m", "--no-validate").out
    assert "called" not in set(cli("predict", tmp_path / "m", cohort[0]).table["status"])


def test_the_trunk_as_primary_makes_the_calls(tmp_path):
    cohort = write_cohort(tmp_path, *synthetic("AB"))
    cli("train", *cohort, "--out", tmp_path / "m", "--no-validate", "--primary", "trunk")
    called = cli("predict", tmp_path / "m", cohort[0]).table.query("status == 'called'")
    assert len(called) > 20
    assert called["call"].equals(called["trunk"])


def test_a_panel_limits_every_gene_of_the_model(tmp_path):
    panel = [f"GENE{g}" for g in range(2, 30)]
    (tmp_path / "panel").write_text("\n".join(panel))
    cli(
        "train",
        *write_cohort(tmp_path, *synthetic("AB")),
        "--out",
        tmp_path / "m",
        "--no-validate",
        "--panel",
        tmp_path / "panel",
    )
    damc = json.loads((tmp_path / "m/damc.json").read_text())
    assert {*RuleSet.load(tmp_path / "m").genes, *damc["genes"]} <= set(panel)


@pytest.mark.parametrize(
    ("flags", "samples"),
    [
        ([], 40),
        (["--leave-one-out", "--method", "damc"], 40),
        (["--split", "--method", "forest"], 10),
        (["--split", "--method", "frf-fs"], 10),
        (["--split", "--method", "trunk", "--procedure", "original"], 10),
    ],
)
def test_validate(tmp_path, flags, samples):
    values, labels = synthetic("AB")
    labels = labels.to_frame().assign(split=["train", "train", "train", "test"] * 10)
    metrics = json.loads(
        cli("validate", *write_cohort(tmp_path, values, labels), "--json", *flags).out
    )
    assert metrics["samples"] == samples
    assert metrics["accuracy"] == metrics["balanced_accuracy"] == 1
    assert next(iter(metrics["gene_selection"])) in {f"GENE{g}" for g in range(8)}


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        ("validate COHORT --model MODEL --seed=1", "--seed"),
        ("validate COHORT --name=x", "--name"),
        ("validate COHORT --procedure=original", "--procedure"),
        ("validate COHORT --model MODEL --procedure=original", "--procedure"),
        ("validate COHORT --method=frf-fs --procedure=original", "--procedure"),
        ("validate COHORT --method=frf-fs --include=GENE1", "--include"),
        ("validate COHORT --method=trunk --procedure=original --decline=A", "--decline"),
        ("train COHORT --out OUT --no-validate --scheduler=x", "--scheduler"),
        ("train COHORT --out OUT --portable --transform=log2", "--transform"),
        ("panel COHORT --out OUT --sizes=12 --no-validate", "--no-validate"),
        ("bridge MODEL COHORT --out OUT --classes=A,B", "--classes"),
        ("bridge MODEL COHORT --out OUT --scheduler=x", "--scheduler"),
        ("export MODEL --to=onnx --out OUT --table=genes", "--table"),
    ],
)
def test_an_option_that_would_change_nothing_is_an_error(model, unseen, tmp_path, command, flag):
    paths = {"COHORT": write_cohort(tmp_path, *unseen), "MODEL": [model], "OUT": [tmp_path / "out"]}
    arguments = [part for word in command.split() for part in paths.get(word, [word])]
    assert f"leave out {flag}." in cli(*arguments, expect=2).err
    assert not (tmp_path / "out").exists()


def test_a_commands_help_lists_only_what_it_takes():
    assert "--max-genes" in cli("panel", "--help").out
    assert "--max-genes" not in cli("bridge", "--help").out


def test_a_frozen_models_accuracy_leaves_out_rejected_samples(model, unseen, tmp_path):
    values = unseen[0].copy()
    values.iloc[0, 0:4] += 500
    metrics = json.loads(
        cli("validate", *write_cohort(tmp_path, values, unseen[1]), "--model", model, "--json").out
    )
    assert (metrics["accuracy"], metrics["rejected"], metrics["called"]["count"]) == (1, 1, 8)


@pytest.mark.parametrize(("name", "wanted"), [("leukemia", 30), ("srbct", 18)])
def test_the_studies_own_splits(tmp_path, name, wanted):
    genes = shared(f"cohorts/{name}/genes.tsv")
    values, labels = load(name)
    train = labels["split"] == "train"
    cli(
        "train",
        *write_cohort(tmp_path, values[train], labels["label"][train]),
        "--genes",
        genes,
        "--out",
        tmp_path / "m",
        "--no-validate",
    )
    found = RuleSet.load(tmp_path / "m").classify(values[~train]).query("status != 'rejected'")
    leading = found.filter(like="p_").idxmax(axis=1).str.removeprefix("p_")
    assert (leading == labels["label"][leading.index]).sum() >= wanted
    assert (tmp_path / "m/rules.json").stat().st_size < 300_000


def test_golubs_cohort_gives_the_same_results_in_each_format(tmp_path):
    folder = shared("files")
    gct = folder / "genepattern/all_aml_train.gct"
    cli("train", gct, "--labels", gct.with_suffix(".cls"), "--out", tmp_path, "--no-validate")
    found = []
    for path in (gct, gct.with_suffix(".res"), folder / "tables/data_set_ALL_AML_train.xlsx"):
        results = json.loads(cli("predict", tmp_path, path, "--json", "--explain").out)["results"]
        found.append({str(r["explanation"]["genes"]): r["probabilities"] for r in results})
    same_values = set(found[0]).intersection(*found[1:])
    assert found[0] == found[1]
    assert len(same_values) >= 5  # The workbook rounds some values differently.
    assert all(found[0][key] == found[1][key] == found[2][key] for key in same_values)


@pytest.mark.parametrize("method", ["damc", "forest"])
def test_an_option_that_a_method_does_not_use_is_an_error(tmp_path, method):
    command = "validate", *write_cohort(tmp_path, *synthetic()), "--repeats=1", "--method", method
    cli(*command)
    assert (
        "--max-genes, --primary" in cli(*command, "--max-genes=3", "--primary=trunk", expect=2).err
    )


def test_the_papers_forest_reads_only_the_wrappers_genes(tmp_path):
    options = "--method=frf-fs", "--max-genes=1", "--repeats=1", "--json"
    metrics = json.loads(cli("validate", *write_cohort(tmp_path, *synthetic()), *options).out)
    assert metrics["method"] == "frf-fs"
    assert sum(metrics["gene_selection"].values()) == pytest.approx(1)


def test_the_authors_trunk_is_validated_on_untransformed_values(tmp_path):
    logged, labels = synthetic(shift=1.2, per_class=12)
    values = (2**logged).round(3)
    options = "--method=trunk", "--procedure=original", "--leave-one-out", "--json"
    metrics = json.loads(cli("validate", *write_cohort(tmp_path, values, labels), *options).out)
    trunks = [
        DecisionTrunk(procedure="original").fit(values.drop(s), labels.drop(s))
        for s in values.index
    ]
    led = [t.predict(values.loc[[s]])[0] for t, s in zip(trunks, values.index, strict=True)]
    assert metrics["accuracy"] == pytest.approx((labels == led).mean(), abs=1e-3)
    assert set(metrics["gene_selection"]) == {gene for trunk in trunks for gene in trunk.genes_}
