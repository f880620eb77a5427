"""Running the app under waitress."""

import ipaddress
import logging
import signal
import socket
import time
from typing import Any

from flask import Flask
from waitress import wasyncore
from waitress.channel import HTTPChannel
from waitress.server import create_server
from waitress.task import ErrorTask

from generules.rules.errors import InputError
from generules.service.reports.pages import render
from generules.service.terminal import tell
from generules.service.web.problems import MAX_BODY_BYTES, Trouble, wants_page

GRACE_SECONDS = 30  # as long as Kubernetes waits by default
MAX_CONNECTIONS = 100  # Each may hold a whole body in memory.


class _ErrorTask(ErrorTask):
    """Answers as the app would where waitress refuses a request before the app sees it."""

    def execute(self) -> None:
        request: Any = self.request
        error, path = request.error, getattr(request, "path", "")
        trouble = Trouble(error.code, [f"{error.reason}."])
        body, kind = trouble.body.model_dump_json().encode(), "application/json"
        if wants_page(path, request.headers.get("ACCEPT", "")):
            body = render("trouble.html", trouble=trouble, path=path).encode()
            kind = "text/html; charset=utf-8"
        self.status = f"{error.code} {error.reason}"
        self.response_headers = [("Content-Type", kind)]
        self.set_close_on_finish()
        self.content_length = len(body)
        self.write(body)


class _Channel(HTTPChannel):
    error_task_class = _ErrorTask


def run(
    app: Flask, host: str, port: int, *, allow_open: bool = False, start_page: str = ""
) -> None:
    """Serve until SIGTERM or Ctrl-C. After SIGTERM, requests in flight are finished first."""
    protected = app.extensions["generules"].token is not None
    listener = _listen(host, port, may_be_public=protected or allow_open)
    connections: dict[int, Any] = {}
    server: Any = create_server(
        app,
        map=connections,
        sockets=[listener],
        ident="generules",
        connection_limit=MAX_CONNECTIONS,
        max_request_body_size=MAX_BODY_BYTES,
        # Past these sizes waitress would spool uploads and reports to disk.
        inbuf_overflow=2 * MAX_BODY_BYTES,
        outbuf_overflow=2**31 - 1,
    )
    server.channel_class = _Channel
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    stopping: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: stopping.append(number))
    shown = f"[{host}]" if ":" in host else host
    tell(f"Serving on http://{shown}:{listener.getsockname()[1]}/{start_page} (Ctrl-C stops it)")
    try:
        while not stopping:
            wasyncore.loop(timeout=0.25, map=connections, count=1)
        wasyncore.dispatcher.close(server)  # Only the listening socket: the workers go on.
        deadline = time.monotonic() + GRACE_SECONDS
        while True:
            wasyncore.loop(timeout=0.05, map=connections, count=1)
            if time.monotonic() > deadline or not any(map(_busy, server.active_channels.values())):
                break
    except KeyboardInterrupt:
        tell("Stopped.")
    finally:
        server.task_dispatcher.shutdown(timeout=1)


def _busy(channel: Any) -> bool:
    """Whether a request is still arriving, being worked on, or being answered."""
    return bool(channel.request or channel.requests or channel.total_outbufs_len)


def _listen(host: str, port: int, *, may_be_public: bool) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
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
