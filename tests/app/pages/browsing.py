"""What a user does on several pages."""

import re
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()


def choose(page, kind, path):
    """Pick a folder or a file for the source or the target."""
    page.locator(f"#{kind}").get_by_label("Choose a folder" if path.is_dir() else "Choose a zip").set_input_files(path)


def unfold(page, name):
    """Gradio resets a section's controls one frame after it first draws them. Only a test types that soon."""
    heading = page.get_by_role("button", name=name)
    heading.click()
    heading.locator("..").locator("input, textarea").first.wait_for(state="attached")
    page.evaluate("async () => { await new Promise(requestAnimationFrame); await new Promise(requestAnimationFrame) }")


def fill(page, quality="quick", **settings):
    page.get_by_role("radio", name=quality.capitalize()).check()
    for name, value in settings.items():
        page.get_by_role("textbox", name=re.compile(f"^{name.replace('_', ' ').capitalize()}")).fill(str(value))


def in_address(page, name):
    return parse_qs(urlsplit(page.url).query)[name][0]


def opened_job(page, server):
    """Wait for a job's page to open and to show its result. Return the job."""
    page.wait_for_url("**/job?id=*")
    job = server.outcome(in_address(page, "id"))
    assert job["status"] == "succeeded", job["error"]
    expect(page.locator(".verdict")).to_have_text((job["measurement"] or job)["verdict"].capitalize())
    return job
