import json
import re

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from playwright.sync_api import TimeoutError as BrowserTimeout
from playwright.sync_api import expect

from acclimate.core.contract.checking import slow_on_cpu
from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.methods import method_summaries
from tests.app.pages.browsing import choose, fill, in_address, opened_job, press, unfold
from tests.samples import QUICK


@pytest.fixture
def form(page, domains):
    """New job, with both data sets chosen and Advanced open."""
    page.goto("/?source={source_id}&target={target_id}".format(**domains))
    unfold(page, "Advanced")
    return page


def select(page, name, option):
    page.get_by_label(name, exact=True).click()
    page.get_by_role("option", name=re.compile(f"^{re.escape(option)}( |$)")).click()


def test_two_folders_become_a_model_that_gives_the_pages_labels(page, server, source_folder, target_folder, tmp_path):
    page.goto("/")
    expect(page.locator("#start")).to_be_disabled()
    choose(page, "source", source_folder)
    choose(page, "target", target_folder)
    expect(page.locator("#source .classes .chip")).to_have_text(["blue 14", "green 14", "red 14"])
    expect(page.locator("#target .dataset")).to_have_text("field 36 images")
    expect(page.locator("#data-check")).to_contain_text("All is well")
    unfold(page, "Advanced")
    fill(page, **QUICK)
    select(page, "Method", "utep")
    unfold(page, "UTEP's")
    select(page, "NCE", "no")
    unfold(page, "Labels that you already have")
    (tmp_path / "scoring.csv").write_text("path,label\nred/0.png,red\nblue/0.png,blue\n")
    page.locator("#advanced [type=file]").last.set_input_files(tmp_path / "scoring.csv")
    expect(page.locator("#advanced .file-preview")).to_contain_text("scoring")
    press(page, "Start")
    job = opened_job(page, server)
    assert JobConfig(**job["config"]) == JobConfig(method="utep", utep={"nce": False}, **QUICK)
    expect(page.locator(".accuracy").first).to_contain_text("On 2 answered images")

    tiles = page.locator(".tile")
    expect(tiles).to_have_count(36)
    shown = dict(tiles.evaluate_all("all => all.map(t => [t.querySelector('img').alt, t.querySelector('bdi').title])"))
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the model").click()
    model = onnxruntime.InferenceSession(download.value.path(), providers=["CPUExecutionProvider"])
    classes = json.loads(model.get_modelmeta().custom_metadata_map["classes"])
    for path, label in shown.items():
        pixels = np.asarray(Image.open(target_folder / path))[None]
        assert classes[model.run(["probabilities"], {"image": pixels})[0].argmax()] == label

    page.locator("[name=label]").select_option("green")
    expect(tiles.locator("bdi")).to_have_text([label for label in shown.values() if label == "green"])
    for name, value in (("show", "selected"), ("sort", "u"), ("descending", "True")):
        page.locator(f"[name={name}]").select_option(value)
        expect(page.locator(f"[name={name}] [selected]")).to_have_attribute("value", value)
    wanted = server.get(f"/jobs/{job['id']}/predictions", label="green", selected=True, sort="u", descending=True)
    page.reload()
    expect(tiles).to_have_count(wanted["total"])
    assert [int(tile.get_attribute("value")) for tile in tiles.all()] == [i["position"] for i in wanted["items"]] != []
    tiles.first.click()
    expect(page.locator("dialog")).to_contain_text("The rule for that: Its confidence is at least 70%")
    page.goto(f"/compare?a={job['id']}&b={job['id']}")
    expect(page.locator(".curves .role-title-text", has_text="Losses")).to_have_text(
        ["Losses: utep, your settings"] * 2
    )


def test_the_form_offers_every_method_and_names_a_wrong_setting(form):
    form.get_by_label("Method", exact=True).click()
    expect(form.get_by_role("option")).to_have_count(len(method_summaries()) + 1)
    form.keyboard.press("Escape")
    fill(form, steps="many")
    expect(form.locator("#notice")).to_contain_text("steps: Input should be a valid integer")
    fill(form, steps="", backbone="resnet18")
    select(form, "Method", "seebs")
    expect(form.locator("#notice")).to_be_hidden()
    press(form, "Start")
    expect(form.locator("#notice")).to_contain_text("reads a vision transformer's attention maps")


def test_a_papers_recipe_brings_its_own_defaults_and_a_warning(form):
    paper = JobConfig(recipe="utep-paper")
    select(form, "Recipe", "utep-paper")
    expect(form.locator("#notice")).to_have_text(slow_on_cpu(paper))
    expect(form.get_by_placeholder(f"Default: {paper.backbone}")).to_be_visible()
    expect(form.get_by_label("Depth", exact=True)).to_have_value("Default: full")
    select(form, "Depth", "frozen")
    expect(form.locator("#notice")).to_be_hidden()


def test_a_running_job_shows_its_curves_and_can_be_cancelled(form, server):
    fill(form, **QUICK | {"steps": 5_000})
    press(form, "Start")
    expect(form.locator(".curves .mark-line path").first).to_be_attached()
    press(form, "Cancel")
    expect(form.get_by_text("The job was cancelled")).to_be_visible()
    form.wait_for_timeout(1500)  # for a tick that was under way
    with pytest.raises(BrowserTimeout), form.expect_request("**/gradio_api/**", timeout=1500):
        pass
    job_id = in_address(form, "id")
    assert server.outcome(job_id)["status"] == "cancelled"
    form.get_by_role("link", name="Jobs", exact=True).click()
    expect(form.locator(f"tr:has([href*='{job_id}']) .badge")).to_have_text("Cancelled")


def test_a_failed_job_says_why(page, server, domains):
    # Its weights are not in the download cache, and the tests are offline.
    job_id = server.post("/jobs", json=domains | {"config": {"backbone": "resnet18"}})["id"]
    page.goto(f"/job?id={job_id}")
    expect(page.get_by_role("alert")).to_have_text(server.outcome(job_id)["error"]["message"])
    page.goto("/job?id=mistyped")
    expect(page.get_by_role("alert")).to_have_text("There is no such job.")
