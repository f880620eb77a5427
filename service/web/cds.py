"""The routes of CDS Hooks 2.0. The service calls no server, so it needs its prefetch."""

import re
from typing import Any, Literal

from flask import Blueprint, request
from werkzeug.exceptions import PreconditionFailed, RequestEntityTooLarge

from generules.rules.format.documents import parse_document, validated
from generules.service.chart import cards
from generules.service.chart.concepts import Resource
from generules.service.chart.measurement import Element, Measured
from generules.service.reports.sample import sample_reports
from generules.service.web.json_samples import SOURCE, check_outline
from generules.service.web.state import service

cds = Blueprint("cds", __name__)

# The 20 measurements that are asked for take about a third of these, for the largest model.
MAX_BYTES, MAX_CONTAINERS = 16_000_000, 400_000
MAX_DEPTH = 30


class _Context(Element):
    patientId: str


class _Call(Element):
    hook: Literal["patient-view"]
    context: _Context
    prefetch: dict[str, Any] | None = None


class _Feedback(Element):
    feedback: list[dict[str, Any]]


class _Entry(Element):
    resource: dict[str, Any] = {}


class _Found(Element):
    entry: list[_Entry] = []


@cds.get("/cds-services")
def discovery() -> Resource:
    """An id is part of a URL, so a model with another kind of name goes by its fingerprint."""
    return {
        "services": [
            cards.description(
                own, key if re.fullmatch(r"\w[\w.-]*", key, re.ASCII) else own.rules.fingerprint
            )
            for key, own in service().models.items()
        ]
    }


@cds.post("/cds-services/<path:key>")
def call(key: str) -> Resource:
    model, given = service().model(key), validated(_Call, _body(), SOURCE)
    shown, others = cards.latest(model, _measured(given.prefetch or {}), given.context.patientId)
    if not shown:
        return {"cards": []}
    batch, details = [own.profiles() for own in shown], [own.subject_details for own in shown]
    reports = sample_reports(model, service().assess(model, batch, details))
    return {"cards": [cards.card(*pair, others) for pair in zip(reports, shown, strict=True)]}


@cds.post("/cds-services/<path:key>/feedback")
def feedback(key: str) -> Resource:
    """It says what a clinician did with a card. The service stores nothing, so it only accepts."""
    service().model(key)
    validated(_Feedback, _body(), SOURCE)
    return {}


def _body() -> Any:
    if len(body := request.get_data(cache=False)) > MAX_BYTES:
        raise RequestEntityTooLarge(f"A hook's call may have {MAX_BYTES // 10**6} MB.")
    check_outline(body, MAX_CONTAINERS)
    return parse_document(body, SOURCE, MAX_DEPTH)


def _measured(prefetch: dict[str, Any]) -> list[Measured]:
    """Null says that the patient has no such data. An error or an absent key says nothing."""
    found, source = prefetch.get(cards.PREFETCH, {}), f"The prefetch '{cards.PREFETCH}'"
    if found is None:
        return []
    if not isinstance(found, dict) or found.get("resourceType") != "Bundle":
        raise PreconditionFailed(f"{source} is missing, or is no Bundle.")
    resources = (entry.resource for entry in validated(_Found, found, source).entry)
    return [
        validated(Measured, own, f"{source}, an Observation")
        for own in resources
        if own.get("resourceType") == "Observation"
    ]
