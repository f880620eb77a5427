"""The routes for programs, and their OpenAPI document."""

import json
from typing import Any

from flask import Blueprint, Response, request
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema
from werkzeug.datastructures import MIMEAccept
from werkzeug.exceptions import NotAcceptable
from werkzeug.http import dump_options_header, parse_options_header

from generules.rules.format.documents import readable_json
from generules.rules.format.schema import Record, RuleFile
from generules.rules.result import Classification, ModelSummary, classification, summary
from generules.rules.software import VERSION
from generules.service.ehr.fhir import bundle
from generules.service.ehr.hl7 import messages
from generules.service.readers.source import Options
from generules.service.reports.batch import batch_page, report_page
from generules.service.reports.pages import PdfUnavailable, as_pdf
from generules.service.reports.sample import sample_reports
from generules.service.web.errors import ProblemBody
from generules.service.web.inputs import (
    MAX_REPORTS,
    MAX_SAMPLES,
    QUICK_REPORTS,
    QUICK_RESULTS,
    Batch,
    request_samples,
    switch,
)
from generules.service.web.monitoring import CONTENT_TYPE
from generules.service.web.queue import while_wanted
from generules.service.web.state import service

Part = dict[str, Any]

REPORT_FORMATS = "text/html", "application/pdf", "application/fhir+json", "x-application/hl7-v2+er7"

api = Blueprint("api", __name__)

HTML, PDF, FHIR, HL7 = REPORT_FORMATS


class ModelList(Record):
    models: list[ModelSummary]


def _json(schema: str) -> Part:
    return {"application/json": {"schema": {"$ref": f"#/components/schemas/{schema}"}}}


def _operation(name: str, summary: str, content: Part, errors: dict[int, str], **more: Any) -> Part:
    errors = {
        401: "The token is missing or wrong.",
        403: "The host or the origin is not allowed.",
        503: "The service is busy, or cannot write its audit log.",
        **errors,
    }
    responses = {
        str(s): {"description": why, "content": _json("ProblemBody")} for s, why in errors.items()
    }
    responses["200"] = {"description": summary, "content": content}
    return {"operationId": name, "summary": summary, "responses": responses, **more}


def openapi_document(model_names: list[str], *, protected: bool) -> Part:
    bodies = Batch, Classification, ModelList, ProblemBody, RuleFile
    _, schemas = models_json_schema(
        [(body, "validation") for body in bodies], ref_template="#/components/schemas/{model}"
    )
    name = {
        "name": "name",
        "in": "path",
        "required": True,
        "description": "A model's name, or its fingerprint.",
        "schema": {"type": "string", "enum": model_names},
    }
    explain = {
        "name": "explain",
        "in": "query",
        "description": "Also give each gene's share of the leading class's lead.",
        "schema": {"type": "string", "pattern": "^(true|false|1|0|on|off|yes|no)$"},
    }
    upload = {
        "type": "object",
        "required": ["file"],
        "properties": {
            "file": {"type": "string", "format": "binary"},
            "subjects": {"type": "string", "format": "binary"},
            **{name: {"type": "string"} for name in Options.model_fields},
            "samples_in": {"type": "string", "enum": ["rows", "columns"]},
            "entrez": {"type": "string", "enum": ["true", "false"]},
        },
    }
    samples: Part = {
        "parameters": [name],
        "requestBody": {
            "required": True,
            "content": _json("Batch") | {"multipart/form-data": {"schema": upload}},
        },
    }
    unknown = {404: "There is no such model."}
    refusals = unknown | {
        400: "The request is malformed.",
        413: "The body, or the number of samples, is over the limit.",
        415: "The body is neither JSON nor an upload.",
        422: "The samples cannot be read.",
    }
    anything = {"application/json": {"schema": {"type": "object"}}}
    reports = {
        kind: {"schema": {"type": "object"}} if "json" in kind else {} for kind in REPORT_FORMATS
    }
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "generules",
            "version": VERSION,
            "description": "Tumour classification by readable rules. For research use only.",
        },
        "security": [{"token": []}] if protected else [],
        "paths": {
            "/healthz": {
                "get": _operation("health", "The service is up", anything, {}, security=[])
            },
            "/metrics": {
                "get": _operation("metrics", "Counts and latencies", {"text/plain": {}}, {})
            },
            "/api/v1/models": {
                "get": _operation("models", "The loaded models", _json("ModelList"), {})
            },
            "/api/v1/models/{name}/rules": {
                "get": _operation(
                    "rules", "A model's rule file", _json("RuleFile"), unknown, parameters=[name]
                )
            },
            "/api/v1/models/{name}/classify": {
                "post": _operation(
                    "classify",
                    "A result for each sample",
                    _json("Classification"),
                    refusals,
                    **samples | {"parameters": [name, explain]},
                )
            },
            "/api/v1/models/{name}/report": {
                "post": _operation(
                    "report",
                    f"Reports on up to {MAX_REPORTS} samples, in the format that Accept asks for",
                    reports,
                    refusals | {406: "None of the accepted formats can be written."},
                    **samples,
                )
            },
        },
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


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
    model = service().model(name)
    explain = switch("explain", request.args.get("explain", "false"))
    quick = QUICK_REPORTS if explain else QUICK_RESULTS
    upload = request_samples(request, model.rules, MAX_SAMPLES, quick)
    assessment = service().assess(model, upload.batch, upload.subjects)
    return json_response(classification(model, assessment, explain))


@api.post("/api/v1/models/<path:name>/report")
def report(name: str) -> Response:
    model = service().model(name)
    kind = _accepted_format()
    upload = request_samples(request, model.rules, MAX_REPORTS, 0 if kind == PDF else QUICK_REPORTS)
    reports = sample_reports(
        model, service().assess(model, upload.batch, upload.subjects), upload.subjects
    )
    if kind.startswith(FHIR):
        return Response(json.dumps(bundle(reports, service().patient_system)), content_type=FHIR)
    if kind == HL7:
        return Response(messages(reports), content_type=f"{HL7}; charset=utf-8")
    if kind == PDF:
        try:
            return Response(as_pdf(map(report_page, while_wanted(reports))), content_type=PDF)
        except PdfUnavailable as error:
            raise NotAcceptable(str(error)) from None
    if len(reports) == 1:
        return Response(report_page(reports[0]))
    return Response(batch_page(reports))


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
