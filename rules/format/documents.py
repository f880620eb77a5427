"""JSON files: strict reading, a layout that people can read, and fingerprints."""

import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

import rfc8785
from pydantic import BaseModel, ValidationError

from generules.rules.errors import InputError, quoted

MAX_DEPTH = 12  # This is twice what the files need, and far under any parser's limit.
_SURROGATE = re.compile("[\ud800-\udfff]")  # JSON can spell half a character, but UTF-8 cannot.

Document = dict[str, Any]
Schema = TypeVar("Schema", bound=BaseModel)
Place = tuple[str | int, ...]


class _Repeated(dict[str, Any]):
    """An object with a repeated key. The parser cannot say where, so `_errors` reports it."""

    key: str


def read_start(path: Path, n_bytes: int, remedy: str = "Check the path.") -> bytes:
    """Read a file's first bytes, so that a huge one does no harm."""
    try:
        with path.open("rb") as file:
            return file.read(n_bytes)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. {remedy}") from None


def read_document(path: Path, max_bytes: int) -> Document:
    """Read a JSON object, refusing whatever two parsers might read differently."""
    data = read_start(path, max_bytes + 1)
    if len(data) > max_bytes:
        raise InputError(f"{path}: $: the file is larger than the limit of {max_bytes:,} bytes.")
    return parse_document(data, str(path))


def parse_document(data: bytes, source: str, max_depth: int = MAX_DEPTH) -> Document:
    """Parse a JSON object with no repeated key, NaN, infinity, broken text or deep nesting."""
    try:
        text = data.decode("utf-8-sig")
        document = json.loads(text, object_pairs_hook=_object, parse_int=_integer)
    except RecursionError:
        raise InputError(f"{source}: $: nested deeper than the limit of {max_depth}.") from None
    except ValueError as error:
        raise InputError(f"{source}: not valid JSON: {error}.") from None
    if not isinstance(document, dict):
        raise InputError(f"{source}: $: expected a JSON object.")
    for place, cause in _errors(document, (), max_depth):
        raise InputError(f"{source}: {json_path(place)}: {cause}.")
    return document


def _integer(text: str) -> int | float:
    """JSON numbers are doubles, so a very long integer is read as one."""
    return int(text) if len(text) < 16 else float(text)


def _object(pairs: list[tuple[str, Any]]) -> Document:
    members = dict(pairs)
    if len(members) == len(pairs):
        return members
    repeated = _Repeated(members)
    repeated.key = Counter(key for key, _ in pairs).most_common(1)[0][0]
    return repeated


def _errors(node: dict | list, place: Place, max_depth: int) -> Iterator[tuple[Place, str]]:
    if len(place) >= max_depth:
        yield place, f"nested deeper than the limit of {max_depth}"
    if isinstance(node, _Repeated):
        yield place, f"the key {quoted(node.key)} is repeated"
    if isinstance(node, dict) and _SURROGATE.search("".join(node)):
        yield place, "a key is not valid Unicode"
    items = node.values() if isinstance(node, dict) else node
    if set(map(type, items)) == {float} and math.isfinite(sum(items)):
        return  # This checks a sample's many values in one step.
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(value, float):
            if not math.isfinite(value):
                yield (*place, key), "NaN and infinity are not JSON numbers"
        elif isinstance(value, dict | list):
            yield from _errors(value, (*place, key), max_depth)
        elif isinstance(value, str) and _SURROGATE.search(value):
            yield (*place, key), "the text is not valid Unicode"


def json_path(place: Sequence[str | int]) -> str:
    def step(key: str | int) -> str:
        if isinstance(key, int):
            return f"[{key}]"
        return f".{key}" if key.isidentifier() and len(key) <= 60 else f"[{quoted(key)}]"

    return "$" + "".join(map(step, place))


def loaded(schema: type[Schema], document: Document, source: str) -> Schema:
    """Check a stored file's kind and version, which give clearer errors, and then the rest."""
    (kind,) = get_args(schema.model_fields["format"].annotation)
    newest = max(get_args(schema.model_fields["format_version"].annotation))
    if document.get("format") != kind:
        raise InputError(f"{source}: $.format: expected {kind!r}, so this is another kind of file.")
    version = document.get("format_version")
    if type(version) is not int:
        raise InputError(f"{source}: $.format_version: expected a whole number.")
    if version > newest:
        raise InputError(
            f"{source}: $.format_version: version {version} is newer than this release, which "
            f"reads up to version {newest}. Upgrade generules."
        )
    return validated(schema, document, source)


def validated(schema: type[Schema], document: Document, source: str, place: Place = ()) -> Schema:
    """Check a document, or its part at `place`, and name the first error by its JSON path."""
    try:
        return schema.model_validate(document, strict=True, by_name=False)
    except ValidationError as errors:
        error = errors.errors()[0]
        cause = error["msg"].removeprefix("Value error, ")
        if error["type"] == "literal_error":
            cause = f"unknown value {quoted(error['input'])}. {cause}"
        raise InputError(f"{source}: {json_path((*place, *error['loc']))}: {cause}.") from None


def as_document(record: BaseModel) -> Document:
    return record.model_dump(mode="json", exclude_none=True)


def fingerprint(document: Document) -> str:
    """The SHA-256 of the canonical JSON (RFC 8785): layout and key order do not matter."""
    return hashlib.sha256(rfc8785.dumps(document)).hexdigest()


def logic_fingerprint(document: Document) -> str:
    """Fingerprint the parts of a rule file that results depend on."""
    return fingerprint({k: v for k, v in document.items() if k not in ("about", "selection")})


def readable_json(document: Document) -> str:
    """Write one rule, gene or setting to a line."""

    def line(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)

    def section(value: Any) -> str:
        if isinstance(value, dict) and value:
            entries = (f"    {line(key)}: {line(item)}" for key, item in value.items())
            return "{\n" + ",\n".join(entries) + "\n  }"
        if isinstance(value, list) and value and isinstance(value[0], dict | list):
            return "[\n" + ",\n".join(f"    {line(item)}" for item in value) + "\n  ]"
        return line(value)

    return "{\n" + ",\n".join(f"  {line(k)}: {section(v)}" for k, v in document.items()) + "\n}\n"
