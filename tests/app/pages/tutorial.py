"""Follows the tutorial on the example's images, with the default backbones, and takes its pictures.

python -m tests.app.pages.tutorial docs/pictures
"""

import sys
import tempfile
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from acclimate.core.data.example import write_example
from benchmarks.running import serving
from tests.app.pages.browsing import asked, choose, follow, keys, press, settle
from tests.app.pages.conftest import browser_program

HOUR = 3_600_000
WINDOW = {"width": 1200, "height": 860}


def truth(path):
    return Path(path).stem.split("-")[1]


def follow_tutorial(page, source, target):
    """Yield each picture's name while the page shows it."""
    classes = sorted(each.name for each in source.iterdir())
    key_of = {name: str(number) for number, name in enumerate(classes, 1)}
    page.goto("/")
    choose(page, "source", source)
    choose(page, "target", target)
    expect(page.locator("#start")).to_be_enabled(timeout=HOUR)
    page.set_viewport_size(WINDOW | {"height": 1240})
    yield "folders"
    page.set_viewport_size(WINDOW)
    press(page, "Start")
    expect(page.get_by_role("link", name="Use", exact=True)).to_be_visible(timeout=HOUR)
    settle(page)
    yield "adapt"
    follow(page, "Teach")
    for _ in range(20):
        keys(page, key_of[truth(asked(page))])
    yield "teach"
    follow(page, "Check")
    forecast = page.locator("output").first
    before = forecast.inner_text()
    page.locator("[name=percent]").first.fill("15")
    expect(forecast).not_to_have_text(before)
    yield "goal"
    keys(page, "Enter")
    expect(page.locator(".grid")).to_be_visible()
    settle(page)
    yield "check"
    while tiles := page.locator(".grid .tile").all():
        for tile in tiles:
            if (name := truth(tile.locator("img").get_attribute("alt"))) != tile.get_attribute("value"):
                page.keyboard.type(tile.get_attribute("data-key") + key_of[name])
        keys(page, "Enter")
    yield "proved"
    follow(page, "Download the model")
    yield "use"


def main(out):
    program = browser_program()
    with (
        tempfile.TemporaryDirectory() as folder,
        serving("serve", home=Path(folder, "home")) as (url, _),
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=program)
        page = browser.new_page(base_url=url, viewport=WINDOW, reduced_motion="reduce")
        page.set_default_timeout(HOUR / 10)
        for name in follow_tutorial(page, *write_example(Path(folder))):
            page.screenshot(path=out / f"{name}.jpg", quality=80)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
