import json

import pytest

from tests.app.running import Server
from tests.tasks.waiting import until


def read(server, dataset_id):
    server.post(f"/uploads/{dataset_id}/finish")
    until(lambda: server.get(f"/datasets/{dataset_id}")["status"] != "reading")
    return server.get(f"/datasets/{dataset_id}")


def test_a_browsers_folder_keeps_its_names(server, source_folder, domains):
    odd = '=<b>"ré"d'
    files = sorted(source_folder.rglob("*.png"))
    dataset_id = server.post("/uploads", json={"name": odd, "kind": "source"})["id"]
    for batch in (files[:30], files[25:]):
        paths = [f"photos/{file.parent.name.replace('red', odd)}/{file.name}" for file in batch]
        parts = [("files", file.read_bytes()) for file in batch]
        server.post(f"/uploads/{dataset_id}/files", data={"paths": json.dumps(paths)}, files=parts)
    assert len(server.get(f"/uploads/{dataset_id}/files")) == 42
    dataset = read(server, dataset_id)
    assert (dataset["name"], dataset["classes"]) == (odd, {odd: 14, "blue": 14, "green": 14})
    [image] = server.get(f"/datasets/{dataset_id}/images", label=odd, limit=1)["items"]
    assert image["path"] == f"{odd}/0.png"
    assert server.api.get(f"/thumbnails/{image['sha256']}").headers["content-type"] == "image/jpeg"
    assert server.get("/data-check", source_id=dataset_id, target_id=domains["target_id"])["target_images"] == 36


def test_an_archive_is_resumed_from_what_has_arrived(server, archives):
    content = archives["target"].read_bytes()
    dataset_id = server.post("/uploads", json={"name": "field", "kind": "target"})["id"]

    def send(start, end):
        form = {"path": "field.zip", "size": len(content), "offset": start}
        server.post(f"/uploads/{dataset_id}/chunks", data=form, files={"file": content[start:end]})

    send(0, 1000)
    assert server.api.post(f"/uploads/{dataset_id}/finish").status_code == 409
    send(server.get(f"/uploads/{dataset_id}/files")[0]["received"], None)
    assert read(server, dataset_id)["images"] == 36


@pytest.mark.parametrize(
    ("method", "route", "request_", "status", "code"),
    [
        ("GET", "/jobs/none", {}, 404, "not_found"),
        ("GET", "/no-such-route", {}, 404, "not_found"),
        ("POST", "/no-such-route", {}, 404, "not_found"),
        ("GET", "/jobs?limit=0", {}, 422, "invalid_request"),
        ("POST", "/jobs", {"content": "{", "headers": {"content-type": "application/json"}}, 422, "invalid_request"),
        ("POST", "/uploads", {"json": {"name": " ", "kind": "source"}}, 422, "bad_name"),
        ("POST", "/uploads/none/files", {"data": {"paths": "[]"}, "files": {"files": b"x"}}, 422, "invalid_request"),
        ("POST", "/datasets", {"data": {"name": "a", "kind": "target"}, "files": {"file": b"text"}}, 422, "no_images"),
    ],
)
def test_errors_have_a_code_and_a_message(server, method, route, request_, status, code):
    response = server.api.request(method, route, **request_)
    assert (response.status_code, response.json()["code"]) == (status, code)
    assert response.json()["message"]


def test_an_upload_past_the_limit_is_stopped_and_dropped(tmp_path):
    with Server(tmp_path, tmp_path, "--no-worker", ACCLIMATE_LIMITS__UPLOAD_BYTES="1000") as server:
        for size in (2000, 3_000_000):
            dataset_id = server.post("/uploads", json={"name": "big", "kind": "target"})["id"]
            route = f"/uploads/{dataset_id}/files"
            server.post(route, data={"paths": '["a.png"]'}, files={"files": bytes(10)})
            response = server.api.post(route, data={"paths": '["b.png"]'}, files={"files": bytes(size)})
            assert (response.status_code, response.json()["code"]) == (413, "upload_too_large")
        assert (server.get("/datasets")["total"], list((tmp_path / "uploads").iterdir())) == (0, [])
