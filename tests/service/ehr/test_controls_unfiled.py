"""Controls through the routes and `report`: they decide on their plate, and are never filed."""

import io

import hl7
import pytest

from tests.service.ehr.conftest import HL7, IDS, cards, resources, written
from tests.support import cli, local_app

TABLE = "sample,patient_id,control,order_id\npatient-1-000,P-1,,\npatient-1-008,,C," + "O" * 30


def plate(samples, control):
    """A patient's sample, and a control that is called A and has no patient id."""
    qc = samples[0] | {"id": "QC", "subject": {"control": control}}
    return [samples[0] | {"subject": IDS}, qc]


@pytest.mark.parametrize("system", [None, "urn:oid:1.2.3"])
@pytest.mark.parametrize(
    ("control", "summary", "indicator"),
    [("A", "A,", "info"), ("B", "No call", "warning"), ("none", "No call", "warning")],
)
def test_a_control_decides_on_a_json_request_and_gets_no_message(
    model, samples, system, control, summary, indicator
):
    client, given = local_app(model, patient_system=system).test_client(), plate(samples, control)
    found = client.post("/api/v1/models/tumours/classify", json={"samples": given}).json["results"]
    assert [own["code"] for own in found[0]["reasons"]] == ["failed_control"] * (control != "A")
    bundle = written(client, given).json
    assert [own["identifier"][0]["value"] for own in resources(bundle, "Specimen")] == ["called"]
    (message,) = hl7.split_file(written(client, given, HL7).text)
    assert ("failed_control" in message) == (control != "A")
    (card,) = cards(client, resources(bundle, "Observation"))
    assert (card["summary"][: len(summary)], card["indicator"]) == (summary, indicator)
    assert ("QC passed" if control == "A" else "QC failed") in card["detail"]


@pytest.mark.parametrize("system", [None, "urn:oid:1.2.3"])
def test_controls_alone_give_an_empty_answer(model, samples, system):
    client, given = local_app(model, patient_system=system).test_client(), plate(samples, "A")[1:]
    assert set(written(client, given).json) == {"resourceType", "type"}
    assert written(client, given, HL7).text == ""


def test_an_uploaded_control_gets_no_message(client, unseen_file):
    files = {"file": unseen_file.read_bytes(), "subjects": TABLE.encode()}
    data = {name: (io.BytesIO(content), f"{name}.txt") for name, content in files.items()}
    found = client.post("/api/v1/models/tumours/report", data=data, headers={"Accept": HL7})
    names = [hl7.parse(text)["SPM.2.1.2"] for text in hl7.split_file(found.text)]
    assert names == [f"patient-1-00{k}" for k in range(8)]


def test_the_command_writes_no_message_for_a_control_and_asks_nothing_of_it(
    model, unseen, tmp_path
):
    unseen[0].iloc[[0, 8]].T.to_csv(tmp_path / "run.tsv", sep="\t")
    (tmp_path / "s.csv").write_text(TABLE)
    options = "--subjects", tmp_path / "s.csv", "--hl7", "--patient-system", "urn:oid:1.2.3"
    said = cli("report", model, tmp_path / "run.tsv", *options, "--out", tmp_path).err
    assert [path.name for path in tmp_path.glob("patient-1-008*")] == ["patient-1-008.html"]
    assert len(list(tmp_path.glob("patient-1-000*"))) == 3
    assert "FHIR" not in said
    assert "HL7" not in said
