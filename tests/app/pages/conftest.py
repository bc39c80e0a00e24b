"""Chromium, pointed at the shared server."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE = 150_000
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser, server):
    """Fails its test on a script's error, or on a request to any other address."""
    page = browser.new_page(base_url=server.url, viewport={"width": 1366, "height": 860})
    page.set_default_timeout(PATIENCE)
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error.message))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    page.close()
    assert errors == []
    assert [url for url in requests if not url.removeprefix("blob:").startswith((server.url, "data:"))] == []
