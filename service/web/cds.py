"""CDS Hooks 2.0: its routes and cards. The service calls no server, so it needs a prefetch."""

import re
import uuid
from collections.abc import Sequence
from typing import Any, Literal

from flask import Blueprint, request
from werkzeug.exceptions import PreconditionFailed, RequestEntityTooLarge

from generules.rules.format.documents import validated
from generules.rules.model import Model
from generules.rules.software import VERSION
from generules.rules.text import wording
from generules.service.ehr.concepts import OWN, Resource, string
from generules.service.ehr.measurement import CODE, Element, Measured
from generules.service.reports.sample import RESEARCH_USE, SampleReport, model_title
from generules.service.web.inputs import SOURCE, parsed_body
from generules.service.web.state import service

cds = Blueprint("cds", __name__)

# The 20 measurements that are asked for take about a third of these, for the largest model.
MAX_BYTES, MAX_CONTAINERS = 16_000_000, 400_000
MAX_DEPTH = 30

HOOK, PREFETCH = "patient-view", "expression"
MAX_FETCHED = 20  # of a patient's measurements, the newest first
MAX_CARDS = 3  # for measurements of one day
MAX_SUMMARY = 139  # characters, by the specification
_MARKDOWN = re.compile(r"[\\`*_\[\]<>#|~&!]|(?<=:)/|(?<=www)\.|@")


class _Context(Element):
    patientId: str


class _Call(Element):
    hook: Literal["patient-view"]
    context: _Context
    prefetch: dict[str, Any] | None = None


class _Feedback(Element):
    feedback: list[dict[str, Any]]


class _Outcome(Element):
    issue: list[dict[str, Any]] = []


class _Entry(Element):
    resource: dict[str, Any] = {}


class _SearchResult(Element):
    entry: list[_Entry] = []


@cds.get("/cds-services")
def discovery() -> Resource:
    return {"services": [_description(model, key) for key, model in service().models.items()]}


@cds.post("/cds-services/<path:key>")
def call(key: str) -> Resource:
    model, hook = service().model(key), validated(_Call, _body(), SOURCE)
    shown, others = latest(model, _measured(hook.prefetch or {}), hook.context.patientId)
    if not shown:
        return {"cards": []}
    batch = [measured.profiles() for measured in shown]
    reports = service().reports(model, batch, [measured.subject_details for measured in shown])
    return {"cards": [card(*pair, others) for pair in zip(reports, shown, strict=True)]}


@cds.post("/cds-services/<path:key>/feedback")
def feedback(key: str) -> Resource:
    """It says what a clinician did with a card. The service stores nothing, so it only accepts."""
    service().model(key)
    validated(_Feedback, _body(), SOURCE)
    return {}


def _body() -> Any:
    if len(body := request.get_data(cache=False)) > MAX_BYTES:
        raise RequestEntityTooLarge(f"A hook's call may have {MAX_BYTES // 10**6} MB.")
    return parsed_body(body, MAX_CONTAINERS, MAX_DEPTH)


def _measured(prefetch: dict[str, Any]) -> list[Measured]:
    """Null says that the patient has no such data. An error or an absent key says nothing."""
    bundle, source = prefetch.get(PREFETCH, {}), f"The prefetch '{PREFETCH}'"
    if bundle is None:
        return []
    if not isinstance(bundle, dict) or bundle.get("resourceType") != "Bundle":
        raise PreconditionFailed(f"{source} is missing, or is no Bundle.")
    resources = [entry.resource for entry in validated(_SearchResult, bundle, source).entry]
    found = [each for each in resources if each.get("resourceType") == "Observation"]
    # A search that finds nothing and gives a warning may have had its matches withheld.
    harmless = {"information", "warning"} if found else {"information"}
    for outcome in (each for each in resources if each.get("resourceType") == "OperationOutcome"):
        issues = validated(_Outcome, outcome, source).issue or [{}]
        if any(str(issue.get("severity")) not in harmless for issue in issues):
            raise PreconditionFailed(f"{source} has an OperationOutcome, so data may be missing.")
    return [validated(Measured, each, f"{source}, an Observation") for each in found]


def _description(model: Model, key: str) -> Resource:
    """An id is part of a URL, so a model with another kind of name goes by its fingerprint."""
    query = f"code={OWN}observation|{CODE}&_sort=-date&_count={MAX_FETCHED}"
    use = model.rules.file.about.intended_use or ""
    return {
        "hook": HOOK,
        "id": key if re.fullmatch(r"\w[\w.-]*", key, re.ASCII) else model.rules.fingerprint,
        "title": string(f"Gene-expression classification by {model_title(model)}"),
        "description": string(f"Classifies the patient's latest specimen. {RESEARCH_USE} {use}"),
        "prefetch": {PREFETCH: "Observation?patient={{context.patientId}}&" + query},
    }


def latest(
    model: Model, measurements: Sequence[Measured], patient: str
) -> tuple[list[Measured], int]:
    """The last day's measurements that have the rules' genes, and how many others still stand."""
    rules, found = model.rules, []
    for measured in sorted(measurements, key=lambda own: (own.day, own.version), reverse=True):
        if measured.suits(rules, patient):
            profiles = measured.profiles()
            if genes := rules.matcher.match(profiles.genes).column_of.keys() & rules.deciding_genes:
                found.append((measured, genes, profiles.values.tobytes()))
    newest, distinct = found[:MAX_FETCHED], dict[object, Measured]()  # A caller may send more.
    for measured, genes, values in found:
        # What was filed for another model may have too few of the genes to take this one's place.
        if not any(later.replaces(measured) and its >= genes for later, its, _ in newest):
            # One that was filed twice counts once, but two blocks of a specimen may disagree.
            specimen = measured.specimen.identifier.value or measured.specimen.display
            distinct.setdefault((specimen, measured.effectiveDateTime, values), measured)
    usable = list(distinct.values())
    last_day = [measured for measured in usable if measured.day == usable[0].day]
    shown = last_day[:MAX_CARDS]
    return shown, len(usable) - len(shown)


def card(report: SampleReport, measured: Measured, others: int) -> Resource:
    result, file = report.result, report.model.rules.file
    outcome, ending = f"No call ({result.status})", " by gene expression. For research use only."
    if result.call and result.probability:
        ending = f", probability {wording.leading_percent(result.probability)},{ending}"
        outcome = string(file.title(result.call))
    if len(outcome + ending) > MAX_SUMMARY:
        outcome = outcome[: MAX_SUMMARY - len(ending) - 1] + "…"
    day = measured.effectiveDateTime[:10]
    whose = f"Specimen {result.sample}, collected {day}." if day else f"Specimen {result.sample}."
    if others:
        whose += f" Not shown: {wording.counted(others, 'other measurement')}."
    doubts = {warning.code for warning in result.warnings} - {"gene_matching", "controls"}
    paragraphs = whose, report.conclusion
    return {
        "uuid": str(uuid.uuid4()),
        "summary": outcome + ending,
        "indicator": "warning" if doubts or not result.call else "info",
        "detail": "\n\n".join(_MARKDOWN.sub(r"\\\g<0>", string(text)) for text in paragraphs),
        "source": {"label": string(f"generules {VERSION}, model {model_title(report.model)}")},
    }
