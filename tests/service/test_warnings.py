"""Every rendering of a result has all of its warnings."""

import base64
import html
import json
import re
from dataclasses import replace
from typing import get_args

import onnx
import pytest

from generules.rules import RuleSet
from generules.rules.evaluation.samples import RUN_FAILURES
from generules.rules.format.schema import ResultWarning, WarningCode
from generules.rules.model import Model
from tests import engines
from tests.pages import pdf_pages
from tests.service.ehr.conftest import cards, resources
from tests.support import cli, codes, local_app, small_document, small_sample, synthetic

EVERY_KIND = [
    ResultWarning(code=code, message=f"Mind the {code.replace('_', ' ')}.")
    for code in get_args(WarningCode)
]
FILEABLE = [warning for warning in EVERY_KIND if warning.code != "patient_conflict"]


def lacking(text, warnings):
    return [warning.code for warning in warnings if warning.message not in html.unescape(text)]


@pytest.fixture
def warned(monkeypatch):
    """Give every sample that is assessed the warnings that are put into the list."""
    assess, given = Model.assess, []

    def with_warnings(model, tables, *rest):
        return assess(
            model,
            [replace(table, warnings={0: given}) if given else table for table in tables],
            *rest,
        )

    monkeypatch.setattr(Model, "assess", with_warnings)
    return given


@pytest.mark.parametrize("rejected", [False, True])
def test_every_kind_is_in_every_rendering(model, unseen, warned, tmp_path, rejected):
    warned += [warning for warning in EVERY_KIND if rejected or warning.code not in RUN_FAILURES]
    unseen[0][:2].T.to_csv(file := tmp_path / "two.tsv", sep="\t")
    client, body = (
        local_app(model).test_client(),
        {"samples": [{"id": "s", "values": unseen[0].iloc[0].to_dict()}]},
    )

    def report(kind):
        return client.post("/api/v1/models/tumours/report", json=body, headers={"Accept": kind})

    def pdf(data):
        (tmp_path / "one.pdf").write_bytes(data)
        return " ".join(pdf_pages(tmp_path / "one.pdf"))

    with file.open("rb") as upload:
        page = client.post("/", data={"file": upload}).text
    ticket = html.unescape(re.search('name="ticket" value="(.*?)"', page)[1])
    predicted = cli("predict", model, file)
    cli("report", model, file, "--out", tmp_path / "out")
    renderings = {
        "terminal": predicted.err,
        "table": predicted.out,
        "--json": cli("predict", model, file, "--json").out,
        "HTTP": client.post("/api/v1/models/tumours/classify", json=body).text,
        "report": (tmp_path / "out/patient-1-000.html").read_text(),
        "index": (tmp_path / "out/index.html").read_text(),
        "report route": report("text/html").text,
        "batch page": re.sub('name="ticket" value=".*?"', "", page),
    }
    every, warned[:] = list(warned), []  # A saved copy has only its ticket to go by.
    saved = {
        kind: client.post("/download", data={"ticket": ticket, "as": kind})
        for kind in ("html", "pdf")
    }
    renderings |= {"saved": saved["html"].text, "saved as PDF": pdf(saved["pdf"].data)}
    assert {
        name: lacking(text, every) for name, text in renderings.items() if lacking(text, every)
    } == {}

    warned += [warning for warning in every if warning in FILEABLE]
    bundle = report("application/fhir+json")
    (card,) = cards(client, resources(bundle.json, "Observation"))
    assert card["summary"].startswith("No call (rejected)" if rejected else "A, ")
    messages = {
        "FHIR": bundle.text,
        "HL7": report("x-application/hl7-v2+er7").text,
        "card": card["detail"],
    }
    assert {
        name: lacking(text, warned) for name, text in messages.items() if lacking(text, warned)
    } == {}


def test_a_warning_about_the_run_is_once_on_the_list_and_in_each_result(
    model, unseen_file, tmp_path
):
    values, text = synthetic("A", per_class=12, seed=3, shift=3.2)[0], "of its 12 calls are A"
    values.T.to_csv(file := tmp_path / "run.tsv", sep="\t")
    client, out = local_app(model).test_client(), tmp_path / "out"
    said = cli("report", model, file, "--out", out, "--fhir", "--hl7").err
    predicted = cli("predict", model, file)
    once = said, predicted.err, (out / "index.html").read_text()
    assert [own.count(text) for own in once] == [1, 1, 1]
    assert predicted.table["warnings"].str.contains(f"unusual_run: .*{text}").all()
    assert [text in path.read_text() for path in out.glob("patient-*")] == [True] * 36
    with file.open("rb") as upload:
        page = client.post("/", data={"file": upload}).text
    assert text in base64.b64decode(re.search('utf-8;base64,(.*?)"', page)[1]).decode()
    ticket = html.unescape(re.search('name="ticket" value="(.*?)"', page)[1])
    (tmp_path / "1.pdf").write_bytes(
        client.post("/download", data={"ticket": ticket, "as": "pdf"}).data
    )
    assert text in pdf_pages(tmp_path / "1.pdf")[0]
    bundle = json.loads((out / "patient-3-000.fhir.json").read_text())
    (card,) = cards(client, resources(bundle, "Observation"))
    assert (text in card["detail"], card["indicator"]) == (True, "warning")
    rules = RuleSet.load(model)
    assert all(text in own[0].message for own in rules.classify(values)["warnings"])
    assert not any(rules.classify(values[:9])["warnings"])
    many = values.loc[values.index.repeat(300)]
    assert "3600 of its 3600 calls" in rules.classify(many)["warnings"].iloc[-1][0].message
    assert "control genes have moved" in rules.classify(many + 0.9)["warnings"].iloc[0][0].message

    cli("report", model, unseen_file, "--out", out)
    assert (out / "index.html").read_text().count(text) == 1
    assert text not in (out / "patient-1-000.html").read_text()


def test_an_id_with_two_identities_is_warned_of_and_refused_for_an_ehr(model, unseen):
    values, client = unseen[0].iloc[0].to_dict(), local_app(model).test_client()
    samples = [
        {"id": sex, "values": values, "subject": {"patient_id": "P-1", "sex": sex}} for sex in "FM"
    ]
    results = client.post("/api/v1/models/tumours/classify", json={"samples": samples}).json[
        "results"
    ]
    assert [own["warnings"][0]["code"] for own in results] == ["patient_conflict"] * 2
    for kind in ("application/fhir+json", "x-application/hl7-v2+er7"):
        found = client.post(
            "/api/v1/models/tumours/report", json={"samples": samples}, headers={"Accept": kind}
        )
        assert (found.status_code, "more than one name" in found.text) == (422, True)


def test_a_models_warnings_go_with_python_and_every_export(tmp_path):
    document = small_document() | {"format_version": 2}
    document["about"]["warnings"] = ["Batch and class were confounded."]
    (tmp_path / "rules.json").write_text(json.dumps(document))
    rules, wanted = RuleSet.load(tmp_path), ["confounded", "edited_rules"]
    assert codes(rules.classify(small_sample())["warnings"].item()) == wanted
    cases = [{"values": small_sample().iloc[0].to_dict()}]
    assert [own["code"] for own in engines.node_results(rules, cases)[0]["warnings"]] == wanted
    for target in ("onnx", "sql"):
        assert (
            "confounded" in cli("export", tmp_path, "--to", target, "--out", tmp_path / target).err
        )
    metadata = {entry.key: entry.value for entry in onnx.load(tmp_path / "onnx").metadata_props}
    assert [own["code"] for own in json.loads(metadata["warnings"])] == wanted
    with engines.DATABASES["sqlite"]() as database:
        engines.in_database(database, rules, cases)
        assert (
            "confounded: Batch" in database.execute((tmp_path / "sql").read_text()).fetchone()[-1]
        )


def test_a_dispute_is_a_warning_of_the_call():
    rules = RuleSet(small_document())
    found = rules.classify(small_sample(ESR1=8.9, GATA3=5.9))
    assert found["call"].item() == "pos"
    assert "points to neg" in found["warnings"].item()[-1].message
