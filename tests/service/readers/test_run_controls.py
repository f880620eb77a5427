"""An instrument's failed controls stay with the sample that they belong to."""

import pandas as pd
import pytest

from tests.service.readers.test_instruments import CONTROLS, lane, plate
from tests.support import file_of, inspected

GENES = {"ESR1": 30, "GATA3": 25}


def test_a_no_template_signal_outlasts_the_choice_of_a_column(tmp_path):
    run = plate(tmp_path / "run.txt", GENES, [("", "ESR1", "NTC", 31.5)])
    run.write_text(run.read_text().replace("S1", "Lung"))
    (warning,) = inspected(run, "--value-column", "Lung")["warnings"]
    assert "A no-template well has a signal" in warning


def test_a_failed_lane_outlasts_the_choice_of_a_column(tmp_path):
    rcc = lane(tmp_path / "a.RCC", GENES, density=2.6)
    rcc.write_text(rcc.read_text().replace("ID,S1", "ID,Lung"))
    (warning,) = inspected(rcc, "--value-column", "Lung")["warnings"]
    assert "binding density is 2.6" in warning


@pytest.mark.parametrize("failed", [0, 1])
def test_of_two_samples_with_one_name_only_the_failed_one_fails(failed):
    counts = pd.DataFrame([CONTROLS | GENES] * 2, ["S1", "S1"]).T.rename_axis("gene")
    counts.iloc[1, failed] = 90
    file = inspected(file_of(counts.to_csv()))
    (warning,) = (text for text in file["warnings"] if "positive controls" in text)
    assert [repr(name) in warning for name in file["samples"]] == [failed == 0, failed == 1]
