"""Reading the samples in a request, as JSON or as files, within the service's limits."""

import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import IO, Annotated, Any

import numpy as np
from flask import Request
from pydantic import Field
from werkzeug.exceptions import BadRequest, RequestEntityTooLarge, UnsupportedMediaType

from generules.rules.errors import InputError, listing, quoted
from generules.rules.evaluation.codes import REJECTED
from generules.rules.evaluation.samples import Profiles
from generules.rules.format.documents import Document, parse_document, validated
from generules.rules.format.schema import Name, Record, ResultWarning
from generules.rules.ruleset import RuleSet
from generules.rules.text.warnings import of_matching
from generules.service.readers.expression import read_samples
from generules.service.readers.source import Limits, Options, Question, Source
from generules.service.subject_table import read_subjects
from generules.service.subjects import Subject, subjects_of, with_warnings
from generules.service.web.errors import MAX_FILES
from generules.service.web.state import service

Warnings = Sequence[ResultWarning]
Upload = tuple[list[Profiles], list[Subject]]  # The subjects are empty if no sample has one.

MAX_SAMPLES = 10_000  # Higher limits save a client requests, and hold a thread for longer.
MAX_GENES = Limits().genes  # in a sample, and different ones in a request
_TOO_MANY_GENES = f"The request has more than the limit of {MAX_GENES:,} genes."
MAX_DEPTH = 4  # the body, its samples, a sample, and its values
SOURCE = "The request"

MAX_REPORTS = 200  # A report costs far more than a result.
# Up to these, a request takes about 50 ms, and need not wait its turn.
QUICK_RESULTS, QUICK_REPORTS, QUICK_FILES = 100, 3, 12
UPLOAD_LIMITS = Limits(unpacked_bytes=200 * 10**6, samples=MAX_SAMPLES, values=20 * 10**6)
SUBJECT_LIMITS = Limits(unpacked_bytes=4 * 10**6)
_PACKED = b"\x1f\x8b", b"PK\x03\x04", b"\x89HDF"  # Such a file's size says nothing of its work.
_ON = "true", "1", "on", "yes"


class SampleValues(Record):
    id: Name
    values: dict[str, float | None]
    """Gene to value, in the units of the training file. Null or absent is missing."""
    library_size: Annotated[float, Field(ge=1)] | None = None
    """The sample's total count, for a model of counts."""
    subject: Subject | None = None


class Batch(Record):
    samples: list[SampleValues] = Field(min_length=1, max_length=MAX_SAMPLES)


class _Entries(Record):
    samples: list[Any] = Field(min_length=1, max_length=MAX_SAMPLES)


def read_json(body: bytes, entrez: bool) -> Upload:
    """Check one sample at a time, so that other threads get their turn, and none is held twice."""
    entries = validated(_Entries, parsed_body(body, 4 * MAX_SAMPLES, MAX_DEPTH), SOURCE).samples
    batch, subjects, genes = [], [], set[str]()
    for k, entry in enumerate(entries):
        sample, entries[k] = validated(SampleValues, entry, SOURCE, ("samples", k)), None
        genes.update(entry["values"])
        if len(genes) > MAX_GENES:
            raise RequestEntityTooLarge(_TOO_MANY_GENES)
        values = np.array([list(sample.values.values())], float)
        size = None if sample.library_size is None else np.array([sample.library_size])
        batch.append(Profiles([sample.id], list(entry["values"]), values, size, entrez))
        subjects.append((sample.id, dict(sample.subject or {})))
    has_subjects = any(details for _, details in subjects)
    return batch, subjects_of(subjects, alike=False) if has_subjects else []


def parsed_body(body: bytes, max_containers: int, max_depth: int) -> Document:
    """Counting brackets and commas refuses a huge object quickly, before any of it is built.

    Neither Flask nor the json module can limit that, and building one stalls every other request.
    """
    if body.count(b"{") + body.count(b"[") > max_containers:
        raise InputError(
            f"{SOURCE}: too many samples or nested values. The limit is {MAX_SAMPLES:,} samples."
        )
    if any(part.count(b",") > MAX_GENES + 10 for part in body.split(b"{")):
        raise RequestEntityTooLarge(_TOO_MANY_GENES)
    return parse_document(body, SOURCE, max_depth)


def reworded(batch: list[Profiles], reword: Callable[[str], str]) -> list[Profiles]:
    def in_new_words(warning: ResultWarning) -> ResultWarning:
        return warning.updated(**{key: reword(text) for key, text in warning if key != "code"})

    return _rewarned(batch, lambda warnings: list(map(in_new_words, warnings)))


class InMemoryRequest(Request):
    """Keeps uploads off the disk."""

    def _get_file_stream(self, *_args: object, **_kwargs: object) -> IO[bytes]:
        return io.BytesIO()


def request_samples(request: Request, rules: RuleSet, most: int, quick: int) -> Upload:
    """Read a JSON body or uploaded files. More than `quick` samples wait for their turn."""
    if request.is_json:
        batch, subjects = read_json(request.get_data(cache=False), reading_options(request).entrez)
        _admit(batch, most, quick)
        batch = [_noting_unmatched(sample, rules) for sample in batch]
        return with_warnings(batch, subjects), subjects
    if request.mimetype != "multipart/form-data":
        raise UnsupportedMediaType("The body is neither JSON nor a file upload.")
    if not (sources := _uploads(request, "file", UPLOAD_LIMITS)):
        raise BadRequest("No file named 'file' was uploaded.")
    _admit(batch := _read_with_hint(sources, rules), most, quick)
    if len(tables := _uploads(request, "subjects", SUBJECT_LIMITS)) > 1:
        raise InputError("Upload one table as 'subjects'.")
    return read_subjects(tables[0], batch) if tables else (batch, [])


def _read_with_hint(sources: list[Source], rules: RuleSet) -> list[Profiles]:
    """Where a file does not suit the chosen model, say if it suits another that is served."""
    try:
        batch = read_samples(sources, rules)
    except InputError as error:
        if not isinstance(error, Question) and (hint := _another_model(sources, rules)):
            error.args = (f"{error}\n{hint}",)
        raise
    is_doubtful = len(service().models) > 1 and not _suits(batch, rules)
    if not (is_doubtful and (hint := _another_model(sources, rules))):
        return batch
    warning = ResultWarning(code="file_reading", message=hint)
    return _rewarned(batch, lambda warnings: [warning, *warnings])


def _rewarned(batch: list[Profiles], change: Callable[[Warnings], Warnings]) -> list[Profiles]:
    return [
        replace(t, warnings={s: change(t.warnings.get(s, ())) for s in range(len(t.samples))})
        for t in batch
    ]


def _suits(batch: list[Profiles], rules: RuleSet) -> bool:
    return bool((rules.engine.assess(batch).status != REJECTED).mean() >= 0.5)


def _another_model(sources: list[Source], chosen: RuleSet) -> str:
    first = replace(sources[0], limits=UPLOAD_LIMITS)
    for model in (served for served in service().models.values() if served.rules is not chosen):
        with suppress(InputError):
            if _suits(read_samples([first], model.rules), model.rules):
                name = quoted(model.name)
                return f"The file seems to be meant for the model {name}. Choose that."
    return ""


def _uploads(request: Request, name: str, limits: Limits) -> list[Source]:
    files = [(file.filename, file.read()) for file in request.files.getlist(name) if file.filename]
    if len(files) > MAX_FILES:
        raise RequestEntityTooLarge
    if len(files) > QUICK_FILES or any(data.startswith(_PACKED) for _, data in files):
        service().queue.enter()
    limits, options = limits.shared_by(len(files) or 1), reading_options(request)
    return [Source(filename, data, limits, options) for filename, data in files]


def _admit(batch: list[Profiles], most: int, quick: int) -> None:
    n = sum(len(profiles.samples) for profiles in batch)
    if n > most:
        raise RequestEntityTooLarge(f"There are {n:,} samples, and the limit is {most:,}.")
    if n > quick:
        service().queue.enter()


def _noting_unmatched(sample: Profiles, rules: RuleSet) -> Profiles:
    if not sample.genes or len(rules.matcher.match(sample.genes, sample.entrez).columns):
        return sample
    note = (
        "The sample has none of the model's genes. "
        f"Expected such as {listing(rules.genes, 4)}; found {listing(sample.genes, 4)}."
    )
    return replace(sample, warnings={0: of_matching([note])})


def reading_options(request: Request) -> Options:
    """The commands' options for reading, from the form or the query, spelled with - or _."""
    fields: dict[str, list[str]] = {}
    for name, values in request.values.lists():
        if name:  # A malformed part of a form has none.
            fields.setdefault(name.replace("-", "_"), []).extend(filter(None, values))
    one = {name: values[-1] for name, values in fields.items() if values}
    if one.get("samples_in", "rows") not in ("rows", "columns"):
        raise InputError("samples_in must be 'rows' or 'columns'.")
    entrez, columns = switch("entrez", one.get("entrez", "false")), fields.get("value_column", [])
    return Options.model_validate({**one, "entrez": entrez, "value_column": columns})


def switch(name: str, text: str) -> bool:
    if text.lower() not in (*_ON, "false", "0", "off", "no"):
        raise InputError(f"{name} must be 'true' or 'false'.")
    return text.lower() in _ON
