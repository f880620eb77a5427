"""What training makes of values and genes whose headings mislead."""

import numpy as np

from generules.rules import RuleSet
from generules.service.readers.expression import read_table
from generules.service.readers.source import Known, Source
from tests.service.readers.cohort import LABELS, TRAINING, text_of
from tests.support import cli


def test_logarithms_headed_as_counts_are_not_logged_again(tmp_path):
    values, labels = tmp_path / "values.tsv", tmp_path / "labels.tsv"
    values.write_text(text_of(np.log2(TRAINING).stack().rename("vst_counts")))
    labels.write_text(text_of(LABELS.rename("label")))
    cli("train", values, "--labels", labels, "--out", tmp_path / "m", "--no-validate")
    assert RuleSet.load(tmp_path / "m").file.input.transform == "none"


def test_a_mouses_genes_are_not_clinical_columns():
    table = TRAINING.rename(columns={"ESR1": "Bmi1", "GATA3": "Id1"})
    found = read_table(Source("mouse.tsv", text_of(table.assign(Age=60)).encode()), Known())
    assert found.genes == list(table.columns)
