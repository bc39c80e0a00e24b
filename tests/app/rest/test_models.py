"""A real job's model over REST, on a copy of the shared server's home."""

import csv
import io
import zipfile

import numpy as np
import psutil
import pytest

from acclimate.core.data.images.decode import decode
from acclimate.core.inference.model import Model
from tests.app.running import Server, copy_home
from tests.services import kill_tree


@pytest.fixture(scope="module")
def home(server, fog_job, tmp_path_factory):
    copy_home(server.home, home := tmp_path_factory.mktemp("copy"))
    return home


def truth(image):
    return image["path"].split("/")[0]


def test_a_model_is_taught_checked_and_used_through_a_kill_of_its_server(home, fog_job, fog_folder, tmp_path):
    route, job = f"/models/{fog_job['model_id']}", f"/jobs/{fog_job['id']}"
    with Server(home, home, "--no-worker") as server:
        assert server.get(route)["next_step"]["step"] == "teach"
        batch = server.post(f"{job}/batches")
        assert {each["draw"] for each in batch["images"]} == {"picked"}
        for each in batch["images"][:10]:
            answer = {"images": [each["image"]["sha256"]], "label": truth(each["image"])}
            server.post(f"/batches/{batch['id']}/answers", json=answer)
        question = server.post(f"{route}/question")
        for _ in range(10):
            labels = {question["image"]["sha256"]: truth(question["image"])}
            question = server.post(f"{route}/answers", json={"labels": labels})
        before = server.get(f"{route}/predictions", limit=999)
        kill_tree(server.process)

    with Server(home, home, "--no-worker") as server:
        assert server.get(f"{route}/predictions", limit=999) == before
        assert server.post(f"{route}/question") == question and question["progress"]["taught"] == 20
        frozen = server.post(f"{route}/check", json={"error": 0.3})
        grid = server.post(f"{route}/batches", json={"purpose": "check", "size": 60})
        labels = {each["image"]["sha256"]: truth(each["image"]) for each in grid["images"]}
        server.post(f"/batches/{grid['id']}/answers", json={"labels": labels})
        model, shown = server.get(route), server.get(f"{route}/predictions", sort="path", limit=999)["items"]
        assert (model["rule"]["state"], model["next_step"]["step"], frozen["version"]) == ("proved", "use", 2)

        download = server.api.get(f"{route}/files/model.onnx")
        assert int(download.headers["Content-Length"]) == len(download.content)
        (tmp_path / "model.onnx").write_bytes(download.content)
        exported, unanswered = Model(tmp_path / "model.onnx"), [each for each in shown if not each["answered"]]
        outputs = exported.classify([decode(fog_folder / each["path"], exported.decoding) for each in unanswered])
        assert [exported.classes[at] for at in outputs["probabilities"].argmax(1)] == [e["label"] for e in unanswered]
        assert np.allclose(outputs["reliability"], [each["reliability"] for each in unanswered], atol=1e-3)
        assert outputs["accept"].astype(bool).tolist() == [each["accept"] for each in unanswered]
        trial = server.post(f"{route}/try", files={"file": (fog_folder / unanswered[0]["path"]).read_bytes()})
        assert trial["reliability"] == pytest.approx(unanswered[0]["reliability"], abs=1e-3)
        rows = csv.DictReader(io.StringIO(server.api.get(f"{route}/files/predictions.csv").text))
        assert [(row["label"], float(row["reliability"])) for row in rows] == [
            (e["label"], e["reliability"]) for e in shown
        ]
        bundle = zipfile.ZipFile(io.BytesIO(server.api.get(f"{route}/bundle.zip").content))
        assert (
            bundle.read("model.onnx") == download.content and model["verdict"] in bundle.read("MODEL_CARD.md").decode()
        )
        assert server.get(f"{route}/files/report.json")["estimated_accuracy"] == model["estimated_accuracy"]

        *_, newest = versions = server.get(route)["versions"]
        assert len(versions) == 3 and newest["rule"] == model["rule"]
        assert server.post(f"{job}/learn")["id"] == server.post(f"{route}/versions")["id"] == newest["id"]
        assert server.get(f"/jobs/{newest['id']}")["guarantee_holds"]
        assert server.api.patch(route, json={"live_version": newest["id"]}).json()["live_version"] == newest["id"]
        ruled = server.post(f"{job}/rule", json={"recall": 0.5, "class_name": "red"})
        assert (ruled["status"], ruled["parent_id"], ruled["rule"]["class_name"]) == ("succeeded", fog_job["id"], "red")
        grown = server.post(f"{job}/learn", json={"new_classes": ["pink", "red"]})
        assert server.get(f"/jobs/{grown['id']}/files/report.json")["classes"][-1]["name"] == "pink"
        assert server.get(route)["goal"] == {"error": 0.5, "recall": 0.5, "class_name": "red"}
        assert server.api.delete(f"/jobs/{newest['id']}").json()["code"] == "version_is_live"
        assert server.api.patch(route, json={"live_version": None}).json()["live_version"] is None
        server.api.delete(f"/jobs/{newest['id']}").raise_for_status()
        assert not [each for each in psutil.Process(server.process.pid).memory_maps() if "libtorch" in each.path]


@pytest.mark.parametrize(
    ("method", "route", "body", "status", "code"),
    [
        ("POST", "answers", {}, 422, "invalid_request"),
        ("POST", "answers", {"images": ["0" * 64]}, 422, "invalid_request"),
        ("POST", "answers", {"labels": {"é\0": "red"}}, 404, "not_found"),
        ("PUT", "predictions/0/answer", {"label": "pink"}, 422, "unknown_class"),
        ("PUT", "predictions/36/answer", {"label": "red"}, 404, "not_found"),
        ("GET", "predictions/36/look-alikes", None, 404, "not_found"),
        ("PUT", "goal", {"recall": 0.9}, 422, "invalid_request"),
        ("PUT", "goal", {"error": 0.1, "recall": 0.9, "class_name": "red"}, 422, "invalid_request"),
        ("POST", "check", None, 409, "no_goal"),
        ("POST", "classes", {"name": "RED"}, 422, "class_exists"),
        ("POST", "classes/merge", {"name": "red", "into": "red"}, 422, "invalid_request"),
        ("POST", "batches", {"purpose": "compare"}, 422, "invalid_request"),
        ("DELETE", "tables/none", None, 404, "not_found"),
    ],
)
def test_bad_input_is_refused_by_name_and_changes_nothing(server, finished_job, method, route, body, status, code):
    model = f"/models/{server.get(f'/jobs/{finished_job}')['model_id']}"
    before = server.get(model)
    response = server.api.request(method, f"{model}/{route}", json=body)
    assert (response.status_code, response.json()["code"], server.get(model)) == (status, code, before)
