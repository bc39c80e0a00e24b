import csv
import io
import zipfile

import pytest

from acclimate.core.contract.result import RESULT_FILES
from tests.samples import QUICK


def result_files(server, job_id):
    return {name: server.api.get(f"/jobs/{job_id}/files/{name}").raise_for_status().content for name in RESULT_FILES}


def test_a_job_ends_with_its_files_curves_and_predictions(server, finished_job):
    job = server.get(f"/jobs/{finished_job}")
    assert (job["progress"], job["error"], job["config"]["method"]) == (1, None, "auto")
    assert job["device"] and server.get(f"/jobs/{finished_job}/epochs") and server.get(f"/jobs/{finished_job}/figures")
    rows = csv.DictReader(io.StringIO(result_files(server, finished_job)["predictions.csv"].decode()))
    shown = server.get(f"/jobs/{finished_job}/predictions", sort="path")["items"]
    assert {row["path"]: row["label"] for row in rows} == {item["path"]: item["label"] for item in shown}
    assert len(shown) == 36
    assert server.get(f"/jobs/{finished_job}/predictions/0")["source_neighbours"][0]["label"] == "blue"
    assert server.api.get(f"/jobs/{finished_job}/files/candidates.npz").status_code == 404
    assert not list((server.home / "scratch").glob(f"{finished_job}*"))


def test_predictions_sort_by_each_of_the_reports_signals(server, finished_job):
    for name in server.get(f"/jobs/{finished_job}/files/report.json")["signals"]:
        items = server.get(f"/jobs/{finished_job}/predictions", sort=name)["items"]
        values = [item["signals"][name] for item in items if item["signals"][name] is not None]
        assert values == sorted(values)


def test_trying_an_image_gives_the_gallerys_answer(server, finished_job, target_folder):
    shown = server.get(f"/jobs/{finished_job}/predictions/3")["prediction"]
    trial = server.post(f"/jobs/{finished_job}/try", files={"file": (target_folder / shown["path"]).read_bytes()})
    assert trial["label"] == shown["label"]
    assert trial["probabilities"][shown["label"]] == pytest.approx(shown["confidence"], abs=1e-3)
    assert server.api.post(f"/jobs/{finished_job}/try", files={"file": b"text"}).json()["code"] == "not_an_image"


def test_the_sorted_target_downloads_and_becomes_a_source(server, finished_job):
    known = server.get(f"/jobs/{finished_job}/predictions", unknown=False)["total"]
    assert (
        len(zipfile.ZipFile(io.BytesIO(server.api.get(f"/jobs/{finished_job}/sorted.zip").content)).namelist()) == known
    )
    assert server.post(f"/jobs/{finished_job}/source", json={"name": "kept"})["images"] == known


def test_reviews_make_children_and_leave_the_parent_alone(server, new_job):
    parent = new_job()["id"]
    before = result_files(server, parent)

    def review(job_id, kind, images=None, **options):
        started = server.post(f"/jobs/{job_id}/reviews", json={"kind": kind, **options})
        for image in images or [question["image"] for question in started["questions"]]:
            answer = {"label": image["path"].split("/")[0]}
            server.api.put(f"/reviews/{started['id']}/answers/{image['position']}", json=answer).raise_for_status()
        return server.get(f"/reviews/{started['id']}")

    assert review(parent, "check", size=8)["accuracy"]["basis"] == "labelled"
    settling = review(parent, "settle")
    child = server.outcome(server.post(f"/reviews/{settling['id']}/apply")["id"])
    assert (child["status"], child["error"], child["origin"]) == ("succeeded", None, "settle")
    asked = {question["image"]["path"] for question in settling["questions"]}
    assert asked <= {
        item["path"] for item in server.get(f"/jobs/{child['id']}/predictions", limit=99)["items"] if item["answered"]
    }
    assert result_files(server, parent) == before


def test_uploaded_tables_train_or_score(server, domains):
    def table(*rows):
        return server.post("/tables", files={"file": ("labels.csv", "\n".join(["path,label", *rows]))})["id"]

    request = domains | {"config": QUICK | {"method": "source-only"}}
    refusal = server.api.post("/jobs", json=request | {"eval_labels_id": table("red/0.png,pink")})
    assert refusal.json()["code"] == "unknown_class"
    tables = {
        "target_labels_id": table("red/0.png,red"),
        "eval_labels_id": table("blue/0.png,blue", "green/0.png,green"),
    }
    job_id = server.outcome(server.post("/jobs", json=request | tables)["id"])["id"]
    assert server.get(f"/jobs/{job_id}/files/report.json")["evaluation"]["images"] == 2
    answered = [item["path"] for item in server.get(f"/jobs/{job_id}/predictions")["items"] if item["answered"]]
    assert "red/0.png" in answered and "blue/0.png" not in answered


def test_a_bad_config_is_refused_by_name(server, domains):
    response = server.api.post("/jobs", json=domains | {"config": {"stepz": 1, "method": "magic"}})
    assert response.status_code == 422
    assert "config.stepz: there is no such key." in response.json()["message"]
    assert "config.method: 'magic' is not a method." in response.json()["message"]
