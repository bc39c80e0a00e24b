"""The labelling loop, as a new user would try it."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from acclimate.core.contract.result import RESULT_FILES
from tests.app.pages.browsing import in_address, open_tab, opened_job, press
from tests.app.running import Server
from tests.samples import COLOURS, QUICK


def begin(page, job_id):
    page.goto(f"/job?id={job_id}")
    page.get_by_role("link", name="Label some images").click()
    page.locator("[data-answers]").wait_for()


def shown(page):
    """The path of the image that is asked about, once it can be seen."""
    page.wait_for_function("document.querySelector('.portrait img')?.complete")
    page.evaluate("document.querySelector('.portrait img').decode()")
    return page.locator(".question figcaption").inner_text()


def key(page, name):
    """Press a key, and wait for the next image or the batch's end."""
    before = shown(page)
    page.keyboard.press(name)
    expect(page.locator(".question figcaption").get_by_text(before, exact=True)).to_have_count(0)
    page.locator("[data-batch]").wait_for()
    return before


def answer_truly(page, count):
    return [key(page, str(list(COLOURS).index(shown(page).split("/")[0]) + 1)) for _ in range(count)]


def stored(server, job, **filters):
    return server.get(f"/datasets/{job['target_id']}/answers", **filters)["items"]


def taught(server, job_id):
    return {p["path"] for p in server.get(f"/jobs/{job_id}/predictions", limit=1000)["items"] if p["answered"]}


def test_each_batch_teaches_and_measures_and_no_answer_is_dropped(page, server, new_job):
    job = new_job()
    files = [server.api.get(f"/jobs/{job['id']}/files/{name}").content for name in RESULT_FILES]
    begin(page, job["id"])
    first = answer_truly(page, 20)
    expect(page.get_by_text("It has learnt from 10 answers")).to_be_visible()
    expect(page.locator(".accuracy")).to_contain_text("Measured accuracy")

    page.keyboard.press("Backspace")
    page.reload()
    expect(page.get_by_text("The batch is done")).to_be_visible()
    assert len(stored(server, job)) == 20

    press(page, "Only to improve")
    second = answer_truly(page, 20)
    expect(page.get_by_text("It has learnt from 30 answers")).to_be_visible()
    page.get_by_role("link", name="Stop, and open the model").click()
    newest = opened_job(page, server)
    assert taught(server, newest["id"]) >= {*first[:10], *second}
    assert files == [server.api.get(f"/jobs/{job['id']}/files/{name}").content for name in RESULT_FILES]
    assert [each["purpose"] for each in stored(server, job)] == ["train"] * 10 + ["measure"] * 10 + ["train"] * 20


def test_a_batch_that_was_left_goes_on_and_a_double_click_is_one_answer(page, server, new_job):
    job = new_job()
    begin(page, job["id"])
    shown(page)
    option = page.get_by_role("button", name="green").bounding_box()
    page.mouse.click(option["x"] + 50, option["y"] + 9)
    expect(page.locator("[data-answers]")).to_have_attribute("data-answers", "1")
    waiting = shown(page)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)

    begin(page, job["id"])
    assert shown(page) == waiting and len(stored(server, job)) == 1
    assert key(page, "ArrowRight") == waiting
    expect(page.get_by_text("1 of 19 answered")).to_be_visible()


@contextmanager
def second_browser(page, url):
    context = page.context.browser.new_context(base_url=url)
    yield context.new_page()
    context.close()


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_two_people_get_different_images_and_undo_only_their_own(page, server, new_job, database, request, tmp_path):
    if database == "postgresql":
        own = Server(tmp_path, tmp_path, ACCLIMATE_DATABASE_URL=request.getfixturevalue(database).new_url())
        server = own.__enter__()
        request.addfinalizer(own.__exit__)
    job = new_job(server)
    with second_browser(page, server.url) as ada, second_browser(page, server.url) as bob:
        begin(ada, job["id"])
        bob.goto(ada.url)
        hers, his = answer_truly(ada, 2), answer_truly(bob, 1)
        assert not {*hers, shown(ada)} & {*his, shown(bob)}
        key(ada, "Backspace")
        assert shown(ada) == hers[1]
        images = {p["sha256"]: p for p in server.get(f"/jobs/{job['id']}/predictions", limit=1000)["items"]}
        assert [images[each["sha256"]]["path"] for each in stored(server, job)] == [hers[0], his[0]]

        position = images[stored(server, job)[0]["sha256"]]["position"]
        bob.goto(f"/job?id={job['id']}&image={position}")
        bob.get_by_label("Your label").select_option(label="None of these")
        expect(bob.locator("dialog .notice").first).to_contain_text("Someone: none of these")
        ada.goto(f"/job?id={job['id']}&tab=accuracy")
        expect(ada.get_by_text("People disagree on 1 image")).to_be_visible()


def test_a_digit_is_the_class_of_that_name_and_typing_finds_the_others(page, server, tmp_path, source_folder):
    for number, name in enumerate([*"0123456789", "bobcat", "cattle"]):
        (tmp_path / "many" / name).mkdir(parents=True)
        for colour in COLOURS:
            shutil.copy(source_folder / colour / f"{number}.png", tmp_path / "many" / name / f"{colour}.png")
    shutil.make_archive(tmp_path / "many", "zip", tmp_path / "many")
    ids = server.add_domains(dict.fromkeys(("source", "target"), tmp_path / "many.zip"))
    job = server.outcome(server.post("/jobs", json=ids | {"config": QUICK})["id"])
    begin(page, job["id"])
    for digit in "071-":
        key(page, digit)
    shown(page)
    page.keyboard.type("Cat")
    key(page, "Enter")
    assert [each["label"] for each in stored(server, job)] == ["0", "7", "1", None, "cattle"]


def test_an_opened_image_has_an_address_and_arrows_step_past_the_page_without_answering(page, server, new_job):
    job = new_job()
    images = server.get(f"/jobs/{job['id']}/predictions", limit=49)["items"]
    page.goto(f"/job?id={job['id']}&image={images[47]['position']}")
    page.get_by_label("Your label").select_option("blue")
    expect(page.get_by_text("Saved.")).to_be_visible()
    page.get_by_label("Your label").press("ArrowRight")
    expect(page.locator("dialog header")).to_contain_text(images[48]["path"])
    assert in_address(page, "image") == str(images[48]["position"])
    assert [(each["sha256"], each["label"]) for each in stored(server, job)] == [(images[47]["sha256"], "blue")]


def test_look_alikes_are_confirmed_in_one_go(page, server, new_job):
    job = new_job()
    page.goto(f"/label?id={job['id']}&start=measure")
    answer_truly(page, 20)
    page.locator(".tile").first.click()
    boxes = page.get_by_role("checkbox")
    boxes.first.uncheck()
    ticked = boxes.count() - 1
    press(page, "Confirm the ticked images")
    expect(page.get_by_role("button", name=f"Learn from {ticked} more answers")).to_be_visible()
    assert {each["label"] for each in stored(server, job)[20:]} == {stored(server, job)[0]["label"]}
    press(page, "Undo the look-alikes")
    expect(page.get_by_role("button", name="Learn from")).to_have_count(0)
    assert len(stored(server, job)) == 20

    page.goto(f"/job?id={job['id']}")
    open_tab(page, "Accuracy and answers")
    cell = page.locator(".matrix button").first
    count = int(cell.inner_text())
    cell.click()
    expect(page.locator("a.tile")).to_have_count(count)
