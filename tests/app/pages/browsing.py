"""What a user does on several pages."""

import re
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect

FITS = """() => document.documentElement.scrollWidth <= innerWidth && [...document.querySelectorAll('.view .button')]
    .every(button => button.getBoundingClientRect().right <= innerWidth)"""
_IDLE = """() => document.querySelector('#model h1') && document.querySelector('#model').ariaBusy !== 'true'
    && [...document.images].every(image => image.complete || image.loading === 'lazy')"""


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def settle(page):
    """Wait until a model's page has dealt with every key press, and shows its images."""
    page.wait_for_function(_IDLE, polling=30)


def visit(page, model, **address):
    page.goto(f"/model?id={model['id']}" + "".join(f"&{name}={value}" for name, value in address.items()))
    settle(page)


def follow(page, *names):
    """Click links within a model's page."""
    for name in names:
        page.get_by_role("link", name=name, exact=isinstance(name, str)).first.click()
        settle(page)


def keys(page, *names):
    for name in names:
        page.keyboard.press(name)
    settle(page)


def tab_to(page, name):
    """Reach a control by the Tab key, and press Enter."""
    for _ in range(80):
        page.keyboard.press("Tab")
        if page.evaluate("(document.activeElement.ariaLabel ?? document.activeElement.innerText).trim()") == name:
            return keys(page, "Enter")
    raise AssertionError(f"The Tab key never reaches {name}.")


def asked(page):
    """The path of the image that is asked about."""
    return page.locator(".question .portrait img").get_attribute("alt")


def truth(path):
    return path.split("/")[0]


def key_of(path):
    return str(["blue", "green", "red"].index(truth(path)) + 1)


def answer_truly(page, count):
    paths = []
    for _ in range(count):
        paths.append(asked(page))
        keys(page, key_of(paths[-1]))
    return paths


def answer_grid(page):
    """Mark each wrong label by its letter, and confirm the rest. Return the paths."""
    tiles = page.locator(".grid .tile").evaluate_all("all => all.map(t => [t.firstChild.alt, t.value, t.dataset.key])")
    for path, label, letter in tiles:
        if label != truth(path):
            page.keyboard.type(letter + key_of(path))
    keys(page, "Enter")
    return [path for path, *_ in tiles]


def images(server, model, **filters):
    return {
        each["path"]: each for each in server.get(f"/models/{model['id']}/predictions", limit=1000, **filters)["items"]
    }


def stored(server, model):
    """Each answered image's label, in the order of answering."""
    return {e["path"]: e["label"] for e in server.get(f"/models/{model['id']}/answers", limit=1000)["items"][::-1]}


def give(server, model, labels, seat="colleague"):
    known = images(server, model)
    body = {"labels": {known[path]["sha256"]: label for path, label in labels.items()}}
    server.post(f"/models/{model['id']}/answers", json=body, headers={"Acclimate-Seat": seat})


def table(file, rows, header="path,label"):
    file.write_text(f"{header}\n" + "".join(f"{path},{label}\n" for path, label in rows.items()))
    return file


def download(page, name):
    with page.expect_download() as started:
        page.get_by_role("link", name=name).first.click()
    return started.value.path()


def choose(page, kind, path):
    """Pick a folder or a file for the source or the target."""
    page.locator(f"#{kind}").get_by_label("Choose a folder" if path.is_dir() else "Choose a zip").set_input_files(path)


def attach(page, title, file):
    page.get_by_label(title).set_input_files(file)
    expect(page.locator("[data-slot] > p > b", has_text=file.name).first).to_be_visible()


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


def opened_model(page, server):
    """Wait for a model's page to open and to show its newest job's result. Return the model, and that job."""
    page.wait_for_url("**/model?id=*")
    model = server.get(f"/models/{in_address(page, 'id')}")
    job = server.outcome(model["job_id"] or model["versions"][-1]["id"])
    assert job["status"] == "succeeded", job["error"]
    expect(page.locator("[data-live]")).to_have_count(0)
    expect(page.locator(".headline")).to_be_visible()
    return server.get(f"/models/{model['id']}"), job
