"""What was measured comes before what was estimated."""

from playwright.sync_api import expect

from tests.app.pages.browsing import open_tab, press
from tests.app.pages.test_labelling import key, shown
from tests.samples import COLOURS


def labels(server, job):
    return {p["path"]: p["label"] for p in server.get(f"/jobs/{job['id']}/predictions", limit=1000)["items"]}


def table(file, rows):
    file.write_text("path,label\n" + "".join(f"{path},{label}\n" for path, label in rows.items()))
    return file


def upload(server, file):
    return server.post("/tables", files={"file": (file.name, file.read_bytes())})["id"]


def test_scoring_labels_lead_the_list_the_page_and_the_report(page, server, new_job, tmp_path):
    reds = {f"{colour}/{number}.png": "red" for colour in COLOURS for number in range(5)}
    job = new_job(eval_labels_id=upload(server, table(tmp_path / "scoring.csv", reds)), name="Scored")
    accuracy = sum(labels(server, job)[path] == "red" for path in reds) / 15
    report = server.get(f"/jobs/{job['id']}/files/report.json")
    assert report["estimated_accuracy"] == job["estimated_accuracy"] == job["measurement"]["accuracy"]
    assert (job["estimated_accuracy"]["value"], job["estimated_accuracy"]["basis"]) == (accuracy, "labelled")
    assert abs(report["label_free_accuracy"]["value"] - accuracy) > 0.05
    page.goto("/jobs")
    expect(page.get_by_role("row", name="Scored")).to_contain_text(f"{accuracy:.0%} measured")
    page.get_by_role("link", name="Scored").click()
    expect(page.locator(".accuracy strong")).to_have_text([f"{accuracy:.0%}"])

    page.once("dialog", lambda dialog: dialog.accept("<b>Renamed"))
    press(page, "More")
    press(page, "Rename")
    expect(page.locator("h1")).to_have_text("<b>Renamed")
    open_tab(page, "Accuracy and answers")
    page.get_by_label("Answers that train").set_input_files(table(tmp_path / "more.csv", {"red/9.png": "red"}))
    expect(page.get_by_role("button", name="Learn from 1 new answer")).to_be_visible()


def test_compare_cannot_tell_until_answers_name_the_better_job(page, server, new_job, tmp_path):
    good = new_job()
    lies = {f"green/{number}.png": "blue" for number in range(6)}
    ids = {name: good[name] for name in ("source_id", "target_id")}
    bad = new_job(**ids, target_labels_id=upload(server, table(tmp_path / "lies.csv", lies)))
    page.goto("/jobs")
    for job in (bad, good):
        page.locator(f"[name='{job['id']}']").check()
    page.get_by_role("link", name="Compare these two").click()
    expect(page.locator(".contrast")).to_have_text("Cannot tell which job is better")
    expect(page.locator(".accuracy")).to_have_count(0)

    page.get_by_role("link", name="Label images on which they differ").click()
    ours, theirs = labels(server, good), labels(server, bad)
    page.locator("[data-answers]").wait_for()
    while page.locator("[data-answers]").count():
        path = shown(page)
        assert ours[path] != theirs[path]
        key(page, str(list(COLOURS).index(path.split("/")[0]) + 1))
    page.get_by_role("link", name="Back to the comparison").click()
    expect(page.locator(".contrast")).to_have_text("Job B is the better one")


def test_the_form_warns_of_a_models_own_guesses_and_refuses_one_table_for_both(page, server, new_job, tmp_path):
    first = new_job()
    guesses = tmp_path / "edited.csv"
    guesses.write_bytes(
        server.api.get(f"/jobs/{first['id']}/files/predictions.csv").content.replace(b",red,", b",blue,", 2)
    )
    page.goto(f"/?source={first['source_id']}&target={first['target_id']}")
    page.get_by_role("button", name="Advanced").click()
    page.get_by_role("button", name="Labels that you already have").click()
    training, scoring = (page.locator(".block", has_text=text).last for text in ("that train", "that only score"))
    training.locator("input[type=file]").set_input_files(guesses)
    expect(page.locator("#notice")).to_contain_text("the model's own guesses")
    scoring.locator("input[type=file]").set_input_files(guesses)
    expect(page.locator("#notice")).to_contain_text("Split the table in two")

    ids, table_id = {name: first[name] for name in ("source_id", "target_id")}, upload(server, guesses)
    refusal = server.api.post("/jobs", json=ids | {"target_labels_id": table_id, "eval_labels_id": table_id})
    assert refusal.json()["code"] == "nothing_to_score"
    page.goto(f"/job?id={new_job(**ids, target_labels_id=table_id)['id']}")
    expect(page.locator(".accuracy strong")).to_have_text("Not known yet")
    expect(page.locator("[title=own_guesses]")).to_be_visible()
    assert server.get(f"/datasets/{first['target_id']}/answers")["total"] == 0
