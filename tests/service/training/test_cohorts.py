import functools
import re

import pytest

from tests.support import cli, gene_of, rule_file, scratch, shared

MATRIX = "gene,s-1,s-2,s-3,s-4,s-5,s-6\nA,1.5,2,3,4,5,6\nB,6,5,4,3,2,1\n"
LABELS = "sample,label\ns-1,neg\ns-2,neg\ns-3,neg\ns-4,pos\ns-5,pos\ns-6,pos\n"
ROWS = LABELS.partition("\n")[2]


def trained(*arguments, expect=0):
    """The rule file, if one is written, and what the command said."""
    out = scratch() / "m"
    said = cli("train", *arguments, "--out", out, "--no-validate", expect=expect).err
    return None if expect else rule_file(out), said


def read(matrix=MATRIX, labels=LABELS, expect=0, **files):
    folder, flags = scratch(), []
    (folder / "matrix").write_text(matrix)
    for name, text in ({"labels": labels} | files).items():
        if text:
            (folder / name).write_text(text)
            flags += [f"--{name}", folder / name]
    return trained(folder / "matrix", *flags, expect=expect)


@functools.cache
def clean(neg="neg", pos="pos"):
    """A rule file has a digest of its cohort, so the same file comes only from the same cohort."""
    document, _ = read(labels=LABELS.replace("neg", neg).replace("pos", pos))
    assert document["about"]["training_samples"] == {neg: 3, pos: 3}
    assert gene_of(document, "A")["by_class"][pos]["median"] == pytest.approx(5, abs=0.5)
    return document


LABEL_FORMS = {
    "reversed": "sample,label\n" + "\n".join(ROWS.split()[::-1]),
    "no header": ROWS,
    "R's header": "x\n" + ROWS,
    "title": "Diagnoses, final\n\n" + LABELS,
    "another heading": LABELS.replace("label", "Diagnosis"),
    "semicolons and spaces": LABELS.replace(",", " ; "),
    "R's names": LABELS.replace("s-", "S."),
    "columns swapped": "".join(",".join(line.split(",")[::-1]) + "\n" for line in LABELS.split()),
    "row numbers": ",sample,type\n" + "".join(f"{k},{row}\n" for k, row in enumerate(ROWS.split())),
    "letter case": LABELS.replace("s-2,neg", "s-2,NEG"),
    "a batch beside it": "sample,type,batch\n" + ROWS.replace("\n", ",1\n"),
    "full-width letters": LABELS.replace("s-2,neg", "\uff53-2,\uff4eeg"),
    "a row twice": LABELS + "s-1,neg\n",
    "CLS": "6 2 1\n# neg pos\n0 0 0 1 1 1\n",
    "CLS with names": "6 2 1\n# pos neg\nneg neg neg pos pos pos\n",
}


@pytest.mark.parametrize("labels", LABEL_FORMS.values(), ids=LABEL_FORMS)
def test_every_form_of_labels_gives_the_clean_cohort(labels):
    assert read(labels=labels)[0] == clean()


@pytest.mark.parametrize(
    ("matrix", "labels"),
    [
        ("id,B,A\ns-6,1,6\ns-5,2,5\ns-4,3,4\ns-3,4,3\ns-2,5,2\ns-1,6,1.5\n", LABELS),
        ("sample,A,B,label\n1,1.5,6,x\n2,2,5,x\n3,3,4,x\n4,4,3,y\n5,5,2,y\n6,6,1,y\n", None),
        (MATRIX + "label,x,x,x,y,y,y\n", None),
        (MATRIX + "Class,0,0,0,1,1,1\n", None),
        (MATRIX + "label,0,0,0,1,1,1\n", LABELS),
        ("#CLASSVAR T x y\n#CLASSMEM T x x x y y y\n" + MATRIX.replace(",", "\t"), None),
        (MATRIX.replace("B,6", "A,1.5,2,3,4,5,6\nB,6"), LABELS),
    ],
)
def test_every_form_of_matrix_gives_the_clean_cohort(matrix, labels):
    document, _ = read(matrix, labels)
    assert document == clean(*document["classes"])


def test_unmatched_unlabelled_and_respelled_are_pointed_out():
    matrix = (
        MATRIX.replace("\n", ",extra\n", 1).replace("6\nB", "6,7\nB").replace("2,1\n", "2,1,0\n")
    )
    _, warnings = read(matrix, LABELS.replace("s-2,neg", "s-2,Neg") + "stray,pos\n")
    assert "1 labels match no sample: 'stray'" in warnings
    assert "1 unlabelled samples are left out: 'extra'" in warnings
    assert "One class is spelled 'neg', 'Neg'" in warnings


def test_near_spellings_are_pointed_out_but_signs_are_not():
    assert (
        "kept as two classes"
        in read(labels=LABELS.replace("neg", "tumor").replace("pos", "tumour"))[1]
    )
    document, warnings = read(labels=LABELS.replace("neg", "ER-").replace("pos", "ER+"))
    assert document["classes"] == ["ER+", "ER-"]
    assert "two classes" not in warnings


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (LABELS.replace("s-", "t"), "no label matches a sample.*'t1'.*'s-1'"),
        (LABELS.replace("pos", "neg"), "only one class"),
        (LABELS.replace("s-6,pos", "s-6,rare"), r"too small.*'rare' \(1\)"),
        (LABELS + "s-1,pos\n", "'s-1' is labelled both"),
        (
            LABELS.replace("label", "stage,grade").replace("g\n", "g,1\n").replace("s\n", "s,2\n"),
            "--label-column: 'stage', 'grade'",
        ),
        ("5 2 1\n# neg pos\n0 0 1 1 1\n", "5 labels are given for 6 samples"),
        ("sample,label\n", "holds no labels"),
        ("sample,label,site\n" + ROWS.replace(",", ",,"), "holds no labels"),
        (None, "--labels"),
    ],
)
def test_a_fault_in_the_labels_is_named(labels, message):
    assert re.search(message, read(labels=labels, expect=2)[1])


def test_annotation_and_panel():
    document, warnings = read(
        genes="gene\tname\tdescription\taliases\nA\tESR1\tA receptor\tER, ERA\n",
        panel="esr1\nZZZ\n",
    )
    (gene,) = document["genes"]
    assert (gene["id"], gene["name"], gene["aliases"]) == ("A", "ESR1", ["ER", "ERA"])
    assert gene["description"] == "A receptor"
    assert "not in the cohort: 'ZZZ'" in warnings


def test_dates_are_never_learned_from():
    document, warnings = read(MATRIX + "1-Mar,1,1,1,9,9,9\n")
    assert {gene["id"] for gene in document["genes"]} == {"A", "B"}
    assert "'1-Mar'" in warnings


def test_one_sample_files_make_a_cohort_of_counts(tmp_path):
    for k in range(1, 7):
        (tmp_path / f"s-{k}.counts.txt").write_text(
            f"A\t{k}00000\nB\t1000000\n__no_feature\t5000000\n"
        )
    (tmp_path / "labels.csv").write_text(LABELS)
    document, _ = trained(*sorted(tmp_path.glob("*.txt")), "--labels", tmp_path / "labels.csv")
    assert document["input"]["transform"] == "log2-cpm"
    # The reads of no feature are no part of a library, so a matrix without them gives the same.
    counts = "".join(f",{k}00000" for k in range(1, 7))
    (tmp_path / "counts.csv").write_text(f"{MATRIX.split()[0]}\nA{counts}\nB" + ",1000000" * 6)
    options = "--labels", tmp_path / "labels.csv", "--transform=log2-cpm"
    assert document == trained(tmp_path / "counts.csv", *options)[0]


@pytest.mark.parametrize(
    ("matrix", "labels", "options", "sizes"),
    [
        (
            "genepattern/all_aml_train.res",
            "genepattern/all_aml_train.cls",
            [],
            {"ALL": 27, "AML": 11},
        ),
        (
            "genepattern/all_aml_test.gct",
            "genepattern/all_aml_test.cls",
            [],
            {"ALL": 21, "AML": 14},
        ),
        (
            "tables/data_set_ALL_AML_independent.csv",
            "tables/actual.csv",
            [],
            {"ALL": 20, "AML": 14},
        ),
        (
            "trunk_format/test_data.txt",
            "trunk_format/test_supp.txt",
            ["--label-column=TISSUE"],
            {"T_HEALTHY": 100, "T_MALIGN": 100},
        ),
        (
            "geo/GSE14520-GPL571_series_matrix.txt.gz",
            None,
            ["--label-column=tissue", "--classes=Liver Tumor Tissue,Liver Non-Tumor Tissue"],
            {"Liver Non-Tumor Tissue": 19, "Liver Tumor Tissue": 22},
        ),
    ],
)
def test_real_cohorts(matrix, labels, options, sizes):
    flags = ["--labels", shared(f"files/{labels}")] if labels else []
    document, _ = trained(shared(f"files/{matrix}"), *flags, *options)
    assert document["about"]["training_samples"] == sizes


def test_cbioportal_finds_its_sample_and_label_columns():
    folder = shared("files/cbioportal")
    files = folder / "data_expression_median.txt", "--labels", folder / "data_clinical_samples.txt"
    document, said = trained(*files, "--classes=basal-like", "--classes=Luminal A")
    assert document["classes"] == ["Luminal A", "basal-like"]
    assert sum(document["about"]["training_samples"].values()) > 250
    assert "and 6 genes" in said


def test_nci60_names_its_small_classes_and_trains_on_the_chosen():
    folder = shared("cohorts/nci60")
    files = folder / "expression.tsv.gz", "--labels", folder / "labels.tsv"
    assert re.search(r"too small.*'K562A-repro' \(1\).*--classes", trained(*files, expect=2)[1])
    assert trained(*files, "--classes=colon,RENAL")[0]["classes"] == ["COLON", "RENAL"]
