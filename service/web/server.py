"""Running the app under waitress.

Its settings hold most limits. It has none for the bytes that all connections hold together, for the
format of its own errors, or for finishing requests on SIGTERM, so those are added here.
"""

import ipaddress
import logging
import select
import signal
import socket
import sys
import time
from collections.abc import Callable
from typing import Any

from flask import Flask
from waitress import wasyncore
from waitress.buffers import OverflowableBuffer
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.server import create_server
from waitress.task import ErrorTask, WSGITask
from waitress.utilities import Error

from generules.rules.errors import InputError
from generules.service.reports.pages import render
from generules.service.terminal import tell
from generules.service.web.errors import MAX_BODY_BYTES, TOO_MANY_BYTES, ServiceError, wants_page
from generules.service.web.queue import PLACES, QUICK_BYTES, RETRY_SECONDS

GRACE_SECONDS = 30  # as long as Kubernetes waits by default
LINGER_SECONDS = 3  # for a keep-alive client's next request, which is told to close
QUICK_THREADS = 4  # beside those of the slow requests
# A quick request gives up the interpreter some hundred times, and waits this long to get it back.
SWITCH_SECONDS = 0.0005

MAX_CONNECTIONS = 900  # under the usual limit of 1,024 open files
SPARE_CONNECTIONS = 50  # Idle ones are closed to keep so many free.
MAX_HELD = 4 * MAX_BODY_BYTES  # Past this, a large body is refused. Small ones get a quarter more.
SILENT_SECONDS = 15  # after which a connection is closed, and so gives up the bytes that it holds
_UNCOUNTED = 64_000  # bytes of a body, which all the connections may hold at once


def run(
    app: Flask, host: str, port: int, *, allow_open: bool = False, start_page: str = ""
) -> None:
    """Serve until SIGTERM or Ctrl-C. After SIGTERM, requests in flight are finished first."""
    protected = bool(app.extensions["generules"].access.token)
    listener = _listen(host, port, may_be_public=protected or allow_open)
    connections: dict[int, Any] = {}
    server: Any = create_server(
        app,
        map=connections,
        sockets=[listener],
        ident="generules",
        threads=PLACES + QUICK_THREADS,
        connection_limit=MAX_CONNECTIONS,
        max_request_body_size=MAX_BODY_BYTES,
        channel_timeout=SILENT_SECONDS,
        cleanup_interval=1,
        channel_request_lookahead=1,  # so that a request can see that its client has left
        recv_bytes=2**18,
        # Past these sizes waitress would spool uploads and reports to disk.
        inbuf_overflow=2 * MAX_BODY_BYTES,
        outbuf_overflow=2**31 - 1,
    )
    server.channel_class = Channel
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    sys.setswitchinterval(SWITCH_SECONDS)
    stopping: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: stopping.append(number))
    shown = f"[{host}]" if ":" in host else host
    tell(f"Serving on http://{shown}:{listener.getsockname()[1]}/{start_page} (Ctrl-C stops it)")

    def turn() -> None:
        wasyncore.loop(timeout=0.1, use_poll=True, map=connections, count=1)
        _close_idle(server)

    try:
        while not stopping:
            turn()
        _drain(server, turn)
    except KeyboardInterrupt:
        tell("Stopped.")
    finally:
        server.task_dispatcher.shutdown(timeout=1)


def _drain(server: Any, turn: Callable[[], None]) -> None:
    """Stop listening, and answer those who have connected already."""
    for _ in range(MAX_CONNECTIONS):
        if select.select([server.socket], [], [], 0)[0]:
            server.handle_accept()
    wasyncore.dispatcher.close(server)  # Only the listening socket: the workers go on.
    start, channels = time.time(), server.active_channels.values()
    while time.time() < start + GRACE_SECONDS and any(
        channel.busy or time.time() < max(start, channel.last_activity) + LINGER_SECONDS
        for channel in channels
    ):
        turn()


def _listen(host: str, port: int, *, may_be_public: bool) -> socket.socket:
    try:
        addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(addresses, key=lambda entry: entry[0] != socket.AF_INET)
        if not (may_be_public or ipaddress.ip_address(address[0]).is_loopback):
            raise InputError(
                f"{host} can be reached from other machines. Set GENERULES_TOKEN, or pass "
                "--allow-open to serve without one."
            )
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {error}. Choose another --host or --port."
        ) from None


class _Busy(Error):
    code, reason = 503, "Service Unavailable"


class _Dropped(OverflowableBuffer):
    def append(self, s: bytes) -> None:
        pass


class _ErrorTask(ErrorTask):
    """Answers as the app would where a request is refused before the app sees it."""

    def execute(self) -> None:
        request: Any = self.request
        error, path = request.error, getattr(request, "path", "")
        message = {413: TOO_MANY_BYTES, 503: error.body}.get(error.code, f"{error.reason}.")
        problem = ServiceError(error.code, [message])
        body, kind = problem.body.model_dump_json().encode(), "application/json"
        if wants_page(path, request.headers.get("ACCEPT", "")):
            body = render("error.html", problem=problem, path=path).encode()
            kind = "text/html; charset=utf-8"
        self.status = f"{error.code} {error.reason}"
        self.response_headers = [("Content-Type", kind)]
        if error.code == 503:
            self.response_headers.append(("Retry-After", str(RETRY_SECONDS)))
        self.set_close_on_finish()
        self.content_length = len(body)
        self.write(body)


class _Task(WSGITask):
    def build_response_header(self) -> bytes:
        server: Any = self.channel.server
        if not server.accepting:
            self.set_close_on_finish()
        return super().build_response_header()


class _Request(HTTPRequestParser):
    """A refused body is still read to its end, or its client would see a reset and no answer."""

    dropped = False

    @property
    def held(self) -> int:
        return 0 if self.dropped else self.body_bytes_received

    def drop(self) -> None:
        receiver: Any = self.body_rcv
        receiver.buf, self.dropped = _Dropped(0), True

    def received(self, data: bytes) -> int:
        consumed = super().received(data)
        if self.dropped and self.completed:
            self.error = self.error or _Busy("The service is busy with other large requests.")
        return consumed


class Channel(HTTPChannel):
    task_class, error_task_class, parser_class = _Task, _ErrorTask, _Request

    @property
    def busy(self) -> bool:
        """Whether a request is still arriving, being worked on, or being answered."""
        return bool(self.request or self.requests or self.total_outbufs_len)

    @property
    def held(self) -> int:
        requests: Any = [self.request, *self.requests]
        return self.total_outbufs_len + sum(request.held for request in requests if request)

    def received(self, data: bytes) -> bool:
        request: Any = self.request
        if request and request.held > _UNCOUNTED:
            large = max(request.held, request.content_length) > QUICK_BYTES
            server: Any = self.server
            held = sum(channel.held for channel in server.active_channels.values())
            if held > (MAX_HELD if large else MAX_HELD * 5 // 4):
                request.drop()
        return super().received(data)


def _close_idle(server: Any) -> None:
    """At its limit waitress stops accepting, so close those that have been silent longest."""
    if (excess := len(server.active_channels) + SPARE_CONNECTIONS - MAX_CONNECTIONS) > 0:
        idle = (channel for channel in server.active_channels.values() if not channel.requests)
        for channel in sorted(idle, key=lambda channel: channel.last_activity)[:excess]:
            channel.handle_close()
