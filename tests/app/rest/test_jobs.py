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
    assert server.api.get(f"/jobs/{finished_job}/files/version.npz").status_code == 404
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


def test_a_table_with_an_unknown_label_is_refused_with_the_way_to_add_it(server, domains):
    table = server.post("/tables", files={"file": ("labels.csv", "path,label\nred/0.png,pink")})["id"]
    refusal = server.api.post("/jobs", json=domains | {"config": QUICK, "eval_labels_id": table}).json()
    assert refusal["code"] == "unknown_class" and "/classes" in refusal["message"]
    server.api.delete(f"/tables/{table}").raise_for_status()
    assert table not in [each["id"] for each in server.get("/tables")]


def test_an_unclear_table_offers_its_columns_and_shows_how_the_chosen_one_is_read(server, domains, target_folder):
    paths = sorted(file.relative_to(target_folder) for file in target_folder.rglob("*.png"))
    lines = "".join(
        f"{path},{path.parent},{'unknown' if at == 0 else paths[-at].parent}\n" for at, path in enumerate(paths)
    )
    table = server.post("/tables", files={"file": ("labels.csv", f"path,first,second\n{lines}")})["id"]
    refusal = server.api.post(f"/tables/{table}/preview", json=domains).json()
    assert (refusal["field"], refusal["choices"]) == ("label_column", ["first", "second"])
    assert "--" not in refusal["message"]
    reading = server.post(f"/tables/{table}/preview", json=domains | {"label_column": "first"})
    assert reading["label_columns"] == ["first"] and reading["rows"][0]["label"] == "blue"

    baseline = {"baseline_id": table, "baseline_columns": {"label_column": "second"}}
    job = server.post("/jobs", json=domains | {"config": QUICK} | baseline)
    server.post(f"/jobs/{job['id']}/cancel")
    assert "'unknown'. Each counts as an error" in job["readings"]["baseline"]["notes"][-1]


def test_a_bad_config_is_refused_by_name(server, domains):
    response = server.api.post("/jobs", json=domains | {"config": {"stepz": 1, "method": "magic"}})
    assert response.status_code == 422
    assert "config.stepz: there is no such key." in response.json()["message"]
    assert "config.method: 'magic' is not a method." in response.json()["message"]
