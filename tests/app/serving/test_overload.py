"""Clients that stall, against a server of the test's own with no model behind it."""

import socket
import threading
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import httpx
import pytest
import uvicorn

from acclimate.app.access.listening import listen
from acclimate.app.serving.connection import Connection
from acclimate.app.serving.metrics import Metrics
from acclimate.app.serving.service import MOST_REQUESTS, Service, ServiceOptions
from acclimate.app.serving.slot import Slot
from tests.tasks.waiting import until

HALF_A_BODY = b"POST /predict HTTP/1.1\r\nHost: model\r\nContent-Length: 90000\r\n\r\nhalf"


@pytest.fixture
def client():
    listener, url = listen("127.0.0.1", 0)
    slot = Slot(SimpleNamespace(number=None, model=SimpleNamespace(classes=[], target_counts=[])))
    app = Service(slot, ServiceOptions("model", None, 10**6, 1, 0), Metrics(slot), None).app()
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, http=Connection))
    thread = threading.Thread(target=server.run, args=[[listener]])
    thread.start()
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        yield client
    server.should_exit = True
    thread.join()


def stalled(client, sent):
    connection = socket.create_connection((client.base_url.host, client.base_url.port), timeout=60)
    connection.sendall(sent)
    return connection


def test_health_answers_while_the_model_is_overloaded(client, caplog, monkeypatch):
    monkeypatch.setattr(Connection, "patience", 600)
    with ExitStack() as connections:
        for _ in range(MOST_REQUESTS + 4):
            connections.enter_context(stalled(client, HALF_A_BODY))
        until(lambda: client.post("/predict").json()["code"] == "overloaded")
        routes = "/v2/health/live", "/v2/health/ready", "/v2/models/model/ready", "/metrics"
        assert [client.get(route).status_code for route in routes] == [200] * 4
    until(lambda: client.post("/predict").json()["code"] == "no_images")
    assert not [record for record in caplog.records if record.exc_info]


def test_a_client_that_stalls_at_any_point_is_dropped(client, caplog, monkeypatch):
    monkeypatch.setattr(Connection, "patience", 0.3)
    for connection in [stalled(client, sent) for sent in (b"", HALF_A_BODY[:20], HALF_A_BODY)]:
        with connection, suppress(ConnectionResetError):
            assert connection.recv(1) == b""
    assert not [record for record in caplog.records if record.exc_info]
