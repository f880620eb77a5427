"""The OpenAPI document. Its schemas come from the models that the routes use."""

from importlib.metadata import version
from typing import Any

from pydantic.json_schema import models_json_schema

from generules.rules.format.schema import Record, RuleFile
from generules.rules.result import Classification, ModelSummary
from generules.service.web.inputs import MAX_REPORTS
from generules.service.web.json_samples import Batch
from generules.service.web.problems import ProblemBody

Part = dict[str, Any]

REPORT_FORMATS = "text/html", "application/pdf", "application/fhir+json", "x-application/hl7-v2+er7"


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
    _, schemas = models_json_schema(
        [
            (model, "validation")
            for model in (Batch, Classification, ModelList, ProblemBody, RuleFile)
        ],
        ref_template="#/components/schemas/{model}",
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
            "samples_in": {"type": "string", "enum": ["rows", "columns"]},
            **{
                name: {"type": "string"}
                for name in ("gene_column", "value_column", "sheet", "layer")
            },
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
            "version": version("generules"),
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
