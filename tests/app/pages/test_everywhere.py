"""What holds for every page."""

import pytest
from playwright.sync_api import expect

from tests.samples import QUICK

FITS = "document.documentElement.scrollWidth <= innerWidth"


def test_every_page_fits_a_phone(page, finished_job):
    page.set_viewport_size({"width": 375, "height": 720})
    job = f"/job?id={finished_job}"
    for address, landmark in {
        "/": ".drop-zone",
        "/jobs": "table",
        "/datasets": "table",
        "/workers": "table",
        f"{job}&image=0": "dialog .portrait",
        f"{job}&tab=accuracy": "text=Upload a table",
        f"{job}&tab=rule": ".offers",
        f"{job}&tab=usage": "text=Run it in Python",
        f"{job}&tab=details": "text=Export and settings",
        f"/label?id={finished_job}": ".question",
        f"/compare?a={finished_job}&b={finished_job}": ".plot",
    }.items():
        page.goto(address)
        expect(page.locator(landmark).first).to_be_visible()
        assert page.evaluate(FITS), address


@pytest.mark.parametrize(
    ("status", "words"), [(None, "does not answer"), (401, "Your login has ended"), (503, "The database hangs")]
)
def test_a_page_that_loses_its_server_or_login_says_so_and_keeps_what_was_typed(page, status, words):
    page.goto("/")
    page.get_by_role("button", name="Advanced").click()
    page.get_by_label("Name", exact=True).fill("Half typed")
    page.route(
        "**/*",
        lambda route: (
            route.fulfill(status=status, json={"message": "The database hangs."}) if status else route.abort()
        ),
    )
    expect(page.locator(".lost")).to_contain_text(words)
    page.unroute("**/*")
    expect(page.locator(".lost")).to_have_count(0)
    expect(page.get_by_label("Name", exact=True)).to_have_value("Half typed")


def test_a_job_is_not_shown_as_running_while_the_server_is_lost(page, server, domains):
    job = server.post("/jobs", json=domains | {"config": QUICK | {"steps": 10**6}})
    try:
        page.goto(f"/job?id={job['id']}")
        expect(page.get_by_text("Running on the CPU")).to_be_visible()
        page.route("**/*", lambda route: route.abort())
        expect(page.get_by_text("Running on the CPU")).to_be_hidden()
    finally:
        server.post(f"/jobs/{job['id']}/cancel")
    page.unroute("**/*")
    expect(page.get_by_text("The job was cancelled")).to_be_visible()
