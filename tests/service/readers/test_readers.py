import gzip
import io
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest

from generules.rules import RuleSet
from tests.service.readers.cohort import CLEAN
from tests.support import cli, file_of, inspected, saved, shared, small_document, small_sample

MODEL = saved(small_document())
OF_COUNTS = saved(small_document() | {"input": {"transform": "log2-cpm", "profile_genes": 99}})
WANTED = [[10.25, 1234.5, -3], [6.5, np.nan, 0.125]]
CSV = CLEAN.replace("\t", ",")
EUROPEAN = CLEAN.replace("\t", ";").replace(".", ",")


def read(content):
    """The samples × genes of a small file, and the warnings about it."""
    file = inspected(file_of(content), "--model", MODEL)
    return file["preview"], " ".join(file["warnings"])


def workbook(rows):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(data)
    return data.getvalue()


FORMS = {
    "commas": CSV,
    "semicolons and decimal commas": EUROPEAN,
    "tabs and decimal commas": CLEAN.replace(".", ","),
    "European thousands": EUROPEAN.replace("1234", "1.234"),
    "English thousands": CSV.replace("1234.5", '"1,234.5"'),
    "spaces between thousands": EUROPEAN.replace("1234", "1\u202f234"),
    "aligned by spaces": CLEAN.replace("\t", "   "),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "title": "Expression, batch 3\n\n" + CLEAN,
    "padded title": "My study,,\nExported,2024-01-01,\n,,\n" + CSV,
    "comment": "# made by a tool\n" + CLEAN,
    "hashed header": "#" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\t\t\n\n"),
    "row of units": CLEAN.replace("ESR1", "\t[AU]\t\nESR1"),
    "stray spaces": CLEAN.replace("\t", " \t "),
    "trailing separators": CSV.replace("\n", ",\n"),
    "empty first column": "".join(f",{line}\n" for line in CSV.splitlines()),
    "note underneath": CLEAN + "Source: our laboratory\n",
    "total underneath": CLEAN + "Total\t1241.75\t6.625\n",
    "header repeated": CLEAN.replace("FOXC1", "gene\ts1\ts2\nFOXC1"),
    "R's short header": CLEAN.removeprefix("gene\t"),
    "empty corner": CLEAN.removeprefix("gene"),
    "R's row numbers": ",gene,s1,s2\n1,ESR1,10.25,6.5\n2,GATA3,1234.5,NA\n3,FOXC1,-3,0.125\n",
    "typographic minus": CLEAN.replace("-3", "−3"),
    "samples in rows": "sample,ESR1,GATA3,FOXC1\ns1,10.25,1234.5,-3\ns2,6.5,,0.125\n",
    "row of labels": CLEAN.replace("ESR1", "label\tpos\tneg\nESR1"),
    "annotation": "Description,Entrez "
    "ID,s1,symbol,s2\na,1,10.25,ESR1,6.5\nb,2,1234.5,GATA3,\nc,3,-3,FOXC1,0.125\n",
    "long table": "sample,gene,value\ns1,ESR1,10.25\ns2,ESR1,6.5\ns1,GATA3,1234.5\n"
    "s1,FOXC1,-3\ns2,FOXC1,0.125\n",
    "GCT 1.3": "#1.3\n3\t2\t1\t1\nid\tp\ts1\ts2\nage\t\t50\t60\n"
    "ESR1\t1\t10.25\t6.5\nGATA3\t2\t1234.5\t\nFOXC1\t3\t-3\t0.125\n",
    "xlsx": workbook(
        [
            ["Title"],
            [],
            ["gene", "s1", "s2"],
            ["ESR1", 10.25, 6.5],
            ["GATA3", 1234.5],
            ["FOXC1", -3, "0.125"],
        ]
    ),
    **{
        f"missing as {word!r}": CLEAN.replace("NA", word)
        for word in ["", "n/a", "NaN", "#N/A", "null", "-", "."]
    },
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_clean_result(content):
    table, _ = read(content)
    assert (list(table.index), list(table)) == (["s1", "s2"], ["ESR1", "GATA3", "FOXC1"])
    np.testing.assert_array_equal(table, WANTED)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("gene,s1\nESR1,10\nGATA3,8.5\n", "s1"),
        ("s1\nESR1\t10\nGATA3\t8.5\n", "s1"),
        ("ESR1\t10\nGATA3\t8.5\n", "data"),
        ("Biopsy of 3 May\nESR1;10\nGATA3;8,5\n", "data"),
        ("gene,value\nESR1,10\nGATA3,8.5\n", "data"),
        ("sample,ESR1,GATA3\ns1,10,8.5\n", "s1"),
        ("gene,17\nESR1,10\nGATA3,8.5\n", "17"),
        (
            "Name\tLength\tEffectiveLength\tTPM\tNumReads\nESR1\t9\t8\t10\t99\nGATA3\t9\t8\t8.5\t77\n",
            "data",
        ),
    ],
)
def test_one_sample_alone(content, name):
    assert read(content)[0].to_dict("index") == {name: {"ESR1": 10, "GATA3": 8.5}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("ESR1,GATA3\n10,8.5\n", "samples have no names"),
        ("s1,s2\n10.5,8.5\n3.25,4\n", "identifiers are missing"),
        ("gene\ts1\ts2\n", "no column of numbers|no rows"),
        (
            CLEAN.replace("1234.5", "high"),
            "line 3: row 'GATA3', column 's1': 'high' is not a number",
        ),
        (CLEAN.replace("10.25", "high"), "line 2: .*'high' is not a number"),
        (CLEAN.replace("-3", "-Inf"), "line 4: .*infinite"),
        (CLEAN.replace("\t1234.5", ""), "line 3: the row has 2 cells"),
        (CSV.replace("1234.5", "1234,5"), "line 3: the row has 4 cells"),
        (CLEAN.replace("6.5", "6,5"), "line 2: .*decimal mark"),
        ("gene\ts1\nESR1\t1,234\nGATA3\t865\n", "decimal mark or a thousands separator"),
        ("gene;s1\nESR1;1.234\nGATA3;865\n", "decimal mark or a thousands separator"),
        (CLEAN.partition("\n")[2], "no header"),
        (CLEAN.replace("GATA3", '"GATA3'), "line 3: .*quotation mark"),
        (CLEAN.encode("utf-16-le"), "UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
        ("#1.2\n5\t1\nName\tDescription\ts1\nESR1\tx\t1\n", "announces 5 genes"),
        (b"PK\x03\x04 not a workbook", "damaged"),
        ("gene\ts1\n1007_s_at\t5\n", "Expected such as 'ESR1'.*found '1007_s_at'"),
    ],
)
def test_a_fault_is_named(content, message):
    said = cli("predict", MODEL, file_of(content), expect=2).err
    assert re.search(f"^Error: [^ ]*data.txt.*({message})", said, re.M)


def test_gene_names_that_became_dates_are_named():
    assert "'2-Sep', '01.03.2024'" in read(CLEAN + "2-Sep\t1\t2\n01.03.2024\t1\t2\n")[1]
    dated = workbook([["gene", "s1"], ["ESR1", 1], [pd.Timestamp("2024-03-01"), 2]])
    assert "2024-03-01" in read(dated)[1]


def test_a_column_of_words_is_not_dropped_silently():
    assert "'s3' holds text" in read("gene,s1,s3\nESR1,1,failed\nGATA3,2,failed\n")[1]


def test_a_library_size_row_is_not_a_gene():
    counts = (3 * (2 ** small_sample(ESR1=9) - 1)).iloc[[0, 0]].set_axis(["s1", "s2"])
    path = file_of(counts.assign(library_size=[3e6, np.nan]).T.to_csv(sep="\t", na_rep="NA"))
    assert inspected(path)["genes"] == 7
    results = cli("predict", OF_COUNTS, path).table
    wanted = RuleSet(small_document()).classify(small_sample(ESR1=9))["p_pos"].item()
    assert float(results["p_pos"]["s1"]) == pytest.approx(wanted)
    assert results["reasons"]["s2"].startswith("library_size_needed")


def test_salmon_gives_counts_or_tpm_and_is_named_by_its_folder():
    text = "Name\tLength\tEffectiveLength\tTPM\tNumReads\nESR1\t9\t8\t10\t99\n"
    path = file_of(text, "run/biopsy7/quant.sf")
    counts, tpm = (inspected(path, "--model", model)["preview"] for model in (OF_COUNTS, MODEL))
    assert (counts.to_dict(), tpm.to_dict()) == (
        {"ESR1": {"biopsy7": 99}},
        {"ESR1": {"biopsy7": 10}},
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("sparse", [False, True])
def test_h5ad(tmp_path, sparse):
    import anndata
    import scipy.sparse

    matrix = scipy.sparse.csr_matrix(WANTED) if sparse else np.array(WANTED)
    obs, var = (
        pd.DataFrame({"label": ["pos", "neg"]}, ["s1", "s2"]),
        pd.DataFrame(index=["ESR1", "GATA3", "FOXC1"]),
    )
    anndata.AnnData(matrix, obs, var).write_h5ad(tmp_path / "x.h5ad")
    np.testing.assert_array_equal(inspected(tmp_path / "x.h5ad")["preview"], WANTED)
    cli("validate", tmp_path / "x.h5ad", "--model", MODEL, "--out", tmp_path)
    labels = pd.read_csv(tmp_path / "samples.tsv", sep="\t", index_col="sample")["label"]
    assert labels.to_dict() == {"s1": "pos", "s2": "neg"}


def test_an_empty_series_matrix_points_to_the_supplementary_files():
    said = cli("inspect", shared("files/geo/GSE99709_series_matrix.txt.gz"), expect=2).err
    assert re.search("table is empty.*supplementary", said)
