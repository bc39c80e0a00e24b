import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from playwright.sync_api import TimeoutError as BrowserTimeout
from playwright.sync_api import expect

from acclimate.core.contract.checking import slow_on_cpu
from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.methods import method_summaries
from tests.app.pages.browsing import (
    answer_truly,
    attach,
    choose,
    download,
    fill,
    follow,
    images,
    in_address,
    opened_model,
    press,
    stored,
    table,
    unfold,
    visit,
)
from tests.samples import QUICK


@pytest.fixture
def form(page, domains):
    """New model, with both data sets chosen and Advanced open."""
    page.goto("/new?source={source_id}&target={target_id}".format(**domains))
    unfold(page, "Advanced")
    return page


def select(page, name, option):
    page.get_by_label(name, exact=True).click()
    page.get_by_role("option", name=re.compile(f"^{re.escape(option)}( |$)")).click()


def test_two_folders_become_a_model_that_gives_the_pages_labels(page, server, source_folder, target_folder, tmp_path):
    page.goto("/new")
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
    page.get_by_text("Labels or a model that you already have").click()
    scoring = {f"{name}/{number}.png": name for name in ("red", "blue") for number in range(2)}
    attach(page, "Labels that only measure", table(tmp_path / "scoring.csv", scoring))
    page.get_by_role("textbox", name=re.compile("^Name")).fill("Kept")
    page.wait_for_url(re.compile("Kept"))
    page.reload()
    expect(page.get_by_role("radio", name="Quick")).to_be_checked()
    expect(page.locator("#known .table-rows")).to_contain_text("red/0.png")
    press(page, "Start")
    model, job = opened_model(page, server)
    assert JobConfig(**job["config"]) == JobConfig(method="utep", utep={"nce": False}, **QUICK)
    assert (model["name"], stored(server, model)) == ("Kept", scoring)

    tiles = page.locator("button.tile")
    expect(tiles).to_have_count(36)
    shown = dict(tiles.evaluate_all("all => all.map(t => [t.querySelector('img').alt, t.querySelector('bdi').title])"))
    page.locator("[name=label]").select_option("green")
    expect(tiles.locator("bdi")).to_have_text([label for label in shown.values() if label == "green"])
    for name, value in (("show", "selected"), ("sort", "u"), ("descending", "True")):
        page.locator(f"[name={name}]").select_option(value)
        expect(page.locator(f"[name={name}] [selected]")).to_have_attribute("value", value)
    wanted = server.get(f"/models/{model['id']}/predictions", label="green", selected=True, sort="u", descending=True)
    expect(tiles).to_have_count(wanted["total"])
    assert [int(tile.get_attribute("value")) for tile in tiles.all()] == [i["position"] for i in wanted["items"]] != []
    tiles.first.click()
    expect(page.locator("dialog")).to_contain_text("The rule for that: Its confidence is at least 70%")
    press(page, "Close")
    follow(page, "Use")
    exported = onnxruntime.InferenceSession(download(page, "Download model.onnx"), providers=["CPUExecutionProvider"])
    classes = json.loads(exported.get_modelmeta().custom_metadata_map["classes"])
    for path in shown.keys() - scoring.keys():
        pixels = np.asarray(Image.open(target_folder / path))[None]
        assert classes[exported.run(["probabilities"], {"image": pixels})[0].argmax()] == shown[path]
    page.goto(f"/compare?a={job['id']}&b={job['id']}&plots=true")
    titles = page.locator(".curves .role-title-text", has_text="Losses")
    expect(titles).to_have_text(["Losses: utep, your settings"] * 2)


def test_a_model_starts_from_names_and_the_present_model_and_shows_where_it_looks(
    page, server, new_model, target_folder, tmp_path
):
    visit(page, new_model(), step="use")
    present = shutil.copy(download(page, "Download model.onnx"), tmp_path / "present.onnx")
    guesses = shutil.copy(download(page, "Download predictions.csv"), tmp_path / "guesses.csv")
    page.goto("/new")
    page.get_by_text("I have no labelled images").click()
    page.get_by_label("The names of the classes").fill("red\ngreen\n\nblue\n")
    press(page, "Start from these names")
    expect(page.locator("#source")).to_contain_text("with no images")
    page.get_by_text("Labels or a model that you already have").click()
    attach(page, "Labels that teach", guesses)
    expect(page.locator("#known .notice")).to_contain_text("the model's own guesses")
    press(page, "Remove")
    expect(page.locator("#known details")).not_to_have_attribute("open", "")
    attach(page, "The model that you use now", present)
    page.get_by_label("Use it").select_option("yes")
    choose(page, "target", target_folder)
    unfold(page, "Advanced")
    fill(page, **QUICK)
    press(page, "Start")
    model, _ = opened_model(page, server)
    assert (model["classes"], model["estimated_accuracy"]) == (["red", "green", "blue"], None)
    assert sum(path.startswith(each["label"]) for path, each in images(server, model).items()) >= 30
    expect(page.locator(".headline")).to_contain_text("Accuracy not known yet")
    for tab in ("What the methods trusted", "Plots", "How it was made", "Images"):
        follow(page, tab)
        expect(page.locator(".failure")).to_have_count(0)

    page.locator(".tile").first.click()
    press(page, "Show where it sees")
    expect(page.locator("dialog .portrait img")).to_have_attribute("src", re.compile("^blob:"))
    page.wait_for_function("document.querySelector('dialog .portrait img').naturalWidth > 200")
    visit(page, model, step="use")
    page.get_by_label("Choose an image").set_input_files(target_folder / "red" / "0.png")
    press(page, "Show where it sees")
    page.wait_for_function("document.querySelector('.trial img').naturalWidth > 200")


def test_the_form_offers_every_method_names_a_wrong_setting_and_follows_a_papers_recipe(form):
    form.get_by_label("Method", exact=True).click()
    expect(form.get_by_role("option")).to_have_count(len(method_summaries()) + 1)
    form.keyboard.press("Escape")
    fill(form, steps="many")
    expect(form.locator("#notice")).to_contain_text("steps: Input should be a valid integer")
    fill(form, steps="", backbone="resnet18")
    select(form, "Method", "seebs")
    expect(form.locator("#notice")).to_be_hidden()
    press(form, "Start")
    expect(form.locator("#refused")).to_contain_text("reads a vision transformer's attention maps")

    fill(form, "standard", backbone="")
    select(form, "Method", "utep")
    expect(form.locator("#refused")).to_be_hidden()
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
    model = server.get(f"/models/{in_address(form, 'id')}")
    assert server.outcome(model["job_id"])["status"] == "cancelled"
    form.get_by_role("link", name="Models", exact=True).click()
    expect(form.get_by_role("article", name=model["name"], exact=True)).to_contain_text("Cancelled")
    expect(form.get_by_role("article", name=model["name"], exact=True)).to_contain_text("Run the job again")


def test_a_failed_job_says_why(page, server, domains):
    # Its weights are not in the download cache, and the tests are offline.
    job_id = server.post("/jobs", json=domains | {"config": {"backbone": "resnet18"}})["id"]
    page.goto(f"/job?id={job_id}")
    expect(page.get_by_role("alert")).to_have_text(server.outcome(job_id)["error"]["message"])
    page.goto("/job?id=mistyped")
    expect(page.get_by_role("alert")).to_have_text("There is no such model.")


def test_a_model_is_taught_during_its_job_and_keeps_those_answers(page, server, archives, fog_folder):
    """A backbone that trains makes the job long enough for a first look. Its many steps keep it from ending."""
    ids = server.add_domains(archives | {"target": Path(shutil.make_archive(fog_folder, "zip", fog_folder))})
    job = server.post("/jobs", json=ids | {"config": QUICK | {"depth": "top", "steps": 10_000_000}})
    route = f"/models/{job['model_id']}"
    try:
        page.goto(f"/model?id={job['model_id']}")
        expect(page.locator(".first-look")).to_contain_text("a first look at 128 of your images")
        expect(page.get_by_label("Use", exact=True)).to_have_attribute("aria-disabled", "true")
        follow(page, "Go to Teach")
        paths = answer_truly(page, 3)
        assert server.get(f"/jobs/{job['id']}")["status"] == "running"
        for refused in (
            server.api.get(f"{route}/files/model.onnx"),
            server.api.post(f"{route}/check", json={"error": 0.1}),
        ):
            assert (refused.status_code, refused.json()["code"]) == (409, "no_result")
    finally:
        server.post(f"/jobs/{job['id']}/cancel")
    assert list(stored(server, {"id": job["model_id"]})) == paths
    follow(page, "Show its outcome")
    expect(page.locator(".first-look")).to_contain_text("The job has stopped")
