"""The patient is the unit of every figure."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from generules.learn import FuzzyRuleClassifier, train
from tests.support import cli, rule_file, synthetic, write_cohort


def validated(folder, values, table, *options):
    return json.loads(cli("validate", *write_cohort(folder, values, table), *options, "--json").out)


def with_ids(labels, ids, **columns):
    return labels.to_frame().assign(patient=ids, **columns)


def serial(n, first=1):
    return [f"P{k}" for k in range(first, first + n)]


@pytest.mark.parametrize(
    ("columns", "patients"),
    [
        ({"case": serial(24, 100), "patient": serial(12) * 2}, 12),
        ({"MRN": serial(12) * 2}, 12),
        ({"MRN": [f"{k:0{width}}" for width in (1, 8) for k in range(12)]}, 12),
        ({"Medical record number": serial(12) * 2}, 12),
        ({"Patient's name": serial(12) * 2}, 12),
        ({"specimen_id": serial(12) * 2}, 12),
        ({"patient": ["P1", "p1"] + [""] * 22, "donor": ["", "D1", "D1"] + [""] * 21}, 22),
        ({"case": range(24), "patient_no": range(1, 25)}, 24),
        ({"case": ["yes", "no"] * 12, "patient": serial(12) * 2}, 12),
        ({"patient": serial(12) + ["unknown", "-"] * 6}, 24),
    ],
)
def test_every_column_that_names_patients_is_used(tmp_path, columns, patients):
    values, labels = synthetic(per_class=12, n_genes=30)
    table = labels.to_frame().assign(**columns)
    options = "--method=damc", "--folds=2", "--repeats=1"
    assert validated(tmp_path, values, table, *options)["patients"] == patients


def test_copies_narrow_no_interval(model, tmp_path):
    values, labels = synthetic("ABC", per_class=8, seed=3, shift=1.2)
    table = with_ids(labels, serial(24))
    copies = (pd.concat([part.add_suffix(k, axis=0) for k in "wxyz"]) for part in (values, table))
    once, often = (
        cli("validate", *write_cohort(tmp_path, *cohort), "--model", model).out.splitlines()
        for cohort in ((values, table), copies)
    )
    assert "96 samples of 24 patients" in " ".join(often)
    for figure in ("Accuracy", "Balanced accuracy", "AUC", "Calibration error", "Called"):
        first, second = (
            next(x for x in out if x.strip().startswith(figure)) for out in (once, often)
        )
        assert first.partition("(")[2] == second.partition("(")[2] != ""


def test_a_few_patients_are_no_signal_however_many_samples_they_give(tmp_path):
    """Six patients can all be right by luck, on the inner folds as on the outer ones."""
    values, labels = synthetic(per_class=12, n_genes=30)
    patients = np.repeat(serial(6), 4)
    assert FuzzyRuleClassifier().fit(values, labels).min_probability_ < 1
    assert FuzzyRuleClassifier().fit(values, labels, groups=patients).min_probability_ == 1
    metrics = validated(tmp_path, values, with_ids(labels, patients), "--method=damc")
    assert (metrics["accuracy"], metrics["signal"]) == (1, False)


@pytest.mark.parametrize(
    "heading", ["RNA_library", "flowcell", "FlowCellID", "hospital", "scan_date", "Date of scan"]
)
def test_strong_confounding_is_refused(heading):
    values, labels = synthetic(per_class=30, n_genes=30, shift=0)
    with pytest.raises(ValueError, match="confounded"):
        train(values, labels.to_frame().assign(**{heading: np.arange(60) < 25}))


def leaning(shift):
    """Four fifths of each class are in its own batch, and a batch moves ten genes."""
    values, labels = synthetic(per_class=30, n_genes=40, shift=shift)
    first = (labels == "A") ^ (np.arange(60) % 5 == 0)
    values.loc[first, values.columns[20:30]] += 3
    return values, labels.to_frame().assign(batch=np.where(first, "one", "two"))


def test_a_batch_effect_is_no_signal(tmp_path):
    values, table = leaning(shift=0)
    metrics = validated(tmp_path, values, table, "--repeats=1")
    assert metrics["balanced_accuracy"] > 0.7
    assert (metrics["signal"], metrics["batch_effect"]) == (False, True)
    assert metrics["called"]["count"] == 0
    assert train(values, table["label"], no_validate=True).rules.file.about.signal
    with pytest.warns(UserWarning, match="too weak"):
        assert not train(values, table, no_validate=True).rules.file.about.signal


def test_a_true_signal_outlasts_batches_of_any_size():
    values, table = leaning(shift=2.5)
    table = table.assign(scan_date=np.arange(60), lane=np.arange(60) % 20)
    assert train(values, table, no_validate=True).rules.file.about.signal


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """On patients P1 to P20 of the study "north". Each has a record number and a barcode."""
    folder, (values, labels) = tmp_path_factory.mktemp("ids"), synthetic(per_class=10, n_genes=40)
    table = with_ids(labels, serial(20), MRN=range(7000100, 7000120), study="north")
    values.index = table.index = [f"TCGA-AB-{k:04}-01A" for k in range(20)]
    cli("train", *write_cohort(folder, values, table), "--out", folder / "m", "--no-validate")
    return folder / "m"


def new_samples(**columns):
    values, labels = synthetic(per_class=5, n_genes=40, seed=5)
    return values, labels.to_frame().assign(**columns)


@pytest.mark.parametrize(
    ("columns", "seen", "unverified"),
    [
        ({"patient": serial(10, 50)}, 0, 0),
        ({"subject": ["p1", "P2", *serial(8, 50)]}, 2, 0),
        ({"subject": ["P1", "P2", *serial(8, 50)], "study": "north"}, 2, 0),
        ({"subject": ["P1", "P2", *serial(8, 50)], "study": "south"}, 0, 2),
        ({"patient": serial(10)}, 0, 10),  # Half of them have another class now.
        ({"patient_id": range(7000117, 7000127), "study": "south"}, 3, 0),
        ({"case": ["TCGA.AB.0003", *serial(9, 50)], "donor": ["D1", "D1", *serial(8, 70)]}, 2, 0),
        ({}, 0, 10),
    ],
)
def test_a_frozen_model_knows_its_patients(trained, tmp_path, columns, seen, unverified):
    metrics = validated(tmp_path, *new_samples(**columns), "--model", trained)
    assert (metrics["seen"], metrics["unverified"]) == (seen, unverified)
    assert metrics["samples"] == 10 - seen


def test_those_left_out_are_named_with_the_cause(trained, tmp_path):
    values, table = new_samples(patient=serial(10, 50))
    values.index = table.index = ["TCGA-AB-0003-06A", *table.index[1:]]
    cohort = write_cohort(tmp_path, values, table)
    said = cli("validate", *cohort, "--model", trained, "--out", tmp_path / "out").err
    assert "patients with their ids: 1 sample, 'TCGA-AB-0003-06A'" in said
    row = pd.read_csv(tmp_path / "out/samples.tsv", sep="\t").iloc[0]
    assert row["status"] == "left_out"
    assert "patient that the model was trained" in row["detail"]
    assert "each without its own patient" in (tmp_path / "out/validation.html").read_text()


def test_a_cohort_of_training_patients_is_refused(trained, tmp_path):
    cohort = write_cohort(tmp_path, *new_samples(patient=serial(10, 6)))
    assert "on all 10" in cli("validate", *cohort, "--model", trained, expect=2).err


def test_without_its_digests_a_model_says_that_it_cannot_know(trained, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "m", ignore=shutil.ignore_patterns("patients.*"))
    cohort = write_cohort(tmp_path, *new_samples(patient=serial(10, 6)))
    said = cli("validate", *cohort, "--model", folder, "--out", tmp_path / "out").out
    page = (tmp_path / "out/validation.html").read_text()
    assert "For 10 of the 10 samples" in " ".join(said.partition("Accuracy")[0].split())
    assert "it is not known whether" in page.partition('class="answer"')[0]
    assert "each without its own patient" not in page


def test_a_bridge_remembers_its_own_patients_and_its_parents(trained, tmp_path):
    values, labels = synthetic(per_class=4, n_genes=40, seed=8)
    cohort = write_cohort(tmp_path, values, with_ids(labels, serial(8, 30)))
    cli("bridge", trained, *cohort, "--out", tmp_path / "b")
    further = new_samples(patient=["P1", "P30", *serial(8, 50)])
    metrics = validated(tmp_path, *further, "--model", tmp_path / "b")
    assert (metrics["seen"], metrics["unverified"]) == (2, 0)


def test_ids_are_kept_only_as_salted_digests_in_a_private_file(trained, tmp_path):
    assert (trained / "patients.json").stat().st_mode & 0o777 == 0o600
    for file in trained.iterdir():
        assert not any(word in file.read_text().lower() for word in ('"p1"', "7000100", "tcga"))
    values, table = new_samples(patient=serial(10))
    with pytest.warns(UserWarning, match="Fewer than 10"):
        train(values, table, no_validate=True).save(tmp_path / "m")
    ours, theirs = (
        json.loads((folder / "patients.json").read_text())["cohorts"][0]
        for folder in (trained, tmp_path / "m")
    )
    assert len(theirs["digests"]) == 30
    assert set(ours["digests"]).isdisjoint(theirs["digests"])
    assert ours["salt"] not in json.dumps(rule_file(trained))
