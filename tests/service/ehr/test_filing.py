"""The whole way into an EHR and back, on a FHIR server in memory."""

import json
import subprocess

import hl7
import pytest

from tests.service.ehr.conftest import IDS, resources, written
from tests.support import ROOT, cli, local_app, node_tool, program

SYSTEM = "urn:oid:1.2.3"
SERVER = """
const core = require("@medplum/core");
const { readJson } = require("@medplum/definitions");
const { FhirRouter, MemoryRepository } = require("@medplum/fhir-router");
for (const part of ["types", "resources"]) {
  core.indexStructureDefinitionBundle(readJson(`fhir/r4/profiles-${part}.json`));
}
core.indexSearchParameterBundle(readJson("fhir/r4/search-parameters.json"));
const { patients, bundles, query } = JSON.parse(require("fs").readFileSync(0));
// Medplum resolves conditional references in its database layer, which the one in memory lacks.
class Repository extends MemoryRepository {
  async createResource(resource) {
    if (resource.subject?.reference.includes("?")) {
      const matches = await this.searchResources(
        core.parseSearchRequest(resource.subject.reference));
      if (matches.length !== 1) throw new core.OperationOutcomeError(core.notFound);
      resource.subject = core.createReference(matches[0]);
    }
    return super.createResource(resource);
  }
}
const [router, repo] = [new FhirRouter(), new Repository()];
const config = { transactions: true };
const ask = (method, url, body) => router
  .handleRequest({ method, url, pathname: "", params: {}, query: {}, body, config }, repo)
  .catch((error) => [error.outcome]);
(async () => {
  const ids = [];
  for (const patient of patients) ids.push((await ask("POST", "Patient", patient))[1].id);
  const states = [];
  for (const bundle of bundles) {
    const [outcome] = await ask("POST", "/", bundle);
    const [, found] = await ask("GET", query.replace("{{context.patientId}}", `Patient/${ids[0]}`));
    const state = { outcome: outcome.id, id: ids[0], found };
    for (const kind of ["Patient", "DiagnosticReport", "Specimen", "Device", "Observation"]) {
      state[kind] = await repo.searchResources({ resourceType: kind, count: 1000 });
    }
    states.push(state);
  }
  console.log(JSON.stringify(states));
})();
"""
KINDS = "Patient", "DiagnosticReport", "Specimen", "Device", "Observation"


def on_server(client, bundles, *patient_ids, systems=(SYSTEM,)):
    """What the server holds after each Bundle, and what a prefetch finds for the first patient."""
    node_tool("@medplum/fhir-router/package.json")
    (service,) = client.get("/cds-services").json["services"]
    patients = [
        {"resourceType": "Patient", "identifier": [{"system": system, "value": value}]}
        for system in systems
        for value in patient_ids
    ]
    given = {"patients": patients, "bundles": bundles, "query": service["prefetch"]["expression"]}
    command = [program("node"), "--experimental-websocket", "-e", SERVER]
    return json.loads(
        subprocess.check_output(command, input=json.dumps(given), text=True, cwd=ROOT / "tests")
    )


def counts(state):
    return [len(state[kind]) for kind in KINDS]


def only_card(client, state):
    call = {"hook": "patient-view", "context": {"patientId": state["id"]}}
    call["prefetch"] = {"expression": state["found"]}
    (card,) = client.post("/cds-services/tumours", json=call).json["cards"]
    return card


@pytest.fixture(scope="module")
def filing(model):
    return local_app(model, patient_system=SYSTEM).test_client()


@pytest.fixture(scope="module")
def history(filing, samples):
    """One specimen's results in turn: their statuses, their Bundles and the server's states."""
    first = IDS | {"patient_id": "P 1&2"}
    fixed = first | {"correction": "Tubes were swapped", "collected": "2024-03-01"}
    sent = [samples[k] | {"subject": first} for k in (0, 0)]
    sent += [samples[k] | {"subject": fixed} for k in (1, 0, 2)]
    sent += [samples[k] | {"subject": first} for k in (0, 2)]
    bundles = [written(filing, [sample]).json for sample in sent]
    return [own["id"] for own in sent], bundles, on_server(filing, bundles, "P 1&2")


def test_a_transaction_is_filed_once_and_comes_back_as_a_card(filing, history):
    _, bundles, states = history
    assert {(own["type"], len(own["entry"])) for own in bundles} == {("transaction", 5)}
    assert [(own["outcome"], counts(own)) for own in states] == [("ok", [1, 1, 1, 1, 2])] * 7
    card = only_card(filing, states[1])
    assert card["summary"].startswith("A, probability")
    feedback = {"feedback": [{"card": card["uuid"], "outcome": "accepted"}]}
    assert filing.post("/cds-services/tumours/feedback", json=feedback).status_code == 200
    assert filing.post("/cds-services/absent/feedback", json=feedback).status_code == 404


def test_a_correction_leaves_nothing_of_the_earlier_result(filing, history):
    outcomes, _, states = history
    statuses = [*["preliminary"] * 2, *["corrected"] * 3, "preliminary", "cancelled"]
    for outcome, state, status in zip(outcomes, states, statuses, strict=True):
        (report,), (answer, _) = state["DiagnosticReport"], state["Observation"]
        assert (report["status"], answer["status"]) == (status, status)
        assert report["conclusionCode"][0]["coding"][0]["code"] == outcome
        card, has_call = only_card(filing, state), outcome == "called"
        assert card["summary"].startswith("A," if has_call else f"No call ({outcome})")
        assert "Not shown" not in card["detail"]
        assert ("valueCodeableConcept" in answer) == has_call
        assert ("Probability of A" in json.dumps(state)) == has_call
        for text in (report["conclusion"], card["detail"]):
            assert text.count("Tubes were swapped") == (status == "corrected")


def test_a_batch_files_each_result_by_itself_and_creates_no_patient(model, filing, samples):
    ids = ["P-1", "unknown-to-it", "P-2", "P-3"]
    batch = written(
        filing, [samples[0] | {"subject": IDS | {"patient_id": own}} for own in ids]
    ).json
    assert batch["type"] == "batch"
    assert [own["type"] for own in resources(batch, "Bundle")] == ["transaction"] * 4
    elsewhere = local_app(model, patient_system="urn:oid:9").test_client()
    namesake = written(elsewhere, [samples[1] | {"subject": IDS}]).json
    first, again, last = on_server(
        filing, [batch, batch, namesake], "P-1", "P-2", "P-3", systems=(SYSTEM, "urn:oid:9")
    )
    assert counts(first) == counts(again) == [6, 3, 3, 1, 6]
    assert len({own["subject"]["reference"] for own in last["DiagnosticReport"]}) == 4
    assert only_card(filing, last)["summary"].startswith("A,")


def test_a_sample_with_no_patient_id_gets_no_transaction(
    model, filing, samples, unseen_file, tmp_path
):
    headers = {"Accept": "application/fhir+json"}
    found = filing.post("/api/v1/models/tumours/report", json={"samples": samples}, headers=headers)
    assert (found.status_code, "'rejected'" in found.text) == (422, True)
    (tmp_path / "s.csv").write_text("sample,patient_id\npatient-1-000,P-1\n")
    options = "--subjects", tmp_path / "s.csv", "--patient-system", SYSTEM, "--out", tmp_path
    assert "No FHIR transaction" in cli("report", model, unseen_file, *options).err
    (file,) = tmp_path.glob("*.fhir.json")
    assert json.loads(file.read_text())["type"] == "transaction"


def test_a_result_has_one_number_in_fhir_and_hl7(client, samples):
    message = hl7.parse(written(client, samples[:1], "x-application/hl7-v2+er7").text)
    (report,) = resources(written(client, samples[:1]).json, "DiagnosticReport")
    assert message["ORC.3"] == message["OBR.3"] == report["identifier"][0]["value"]


@pytest.mark.parametrize(
    "subject", [{"patient_id": "P-1"}, {"patient_name": "Roe, Jo"}, {"patient_id": '""'}]
)
def test_hl7_erases_nothing_and_loses_nothing(client, samples, subject):
    name = "x" * 195 + "end"
    text = written(
        client, [samples[0] | {"id": name, "subject": subject}], "x-application/hl7-v2+er7"
    ).text
    assert '""' not in text
    assert name in text
    assert hl7.parse(text)["OBR.7"]
    assert ("Roe, Jo" in text) == ("patient_name" in subject)
