"""A control that fails withholds the calls of its plate, and of no other."""

import html
import io
import json
import re

import pytest

from tests.support import cli, local_app, rule_file, saved

# The rows of `unseen` are three of A, three of B and three of C.
PLATE = {"POS": 0, "S1": 3, "S2": 6}


@pytest.fixture
def inputs(unseen, tmp_path):
    def write(table, plates):
        for name, wells in plates.items():
            values = unseen[0].iloc[[row or 0 for row in wells.values()]].set_axis(list(wells))
            values.loc[[well for well, row in wells.items() if row is None]] = 0.0  # Water.
            values.T.to_csv(tmp_path / name, sep="\t")
        (tmp_path / "whose.csv").write_text(table)
        return [*(tmp_path / name for name in plates), "--subjects", tmp_path / "whose.csv"]

    return write


@pytest.fixture
def predict(model, inputs):
    def run(table, plates=None, model=model):
        given = inputs(table, plates or {"plate.tsv": PLATE})
        return json.loads(cli("predict", model, *given, "--json").out)["results"]

    return run


def answers(results):
    return [result["call"] or result["reasons"][0]["code"] for result in results]


@pytest.mark.parametrize("typed", ["A", "a"])
def test_a_control_that_passes_changes_no_number(predict, typed):
    plain, controlled = (
        predict("sample,order_id\nS1,1\n"),
        predict(f"sample,Control\nPOS,{typed}\n"),
    )
    assert answers(controlled) == ["A", "B", "C"]
    assert [r["probabilities"] for r in controlled] == [r["probabilities"] for r in plain]


@pytest.mark.parametrize("typed", ["B", "none", "NONE"])
def test_a_control_with_another_result_stops_its_plate(predict, typed):
    results = predict(f"sample,control\nPOS,{typed}\nS1,\nS2,NA\n")
    assert answers(results) == ["A", "failed_control", "failed_control"]
    assert results[1]["status"] == "rejected"


@pytest.mark.parametrize(("typed", "wanted"), [("none", "B"), ("A", "failed_control")])
def test_water_must_get_no_call(predict, typed, wanted):
    results = predict(f"sample,control\nNTC,{typed}\n", {"plate.tsv": {"NTC": None, "S1": 3}})
    assert answers(results)[1] == wanted


@pytest.mark.parametrize(
    "table", ["sample,control\nPOS,A\n", "plate,sample,control\np1,POS,A\np2,POS,A\n"]
)
def test_only_the_plate_of_the_failed_control_is_stopped(predict, table):
    results = predict(table, {"p1.tsv": {"POS": 4, "S1": 3}, "p2.tsv": {"POS": 1, "S2": 6}})
    assert answers(results) == ["B", "failed_control", "A", "C"]


def test_a_control_in_a_file_of_its_own_speaks_for_the_batch(predict):
    files = {"a.tsv": {"POS": 4}, "b.tsv": {"S1": 3}, "c.tsv": {"S2": 6, "S3": 7}}
    assert answers(predict("sample,control\nPOS,A\n", files)) == ["B", *["failed_control"] * 3]


@pytest.mark.parametrize(
    ("table", "stopped"),
    [
        ("sample,control\nPSO,A\n", True),
        ("file,sample,control\nplate,PSO,A\n", True),
        ("file,sample,control\nplate,POS,A\nlast_week,PSO,A\n", False),
    ],
)
def test_a_control_that_was_not_run_has_not_passed(predict, table, stopped):
    assert answers(predict(table))[1] == ("failed_control" if stopped else "B")


def test_a_control_cannot_pass_for_lack_of_a_tumour_content(predict, model):
    document = rule_file(model)
    document["checks"]["min_tumour_content"] = 30
    table = "sample,control,tumour_content\nPOS,{},\nS1,,60\n"
    for typed, wanted in (("none", "failed_control"), ("A", "B")):
        assert answers(predict(table.format(typed), model=saved(document)))[1] == wanted


def test_a_control_of_an_unknown_class_is_an_error(model, inputs):
    given = inputs("sample,control\nPOS,positive\n", {"plate.tsv": PLATE})
    assert "'A', 'B', 'C', or 'none'" in cli("predict", model, *given, expect=2).err


@pytest.mark.parametrize(("typed", "said"), [("A", "POS passed"), ("B", "POS failed")])
def test_reports_say_how_the_controls_did(model, inputs, tmp_path, typed, said):
    given = inputs(f"sample,control,patient_id\nPOS,{typed},\nS1,,P1\nS2,,P2\n", {"p.tsv": PLATE})
    cli("report", model, *given, "--out", out := tmp_path / "out", "--hl7", "--fhir")
    assert said in (out / "S1.html").read_text()
    assert said in (out / "S1.hl7").read_text()
    assert [path.name for path in out.glob("POS*")] == ["POS.html"]

    client, (plate, _, whose) = local_app(model).test_client(), given
    files = {"file": plate, "subjects": whose}
    page = client.post(
        "/", data={k: (io.BytesIO(p.read_bytes()), p.name) for k, p in files.items()}
    )
    ticket = html.unescape(re.findall('name="ticket" value="(.*?)"', page.text)[1])
    again = client.post("/download", data={"ticket": ticket}).text
    assert said in again
    assert ("a control of its plate failed" in again) == (typed == "B")


def test_the_samples_of_a_json_request_are_one_plate(model, unseen):
    samples = [{"id": name, "values": unseen[0].iloc[row].to_dict()} for name, row in PLATE.items()]
    samples[0]["subject"] = {"control": "none"}
    client = local_app(model).test_client()
    answer = client.post("/api/v1/models/tumours/classify", json={"samples": samples})
    assert answers(answer.json["results"]) == ["A", "failed_control", "failed_control"]


def test_an_absent_control_does_not_fail_one_that_ran(predict):
    assert answers(predict("sample,control\nPOS,A\nNEG,none\n")) == ["A", *["failed_control"] * 2]


@pytest.mark.parametrize(("typed", "wanted"), [("none", "B"), ("A", "failed_control")])
def test_water_that_is_not_read_as_a_sample_got_no_call(model, unseen, tmp_path, typed, wanted):
    plate = unseen[0][3:7].set_axis(["S1", "S2", "S3", "S4"]).T.assign(NTC=0)
    plate.loc[["GENE7", "GENE70"], "NTC"] = 1
    plate.to_csv(file := tmp_path / "plate.tsv", sep="\t")
    (whose := tmp_path / "whose.csv").write_text(f"sample,control\nntc,{typed}\n")
    run = cli("predict", model, file, "--subjects", whose, "--json")
    assert "left out: 1 column ('NTC')" in run.err
    assert answers(json.loads(run.out)["results"])[0] == wanted
    assert ("ntc gave no profile" in run.err) == (typed == "none")
