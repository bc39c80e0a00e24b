"""A month of a model at work, with the real app, its worker, `serve-model` and Chromium. Both servers are killed."""

import hashlib
import re
import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from itertools import cycle
from pathlib import Path
from unittest.mock import patch

import httpx
import psutil
from playwright.sync_api import expect, sync_playwright

from acclimate.tasks.accounts import accounts, credentials, projects
from acclimate.tasks.store.workspace import Workspace
from tests import samples
from tests.app.pages.browsing import follow, keys, press, settle
from tests.app.pages.conftest import PATIENCE, browser_program
from tests.app.running import ACCLIMATE, Server, environment
from tests.tasks.waiting import until

PASSWORD = "a long phrase"
QUICK_TO_NOTICE = {"ACCLIMATE_SILENCE_SECONDS": "5"}


def kill(process):
    for each in [*(parent := psutil.Process(process.pid)).children(recursive=True), parent]:
        each.kill()
    process.wait()


@contextmanager
def model_server(folder, app, token):
    flags = ["--port", "0", "--app", app, "--follow", "--queue", "--queue-sample", "0.5", "--queue-rate", "360000"]
    options = {"cwd": folder, "env": environment(folder, ACCLIMATE_APP_TOKEN=token), "stdout": subprocess.PIPE}
    with subprocess.Popen([ACCLIMATE, "serve-model", "model.onnx", *flags], **options) as process:
        url = re.search(r"http://\S+", process.stdout.readline().decode())[0]
        with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
            try:
                yield client, process
            finally:
                process.terminate()


def predict(client, files):
    answer = client.post("/predict", files=[("file", (file.name, file.read_bytes())) for file in files])
    return answer.raise_for_status().json()


def metric(client, name):
    return float(re.search(rf"^acclimate_{name} (\S+)$", client.get("/metrics").text, re.MULTILINE)[1])


@contextmanager
def under_load(client, files):
    """Yield a list that gets the file's hash of each answer, or the error of a request that failed."""
    seen, is_over = [], threading.Event()

    def ask():
        for file in cycle(files):
            try:
                seen.append(predict(client, [file])["model_version"])
            except httpx.HTTPError as error:
                seen.append(error)
            if is_over.wait(0.02):
                return

    threads = [threading.Thread(target=ask) for _ in range(3)]
    for thread in threads:
        thread.start()
    try:
        yield seen
    finally:
        is_over.set()
        for thread in threads:
            thread.join()


def test_a_month(hub, archives, users_folder, fog_folder, tmp_path):
    with patch.dict(samples.COLOURS, yellow=(240, 230, 60)):
        folders = [samples.write_domain(tmp_path / f"night {n}", 30, seed=n, haze=-90, noise=1.5) for n in (7, 8, 9)]
        night, *_ = nights = [sorted(folder.rglob("*.png")) for folder in folders]
    usual = samples.write_domain(tmp_path / "Tuesday", 12, seed=6, haze=25, noise=1.5)
    files = [*night, *nights[1], *nights[2], *usual.rglob("*.png"), *fog_folder.rglob("*.png")]
    truths = {hashlib.sha256(file.read_bytes()).hexdigest(): file.parent.name for file in files}
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        app = Server(tmp_path / "home", users_folder, "--port", str(probe.getsockname()[1]), **QUICK_TO_NOTICE)
    workspace = Workspace(app.home)
    accounts.add(workspace, "ada", PASSWORD)
    accounts.add(workspace, "eve", PASSWORD, projects.add(workspace, "Other").id)
    ada, eve = ({"Authorization": f"Bearer {credentials.add_token(workspace, n, 't').token}"} for n in ("ada", "eve"))

    def start(stack):
        stack.enter_context(app).api.headers.update(ada)

    def arrivals():
        return app.get(f"{route}/arrivals")

    def visit(**address):
        page.goto(
            f"{app.url}/model?id={job['model_id']}" + "".join(f"&{key}={value}" for key, value in address.items())
        )
        settle(page)

    def answer_batch(purpose, size, **options):
        batch = app.post(f"{route}/batches", json={"purpose": purpose, "size": size, "anew": True, **options})
        labels = {each["image"]["sha256"]: truths[each["image"]["sha256"]] for each in batch["images"]}
        return labels and app.post(f"/batches/{batch['id']}/answers", json={"labels": labels})

    def prove(error):
        checked = app.post(f"{route}/check", json={"error": error})
        while app.get(route)["check"]["state"] == "checking":
            assert answer_batch("check", 25)
        version = app.post(f"/jobs/{checked['id']}/rule", json={"error": error})
        assert version["rule"]["is_guaranteed"], version["rule"]
        content = app.api.get(f"/jobs/{version['id']}/files/model.onnx").content
        return version, content, hashlib.sha256(content).hexdigest()[:12]

    def row_of(version):
        return page.get_by_role("row", name=f"Version {version['version']}", exact=True)

    def go_live(version):
        visit(step="use", tab="versions")
        row_of(version).get_by_role("link", name="Go live").click()
        settle(page)
        heading = page.locator(".going-live h2").inner_text()
        press(page, "Go live")
        expect(row_of(version)).to_contain_text("Live")
        return heading

    with ExitStack() as stack:
        start(stack)
        domains = app.add_domains(archives | {"target": Path(shutil.make_archive(tmp_path / "fog", "zip", fog_folder))})
        job = app.post("/jobs", json=domains | {"config": samples.QUICK})
        browser = stack.enter_context(sync_playwright()).chromium.launch(executable_path=browser_program())
        (page := browser.new_context(extra_http_headers=ada).new_page()).set_default_timeout(PATIENCE)
        route = f"/models/{app.outcome(job['id'])['model_id']}"

        # The first week: a version is proved and goes live, and some later images are uploaded.
        answer_batch("improve", 20)
        first, content, first_file = prove(0.4)
        go_live(first)
        (tmp_path / "model.onnx").write_bytes(content)
        follow(page, "Later images")
        page.get_by_label("Choose a folder").set_input_files(usual)
        expect(page.get_by_label("Arrival 1")).to_contain_text(re.compile("Tuesday.*36 images.*As before", re.DOTALL))
        assert app.get(f"/jobs/{first['id']}")["guarantee_holds"]
        follow(page, "Model servers")
        page.get_by_label("The server's name").fill("Line 2")
        press(page, "Make a token")
        token = page.locator("[data-secret]").inner_text()
        expect(page.locator(".command")).to_contain_text(f"--app {app.url}/")
        assert app.api.get(route, headers={"Authorization": f"Bearer {token}"}).status_code == 401

        # A new camera and a new class arrive while the app is down. Then the model server is killed too.
        with model_server(tmp_path, app.url, token) as (client, process):
            kill(app.process)
            answers = predict(client, night)["predictions"]
            corrected = next(file for file in night if file.parent.name == "red")
            client.post(
                "/corrections", files={"file": corrected.read_bytes()}, data={"label": "red"}
            ).raise_for_status()
            kept = metric(client, "queue_waiting")
            assert kept >= max(60, sum(not each["accept"] for each in answers))
            kill(process)
        start(stack)
        client, _ = stack.enter_context(model_server(tmp_path, app.url, token))
        until(lambda: sum(each["images"] for each in arrivals()["items"][2:]) == kept)
        until(lambda: metric(client, "queue_waiting") == arrivals()["waiting"] == 0)
        [correction] = app.get(f"{route}/answers", search="served/")["items"]
        assert (truths[correction["sha256"]], correction["label"]) == ("red", "red")

        # The drift is shown, and the queue is answered.
        visit(step="use", tab="later")
        expect(page.get_by_label("Arrival 2")).to_contain_text("Drifted")
        follow(page, "Versions")
        expect(row_of(first)).to_contain_text("no longer current")
        follow(page, "Teach", "Review queue")
        app.post(f"{route}/classes", json={"name": "yellow"})
        page.reload()
        settle(page)
        given, waiting = {}, arrivals()["to_review"]
        for _ in range(24):
            image = page.locator(".question").get_attribute("data-image")
            given[image] = truths[image]
            keys(page, str(["blue", "green", "red", "yellow"].index(given[image]) + 1))
        assert (
            arrivals()["to_review"] == waiting - 24
            and sum(each["live"]["answered"] for each in arrivals()["items"][2:]) >= 10
        )

        # The app is killed while it adapts again.
        press(page, "Adapt again")
        job_id = until(lambda: (now := app.get(route))["job_status"] == "running" and now["job_id"])
        kill(app.process)
        start(stack)
        assert app.outcome(job_id)["status"] == "succeeded"
        stored = {e["sha256"]: e["label"] for e in app.get(f"{route}/answers", limit=1000)["items"]}
        assert given.items() <= stored.items() and app.get(f"{route}/predictions")["total"] == 150 + 36 + kept
        assert not app.get(route)["has_drifted"]
        predict(client, nights[1])
        until(lambda: metric(client, "queue_waiting") == arrivals()["waiting"] == 0)

        # The live version accepts most of the new class as red, so those that teach it come from an upload.
        before = app.get(f"{route}/predictions")["total"]
        visit(step="use", tab="later")
        page.get_by_label("Choose a folder").set_input_files(folders[2])
        until(lambda: app.get(f"{route}/predictions")["total"] == before + 120)

        # A new version is checked, goes live under load, and is rolled back.
        for _ in range(3):
            answer_batch("improve", 15)
        second, _, second_file = prove(0.5)
        for each in arrivals()["items"][2:]:
            answer_batch("measure", 100, arrival=each["number"])
        yellow = app.get(f"/jobs/{second['id']}/against-live")["classes"][-1]
        assert (yellow["name"], yellow["live_recall"]["value"], yellow["lost"]) == ("yellow", 0, 0)
        with under_load(client, night) as seen:
            until(lambda: first_file in seen)
            assert f"the live one, version {first['version']}" in go_live(second)
            until(lambda: second_file in seen)
            assert "yellow" in {each["label"] for each in predict(client, night[-30:])["predictions"]}
            press(page, f"Go back to version {first['version']}")
            until(lambda: seen[-5:] == [first_file] * 5)
        assert set(seen) == {first_file, second_file}

        # Another project sees none of it.
        for other in (
            route,
            f"{route}/arrivals",
            f"{route}/tokens",
            f"/thumbnails/{image}",
            f"/jobs/{second['id']}/against-live",
        ):
            assert app.api.get(other).is_success and app.api.get(other, headers=eve).status_code == 404
        assert app.api.get("/serving/live", headers=eve).status_code == 401
        assert [app.api.get(each, headers=eve).json()["total"] for each in ("/models", "/datasets", "/jobs")] == [0] * 3
