"""What holds for every page."""

import re

from playwright.sync_api import expect

from tests.app.pages.browsing import FITS, follow, press
from tests.samples import QUICK


def test_every_page_fits_a_phone_and_names_no_flag(page, server, new_model):
    def check(where):
        text = page.locator("body").inner_text()
        assert page.evaluate(FITS) and not re.search(r"\s--[a-z]", text) and not page.locator(".failure").count(), where

    model = new_model()
    version = model["versions"][0]["id"]
    page.set_viewport_size({"width": 375, "height": 720})
    for address, landmark in {
        "/": ".model",
        "/new": ".drop-zone",
        "/datasets": "table",
        "/workers": "table",
        f"/compare?a={version}&b={version}": ".contrast",
        f"/model?id={model['id']}&image=0": "dialog .portrait",
    }.items():
        page.goto(address)
        expect(page.locator(landmark).first).to_be_visible()
        check(address)
    press(page, "Close")
    for name in (
        *("Adapt", "What the methods trusted", "How it was made", "Teach", "Answers", "Classes", "Tables"),
        *("Check", "Measure the accuracy", "One at a time", "Use", "Sorted images", "Speed and size", "Versions"),
    ):
        follow(page, name)
        check(name)


def test_a_page_that_loses_its_server_or_login_says_so_and_keeps_what_was_typed(page):
    page.goto("/new")
    expect(page.locator("#quality")).to_contain_text("to download once")
    page.wait_for_load_state("networkidle")
    page.get_by_role("textbox", name=re.compile("^Name")).fill("Half typed")
    for status, words in (None, "does not answer"), (401, "Your login has ended"), (503, "The database hangs"):
        refusal = {"status": status, "json": {"message": "The database hangs."}}
        page.route(
            "**/*", lambda route, _, refusal=refusal: route.fulfill(**refusal) if refusal["status"] else route.abort()
        )
        press(page, "Run the example")
        expect(page.locator(".lost, .complaint")).to_contain_text([words] * 2)
        page.unroute("**/*")
        expect(page.locator(".lost, .complaint, .toast-body")).to_have_count(0)
    expect(page.get_by_role("textbox", name=re.compile("^Name"))).to_have_value("Half typed")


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
