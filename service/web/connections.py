"""Waitress's connections, with bounds on their number and on the bytes that they hold together."""

import socket
import time
from typing import Any

from waitress.buffers import OverflowableBuffer
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.task import ErrorTask, WSGITask
from waitress.utilities import Error

from generules.service.reports.pages import render
from generules.service.web.lane import QUICK_BYTES, RETRY_SECONDS
from generules.service.web.problems import MAX_BODY_BYTES, Trouble, wants_page

MAX_CONNECTIONS = 900  # under the usual limit of 1,024 open files
SPARE_CONNECTIONS = 50  # Idle ones are closed to keep so many free.
MAX_HELD = 4 * MAX_BODY_BYTES  # Past this, a large body is refused. Small ones get a quarter more.
STALLED_SECONDS = 5  # of silence, after which a connection gives up its bytes if they are needed
_UNCOUNTED = 64_000  # bytes of a body, which all the connections may hold at once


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
        trouble = Trouble(error.code, [error.body if error.code == 503 else f"{error.reason}."])
        body, kind = trouble.body.model_dump_json().encode(), "application/json"
        if wants_page(path, request.headers.get("ACCEPT", "")):
            body = render("trouble.html", trouble=trouble, path=path).encode()
            kind = "text/html; charset=utf-8"
        self.status = f"{error.code} {error.reason}"
        self.response_headers = [("Content-Type", kind)]
        self.response_headers += [("Retry-After", str(RETRY_SECONDS))] * (error.code == 503)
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
        return self.total_outbufs_len + sum(own.held for own in requests if own)

    def received(self, data: bytes) -> bool:
        own: Any = self.request
        if own and own.held > _UNCOUNTED:
            large = max(own.held, own.content_length) > QUICK_BYTES
            if not _has_room(self.server, MAX_HELD if large else MAX_HELD * 5 // 4):
                own.drop()
        return super().received(data)

    def check_client_disconnected(self) -> Any:
        """Waitress does not read while a request is at work, so look without reading."""
        own: Any = self.socket
        try:
            return not (self.connected and own.recv(1, socket.MSG_PEEK))
        except BlockingIOError:
            return False
        except (OSError, AttributeError):
            return True


def make_room(server: Any) -> None:
    """Close the connections that have been silent longest, if their places or bytes are needed."""
    _has_room(server, MAX_HELD)
    excess = len(server.active_channels) + SPARE_CONNECTIONS - MAX_CONNECTIONS
    for channel in _silent(server)[:excess] if excess > 0 else ():
        channel.handle_close()


def _has_room(server: Any, limit: int) -> bool:
    excess = sum(channel.held for channel in server.active_channels.values()) - limit
    for channel in _silent(server) if excess > 0 else ():
        if excess > 0 and channel.held and time.time() - channel.last_activity > STALLED_SECONDS:
            excess -= channel.held
            channel.handle_close()
    return excess <= 0


def _silent(server: Any) -> list[Channel]:
    waiting = (channel for channel in server.active_channels.values() if not channel.requests)
    return sorted(waiting, key=lambda channel: channel.last_activity)
