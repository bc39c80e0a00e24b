"""The review queue, from a request to the app."""

import io
import itertools
import os
import random
import resource
import subprocess
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from fastapi import Response
from PIL import Image

from acclimate.app.serving import queue as queue_module
from acclimate.app.serving import repeating, sending
from acclimate.app.serving.folder import claimed
from acclimate.app.serving.keeping import FIRST, Entry, Kept, choose
from acclimate.app.serving.queue import Queue
from acclimate.app.serving.sending import Sender
from acclimate.app.serving.upstream import AppFailure, Upstream
from acclimate.core.errors import AcclimateError
from tests.app.serving.stand_ins import ACCLIMATE, TOKEN, png, serving, until


def review(name, usefulness=0.5, size=10):
    return Kept.of(Entry(name, "review", usefulness), name.encode().ljust(size))


def names(queue):
    return [image.entry.name for image in queue.best(99)]


@pytest.fixture
def queue(parts, tmp_path):
    return Queue(tmp_path, 10_000, parts.metrics)


def test_what_was_kept_survives_a_kill_and_an_outage_and_reaches_the_app(app, tmp_path):
    flags = "--queue", "--queue-sample", 0, "--app", app.url, "--app-token", TOKEN
    pixels, grey = np.random.default_rng(0).integers(90, 110, (1, 5, 7, 3), dtype=np.uint8), png(9, 9, 9)
    tensor = {"name": "image", "datatype": "UINT8", "shape": pixels.shape, "data": pixels.tolist()}
    app.is_down = True
    with serving(tmp_path, *flags) as client:
        for name, content in ("sure.png", png(255)), ("unsure.png", png(25)), ("grey.png", grey), ("again.png", grey):
            client.predict(name, content)
        client.post("/v2/models/model/infer", json={"id": "x" * 600, "inputs": [tensor]}).raise_for_status()
        client.correct("odd.png", png(0, 255), "(none of these)").raise_for_status()
        client.correct("wrong.png", png(0, 0, 255), "red").raise_for_status()
        assert "'red', 'green', 'blue'" in client.correct("a.png", png(1), "pink").json()["message"]
        assert client.correct("a.png", b"text", "red").json()["code"] == "not_an_image"
        assert client.post("/corrections", headers={"Authorization": "Bearer guess"}).status_code == 401
        until(lambda: client.metric("app_failures_total"))
        assert (client.metric("queue_waiting"), client.metric("queue_sent_total")) == (5, 0)
        folder = tmp_path / "acclimate-serving"
        assert [path.stat().st_mode & 0o077 for path in (folder, *folder.glob("queue.db*"))] == [0] * 4
        with pytest.raises(AcclimateError, match="Another server"), claimed(folder):
            pass
    other = [ACCLIMATE, "serve-model", "model.onnx", *map(str, flags[:-1]), "another." + "b" * 32]
    assert "for another model" in subprocess.run(other, cwd=tmp_path, capture_output=True, text=True, timeout=60).stderr
    with serving(tmp_path, *flags) as client:
        app.is_down = False
        until(lambda: client.metric("queue_sent_total") == 5)
        assert client.metric("queue_waiting") == 0
    tensor_image = app.images.pop(3)
    assert tensor_image["name"] == "x" * 493 + "[0].png"
    assert np.array_equal(Image.open(io.BytesIO(tensor_image["file"]), formats=["PNG"]), pixels[0])
    assert [tuple(image.values()) for image in app.images] == [
        ("wrong.png", "correction", {"label": "red"}, png(0, 0, 255)),
        ("odd.png", "correction", {"label": None}, png(0, 255)),
        ("grey.png", "review", None, grey),
        ("unsure.png", "review", None, png(25)),
    ]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="Only Linux limits the files of a running process.")
def test_a_disk_that_takes_nothing_fails_no_prediction_and_the_queue_recovers(tmp_path):
    with serving(tmp_path, "--queue", "--queue-sample", 1, "--queue-bytes", 3_000_000) as client:
        client.predict("before.png", png(255))
        usual = resource.prlimit(client.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(client.pid, resource.RLIMIT_FSIZE, (0, usual[1]))
        assert client.predict("large.png", png(254) + bytes(2_000_000))["predictions"][0]["label"] == "red"
        assert client.correct("lost.png", png(253), "blue").status_code == 507
        assert (client.metric('queue_dropped_total{cause="disk"}'), client.metric("queue_waiting")) == (2, 1)
        resource.prlimit(client.pid, resource.RLIMIT_FSIZE, usual)
        client.predict("after.png", png(252))
        assert client.correct("huge.png", png(251) + bytes(3_000_000), "blue").status_code == 413
        assert client.metric("queue_waiting") == 2


def test_the_sample_ignores_what_the_model_said():
    def draws(**scores):
        random.seed(0)
        return [choose("a", scores | {"probabilities": np.array([0.75, 0.25])}, 0.2) for _ in range(1000)]

    accepted, unsure, old = draws(accept=1, reliability=0.99), draws(accept=0, reliability=0.625), draws()
    sample = [entry for entry in accepted if entry]
    assert 150 < len(sample) < 250 and 0.4 < np.mean([entry.usefulness for entry in sample]) < 0.6
    assert unsure == [entry or Entry("a", "review", 0.375) for entry in accepted]
    assert old == [entry or Entry("a", "review", 0.25) for entry in accepted]


def test_a_sample_stays_one_whatever_else_is_said_of_its_image(queue):
    sample, unsure = Entry("a", "sample", 0.1), Entry("a", "review", 0.9)
    corrected = Entry("a", "correction", FIRST, "red")
    for entries, merged in (
        ([sample, unsure], sample),
        ([unsure, corrected], corrected),
        ([sample, unsure, corrected], Entry("a", "sample", FIRST, "red")),
    ):
        for order in itertools.permutations(entries):
            queue.add([Kept.of(entry, b"same") for entry in order])
            assert [image.entry for image in queue.best(9)] == [merged]
            queue.remove(queue.best(9))


def test_the_least_useful_go_past_each_limit(queue, parts, tmp_path, monkeypatch):
    assert queue.add([review("b", 0.2, 4000), review("a", 0.9, 4000)])
    assert queue.add([review("c", 0.5, 4000)]) and not queue.add([review("d", 0.1, 4000)])
    assert not queue.add([review("huge", 1, 10_001)]) and names(queue) == ["a", "c"]
    monkeypatch.setattr(queue_module, "MOST_IMAGES", 2)
    assert queue.add([review("e", 0.7)]) and names(queue) == ["a", "e"]
    assert [parts.metric("queue_dropped_total", cause=cause) for cause in ("full", "too_large")] == [3, 1]
    monkeypatch.setattr(queue_module, "BATCH_BYTES", 4005)
    assert names(queue) == ["a"]
    assert names(Queue(tmp_path, 4000, parts.metrics)) == ["a"] and parts.metric("queue_waiting") == 1


def test_waiting_images_stay_with_the_model_that_they_were_kept_for(parts, tmp_path):
    reopened = partial(Queue, tmp_path, 10_000, parts.metrics)
    reopened().add([review("before there was an app")])
    assert names(reopened("first")) == names(reopened()) == ["before there was an app"]
    with pytest.raises(AcclimateError, match="another model"):
        reopened("second")
    queue = reopened("first")
    queue.remove(queue.best(1))
    assert reopened("second").add([review("later")])
    with pytest.raises(AcclimateError, match="another model"):
        reopened("first")


def test_the_files_stay_near_the_limit(parts, tmp_path):
    queue = Queue(tmp_path, 2_000_000, parts.metrics)
    for number in range(150):
        queue.add([Kept.of(Entry("a", "review", number), os.urandom(200_000))])
    assert parts.metric("queue_waiting") == 10
    assert sum(file.stat().st_size for file in tmp_path.glob("queue.db*")) < 10_000_000


def test_the_rate_limits_sending_and_the_most_useful_go_first(app, queue, parts, monkeypatch):
    monkeypatch.setattr(sending, "time", clock := SimpleNamespace(monotonic=lambda: 0))
    sender = Sender(queue, Upstream(app.url, TOKEN), 240, parts.metrics)
    queue.add([review(str(number), number / 100) for number in range(100)])
    for seconds, batches in (0, [32, 8]), (14, []), (31, [2]), (10**6, [32, 8]):
        clock.monotonic, app.batches = lambda seconds=seconds: seconds, []
        sender.step()
        assert app.batches == batches
    assert [int(image["name"]) for image in app.images] == list(range(99, 17, -1))


def test_only_an_acknowledgement_or_its_own_refusal_deletes_an_image(app, queue, parts):
    sender = Sender(queue, Upstream(app.url, TOKEN), 600, parts.metrics)
    queue.add([review("bad", 0.9), review("good", 0.5), review("large", 0.2)])
    redirect = Response(status_code=307, headers={"Location": app.url + "api/v1/serving/live"})
    for answer in (*(Response(status_code=status) for status in (401, 404, 503, 507)), Response("Sign in"), redirect):
        app.answer = lambda _, answer=answer: answer
        with pytest.raises(AppFailure):
            sender.step()
    assert (len(names(queue)), app.polls) == (3, 0)
    refusals = {"bad": Response(status_code=422), "large": Response(status_code=413)}
    app.answer = lambda images: next((refusals[each["name"]] for each in images if each["name"] in refusals), None)
    sender.step()
    assert ([image["name"] for image in app.images], names(queue)) == (["good"], [])
    assert parts.metric("queue_dropped_total", cause="refused") == 2


def test_a_correction_that_comes_while_its_image_is_being_sent_goes_too(app, queue, parts):
    queue.add([image := review("a")])
    app.answer = lambda _: queue.add([Kept.of(Entry("a", "correction", FIRST, "red"), image.content)]) and None
    Sender(queue, Upstream(app.url, TOKEN), 600, parts.metrics).step()
    assert [each["answer"] for each in app.images] == [None, {"label": "red"}]


def test_failures_lengthen_the_pause_and_are_logged_once(parts, monkeypatch, caplog):
    pauses = []

    def wait(seconds):
        pauses.append(seconds)
        return len(pauses) > 7

    def step():
        if len(pauses) < 7:
            raise AppFailure("It is down.")

    threads = SimpleNamespace(Thread=repeating.threading.Thread, Event=lambda: SimpleNamespace(wait=wait, set=list))
    monkeypatch.setattr(repeating, "threading", threads)
    with repeating.repeating("Sending", step, 1, parts.metrics):
        until(lambda: len(pauses) > 7)
    assert (pauses, len(caplog.records), parts.metric("app_failures_total")) == ([0, 2, 4, 8, 16, 30, 30, 1], 1, 6)
