"""FHIR and HL7, as other people's parsers read them."""

import json
import subprocess

import hl7
import pytest
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.parser import parse_message

from generules.rules import RuleSet
from tests.service.ehr.conftest import IDS, resources, written
from tests.support import ROOT, cli, local_app, node_tool, program

VALIDATE = """
const { indexStructureDefinitionBundle, validateResource } = require("@medplum/core");
const { readJson } = require("@medplum/definitions");
for (const part of ["types", "resources"]) {
  indexStructureDefinitionBundle(readJson(`fhir/r4/profiles-${part}.json`));
}
function faults(resource) {
  try { return validateResource(resource); } catch (error) { return error.outcome.issue; }
}
console.log(JSON.stringify(JSON.parse(require("fs").readFileSync(0)).map(faults)));
"""


def test_the_bundle_is_valid_r4(client, samples, model):
    node_tool("@medplum/core/package.json")
    bundle = written(client, samples).json
    spoiled = resources(bundle, "Patient")[0] | {"birthDate": "25.3.1960"}
    corrected = [own | {"subject": IDS | {"correction": "Run again"}} for own in samples]
    batch = written(local_app(model, patient_system="urn:oid:1.2").test_client(), corrected).json
    bundles = [bundle, batch, *resources(batch, "Bundle")]
    given = [spoiled, *bundles, *(entry["resource"] for own in bundles for entry in own["entry"])]
    command = [program("node"), "--experimental-websocket", "-e", VALIDATE]
    found = subprocess.check_output(command, input=json.dumps(given), text=True, cwd=ROOT / "tests")
    noticed, *errors = json.loads(found)
    assert noticed
    assert [error for own in errors for error in own if error["severity"] == "error"] == []


def test_the_bundle_says_whose_it_is_and_how_it_ended(client, samples, model):
    bundle = written(client, samples).json
    by_url = {entry["fullUrl"]: entry["resource"] for entry in bundle["entry"]}
    called, unsure, rejected = resources(bundle, "DiagnosticReport")
    patient = by_url[called["subject"]["reference"]]
    assert (patient["identifier"][0]["value"], patient["birthDate"]) == ("P|1^2", "1960-03-25")
    assert by_url[called["basedOn"][0]["reference"]]["identifier"] == [{"value": "O-1"}]
    assert [own["coding"][0]["code"] for own in (called["code"], *called["category"])] == [
        "51969-4",
        "GE",
    ]
    assert (called["effectiveDateTime"], "subject" in rejected) == ("2024-03-09", False)
    assert [own["status"] for own in (unsure, rejected)] == ["preliminary", "cancelled"]
    assert [own["conclusion"].split()[0] for own in (unsure, rejected)] == [
        "Indeterminate.",
        "Rejected.",
    ]
    parts = by_url[called["result"][-1]["reference"]]["component"]
    values = {own["code"]["coding"][0]["code"]: own["valueQuantity"]["value"] for own in parts}
    assert set(values) >= set(RuleSet.load(model).genes)
    assert values.items() <= samples[0]["values"].items()


def test_hl7_is_valid_and_keeps_users_text(client, samples):
    texts = hl7.split_file(written(client, samples, "x-application/hl7-v2+er7").text)
    for text in texts:
        parsed = parse_message(text, validation_level=VALIDATION_LEVEL.STRICT)
        assert (parsed.name, parsed.version, parsed.validate()) == ("ORU_R01", "2.5.1", True)
    called, unsure, rejected = map(hl7.parse, texts)
    fields = "PID.3", "PID.5.1.1", "PID.5.1.2", "PID.7", "PID.8", "OBR.2", "OBR.7", "SPM.2.1.1"
    assert [called[field] for field in fields] == [
        "P|1^2", "山田~&\\", "Zoë OBX|", "19600325", "F", "O-1", "20240309143000", "SP-1",
    ]  # fmt: skip
    assert [(own["OBX.5"], own["OBR.25"]) for own in (called, unsure, rejected)] == [
        ("A", "P"), ("Indeterminate", "P"), ("", "X"),
    ]  # fmt: skip
    assert "PID" not in texts[2]


def test_the_command_writes_a_message_beside_each_report(model, unseen_file, tmp_path):
    cli("report", model, unseen_file, "--out", tmp_path, "--hl7")
    found = hl7.parse((tmp_path / "patient-1-008.hl7").read_bytes())
    assert (found["MSH.18"], found["OBX.5"]) == ("UNICODE UTF-8", "C")
    assert "For research use only" in str(found)


@pytest.mark.parametrize(
    ("key", "text", "fits"),
    [
        ("order_id", "O" * 22, True),
        ("order_id", "O" * 23, False),
        ("order_id", "O" * 20 + "&", False),
        ("specimen_id", "S" * 70, True),
        ("specimen_id", "S" * 80, False),
        ("patient_id", "P" * 150, True),
        ("patient_id", "P^" * 75, False),
        ("patient_name", "N&" * 75, False),
        ("requester", "R&" * 75, False),
    ],
)
def test_no_hl7_field_is_over_its_length_and_no_text_is_lost(client, samples, key, text, fits):
    sample = samples[0] | {"subject": {"patient_id": "P-1", key: text}}
    found = hl7.parse(written(client, [sample], "x-application/hl7-v2+er7").text)
    lengths = {
        "PID": {3: 250, 5: 250},
        "ORC": {2: 22, 12: 250},
        "OBR": {2: 22, 16: 250},
        "SPM": {2: 80},
    }
    for segment in found:
        cells = str(segment).split("|")
        for k, most in lengths.get(cells[0], {}).items():
            assert len("".join(cells[k : k + 1])) <= most
    holders = {str(own[0]) for own in found if text in found.unescape(str(own))}
    assert holders
    assert (holders == {"NTE"}) != fits


def test_the_command_says_which_ids_hl7_cannot_hold(model, unseen_file, tmp_path):
    order = "O" * 23
    (tmp_path / "s.csv").write_text(f"sample,patient_id,order_id\npatient-1-000,P-1,{order}\n")
    arguments = "report", model, unseen_file, "--subjects", tmp_path / "s.csv", "--out", tmp_path
    assert "too long" not in cli(*arguments, "--fhir").err
    said = cli(*arguments, "--hl7").err
    assert "The order id of 'patient-1-000' is too long" in said
    assert order not in said
