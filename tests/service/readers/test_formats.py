"""Files that their own formats' documents say how to read."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.styles import PatternFill

from generules.learn import train
from generules.rules import RuleSet
from generules.rules.errors import listing
from generules.service.readers.expression import read_table
from generules.service.readers.labels import SampleNames
from generules.service.readers.rows import open_rows
from generules.service.readers.source import Known, Options, Source
from tests.support import cli, shared, synthetic, write_cohort

HOUSEKEEPING = "--housekeeping", "ACTB,GAPDH,PGK1"


def trained(tmp_path, *arguments):
    return cli("train", *arguments, "--out", tmp_path / "m", "--no-validate")


def read(path, **options):
    return read_table(Source.at(path, Options(**options)), Known())


@pytest.mark.parametrize(
    ("name", "rows"),
    [("nsolver_with_summary.txt", [1]), ("N1_par_y.tsv", [0]), ("excel_unicode.txt", range(6))],
)
def test_samples_give_the_clean_results(tmp_path, name, rows):
    folder = shared("cases")
    trained(tmp_path, folder / "train.tsv", "--labels", folder / "labels.tsv")
    clean, found = (
        cli("predict", tmp_path / "m", folder / f).table for f in ("clean.tsv", f"samples/{name}")
    )
    assert list(found["p_ERpos"]) == list(clean["p_ERpos"].iloc[list(rows)])


def test_an_average_is_never_taken_for_the_sample_beside_it():
    values = 2 ** synthetic()[0].iloc[0]
    table = pd.DataFrame({"Avg Count": 1.1 * values, "Biopsy": values}).round(2)
    with pytest.raises(ValueError, match="is 'Biopsy' a sample"):
        read_table(Source("a.tsv", table.to_csv(sep="\t").encode()), Known())


def test_ids_that_look_like_values_stay_ids_in_any_order(tmp_path):
    header, *rows = shared("cases/samples/numeric_ids.tsv").read_text().splitlines()
    for order in (rows, rows[::-1]):
        table = read_table(Source("a.tsv", "\n".join([header, *order]).encode()), Known())
        assert {"810059", "810059.1"} <= set(table.genes)
        assert len(table.samples) == 6
    with pytest.raises(ValueError, match="limit of 500"):
        read_table(Source("a.tsv", f"{header}\n{'G' * 501}{rows[0]}".encode()), Known())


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


def test_only_a_pipelines_endings_are_passed_over_and_only_if_one_sample_fits():
    names = [
        "T1_S3_L001_R1_001",
        "out/T2Aligned.sortedByCoord.out.bam",
        "T3_normal",
        "T4.a.bam",
        "T4.b.bam",
    ]
    assert list(map(SampleNames(names).find, ["T1", "T2", "T3", "T4"])) == [*names[:2], None, None]


def test_a_list_of_long_names_shows_where_they_differ():
    assert "T01" in listing(f"{'folder/' * 12}{name}{'.step' * 12}" for name in ("T01", "T02"))


def test_estimated_counts_are_counts_or_a_question(tmp_path):
    folder = shared("cases")
    counts, labels = next(folder.glob("training/salmon*")), folder / "labels.tsv"
    trained(tmp_path, counts, "--labels", labels)
    assert RuleSet.load(tmp_path / "m").file.input.transform == "log2-cpm"
    (tmp_path / "a.tsv").write_bytes(counts.read_bytes())
    assert (
        "estimated counts" in cli("validate", tmp_path / "a.tsv", "--labels", labels, expect=2).err
    )


def test_biomarks_999_is_undetected():
    biomark, quantstudio = (
        read(shared(f"cases/instruments/{n}")) for n in ("biomark.csv", "quantstudio.txt")
    )
    assert np.array_equal(biomark.values, quantstudio.values)


def test_a_plexset_lane_is_eight_samples(tmp_path):
    folder = shared("cases/instruments")
    assert len(read(shared("files/nanostring/plexset_01_01.RCC")).samples) == 8
    options = "--labels", folder / "labels.tsv", "--transform=log2-housekeeping", *HOUSEKEEPING
    trained(tmp_path, folder / "ncounter.tsv", *options)
    shares = (
        cli("predict", tmp_path / "m", folder / "plexset.RCC").table.filter(like="p_").astype(float)
    )
    assert shares.idxmax(axis=1).value_counts().to_dict() == {"p_RMS": 7, "p_NB": 1}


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
    assert bool(read_table(Source("a.RCC", text.encode()), Known()).run_warnings) == fails


def test_a_quantstudio_workbook_is_read_from_its_wells():
    path = shared("files/qpcr/QS3_Relative_Quantification_example02.xlsx")
    assert "no-template well" in read(path).summary
    with pytest.raises(ValueError, match="only its sheet 'Results'"):
        read(path, sheet="Replicate Group Result")


def test_a_coloured_cell_does_not_widen_a_sheet():
    book = openpyxl.Workbook()
    for row in (["gene", "s1"], ["ESR1", 1.5]):
        book.active.append(row)
    book.active["XFD1"].fill = PatternFill("solid", "FFFF00")
    book.save(data := io.BytesIO())
    with open_rows(Source("a.xlsx", data.getvalue())) as rows:
        assert [len(row.cells) for row in rows.stream] == [2, 2]


@pytest.mark.parametrize(
    ("program", "header", "measurement"),
    [
        ("salmon", "Name,Length,EffectiveLength,TPM,NumReads", "NumReads"),
        ("kallisto", "target_id,length,eff_length,est_counts,tpm", "est_counts"),
        ("featureCounts", "Geneid,Chr,Start,End,Strand,Length,total/mean.bam", "total/mean.bam"),
    ],
)
def test_a_named_format_is_read_by_its_columns_whatever_their_values(program, header, measurement):
    values = (2 ** synthetic()[0]).round().T.iloc[:, : header.count(",")]
    values.columns = header.split(",")[1:]
    text = values.to_csv(index_label=header.split(",")[0])
    table = read_table(Source("s.txt", text.encode()), Known())
    assert table.summary.startswith(program)
    assert table.values.tolist() == [values[measurement].tolist()]
    assert table.counts
