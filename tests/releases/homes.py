"""A small home as a release leaves it. `python -m tests.releases.homes` stores this release's; never replace one."""

import hashlib
import json
import shutil
import sqlite3
import tarfile
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from acclimate.core.contract.result import RESULT_FILES
from acclimate.tasks.accounts import accounts, credentials
from acclimate.tasks.store.workspace import Workspace
from tests.app.running import Server
from tests.samples import QUICK, write_domain, write_transformer
from tests.tasks.waiting import until

HOMES = Path(__file__).with_name("homes")
NAME, PASSWORD = "ada", "a long phrase"


def shown(server):
    """The answers that a later release must give too."""
    routes = ["/datasets", "/jobs", "/models"]
    for job in server.get("/jobs")["items"]:
        parts = ("epochs", "predictions", "predictions/0", "conversions", "scores")
        routes += [f"/jobs/{job['id']}/{part}" for part in parts if job["status"] == "succeeded"]
        routes.append(f"/datasets/{job['target_id']}/answers")
    for model in server.get("/models")["items"]:
        routes += [f"/models/{model['id']}/{part}" for part in ("answers", "arrivals", "tokens") if model["versions"]]
    return {route: server.get(route) for route in routes}


def file_hashes(server, job_id):
    files = {name: server.api.get(f"/jobs/{job_id}/files/{name}").raise_for_status() for name in RESULT_FILES}
    return {name: hashlib.sha256(response.content).hexdigest() for name, response in files.items()}


def answer(server, job_id, purpose):
    batch = server.post(f"/jobs/{job_id}/batches", json={"purpose": purpose, "size": 12})
    labels = {each["image"]["sha256"]: each["image"]["path"].split("/")[0] for each in batch["images"]}
    server.post(f"/batches/{batch['id']}/answers", json={"labels": labels})


def stop_half_way(server, request):
    """A job that was cancelled just after it saved a checkpoint."""
    job_id = server.post("/jobs", json=request)["id"]
    with closing(sqlite3.connect(server.home / "records.db")) as records:
        until(lambda: json.loads(records.execute("SELECT checkpoints FROM jobs WHERE id = ?", [job_id]).fetchone()[0]))
    return server.post(f"/jobs/{job_id}/cancel")["id"]


def go_live(server, version, later):
    """Put a version live, and give its model a server's token and later images."""
    route = f"/models/{version['model_id']}"
    server.api.patch(route, json={"live_version": version["id"]}).raise_for_status()
    server.post(f"{route}/tokens", json={"name": "line"})
    [dataset_id] = server.add_domains({"target": Path(shutil.make_archive(later, "zip", later))}).values()
    server.post(f"{route}/arrivals", json={"dataset_id": dataset_id})
    until(lambda: not server.get(f"{route}/arrivals")["waiting"])


def fill(server, folder):
    """Make a job on an uploaded backbone, with answers that no version has learnt, and a live version with a rule."""
    write_transformer(folder / "weights")
    files = [("files", (file.name, file.read_bytes())) for file in (folder / "weights").iterdir()]
    config = QUICK | {"backbone": server.post("/backbones", files=files)["backbone"]}
    domains = write_domain(folder / "source", 8, seed=1), write_domain(folder / "target", 8, seed=3, haze=150)
    ids = server.add_domains({each.name: Path(shutil.make_archive(each, "zip", each)) for each in domains})
    job_id = server.outcome(server.post("/jobs", json=ids | {"config": config})["id"])["id"]
    for purpose in ("measure", "improve"):
        answer(server, job_id, purpose)
    ruled = server.post(f"/jobs/{job_id}/rule", json={"error": 0.3})
    stopped = stop_half_way(server, ids | {"config": config | {"steps": 200}})
    go_live(server, ruled, write_domain(folder / "later", 2, seed=5, haze=150))
    return {
        "job": job_id,
        "stopped": stopped,
        "files": file_hashes(server, job_id),
        "shown": shown(server),
    }


def main():
    with tempfile.TemporaryDirectory() as name:
        folder, home = Path(name), Path(name, "home")
        with Server(home, folder) as server:
            accounts.add(workspace := Workspace(home), NAME, PASSWORD)
            token = credentials.add_token(workspace, NAME, "script").token
            server.api.headers["Authorization"] = f"Bearer {token}"
            expected = fill(server, folder) | {"token": token}
        (folder / "expected.json").write_text(json.dumps(expected), encoding="utf-8")
        with closing(sqlite3.connect(home / "records.db")) as records:
            records.execute("VACUUM INTO ?", [str(folder / "records.db")])
        HOMES.mkdir(exist_ok=True)
        with tarfile.open(HOMES / f"{version('acclimate')}.tar.xz", "x:xz") as archive:
            for path in (folder / "expected.json", folder / "records.db", home / "storage", folder / "target"):
                archive.add(path, path.name)


if __name__ == "__main__":
    main()
