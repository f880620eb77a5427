"""What training makes of values and genes whose headings mislead."""

import json

import numpy as np

from generules.rules import RuleSet
from tests.service.readers.cohort import LABELS, TRAINING, text_of
from tests.support import cli


def test_logarithms_headed_as_counts_are_not_logged_again(tmp_path):
    values, labels = tmp_path / "values.tsv", tmp_path / "labels.tsv"
    values.write_text(text_of(np.log2(TRAINING).stack().rename("vst_counts")))
    labels.write_text(text_of(LABELS.rename("label")))
    cli("train", values, "--labels", labels, "--out", tmp_path / "m", "--no-validate")
    assert RuleSet.load(tmp_path / "m").document["input"]["transform"] == "none"


def test_a_mouses_genes_are_not_clinical_columns(tmp_path):
    table = TRAINING.rename(columns={"ESR1": "Bmi1", "GATA3": "Id1"})
    (tmp_path / "mouse.tsv").write_text(text_of(table.assign(Age=60)))
    (read,) = json.loads(cli("inspect", tmp_path / "mouse.tsv", "--json").out)["files"]
    assert [c["heading"] for c in read["columns"] if c["role"] == "gene"] == list(table.columns)
