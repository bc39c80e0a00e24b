"""The steps Adapt and Use."""

import json
import re
import shutil
import subprocess
import sys
import zipfile

from playwright.sync_api import expect

from acclimate.core.inference.model import Model
from tests.app.pages.browsing import (
    answer_grid,
    download,
    follow,
    give,
    images,
    in_address,
    opened_model,
    press,
    stored,
    truth,
    visit,
)
from tests.app.running import ACCLIMATE, environment
from tests.samples import QUICK


def test_a_jobs_link_leads_to_its_models_images_evidence_plots_and_curves(page, server, finished_job):
    route = f"/models/{server.get(f'/jobs/{finished_job}')['model_id']}"
    first, second = server.get(f"{route}/predictions")["items"][:2]
    page.goto(f"/job?id={finished_job}&image={first['position']}")
    expect(page.locator("dialog")).to_contain_text(first["path"])
    page.keyboard.press("ArrowRight")
    expect(page.locator("dialog")).to_contain_text(second["path"])
    why = server.get(f"{route}/predictions/{second['position']}")
    expect(page.locator("dialog .chip")).to_have_text([f"{name} {vote}" for name, vote in why["votes"].items()])
    expect(page.locator("dialog td code")).to_have_text(list(second["signals"]))
    neighbours = why["source_neighbours"] + why["target_neighbours"]
    expect(page.locator("dialog .samples figcaption")).to_have_text([other["label"] for other in neighbours])
    press(page, "Close")
    follow(page, "Plots")
    expect(page.locator("figure h2")).to_have_text([each["title"] for each in server.get(f"{route}/figures")])
    assert page.evaluate("[...document.querySelectorAll('.plot')].every(plot => plot.naturalWidth)")
    follow(page, "How it was made")
    candidates = server.get(f"/jobs/{finished_job}/files/report.json")["candidates"]
    expect(page.locator("td > b")).to_have_text([candidate["name"] for candidate in candidates])
    page.locator(".curves").get_by_role("radio", name="source-only").first.check()
    expect(page.locator(".curves .role-title-text")).to_contain_text(["Losses: source-only"])
    expect(page.locator(".curves .role-legend-label").locator("visible=true")).to_have_text(["classification"])
    follow(page, "Use")
    expect(page.locator(".curves")).to_be_hidden()


def test_no_percentage_is_shown_until_answers_calibrate_and_then_the_selections_are_scored(
    page, server, new_model, fog_folder
):
    model = new_model()
    assert not model["is_calibrated"]
    ranked = list(images(server, model).values())
    visit(page, model, image=ranked[47]["position"])
    expect(page.locator(".headline")).to_have_text("Accuracy not known yet")
    expect(page.locator("button.tile b")).to_have_text([f"no. {number}" for number in range(1, 49)])
    expect(page.locator("dialog .reliability")).to_contain_text("no. 48 of 150")
    assert "%" not in page.locator("dialog").inner_text() + page.locator(".tiles").last.inner_text()
    press(page, "Agree")
    expect(page.locator(".votes")).to_contain_text("You:")
    page.get_by_label("Your answer").press("ArrowRight")
    expect(page.locator("dialog")).to_contain_text(ranked[48]["path"])
    assert in_address(page, "image") == str(ranked[48]["position"]) and list(stored(server, model)) == [
        ranked[47]["path"]
    ]
    press(page, "Close")
    page.get_by_label("Show").select_option("answered")
    expect(page.locator(".tile .badge")).to_have_text(["Answered"])
    page.get_by_label("Show").select_option("review")
    expect(page.locator(".total")).to_have_text("149 images")
    follow(page, "Use")
    page.get_by_label("Choose an image").set_input_files(fog_folder / "green/0.png")
    assert "%" not in page.locator(".trial").inner_text()
    follow(page, "Sorted images")
    page.get_by_label("Keep").select_option(label="The surest half")
    link = page.get_by_role("link", name=re.compile("^Download 7[0-9] of 150"))
    assert len(zipfile.ZipFile(download(page, link.inner_text())).namelist()) == int(link.inner_text().split()[1])

    follow(page, "Adapt", "What the methods trusted", "Answer test images to measure that")
    answer_grid(page)
    follow(page, "Adapt", "What the methods trusted")
    route, trusted = f"/models/{model['id']}", images(server, model, selected=True, selected_by="utep")
    tested = [at for cell in server.get(f"{route}/scores")["confusion"] for at in cell["positions"]]
    guesses = [
        server.get(f"{route}/predictions/{each['position']}")["votes"]["utep"] == truth(path)
        for path, each in trusted.items()
        if each["position"] in tested
    ]
    row = page.locator(".selection", has_text="UTEP").get_by_role("row").nth(1)
    expect(row).to_have_text(
        re.compile(rf"Trusted{len(trusted)}\s*{sum(guesses) / len(guesses):.0%} .* on {len(guesses)} test")
    )
    expect(page.locator(".selection h2")).to_have_text(["UTEP", "SEEBS+"])


def test_a_time_for_each_image_chooses_the_network_until_it_is_taken_away(page, server, new_model):
    model = new_model("ladder")
    route, in_use = f"/models/{model['id']}", page.locator(".networks tr", has_text="in use")
    visit(page, model, step="use", tab="smaller")
    expect(in_use).to_contain_text("200 ms")
    for wish, taken in (("120", "100 ms"), ("10", "50 ms")):
        page.get_by_label("An image may take").fill(wish)
        press(page, "Set the limit")
        expect(in_use).to_contain_text(taken)
    expect(page.get_by_text("No network is that fast")).to_be_visible()
    saved = server.post(f"{route}/versions")["id"]
    press(page, "Take the limit away")
    expect(in_use).to_contain_text("200 ms")
    assert server.get(route)["milliseconds"] is None
    assert [each["milliseconds"] for each in server.get(f"/jobs/{saved}/networks") if each["is_chosen"]] == [50]
    assert server.api.patch(route, json={"milliseconds": -1}).status_code == 422


def test_try_it_the_snippet_the_sorted_images_and_a_smaller_file(page, server, new_model, fog_folder, tmp_path):
    model = new_model()
    give(
        server,
        model,
        {path: truth(path) for path in list(images(server, model, sort="path"))[::10]} | {"red/1.png": None},
    )
    visit(page, model, step="use")
    (tmp_path / "notes.jpg").write_text("no image")
    page.get_by_label("Choose an image").set_input_files(tmp_path / "notes.jpg")
    expect(page.get_by_role("alert")).to_be_visible()
    page.get_by_label("Choose an image").set_input_files(fog_folder / "green/3.png")
    said = f"{page.locator('.trial strong').inner_text()} {page.locator('.trial .badge').inner_text().lower()}\n"
    shutil.copy(download(page, "Download model.onnx"), tmp_path / "model.onnx")
    shutil.copy(fog_folder / "green/3.png", tmp_path / "image.jpg")
    snippet = page.locator("pre").text_content()
    assert subprocess.check_output([sys.executable, "-c", snippet], cwd=tmp_path, text=True) == said

    follow(page, "Speed and size")
    press(page, "Make fast")
    expect(page.get_by_text("It holds")).to_be_visible()
    assert (
        Model(shutil.copy(download(page, "Download model.fast.onnx"), tmp_path / "fast.onnx")).classes
        == model["classes"]
    )

    follow(page, "Sorted images")
    least = page.get_by_label("Lowest reliability")
    for typed, words in (("150", "from 0 to 100"), ("", "of 150 images"), ("-1", "from 0 to 100")):
        least.fill(typed)
        expect(page.locator("output")).to_contain_text(words)
    kept, unknown = (
        len(images(server, model, **each)) for each in ({"min_reliability": 0.9, "unknown": False}, {"unknown": True})
    )
    least.fill("90")
    assert len(zipfile.ZipFile(download(page, f"Download {kept} of 150")).namelist()) == kept
    page.get_by_label("Add a folder for").check()
    assert len(zipfile.ZipFile(download(page, f"Download {kept + unknown} of 150")).namelist()) == kept + unknown > kept
    page.get_by_label("The new source's name").fill("Sorted")
    press(page, "Keep as a new source")
    expect(page.locator("#source .dataset")).to_have_text(f"Sorted {kept} images in 3 classes")


def test_a_result_from_the_command_line_is_imported_renamed_and_deleted(
    page, server, source_folder, target_folder, tmp_path
):
    def run(*arguments):
        return subprocess.check_output([ACCLIMATE, *arguments], env=environment(server.home), text=True)

    (tmp_path / "job.json").write_text(json.dumps(QUICK))
    run("adapt", source_folder, target_folder, "--out", tmp_path / "out", "--config", tmp_path / "job.json")
    page.goto(run("import", tmp_path / "out").split("open ")[1].split()[0])
    model, _ = opened_model(page, server)
    expect(page.locator("button.tile")).to_have_count(36)
    page.once("dialog", lambda dialog: dialog.accept("<b>Renamed"))
    press(page, "More")
    press(page, "Rename")
    expect(page.locator("h1")).to_have_text("<b>Renamed")
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "More")
    press(page, "Delete")
    expect(page.locator("h1")).to_have_text("Models")
    assert server.api.get(f"/models/{model['id']}").status_code == 404
