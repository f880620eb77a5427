"""Reading the samples in a request, within the service's limits."""

import io
from typing import IO, Annotated, Literal

import numpy as np
from flask import Request
from pydantic import Field
from werkzeug.exceptions import BadRequest, RequestEntityTooLarge, UnsupportedMediaType

from generules.rules.errors import InputError, listing
from generules.rules.evaluation.samples import Profiles
from generules.rules.format.documents import parse_document, validated
from generules.rules.format.schema import Name, Record
from generules.rules.ruleset import RuleSet
from generules.service.readers.samples import read_samples
from generules.service.readers.source import Limits, Options, Source

MAX_SAMPLES = 10_000  # Higher limits save a client requests, and hold a thread for longer.
MAX_REPORTS = 200  # A report costs far more than a result.
MAX_JSON_DEPTH = 4  # the body, its samples, a sample, and its values
UPLOAD_LIMITS = Limits(unpacked_bytes=200 * 10**6, samples=MAX_SAMPLES, values=20 * 10**6)
_ON = "true", "1", "on", "yes"


class SampleValues(Record):
    id: Name
    values: dict[str, float | None]
    """Gene to value, in the units of the training file. Null or absent is missing."""
    library_size: Annotated[float, Field(ge=1)] | None = None
    """The sample's total count, for a model of counts."""


class Batch(Record):
    samples: list[SampleValues] = Field(min_length=1, max_length=MAX_SAMPLES)


class InMemoryRequest(Request):
    """Keeps uploads off the disk."""

    def _get_file_stream(self, *_args: object, **_kwargs: object) -> IO[bytes]:
        return io.BytesIO()


def request_samples(
    request: Request, rules: RuleSet, max_samples: int
) -> tuple[list[Profiles], list[str]]:
    """Return the samples of a JSON body or of uploaded files, with warnings about them."""
    if request.is_json:
        batch, warnings = _from_json(
            request.get_data(cache=False), rules, reading_options(request).entrez
        )
    elif request.mimetype == "multipart/form-data":
        uploads = [upload for upload in request.files.getlist("file") if upload.filename]
        if not uploads:
            raise BadRequest("No file named 'file' was uploaded.")
        limits, options = UPLOAD_LIMITS.shared_by(len(uploads)), reading_options(request)
        sources = [Source(str(u.filename), u.read(), limits, options) for u in uploads]
        batch, warnings = read_samples(sources, rules), []
    else:
        raise UnsupportedMediaType("The body is neither JSON nor a file upload.")
    n = sum(len(profiles.samples) for profiles in batch)
    if n > max_samples:
        raise RequestEntityTooLarge(f"There are {n:,} samples, and the limit is {max_samples:,}.")
    return batch, warnings


def reading_options(request: Request) -> Options:
    """The commands' options for reading, from the form or the query, spelled with - or _."""
    if not (request.query_string or request.form):
        return Options()
    given: dict[str, list[str]] = {}
    for name, values in request.values.lists():
        if name:  # A malformed part of a form has none.
            given.setdefault(name.replace("-", "_"), []).extend(filter(None, values))
    one = {name: values[-1] for name, values in given.items() if values}
    ways: dict[str | None, Literal["rows", "columns"] | None] = {
        None: None,
        "rows": "rows",
        "columns": "columns",
    }
    if one.get("samples_in") not in ways:
        raise InputError("samples_in must be 'rows' or 'columns'.")
    return Options(
        ways[one.get("samples_in")],
        one.get("gene_column"),
        given.get("value_column", ()),
        one.get("sheet"),
        one.get("layer"),
        switch("entrez", one.get("entrez", "false")),
    )


def switch(name: str, given: str) -> bool:
    if given.lower() not in (*_ON, "false", "0", "off", "no"):
        raise InputError(f"{name} must be 'true' or 'false'.")
    return given.lower() in _ON


def _from_json(body: bytes, rules: RuleSet, entrez: bool) -> tuple[list[Profiles], list[str]]:
    # Each sample has two objects, so this bounds the work before any parsing.
    if body.count(b"{") + body.count(b"[") > 4 * MAX_SAMPLES:
        raise InputError(
            f"The request: too many samples or nested values. The limit is {MAX_SAMPLES:,} samples."
        )
    document = parse_document(body, "The request", MAX_JSON_DEPTH)
    batch, warnings = [], list[str]()
    for sample in validated(Batch, document, "The request").samples:
        genes = list(sample.values)
        size = None if sample.library_size is None else np.array([sample.library_size])
        batch.append(
            Profiles(
                [sample.id], genes, np.array([list(sample.values.values())], float), size, entrez
            )
        )
        if not warnings and genes and not len(rules.matcher.match(genes, entrez).columns):
            warnings.append(
                "A sample has none of the model's genes. "
                f"Expected such as {listing(rules.genes, 4)}; found {listing(genes, 4)}."
            )
    return batch, warnings
