import shutil
import zipfile

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from tests.app.pages.browsing import choose, follow, in_address, keys, opened_model, press
from tests.samples import QUICK
from tests.tasks.waiting import until

MARKUP = '<img src=x onerror="window.hacked=1" class=hacked>'
NAMES = sorted([MARKUP, "=SUM(1+1)", 'it\'s "quoted" &amp; **bold**', "${window.hacked=1}{{value}}", "猫 007"])


def write_classes(folder, names, per_class):
    random = np.random.default_rng(0)
    for name in names:
        (folder / name).mkdir(parents=True)
        for number in range(per_class):
            image = Image.fromarray(random.integers(0, 256, (8, 8, 3), dtype=np.uint8))
            image.save(folder / name / f"{name} {number}.png")
    return folder


def drop(page, kind, path):
    box = page.locator(f"#{kind} .picker").bounding_box()
    drag = {
        "x": box["x"] + 20,
        "y": box["y"] + 20,
        "data": {"items": [], "files": [str(path)], "dragOperationsMask": 1},
    }
    mouse = page.context.new_cdp_session(page)
    for step in ("dragEnter", "dragOver", "drop"):
        mouse.send("Input.dispatchDragEvent", drag | {"type": step})


def is_text_only(page):
    return page.evaluate("!window.hacked && !document.querySelector('.hacked')")


def test_3000_files_with_markup_in_their_names_stay_text(page, server, tmp_path):
    source = write_classes(tmp_path / MARKUP, NAMES, 600)
    target = write_classes(tmp_path / "target" / MARKUP, NAMES, 11)
    (target / f"{MARKUP}.jpg").write_text("no image")
    page.goto("/new")
    choose(page, "source", source)
    choose(page, "target", target)
    expect(page.locator("#source .dataset")).to_have_text(f"{MARKUP} 3,000 images in 5 classes")
    expect(page.locator("#source .classes .chip")).to_have_text([f"{name} 600" for name in NAMES])
    expect(page.locator("#data-check")).to_contain_text(f"{MARKUP}.jpg")
    expect(page.locator("#data-check")).to_contain_text(f"Target: {MARKUP}/{MARKUP} 0.png")
    page.locator("#source .classes .chip", has_text=MARKUP).click()
    expect(page.locator("#source figcaption")).to_have_text([MARKUP] * 6)
    assert is_text_only(page)

    ids = {f"{kind}_id": in_address(page, kind) for kind in ("source", "target")}
    job_id = server.post("/jobs", json=ids | {"config": QUICK | {"method": "source-only"}})["id"]
    page.goto(f"/job?id={job_id}")
    model, _ = opened_model(page, server)
    expect(page.locator("h1")).to_have_text(f"{MARKUP} → {MARKUP}")
    press(page, "Next")
    last = server.get(f"/jobs/{job_id}/predictions", offset=48)["items"]
    expect(page.locator("button.tile bdi")).to_have_text([image["label"] for image in last])
    page.locator("button.tile").first.click()
    expect(page.locator("dialog")).to_contain_text(last[0]["path"])
    press(page, "Close")
    follow(page, "How it was made")
    expect(page.locator(".listing")).to_contain_text(f"{MARKUP}.jpg")
    follow(page, "Teach")
    expect(page.locator(".choices bdi")).to_have_text(NAMES)
    keys(page, str(NAMES.index(MARKUP) + 1))
    expect(page.locator(".latest")).to_have_text(f"Last: {MARKUP}")
    for names in (["Answers"], ["Classes"], ["Use", "Sorted images"], ["Check"], ["Measure the accuracy"]):
        follow(page, *names)
        assert is_text_only(page) and not page.locator(".failure").count()
    keys(page, "a", str(NAMES.index(MARKUP) + 1), "Enter")
    assert is_text_only(page)
    page.goto("/")
    expect(page.locator(f"a.title[href*='{model['id']}']")).to_have_text(f"{MARKUP} → {MARKUP}")
    assert is_text_only(page)


def test_an_interrupted_upload_sends_only_the_rest(page, tmp_path):
    folder = write_classes(tmp_path / "many", ["a", "b"], 250)
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (1800, 1800, 3), dtype=np.uint8)).save(folder / "big.bmp")
    batches = []

    def stall_the_second(route):
        if route.request.method == "POST":
            batches.append(route)
            if len(batches) == 2:
                return
        route.continue_()

    page.route("**/uploads/*/files", stall_the_second)
    page.goto("/new")
    choose(page, "target", folder)
    expect(page.locator("#target").get_by_text("Uploading: ")).to_be_visible()
    until(lambda: page.wait_for_timeout(100) or len(batches) == 2)
    batches[1].abort()
    expect(page.get_by_role("button", name="Resume the upload")).to_be_visible()
    page.reload()
    expect(page.locator("#target")).to_contain_text("Arrived so far: 20")
    choose(page, "target", folder)
    expect(page.locator("#target .dataset")).to_have_text("many 501 images")
    assert len(batches) == 2 + 2  # all 500 small files would take three


def test_a_dropped_folder_is_read_and_its_reading_can_be_corrected(page, tmp_path):
    for animal in ("cat", "dog"):
        write_classes(tmp_path / "pets" / animal, ["day", "dusk", "night"], 40)
    page.goto("/new")
    drop(page, "source", tmp_path / "pets")
    classes = page.locator("#source .classes .chip")
    expect(classes).to_have_text(["cat 120", "dog 120"])
    expect(page.locator("#data-check")).to_contain_text("120 images under more than one label")
    page.get_by_text("Are these the wrong classes?").click()
    page.get_by_role("button", name="The folders at level 2").click()
    expect(classes).to_have_text(["day 80", "dusk 80", "night 80"])
    expect(page.locator("#data-check")).not_to_contain_text("more than one label")


def test_an_old_zip_reads_once_it_has_its_encoding_and_a_table(page, tmp_path, source_folder):
    archive = tmp_path / "old.zip"
    with zipfile.ZipFile(archive, "w") as members:
        for name in ("blue", "red"):
            members.write(source_folder / name / "0.png", f"@@{name}.png")
    archive.write_bytes(archive.read_bytes().replace(b"@@blue", "猫blue".encode("cp932")))
    (tmp_path / "labels.csv").write_text("path,label\n猫blue.png,007\n@@red.png,NA\n", encoding="utf-8")
    page.goto("/new")
    choose(page, "source", archive)
    page.get_by_label("Encoding").fill("cp932")
    press(page, "Read it again")
    expect(page.get_by_role("alert")).to_contain_text("A source needs at least two classes")
    page.get_by_label("Use a table of labels").set_input_files(tmp_path / "labels.csv")
    expect(page.locator("#source .classes .chip")).to_have_text(["007 1", "NA 1"])


def test_another_folder_takes_the_place_of_half_an_upload(page, tmp_path, target_folder):
    sent = []

    def break_the_second(route):
        sent.extend([route] * (route.request.method == "POST"))
        route.abort() if route.request.method == "POST" and len(sent) == 2 else route.continue_()

    page.route("**/uploads/*/files", break_the_second)
    page.goto("/new")
    choose(page, "target", write_classes(tmp_path / "many", ["a", "b"], 110))
    expect(page.locator("#target")).to_contain_text("Arrived so far: 200 of 220 files")
    expect(page.get_by_role("button", name="That is all")).to_have_count(0)
    choose(page, "target", target_folder)
    expect(page.locator("#target .dataset")).to_have_text("field 36 images")


def test_a_mended_folder_is_read_afresh(page, tmp_path, target_folder):
    folder = shutil.copytree(target_folder, tmp_path / "field")
    for file in folder.glob("red/*"):
        file.write_bytes(bytes(file.stat().st_size))
    page.goto("/new")
    choose(page, "target", folder)
    expect(page.locator("#target").get_by_role("alert")).to_contain_text("12 of 36 files cannot be read")
    choose(page, "target", shutil.copytree(target_folder, folder, dirs_exist_ok=True))
    expect(page.locator("#target .dataset")).to_have_text("field 36 images")


def test_the_user_picks_one_of_two_plausible_columns(page, tmp_path):
    folder = write_classes(tmp_path / "leaves", ["all"], 12)
    rows = [f"all {n},{('oak', 'ash')[n % 2]},{('rust', 'blight', 'sound')[n % 3]}" for n in range(12)]
    (table := folder / "survey.csv").write_text("\n".join(["photo,tree,state", *rows]))
    classes = page.locator("#source .classes .chip")
    page.goto("/new")
    choose(page, "source", folder)
    page.get_by_role("button", name="The column 'state'").click()
    expect(classes).to_have_text(["blight 4", "rust 4", "sound 4"])
    expect(page.locator("#data-check")).to_contain_text("Labels from 'survey.csv', column 'state'")
    expect(page.locator("#data-check .class-cards figure")).to_have_count(3)

    page.get_by_text("Are these the wrong classes?").click()
    page.get_by_label("Use a table of labels").set_input_files(table)
    expect(page.get_by_role("alert")).to_contain_text("any of the columns 'tree', 'state'")
    page.get_by_label("Column of classes").fill("2")
    press(page, "Read it again")
    expect(classes).to_have_text(["ash 6", "oak 6"])


def test_a_card_takes_a_table_first_and_more_images_or_another_table_later(page, tmp_path):
    folder = write_classes(tmp_path / "leaves", ["all"], 12)
    rows = [f"all {n},{('oak', 'ash', 'NA')[n % 3]},{('rust', 'sound')[n % 2]}" for n in range(18)]
    (table := tmp_path / "survey.csv").write_text("\n".join(["photo,label,state", *rows]))
    classes = page.locator("#source .classes .chip")
    page.goto("/new")
    choose(page, "source", table)
    expect(page.locator("#source")).to_contain_text("Now add the images")
    drop(page, "source", folder)
    expect(classes).to_have_text(["ash 4", "oak 4"])
    expect(page.locator("#source .dataset bdi")).to_have_text("leaves")
    expect(page.locator("#source .table-rows figure").first).to_have_text("Line 2: all 0oak")
    page.get_by_text("Are these the wrong classes?").click()
    press(page, "Take the names exactly as they are written")
    expect(classes).to_have_text(["NA 4", "ash 4", "oak 4"])
    page.get_by_label("Column of classes").select_option("state")
    press(page, "Read it again")
    expect(classes).to_have_text(["rust 6", "sound 6"])

    (more := tmp_path / "more").mkdir()
    for number in range(12, 18):
        Image.new("RGB", (8, 8), (number, 0, 0)).save(more / f"all {number}.png")
    drop(page, "source", more)
    expect(classes).to_have_text(["rust 9", "sound 9"])
    (table := tmp_path / "other.csv").write_text("photo,label\nall 0,elm\nall 17,yew\n")
    drop(page, "source", table)
    expect(classes).to_have_text(["elm 1", "yew 1"])


def test_several_uploads_make_one_data_set(page, tmp_path, source_folder):
    page.goto("/new")
    page.locator("#source").get_by_label("I have more to add").check()
    choose(page, "source", source_folder / "blue")
    expect(page.locator("#source")).to_contain_text("Arrived so far: 14 files")
    choose(page, "source", shutil.copytree(source_folder / "red", tmp_path / "pink"))
    expect(page.locator("#source .classes .chip")).to_have_text(["blue 14", "pink 14"])
