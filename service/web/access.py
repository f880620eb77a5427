"""Who may use the service: its token, and the hosts and origins that a browser may come by."""

import hashlib
import hmac
import ipaddress
import os
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from flask import request
from werkzeug.exceptions import Forbidden, Unauthorized

from generules.rules.errors import InputError, quoted
from generules.service.web.ehr_tokens import EhrTokens

ANY_HOST = "*"


class Access:
    def __init__(self, hosts: Iterable[str], origins: Iterable[str], ehr: EhrTokens | None) -> None:
        token = os.environ.get("GENERULES_TOKEN")
        if token is not None and not token.strip():
            raise InputError("GENERULES_TOKEN is set but empty. Give it a value, or unset it.")
        self.token, self.ehr = token and token.strip(), ehr
        self._hosts, self._origins = set[str](), set[str]()
        for given in hosts:
            if not (host := host_of(given)):
                raise InputError(f"--allow-host: {quoted(given)} is not a host's name.")
            self._hosts.add(host)
        for given in origins:
            if not (origin := origin_of(given)):
                raise InputError(
                    f"--allow-origin: {quoted(given)} is not like https://ehr.example."
                )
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
        own = request.headers.get("Host", "")
        same = origin_of(origin or "") in (origin_of(f"http://{own}"), origin_of(f"https://{own}"))
        proxied = self.token and self._is_own(own) and origin_of(origin or "").startswith("https:")
        return not (same or proxied)

    def _authenticate(self) -> None:
        ehr = self.ehr if request.blueprint == "cds" else None
        if not (self.token or ehr):
            return
        given = request.authorization
        offered = "" if given is None else given.password if given.type == "basic" else given.token
        if given is not None and given.type == "bearer":  # werkzeug splits a token that holds "="
            offered = request.headers["Authorization"].partition(" ")[2].strip()
        # Comparing digests hides the token's length as well.
        if self.token and hmac.compare_digest(_digest(offered or ""), _digest(self.token)):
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


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()
