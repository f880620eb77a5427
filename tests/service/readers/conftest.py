"""A small cohort under real gene names, and a model of it."""

import pytest

from tests.service.readers.cohort import LABELS, TRAINING
from tests.support import cli, shared, write_cohort


@pytest.fixture(scope="session")
def er_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("er")
    cli("train", *write_cohort(folder, TRAINING, LABELS), "--out", folder / "er", "--no-validate")
    return folder / "er"


@pytest.fixture(scope="session")
def cases_model(tmp_path_factory):
    """The model that the reference cases are for."""
    cohort = shared("cases/train.tsv"), "--labels", shared("cases/labels.tsv")
    cli("train", *cohort, "--out", folder := tmp_path_factory.mktemp("cases"), "--no-validate")
    return folder
