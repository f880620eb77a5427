import gzip
import io
import json
import re
import subprocess
import sys

import pytest
from openapi_spec_validator import validate

from benchmarks.running import serving
from generules.rules import RuleSet
from tests.service.web.conftest import CLASSIFY, ODD_NAME, REPORT
from tests.support import cli, local_app, small_sample


@pytest.fixture(scope="module")
def client(model, odd_model):
    return local_app(model, odd_model).test_client()


def test_json_upload_and_command_line_agree(client, body, model, unseen_file):
    wanted = json.loads(cli("predict", model, unseen_file, "--json").out)
    assert client.post(CLASSIFY, json=body).json == wanted | {"read": []}
    upload = io.BytesIO(unseen_file.read_bytes()), str(unseen_file)
    assert client.post(CLASSIFY, data={"file": upload}).json == wanted


def test_a_form_part_with_no_name_is_passed_over(client):
    parts = [("", "x"), ('; name="file"; filename="a.txt"', "nonsense")]
    form = "".join(f"--b\r\nContent-Disposition: form-data{h}\r\n\r\n{t}\r\n" for h, t in parts)
    found = client.post(
        CLASSIFY, data=form + "--b--\r\n", content_type="multipart/form-data; boundary=b"
    )
    assert "a.txt: no table was found" in found.json["error"]["message"]


def test_models_and_rules(client, model):
    assert [entry["name"] for entry in client.get("/api/v1/models").json["models"]] == [
        "tumours",
        ODD_NAME,
    ]
    assert client.get("/api/v1/models/tumours/rules").json == RuleSet.load(model).document


def test_each_sample_is_matched_on_its_own(client, body):
    first, second = body["samples"][:2]
    second["values"] = {gene.lower(): value for gene, value in second["values"].items()}
    found = client.post(
        CLASSIFY, json={"samples": [first, second, {"id": "empty", "values": {}}]}
    ).json
    assert [result["call"] for result in found["results"]] == ["A", "A", None]
    assert found["results"][2]["probabilities"] is None


def test_counts_take_a_library_size(client):
    sample = {"id": "s", "values": (2 ** small_sample()).iloc[0].to_dict()}
    found = client.post(
        f"/api/v1/models/{ODD_NAME}/classify",
        json={"samples": [sample, sample | {"library_size": 1e6}]},
    )
    assert [result["status"] for result in found.json["results"]] == ["rejected", "called"]


@pytest.mark.parametrize(
    ("accept", "start"),
    [
        ("*/*", b"<!DOCTYPE"),
        ("text/html; charset=UTF-8", b"<!DOCTYPE"),
        ("application/pdf", b"%PDF"),
        ("x-application/hl7-v2+er7;charset=utf-8", b"MSH|"),
        ("text/html;q=0.1, application/fhir+json;charset=utf-8;fhirVersion=4.0", b'{"resourceType'),
        ("application/fhir+json", b'{"resourceType'),
    ],
)
def test_a_report_in_each_format(client, body, accept, start):
    response = client.post(
        REPORT, json={"samples": body["samples"][:1]}, headers={"Accept": accept}
    )
    assert response.data.startswith(start)
    assert response.headers["Cache-Control"] == "no-store"
    assert "default-src 'none'" in response.headers["Content-Security-Policy"]


def as_json(text):
    return {"data": text, "content_type": "application/json"}


def many_genes(n, *prefixes, last="1"):
    own = (", ".join(f'"{prefix}{g}": 1' for g in range(n))[:-1] for prefix in prefixes or "g")
    samples = ", ".join(f'{{"id": "s", "values": {{{values}{last}}}}}' for values in own)
    return as_json(f'{{"samples": [{samples}]}}')


@pytest.mark.parametrize(
    ("path", "request_", "status", "message"),
    [
        (CLASSIFY, as_json("{"), 422, "not valid JSON"),
        (CLASSIFY, as_json('{"samples": []}'), 422, "$.samples"),
        (
            CLASSIFY,
            as_json('{"samples": [{"id": "s", "values": {"A": "high"}}]}'),
            422,
            "$.samples[0].values.A",
        ),
        (
            CLASSIFY,
            as_json('{"samples": [{"id": "s", "values": {"A": true}}]}'),
            422,
            "$.samples[0].values.A",
        ),
        (CLASSIFY, as_json('{"samples": [{"id": "s", "values": {"A": NaN}}]}'), 422, "NaN"),
        (
            CLASSIFY,
            as_json('{"samples": [{"id": "s", "values": {"A": 1, "A": 2}}]}'),
            422,
            "repeated",
        ),
        (CLASSIFY, many_genes(250_001), 413, "250,000 genes"),
        (CLASSIFY, many_genes(250_001, '}\\"'), 413, "250,000 genes"),
        (CLASSIFY, many_genes(130_000, "a", "b"), 413, "250,000 genes"),
        (CLASSIFY, many_genes(9, last="NaN"), 422, "values.g8: NaN"),
        (CLASSIFY, many_genes(9, last='"7"'), 422, "values.g8"),
        (CLASSIFY, many_genes(9, last='1, "g2": 1'), 422, "repeated"),
        (CLASSIFY, as_json("[" * 5000), 422, "nested"),
        (CLASSIFY, {"json": {"samples": [{"id": "s", "values": {}}] * 10_001}}, 422, "10000"),
        (REPORT, {"json": {"samples": [{"id": "s", "values": {}}] * 201}}, 413, "limit is 200"),
        (REPORT, {"json": {}, "headers": {"Accept": "image/png"}}, 406, "formats"),
        (CLASSIFY, {"data": "x", "content_type": "text/plain"}, 415, "neither"),
        (CLASSIFY, {"data": {"other": "x"}, "content_type": "multipart/form-data"}, 400, "'file'"),
        ("/api/v1/models/absent/classify", {"json": {}}, 404, "no model"),
        ("/healthz", {}, 405, "not allowed"),
    ],
)
def test_errors_are_json_with_a_code_and_a_remedy(client, path, request_, status, message):
    response = client.post(path, **request_)
    assert response.status_code == status
    assert set(response.json["error"]) == {"code", "message", "remedy"}
    assert message in response.json["error"]["message"]


def test_a_small_upload_that_unpacks_hugely_is_refused(client):
    response = client.post(
        CLASSIFY, data={"file": (io.BytesIO(gzip.compress(b"0" * 17_000_000)), "x.gz")}
    )
    assert (response.status_code, "limit" in response.json["error"]["message"]) == (422, True)


@pytest.mark.parametrize(("n_files", "status"), [(2000, 422), (2001, 413), (3000, 413)])
def test_the_limit_on_files_is_the_stated_one(client, n_files, status):
    part = '--b\r\nContent-Disposition: form-data; name="file"; filename="a.txt"\r\n\r\nx\r\n'
    response = client.post(
        CLASSIFY, data=part * n_files + "--b--\r\n", content_type="multipart/form-data; boundary=b"
    )
    assert response.status_code == status
    assert ("2,000 files" in response.json["error"]["message"]) == (status == 413)


def test_the_token_guards_every_route_but_health(model, monkeypatch):
    monkeypatch.setenv("GENERULES_TOKEN", "s3=cr=et")
    app = local_app(model)
    client = app.test_client()
    for rule in app.url_map.iter_rules():
        path, method = (
            re.sub("<.*>", "tumours", rule.rule),
            min(rule.methods - {"HEAD", "OPTIONS"}),
        )
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Basic ???"}):
            assert client.open(path, method=method, headers=headers).status_code == (
                200 if path == "/healthz" else 401
            )
    assert client.get("/", headers={"Authorization": "Bearer s3=cr=et"}).status_code == 200
    assert client.get("/", auth=("anyone", "s3=cr=et")).status_code == 200


def test_start_up_refuses_bad_models_and_open_addresses(model, tmp_path, monkeypatch):
    (tmp_path / "rules.json").write_text("{}")
    assert "$.format" in cli("serve", model, tmp_path, expect=2).err
    assert "GENERULES_TOKEN" in cli("serve", model, "--host", "0.0.0.0", expect=2).err
    monkeypatch.setenv("GENERULES_TOKEN", "")
    assert "empty" in cli("serve", model, expect=2).err


def test_a_crash_logs_no_data(client, body, monkeypatch, caplog):
    def crash(_, batch, *rest):
        raise RuntimeError(batch[0].samples)

    monkeypatch.setattr("generules.rules.model.Model.assess", crash)
    assert client.post(CLASSIFY, json=body).json["error"]["code"] == "server_error"
    assert "RuntimeError" in caplog.text
    assert "patient-" not in caplog.text


# The collector would take a tenth of so short a run.
SCHEMATHESIS = "import gc; gc.disable(); from schemathesis.cli import schemathesis; schemathesis()"


def test_the_openapi_document_is_valid_and_true(client, model, tmp_path):
    checks = (
        "not_a_server_error,status_code_conformance,content_type_conformance,"
        "response_schema_conformance,negative_data_rejection"
    )
    options = "--checks", checks, "--max-examples", "8", "--seed", "1", "--workers", "2"
    with serving(model) as (address, _):
        command = [sys.executable, "-c", SCHEMATHESIS, "run", f"{address}/openapi.json", *options]
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as run:
            validate(client.get("/openapi.json").json)
            said, _ = run.communicate()
    assert run.returncode == 0, said[-3000:]
    assert "Tested: 6" in said
