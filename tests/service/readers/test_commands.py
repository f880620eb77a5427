"""What the commands and the service do with what the readers find."""

import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest

from generules.rules import RuleSet
from tests.service.readers.cohort import (
    GENES,
    LABELS,
    NEW,
    ONE,
    TRAINING,
    assert_same,
    read,
    text_of,
)
from tests.support import cli, local_app, shared, write_cohort

TWO_MEASURES = text_of(pd.DataFrame({"FPKM": ONE, "RPKM": ONE * 0.9}))


def written(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return [folder / name for name in files]


def trained(folder, *arguments, expect=0):
    return cli("train", *arguments, "--out", folder / "m", "--no-validate", expect=expect)


def test_every_command_says_what_it_read(er_model, tmp_path):
    matrix, _, labels = write_cohort(tmp_path, TRAINING, LABELS)
    shutil.copy(er_model / "rules.json", alone := tmp_path / "alone.json")
    matrix.write_text(text_of(TRAINING.T.assign(padj=np.linspace(0, 1, 40) ** 2)))
    line = (
        "delimited text, samples in columns; 30 samples × 40 genes; measurement: not named; "
        "left out: 1 column ('padj')."
    )
    for command in (
        ["predict", er_model, matrix],
        ["diff", er_model, er_model, matrix],
        ["report", er_model, matrix, "--out", tmp_path / "out"],
        ["validate", matrix, "--labels", labels, "--model", alone],
        ["train", matrix, "--labels", labels, "--out", tmp_path / "m", "--no-validate"],
    ):
        assert f"Read {matrix}: {line}\n" in cli(*command).err
    for page in ("T1.html", "index.html"):
        assert "30 samples × 40 genes" in (tmp_path / "out" / page).read_text()


def test_inspect_shows_the_plan_and_the_fit(er_model, tmp_path):
    table = pd.DataFrame({"TPM": np.log2(ONE), "TPM_sd": 0.1}).rename({"SEPTIN2": "SEPT2"})
    (path,) = written(tmp_path, {"N1.tsv": text_of(table.drop("TP53"))})
    (found,) = json.loads(cli("inspect", path, "--model", er_model, "--json").out)["files"]
    assert [c["role"] for c in found["columns"]] == ["gene ids", "sample", "left out"]
    assert found["preview"]["ESR1"] == {"N1": pytest.approx(np.log2(ONE["ESR1"]))}
    fit = found["model"]
    assert (fit["matched"]["SEPTIN2"], fit["absent"]) == ("SEPT2", ["TP53"])
    assert (fit["units_fit"], fit["rejected"]) == (False, {"wrong_scale": 1})
    assert "The units do not fit" in cli("inspect", path, "--model", er_model).out
    assert "the only measurement" in cli("inspect", path).out


def test_an_option_settles_a_question_on_the_command_line_and_over_http(er_model, tmp_path):
    (path,) = written(tmp_path, {"N1.tsv": TWO_MEASURES})
    assert "--value-column: 'FPKM', 'RPKM'" in cli("predict", er_model, path, expect=2).err
    wanted = cli("predict", er_model, path, "--value-column", "fpkm").table
    client = local_app(er_model).test_client()

    def post(url, **fields):
        return client.post(url, data={"file": (io.BytesIO(path.read_bytes()), "N1.tsv"), **fields})

    route = "/api/v1/models/er/classify"
    assert post(route).status_code == 422
    for answer in (post(route, value_column="FPKM"), post(f"{route}?value-column=FPKM")):
        assert answer.json["results"][0]["probability"] == float(wanted["probability"]["N1"])
        assert "measurement: 'FPKM'" in answer.json["read"][0]
    assert "1 sample × 40 genes" in post("/", value_column="FPKM", sheet="").text
    assert post(route, samples_in="diagonals").status_code == 422


def test_gene_column_and_samples_in_overrule_the_evidence(tmp_path):
    table = TRAINING.T.reset_index().set_axis(pd.Index([f"p{k}" for k in range(40)], name="probe"))
    matrix, labels = written(tmp_path, {"m.tsv": text_of(table), "l.tsv": text_of(LABELS)})
    trained(tmp_path, matrix, "--labels", labels, "--gene-column", "gene")
    assert "ESR1" in RuleSet.load(tmp_path / "m").genes
    assert "'probe', 'gene'" in cli("inspect", matrix, "--gene-column", "x", expect=2).err
    assert "40 samples × 30 genes" in cli("inspect", matrix, "--samples-in", "rows").out


@pytest.mark.filterwarnings("ignore")
def test_a_layer_of_an_anndata_file(er_model, tmp_path):
    import anndata

    anndata.AnnData(np.log2(NEW), layers={"raw": NEW}).write_h5ad(path := tmp_path / "x.h5ad")
    assert "left out: matrix 'raw'" in cli("predict", er_model, path).err
    assert "rejected" not in set(cli("predict", er_model, path, "--layer", "raw").table["status"])
    assert "--layer: 'X', 'raw'" in cli("predict", er_model, path, "--layer", "x", expect=2).err


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ({"N1.tsv": ["Tumour"], "N2.tsv": ["Tumour"]}, ["N1", "N2"]),
        ({"a/out.tsv": ["TPM"], "b/out.tsv": ["TPM"]}, ["a/out", "b/out"]),
        ({"a.tsv": ["s1", "s2"], "b.tsv": ["s1", "s3"]}, ["a/s1", "s2", "b/s1", "s3"]),
        ({"a.tsv": ["s1", "s1", "s1 (2)"]}, ["s1", "s1 (3)", "s1 (2)"]),
    ],
)
def test_each_sample_has_a_name_of_its_own(er_model, tmp_path, files, names):
    texts = {file: text_of(NEW[: len(own)].set_axis(own).T) for file, own in files.items()}
    found = cli("predict", er_model, *written(tmp_path, texts))
    assert list(found.table.index) == names
    assert "another sample has the same name" in found.err


def test_every_bad_file_is_named_at_once(er_model, tmp_path):
    paths = written(
        tmp_path, {"empty.tsv": "", "good.tsv": text_of(NEW.T), "two.tsv": TWO_MEASURES}
    )
    said = cli("predict", er_model, *paths, expect=2).err
    assert ("empty.tsv" in said, "good.tsv" in said, "two.tsv" in said) == (True, False, True)


@pytest.mark.parametrize("rows_before", [0, 9000])
def test_points_among_whole_numbers_are_not_taken_for_decimals(er_model, rows_before):
    filler = "".join(f"G{k}" + "\t250" * 6 + "\n" for k in range(rows_before))
    header, _, body = text_of(NEW.T.round().map(lambda x: f"{x:,.0f}".replace(",", "."))).partition(
        "\n"
    )
    with pytest.raises(ValueError, match="decimal mark or a thousands separator"):
        read(er_model, f"{header}\n{filler}{body}")


def test_a_long_table_never_merges_a_patients_samples(er_model):
    table = NEW.stack().rename("value").reset_index().assign(visit=np.repeat(list("ababab"), 40))
    table["sample"] = np.repeat(["P1", "P2", "P3"], 80)
    found, _ = read(er_model, text_of(table, index=False))
    assert_same(found, NEW.set_axis(["P1 a", "P1 b", "P2 a", "P2 b", "P3 a", "P3 b"]))
    with pytest.raises(ValueError, match="several values"):
        read(er_model, text_of(table.drop(columns="visit"), index=False))


def test_a_long_table_may_hold_its_labels(tmp_path):
    table = TRAINING.stack().rename("value").reset_index().join(LABELS, on="sample")
    said = trained(tmp_path, *written(tmp_path, {"long.tsv": text_of(table, index=False)})).err
    assert "30 samples (15 A, 15 B) and 40 genes" in said


def test_clinical_numbers_are_not_learned_from(tmp_path):
    table = TRAINING.assign(age=np.arange(30), OS_MONTHS=np.arange(30) * 2.5, NPI=np.arange(30))
    matrix, labels = written(tmp_path, {"m.tsv": text_of(table), "l.tsv": text_of(LABELS)})
    said = trained(tmp_path, matrix, "--labels", labels).err
    assert "left out: 3 columns ('age', 'OS_MONTHS', 'NPI')" in said


def test_counts_without_zeros_are_counts_but_an_arrays_whole_numbers_are_not(tmp_path):
    whole = TRAINING.round()
    assert "Transform: log2-cpm" in trained(tmp_path, *write_cohort(tmp_path, whole, LABELS)).err
    deep, shallow = (RuleSet.load(tmp_path / "m").classify((NEW * k).round()) for k in (4, 0.25))
    assert deep["call"].equals(shallow["call"])
    for array in (whole.add_suffix("_at"), whole.clip(lower=50)):
        said = trained(tmp_path, *write_cohort(tmp_path, array, LABELS)).err
        assert "Transform: log2, because" in said
        assert "nothing else says that they are read counts" in said


def test_a_cls_file_that_starts_with_1_gets_a_question(tmp_path):
    cls = "30 2 1\n# pos neg\n" + "1 " * 15 + "0 " * 15
    matrix, labels = written(tmp_path, {"m.tsv": text_of(TRAINING.T), "l.cls": cls})
    assert (
        "marked 1, 'pos' or 'neg'?" in trained(tmp_path, matrix, "--labels", labels, expect=2).err
    )


def test_a_patients_barcode_labels_their_one_tumour(tmp_path):
    patients = [f"TCGA-ZZ-{k:04}" for k in range(30)]
    values = TRAINING.set_axis([f"{patient}-01A-11R-A000-07" for patient in patients])
    more = NEW[:2].set_axis([f"{patients[0]}-11A-11R-A000-07", f"{patients[1]}-06A-11R-A000-07"])
    cohort = write_cohort(tmp_path, pd.concat([values, more]), LABELS.set_axis(patients))
    said = trained(tmp_path, *cohort).err
    assert "29 samples (14 A, 15 B)" in said  # A normal is no tumour, and two tumours are unclear.


ENSEMBL = {"ESR1": "ENSG00000091831", "GATA3": "ENSG00000107485", "FOXA1": "ENSG00000129514"}
ENTREZ = {"ESR1": "2099", "GATA3": "2625", "FOXA1": "3169"}


def test_cohorts_join_under_any_ids_and_rules_show_the_symbol(tmp_path):
    first = TRAINING[::2].rename(columns={gene: f"{own}.12" for gene, own in ENSEMBL.items()})
    second = TRAINING[1::2].rename(columns={"ESR1": f"{ENSEMBL['ESR1']}.15_6", "SEPTIN2": "SEPT2"})
    files = {"1.tsv": text_of(first.T), "2.tsv": text_of(second.T), "l.tsv": text_of(LABELS)}
    *matrices, labels = written(tmp_path, files)
    found = trained(tmp_path, *matrices, "--labels", labels)
    assert f"and {len(GENES)} genes" in found.err
    cli("review", tmp_path / "m", "--out", page := tmp_path / "review.html")
    assert "ESR1" in found.out
    assert "ENSG00000091831.12" in page.read_text()


def test_bare_numbers_are_entrez_ids_only_if_something_says_so(er_model, tmp_path):
    numbered = NEW[list(ENTREZ)].rename(columns=ENTREZ).T
    plain, headed = written(
        tmp_path, {"a.tsv": text_of(numbered), "b.tsv": text_of(numbered.rename_axis("Entrez ID"))}
    )
    assert "If so, give --entrez" in cli("predict", er_model, plain, expect=2).err
    for arguments in ([plain, "--entrez"], [headed]):
        assert "'2099' as 'ESR1'" in cli("predict", er_model, *arguments).err


@pytest.mark.parametrize(
    "name",
    [
        "gene_named_ids.csv",
        "samples_named_like_headings.tsv",
        "long_with_second_number.tsv",
        "N1.fpkm_tracking",
        "two_line_header.tsv",
        "N1.isoforms.results",
        "compound_ids.tsv",
        "notes_sheet_first.xlsx",
    ],
)
def test_the_reference_cases_give_the_clean_result(cases_model, name):
    folder = shared("cases")
    clean, found = (cli("predict", cases_model, folder / f).table for f in ("clean.tsv", name))
    assert len(found) == (1 if name.startswith("N1") else 6)
    assert list(clean["call"]) == ["ERpos", "ERneg"] * 3
    assert list(found["p_ERpos"].map(float)) == pytest.approx(
        list(clean["p_ERpos"].map(float)[: len(found)])
    )
