import json
import time

import pytest
from joserfc import jwt
from joserfc.jwk import ECKey, KeySet, OctKey, RSAKey

from tests.service.ehr.conftest import SUBJECT, cards, resources, written
from tests.support import local_app, saved, small_document, small_sample


def filed(client, samples, **options):
    return resources(written(client, samples, **options).json, "Observation")


def test_a_card_has_the_call_and_its_track_record(client, samples):
    called, unsure, rejected = (cards(client, filed(client, [own]))[0] for own in samples)
    assert called["summary"].startswith("A, probability")
    assert "research use" in called["summary"]
    assert "calls of A" in called["detail"]
    assert [own["summary"][:17] for own in (unsure, rejected)] == [
        "No call (indeterm",
        "No call (rejected",
    ]
    assert [own["indicator"] for own in (called, unsure, rejected)] == [
        "info",
        "warning",
        "warning",
    ]


def test_specimens_never_mix_and_the_latest_is_shown(client, samples, unseen):
    later = SUBJECT | {"specimen_id": "[x](http://a)", "collected": "2025-01-01"}
    some = {"id": "new", "values": unseen[0].iloc[8].to_dict(), "subject": later}
    (card,) = cards(client, filed(client, [some, samples[0]]))
    assert card["summary"].startswith("C,")
    assert card["detail"].startswith(
        r"Specimen \[x\](http:\//a), collected 2025-01-01. Not shown: 1 other"
    )
    some["values"] = {"GENE8": 12.0, "GENE9": 12.0, "GENE10": 12.0, "GENE11": 12.0}
    assert cards(client, filed(client, [samples[0], some]))[0]["summary"].startswith("No call")


def test_two_blocks_of_a_specimen_each_get_a_card_but_a_copy_does_not(client, samples, unseen):
    other = samples[0] | {"id": "block 2", "values": unseen[0].iloc[8].to_dict()}
    found = cards(client, filed(client, [samples[0], other]) + filed(client, [other]))
    assert sorted(card["summary"][0] for card in found) == ["A", "C"]


def test_no_data_gives_no_card_and_no_prefetch_412(client, samples):
    own = filed(client, samples[:1])
    assert cards(client, []) == []
    assert cards(client, [o | {"status": "entered-in-error"} for o in own]) == []
    assert cards(client, [o | {"subject": {"reference": "Patient/8"}} for o in own]) == []
    assert cards(client, [o | {"subject": {"reference": "Patient/7"}} for o in own])
    call = {"hook": "patient-view", "context": {"patientId": "7"}}
    failed = {"expression": {"resourceType": "OperationOutcome"}}
    for prefetch, status in ((None, 412), ({}, 412), (failed, 412), ({"expression": None}, 200)):
        assert (
            client.post("/cds-services/tumours", json=call | {"prefetch": prefetch}).status_code
            == status
        )


@pytest.mark.parametrize(
    ("severity", "statuses"),
    [
        *((severity, [412, 412]) for severity in ("fatal", "error", None)),
        ("warning", [412, 200]),
        ("information", [200, 200]),
    ],
)
def test_a_failed_search_is_not_taken_for_no_data(client, samples, severity, statuses):
    issues = [{"severity": severity, "code": "timeout"}] if severity else []
    outcome = {"resourceType": "OperationOutcome", "issue": issues}
    for found, status in zip(([], filed(client, samples[:1])[-1:]), statuses, strict=True):
        bundle = {"resourceType": "Bundle", "entry": [{"resource": r} for r in (*found, outcome)]}
        call = {"hook": "patient-view", "context": {"patientId": "7"}}
        answer = client.post(
            "/cds-services/tumours", json=call | {"prefetch": {"expression": bundle}}
        )
        assert answer.status_code == status
        if status == 200:
            assert [card["summary"][0] for card in answer.json["cards"]] == ["A"] * len(found)


def test_the_library_size_and_a_failed_run_reach_the_card(model, tmp_path):
    counts = {"transform": "log2-cpm", "profile_genes": 100}
    (tmp_path / "rules.json").write_text(json.dumps(small_document() | {"input": counts}))
    client = local_app(tmp_path, model).test_client()
    sample = {"id": "s", "values": (2 ** small_sample()).iloc[0].to_dict(), "library_size": 1e6}
    own = filed(client, [sample], model="small")
    assert cards(client, own, "small")[0]["summary"].startswith("pos,")
    assert cards(client, own, "tumours") == []
    remark = {"system": "urn:generules:observation", "code": "remark"}  # as version 2 filed it
    own[-1]["component"].append({"code": {"coding": [remark]}, "valueString": "Wells differ."})
    assert "Wells differ" in cards(client, own, "small")[0]["detail"]
    error = {"system": "urn:generules:observation", "code": "failed_run_controls"}
    own[-1]["component"].append({"code": {"coding": [error]}, "valueString": "Too dense."})
    assert cards(client, own, "small")[0]["summary"].startswith("No call (rejected)")


def test_values_filed_for_one_measurement_get_no_card_from_a_model_of_another():
    def of(measurement):
        parts = {"about": {"name": measurement}, "input": {"measurement": measurement}}
        return saved(small_document() | parts | {"format_version": 4})

    client = local_app(of("TPM"), of("FPKM")).test_client()
    own = filed(client, [{"id": "s", "values": small_sample().iloc[0].to_dict()}], model="TPM")
    assert cards(client, own, "TPM")[0]["summary"].startswith("pos,")
    assert cards(client, own, "FPKM") == []


@pytest.mark.parametrize("token", [None, "t"])
def test_the_ehrs_jwt(model, tmp_path, monkeypatch, token):
    keys = {"ES384": ECKey.generate_key("P-384"), "RS384": RSAKey.generate_key(2048)}
    (tmp_path / "keys").write_text(json.dumps(KeySet(list(keys.values())).as_dict(private=False)))
    if token:
        monkeypatch.setenv("GENERULES_TOKEN", token)
    client = local_app(model, cds_keys=tmp_path / "keys", allow_host="lab.example").test_client()
    now, here = int(time.time()), "http://localhost/cds-services"

    def status(jti, alg="ES384", key=None, path="/cds-services", header=(), **changes):
        claims = {"iss": "ehr", "aud": here, "iat": now, "exp": now + 300, "jti": jti} | changes
        signed = jwt.encode(
            {"alg": alg, **dict(header)}, claims, key or keys[alg], algorithms=[alg]
        )
        return client.get(path, headers={"Authorization": f"Bearer {signed}"}).status_code

    assert client.get("/cds-services").status_code == 401
    assert [status("1"), status("2", "RS384"), status("1")] == [200, 200, 401]
    assert status("3", aud=["x", "https://lab.example/cds-services"]) == 200
    assert status("chain", header={"x5c": ["A" * 2000] * 3}) == 200
    refused = [
        {"aud": "https://other.example/cds-services"},
        {"aud": f"{here}/tumours"},
        {"exp": now - 1},
        {"exp": None},
        {"iat": now + 900},
        {"key": ECKey.generate_key("P-384")},
        {"alg": "HS384", "key": OctKey.generate_key(512)},
    ]
    assert {status("4", **changes) for changes in refused} == {401}
    assert status("5", path="/metrics", aud="http://localhost/metrics") == (401 if token else 200)
