"""The routes for programs, and their OpenAPI document."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from flask import Blueprint, Response, request
from prometheus_client import generate_latest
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
from generules.service.web import inputs
from generules.service.web.errors import ProblemBody
from generules.service.web.inputs import MAX_REPORTS, QUICK_REPORTS, Batch, request_samples
from generules.service.web.monitoring import CONTENT_TYPE
from generules.service.web.queue import while_wanted
from generules.service.web.state import service

Part = dict[str, Any]

HTML, PDF, FHIR = "text/html", "application/pdf", "application/fhir+json"
HL7 = "x-application/hl7-v2+er7"
_MODEL = "/api/v1/models/<path:name>"
_ERRORS = {
    400: "The request is malformed.",
    401: "The token is missing or wrong.",
    403: "The host or the origin is not allowed.",
    404: "There is no such model.",
    406: "None of the accepted formats can be written.",
    413: f"The body, or the number of samples ({MAX_REPORTS} for reports), is over the limit.",
    415: "The body is neither JSON nor an upload.",
    422: "The samples cannot be read, or their results cannot be filed.",
    503: "The service is busy, or cannot write its audit log.",
}
_OF_SAMPLES = 400, 404, 413, 415, 422
_OBJECT, _FILE = {"schema": {"type": "object"}}, {"type": "string", "format": "binary"}
_REPORTS = {HTML: {}, PDF: {}, FHIR: _OBJECT, HL7: {}}
_EXPLAIN = {
    "name": "explain",
    "in": "query",
    "description": "Also give each gene's share of the leading class's lead.",
    "schema": {"type": "string", "pattern": "^(true|false|1|0|on|off|yes|no)$"},
}
_UPLOAD = {
    "type": "object",
    "required": ["file"],
    "properties": {
        "file": _FILE,
        "subjects": _FILE,
        **{name: {"type": "string"} for name in Options.model_fields},
        "samples_in": {"type": "string", "enum": ["rows", "columns"]},
        "entrez": {"type": "string", "enum": ["true", "false"]},
    },
}

api = Blueprint("api", __name__)
_paths: dict[str, Part] = {}  # of the OpenAPI document, filled as the routes are declared


class ModelList(Record):
    models: list[ModelSummary]


def _json(body: type) -> Part:
    return {"application/json": {"schema": {"$ref": f"#/components/schemas/{body.__name__}"}}}


def _route(
    method: str, rule: str, content: Part, errors: Iterable[int] = (), **more: Any
) -> Callable[[Callable[..., Any]], object]:
    """Declare a route together with its description, whose summary is the view's docstring."""

    def declare(view: Callable[..., Any]) -> object:
        responses = {"200": {"description": view.__doc__, "content": content}}
        for status in (401, 403, 503, *errors):
            responses[str(status)] = {"description": _ERRORS[status], "content": _json(ProblemBody)}
        operation = {"operationId": view.__name__, "summary": view.__doc__, "responses": responses}
        if method == "post":
            bodies = _json(Batch) | {"multipart/form-data": {"schema": _UPLOAD}}
            more["requestBody"] = {"required": True, "content": bodies}
        _paths[rule.replace("<path:name>", "{name}")] = {method: operation | more}
        return api.route(rule, methods=[method])(view)

    return declare


def json_response(body: BaseModel, status: int = 200) -> Response:
    return Response(body.model_dump_json(), status, content_type="application/json")


@api.get("/openapi.json")
def openapi() -> Part:
    bodies = Batch, Classification, ModelList, ProblemBody, RuleFile
    _, schemas = models_json_schema(
        [(body, "validation") for body in bodies], ref_template="#/components/schemas/{model}"
    )
    served = service().models
    addresses = dict.fromkeys([*served, *(model.rules.fingerprint for model in served.values())])
    name = {
        "name": "name",
        "in": "path",
        "required": True,
        "description": "A model's name, or its fingerprint.",
        "schema": {"type": "string", "enum": list(addresses)},
    }
    about = "Tumour classification by readable rules. For research use only."
    return {
        "openapi": "3.1.0",
        "info": {"title": "generules", "version": VERSION, "description": about},
        "security": [{"token": []}] if service().access.token else [],
        "paths": {
            path: item | {"parameters": [name]} if "{name}" in path else item
            for path, item in _paths.items()
        },
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


@_route("get", "/healthz", {"application/json": _OBJECT}, security=[])
def health() -> dict[str, str]:
    """The service is up."""
    return {"status": "ok"}


@_route("get", "/metrics", {"text/plain": {}})
def metrics() -> Response:
    """Counts and latencies."""
    return Response(generate_latest(service().metrics.registry), content_type=CONTENT_TYPE)


@_route("get", "/api/v1/models", _json(ModelList))
def models() -> Response:
    """The loaded models."""
    return json_response(ModelList(models=[summary(model) for model in service().models.values()]))


@_route("get", f"{_MODEL}/rules", _json(RuleFile), [404])
def rules(name: str) -> Response:
    """A model's rule file."""
    text = readable_json(service().model(name).rules.document)
    return Response(text, content_type="application/json")


@_route("post", f"{_MODEL}/classify", _json(Classification), _OF_SAMPLES, parameters=[_EXPLAIN])
def classify(name: str) -> Response:
    """A result for each sample. The samples of a JSON request count as one plate."""
    model = service().model(name)
    explain = inputs.switch("explain", request.args.get("explain", "false"))
    quick = QUICK_REPORTS if explain else inputs.QUICK_RESULTS
    upload = request_samples(request, model.rules, inputs.MAX_SAMPLES, quick)
    return json_response(classification(model, service().assess(model, *upload), explain))


@_route("post", f"{_MODEL}/report", _REPORTS, [*_OF_SAMPLES, 406])
def report(name: str) -> Response:
    """Reports in the format that Accept asks for. FHIR and HL7 leave out the controls."""
    model = service().model(name)
    kind = _accepted_format()
    upload = request_samples(request, model.rules, MAX_REPORTS, 0 if kind == PDF else QUICK_REPORTS)
    reports = service().reports(model, *upload)
    if kind.startswith(FHIR):
        return Response(json.dumps(bundle(reports, service().patient_system)), content_type=FHIR)
    if kind == HL7:
        return Response(messages(reports), content_type=f"{HL7}; charset=utf-8")
    if kind == PDF:
        try:
            return Response(as_pdf(map(report_page, while_wanted(reports))), content_type=PDF)
        except PdfUnavailable as error:
            raise NotAcceptable(str(error)) from None
    return Response(report_page(reports[0]) if len(reports) == 1 else batch_page(reports))


def _accepted_format() -> str:
    """Every text is UTF-8 and says so, whatever charset is asked for."""
    asked = ((parse_options_header(kind), quality) for kind, quality in request.accept_mimetypes)
    accepted = MIMEAccept(
        (dump_options_header(kind, {k: v for k, v in options.items() if k != "charset"}), quality)
        for (kind, options), quality in asked
    )
    offered = [*_REPORTS, f"{FHIR}; fhirVersion=4.0"]
    if kind := accepted.best_match(offered) if accepted else HTML:
        return kind
    raise NotAcceptable("A report cannot be written in any of the accepted formats.")
