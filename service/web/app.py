"""Building the Flask app: its models, and what surrounds every request."""

import re
import secrets
import time
import traceback
from collections.abc import Iterable
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path

from flask import Flask, Response, current_app, g, request
from werkzeug.exceptions import HTTPException, InternalServerError

from generules.rules.errors import InputError
from generules.rules.model import Model, model_files
from generules.rules.ruleset import rule_file
from generules.service.audit import AuditLog
from generules.service.ehr.fhir import check_patient_system
from generules.service.reports.pages import batch_policy, render
from generules.service.signatures import signed_model
from generules.service.web.access import ANY_HOST, Access, EhrTokens
from generules.service.web.api import api, json_response
from generules.service.web.browser import browser, form_page
from generules.service.web.cds import cds
from generules.service.web.errors import MAX_BODY_BYTES, MAX_FILES, ServiceError, wants_page
from generules.service.web.inputs import InMemoryRequest
from generules.service.web.monitoring import Metrics
from generules.service.web.queue import QUICK_BYTES, RETRY_SECONDS
from generules.service.web.state import Service, service

Location = str | PathLike[str]

HEADERS = [
    ("Content-Security-Policy", batch_policy() + "; frame-ancestors 'none'"),
    ("Cache-Control", "no-store"),
    ("X-Content-Type-Options", "nosniff"),
    ("Referrer-Policy", "no-referrer"),
]
_SHARING = [
    ("Access-Control-Allow-Headers", "Authorization, Content-Type, X-Request-Id"),
    ("Access-Control-Expose-Headers", "Retry-After, X-Request-Id"),
    ("Vary", "Origin"),
]
_REQUEST_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")


def create_app(
    *models: Location,
    key: Location | None = None,
    audit_log: Location | None = None,
    example: Path | None = None,
    allow_open: bool = False,
    allow_host: Iterable[str] | str = (),
    allow_origin: Iterable[str] | str = (),
    cds_keys: Location | None = None,
    patient_system: str | None = None,
) -> Flask:
    """Build the WSGI app for the given model folders or rule files.

    The keywords are the options of `generules serve`. If the environment has GENERULES_TOKEN,
    every route but /healthz asks for it. Without one there is no app, unless `allow_open` is set,
    because an app cannot see who is able to reach it.
    """
    if not models:
        raise InputError("Give at least one model.")
    check_patient_system(patient_system)
    paths = list(map(Path, models))
    loaded = [signed_model(path, Path(key)) if key else Model.load(path) for path in paths]
    hosts, origins = (
        [allowed] if isinstance(allowed, str) else allowed for allowed in (allow_host, allow_origin)
    )
    ehr = EhrTokens(Path(cds_keys)) if cds_keys else None
    access = Access(hosts or ([ANY_HOST] if allow_open else []), origins, ehr)
    if not (access.token or allow_open):
        raise InputError(
            "Without a token, anyone who can reach the app could use it. Set GENERULES_TOKEN, or "
            "pass allow_open=True."
        )
    inputs = (file for path in paths for file in model_files(path))
    times = (datetime.fromtimestamp(rule_file(path).stat().st_mtime, UTC) for path in paths)
    saved = {model.rules.fingerprint: when for model, when in zip(loaded, times, strict=True)}
    app = Flask(__name__, static_folder=None)
    app.request_class = InMemoryRequest
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES
    app.config["MAX_FORM_PARTS"] = MAX_FILES + 50  # The form has a few fields too.
    app.extensions["generules"] = running = Service(
        loaded=loaded,
        access=access,
        metrics=Metrics(loaded),
        audit=AuditLog(Path(audit_log), inputs) if audit_log else None,
        example=example,
        patient_system=patient_system,
        saved=saved,
    )
    app.before_request(_begin)
    app.after_request(_finish)
    app.teardown_request(running.queue.leave)
    app.register_error_handler(Exception, _as_problem)
    for routes in (api, browser, cds):
        app.register_blueprint(routes)
    return app


def _begin() -> None:
    offered, g.started = request.headers.get("X-Request-Id", ""), time.perf_counter()
    g.request_id = offered if _REQUEST_ID.fullmatch(offered) else secrets.token_hex(8)
    service().access.admit()
    unsized = request.content_length is None and "Transfer-Encoding" in request.headers
    if unsized or QUICK_BYTES < (request.content_length or 0) <= MAX_BODY_BYTES:
        service().queue.enter()
    g.admitted = True


def _finish(response: Response) -> Response:
    running = service()
    response.headers.remove("Cache-Control")  # which a download comes with
    unset = [header for header in HEADERS if header[0] not in response.headers]
    response.headers.extend([*unset, ("X-Request-Id", g.request_id)])
    if origin := running.access.shared_with:
        response.headers.extend([("Access-Control-Allow-Origin", origin), *_SHARING])
    route = request.url_rule.rule if request.url_rule else "other"
    running.metrics.time(route, response.status_code, time.perf_counter() - g.started)
    return response


def _as_problem(error: Exception) -> Response:
    if not isinstance(error, HTTPException | InputError):
        # An exception's text may quote a patient's data, so only its kind and place are logged.
        frames = "".join(traceback.format_tb(error.__traceback__))
        kind = type(error).__name__
        current_app.logger.error("Request %s: %s\n%s", g.get("request_id"), kind, frames)
        error = InternalServerError("The service failed on this request.")
    problem = ServiceError.of(error)
    status, as_page = problem.status, wants_page(request.path, request.headers.get("Accept", ""))
    # The form describes the models, so it is only for those who were let in.
    if "admitted" in g and request.blueprint == "browser" and (as_page or request.method == "POST"):
        chosen = service().address(g.chosen) if "chosen" in g else request.args.get("model")
        response = Response(form_page(chosen, problem), status)
    elif as_page:
        response = Response(render("error.html", problem=problem, path=request.path), status)
    else:
        response = json_response(problem.body, status)
    if isinstance(error, HTTPException):
        response.headers.extend([header for header in error.get_headers() if header[0] == "Allow"])
    if status == 503:
        response.headers["Retry-After"] = str(RETRY_SECONDS)
    if status == 401:  # The Basic challenge makes a browser ask for the token.
        for challenge in ("Bearer", 'Basic realm="generules: the token is the password"'):
            response.headers.add("WWW-Authenticate", challenge)
    return response
