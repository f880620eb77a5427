"""Detached Ed25519 signatures: a JSON Web Signature whose payload is the rules' fingerprint.

Its protected header has the fingerprints of the model's other files.
"""

import base64
from pathlib import Path
from typing import Final, NamedTuple

from joserfc import jws
from joserfc.errors import JoseError
from joserfc.jwk import OKPKey

from generules.rules.errors import InputError, listing
from generules.rules.format.documents import Document, fingerprint, parse_document, read_start
from generules.rules.format.schema import ResultWarning
from generules.rules.format.writing import write_files
from generules.rules.model import PRIVATE, Model, other_files
from generules.rules.ruleset import RuleSet, rule_file
from generules.service.terminal import warn

ALGORITHM: Final = "Ed25519"
MAX_BYTES = 100_000  # A key has a few hundred, and a signature about 150 for each file.
UNSIGNED = (
    "The validation metrics and DAMC-MC's opinion are unsigned: the model's signature covers only "
    "its rules."
)


class _Registry(jws.JWSRegistry):
    max_header_length = MAX_BYTES


_REGISTRY = _Registry(algorithms=[ALGORITHM], strict_check_header=False)


class Verified(NamedTuple):
    """A model's files, as they were read when its signature was checked."""

    rules: RuleSet
    usable: dict[str, Document]  # the files beside the rules that may be shown
    left_out: list[str]  # the names of those that were added after signing
    warnings: list[ResultWarning]


def signed_model(path: Path, key_file: Path) -> Model:
    """Load a model with only those of its files that the key signed."""
    files = verified(path, key_file)
    if not path.is_dir():
        return Model(files.rules)
    if files.left_out:
        warn([f"{path}: unsigned, and so not shown: {listing(files.left_out, 20)}."])
    model = Model.of(files.rules, path, files.usable)
    model.warnings += files.warnings
    return model


def signature_file(model: Path) -> Path:
    return Path(f"{rule_file(model)}.sig")


def create_key(private: Path) -> Path:
    """Write a new private key, and its public half beside it. Return the public key's path."""
    public = Path(f"{private}.pub")
    if private.exists() or public.exists():
        raise InputError(f"{private}: a key of that name exists. Leave out --new-key to use it.")
    key = OKPKey.generate_key(ALGORITHM)
    write_files({private: key.as_pem(private=True), public: key.as_pem(private=False)}, [private])
    return public


def write_signature(rules: RuleSet, model: Path, key_file: Path) -> list[str]:
    """Sign a model, and return the names of its files."""
    key = _read_key(key_file)
    if not key.is_private:
        raise InputError(f"{key_file}: this is a public key. Sign with the private one.")
    files = {name: fingerprint(document) for name, document in _beside(model).items()}
    header = {"alg": ALGORITHM, "files": files}
    signed = jws.serialize_compact(header, rules.fingerprint, key, registry=_REGISTRY)
    write_files({signature_file(model): jws.detach_content(signed) + "\n"})
    return [rule_file(model).name, *files]


def verified(model: Path, key_file: Path) -> Verified:
    """Refuse a model that the key did not sign, or of which a signed file has changed."""
    rules, key, path = RuleSet.load(model), _read_key(key_file), signature_file(model)
    header, _, seal = read_start(path, MAX_BYTES, "Sign the model first.").strip().partition(b"..")
    payload = base64.urlsafe_b64encode(rules.fingerprint.encode()).rstrip(b"=")
    try:
        token = jws.deserialize_compact(b".".join([header, payload, seal]), key, registry=_REGISTRY)
    except (JoseError, ValueError, TypeError):
        raise InputError(
            f"{path}: the signature is not valid. The rules were changed after signing, or "
            "another key signed them."
        ) from None
    signed, beside = token.headers().get("files"), _beside(model)
    if signed is None:  # A signature of format version 1 lists no files.
        return Verified(rules, beside, [], [_warning(UNSIGNED)] if beside else [])
    usable = {name: document for name, document in beside.items() if name in signed}
    if changed := [name for name in usable if fingerprint(usable[name]) != signed[name]]:
        raise InputError(
            f"{path}: the signature is not valid. {listing(changed)} was changed after signing. "
            "Restore it, or sign the model again."
        )
    # The private files hold patients' values, so it is usual to share a model without them.
    lost = [name for name in signed if name not in (*beside, *PRIVATE)]
    absent = _warning(f"Metrics that were signed with the model are absent: {listing(lost)}.")
    left_out = [name for name in beside if name not in signed]
    return Verified(rules, usable, left_out, [absent] if lost else [])


def _warning(message: str) -> ResultWarning:
    return ResultWarning(code="unsigned_figures", message=message)


def _beside(model: Path) -> dict[str, Document]:
    """Read a model's other files. A rules.json and its folder have the same signature."""
    rules = rule_file(model)
    return other_files(rules.parent) if rules.name == "rules.json" else {}


def _read_key(path: Path) -> OKPKey:
    data = read_start(path, MAX_BYTES, "Check the path, or make a key with `sign --new-key`.")
    try:
        if data.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] == b"{":
            # Its "alg" may be EdDSA, the older name, which joserfc takes for another algorithm.
            jwk = parse_document(data, str(path))
            key = OKPKey.import_key({k: jwk[k] for k in ("kty", "crv", "x", "d") if k in jwk})
        else:
            key = OKPKey.import_key(data)
        if key.curve_name == ALGORITHM:
            return key
    except (JoseError, ValueError, TypeError, KeyError):
        pass
    raise InputError(f"{path}: this is not an unencrypted Ed25519 key in PEM or JWK form.")
