"""The step Teach, as a new user would try it."""

import csv
import re

from playwright.sync_api import expect

from acclimate.app.pages.model.teach import shortcuts
from acclimate.app.pages.templating import chance
from acclimate.core.data.images.decode import decode
from acclimate.core.inference.model import Model
from tests.app.pages.browsing import (
    answer_truly,
    asked,
    attach,
    download,
    follow,
    give,
    images,
    key_of,
    keys,
    press,
    settle,
    stored,
    tab_to,
    table,
    truth,
    visit,
)
from tests.app.pages.conftest import PATIENCE
from tests.app.running import Server
from tests.services import kill_tree

TILES = "all => all.map(t => [t.firstChild.alt, [t.querySelector('bdi').title, t.querySelector('b').innerText]])"


def test_twenty_answers_by_keyboard_give_files_with_the_pages_labels_and_figures(
    page, server, new_model, fog_folder, tmp_path
):
    model = new_model()
    visit(page, model)
    tab_to(page, "Go to Teach")
    keys(page, " ")
    expect(page.locator(".zoomed img")).to_have_attribute("src", re.compile("size=huge"))
    first = asked(page)
    keys(page, "ArrowRight", " ")
    assert asked(page) == first  # in a zoomed image, the arrow only moves the view
    keys(page, "ArrowRight")
    paths = answer_truly(page, 20)
    keys(page, "Backspace")
    assert asked(page) == paths[-1] and first not in paths
    answer_truly(page, 1)
    assert stored(server, model) == {path: truth(path) for path in paths}
    right = server.get(f"/models/{model['id']}")["progress"]["right"]
    expect(page.locator(".progress")).to_contain_text(f"20 answers. It had {right} of the last 10 right")

    follow(page, "Adapt")
    page.get_by_label("Show").select_option("unanswered")
    shown = {}
    for number in (1, 2, 3):
        expect(page.locator(".total")).to_have_text("130 images")
        expect(page.locator("[name=page]")).to_have_attribute("value", str(number))
        shown |= dict(page.locator("button.tile").evaluate_all(TILES))
        if number < 3:
            press(page, "Next")
    follow(page, "Use")
    (tmp_path / "model.onnx").write_bytes(download(page, "Download model.onnx").read_bytes())
    exported = Model(tmp_path / "model.onnx")
    outputs = exported.classify([decode(fog_folder / path, exported.decoding) for path in shown])
    assert len(shown) == 130
    assert [exported.classes[at] for at in outputs["probabilities"].argmax(1)] == [label for label, _ in shown.values()]
    rows = csv.DictReader(download(page, "Download predictions.csv").read_text("utf-8-sig").splitlines())
    assert {r["path"]: [r["label"], chance(float(r["reliability"]))] for r in rows if r["path"] in shown} == shown
    path, (label, figure) = next(iter(shown.items()))
    page.get_by_label("Choose an image").set_input_files(fog_folder / path)
    expect(page.locator(".trial :is(strong, .chance)")).to_have_text([label, figure])
    assert len(server.get(f"/models/{model['id']}")["versions"]) == 2


def test_quick_typing_loses_and_doubles_no_key(page, server, new_model):
    model = new_model()
    visit(page, model, step="teach")
    keys(page, *"1123", "Backspace", *"20")
    assert list(stored(server, model).values()) == ["blue", "blue", "green", "green", None]
    page.keyboard.down("3")
    page.keyboard.down("3")  # held down
    page.keyboard.up("3")
    settle(page)
    page.locator(".choices [value=blue]").dblclick()
    page.keyboard.type("2+pink\n1", delay=25)
    settle(page)
    assert list(stored(server, model).values())[-5:] == ["red", "blue", "green", "pink", "blue"]
    waiting = asked(page)
    page.reload()
    assert asked(page) == waiting


def test_classes_are_added_by_keyboard_named_renamed_and_merged(page, server, new_model):
    model = new_model("large")
    visit(page, model, step="teach")
    first = asked(page)
    page.keyboard.type("+<b>rust\n")
    settle(page)
    expect(page.locator(".choices button", has_text="<b>rust").locator("img")).to_have_attribute(
        "src", re.compile(images(server, model)[first]["sha256"])
    )
    second = asked(page)
    keys(page, "4")
    assert stored(server, model) == {first: "<b>rust", second: "<b>rust"}

    give(server, model, {f"green/{number}.png": None for number in range(6)})
    follow(page, "Label images", "Name them as a new class")
    alike = page.locator(".tile img").evaluate_all("all => all.map(image => image.alt)")
    page.keyboard.type("scale\n")
    expect(page.locator(".choices bdi")).to_have_text(["blue", "green", "red", "<b>rust", "scale"])
    assert len(alike) >= 3 and {stored(server, model)[path] for path in alike} == {"scale"}

    follow(page, "Classes")
    page.once("dialog", lambda dialog: dialog.accept("flaking"))
    page.get_by_role("row", name="scale").get_by_role("button").click()
    page.locator("[name=name]:is(select)").select_option("flaking")
    page.locator("[name=into]").select_option("<b>rust")
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Merge")
    expect(page.locator("td b")).to_have_text(["blue", "green", "red", "<b>rust"])
    assert {stored(server, model)[path] for path in alike} == {"<b>rust"}

    server.post(f"/jobs/{model['versions'][0]['id']}/learn", json={"new_classes": [*"abcdef", "bobcat", "cattle"]})
    follow(page, "Label images")
    path = asked(page)
    page.keyboard.type("Cat\n")
    settle(page)
    assert stored(server, model)[path] == "cattle"


def test_a_digit_never_means_a_class_of_another_number():
    assert shortcuts(["0", "1", "10", "7", "cat"]) == {None: "-", "0": "0", "7": "7"}
    assert shortcuts(["cat", "dog"]) == {None: "0", "cat": "1", "dog": "2"}


def test_an_answer_is_found_changed_agreed_with_and_taken_back(page, server, new_model):
    model = new_model("large")
    surest = list(images(server, model, descending=True))[:30]
    give(
        server,
        model,
        {path: truth(path) for path in surest} | {surest[0]: ({"red", "blue"} - {truth(surest[0])}).pop()},
    )
    visit(page, model, step="teach")
    mine = answer_truly(page, 2)
    keys(page, "=")
    for box in page.get_by_role("checkbox").all()[:3]:
        box.check()
    box.uncheck()
    ticked = page.get_by_role("checkbox", checked=True).count()
    press(page, "Confirm the ticked images")
    expect(page.locator(".progress")).to_contain_text(f"{32 + ticked} answers")
    page.get_by_role("button", name=f"Undo {ticked} answers").click()
    expect(page.locator(".progress")).to_contain_text("32 answers")

    follow(page, "Look again")
    page.get_by_alt_text(surest[0], exact=True).click()
    theirs, votes = stored(server, model)[surest[0]], page.locator(".votes p.row > span")
    expect(votes).to_have_text([f"Guest coll: {theirs}"])
    for key in ("ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight"):
        page.get_by_label("Your answer").press(key)
    press(page, "Agree")
    expect(votes).to_have_text([f"Guest coll: {theirs}", f"You: {theirs}"])
    page.get_by_label("Your answer").select_option(label="None of these")
    press(page, "Change my answer")
    expect(votes.last).to_have_text("You: none of these")
    press(page, "Close")
    page.get_by_label("Show").select_option("disputed")
    expect(page.locator(".tile")).to_have_text([re.compile(f"Guest coll: {theirs}You: none")])
    page.get_by_label("Show").select_option(label="My answers")
    expect(page.locator(".tile")).to_have_count(3)
    page.get_by_label("Find by file name").fill(mine[0])
    page.keyboard.press("Enter")
    expect(page.locator(".tile")).to_have_count(1)
    page.locator(".tile").click()
    press(page, "Take back")
    expect(page.locator(".tile")).to_have_count(0)
    assert set(stored(server, model)) == {*surest, mine[1]}


def test_a_table_is_shown_as_read_held_if_it_contradicts_and_taken_back(page, server, new_model, tmp_path):
    model = new_model()
    visit(page, model, step="teach", tab="tables")
    attach(
        page,
        "A table of answers",
        table(tmp_path / "two.csv", {"red/0.png": "red,blue", "red/1.png": "red,green"}, "path,ann,bob"),
    )
    press(page, "The column ann")
    expect(page.locator(".table-rows b")).to_have_text(["red", "red"])
    assert not stored(server, model)
    press(page, "Teach with it")
    attach(page, "A table of answers", table(tmp_path / "wrong.csv", {"red/0.png": "blue", "blue/0.png": "blue"}))
    press(page, "Teach with it")
    expect(page.get_by_text("It contradicts 1 answer")).to_be_visible()
    assert stored(server, model) == {"red/0.png": "red", "red/1.png": "red"}
    press(page, "Go by the table")
    expect(page.get_by_label("wrong.csv")).to_contain_text("2 answers")
    assert "red/0.png,blue" in download(page, "Download the answers").read_text()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_label("wrong.csv").get_by_role("button").click()
    expect(page.get_by_label("wrong.csv")).to_have_count(0)
    assert stored(server, model) == {"red/0.png": "red", "red/1.png": "red"}


def test_two_people_work_at_once_through_a_kill_of_the_server(window, new_model, postgresql, tmp_path):
    def serve(*flags):
        return Server(tmp_path, tmp_path, "--no-worker", *flags, ACCLIMATE_DATABASE_URL=url)

    def answer_at_once(count):
        for _ in range(count):
            paths = [asked(each) for each in both]
            for each, path in zip(both, paths, strict=True):
                each.keyboard.press(key_of(path))
            for each in both:
                settle(each)
            given.extend(paths)

    url, given = postgresql.new_url(), []
    with serve() as server:
        ada, bob = both = [window.browser.new_page(base_url=server.url) for _ in range(2)]
        ada.goto("/")  # with no model yet, the first screen makes one
        expect(ada.locator(".drop-zone")).to_have_count(2)
        model = new_model(server=server, database_url=url)
        for each in both:
            each.set_default_timeout(PATIENCE)
            visit(each, model, step="teach")
        answer_at_once(4)
        kill_tree(server.process)
        waiting = asked(ada)
        keys(ada, key_of(waiting))
        expect(ada.locator(".complaint")).to_contain_text("does not answer")
        expect(bob.locator(".lost")).to_be_visible()

    with serve("--port", server.url.rpartition(":")[2]) as server:
        for each in both:
            expect(each.locator(".lost, .complaint")).to_have_count(0)
        assert asked(ada) == waiting
        answer_at_once(4)
        keys(ada, "Backspace")
        del given[-2]
        assert len(set(given)) == 15 and stored(server, model) == {path: truth(path) for path in given}
        follow(bob, "Use", "Versions")
        press(bob, "Save the model as it is now")
        follow(ada, "Check")
        ada.get_by_label("At most").fill("30")
        ada.keyboard.press("Enter")
        expect(ada.locator(".grid, .outcome")).to_be_visible()
        tables = []
        for each in both:
            follow(each, "Use")
            expect(each.locator(".promise")).to_contain_text("at most 30% of the accepted labels")
            tables.append(download(each, "Download predictions.csv").read_text("utf-8-sig"))
            each.close()
        rows = csv.DictReader(tables[0].splitlines())
        assert {row["path"]: row["label"] for row in rows} == {
            path: e["label"] for path, e in images(server, model).items()
        }
        assert tables[0] == tables[1]
