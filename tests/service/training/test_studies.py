"""One model from several studies, and validation that leaves out each in turn."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

from generules.learn import train
from generules.learn.cohort.splits import kept_together
from generules.rules import RuleSet
from tests.support import HOUSEKEEPERS, ROOT, cli, rule_file, rule_genes, synthetic, write_cohort

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

NEW, TRUTH = synthetic(seed=9)
SHIFTS = np.random.default_rng(5).normal(0, 2, 150)


def as_ratios(values):
    return (values - values.mean()) / 3


def as_counts(values):
    return (2 ** (values + SHIFTS / 2) * 30).round().assign(library_size=5e6)


def joined(*studies):
    labels = [y.to_frame().assign(study=f"S{k + 1}") for k, (_, y) in enumerate(studies)]
    return pd.concat([values for values, _ in studies]), pd.concat(labels)


def study(seed, convert=lambda values: values, **options):
    values, labels = synthetic(seed=seed, **{"per_class": 12} | options)
    return convert(values), labels


def as_files(folder, *studies):
    return [arg for k, each in enumerate(studies) for arg in write_cohort(folder / str(k), *each)]


def share_right(rules, samples):
    return (rules.classify(samples)["call"] == TRUTH).mean()


def report_of(model, folder):
    cli("report", model, write_cohort(folder, NEW[:1], TRUTH[:1])[0], "--out", folder / "reports")
    return (folder / "reports" / f"{NEW.index[0]}.html").read_text()


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    files = as_files(folder, study(1), study(2, as_ratios), study(3, as_counts))
    return folder / "model", cli("train", *files, "--out", folder / "model"), files


def test_a_model_of_three_platforms_is_for_the_first(three):
    model, outcome, _ = three
    rules = RuleSet.load(model)
    assert share_right(rules, NEW) >= 0.9
    assert set(rules.classify(as_ratios(NEW))["status"]) == {"rejected"}
    assert rules.file.about.training_samples == {"A": 36, "B": 36}
    assert rules.file.checks.max_negative < 1  # The second study's log ratios say nothing of it.
    assert "is for the platform of the first, “file 1”" in outcome.out


def test_each_study_is_left_out_and_bridged_to(three, tmp_path):
    model, outcome, _ = three
    text = (model / "validation.json").read_text()
    metrics = json.loads(text)
    rows = [(s["study"], s["bridging_samples"], s["samples"]) for s in metrics["studies"]]
    assert rows == [(f"file {k}", 10, 14) for k in (1, 2, 3)]
    assert all(s["rejected"] <= 1 and s["balanced_accuracy"] > 0.9 for s in metrics["studies"])
    assert metrics["samples"] == 72 and metrics["called"]["value"] > 0.9
    assert "matrix" not in text + (model / "rules.json").read_text()
    assert re.search(r"file 3 +10 +14 +0 ", outcome.out)
    cli("review", model, "--out", tmp_path / "review.html")
    assert '<th scope="row">file 3</th>' in (tmp_path / "review.html").read_text()


def test_a_report_quotes_the_first_platform_alone(three, tmp_path):
    quoted = re.search(r"on its own platform, calls of A.* of (\d+)", report_of(three[0], tmp_path))
    assert int(quoted[1]) <= 12


def test_other_methods_and_the_dossier_have_a_row_for_each_study(three, tmp_path):
    quick = *three[2], "--folds", 2, "--repeats", 1
    studies = json.loads(cli("validate", *quick, "--method", "damc", "--json").out)["studies"]
    assert [s["balanced_accuracy"] > 0.8 for s in studies] == [True] * 3
    cli("validate", *quick, "--portable", "--out", tmp_path)
    assert '<td data-label="Bridged on">none</td>' in (tmp_path / "validation.html").read_text()


def test_a_column_of_studies_gives_the_rules_that_files_do(three):
    values, labels = joined(study(1), study(2, as_ratios), study(3, as_counts))
    document = train(values, labels, no_validate=True).rules.document
    assert document["fuzzy_rules"] == rule_file(three[0])["fuzzy_rules"]
    assert document["about"]["studies"] == ["S1", "S2", "S3"]


def test_the_users_order_chooses_the_platform_and_absent_genes_are_dropped():
    values, labels = joined(study(3, as_counts), study(1, lambda v: v.iloc[:, :70]))
    rules = train(values, labels.replace({"S1": "Z"}), no_validate=True).rules
    assert rules.file.input.transform == "log2-cpm"
    assert set(rules.genes) <= set(NEW.columns[:70])
    assert share_right(rules, as_counts(NEW)) >= 0.9


def test_a_chosen_transform_goes_to_the_study_that_it_suits():
    cohort = joined(study(1), study(2, lambda values: 35 - values))
    options = {"transform": "delta-ct", "housekeeping": HOUSEKEEPERS, "no_validate": True}
    rules = train(*cohort, **options).rules
    assert rules.file.input.transform == "none" and not rules.file.reference_genes
    assert share_right(rules, NEW) >= 0.9


def test_a_marker_of_one_study_gives_way_to_those_of_all():
    first, second = study(1, per_class=60, shift=1.2), study(2, as_ratios, per_class=15, shift=1.2)
    first[0].loc[first[1] == "A", "GENE50"] += 4
    document = train(*joined(first, second), no_validate=True, max_genes=3).rules.document
    assert set(rule_genes(document)) <= {f"GENE{g}" for g in range(8)}


def test_small_batches_of_one_platform_stay_as_measured():
    values, labels = synthetic("ABC", per_class=12)
    batches = labels.to_frame().assign(study=np.r_[np.arange(24) % 4, np.arange(12) % 3])
    with pytest.warns(UserWarning, match="'3' has no sample of 'C'.*used as measured"):
        rules = train(values, batches, no_validate=True).rules
    whole = train(values, labels, no_validate=True).rules
    assert rules.gene_by_id["GENE0"].by_class == whole.gene_by_id["GENE0"].by_class


def test_a_study_on_another_scale_that_lacks_a_class_is_refused():
    cohort = joined(study(1, classes="ABC"), study(2, lambda values: values + SHIFTS))
    with pytest.raises(ValueError, match="'S2' has no sample of 'C', so it cannot be aligned"):
        train(*cohort)


def test_patients_belong_to_their_study_unless_long_ids_or_values_join_them(
    tmp_path,
):
    values, labels = joined(study(1), study(2, as_ratios, per_class=4), study(3))
    labels["patient"] = "P" + labels.groupby("study").cumcount().astype(str)
    quick = "--method", "damc", "--repeats", 1, "--json"
    outcome = cli("validate", *write_cohort(tmp_path, values, labels), *quick)
    assert "by patient" not in outcome.out and "nearly the same" not in outcome.err
    longer = labels.assign(patient=labels["patient"] + "-70001-X")
    assert "by patient" in cli("validate", *write_cohort(tmp_path, values, longer), *quick).out
    values.iloc[-1] = values.iloc[23] + 0.01
    outcome = cli("validate", *write_cohort(tmp_path, values, labels), *quick)
    assert "patient-1-023 and patient-3-023." in outcome.err


def test_a_portable_model_that_fails_across_studies_makes_no_calls():
    model = train(*joined(study(1), study(2, as_ratios)), portable=True)
    results = model.rules.classify(NEW)
    assert model.validation.signal and results["call"].isna().all()
    (warning,) = results["warnings"].iloc[0]
    assert warning.code == "no_signal" and "failed on the studies" in warning.message


def test_validate_says_when_a_portable_model_would_make_no_calls(tmp_path):
    files = as_files(tmp_path, study(1), study(2, as_ratios))
    said = cli("validate", *files, "--portable", "--folds", 2, "--repeats", 1).err
    assert "failed on the studies" in " ".join(said.split())


def test_a_portable_model_quotes_only_other_studies(tmp_path):
    files = as_files(tmp_path, study(1), study(2, lambda values: 2**values))
    cli("train", *files, "--portable", "--out", tmp_path / "two")
    assert "left out of training in turn, calls of A" in report_of(tmp_path / "two", tmp_path / "a")
    cli("train", *files[:3], "--portable", "--out", tmp_path / "one")
    page = report_of(tmp_path / "one", tmp_path / "b")
    assert "never tried in another laboratory" in page and "were right in" not in page


def test_studies_may_name_different_measurements_and_the_first_is_stored(tmp_path):
    files = as_files(tmp_path, study(1, lambda v: 2**v), study(2, lambda v: 2**v / 3))
    files[0] = files[0].rename(tmp_path / "tpm.tsv")
    files[3] = files[3].rename(tmp_path / "fpkm.tsv")
    cli("train", *files, "--no-validate", "--out", tmp_path / "model")
    assert rule_file(tmp_path / "model")["input"]["measurement"] == "TPM"
    assert share_right(RuleSet.load(tmp_path / "model"), 2**NEW) >= 0.9


def test_inner_folds_keep_studies_whole_if_there_are_three():
    labels, studies = np.arange(12) % 2, np.arange(12) // 4
    assert kept_together(labels, np.arange(12), studies).tolist() == studies.tolist()
    patients = np.r_[np.arange(11), 0]  # One patient joins the last study to the first.
    assert kept_together(labels, patients, studies).tolist() == patients.tolist()


def test_an_older_models_pooled_figure_is_still_shown(tmp_path):
    model = shutil.copytree(ROOT / "tests/released/format3-portable", tmp_path / "model")
    metrics = json.loads((model / "validation.json").read_text())
    metrics["leave_one_study_out"] = metrics | {"design": "leaving one study out at a time"}
    (model / "validation.json").write_text(json.dumps(metrics))
    cli("review", model, "--out", tmp_path / "review.html")
    assert '<th scope="row">All together</th>' in (tmp_path / "review.html").read_text()


def test_written_rules_keep_their_measurement_over_several_studies():
    cohort = joined(study(1), study(2))
    document = train(*cohort, no_validate=True).rules.document
    document["input"]["measurement"] = "TPM"
    refitted = train(*cohort, rules=RuleSet(document), no_validate=True).rules
    assert refitted.file.input.measurement == "TPM"
