import pytest

from tests.support import local_app

HL7 = "x-application/hl7-v2+er7"
IDS = {"patient_id": "P-1", "specimen_id": "S-1", "order_id": "O-1"}
SUBJECT = {
    "patient_id": "P|1^2",
    "patient_name": "山田~&\\, Zoë\rOBX|",
    "birth_date": "25 March 1960",
    "sex": "F",
    "specimen_id": "SP-1",
    "collected": "2024-03-09 14:30",
    "order_id": "O-1",
    "requester": "Ward 3",
}


@pytest.fixture(scope="module")
def client(model):
    return local_app(model).test_client()


@pytest.fixture(scope="module")
def samples(unseen):
    """One of each status. The last has no patient."""
    values = unseen[0]
    rows = {
        "called": values.iloc[0],
        "indeterminate": values.iloc[[0, 4, 8]].mean(),
        "rejected": 2 ** values.iloc[0],
    }
    found = [
        {"id": name, "values": row.to_dict(), "subject": SUBJECT} for name, row in rows.items()
    ]
    found[2]["subject"] = {"order_id": "O-3"}
    return found


def written(client, samples, kind="application/fhir+json", model="tumours"):
    found = client.post(
        f"/api/v1/models/{model}/report", json={"samples": samples}, headers={"Accept": kind}
    )
    assert found.status_code == 200, found.text
    return found


def resources(bundle, kind):
    return [e["resource"] for e in bundle["entry"] if e["resource"]["resourceType"] == kind]


def cards(client, observations, model="tumours"):
    """Call the service as an EHR would, with the Observations that its query selects."""
    (service,) = (s for s in client.get("/cds-services").json["services"] if s["id"] == model)
    ((key, query),) = service["prefetch"].items()
    system, code = query.split("code=")[1].split("&")[0].split("|")
    found = [o for o in observations if {"system": system, "code": code} in o["code"]["coding"]]
    prefetch = {key: {"resourceType": "Bundle", "entry": [{"resource": o} for o in found]}}
    call = {"hook": service["hook"], "context": {"patientId": "7"}, "prefetch": prefetch}
    return client.post(f"/cds-services/{model}", json=call).json["cards"]
