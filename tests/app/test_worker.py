import sqlite3
from contextlib import closing

from tests.app.running import Server
from tests.samples import QUICK
from tests.tasks.waiting import until

ENDLESS = QUICK | {"method": "mcc", "steps": 10_000_000}


def running(server, job_id):
    until(lambda: server.get(f"/jobs/{job_id}")["status"] != "queued")
    assert server.get(f"/jobs/{job_id}")["status"] == "running"


def test_cancel_frees_the_worker_and_a_failure_says_why(server, domains):
    endless = server.post("/jobs", json=domains | {"config": ENDLESS})["id"]
    doomed = server.post("/jobs", json=domains | {"config": {"backbone": "no_such_network"}})["id"]
    running(server, endless)
    assert server.get(f"/jobs/{doomed}")["status"] == "queued"
    assert server.post(f"/jobs/{endless}/cancel")["status"] == "cancelled"
    failed = server.outcome(doomed)
    assert (failed["status"], failed["error"]["code"]) == ("failed", "backbone_not_found")
    assert "no_such_network" in failed["error"]["message"]
    assert server.api.get(f"/jobs/{doomed}/files/model.onnx").status_code == 409


def test_a_job_outlives_its_server(hub, tmp_path, users_folder, archives):
    def stored():
        with closing(sqlite3.connect(tmp_path / "records.db")) as records:
            return records.execute("SELECT status, attempt, crashes FROM jobs").fetchone()

    with Server(tmp_path, users_folder) as server:
        job_id = server.post("/jobs", json=server.add_domains(archives) | {"config": ENDLESS})["id"]
        running(server, job_id)
        server.process.kill()
    assert stored() == ("queued", 1, 0)
    (tmp_path / "queue.db").unlink()
    with Server(tmp_path, users_folder) as server:
        running(server, job_id)
    assert stored() == ("queued", 2, 0)
