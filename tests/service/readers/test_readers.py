import gzip
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from generules.rules import RuleSet
from generules.service.readers.expression import read_samples, read_table
from generules.service.readers.source import Known, Limits, Source
from tests.support import shared, small_document

RULES = RuleSet(small_document())
CLEAN = "gene\ts1\ts2\nESR1\t10.25\t6.5\nGATA3\t1234.5\tNA\nFOXC1\t-3\t0.125\n"
WANTED = [[10.25, 1234.5, -3], [6.5, np.nan, 0.125]]
CSV = CLEAN.replace("\t", ",")
EUROPEAN = CLEAN.replace("\t", ";").replace(".", ",")


def read(content, name="data.txt", limits=None):
    data = content.encode() if isinstance(content, str) else content
    (profiles,) = read_samples([Source(name, data, limits or Limits())], RULES)
    return profiles, " ".join(warning.message for warning in profiles.warnings.get(0, ()))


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
    profiles, _ = read(content)
    assert (profiles.samples, profiles.genes) == (["s1", "s2"], ["ESR1", "GATA3", "FOXC1"])
    np.testing.assert_array_equal(profiles.values, WANTED)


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
    profiles, _ = read(content)
    assert (profiles.samples, profiles.genes, profiles.values.tolist()) == (
        [name],
        ["ESR1", "GATA3"],
        [[10, 8.5]],
    )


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
    with pytest.raises(ValueError, match=f"^data.txt.*({message})"):
        read(content)


def test_gene_names_that_became_dates_are_named():
    assert "'2-Sep', '01.03.2024'" in read(CLEAN + "2-Sep\t1\t2\n01.03.2024\t1\t2\n")[1]
    dated = workbook([["gene", "s1"], ["ESR1", 1], [pd.Timestamp("2024-03-01"), 2]])
    assert "2024-03-01" in read(dated)[1]


def test_a_column_of_words_is_not_dropped_silently():
    assert "'s3' holds text" in read("gene,s1,s3\nESR1,1,failed\nGATA3,2,failed\n")[1]


def test_a_library_size_row_is_not_a_gene():
    profiles, _ = read(CLEAN + "library_size\t3000000\tNA\n")
    assert len(profiles.genes) == 3
    np.testing.assert_array_equal(profiles.library_size, [3e6, np.nan])


def test_salmon_gives_counts_or_tpm_and_is_named_by_its_folder():
    source = Source(
        "run/biopsy7/quant.sf",
        b"Name\tLength\tEffectiveLength\tTPM\tNumReads\nESR1\t9\t8\t10\t99\n",
    )
    counts, tpm = (read_table(source, Known(prefer)) for prefer in (True, False))
    assert (counts.samples, counts.values.item(), counts.counts) == (["biopsy7"], 99, True)
    assert (tpm.values.item(), tpm.counts) == (10, False)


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
    table = read_table(Source.at(tmp_path / "x.h5ad"), Known())
    np.testing.assert_array_equal(table.values, WANTED)
    assert table.sample_details == {"label": ["pos", "neg"]}


@pytest.mark.parametrize(
    ("limits", "what"),
    [
        (Limits(unpacked_bytes=30), "when unpacked"),
        (Limits(line_characters=12), "characters in a line"),
        (Limits(genes=2), "2 genes"),
        (Limits(samples=1), "1 samples"),
        (Limits(values=5), "5 values"),
    ],
)
def test_limits(limits, what):
    with pytest.raises(ValueError, match=f"more than the limit of .*{what}"):
        read(gzip.compress(CLEAN.encode(), mtime=0), limits=limits)


def test_a_file_or_workbook_past_the_limit_is_refused_unread(tmp_path):
    (tmp_path / "big").write_text(CLEAN)
    with pytest.raises(ValueError, match="limit of 10 bytes"):
        read_table(Source("big", tmp_path / "big", Limits(file_bytes=10)), Known())
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", b"0" * 10**6)
    with pytest.raises(ValueError, match="workbook when unpacked"):
        read(data.getvalue(), limits=Limits(unpacked_bytes=10**6))


@pytest.mark.parametrize(
    ("path", "genes", "samples", "first"),
    [
        ("genepattern/all_aml_train.gct", 7129, 38, -214),
        ("genepattern/all_aml_test.gct", 7129, 35, -214),
        ("genepattern/aml_aml_train_marker_selection.gct", 7129, 38, -4),
        ("genepattern/all_aml_train.res", 7129, 38, -214),
        ("geo/GSE14520-GPL571_series_matrix.txt.gz", 22268, 43, 6.471),
        ("counts/counts.txt", 20, 8, 0),
        ("counts/counts.tsv", 49768, 1, 0),
        ("counts/WTCHG_536273_229157.tsv", 3551, 1, 148),
        ("counts/ERR188021.genes.results", 25343, 1, 55),
        ("counts/test_set_1.final.tsv.gz", 95, 1, 429),
        ("cbioportal/data_expression_median.txt", 6, 526, 1.4345),
        ("tables/denseDataOnlyDownload.tsv", 33, 568, 12.22),
        ("tables/cervical.txt", 714, 58, 865),
        ("tables/data_set_ALL_AML_train.xlsx", 7129, 38, -214),
        ("tables/data_set_ALL_AML_independent.csv", 7129, 34, -342),
        ("trunk_format/test_data.txt", 1000, 200, 0.576184945024649),
    ],
)
def test_real_files(path, genes, samples, first):
    table = read_table(Source.at(shared(f"files/{path}")), Known())
    assert (table.values.T.shape, table.values[0, 0]) == ((genes, samples), first)
    assert table.counts == path.startswith("counts/")


def test_an_empty_series_matrix_points_to_the_supplementary_files():
    with pytest.raises(ValueError, match=r"table is empty.*supplementary"):
        read_table(Source.at(shared("files/geo/GSE99709_series_matrix.txt.gz")), Known())
