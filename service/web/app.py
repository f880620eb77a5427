"""Building the Flask app: its models, its token, its headers and its errors."""

import hashlib
import hmac
import os
import secrets
import traceback
from os import PathLike
from pathlib import Path

from flask import Flask, Response, current_app, g, request
from werkzeug.exceptions import HTTPException, InternalServerError, Unauthorized

from generules.rules.errors import InputError, quoted
from generules.rules.model import Model
from generules.service.reports.pages import batch_policy, render
from generules.service.signatures import check_signature
from generules.service.web.api import api, json_response
from generules.service.web.audit import AuditLog
from generules.service.web.browser import browser, form_page
from generules.service.web.inputs import InMemoryRequest
from generules.service.web.problems import MAX_BODY_BYTES, Trouble, wants_page
from generules.service.web.state import Service, service

Location = str | PathLike[str]

HEADERS = [
    ("Content-Security-Policy", batch_policy() + "; frame-ancestors 'none'"),
    ("Cache-Control", "no-store"),
    ("X-Content-Type-Options", "nosniff"),
    ("Referrer-Policy", "no-referrer"),
]


def create_app(
    *models: Location,
    key: Location | None = None,
    audit_log: Location | None = None,
    example: Path | None = None,
) -> Flask:
    """Build the WSGI app for the given model folders or rule files.

    With `key`, only models that it has signed are loaded.
    If the environment has GENERULES_TOKEN, every route but /healthz asks for it.
    """
    app = Flask(__name__, static_folder=None)
    app.request_class = InMemoryRequest
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES
    app.extensions["generules"] = Service(
        models=_load([Path(model) for model in models], Path(key) if key else None),
        token=_token(),
        audit=AuditLog(Path(audit_log)) if audit_log else None,
        example=example,
    )
    app.before_request(_admit)
    app.after_request(_add_headers)
    app.register_error_handler(Exception, _as_problem)
    app.register_blueprint(api)
    app.register_blueprint(browser)
    return app


def _load(paths: list[Path], key: Path | None) -> dict[str, Model]:
    if not paths:
        raise InputError("Give at least one model.")
    models: dict[str, Model] = {}
    for path in paths:
        model = Model.load(path)
        if key:
            check_signature(model.rules, path, key)
        if models.setdefault(model.name, model) is not model:
            raise InputError(
                f"{path}: another model is named {quoted(model.name)} too. Train one with --name."
            )
    return models


def _token() -> str | None:
    token = os.environ.get("GENERULES_TOKEN")
    if token is not None and not token.strip():
        raise InputError("GENERULES_TOKEN is set but empty. Give it a value, or unset it.")
    return token and token.strip()


def _admit() -> None:
    g.request_id = secrets.token_hex(8)
    token = service().token
    if token is None or request.endpoint == "api.health":
        return
    given = request.authorization
    offered = "" if given is None else given.password if given.type == "basic" else given.token
    if given is not None and given.type == "bearer":  # werkzeug splits a token that holds "="
        offered = request.headers["Authorization"].partition(" ")[2].strip()
    # Comparing digests hides the token's length as well.
    if not hmac.compare_digest(_digest(offered or ""), _digest(token)):
        raise Unauthorized("The token is missing or wrong.")


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()


def _add_headers(response: Response) -> Response:
    response.headers.remove("Cache-Control")  # which a download comes with
    response.headers.extend([*HEADERS, ("X-Request-Id", g.get("request_id", ""))])
    return response


def _as_problem(error: Exception) -> Response:
    if not isinstance(error, HTTPException | InputError):
        # An exception's text may quote a patient's data, so only its kind and place are logged.
        frames = "".join(traceback.format_tb(error.__traceback__))
        current_app.logger.error(
            "Request %s: %s\n%s", g.get("request_id"), type(error).__name__, frames
        )
        error = InternalServerError("The service failed on this request.")
    trouble = Trouble.of(error)
    status, as_page = trouble.status, wants_page(request.path, request.headers.get("Accept", ""))
    if status != 401 and request.blueprint == "browser" and (as_page or request.method == "POST"):
        chosen = g.chosen.name if "chosen" in g else request.args.get("model")
        response = Response(form_page(chosen, trouble), status)
    elif as_page:
        response = Response(render("trouble.html", trouble=trouble, path=request.path), status)
    else:
        response = json_response(trouble.body, status)
    if isinstance(error, HTTPException):
        response.headers.extend([header for header in error.get_headers() if header[0] == "Allow"])
    if status == 401:  # The Basic challenge makes a browser ask for the token.
        response.headers.add("WWW-Authenticate", "Bearer")
        response.headers.add(
            "WWW-Authenticate", 'Basic realm="generules: the token is the password"'
        )
    return response
