"""The routes for programs."""

import json

from flask import Blueprint, Response, request
from pydantic import BaseModel
from werkzeug.exceptions import NotAcceptable

from generules.rules.format.documents import readable_json
from generules.rules.results import classification, summary
from generules.service.reports.batch import batch_page, report_page
from generules.service.reports.fhir import bundle
from generules.service.reports.pdf import PdfUnavailable, as_pdf
from generules.service.reports.sample import sample_reports
from generules.service.web.inputs import MAX_REPORTS, MAX_SAMPLES, request_samples, switch
from generules.service.web.openapi import ModelList, openapi_document
from generules.service.web.state import service

api = Blueprint("api", __name__)

HTML, PDF, FHIR = "text/html", "application/pdf", "application/fhir+json"


def json_response(body: BaseModel, status: int = 200) -> Response:
    return Response(body.model_dump_json(), status, content_type="application/json")


@api.get("/healthz")
def health() -> dict[str, str]:
    return {"status": "ok"}


@api.get("/openapi.json")
def openapi() -> dict[str, object]:
    return openapi_document(list(service().models), protected=service().token is not None)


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
    batch, warnings = request_samples(request, model.rules, MAX_SAMPLES)
    return json_response(classification(model, running.assess(model, batch), warnings, explain))


@api.post("/api/v1/models/<path:name>/report")
def report(name: str) -> Response:
    model = service().model(name)
    accepted = request.accept_mimetypes
    kind = accepted.best_match([HTML, PDF, FHIR, f"{FHIR}; fhirVersion=4.0"]) if accepted else HTML
    if kind is None:
        raise NotAcceptable("A report cannot be written in any of the accepted formats.")
    batch, _ = request_samples(request, model.rules, MAX_REPORTS)
    reports = sample_reports(model, service().assess(model, batch))
    if kind.startswith(FHIR):
        return Response(json.dumps(bundle(reports)), content_type=FHIR)
    if kind == PDF:
        try:
            return Response(as_pdf(map(report_page, reports)), content_type=PDF)
        except PdfUnavailable as error:
            raise NotAcceptable(str(error)) from None
    return Response(report_page(reports[0]) if len(reports) == 1 else batch_page(reports))
