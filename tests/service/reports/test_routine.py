"""A folder over weeks of use: its runs, their trends, and corrections."""

import json
import re
import shutil
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

from generules.learn import train
from generules.rules.software import VERSION
from tests.support import ROOT, as_measured, cli, synthetic

HEADING = "sample,patient_id,specimen_id,correction,control"


class Folder:
    def __init__(self, model, place):
        self.model, self.place, self.out = model, place, place / "out"

    def write(self, values, *rows, flags=(), file="run.tsv", heading=HEADING, expect=0):
        values.T.to_csv(self.place / file, sep="\t")
        (self.place / "table.csv").write_text("\n".join([heading, *rows]))
        table = ("--subjects", self.place / "table.csv") if rows else ()
        arguments = self.model, self.place / file, "--out", self.out, *table, *flags
        return cli("report", *arguments, expect=expect).err

    @property
    def index(self):
        return json.loads((self.out / "index.json").read_text())

    @property
    def superseded(self):
        reports = self.index["reports"]
        return {stem: own["superseded_by"] for stem, own in reports.items() if own["superseded_by"]}

    def text(self, name):
        return (self.out / name).read_text()

    def files(self):
        return {path.name: path.read_bytes() for path in self.out.iterdir()}


@pytest.fixture
def folder(model, tmp_path):
    return Folder(model, tmp_path)


@pytest.fixture
def samples(unseen):
    """Rows 0 to 2 are of the class A, and rows 6 to 8 of C."""
    return lambda **rows: unseen[0].iloc[list(rows.values())].set_axis(list(rows))


def week(number):
    values = synthetic("ABC", per_class=4, seed=100 + number, shift=3.2)[0]
    return values.set_axis(["POS", *values.index[1:]])


def with_history(folder, values, *rows, n=8):
    """Record one run, and repeat its record, since writing each would be slow."""
    folder.write(values, *rows)
    index = folder.index
    (folder.out / "index.json").write_text(json.dumps(index | {"runs": index["runs"] * n}))


def test_the_index_lists_each_run_once_with_its_controls(folder):
    folder.write(week(1), file="monday.tsv")
    folder.write(week(1), "POS,,,,A", file="monday.tsv")
    folder.write(week(1), "POS,,,,A", file="renamed.tsv")
    folder.write(week(1)[3:4])
    assert "Run 2 is flagged: the control B failed" in folder.write(week(2), "POS,,,,B")
    first, second = folder.index["runs"]
    called = (
        cli("predict", folder.model, folder.place / "monday.tsv").table[1:]["call"] != ""
    ).sum()
    assert (first["version"], first["samples"], first["called"]) == (VERSION, 11, called)
    assert [(own["name"], own["passed"]) for own in first["controls"]] == [("A", True)]
    assert (second["called"], second["controls"][0]["lead"] < 0) == (0, True)
    page = folder.text("index.html")
    assert re.search(r"Run&nbsp;1</b></th>\s*<td>[\d :-]+ UTC</td>", page)
    assert f"{called}&nbsp;of&nbsp;11 ({called / 11:.0%})" in page
    assert "2 runs, 1 flagged" in page


def test_a_run_is_flagged_until_its_control_is_found(folder, samples):
    assert "flagged: a control is missing" in folder.write(samples(S1=0, POS=1), "PSO,,,,A")
    assert "is flagged" not in folder.write(samples(S1=0, POS=1), "POS,,,,A")
    assert len(folder.index["runs"]) == 1


def test_a_blank_control_belongs_to_each_run_that_it_is_in(folder, samples):
    for row in (0, 1):
        values = samples(S1=row, NTC=0)
        values.loc["NTC"] = 0
        folder.write(values, "NTC,,,,none")
    assert [len(run["controls"]) for run in folder.index["runs"]] == [1, 1]


def test_a_laboratory_that_differs_steadily_from_training_gets_its_own_limits(folder):
    offsets = np.random.default_rng(0).normal(0, 0.6, 150)
    assert "Run 1 is flagged: the shift" in folder.write(week(1) + offsets)
    index = folder.index
    (folder.out / "index.json").write_text(json.dumps(index | {"runs": index["runs"] * 6}))
    assert "is flagged" not in folder.write(week(1) + 0.001 + offsets)


def test_a_shallow_first_run_is_flagged_against_training(tmp_path):
    values, labels = synthetic("AB", n_genes=1200)
    counts = (2**values * 100).round()
    train(counts, labels, transform="log2-cpm", no_validate=True).save(tmp_path / "m")
    said = Folder(tmp_path / "m", tmp_path).write((counts[14:26] / 10).round())
    assert "Run 1 is flagged: the depth is" in said


def test_a_shift_too_small_for_the_models_limit_is_flagged_against_earlier_runs(folder):
    with_history(folder, week(1))
    offsets = np.random.default_rng(0).normal(0, 0.6, 150)
    said = folder.write(week(2) + offsets, flags=["--hl7"])
    assert "About this run" not in said
    assert "Run 9 is flagged: the shift of the control genes is" in said
    assert "Runs out of limits: 9." in folder.text("index.html")
    for name in (f"{week(2).index[1]}.html", f"{week(2).index[1]}.hl7"):
        assert "limits for the shift of the control genes" in folder.text(name)
    assert "is flagged" not in folder.write(week(3))


def test_a_first_run_is_judged_by_the_models_own_limit(folder):
    said = folder.write(week(1) + np.random.default_rng(0).normal(0, 2, 150))
    assert "the control genes have moved" in said
    assert "Run 1 is flagged: the shift" in said


def test_a_fading_control_is_flagged_while_it_passes_but_not_under_another_model(folder):
    with_history(folder, week(1), "POS,,,,A")
    index, faded = folder.index, week(2)
    for run in index["runs"]:
        run["controls"][0]["lead"] += 5
    (folder.out / "index.json").write_text(json.dumps(index))
    faded.loc["POS"] = week(1).loc["POS"] + 0.001
    said = folder.write(faded, "POS,,,,A")
    assert re.search(r"Run 9 is flagged: the lead of the control A is [\d.]+, under", said)
    other = folder.place / "other.json"
    other.write_text((folder.model / "rules.json").read_text().replace("Biopsy", "b"))
    folder.model = other
    assert "is flagged" not in folder.write(faded, "POS,,,,A")


def test_the_limits_stay_fixed_so_that_a_slow_drift_crosses_them(folder, samples):
    folder.write(week(1))
    index = folder.index
    shifts = [0.2 + 0.004 * max(k - 20, 0) for k in range(60)]
    runs = [index["runs"][0] | {"shift": shift} for shift in shifts]
    (folder.out / "index.json").write_text(json.dumps(index | {"runs": runs}))
    folder.write(samples(S1=0))
    assert "61 runs, 22 flagged" in folder.text("index.html")


@pytest.mark.parametrize("transform", ["log2-cpm", "delta-ct"])
def test_a_tenth_of_the_depth_is_flagged(tmp_path, transform):
    values, labels = synthetic("ABC")
    measured, options = as_measured(values, transform)
    train(measured, labels, no_validate=True, **options).save(tmp_path / "m")
    folder = Folder(tmp_path / "m", tmp_path)
    with_history(folder, as_measured(week(1), transform)[0])
    assert "the depth is" in folder.write(as_measured(week(2) - np.log2(10), transform)[0])


def test_another_result_for_a_specimen_needs_a_correction(folder, samples):
    folder.write(samples(S1=0, S2=1), "S1,P-1,B-1,,", "S2,P-2,B-2,,", flags=["--hl7"])
    before = folder.files()
    said = folder.write(samples(R1=8, S3=2), "R1,P-1,B-1,,", expect=2)
    assert re.search("Nothing was written.*for 'R1': see 'S1.html'.*'correction'", said)
    assert "P-1" not in said
    assert folder.files() == before


def test_a_correction_keeps_the_old_report_out_of_use_and_links_the_two(folder, samples):
    flags = "--pdf", "--hl7", "--patient-system", "urn:oid:1.2.3"
    folder.write(samples(S1=0), "S1,P-1,B-1,,", flags=flags)
    before = folder.files()
    said = folder.write(samples(S1=8), "S1,P-1,B-1,Extracted again,")
    assert "S1.html is superseded by S1-2.html" in said
    assert "by hand" not in said
    assert sorted(folder.files()) == [
        "S1-2.fhir.json", "S1-2.hl7", "S1-2.html", "S1-2.pdf", "S1.html", "S1.superseded.zip",
        "index.html", "index.json",
    ]  # fmt: skip
    with ZipFile(folder.out / "S1.superseded.zip") as kept:
        for name in ("S1.pdf", "S1.hl7", "S1.fhir.json"):
            assert kept.read(f"SUPERSEDED-{name}") == before[name]
    assert json.loads(folder.text("S1-2.fhir.json"))["type"] == "transaction"
    old = folder.text("S1.html")
    for mark in (
        'data-whose="SUPERSEDED',
        "SUPERSEDED: The expression",
        'href="S1-2.html"',
        "Next",
    ):
        assert mark in old
    assert 'href="S1.html">The report that this supersedes' in folder.text("S1-2.html")
    assert 'Superseded by <a href="S1-2.html">' in folder.text("index.html")
    assert "Corrected: Extracted again" in folder.text("index.html")


def test_no_earlier_command_undoes_a_correction_but_a_new_one_can(folder, samples):
    first, second = (samples(S1=0, S2=1), "S1,P-1,B-1,,"), (samples(S1=8), "S1,P-1,B-1,Again,")
    folder.write(*first)
    folder.write(*second)
    old = folder.text("S1.html")
    assert "'S1' have been superseded" in folder.write(*first)
    folder.write(*second)
    folder.write(samples(S1=8), "S1,P-1,B-1,,")
    assert (folder.superseded, folder.text("S1.html")) == ({"S1": "S1-2"}, old)
    assert folder.index["reports"]["S1-2"]["subject"]["correction"] == "Again"
    assert "that this supersedes" in folder.text("S1-2.html")
    assert [run["samples"] for run in folder.index["runs"]] == [2, 1]
    folder.write(samples(S1=0), "S1,P-1,B-1,The first was right,")
    assert folder.superseded == {"S1": "S1-2", "S1-2": "S1-3"}


@pytest.mark.parametrize("right", ["P-2,B-2", ","])
def test_a_correction_withdraws_a_result_from_the_wrong_patient(folder, samples, right):
    folder.write(samples(S1=0), "S1,P-1,B-1,,", flags=["--hl7"])
    assert "give the sample a 'correction'" in folder.write(samples(S1=0), f"S1,{right},,")
    said = folder.write(samples(S1=0), f"S1,{right},Wrong patient,")
    assert "withdrawn from its patient's health record by hand" in said
    assert "filed under the wrong patient" in folder.text("S1.html")
    folder.write(samples(S1=0), "S1,P-1,B-1,,", flags=["--hl7"])
    assert folder.superseded == {"S1": "S1-2"}
    assert not any("P-1" in path.read_text() for path in folder.out.glob("*.hl7"))


def test_swapped_samples_each_replace_their_own_patients_result(folder, samples):
    folder.write(samples(S1=0, S2=8), "S1,P-1,B-1,,", "S2,P-2,B-2,,")
    said = folder.write(samples(S1=0, S2=8), "S1,P-2,B-2,Swapped,", "S2,P-1,B-1,Swapped,")
    assert folder.superseded == {"S1": "S2-2", "S2": "S1-2"}
    assert "by hand" not in said
    assert len(folder.index["runs"]) == 1


def test_one_of_two_blocks_is_corrected_alone(folder, samples):
    folder.write(samples(S1=0, S2=1), "S1,P-1,B-1,,", "S2,P-1,B-1,,")
    folder.write(samples(S2=1), "S2,P-1,B-1,,")
    folder.write(samples(S1=2), "S1,P-1,B-1,Again,")
    assert folder.superseded == {"S1": "S1-2"}


def test_a_control_that_is_declared_late_withholds_a_call_only_by_a_correction(folder, samples):
    values = samples(S1=0, POS=8)
    folder.write(values, "S1,P-1,B-1,,")
    folder.write(values, "S1,P-1,B-1,,", "POS,,,,A", expect=2)
    folder.write(values, "S1,P-1,B-1,The control failed,", "POS,,,,A")
    assert folder.index["reports"][folder.superseded["S1"]]["status"] == "rejected"


def test_a_correction_that_supersedes_nothing_says_so(folder, samples):
    assert "supersedes no report" in folder.write(samples(S1=0), "S1,P-1,B-1,Again,")


def test_a_stem_that_a_superseded_report_links_to_goes_to_no_other_patient(folder, samples):
    folder.write(samples(S1=0), "S1,P-1,B-1,,")
    folder.write(samples(S1=1), "S1,P-1,B-1,Again,")
    (folder.out / "S1-2.html").unlink()
    folder.write(samples(S1=8), "S1,P-2,B-2,,")
    assert list(folder.index["reports"]) == ["S1", "S1-3"]


def test_a_report_of_an_earlier_release_can_be_corrected(tmp_path):
    released = ROOT / "tests/released"
    folder = Folder(released / "format3-counts", tmp_path)
    shutil.copytree(released / "reports-format3", folder.out)
    values = pd.read_csv(folder.model / "samples.tsv", sep="\t", index_col=0).T[1:2]
    heading, row = "sample,patient_id,specimen_id,order_id,correction", "patient-7-001,P-1,S-1,O-1,"
    folder.write(values, row, heading=heading, expect=2)
    assert "by hand" in folder.write(values, f"{row}Again", heading=heading)
    assert folder.superseded == {"patient-7-000": "patient-7-001"}
    assert "This report is superseded" in folder.text("patient-7-000.html")
    assert not (folder.out / "patient-7-000.hl7").exists()


def number(folder, stem):
    return re.search(r"ORC\|RE\|[^|]*\|(\w+)", folder.text(f"{stem}.hl7"))[1]


def test_naming_an_unnamed_report_needs_a_correction_as_a_new_one_does(folder, samples):
    folder.write(samples(S1=0), "S1,P-1,B-1,,")
    folder.write(samples(R1=8))
    folder.write(samples(R1=8), "R1,P-1,B-1,,", expect=2)
    folder.write(samples(R1=8), "R1,P-1,B-1,Again,")
    assert folder.superseded == {"S1": "R1"}


def test_a_specimen_with_no_patient_needs_a_correction_too(folder, samples):
    folder.write(samples(S1=0, POS=8), "S1,,B-1,,", "POS,,,,A")
    folder.write(samples(S1=0, POS=8), "S1,,B-1,,", expect=2)
    folder.write(samples(S1=1), "S1,,B-1,Again,")
    assert folder.superseded == {"S1": "S1-2"}


def test_a_block_keeps_its_number_when_it_is_written_or_corrected_alone(folder, samples):
    folder.write(samples(S1=0, S2=1), "S1,P-1,B-1,,", "S2,P-1,B-1,,", flags=["--hl7"])
    before = number(folder, "S1"), number(folder, "S2")
    folder.write(samples(S2=1), "S2,P-1,B-1,,")
    assert "by hand" not in folder.write(samples(S1=2), "S1,P-1,B-1,Again,")
    assert (number(folder, "S1-2"), number(folder, "S2")) == before


def test_a_report_that_gains_an_id_says_that_its_old_message_stays(folder, samples):
    folder.write(samples(S1=0), "S1,P-1,,,", flags=["--hl7"])
    assert "sent for S1.html before, no new" in folder.write(samples(S1=0), "S1,P-1,B-1,,")


def test_a_filed_report_that_is_held_later_goes_to_no_other_patient_unnoticed(folder, samples):
    values, heading = samples(S1=0, S2=1), "sample,patient_id,patient_name"
    folder.write(values, "S1,P-1,Ann", heading=heading, flags=["--hl7"])
    folder.write(values, "S1,P-1,Ann", "S2,P-1,Bob", heading=heading)
    said = folder.write(values, "S1,P-2,Ann", heading=heading)
    assert "the same values under other ids, in 'S1.html'" in said
    assert folder.index["reports"]["S1"]["subject"]["patient_id"] == "P-1"


def test_a_command_with_fewer_details_does_not_revive_a_withdrawn_result(folder, samples):
    for row in ("S1,P-1,,,", "S1,P-1,B-1,,", "S1,P-2,B-2,Wrong patient,"):
        folder.write(samples(S1=0), row)
    assert "have been superseded" in folder.write(samples(S1=0), "S1,P-1,,,")
    assert list(folder.index["reports"]) == ["S1", "S1-2"]


def test_a_blank_wells_correction_withdraws_no_other_plates_blank(folder, samples):
    folder.write(samples(A1=0) * 0, "A1,P-1,B-1,,", file="monday.tsv")
    folder.write(samples(A1=0) * 0, "A1,P-2,B-2,Again,", file="friday.tsv")
    assert folder.superseded == {}


def test_a_run_has_the_controls_that_its_reports_name_even_if_seen_before(folder, samples):
    folder.write(samples(S1=0, POS=8), "POS,,,,A")
    assert "Run 2 is flagged: the control A failed" in folder.write(
        samples(S2=1, POS=8), "POS,,,,A"
    )


def test_one_specimen_under_two_patients_is_pointed_out(folder, samples):
    folder.write(samples(S1=0), "S1,P-1,B-1,,")
    assert "'S1', 'R1' have one specimen id" in folder.write(samples(R1=1), "R1,P-11,B-1,,")


def test_a_correction_of_no_is_no_reason(folder, samples):
    folder.write(samples(S1=0), "S1,P-1,B-1,No,")
    folder.write(samples(S1=1), "S1,P-1,B-1,No,", expect=2)


def test_the_index_puts_a_failed_control_first_and_says_of_which_run_a_well_is(folder, samples):
    folder.write(samples(S1=0, POS=1), "POS,,,,A")
    folder.write(samples(S1=2, POS=8), "POS,,,,A")
    page = folder.text("index.html")
    assert re.findall(r'"row"><a href="(.*?).html', page) == ["POS-2", "S1-2", "S1", "POS"]
    assert "S1 of run 2&#39;: These controls of the plate failed" in page
