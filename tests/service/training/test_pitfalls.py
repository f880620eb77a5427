"""Training and validation take nothing that would flatter a model."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.cohorts import BENCHMARK, LARGE, load
from generules.learn import training
from generules.learn.cohort.patients import replicates
from generules.learn.cohort.quality import confounded
from generules.rules import RuleSet
from tests.support import cli, gene_of, rule_file, shared, synthetic, write_cohort


def train(folder, values, labels, *options, expect=0):
    cohort = write_cohort(folder, values, labels)
    return cli("train", *cohort, "--out", folder / "m", "--no-validate", *options, expect=expect)


def test_copies_of_a_sample_do_not_flatter_validation(tmp_path):
    values, labels = (
        pd.concat([part.add_suffix(copy, axis=0) for copy in "abc"]) for part in synthetic(shift=0)
    )
    found = cli("validate", *write_cohort(tmp_path, values, labels), "--method=damc", "--json")
    assert "patient-0-000a and patient-0-000b and patient-0-000c;" in found.err
    assert json.loads(found.out)["balanced_accuracy"] < 0.7


def test_logged_and_unlogged_samples_do_not_train_together(tmp_path):
    values, labels = synthetic()
    values.iloc[:3] = 2 ** values.iloc[:3]
    assert "3 do not ('patient-0-000'" in train(tmp_path, values, labels, expect=2).err
    assert (
        "37 samples look logged"
        in train(tmp_path, values, labels, "--transform=log2", expect=2).err
    )
    assert "look logged" not in train(tmp_path, values, labels, "--portable").err


def test_unknown_is_a_class_only_on_request(tmp_path):
    values, labels = synthetic()
    labels.iloc[[0, 1, 2, 20, 21]] = ["unknown"] * 3 + ["[Not Evaluated]"] * 2
    said = train(tmp_path, values, labels).err
    assert "left out as unlabelled" in said
    assert "(17 A, 18 B)" in said
    assert "3 unknown)" in train(tmp_path, values, labels, "--classes=A,B,unknown").err


def test_a_column_that_repeats_the_label_is_left_out(tmp_path):
    values, labels = synthetic()
    values = values.assign(status=np.where(labels == "A", 1.0, 0), flat=3)
    values.iloc[:2, -2] = 0, np.nan  # a slip, and a gap
    assert "one value in each class: 'status'." in train(tmp_path, values, labels).err
    assert "status" not in RuleSet.load(tmp_path / "m").genes


@pytest.mark.parametrize("turned", [False, True])
def test_statistics_are_not_samples(model, unseen, tmp_path, turned):
    table = unseen[0].T.assign(baseMean=unseen[0].mean(), SD=1.5, padj=0.01)
    (table.T if turned else table).to_csv(tmp_path / "s.csv")
    found = cli("predict", model, tmp_path / "s.csv")
    assert list(found.table.index) == list(unseen[0].index)
    assert all(name in found.err.partition("left out: ")[2] for name in ("baseMean", "SD", "padj"))


def test_a_gene_that_is_zero_in_every_sample_is_named(model, unseen, tmp_path):
    unseen[0].assign(GENE0=0).to_csv(tmp_path / "s.csv")
    assert "every sample has 0 for 'GENE0'" in cli("predict", model, tmp_path / "s.csv").err


def test_scoring_a_frozen_model_explains_itself(model, unseen, tmp_path):
    command = "validate", *write_cohort(tmp_path, 2 ** unseen[0], unseen[1]), "--model", model
    found = cli(*command)
    assert "9 samples are rejected as wrong_scale" in found.err
    assert "0 of 9 (0% to" in found.out
    metrics = json.loads(cli(*command, "--json").out)
    assert [metrics["balanced_accuracy"], metrics["classes"]["A"]["sensitivity"]] == [None, None]
    assert "--portable" in cli(*command, "--portable", expect=2).err
    assert "--folds" in cli(*command, "--folds=3", expect=2).err


def test_what_is_left_in_an_output_folder_is_named(model, unseen_file, tmp_path):
    assert "does not list" not in cli("report", model, unseen_file, "--out", tmp_path).err
    (tmp_path / "earlier.pdf").touch()
    assert "list, named 'earlier'." in cli("report", model, unseen_file, "--out", tmp_path).err


def test_predict_goes_by_its_files_endings(model, unseen_file, tmp_path):
    cli("predict", model, unseen_file, "--out", tmp_path / "calls.json")
    assert len(json.loads((tmp_path / "calls.json").read_text())["results"]) == 9
    assert "expected a model here" in cli("predict", unseen_file, model, expect=2).err


def pages_of(model, samples, folder):
    """All that a reader may be shown of a model's results."""
    said = cli("predict", model, samples).err
    cli("report", model, samples, "--out", folder / "out", "--fhir")
    cli("review", model, "--out", folder / "out/review.html")
    return [said, *(path.read_text() for path in (folder / "out").iterdir())]


@pytest.mark.parametrize("heading", ["batch", "Study ID", "scan_batch", "SeqRun"])
def test_a_batch_that_gives_the_class_away_is_on_every_page(tmp_path, heading):
    values, labels = synthetic()
    runs = np.repeat(["run1", "run2", "run3", "run4"], 10)
    table = labels.to_frame().assign(**{heading: runs})
    assert "cannot be told apart" in train(tmp_path, values, table, expect=2).err
    assert not (tmp_path / "m").exists()
    train(tmp_path, values, table, "--accept-confounding")
    samples = write_cohort(tmp_path, values[:2], labels)[0]
    pages = pages_of(tmp_path / "m", samples, tmp_path)
    assert len(pages) == 8
    assert all("cannot be told apart" in page for page in pages)
    assert "run1" not in (tmp_path / "m/rules.json").read_text()


def test_a_file_for_each_class_is_a_batch(tmp_path):
    values, labels = synthetic()
    first, second = (
        write_cohort(tmp_path / c, values[labels == c], labels[labels == c]) for c in "AB"
    )
    said = cli("train", *first, *second, "--out", tmp_path / "m", "--no-validate", expect=2).err
    assert "file and class are confounded" in said


@pytest.mark.parametrize(
    ("batches", "patients", "classes"),
    [
        ("xyxyxy" * 3, None, []),
        ("xxxxxx" * 3, None, []),
        (range(18), None, []),
        (np.arange(18) // 2, np.arange(18) // 2, []),
        ("xxxxxx" + "yzyzyz" * 2, None, [0]),
        ([None] * 6 + list("yzyzyz" * 2), None, []),
        ("x" * 6 + "y" * 6 + "z" * 6, None, [0, 1, 2]),
    ],
)
def test_only_batches_that_give_a_class_away_count(batches, patients, classes):
    patients = np.arange(18) if patients is None else patients
    assert confounded(list(batches), np.repeat([0, 1, 2], 6), patients) == classes


@pytest.mark.parametrize("version", [1, 2])
def test_no_signal_in_the_outer_folds_is_on_every_page(model, unseen, tmp_path, version):
    folder = shutil.copytree(model, tmp_path / "m")
    samples = write_cohort(tmp_path, unseen[0][:2], unseen[1])[0]
    assert not any("No signal" in page for page in pages_of(folder, samples, tmp_path))
    metrics = json.loads((folder / "validation.json").read_text())
    metrics |= {"format_version": version, "balanced_accuracy": 0.4, "signal": False}
    if version == 1:
        del metrics["signal"]
    (folder / "validation.json").write_text(json.dumps(metrics))
    assert all("No signal" in page for page in pages_of(folder, samples, tmp_path))


def test_without_a_signal_in_validation_the_model_makes_no_calls(
    tmp_path, monkeypatch, unseen_file
):
    def shuffled(*arguments):
        fold = rules_on_fold(*arguments)
        truth = np.random.default_rng(0).permutation(fold.predictions.truth)
        return replace(fold, predictions=replace(fold.predictions, truth=truth))

    rules_on_fold = training._rules_on_fold
    monkeypatch.setattr(training, "_rules_on_fold", shuffled)  # The inner folds still find one.
    cli("train", *write_cohort(tmp_path, *synthetic("ABC")), "--out", tmp_path / "m")
    metrics = json.loads((tmp_path / "m/validation.json").read_text())
    assert (metrics["signal"], metrics["called"]["count"]) == (False, 0)
    found = cli("predict", tmp_path / "m/rules.json", unseen_file).table
    assert set(found["status"]) == {"indeterminate"}
    assert found["warnings"].str.startswith("no_signal").all()
    assert not found["warnings"].str.contains("edited").any()


@pytest.mark.parametrize(
    ("matrix", "labels", "said", "trained_on"),
    [
        ("training/failed_libraries.tsv", "labels.tsv", ["'T03'", "'T20'"], 28),
        ("training/label_among_genes.tsv", "labels.tsv", ["'er_score'"], 30),
        ("train.tsv", "training/placeholder_labels.tsv", ["left out as unlabelled"], 22),
    ],
)
def test_what_would_flatter_is_named_and_left_out(tmp_path, matrix, labels, said, trained_on):
    cases = shared("cases")
    found = cli(
        "train", cases / matrix, "--labels", cases / labels, "--out", tmp_path, "--no-validate"
    )
    rules = RuleSet.load(tmp_path)
    assert [text for text in said if text not in found.err] == []
    assert (len(rules.classes), sum(rules.document["about"]["training_samples"].values())) == (
        2,
        trained_on,
    )
    assert "er_score" not in rules.genes


def test_meaningless_labels_on_replicates_score_at_chance():
    folder = shared("cases/training")
    files = folder / "replicates.tsv", "--labels", folder / "replicates_labels.tsv"
    metrics = json.loads(cli("validate", *files, "--json").out)
    assert "by patient" in metrics["design"]
    assert not metrics["signal"]
    assert metrics["balanced_accuracy"] < 0.65


def test_a_tcga_barcode_shows_the_patient(tmp_path):
    values, labels = synthetic()
    names = [f"TCGA-A1-{k // 2:04}-0{1 + 5 * (k % 2)}A" for k in range(40)]
    said = train(tmp_path, values.set_axis(names), labels.set_axis(names)).err
    assert "stay in one fold: TCGA-A1-0000-01A and TCGA-A1-0000-06A;" in said


def test_a_small_class_on_a_panel_of_markers_is_not_one_patient():
    values, labels = synthetic("ABCDEF", per_class=3, n_genes=24, shift=5)
    assert replicates(values.to_numpy(), pd.factorize(labels)[0]) == []


@pytest.mark.parametrize("name", BENCHMARK + LARGE)
def test_distinct_patients_of_the_real_cohorts_are_not_joined(name):
    shared(f"cohorts/{name}")
    values, labels = load(name)
    groups = replicates(values.to_numpy(), pd.factorize(labels["label"])[0])
    joined = {frozenset(values.index[rows]) for rows in groups}
    assert joined == {
        "srbct": {frozenset(["TEST-21", "EWS-T13"]), frozenset(["EWS-C6", "EWS-C9"])},
        "carcinoma_sites": {frozenset(["s113", "s160"])},
    }.get(name, set())


def test_a_frozen_model_is_not_scored_on_samples_that_it_has_seen(model, unseen, tmp_path):
    values, labels = (pd.concat(parts) for parts in zip(synthetic("ABC"), unseen, strict=True))
    cohort = write_cohort(
        tmp_path, values.round(2).add_prefix("new-", axis=0), labels.add_prefix("new-")
    )
    found = cli("validate", *cohort, "--model", model / "rules.json")
    assert "scored on 9 samples" in found.out
    assert "trained or bridged on them: 60." in found.out
    assert "9 of 9 (66% to" in found.out
    alone = shutil.copy(model / "rules.json", tmp_path / "alone.json")
    assert "Leave them out yourself" in cli("validate", *cohort, "--model", alone).err

    few = write_cohort(tmp_path / "few", *synthetic("ABC", per_class=5, seed=2))
    cli("bridge", model, *few, "--out", tmp_path / "bridged")
    assert "on all 15" in cli("validate", *few, "--model", tmp_path / "bridged", expect=2).err
    assert "on them: 60." in cli("validate", *cohort, "--model", tmp_path / "bridged").out


def test_rules_json_gives_back_no_patients_value(tmp_path):
    """Two cohorts that differ only within a class of three have the same summaries of it."""
    values, labels = (part[:23] for part in synthetic())
    summaries = []
    for spread in ([-0.9, 0, 0.9], [-0.52, -0.52, 1.04]):
        values.iloc[20:, 4] = 14 + np.array(spread)
        train(tmp_path, values, labels)
        summaries.append(gene_of(rule_file(tmp_path / "m"), "GENE4")["by_class"])
    assert summaries[0] == summaries[1]
    assert (tmp_path / "m/damc.json").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("method", ["rules", "forest", "frf-fs", "trunk", "damc"])
def test_noise_scores_at_chance(tmp_path, method):
    scores = []
    for seed in range(4):
        cohort = write_cohort(tmp_path, *synthetic(n_genes=1000, shift=0, seed=seed))
        options = "--method", method, "--folds=4", "--repeats=1", "--json"
        scores.append(json.loads(cli("validate", *cohort, *options).out))
    assert np.mean([metrics["balanced_accuracy"] for metrics in scores]) < 0.62
    if method in ("rules", "trunk"):
        assert np.mean([metrics["called"]["value"] for metrics in scores]) < 0.1
