"""A model takes its own measurement only, and ordinary files of that are read as they are."""

import gzip
import io
import os
import threading

import anndata
import numpy as np
import pandas as pd
import pytest

from generules.learn import train
from generules.rules import RuleSet
from tests.service.readers.cohort import CLEAN, LABELS, NEW, ONE, TRAINING, text_of
from tests.support import (
    cli,
    codes,
    file_of,
    inspected,
    local_app,
    rule_file,
    saved,
    scratch,
    small_document,
    synthetic,
)

COUNTS, NEW_COUNTS = (TRAINING * 10).round().astype(int), (NEW * 10).round().astype(int)
GDC = [
    "gene_id",
    "gene_name",
    "gene_type",
    "unstranded",
    "stranded_first",
    "stranded_second",
    "tpm_unstranded",
    "fpkm_unstranded",
    "fpkm_uq_unstranded",
]


def matrix(values, name="values.tsv"):
    return file_of(text_of(values.T), name)


def labels():
    return "--labels", file_of(text_of(LABELS))


def trained(*arguments):
    cli("train", *arguments, *labels(), "--out", folder := scratch(), "--no-validate", "--name=m")
    return folder


@pytest.fixture(scope="module")
def models():
    return {
        "TPM": trained(matrix(TRAINING.rename(index="{}.TPM".format))),
        "FPKM": trained(matrix(TRAINING, "cohort_fpkm.tsv")),
        "counts": trained(matrix(COUNTS)),
        "portable": trained(matrix(TRAINING, "tpm.tsv"), "--portable"),
    }


def outcomes(model, *arguments):
    """Each sample's call, or else its first reason."""
    table = cli("predict", model, *arguments).table
    return [row.call or row.reasons.partition(":")[0] for row in table.itertuples()]


def one(heading, name="N1.txt", values=ONE):
    return file_of(text_of(values.rename(heading)), name)


def gdc(counts, tpm, no_feature=10):
    rows = [GDC, ["N_noFeature", "", "", *[no_feature] * 3, "", "", ""]]
    rows += [[g, g, "coding", n, 0, n, tpm[g], tpm[g] / 2, 1.5] for g, n in counts.items()]
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("model", "heading", "name", "wanted"),
    [
        ("TPM", "TPM", "N1.txt", "A"),
        ("TPM", "N1", "N1.txt", "A"),
        ("TPM", "N1", "TPM3_fusion.txt", "A"),
        ("TPM", "N1", "tpm_counts.txt", "A"),
        ("TPM", "TPM", "fpkm.txt", "A"),
        ("TPM", "FPKM", "N1.txt", "wrong_units"),
        ("TPM", "N1.rpkm", "N1.txt", "wrong_units"),
        ("TPM", "N1", "run2_FPKM.txt", "wrong_units"),
        ("TPM", "expected_count", "N1.txt", "wrong_units"),
        ("TPM", "AVG_Signal", "N1.txt", "wrong_units"),
        ("FPKM", "RPKM", "N1.txt", "A"),
        ("FPKM", "N1", "N1.FPKM-UQ.txt", "wrong_units"),
        ("counts", "NumReads", "N1.txt", "A"),
        ("counts", "N1", "counts_lengthScaledTPM.txt", "A"),
        ("counts", "TPM", "N1.txt", "wrong_units"),
        ("counts", "N1", "salmon.merged.gene_tpm.tsv", "wrong_units"),
        ("portable", "FPKM", "N1.txt", "A"),
    ],
)
def test_a_file_that_names_another_measurement_is_rejected(models, model, heading, name, wanted):
    assert outcomes(models[model], one(heading, name, ONE * (10 if model == "counts" else 1))) == [
        wanted
    ]


def test_a_list_of_ct_values_is_rejected_by_a_portable_model(models):
    assert outcomes(models["portable"], one("Ct", values=35 - np.log2(ONE))) == ["wrong_units"]


def test_unnamed_tpm_is_known_by_its_sum(models):
    file = one("N1", values=(1e6 * ONE / ONE.sum()).round(2))
    assert outcomes(models["counts"], file) == ["wrong_units"]


def test_a_saved_model_of_counts_knows_its_measurement_by_its_transform():
    model = saved(small_document() | {"input": {"transform": "log2-cpm", "profile_genes": 3}})
    assert outcomes(model, one("TPM")) == ["wrong_units"]


def test_every_way_in_rejects_another_measurement(models):
    model, file = models["TPM"], matrix(NEW, "fpkm.tsv")
    fit = inspected(file, "--model", model)["model"]
    assert (fit["units_fit"], fit["rejected"]) == (False, {"wrong_units": 6})
    upload = {"file": (io.BytesIO(file.read_bytes()), file.name)}
    served = local_app(model).test_client().post("/api/v1/models/m/classify", data=upload).json
    assert {result["reasons"][0]["code"] for result in served["results"]} == {"wrong_units"}
    cli("report", model, file, "--out", out := scratch())
    assert "the file holds FPKM, but the model is for TPM" in (out / "N1.html").read_text()
    truth = file_of(text_of(pd.Series(list("AAABBB"), NEW.index, name="label")))
    said = cli("validate", file, "--labels", truth, "--model", model, expect=0).err
    assert "6 samples are rejected as wrong_units" in said
    said = cli("bridge", model, matrix(NEW), "--originals", file, "--out", scratch(), expect=2).err
    assert "the model rejects the original" in said


def test_a_bridged_model_has_the_new_measurement(models):
    cli(
        "bridge",
        models["TPM"],
        matrix(TRAINING / 2, "fpkm.tsv"),
        *labels(),
        "--out",
        to := scratch(),
    )
    assert outcomes(to, one("FPKM", values=ONE / 2), one("TPM", "N2.txt")) == ["A", "wrong_units"]


def test_written_rules_keep_their_measurement(models):
    rules = "--rules", models["TPM"]
    assert rule_file(trained(matrix(TRAINING), *rules))["input"]["measurement"] == "TPM"
    arguments = matrix(TRAINING, "fpkm.tsv"), *labels(), *rules, "--out", scratch()
    assert "it is for TPM, not for FPKM" in cli("train", *arguments, expect=2).err


def test_of_several_measurements_the_models_own_is_read(models):
    both = file_of(text_of(pd.DataFrame({"TPM": 30 * ONE, "FPKM": ONE})))
    for file in (both, file_of(gdc(NEW_COUNTS.iloc[0], 2 * ONE))):
        read = inspected(file, "--model", models["FPKM"])["preview"]
        np.testing.assert_allclose(read.iloc[0], ONE[:5])


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("flags", [(), ("--transform=log2",)])
@pytest.mark.parametrize(
    ("first", "names", "said"),
    [
        (COUNTS, ("a.tsv", "b.tsv"), "a.tsv seems to hold read counts, and b.tsv does not"),
        (COUNTS, ("a.tsv", "tpm.tsv"), "a.tsv seems to hold read counts, and tpm.tsv does not"),
        (TRAINING, ("fpkm.tsv", "tpm.tsv"), "fpkm.tsv holds FPKM, and tpm.tsv holds TPM"),
    ],
)
def test_one_study_never_mixes_measurements(first, names, said, flags, order):
    files = [matrix(first[::2], names[0]), matrix(TRAINING[1::2], names[1])][::order]
    table = pd.read_csv(labels()[1], sep="\t", index_col=0).assign(study="one")
    known = "--labels", file_of(text_of(table))
    assert said in cli("train", *files, *known, *flags, "--out", scratch(), expect=2).err


def test_a_portable_model_may_mix_them_and_estimated_counts_may_join_whole_ones():
    files = matrix(COUNTS[::2], "counts.tsv"), matrix(TRAINING[1::2], "tpm.tsv")
    assert "measurement" not in rule_file(trained(*files, "--portable"))["input"]
    model = trained(files[0], matrix(COUNTS[1::2] + 0.5), "--transform=log2-cpm")
    assert outcomes(model, matrix(NEW_COUNTS)) == list("AAABBB")


def test_gdcs_tpm_is_not_taken_for_counts():
    files = [
        file_of(gdc(COUNTS.loc[s], TRAINING.loc[s]), f"{s}.star_gene_counts.tsv")
        for s in COUNTS.index
    ]
    out = "--out", (folder := scratch()), "--no-validate"
    said = cli("train", *files, *labels(), "--transform=log2", *out).err
    assert "although" not in said
    assert rule_file(folder)["input"]["measurement"] == "TPM"


@pytest.mark.parametrize(("model", "values"), [("TPM", NEW), ("counts", NEW_COUNTS)])
def test_a_zero_that_was_filled_in_gets_no_call(models, model, values):
    rules = RuleSet.load(models[model])
    for gene in rules.deciding_genes:
        results = rules.classify(values.assign(**{gene: 0}))
        assert [codes(reasons) for reasons in results["reasons"]] == [["out_of_range"]] * 6


@pytest.mark.parametrize("transform", ["log2", "log2-cpm"])
def test_a_marker_that_is_off_may_be_zero(transform):
    logged, classes = synthetic()
    values = (2**logged).round(2 if transform == "log2" else 0)
    values.loc[classes == "B", values.columns[:4]] = 0
    results = train(values, classes, transform=transform, no_validate=True).rules.classify(values)
    assert (results["call"] == classes).mean() > 0.9


@pytest.mark.parametrize(("missed", "wanted"), [(3, "A"), (19, "failed_run_controls")])
@pytest.mark.parametrize(
    "total", ["__no_feature", "no_feature", "__not_aligned", "Unassigned_NoFeatures", "STAR", "GDC"]
)
def test_counts_whose_reads_missed_the_genes_get_no_call(models, total, missed, wanted):
    counts = NEW_COUNTS.iloc[0]
    n, model = missed * counts.sum(), "counts"
    text = text_of(pd.concat([counts, pd.Series({total: n})]), header=False)
    if total == "STAR":
        column = pd.concat([pd.Series({"N_unmapped": 0, "N_noFeature": n}), counts])
        text = text_of(pd.concat([column] * 3, axis=1), header=False)
    elif total == "GDC":
        text, model = gdc(counts, ONE, n), "TPM"
    assert outcomes(models[model], file_of(text)) == [wanted]


def test_only_the_sample_whose_reads_missed_is_rejected_or_left_out(models):
    def with_totals(counts):
        return matrix(counts.assign(__no_feature=[10**9] + [10] * (len(counts) - 1)))

    found = outcomes(models["counts"], with_totals(NEW_COUNTS))
    assert found == ["failed_run_controls", *"AABBB"]
    assert rule_file(trained(with_totals(COUNTS)))["about"]["training_samples"]["A"] == 14


def test_a_library_is_whole_by_its_reads_and_not_by_its_genes():
    silent = np.random.default_rng(0).poisson(0.2, (len(COUNTS), 3000))
    silent = pd.DataFrame(silent, COUNTS.index).add_prefix("LINC")
    model = trained(matrix(COUNTS.assign(ALB=COUNTS.sum(axis=1) // 4).join(silent)))
    new = NEW_COUNTS.assign(ALB=NEW_COUNTS.sum(axis=1) // 4)
    full = outcomes(model, matrix(new.reindex(columns=[*new, *silent], fill_value=0)))
    assert outcomes(model, matrix(new)) == full
    assert full[:5] == list("AAABB")
    lacking = new.reindex(columns=[*NEW_COUNTS, *silent], fill_value=0)
    assert set(outcomes(model, matrix(lacking))) == {"library_size_needed"}
    assert len(rule_file(model)["input"]["library_genes"]) < 50


def test_a_panel_with_stated_library_sizes_is_never_summed():
    model = trained(matrix(COUNTS.assign(library_size=2 * COUNTS.sum(axis=1))))
    assert set(outcomes(model, matrix(NEW_COUNTS))) == {"library_size_needed"}
    sized = NEW_COUNTS.assign(library_size=2 * NEW_COUNTS.sum(axis=1))
    assert outcomes(model, matrix(sized)) == list("AAABBB")


def test_a_stored_measurement_needs_version_4(models):
    document = rule_file(models["TPM"]) | {"format_version": 3}
    with pytest.raises(ValueError, match="measurement: this key needs format_version 4"):
        RuleSet(document)


@pytest.mark.parametrize(
    ("place", "heading"),
    [(0, "Hugo_Symbol"), (0, "Remark"), (1, "Entrez_Gene_Id"), (1, "Cytoband"), (7, "Description")],
)
def test_an_empty_annotation_column_is_no_sample(models, place, heading):
    table = NEW.T.reset_index()
    table.insert(place, heading, "")
    assert outcomes(models["TPM"], file_of(text_of(table, index=False))) == list("AAABBB")


def test_a_list_with_no_header_may_end_its_lines_with_a_separator(models):
    file = file_of(text_of(ONE, header=False, lineterminator="\t\n"))
    assert outcomes(models["TPM"], file) == ["A"]


def test_an_empty_sample_is_still_rejected(models):
    file = matrix(NEW.reindex(["Failed", *NEW.index]))
    assert outcomes(models["TPM"], file) == ["too_many_missing", *"AAABBB"]


@pytest.mark.parametrize("name", ["a.h5ad", "a.xlsx"])
def test_a_binary_file_may_be_gzipped(models, tmp_path, name):
    path = tmp_path / name
    write = anndata.AnnData(NEW).write_h5ad if name == "a.h5ad" else NEW.T.to_excel
    write(path)
    packed = gzip.compress(path.read_bytes())
    assert outcomes(models["TPM"], file_of(packed, f"{name}.gz")) == list("AAABBB")
    assert "cut short" in cli("inspect", file_of(packed[:-99], f"{name}.gz"), expect=2).err


def test_a_pipe_is_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[CLEAN], daemon=True).start()
    assert inspected(pipe)["samples"] == ["s1", "s2"]


@pytest.mark.parametrize(
    "flag", ["--sheet=a", "--layer=a", "--entrez", "--reference-lane=a", "--samples-in=rows"]
)
def test_an_option_that_fits_no_file_is_an_error(flag):
    file = file_of(gdc(NEW_COUNTS.iloc[0], ONE))
    assert f"leave out {flag.partition('=')[0]}" in cli("inspect", file, flag, expect=2).err


def test_an_option_may_be_for_only_some_of_the_files(models, tmp_path):
    TRAINING.T.to_excel(book := tmp_path / "a.xlsx", sheet_name="values")
    assert outcomes(models["TPM"], book, one("N1"), "--sheet=values")[-1] == "A"
    originals = "--originals", matrix(TRAINING), "--sheet=values"
    cli("bridge", models["TPM"], book, *originals, "--out", tmp_path / "m", "--no-validate")
    assert outcomes(tmp_path / "m", one("N1")) == ["A"]
