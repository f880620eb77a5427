"""The signed JWT with which an EHR calls a CDS service. Keys come from a file, never from `jku`."""

import heapq
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from joserfc import jws, jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet
from pydantic import BaseModel, Field
from werkzeug.exceptions import Unauthorized

from generules.rules.errors import InputError
from generules.rules.format.documents import read_document
from generules.service.web.lane import busy

MAX_KEY_BYTES = 1_000_000
SKEW_SECONDS = 60  # by which the EHR's clock may be ahead
MAX_LIVE = 200_000  # tokens that are remembered until they expire
_REGISTRY = jws.JWSRegistry(algorithms=["ES384", "RS384"], strict_check_header=False)
_REGISTRY.max_header_length = 16_000  # An x5c header holds a chain of certificates.


class _Claims(BaseModel, strict=True, allow_inf_nan=False):
    iss: str
    aud: str | list[str]
    exp: float
    iat: float
    nbf: float = 0
    jti: str = Field(min_length=1)


class EhrTokens:
    def __init__(self, path: Path) -> None:
        document: Any = read_document(path, MAX_KEY_BYTES)
        try:
            keys = KeySet.import_key_set(document if "keys" in document else {"keys": [document]})
            self._keys = [key for key in keys if key.key_type in ("EC", "RSA")]
        except (JoseError, ValueError, TypeError, KeyError, AttributeError):
            self._keys = []
        if not self._keys:
            raise InputError(f"{path}: this is not a JWK Set with an EC or an RSA key.")
        self._lock, self._seen = threading.Lock(), set[tuple[str, str]]()
        self._expiries: list[tuple[float, tuple[str, str]]] = []

    def check(self, token: str, is_this_url: Callable[[str], bool]) -> None:
        claims, now = self._claims(token), time.time()
        if not max(claims.iat, claims.nbf) - SKEW_SECONDS <= now < claims.exp:
            raise Unauthorized("The JWT has expired, or is not valid yet.")
        if not any(map(is_this_url, [claims.aud] if isinstance(claims.aud, str) else claims.aud)):
            raise Unauthorized("The JWT's aud is not this URL, on a host that --allow-host names.")
        with self._lock:
            while self._expiries and self._expiries[0][0] < now - SKEW_SECONDS:
                self._seen.discard(heapq.heappop(self._expiries)[1])
            if (key := (claims.iss, claims.jti)) in self._seen:
                raise Unauthorized("The JWT has been used before.")
            if len(self._seen) >= MAX_LIVE:
                raise busy()
            self._seen.add(key)
            heapq.heappush(self._expiries, (claims.exp, key))

    def _claims(self, token: str) -> _Claims:
        for key in self._keys:
            try:
                return _Claims.model_validate(jwt.decode(token, key, registry=_REGISTRY).claims)
            except (JoseError, ValueError, TypeError, KeyError, AttributeError):
                continue
        raise Unauthorized(
            "The token is not a JWT that a key of --cds-keys signed by ES384 or RS384, with iss, "
            "aud, exp, iat and jti."
        )
