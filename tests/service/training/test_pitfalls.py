"""Cohorts and commands that would mislead if nothing were said."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from generules.learn.data.pitfalls import confounded
from tests.support import cli, synthetic, write_cohort


def train(folder, values, labels, *options, expect=0):
    cohort = write_cohort(folder, values, labels)
    return cli("train", *cohort, "--out", folder / "m", "--no-validate", *options, expect=expect)


def test_copies_of_a_sample_do_not_flatter_validation(tmp_path):
    values, labels = (
        pd.concat([part.add_suffix(copy, axis=0) for copy in "abc"]) for part in synthetic(shift=0)
    )
    found = cli("validate", *write_cohort(tmp_path, values, labels), "--method=damc", "--json")
    assert "120 samples have the same values as another" in found.err
    assert json.loads(found.out)["balanced_accuracy"] < 0.7


def test_logged_and_unlogged_samples_do_not_train_together(tmp_path):
    values, labels = synthetic()
    values.iloc[:3] = 2 ** values.iloc[:3]
    assert "3 do not ('patient-0-000'" in train(tmp_path, values, labels, expect=2).err
    assert "37 samples look logged" in train(tmp_path, values, labels, "--transform=log2").err
    assert "look logged" not in train(tmp_path, values, labels, "--portable").err


def test_unknown_is_a_class_only_on_request(tmp_path):
    values, labels = synthetic()
    labels.iloc[[0, 1, 2, 20, 21]] = ["unknown"] * 3 + ["[Not Evaluated]"] * 2
    said = train(tmp_path, values, labels).err
    assert "left out as unlabelled" in said
    assert "(17 A, 18 B)" in said
    assert "3 unknown)" in train(tmp_path, values, labels, "--classes=A,B,unknown").err


def test_a_column_that_repeats_the_label_is_named(tmp_path):
    values, labels = synthetic()
    values = values.assign(status=np.where(labels == "A", 1, 0), flat=3)
    assert "Warning: 'status' has one value in each class" in train(tmp_path, values, labels).err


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
    assert "9 samples are rejected as wrong_scale" in cli(*command).err
    refused = cli(*command, "--portable", "--folds=3", expect=2)
    assert "leave out --folds, --portable." in refused.err


def test_what_is_left_in_an_output_folder_is_named(model, unseen_file, tmp_path):
    assert "does not list" not in cli("report", model, unseen_file, "--out", tmp_path).err
    (tmp_path / "earlier.pdf").touch()
    assert "list, named 'earlier'." in cli("report", model, unseen_file, "--out", tmp_path).err
    (tmp_path / "m").mkdir()
    (tmp_path / "m/rules.json.sig").touch()
    assert "Sign it again" in train(tmp_path, *synthetic()).err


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
    assert (
        "cannot be told apart"
        in train(tmp_path, values, labels.to_frame().assign(**{heading: runs})).err
    )
    samples = write_cohort(tmp_path, values[:2], labels)[0]
    pages = pages_of(tmp_path / "m", samples, tmp_path)
    assert len(pages) == 7
    assert all("cannot be told apart" in page for page in pages)
    assert "run1" not in (tmp_path / "m/rules.json").read_text()


def test_a_file_for_each_class_is_a_batch(tmp_path):
    values, labels = synthetic()
    first, second = (
        write_cohort(tmp_path / c, values[labels == c], labels[labels == c]) for c in "AB"
    )
    said = cli("train", *first, *second, "--out", tmp_path / "m", "--no-validate").err
    assert "file and class were confounded" in said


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
    assert confounded(list(batches), np.repeat([0, 1, 2], 6), patients) == classes


@pytest.mark.parametrize("version", [1, 2])
def test_no_signal_in_the_outer_folds_is_on_every_page(model, unseen, tmp_path, version):
    folder = shutil.copytree(model, tmp_path / "m")
    samples = write_cohort(tmp_path, unseen[0][:2], unseen[1])[0]
    assert not any("No signal" in page for page in pages_of(folder, samples, tmp_path))
    figures = json.loads((folder / "validation.json").read_text())
    figures |= {"format_version": version, "balanced_accuracy": 0.4, "signal": False}
    if version == 1:
        del figures["signal"]
    (folder / "validation.json").write_text(json.dumps(figures))
    assert all("No signal" in page for page in pages_of(folder, samples, tmp_path))


def test_validation_records_that_noise_has_no_signal(tmp_path):
    cli("train", *write_cohort(tmp_path, *synthetic(shift=0)), "--out", tmp_path / "m")
    assert json.loads((tmp_path / "m/validation.json").read_text())["signal"] is False
