"""`serve-model --follow`."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from typer.testing import CliRunner

from acclimate.app.commands.cli import cli
from acclimate.app.serving import following
from acclimate.app.serving.following import Follower
from acclimate.app.serving.live_files import LiveFiles
from acclimate.app.serving.slot import Served
from acclimate.app.serving.upstream import Upstream
from tests.app.serving.stand_ins import TOKEN, colour_model, png, serving, until

GERMAN, FRENCH = colour_model(["rot", "grün", "blau"]), colour_model(["rouge", "vert", "bleu"], is_old=True)


@pytest.fixture
def follower(app, parts, tmp_path):
    upstream = Upstream(app.url, TOKEN)
    return Follower(parts.slot, upstream, LiveFiles(tmp_path, upstream), parts.metrics)


def test_versions_change_under_load_and_the_last_outlasts_a_restart(app, tmp_path):
    flags, seen, stop = ("--follow", "--app", app.url, "--app-token", TOKEN), set(), threading.Event()

    def label():
        answer = client.predict("a.png", png(255))
        return answer["live_version"], answer["predictions"][0]["label"]

    def explain(**fields):
        return client.post("/explain", files={"file": png(255)}, data=fields)

    def load():
        while not stop.wait(0.01):
            seen.add(label())

    with serving(tmp_path, *flags) as client, ThreadPoolExecutor(3) as pool:
        assert (label(), client.metric("live_version"), client.metric("images_changed")) == ((None, "red"), 0, 0)
        assert explain().content.startswith(b"\x89PNG") and explain().headers["content-type"] == "image/png"
        loads = [pool.submit(load) for _ in range(3)]
        try:
            until(lambda: seen)
            app.publish(2, FRENCH)
            until(lambda: (2, "rouge") in seen)
        finally:
            stop.set()
        assert [each.result() for each in loads] and seen == {(None, "red"), (2, "rouge")}
        assert (client.metric("live_version"), client.metric("images_changed")) == (2, None)
        assert [explain(**{"class": name}).status_code for name in ("vert", "green")] == [200, 400]
        metadata = client.get("/v2/models/model").json()
        assert (metadata["parameters"]["live_version"], len(metadata["outputs"])) == (2, 2)
        assert client.correct("a.png", png(1), "rouge").json()["code"] == "queue_off"
        assert not list(tmp_path.glob("*/queue.db"))
    app.is_down = True
    with serving(tmp_path, *flags) as client:
        assert label() == (2, "rouge")


def test_a_request_in_flight_keeps_its_model_which_is_closed_afterwards(parts, tmp_path):
    (tmp_path / "new.onnx").write_bytes(GERMAN)
    new = Served(tmp_path / "new.onnx", 1)
    with ThreadPoolExecutor(1) as pool, parts.slot.borrow() as old:
        swap = pool.submit(parts.slot.swap, new)
        until(lambda: parts.slot.served is new)
        assert old.engine.submit(np.zeros((4, 4, 3), np.uint8)).result(60) and not swap.done()
    assert not any(lane.is_alive() for lane in old.engine._lanes)


@pytest.mark.parametrize(
    ("content", "wrong"),
    [(GERMAN, {"sha256": "0" * 64}), (GERMAN, {"size": 9}), (b"no model", {}), (colour_model(["too", "few"]), {})],
    ids=["hash", "size", "load", "trial"],
)
def test_a_bad_version_is_refused_once(app, parts, follower, tmp_path, caplog, monkeypatch, content, wrong):
    app.publish(1, FRENCH)
    follower.step()
    app.publish(2, content, **wrong)
    for _ in range(3):
        follower.step()
    assert (parts.slot.served.number, app.downloads, parts.metric("refused_versions_total")) == (1, 2, 1)
    assert [file.read_bytes() for file in tmp_path.glob("live-*")] == [FRENCH]
    monkeypatch.setattr(following, "REFUSAL_SECONDS", 0)
    follower.step()
    assert (app.downloads, caplog.text.count("Version 2 is refused")) == (3, 1)
    app.publish(3, GERMAN)
    follower.step()
    assert (parts.slot.served.number, [file.read_bytes() for file in tmp_path.glob("live-*")]) == (3, [GERMAN])


def test_a_rollback_is_followed_and_starts_a_new_drift_window(app, parts, follower):
    for number, content in (1, GERMAN), (2, FRENCH), (1, GERMAN):
        for _ in range(20):
            parts.slot.served.monitor.add("a", {"probabilities": np.ones(3), "departure": np.ones(3)})
        app.publish(number, content)
        follower.step()
        assert (parts.slot.served.number, parts.slot.served.monitor.drift()) == (number, None)
    app.live = None
    follower.step()
    assert parts.slot.served.number == 1


def test_only_a_whole_file_from_the_same_app_and_token_is_restored(app, follower, tmp_path):
    def restored(url=app.url, token=TOKEN):
        if served := LiveFiles(tmp_path, Upstream(url, token)).restore():
            served.close()
            return served.number

    app.publish(4, GERMAN)
    follower.step()
    assert [restored(), restored(token="other"), restored(f"{app.url}other")] == [4, None, None]
    assert TOKEN not in (tmp_path / "live.json").read_text()
    next(tmp_path.glob("live-*")).write_bytes(FRENCH)
    assert restored() is None


def test_flags_that_cannot_work_are_explained(app, tmp_path):
    (model := tmp_path / "model.onnx").write_bytes(GERMAN)
    for flags, cause in (
        (["--follow"], "--follow needs"),
        (["--app", app.url], "ACCLIMATE_APP_TOKEN"),
        (["--app", app.url.removeprefix("http://"), "--app-token", TOKEN], "plain address"),
        (["--queue", "--folder", str(model)], "See --folder"),
    ):
        outcome = CliRunner(env={"ACCLIMATE_APP_TOKEN": None}).invoke(cli, ["serve-model", str(model), *flags])
        assert cause in str(outcome.exception)
