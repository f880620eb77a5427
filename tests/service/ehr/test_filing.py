"""The whole way into an EHR and back, on a FHIR server in memory."""

import json
import subprocess

import hl7
import pytest

from tests.service.ehr.conftest import SUBJECT, resources, written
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
const { patient, bundle, query } = JSON.parse(require("fs").readFileSync(0));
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
const ask = (method, url, body) =>
  router.handleRequest({ method, url, pathname: "", params: {}, query: {}, body }, repo);
(async () => {
  const [, { id }] = await ask("POST", "Patient", patient);
  const [outcomes, counts] = [[], []];
  for (const _ of [1, 2]) {
    outcomes.push((await ask("POST", "/", structuredClone(bundle)))[0].id);
    const kinds = ["Patient", "DiagnosticReport", "Specimen", "Device", "Observation"];
    const all = kinds.map((kind) => repo.search({ resourceType: kind, count: 1000 }));
    counts.push((await Promise.all(all)).map(({ entry = [] }) => entry.length));
  }
  const [, found] = await ask("GET", query.replace("{{context.patientId}}", `Patient/${id}`));
  console.log(JSON.stringify({ id, outcomes, counts, found }));
})();
"""


def on_server(client, bundle, patient_id):
    node_tool("@medplum/fhir-router/package.json")
    (service,) = client.get("/cds-services").json["services"]
    patient = {"resourceType": "Patient", "identifier": [{"system": SYSTEM, "value": patient_id}]}
    given = {"patient": patient, "bundle": bundle, "query": service["prefetch"]["expression"]}
    command = [program("node"), "--experimental-websocket", "-e", SERVER]
    return json.loads(
        subprocess.check_output(command, input=json.dumps(given), text=True, cwd=ROOT / "tests")
    )


@pytest.fixture(scope="module")
def filing(model):
    return local_app(model, patient_system=SYSTEM).test_client()


def test_a_transaction_is_filed_once_and_comes_back_as_a_card(filing, samples):
    bundle = written(filing, [samples[0] | {"subject": SUBJECT | {"patient_id": "P 1&2"}}]).json
    served = on_server(filing, bundle, "P 1&2")
    assert served["counts"] == [[1, 1, 1, 1, len(resources(bundle, "Observation"))]] * 2
    call = {
        "hook": "patient-view",
        "context": {"patientId": served["id"]},
        "prefetch": {"expression": served["found"]},
    }
    (card,) = filing.post("/cds-services/tumours", json=call).json["cards"]
    assert card["summary"].startswith("A, probability")
    feedback = {"feedback": [{"card": card["uuid"], "outcome": "accepted"}]}
    assert filing.post("/cds-services/tumours/feedback", json=feedback).status_code == 200
    assert filing.post("/cds-services/absent/feedback", json=feedback).status_code == 404


def test_an_unknown_patient_is_never_created(filing, samples):
    served = on_server(filing, written(filing, samples[:1]).json, "other")
    patients, reports, *_ = served["counts"][1]
    assert (patients, reports) == (1, 0)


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
