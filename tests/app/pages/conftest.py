"""Chromium, pointed at the shared server."""

import os
import shutil
from functools import cache
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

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
