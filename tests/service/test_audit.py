"""The audit log of `predict` and `report`, which is also that of the service."""

import io
import json
import os
import shutil

import pytest

from generules.rules.software import VERSION
from tests.support import cli, local_app

KEY = "-----BEGIN PUBLIC KEY-----\nAAAA\n-----END PUBLIC KEY-----\n"


@pytest.fixture
def run(unseen, tmp_path):
    unseen[0].iloc[[0, 8]].T.to_csv(tmp_path / "run.tsv", sep="\t")
    (tmp_path / "s.csv").write_text("sample,patient_id,correction\npatient-1-000,MRN-7,Swapped\n")
    return tmp_path / "run.tsv", "--subjects", tmp_path / "s.csv"


def test_the_commands_and_the_service_write_the_same_lines(model, run, tmp_path):
    log = tmp_path / "reports/audit.jsonl"
    cli("report", model, *run, "--out", log.parent, "--audit-log", log)
    cli("predict", model, *run, "--audit-log", log)
    upload = {"file": (io.BytesIO(run[0].read_bytes()), "run.tsv")}
    local_app(model, audit_log=log).test_client().post(
        "/api/v1/models/tumours/classify", data=upload
    )
    lines = list(map(json.loads, log.read_text().splitlines()))
    assert len({line.pop("request_id") for line in lines}) == 3
    assert all(line.pop("time") for line in lines)
    assert lines[:2] == lines[2:4] == lines[4:]
    assert set(lines[0]) == {"fingerprint", "input_digest", "status", "version"}
    assert (lines[0]["status"], lines[0]["version"]) == ("called", VERSION)


@pytest.mark.parametrize("command", ["predict", "report"])
def test_no_result_is_given_unless_it_is_logged(command, model, run, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "write", full)
    out = ["--out", tmp_path / "out"] if command == "report" else []
    for log in (tmp_path / "log", tmp_path / "absent/log", tmp_path):
        done = cli(command, model, *run, *out, "--audit-log", log, expect=2)
        assert "cannot write the audit log" in done.err
        assert (done.out, (tmp_path / "out").exists()) == ("", False)


@pytest.mark.parametrize("command", ["predict", "report", "serve"])
def test_the_log_spoils_no_input_or_key(command, model, run, tmp_path):
    model = shutil.copytree(model, tmp_path / "model")
    (tmp_path / "key.pub").write_text(KEY)
    (tmp_path / "link").symlink_to(model / "damc.json")
    files, arguments = [model / "rules.json", tmp_path / "link", tmp_path / "key.pub"], []
    if command != "serve":
        files, arguments = [*files, run[0], run[2]], [*run, "--out", tmp_path / "out"]
    for file in files:
        before = file.read_bytes()
        said = cli(command, model, *arguments, "--audit-log", file, expect=2).err
        assert ("Write somewhere else" in said, file.read_bytes()) == (True, before)


@pytest.mark.parametrize(
    ("command", "out", "log"),
    [("predict", "log", "log"), ("report", ".", "index.json"), ("report", ".", "s.hl7")],
)
def test_no_output_replaces_the_log(command, out, log, model, run, tmp_path):
    (tmp_path / log).write_text("{}\n")
    cli(command, model, *run, "--out", tmp_path / out, "--audit-log", tmp_path / log, expect=2)
    assert (tmp_path / log).read_text() == "{}\n"
