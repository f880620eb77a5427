import numpy as np
import pytest

from generules.learn.listener import Listener
from generules.learn.run import TrainingRun
from generules.service.commands.cohort_files import CohortFiles
from tests.support import shared

MATRIX = "gene,s-1,s-2,s-3,s-4,s-5,s-6\nA,1.5,2,3,4,5,6\nB,6,5,4,3,2,1\n"
LABELS = "sample,label\ns-1,neg\ns-2,neg\ns-3,neg\ns-4,pos\ns-5,pos\ns-6,pos\n"
ROWS = LABELS.partition("\n")[2]


class Heard(Listener):
    def __init__(self):
        self.warnings = []

    def warn(self, message):
        self.warnings.append(message)


def cohort_in(expression, labels=(), label_column=None, listener=None, **options):
    files = CohortFiles(expression, labels, options | {"label_column": label_column})
    tables = files.labelled()
    return TrainingRun.of(tables, files.annotated(tables), listener or Heard()).cohort


@pytest.fixture
def read(tmp_path, capsys):
    def read(matrix=MATRIX, labels=LABELS, **options):
        paths = {}
        for name, text in {"matrix": matrix, "labels": labels, **options}.items():
            if name in ("matrix", "labels", "genes", "panel") and text is not None:
                paths[name] = tmp_path / name
                paths[name].write_text(text)
        heard = Heard()
        expression, label_files = [paths.pop("matrix")], [paths.pop("labels")] if labels else []
        cohort = cohort_in(expression, label_files, listener=heard, **options | paths)
        return cohort, " ".join([capsys.readouterr().err, *heard.warnings])

    return read


def assert_clean(cohort):
    order = cohort.values[:, 0].argsort()
    assert (cohort.genes, cohort.labels[order].tolist()) == (["A", "B"], [0, 0, 0, 1, 1, 1])
    assert cohort.values[order, 0].tolist() == [1.5, 2, 3, 4, 5, 6]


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
def test_every_form_of_labels_gives_the_clean_cohort(read, labels):
    cohort, _ = read(labels=labels)
    assert_clean(cohort)
    assert cohort.classes == ["neg", "pos"]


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
def test_every_form_of_matrix_gives_the_clean_cohort(read, matrix, labels):
    assert_clean(read(matrix, labels)[0])


def test_unmatched_unlabelled_and_respelled_are_pointed_out(read):
    matrix = (
        MATRIX.replace("\n", ",extra\n", 1).replace("6\nB", "6,7\nB").replace("2,1\n", "2,1,0\n")
    )
    _, warnings = read(matrix, LABELS.replace("s-2,neg", "s-2,Neg") + "stray,pos\n")
    assert "1 labels match no sample: 'stray'" in warnings
    assert "1 unlabelled samples are left out: 'extra'" in warnings
    assert "One class is spelled 'neg', 'Neg'" in warnings


def test_near_spellings_are_pointed_out_but_signs_are_not(read):
    assert (
        "kept as two classes"
        in read(labels=LABELS.replace("neg", "tumor").replace("pos", "tumour"))[1]
    )
    cohort, warnings = read(labels=LABELS.replace("neg", "ER-").replace("pos", "ER+"))
    assert cohort.classes == ["ER+", "ER-"]
    assert "classes" not in warnings


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (LABELS.replace("s-", "t"), "no label matches a sample.*'t1'.*'s-1'"),
        (LABELS.replace("pos", "neg"), "only one class"),
        (LABELS.replace("s-6,pos", "s-6,rare"), r"too small.*'rare' \(1\)"),
        (LABELS + "s-1,pos\n", "'s-1' is labelled both"),
        (
            LABELS.replace("label", "stage,grade").replace("g\n", "g,1\n").replace("s\n", "s,2\n"),
            "label_column`: 'stage', 'grade'",
        ),
        ("5 2 1\n# neg pos\n0 0 1 1 1\n", "5 labels are given for 6 samples"),
        ("sample,label\n", "holds no labels"),
        ("sample,label,site\n" + ROWS.replace(",", ",,"), "holds no labels"),
        (None, "--labels"),
    ],
)
def test_a_fault_in_the_labels_is_named(read, labels, message):
    with pytest.raises(ValueError, match=message):
        read(labels=labels)


def test_annotation_and_panel(read):
    cohort, warnings = read(
        genes="gene\tname\tdescription\taliases\nA\tESR1\tA receptor\tER, ERA\n",
        panel="esr1\nZZZ\n",
    )
    assert (cohort.notes["A"].description, cohort.notes["A"].other_names) == (
        "A receptor",
        ["ER", "ERA", "ESR1"],
    )
    assert cohort.eligible.tolist() == [0]
    assert "not in the cohort: 'ZZZ'" in warnings


def test_dates_are_never_learned_from(read):
    cohort, warnings = read(MATRIX + "1-Mar,1,1,1,9,9,9\n")
    assert [cohort.genes[g] for g in cohort.eligible] == ["A", "B"]
    assert "'1-Mar'" in warnings


def test_one_sample_files_make_a_cohort_of_counts(tmp_path):
    for k in range(1, 7):
        (tmp_path / f"s-{k}.counts.txt").write_text(f"A\t{k}\nB\t10\n__no_feature\t500\n")
    (tmp_path / "labels.csv").write_text(LABELS)
    found = cohort_in(sorted(tmp_path.glob("*.txt")), [tmp_path / "labels.csv"])
    assert (found.transform, found.library_size.tolist()) == (
        "log2-cpm",
        [11, 12, 13, 14, 15, 16],
    )


@pytest.mark.parametrize(
    ("matrix", "labels", "options", "sizes"),
    [
        (
            "genepattern/all_aml_train.res",
            "genepattern/all_aml_train.cls",
            {},
            {"ALL": 27, "AML": 11},
        ),
        (
            "genepattern/all_aml_test.gct",
            "genepattern/all_aml_test.cls",
            {},
            {"ALL": 21, "AML": 14},
        ),
        (
            "tables/data_set_ALL_AML_independent.csv",
            "tables/actual.csv",
            {},
            {"ALL": 20, "AML": 14},
        ),
        (
            "trunk_format/test_data.txt",
            "trunk_format/test_supp.txt",
            {"label_column": "TISSUE"},
            {"T_HEALTHY": 100, "T_MALIGN": 100},
        ),
        (
            "geo/GSE14520-GPL571_series_matrix.txt.gz",
            None,
            {"label_column": "tissue", "classes": ["Liver Tumor Tissue,Liver Non-Tumor Tissue"]},
            {"Liver Non-Tumor Tissue": 19, "Liver Tumor Tissue": 22},
        ),
    ],
)
def test_real_cohorts(matrix, labels, options, sizes):
    cohort = cohort_in(
        [shared(f"files/{matrix}")], [shared(f"files/{labels}")] if labels else [], **options
    )
    assert dict(zip(cohort.classes, np.bincount(cohort.labels), strict=True)) == sizes


def test_cbioportal_finds_its_sample_and_label_columns():
    folder = shared("files/cbioportal")
    paths = [folder / "data_expression_median.txt"], [folder / "data_clinical_samples.txt"]
    cohort = cohort_in(*paths, classes=["basal-like", "Luminal A"])
    assert (cohort.classes, len(cohort.genes)) == (["Luminal A", "basal-like"], 6)
    assert len(cohort.labels) > 250


def test_nci60_names_its_small_classes_and_trains_on_the_chosen():
    folder = shared("cohorts/nci60")
    paths = [folder / "expression.tsv.gz"], [folder / "labels.tsv"]
    with pytest.raises(ValueError, match=r"too small.*'K562A-repro' \(1\).*classes="):
        cohort_in(*paths)
    assert cohort_in(*paths, classes=["colon,RENAL"]).classes == [
        "COLON",
        "RENAL",
    ]
