"""Errors as the service reports them: a code, what is wrong, and what to do."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from flask import request
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from generules.rules.errors import InputError
from generules.rules.format.schema import Record
from generules.service.readers.expression import InputErrors
from generules.service.readers.source import Question

MAX_BODY_BYTES = 64_000_000  # A body is held in memory. This fits a few hundred whole profiles.
MAX_FILES = 2000
TOO_MANY_BYTES = f"The request is over the limit of {MAX_BODY_BYTES // 10**6} MB."
TOO_MANY_FILES = f"The request is over the limit of {MAX_FILES:,} files."

_BY_STATUS = {
    400: ("bad_request", "Check the request against /openapi.json."),
    401: (
        "unauthorized",
        "Send 'Authorization: Bearer TOKEN'. In a browser, give the token as the password.",
    ),
    403: ("forbidden", "Use the service's own address, or ask its operator to allow yours."),
    404: ("not_found", "See /api/v1/models for the models, and /openapi.json for the routes."),
    405: ("method_not_allowed", "See /openapi.json for each route's methods."),
    406: (
        "not_acceptable",
        "Accept text/html, application/pdf, application/fhir+json or x-application/hl7-v2+er7.",
    ),
    412: ("prefetch_needed", "Send the prefetch that /cds-services asks for."),
    413: ("too_large", "Send less at a time, in several requests if need be."),
    415: ("unsupported_media_type", "Send application/json, or a multipart upload named 'file'."),
    422: ("invalid_input", "Correct the input as the message says, and send it again."),
    500: ("server_error", "Tell the service's operator."),
    503: ("unavailable", "Send it again after the seconds in Retry-After."),
}
_IN_A_BROWSER = {
    401: "Reload this page, and give the service's token as the password, with any user name. "
    "The service's operator has the token.",
    403: "Use the service's own address, or ask its operator to allow this one.",
    404: "Check the address, or choose one of the models on the upload page.",
    413: "Upload fewer samples at a time.",
    422: "Correct each error as its message says, and try again.",
    500: "Try again, and tell the service's operator if it happens again.",
    503: "Try again in a little while, and tell the service's operator if it lasts.",
}


class Problem(Record):
    code: str
    message: str
    remedy: str


class ProblemBody(Record):
    error: Problem


@dataclass(frozen=True)
class ServiceError:
    """An error as a page shows it."""

    status: int
    messages: list[str]
    questions: Mapping[str, list[str]] = field(default_factory=dict)  # each option's choices

    @classmethod
    def of(cls, error: HTTPException | InputError) -> Self:
        """An HTTP error keeps its status. An error in the user's input is 422."""
        if isinstance(error, HTTPException):
            message = error.description or error.name
            if message == RequestEntityTooLarge.description:  # werkzeug does not name the limit.
                small = (request.content_length or MAX_BODY_BYTES + 1) <= MAX_BODY_BYTES
                message = TOO_MANY_FILES if small else TOO_MANY_BYTES
            return cls(error.code or 500, [message])
        questions: dict[str, list[str]] = {}
        for cause in error.errors if isinstance(error, InputErrors) else [error]:
            if isinstance(cause, Question):
                choices = questions.get(cause.option, []) + cause.choices
                questions[cause.option] = list(dict.fromkeys(choices))
        return cls(422, str(error).split("\n"), questions)

    @property
    def remedy(self) -> str:
        return _IN_A_BROWSER.get(self.status, "Start again from the upload page.")

    @property
    def body(self) -> ProblemBody:
        code, remedy = _BY_STATUS.get(self.status, _BY_STATUS[400 if self.status < 500 else 500])
        message = "\n".join(self.messages)
        return ProblemBody(error=Problem(code=code, message=message, remedy=remedy))


def wants_page(path: str, accept: str) -> bool:
    """A program that asks the API for an HTML report still gets its errors as JSON."""
    return ("application/xhtml+xml" if path.startswith("/api/") else "text/html") in accept
