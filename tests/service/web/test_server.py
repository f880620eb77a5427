"""Bounds on slow work and on connections, and stopping. Latencies are in the benchmarks."""

import http.client
import json
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing

from benchmarks.running import serving
from tests.service.web.conftest import CLASSIFY, REPORT
from tests.support import local_app

SLOW_REQUESTS, MAX_CONNECTIONS = 8, 900  # as the manual states


def test_slow_work_is_bounded_and_quick_work_passes_it(model, body, monkeypatch):
    app, release = local_app(model), threading.Event()
    monkeypatch.setattr("generules.service.web.api.as_pdf", lambda _: release.wait(60) and b"%PDF")

    def pdf():
        return app.test_client().post(REPORT, json=body, headers={"Accept": "application/pdf"})

    with ThreadPoolExecutor(SLOW_REQUESTS + 1) as pool:
        answers = as_completed([pool.submit(pdf) for _ in range(SLOW_REQUESTS + 1)])
        refused, quick = next(answers).result(), app.test_client().post(CLASSIFY, json=body)
        release.set()
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "10")
        assert quick.status_code == 200
        assert {answer.result().data for answer in answers} == {b"%PDF"}


def test_printing_ends_when_the_client_has_left(model, body, monkeypatch):
    printed = []
    monkeypatch.setattr("generules.service.web.api.as_pdf", printed.extend)
    gone = {"waitress.client_disconnected": lambda: len(printed) == 2}
    client = local_app(model).test_client()
    client.post(REPORT, json=body, headers={"Accept": "application/pdf"}, environ_base=gone)
    assert len(printed) == 2


def connect(address):
    return http.client.HTTPConnection(address.removeprefix("http://"), timeout=20)


def start_request(address, length):
    connection = connect(address)
    connection.putrequest("POST", CLASSIFY)
    connection.putheader("Content-Type", "application/json")
    connection.putheader("Content-Length", length)
    connection.endheaders()
    return connection


def healthy(connection):
    connection.request("GET", "/healthz", headers={"Host": "lab.example"})
    with connection.getresponse() as answer:
        assert json.load(answer) == {"status": "ok"}
        return answer.headers["Connection"]


def test_idle_connections_and_held_bodies_give_way(model):
    with serving(model, "--allow-open") as (address, _), ExitStack() as stack:
        bodies = [
            stack.enter_context(closing(start_request(address, 63 * 10**6))) for _ in range(5)
        ]
        for _ in range(62):
            for own in bodies:
                own.send(b" " * 10**6)
        for own in bodies:
            own.send(b" " * 10**6)
        answers = [stack.enter_context(own.getresponse()) for own in bodies]
        assert sorted(answer.status for answer in answers) == [422] * 4 + [503]
        port = int(address.rpartition(":")[2])
        for _ in range(MAX_CONNECTIONS + 5):
            stack.enter_context(socket.create_connection(("127.0.0.1", port)))
        assert healthy(stack.enter_context(closing(connect(address)))) is None


def test_a_large_body_is_refused_unread_and_sigterm_lets_requests_finish(model, body):
    data = json.dumps(body).encode()
    with serving(model, "--allow-host", "lab.example") as (address, process):
        large, slow = start_request(address, 10**9), start_request(address, len(data))
        with large.getresponse() as refusal:
            error = json.load(refusal)["error"]
        assert (refusal.status, error["code"]) == (413, "too_large")
        assert "64 MB" in error["message"]
        slow.send(data[:100])
        assert healthy(kept := connect(address)) is None
        process.send_signal(signal.SIGTERM)
        time.sleep(1)
        assert healthy(kept) == "close"
        slow.send(data[100:])
        assert len(json.load(slow.getresponse())["results"]) == 9
        assert process.wait(20) == 0
