"""The step Check, and comparing."""

import csv
import re

from playwright.sync_api import expect

from acclimate.tasks.store.records import ModelRow
from acclimate.tasks.store.workspace import Workspace
from tests.app.pages.browsing import (
    answer_grid,
    answer_truly,
    asked,
    download,
    follow,
    give,
    images,
    keys,
    press,
    settle,
    stored,
    tab_to,
    truth,
    visit,
)

COUNTER = """window.presses = 0
for (const type of ['keydown', 'pointerdown']) addEventListener(type, () => window.presses++, true)"""
IN_VIEW = """() => [...document.querySelectorAll('.grid .tile')].map(tile => tile.getBoundingClientRect())
    .every(box => box.top >= 0 && box.bottom <= document.querySelector('.confirming').getBoundingClientRect().top)"""


def tries(server, model):
    with Workspace(server.home).transaction() as session:
        return len(session.get_one(ModelRow, model["id"]).tries)


def shown_paths(page):
    return page.locator(".tile img").evaluate_all("all => all.map(image => image.alt)")


def test_150_images_take_at_most_40_presses_and_each_figure_lists_its_images(page, server, new_model):
    model = new_model("large")
    before = images(server, model)
    visit(page, model)
    page.evaluate(COUNTER)
    follow(page, "Check", "Measure the accuracy")
    paths = []
    while len(paths) < 150:
        assert page.evaluate(IN_VIEW)  # so no scrolling goes uncounted
        paths += answer_grid(page)
    left = set(shown_paths(page))
    keys(page, "Escape")
    wrong, presses = [path for path in paths if before[path]["label"] != truth(path)], page.evaluate("presses")
    print(f"{presses} presses for {len(wrong)} wrong labels")
    assert stored(server, model) == {path: truth(path) for path in paths} and len(paths) == 150
    assert len(wrong) >= 8 and presses <= 40

    expect(page.locator(".headline")).to_contain_text(f"{1 - len(wrong) / 150:.0%} right measured on 150 test images")
    page.locator(".scores tr", has_text="red").get_by_role("link").last.click()
    settle(page)
    reds = {path for path in paths if before[path]["label"] == "red"}
    expect(page.locator("h2")).to_have_text(f"The {len(reds)} test images behind this figure")
    assert set(shown_paths(page)) <= reds
    follow(page, "Back", "See those images")
    assert set(shown_paths(page)[: len(wrong)]) == set(wrong)
    page.go_back()
    page.get_by_text("What is taken for what").click()
    count = int((cell := page.locator(".matrix .poor").first).inner_text())
    cell.click()
    expect(page.locator(".tile")).to_have_count(count)
    assert tries(server, model) == 0
    theirs = server.post(f"/models/{model['id']}/batches", json={"purpose": "measure", "size": 25})["images"]
    assert {each["image"]["path"] for each in theirs} == left  # stopping gave them back


def test_a_goal_is_proved_by_keyboard_and_the_downloads_keep_it(page, server, new_model):
    model = new_model("large")
    visit(page, model, step="teach")
    answer_truly(page, 12)
    tab_to(page, "Check")
    forecast = page.locator("output").first
    keys(page, "Control+a", *"0.1")
    expect(forecast).to_contain_text("too few test images")
    keys(page, "Control+a", *"20")
    expect(forecast).to_contain_text("It will likely take about")
    assert tries(server, model) == 0
    page.keyboard.press("Enter")
    expect(page.locator(".testing")).to_contain_text("Proving it will likely take")
    tab_to(page, "One at a time")
    [path] = answer_truly(page, 1)
    keys(page, "Backspace")
    assert asked(page) == path
    tab_to(page, "As a grid")
    while page.locator(".grid").count():
        needed = server.get(f"/models/{model['id']}")["check"]["more_answers"]
        assert len(answer_grid(page)) == min(25, max(8, needed))
    expect(page.locator(".outcome")).to_contain_text("Goal proved")
    rule = server.get(f"/models/{model['id']}")["rule"]
    expect(page.locator(".figures strong")).to_have_text([f"{rule['accepted']:.0%}", f"{1 - rule['accepted']:.0%}"])
    follow(page, "Teach")
    expect(page.locator(".question")).to_contain_text(re.compile(r"Undo \d+ test answers.*needs a new check", re.S))
    follow(page, "Check")
    tab_to(page, "Download the model")
    proved = download(page, "Download predictions.csv").read_text("utf-8-sig")
    accepted = {row["path"] for row in csv.DictReader(proved.splitlines()) if row["accept"].lower() == "true"}
    assert accepted == set(images(server, model, accept=True)) and len(accepted) > 300

    follow(page, "Check", re.compile("^See the .* behind this"))
    expect(page.locator("h2")).to_have_text(f"The {rule['answers']} test images behind this figure")
    surest, *_ = images(server, model, answered=False, descending=True)
    give(server, model, {surest: None})
    follow(page, "Use")
    expect(page.get_by_text("The model has changed since")).to_be_visible()
    assert download(page, "Download predictions.csv").read_text("utf-8-sig") == proved
    follow(page, "Versions", "Answers contradict 1 label that it accepts")
    assert shown_paths(page) == [surest]
    assert tries(server, model) == 1


def test_a_goal_for_one_class_shows_its_false_alarms_and_a_grid_is_not_confirmed_unseen(page, server, new_model):
    model = new_model("large")
    visit(page, model, step="check")
    page.get_by_label("The class to find").select_option("red")
    page.get_by_label("At least").fill("80")
    page.keyboard.press("Enter")
    page.locator(".grid").wait_for()
    settle(page)
    page.evaluate(
        "for (const _ of 'ab') document.body.dispatchEvent(new KeyboardEvent('keydown', {key: 'Enter', bubbles: true}))"
    )
    settle(page)
    first = set(stored(server, model))
    keys(page, "Backspace")
    assert len(first) == 25 and set(shown_paths(page)) == first and not stored(server, model)
    while page.locator(".grid").count():
        answer_grid(page)
    alarms = server.get(f"/models/{model['id']}")["rule"]["false_alarms"]
    expect(page.locator(".figures")).to_contain_text(
        f"{alarms['value']:.0%} false alarms {alarms['low']:.0%} to {alarms['high']:.0%}"
    )


def test_comparing_cannot_tell_until_answers_name_the_better_version(page, server, new_model):
    model = new_model("large")
    for _ in range(2):  # these teach it that green is blue
        batch = server.post(f"/models/{model['id']}/batches", json={"size": 60})
        lies = {
            each["image"]["sha256"]: truth(each["image"]["path"]).replace("green", "blue") for each in batch["images"]
        }
        server.post(f"/batches/{batch['id']}/answers", json={"labels": lies})
    visit(page, model, step="use", tab="versions")
    press(page, "Save the model as it is now")
    for number in (2, 1):
        page.get_by_role("checkbox", name=f"Version {number}").check()
    press(page, "Compare these two")
    expect(page.locator(".contrast")).to_have_text("Cannot tell which is the better one")
    expect(page.locator(".accuracy")).to_have_count(0)
    follow(page, "Label test images on which they differ")
    while "Cannot tell" in page.locator(".contrast").inner_text():
        answer_truly(page, 1)
    expect(page.locator(".contrast")).to_have_text("B is the better one")

    other = new_model("large")
    page.goto("/")
    for each in (model, other):
        page.locator(f"[name='{each['id']}']").check()
    press(page, "Compare these two")
    expect(page.locator("a.title")).to_have_text([f"{model['name']}, version 3", f"{other['name']}, version 1"])
    assert model["name"] != other["name"]


def test_a_goal_that_is_proved_before_the_accuracy_is_measured_gives_the_headline(page, server, new_model):
    model = new_model("large")
    route, known = f"/models/{model['id']}", images(server, model)
    dealt = server.post(f"{route}/batches", json={"purpose": "measure", "size": 100})["images"]
    tests = [known[each["image"]["path"]] for each in dealt]
    tests.remove(min(tests[:10], key=lambda each: each["confidence"]))
    server.post(f"{route}/answers", json={"labels": {each["sha256"]: truth(each["path"]) for each in tests}})
    server.post(f"{route}/check", json={"error": 0.2})
    model = server.get(route)
    assert (model["rule"]["state"], model["measurement"]) == ("proved", None)
    visit(page, model, step="check")
    expect(page.locator(".headline")).to_contain_text(f"Accepts {model['rule']['accepted']:.0%} of the images")
