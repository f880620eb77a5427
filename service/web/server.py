"""Running the app under waitress."""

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
from waitress.server import create_server

from generules.rules.errors import InputError
from generules.service.terminal import tell
from generules.service.web.connections import MAX_CONNECTIONS, Channel, make_room
from generules.service.web.lane import PLACES
from generules.service.web.problems import MAX_BODY_BYTES

GRACE_SECONDS = 30  # as long as Kubernetes waits by default
LINGER_SECONDS = 3  # for a keep-alive client's next request, which is told to close
QUICK_THREADS = 4  # beside those of the slow requests
# A quick request gives up the interpreter some hundred times, and waits this long to get it back.
SWITCH_SECONDS = 0.0005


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
        make_room(server)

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
        own.busy or time.time() < max(start, own.last_activity) + LINGER_SECONDS for own in channels
    ):
        turn()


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
