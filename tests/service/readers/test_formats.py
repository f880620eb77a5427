"""Files that their own formats' documents say how to read."""

import pandas as pd
import pytest

from generules.learn import train
from tests.support import cli, file_of, inspected, rule_file, shared, synthetic, write_cohort

HOUSEKEEPING = "--housekeeping", "ACTB,GAPDH,PGK1"


def trained(tmp_path, *arguments):
    return cli("train", *arguments, "--out", tmp_path / "m", "--no-validate")


@pytest.mark.parametrize(
    ("name", "rows"),
    [("nsolver_with_summary.txt", [1]), ("N1_par_y.tsv", [0]), ("excel_unicode.txt", range(6))],
)
def test_samples_give_the_clean_results(cases_model, name, rows):
    folder = shared("cases")
    clean, found = (
        cli("predict", cases_model, folder / f).table for f in ("clean.tsv", f"samples/{name}")
    )
    assert list(found["p_ERpos"]) == list(clean["p_ERpos"].iloc[list(rows)])


def test_an_average_is_never_taken_for_the_sample_beside_it():
    values = 2 ** synthetic()[0].iloc[0]
    table = pd.DataFrame({"Avg Count": 1.1 * values, "Biopsy": values}).round(2)
    said = cli("inspect", file_of(table.to_csv(sep="\t")), expect=2).err
    assert "is 'Biopsy' a sample" in said


@pytest.mark.parametrize(
    ("matrix", "labels"),
    [
        ("training/pipeline_names.tsv", "labels.tsv"),
        ("training/sheet/*", "training/sample_sheet.tsv"),
        ("counts/train_filtered.tsv", "training/empty_series_matrix.txt"),
        ("training/two_channel_series_matrix.txt", None),
    ],
)
def test_labels_from_every_place(tmp_path, matrix, labels):
    folder = shared("cases")
    given = ["--labels", folder / labels] if labels else []
    assert (
        "30 samples (15 ERneg, 15 ERpos)"
        in trained(tmp_path, *sorted(folder.glob(matrix)), *given).err
    )


def test_labels_from_a_column_for_each_class_and_from_a_gct_file(tmp_path):
    values, labels = synthetic("ABC")
    assert train(values, pd.get_dummies(labels, dtype=int), no_validate=True).rules.classes == [
        *"ABC"
    ]
    lines = ["#1.3", "1\t60\t0\t1", "\t".join(["id", *labels.index]), "\t".join(["class", *labels])]
    (tmp_path / "a.gct").write_text("\n".join([*lines, "G" + "\t1" * 60]))
    matrix = write_cohort(tmp_path, values, labels)[0]
    assert "20 A, 20 B, 20 C" in trained(tmp_path, matrix, "--labels", tmp_path / "a.gct").err


def test_only_a_pipelines_endings_are_passed_over_and_only_if_one_sample_fits(tmp_path):
    values, labels = synthetic()
    names = ["T1_S3_L001_R1_001", "out/T2Aligned.sortedByCoord.out.bam", "T3_normal"]
    names += ["T4.a.bam", "T4.b.bam"]
    values.index = [*names, *values.index[5:]]
    labels = labels[1:].set_axis(["T1", "T2", "T3", "T4", *labels.index[5:]]).rename_axis("sample")
    said = trained(tmp_path, *write_cohort(tmp_path, values, labels)).err
    assert "left out: 'T3_normal', 'T4.a.bam', 'T4.b.bam'." in said
    assert "37 samples" in said


def test_a_list_of_long_names_shows_where_they_differ(tmp_path):
    values, labels = synthetic()
    values.index = [f"{'folder/' * 12}T{k:02}{'.step' * 12}" for k in range(40)]
    cohort = write_cohort(tmp_path, values, labels)
    said = cli("validate", *cohort, expect=2).err
    assert all(f"T0{k}" in said for k in range(4))


def test_estimated_counts_are_counts_or_a_question(tmp_path):
    folder = shared("cases")
    counts, labels = next(folder.glob("training/salmon*")), folder / "labels.tsv"
    trained(tmp_path, counts, "--labels", labels)
    assert rule_file(tmp_path / "m")["input"]["transform"] == "log2-cpm"
    (tmp_path / "a.tsv").write_bytes(counts.read_bytes())
    assert (
        "estimated counts" in cli("validate", tmp_path / "a.tsv", "--labels", labels, expect=2).err
    )


def test_a_plexset_lane_is_eight_samples():
    samples = inspected(shared("files/nanostring/plexset_01_01.RCC"))["samples"]
    assert [name.partition(" set ")[2] for name in samples] == list("12345678")


@pytest.mark.parametrize(
    ("scanner", "density", "fails"),
    [
        ("1412C0228", 0.08, True),
        ("1412C0228", 2.0, False),
        ("1906P0305", 2.0, True),
        ("1906P0305", 1.7, False),
    ],
)
def test_the_binding_densitys_limits(scanner, density, fails):
    text = shared("cases/instruments/plexset.RCC").read_text()
    text = text.replace("BindingDensity,1.1", f"ScannerID,{scanner}\nBindingDensity,{density}")
    warnings = " ".join(inspected(file_of(text, "a.RCC"))["warnings"])
    assert ("binding density" in warnings.lower()) == fails


def test_a_quantstudio_workbook_is_read_from_its_wells():
    path = shared("files/qpcr/QS3_Relative_Quantification_example02.xlsx")
    assert "no-template well" in inspected(path)["summary"]
    said = cli("inspect", path, "--sheet", "Replicate Group Result", expect=2).err
    assert "only its sheet 'Results'" in said
