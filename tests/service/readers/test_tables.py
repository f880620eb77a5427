"""What only the readers' own table can show: each of a large file's values, and small limits."""

import gzip
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.styles import PatternFill

from generules.rules import RuleSet
from generules.service.readers.expression import read_samples, read_table
from generules.service.readers.rows import open_rows
from generules.service.readers.source import Hints, Limits, Source
from tests.service.readers.cohort import CLEAN, NEW, text_of
from tests.support import shared, synthetic


def read(path):
    return read_table(Source.at(path), Hints())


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
        read_table(Source("a.gz", gzip.compress(CLEAN.encode(), mtime=0), limits), Hints())


def test_a_file_or_workbook_past_the_limit_is_refused_by_its_size(tmp_path):
    (tmp_path / "big").write_text(CLEAN)
    with pytest.raises(ValueError, match="limit of 10 bytes"):
        read_table(Source("big", tmp_path / "big", Limits(file_bytes=10)), Hints())
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", b"0" * 10**6)
    with pytest.raises(ValueError, match="workbook when unpacked"):
        read_table(Source("a.xlsx", data.getvalue(), Limits(unpacked_bytes=10**6)), Hints())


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
    table = read_table(Source.at(shared(f"files/{path}")), Hints())
    assert (table.values.T.shape, table.values[0, 0]) == ((genes, samples), first)
    assert (table.holds == {"counts"}) == path.startswith("counts/")


def test_the_limits_are_on_genes_and_samples_not_on_rows(er_model):
    content, rules = text_of(NEW.stack().rename("value")).encode(), RuleSet.load(er_model)
    (found,) = read_samples([Source("long", content, Limits(genes=40, samples=6))], rules)
    assert found.values.shape == (6, 40)
    with pytest.raises(ValueError, match="limit of 39 genes"):
        read_samples([Source("long", content, Limits(genes=39, samples=6))], rules)


def test_a_table_of_counts_loses_its_controls():
    path = shared("cohorts/ovarian_ncounter/counts.tsv")
    kinds = pd.read_csv(path, sep="\t", index_col="Name")["Code.Class"]
    assert read(path).genes == [
        gene.strip() for gene in kinds.index[kinds.isin(["Endogenous", "Housekeeping"])]
    ]


def test_ids_that_look_like_values_stay_ids_in_any_order():
    header, *rows = shared("cases/samples/numeric_ids.tsv").read_text().splitlines()
    for order in (rows, rows[::-1]):
        table = read_table(Source("a.tsv", "\n".join([header, *order]).encode()), Hints())
        assert {"810059", "810059.1"} <= set(table.genes)
        assert len(table.samples) == 6


def test_an_overlong_id_is_refused():
    with pytest.raises(ValueError, match="limit of 500"):
        read_table(Source("a.tsv", CLEAN.replace("ESR1", "G" * 501).encode()), Hints())


def test_only_salmons_reads_are_marked_as_counts():
    text = b"Name\tLength\tEffectiveLength\tTPM\tNumReads\nESR1\t9\t8\t10\t99\n"
    tables = [
        read_table(Source("quant.sf", text), Hints(prefer_counts=prefer))
        for prefer in (True, False)
    ]
    assert [(table.values.item(), table.holds) for table in tables] == [
        (99, {"counts"}),
        (10, {"TPM"}),
    ]


def test_biomarks_999_is_undetected():
    biomark, quantstudio = (
        read(shared(f"cases/instruments/{n}")) for n in ("biomark.csv", "quantstudio.txt")
    )
    assert np.array_equal(biomark.values, quantstudio.values)
    assert biomark.values.max() == 40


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
    table = read_table(Source("s.txt", text.encode()), Hints())
    assert table.summary.startswith(program)
    assert table.values.tolist() == [values[measurement].tolist()]
    assert table.holds == {"counts"}
