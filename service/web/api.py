"""The routes for programs."""

import json

from flask import Blueprint, Response, request
from pydantic import BaseModel
from werkzeug.datastructures import MIMEAccept
from werkzeug.exceptions import NotAcceptable
from werkzeug.http import dump_options_header, parse_options_header

from generules.rules.format.documents import readable_json
from generules.rules.result import classification, summary
from generules.service.chart.fhir import bundle
from generules.service.chart.hl7 import message
from generules.service.reports.batch import batch_page, report_page
from generules.service.reports.pdf import PdfUnavailable, as_pdf
from generules.service.reports.sample import check_can_be_filed, sample_reports
from generules.service.subjects.subject import warnings_about
from generules.service.web.inputs import (
    MAX_REPORTS,
    QUICK_REPORTS,
    QUICK_RESULTS,
    request_samples,
    switch,
)
from generules.service.web.json_samples import MAX_SAMPLES
from generules.service.web.lane import while_wanted
from generules.service.web.metrics import CONTENT_TYPE
from generules.service.web.openapi import REPORT_FORMATS, ModelList, openapi_document
from generules.service.web.state import service

api = Blueprint("api", __name__)

HTML, PDF, FHIR, HL7 = REPORT_FORMATS


def json_response(body: BaseModel, status: int = 200) -> Response:
    return Response(body.model_dump_json(), status, content_type="application/json")


@api.get("/healthz")
def health() -> dict[str, str]:
    return {"status": "ok"}


@api.get("/metrics")
def metrics() -> Response:
    return Response(service().metrics.exposition(), content_type=CONTENT_TYPE)


@api.get("/openapi.json")
def openapi() -> dict[str, object]:
    served = service().models
    addresses = dict.fromkeys([*served, *(model.rules.fingerprint for model in served.values())])
    return openapi_document(list(addresses), protected=bool(service().access.token))


@api.get("/api/v1/models")
def models() -> Response:
    return json_response(ModelList(models=[summary(model) for model in service().models.values()]))


@api.get("/api/v1/models/<path:name>/rules")
def rules(name: str) -> Response:
    return Response(
        readable_json(service().model(name).rules.document), content_type="application/json"
    )


@api.post("/api/v1/models/<path:name>/classify")
def classify(name: str) -> Response:
    running = service()
    model = running.model(name)
    explain = switch("explain", request.args.get("explain", "false"))
    given = request_samples(
        request, model.rules, MAX_SAMPLES, QUICK_REPORTS if explain else QUICK_RESULTS
    )
    assessment = running.assess(model, given.batch, given.subjects).warned(
        warnings_about(given.subjects)
    )
    return json_response(classification(model, assessment, explain))


@api.post("/api/v1/models/<path:name>/report")
def report(name: str) -> Response:
    model = service().model(name)
    kind = _accepted_format()
    given = request_samples(request, model.rules, MAX_REPORTS, 0 if kind == PDF else QUICK_REPORTS)
    reports = sample_reports(
        model, service().assess(model, given.batch, given.subjects), given.subjects
    )
    if kind.startswith(FHIR):
        return Response(json.dumps(bundle(reports, service().patient_system)), content_type=FHIR)
    if kind == HL7:
        check_can_be_filed(reports)  # so that the error names all of them
        return Response("".join(map(message, reports)), content_type=f"{HL7}; charset=utf-8")
    if kind == PDF:
        try:
            return Response(as_pdf(map(report_page, while_wanted(reports))), content_type=PDF)
        except PdfUnavailable as error:
            raise NotAcceptable(str(error)) from None
    if len(reports) == 1:
        return Response(report_page(reports[0]))
    return Response(batch_page(reports, unused=given.unused))


def _accepted_format() -> str:
    """Every text is UTF-8 and says so, whatever charset is asked for."""
    asked = ((parse_options_header(kind), quality) for kind, quality in request.accept_mimetypes)
    accepted = MIMEAccept(
        (dump_options_header(kind, {k: v for k, v in options.items() if k != "charset"}), quality)
        for (kind, options), quality in asked
    )
    offered = [*REPORT_FORMATS, f"{FHIR}; fhirVersion=4.0"]
    if kind := accepted.best_match(offered) if accepted else HTML:
        return kind
    raise NotAcceptable("A report cannot be written in any of the accepted formats.")
