"""The samples of a JSON body, read in bounded memory and without holding up other threads."""

from itertools import islice
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from werkzeug.exceptions import RequestEntityTooLarge

from generules.rules.arrays import Floats
from generules.rules.errors import InputError
from generules.rules.evaluation.samples import Profiles
from generules.rules.format.documents import Document, parse_document, validated
from generules.rules.format.schema import Name, Record
from generules.service.readers.source import Limits
from generules.service.subjects.subject import Subject, subjects_of

MAX_SAMPLES = 10_000  # Higher limits save a client requests, and hold a thread for longer.
MAX_GENES = Limits().genes  # in a sample, and different ones in a request
MAX_DEPTH = 4  # the body, its samples, a sample, and its values
SOURCE = "The request"


class SampleValues(Record):
    id: Name
    values: dict[str, float | None]
    """Gene to value, in the units of the training file. Null or absent is missing."""
    library_size: Annotated[float, Field(ge=1)] | None = None
    """The sample's total count, for a model of counts."""
    subject: Subject | None = None


class Batch(Record):
    samples: list[SampleValues] = Field(min_length=1, max_length=MAX_SAMPLES)


def read_json(body: bytes, entrez: bool) -> tuple[list[Profiles], list[Subject]]:
    """Return each sample and, if any of them has one, each subject."""
    check_outline(body, 4 * MAX_SAMPLES)
    document = parse_document(body, SOURCE, MAX_DEPTH, _Packer())
    samples, batch = validated(Batch, document, SOURCE).samples, []
    for sample, given in zip(samples, document["samples"], strict=True):
        own = given["values"]
        genes, values = own.packed if isinstance(own, _Packed) else (list(own), _numbers(own))
        size = None if sample.library_size is None else np.array([sample.library_size])
        batch.append(Profiles([sample.id], genes, values, size, entrez))
    if not any(sample.subject for sample in samples):
        return batch, []
    typed = [(sample.id, dict(sample.subject or Subject())) for sample in samples]
    return batch, subjects_of(typed, alike=False)


def check_outline(body: bytes, max_containers: int) -> None:
    """Count the entries of each object and of all the lists, before anything is built."""
    if body.count(b"{") + body.count(b"[") > max_containers:
        raise InputError(
            f"{SOURCE}: too many samples or nested values. The limit is {MAX_SAMPLES:,} samples."
        )
    if body.count(b",") < MAX_GENES:
        return
    text = body.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in body else body
    folded = np.frombuffer(text, np.uint8) | 32  # which makes [ and ] into { and }
    brackets = np.flatnonzero((folded == ord("{")) | (folded == ord("}")))
    in_lists, start, quotes = [0], 0, 0
    entries = [[0]]  # of each container that is open
    for end in [*brackets[: 2 * max_containers].tolist(), len(text)]:
        entries[-1][0] += text.count(b",", start, end)
        if entries[-1][0] >= MAX_GENES:
            raise _too_many()
        quotes, start = quotes + text.count(b'"', start, end), end
        if quotes % 2 == 0 and (mark := text[end : end + 1]) in (b"{", b"["):
            entries.append([0] if mark == b"{" else in_lists)
        elif quotes % 2 == 0 and len(entries) > 1:
            entries.pop()


def _too_many() -> RequestEntityTooLarge:
    return RequestEntityTooLarge(f"The request has more than the limit of {MAX_GENES:,} genes.")


class _Packed(dict[str, Any]):
    """A sample's values as an array. It keeps one, so that the schema refuses it elsewhere."""

    packed: tuple[list[str], Floats]


class _Packer:
    """Packs each large object of numbers as soon as it is parsed, with one copy of each gene."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._last: list[str] = []
        self._loose = 0

    def __call__(self, found: Document) -> Document:
        if len(found) > len(SampleValues.model_fields) and (packed := self._pack(found)):
            return packed
        self._loose += len(found)
        if self._loose > 4 * MAX_GENES:
            raise InputError("too many values are not numbers")
        return found

    def _pack(self, found: Document) -> _Packed | None:
        """Whatever is faulty stays as it is, so that its fault is named by its path."""
        if (genes := list(found)) != self._last:
            self._last = [self._names.setdefault(gene, gene) for gene in genes]
            if len(self._names) > MAX_GENES:
                raise _too_many()
        if not set(map(type, found.values())) <= {float, int, type(None)}:
            return None
        values, text = _numbers(found), "".join(genes)
        unknown = np.count_nonzero(~np.isfinite(values))
        if unknown and unknown != list(found.values()).count(None):
            return None
        if not (text.isascii() or text.isprintable()):
            return None
        packed = _Packed(islice((pair for pair in found.items() if pair[1] is not None), 1))
        packed.packed = self._last, values
        return packed


def _numbers(values: Document) -> Floats:
    return np.array([list(values.values())], float)
