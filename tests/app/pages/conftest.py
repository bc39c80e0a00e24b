"""Chromium, pointed at the shared server."""

import os
import shutil
from functools import cache
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from acclimate.core.contract.classes import source_classes
from acclimate.core.data.scan import scan
from acclimate.core.learning.draft import learn
from acclimate.core.learning.evidence import Evidence
from acclimate.tasks.datasets import snapshots
from acclimate.tasks.importing import add_result
from acclimate.tasks.store.records import VersionRow
from acclimate.tasks.store.workspace import Workspace
from benchmarks import made_up
from tests.samples import write_domain

PATIENCE = int(os.environ.get("PATIENCE", 150_000))
expect.set_options(timeout=PATIENCE)

BROWSERS = (
    "chromium-headless-shell",
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
)
"""The first is Chromium without its windows, which needs under half the work for a page."""
NO_BROWSER = "The pages' tests need Chromium or Chrome: put one on PATH, or run .venv/bin/playwright install chromium"


@cache
def browser_program():
    """A browser on PATH, or else Playwright's own, or None."""
    if found := next(filter(None, map(shutil.which, BROWSERS)), None):
        return found
    with sync_playwright() as playwright:
        own = playwright.chromium.executable_path
    return own if Path(own).exists() else None


def pytest_runtest_setup():
    """Runs before any fixture. pytest reports a hook's skips at this one place, so its summary folds them."""
    if not browser_program():
        (pytest.fail if os.environ.get("ACCLIMATE_TESTS_NEED_SERVERS") else pytest.skip)(NO_BROWSER)


@pytest.fixture(scope="module")
def window(server):
    """Its pages share the browser's cache of Gradio's scripts."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=browser_program(), args=["--disable-gpu"])
        yield browser.new_context(base_url=server.url, viewport={"width": 1366, "height": 860}, reduced_motion="reduce")


@pytest.fixture
def page(window, server):
    """Fails its test on a script's error, or on a request to any other address."""
    page = window.new_page()
    page.set_default_timeout(PATIENCE)
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error.message))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    page.close()
    assert errors == []
    assert [url for url in requests if not url.removeprefix("blob:").startswith((server.url, "data:"))] == []


@pytest.fixture(scope="session")
def adapted(server, fog_job, tmp_path_factory):
    """The source, the target and the evidence's files of models that tests copy.

    `real` has 150 images and a job's own evidence. `large` has 750 images and made-up evidence, which is 95% right.
    `ladder` has made-up evidence with three networks, which take 200, 100 and 50 ms for an image.
    """
    workspace, folder = Workspace(server.home), tmp_path_factory.mktemp("made-up")
    with workspace.transaction() as session:
        row = session.get_one(VersionRow, fog_job["id"]).evidence
    source, target = (snapshots.load(workspace, each) for each in (row.source_snapshot_id, row.target_snapshot_id))
    larger = scan([write_domain(folder / "images", per_class=250, seed=4)], folder)
    (folder / "evidence").mkdir()
    made_up.write_evidence(folder / "evidence", source, larger, width=64, networks=1, noise=1.9)
    (folder / "ladder").mkdir()
    made_up.write_evidence(folder / "ladder", source, target, width=8, networks=3, noise=1.9)
    return {
        "ladder": (source, target, {file.name: file for file in (folder / "ladder").iterdir()}),
        "real": (source, target, {name: workspace.storage.fetch(sha256) for name, sha256 in row.files.items()}),
        "large": (source, larger, {file.name: file for file in (folder / "evidence").iterdir()}),
    }


@pytest.fixture
def new_model(server, adapted):
    """Makes a model with a target of its own and no answers. It runs no job."""

    def make(kind="real", server=server, database_url=None):
        source, target, files = adapted[kind]
        draft = learn(Evidence(files.get), source_classes(source.classes), [])
        workspace = Workspace(server.home, database_url=database_url)
        given = {"source": source, "target": target, "names": ("studio", kind), "version": draft, "answers": []}
        model_id, _ = add_result(workspace, **given, evidence_files=files, result_files={})
        workspace.engine.dispose()
        return server.get(f"/models/{model_id}")

    return make
