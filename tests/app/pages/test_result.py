import shutil
import subprocess
import sys
import zipfile

import pytest
from playwright.sync_api import expect

from tests.app.pages.browsing import open_tab, press


@pytest.fixture
def result(page, finished_job):
    page.goto(f"/job?id={finished_job}")
    return page


def download(page, name):
    with page.expect_download() as started:
        page.get_by_role("link", name=name, exact=True).click()
    return started.value.path()


def test_an_image_opens_with_its_evidence(result, server, finished_job):
    image = server.get(f"/jobs/{finished_job}/predictions")["items"][1]
    result.locator(".tile").first.click()
    expect(result.locator("dialog")).to_be_visible()
    result.keyboard.press("ArrowRight")
    expect(result.locator("dialog header")).to_contain_text(image["path"])
    why = server.get(f"/jobs/{finished_job}/predictions/{image['position']}")
    expect(result.locator("dialog .chip")).to_have_text([f"{name} {vote}" for name, vote in why["votes"].items()])
    expect(result.locator("dialog td code")).to_have_text(list(image["signals"]))
    neighbours = why["source_neighbours"] + why["target_neighbours"]
    expect(result.locator("dialog figcaption")).to_have_text([other["label"] for other in neighbours])


def test_every_stored_figure_and_candidate_is_shown(result, server, finished_job):
    open_tab(result, "Plots")
    expect(result.locator("figure h2")).to_have_text([f["title"] for f in server.get(f"/jobs/{finished_job}/figures")])
    result.wait_for_function("[...document.querySelectorAll('.plot')].every(plot => plot.naturalWidth)")
    open_tab(result, "How it was made")
    candidates = server.get(f"/jobs/{finished_job}/files/report.json")["candidates"]
    expect(result.locator("td > b")).to_have_text([candidate["name"] for candidate in candidates])
    result.locator(".curves").get_by_role("radio", name="source-only").first.check()
    expect(result.locator(".curves .role-title-text")).to_contain_text(["Losses: source-only"])
    expect(result.locator(".curves .role-legend-label").locator("visible=true")).to_have_text(["classification"])


def test_try_it_and_the_snippet_give_the_same_label(result, target_folder, tmp_path):
    open_tab(result, "Use the model")
    (tmp_path / "notes.jpg").write_text("no image")
    result.get_by_label("Choose an image").set_input_files(tmp_path / "notes.jpg")
    expect(result.get_by_role("alert")).to_be_visible()
    result.get_by_label("Choose an image").set_input_files(target_folder / "green/0.png")
    expect(result.locator(".trial strong")).to_have_text("green")

    shutil.copy(download(result, "model.onnx"), tmp_path / "model.onnx")
    shutil.copy(target_folder / "green/0.png", tmp_path / "image.jpg")
    snippet = "\n".join(result.locator(".cm-line").all_text_contents())
    decision = result.locator(".trial .badge").inner_text().lower()
    assert subprocess.check_output([sys.executable, "-c", snippet], cwd=tmp_path, text=True) == f"green {decision}\n"


def test_the_sorted_target_is_downloaded_or_kept_as_a_source(result, server, finished_job):
    kept = server.get(f"/jobs/{finished_job}/predictions", min_reliability=0.3, unknown=False)["total"]
    open_tab(result, "Use the model")
    result.get_by_label("The new source's name").fill("Sorted")
    result.get_by_label("number input for Lowest reliability").fill("30")
    expect(result.get_by_text(f"At 30% or more: {kept} of 36 images")).to_be_visible()
    assert len(zipfile.ZipFile(download(result, "Download as class folders")).namelist()) == kept
    press(result, "Keep as a new source")
    expect(result.locator("#source .dataset")).to_have_text(f"Sorted {kept} images in 3 classes")
