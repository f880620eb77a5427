"""Who may use the service: its token, an EHR's signed JWT, and a browser's hosts and origins."""

import hashlib
import heapq
import hmac
import ipaddress
import os
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from flask import request
from joserfc import jws, jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet
from pydantic import BaseModel, Field
from werkzeug.exceptions import Forbidden, Unauthorized

from generules.rules.errors import InputError, quoted
from generules.rules.format.documents import read_document
from generules.service.web.queue import busy

MAX_KEY_BYTES = 1_000_000
SKEW_SECONDS = 60  # by which the EHR's clock may be ahead
MAX_LIVE = 200_000  # tokens that are remembered until they expire
_REGISTRY = jws.JWSRegistry(algorithms=["ES384", "RS384"], strict_check_header=False)
_REGISTRY.max_header_length = 16_000  # An x5c header holds a chain of certificates.
_MALFORMED = JoseError, ValueError, TypeError, KeyError, AttributeError  # from a bad key or JWT

ANY_HOST = "*"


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
        except _MALFORMED:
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
            with suppress(*_MALFORMED):
                return _Claims.model_validate(jwt.decode(token, key, registry=_REGISTRY).claims)
        raise Unauthorized(
            "The token is not a JWT that a key of --cds-keys signed by ES384 or RS384, with iss, "
            "aud, exp, iat and jti."
        )


class Access:
    def __init__(self, hosts: Iterable[str], origins: Iterable[str], ehr: EhrTokens | None) -> None:
        token = os.environ.get("GENERULES_TOKEN")
        if token is not None and not token.strip():
            raise InputError("GENERULES_TOKEN is set but empty. Give it a value, or unset it.")
        self.token, self.ehr = token and token.strip(), ehr
        self._hosts, self._origins = set[str](), set[str]()
        for name in hosts:
            if not (host := host_of(name)):
                raise InputError(f"--allow-host: {quoted(name)} is not a host's name.")
            self._hosts.add(host)
        for name in origins:
            if not (origin := origin_of(name)):
                raise InputError(f"--allow-origin: {quoted(name)} is not like https://ehr.example.")
            self._origins.add(origin)

    def admit(self) -> None:
        """Refuse the current request, unless it may go on."""
        host = request.headers.get("Host")
        # Another site can point its own name at this machine, but has no token to send there.
        if host and not (self.token or ANY_HOST in self._hosts or self._is_own(host)):
            raise Forbidden(f"The host {quoted(host)} is not one that --allow-host names.")
        if request.method == "OPTIONS" and self.shared_with:  # A preflight carries no token.
            return
        if request.endpoint != "api.health":
            self._authenticate()
        if request.method not in ("GET", "HEAD", "OPTIONS") and self._is_from_elsewhere():
            raise Forbidden("The request comes from a page that --allow-origin does not name.")

    @property
    def shared_with(self) -> str | None:
        """The request's origin, if its pages may read the answer."""
        origin = request.headers.get("Origin")
        return origin if origin and origin_of(origin) in self._origins else None

    def _is_own(self, address: str) -> bool:
        return _is_loopback(host := host_of(address)) or host in self._hosts

    def _is_from_elsewhere(self) -> bool:
        site, origin = map(request.headers.get, ("Sec-Fetch-Site", "Origin"))
        if not (site or origin) or self.shared_with or site in ("same-origin", "none"):
            return False
        if site:
            return True
        # Browsers leave out Sec-Fetch-Site over plain HTTP. A proxy may have rewritten the Host.
        host, origin = request.headers.get("Host", ""), origin_of(origin or "")
        same = origin in (origin_of(f"http://{host}"), origin_of(f"https://{host}"))
        proxied = self.token and self._is_own(host) and origin.startswith("https:")
        return not (same or proxied)

    def _authenticate(self) -> None:
        ehr = self.ehr if request.blueprint == "cds" else None
        if not (self.token or ehr):
            return
        offered = _offered_token()
        # Comparing digests hides the token's length as well.
        if self.token and hmac.compare_digest(_digest(offered), _digest(self.token)):
            return
        if not (ehr and offered):
            raise Unauthorized("The token is missing or wrong.")
        ehr.check(offered, self._is_this_url)

    def _is_this_url(self, url: str) -> bool:
        """The caller writes the Host, so only one that the operator named proves an audience."""
        if not (origin := origin_of(url)):
            return False
        here = unquote(urlsplit(url).path) == request.script_root + request.path
        if _is_loopback(host_of(url)):
            return here and origin == origin_of(request.host_url)
        return here and host_of(url) in self._hosts - {ANY_HOST}


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.rpartition(".")[2] == "localhost"


def host_of(address: str) -> str:
    """Of a name, a name with a port, or a URL. Empty if there is none."""
    with suppress(ValueError):
        return str(ipaddress.ip_address(address))
    with suppress(ValueError):
        return (urlsplit(address if "//" in address else f"//{address}").hostname or "").rstrip(".")
    return ""


def origin_of(url: str) -> str:
    """In one spelling, or empty if it is no web address."""
    with suppress(ValueError, KeyError):
        parts = urlsplit(url.strip())
        usual = {"http": 80, "https": 443}[parts.scheme]
        return f"{parts.scheme}://{parts.hostname}:{parts.port or usual}" if parts.hostname else ""
    return ""


def _offered_token() -> str:
    if (authorization := request.authorization) is None:
        return ""
    if authorization.type == "bearer":  # werkzeug splits a token that holds "="
        return request.headers["Authorization"].partition(" ")[2].strip()
    return (authorization.password if authorization.type == "basic" else authorization.token) or ""


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()
