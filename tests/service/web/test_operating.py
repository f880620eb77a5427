"""What an operator relies on: access, the audit log, metrics and versions side by side."""

import io
import json
import os
import shutil

import pytest
from prometheus_client.parser import text_string_to_metric_families

from generules.rules import RuleSet
from tests.service.web.conftest import CLASSIFY
from tests.support import cli, local_app

OTHER = "https://other.example"


@pytest.mark.parametrize(
    ("headers", "options", "status"),
    [
        ({"Host": "127.0.0.1:8000", "Origin": "http://127.0.0.1:8000"}, {}, 200),
        ({"Host": "[::1]:8000"}, {}, 200),
        ({"Host": "other.example"}, {}, 403),
        ({"Host": "localhost.other.example"}, {}, 403),
        ({"Host": "Other.example:8000"}, {"allow_host": "other.example"}, 200),
        ({"Origin": OTHER}, {}, 403),
        ({"Origin": "http://localhost:9999"}, {}, 403),
        ({"Origin": "null"}, {}, 403),
        ({"Sec-Fetch-Site": "same-site"}, {}, 403),
        ({"Origin": OTHER, "Sec-Fetch-Site": "cross-site"}, {"allow_origin": OTHER + "/"}, 200),
        ({"Origin": OTHER, "Sec-Fetch-Site": "same-origin"}, {}, 200),
    ],
)
def test_hosts_and_origins(model, unseen_file, headers, options, status):
    client, upload = local_app(model, **options).test_client(), (unseen_file.open("rb"), "a.tsv")
    found = client.post("/", data={"file": upload}, headers=headers | {"Accept": "text/html"})
    assert found.status_code == status
    assert ("tumours" in found.text) == (status == 200)
    assert found.headers.get("Access-Control-Allow-Origin") == (
        OTHER if "allow_origin" in options else None
    )


def test_the_documented_proxy_works_and_a_saved_password_serves_no_other_site(
    model, body, monkeypatch
):
    monkeypatch.setenv("GENERULES_TOKEN", "t")
    client = local_app(model, allow_origin="https://ehr.example").test_client()

    def status(**headers):
        return client.post(CLASSIFY, json=body, auth=("", "t"), headers=headers).status_code

    assert status(Host="127.0.0.1:8000", Origin=OTHER) == status(Host="lab.example") == 200
    assert status(Origin=OTHER, **{"Sec-Fetch-Site": "cross-site"}) == 403
    preflight = client.options(CLASSIFY, headers={"Origin": "https://ehr.example"})
    assert "Authorization" in preflight.headers["Access-Control-Allow-Headers"]
    assert preflight.status_code == 200


def logged(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_the_audit_log_has_a_line_per_result_and_no_names(model, body, tmp_path):
    client = local_app(model, audit_log=tmp_path / "log").test_client()
    client.post(CLASSIFY, json=body, headers={"X-Request-Id": "lis_7-A"})
    lines = logged(tmp_path / "log")
    assert {tuple(line) for line in lines} == {
        ("time", "request_id", "fingerprint", "input_digest", "status", "version")
    }
    assert len({line["input_digest"] for line in lines}) == len(lines) == 9
    assert lines[0]["request_id"] == "lis_7-A"
    for unfit in ("a b", "x" * 65, "ü", ""):
        given = client.get("/healthz", headers={"X-Request-Id": unfit}).headers["X-Request-Id"]
        assert len(given) == 16


def test_a_full_disk_withholds_the_results_and_tears_no_line(model, body, tmp_path, monkeypatch):
    log, write, room = tmp_path / "log", os.write, [500]
    log.write_text('{"torn": "by an earlier release"}')
    client = local_app(model, audit_log=log).test_client()

    def nearly_full(file, data):
        if not room:
            raise OSError(28, "No space left on device")
        return write(file, data[: room.pop()])

    with monkeypatch.context() as patch:
        patch.setattr(os, "write", nearly_full)
        refused = client.post(CLASSIFY, json=body)
    assert (refused.status_code, list(refused.json)) == (503, ["error"])
    client.post(CLASSIFY, json=body)
    assert len(logged(log)) == 1 + 9


def test_made_up_samples_are_not_logged_as_real(model, tmp_path):
    client = local_app(model, audit_log=tmp_path / "log").test_client()
    assert "Made-up A" in client.get("/example").text
    assert logged(tmp_path / "log") == []
    client.post("/", data={"file": (io.BytesIO(client.get("/example.tsv").data), "example.tsv")})
    assert [line["example"] for line in logged(tmp_path / "log")] == [True] * 3


def test_metrics_count_statuses_and_reasons(model, body):
    client = local_app(model).test_client()
    body["samples"][0]["values"] = {}
    client.post(CLASSIFY, json=body)
    client.get("/api/v1/models/patient-1/rules")
    text = client.get("/metrics").text
    found = {
        (
            own.name,
            own.labels.get("status") or own.labels.get("reason") or own.labels.get("code"),
        ): own.value
        for family in text_string_to_metric_families(text)
        for own in family.samples
    }
    assert [
        found["generules_results_total", s] for s in ("called", "indeterminate", "rejected")
    ] == [8, 0, 1]
    assert found["generules_reasons_total", "too_many_missing"] == 1
    assert found["generules_request_seconds_count", "200"] == 1
    assert "patient-" not in text


def test_two_versions_run_side_by_side(model, body, tmp_path):
    later = shutil.copytree(model, tmp_path / "later")
    document = json.loads((later / "rules.json").read_text())
    document["decision"]["min_probability"] = 0.9
    (later / "rules.json").write_text(json.dumps(document))
    old, new = (RuleSet.load(folder).fingerprint for folder in (model, later))
    client = local_app(model, later).test_client()
    for address, wanted in {"tumours": new, new: new, old: old}.items():
        found = client.post(f"/api/v1/models/{address}/classify", json=body)
        assert found.json["model"]["fingerprint"] == wanted
    assert [own["id"] for own in client.get("/cds-services").json["services"]] == [old, "tumours"]
    assert '<option value="tumours">' in client.get("/").text
    assert f'name="model" value="{old}"' in client.get(f"/example?model={old}").text


def test_a_wrong_origin_stops_start_up(model):
    assert "https://" in cli("serve", model, "--allow-origin", "ehr.example", expect=2).err
