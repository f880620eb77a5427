"""No sample is dropped without a question, and each gets its own label."""

import pandas as pd
import pytest

from tests.service.readers.cohort import LABELS, NEW, TRAINING, assert_same, read, text_of
from tests.support import cli, file_of, inspected, scratch


def ids_last(table):
    return text_of(table.assign(gene=table.index), index=False)


def trained(*arguments):
    return cli("train", *arguments, "--out", scratch(), "--no-validate").err


@pytest.mark.parametrize("endings", [["", ".1", ".2"], ["", "_2", "_3"], [".x", ".y", ""]])
def test_a_heading_that_a_merge_numbered_gets_a_question(er_model, endings):
    content = text_of(NEW[:3].set_axis([f"TPM{ending}" for ending in endings]).T)
    with pytest.raises(ValueError, match="a sample, beside 'TPM'"):
        read(er_model, content)
    assert len(read(er_model, content, value_column=["*"])[0]) == 3


def test_a_header_of_two_lines_may_have_the_ids_last(er_model):
    columns = {name: pd.DataFrame({"RPKM": x, "reads": x * 3 // 1}) for name, x in NEW.iterrows()}
    assert_same(read(er_model, ids_last(pd.concat(columns, axis=1)))[0], NEW)


def test_counts_in_the_first_column_are_not_taken_for_the_genes_ids():
    found = inspected(file_of(ids_last(NEW.T.round().astype(int))))
    assert (found["samples"], found["genes"]) == (list(NEW.index), 40)
    names = [a + b for a in "BCDFG" for b in "aeiouy"]
    matrix = file_of(ids_last(TRAINING.set_axis(names).T.round().astype(int)))
    labels = file_of(text_of(LABELS.set_axis(names).rename_axis("sample")))
    assert "30 samples (15 A, 15 B) and 40 genes" in trained(matrix, "--labels", labels)


def test_the_trunk_authors_format_holds_its_labels():
    classes = "#CLASSMEM\tER\t" + "\t".join("A" * 14 + "B" * 16)
    assert "(14 A, 16 B)" in trained(file_of(f"{classes}\n{text_of(TRAINING.T)}"))
    short = file_of(f"{classes[:-2]}\n{text_of(TRAINING.T)}")
    assert "29 labels are listed for 30" in cli("inspect", short, expect=2).err


def test_matrices_whose_samples_share_names_each_take_their_own_labels():
    names, arguments = pd.Index([f"s{k}" for k in range(15)], name="sample"), []
    for half in (slice(0, None, 2), slice(None, None, -2)):
        arguments.append(file_of(text_of(TRAINING[half].set_axis(names).T)))
        arguments += ["--labels", file_of(text_of(LABELS[half].set_axis(names)))]
    assert "30 samples (15 A, 15 B)" in trained(*arguments)
