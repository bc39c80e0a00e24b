import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import psutil

from tests.app.running import Server
from tests.samples import QUICK
from tests.services import kill_tree
from tests.tasks.waiting import until

ENDLESS = QUICK | {"method": "mcc", "steps": 10_000_000}


def running(server, job_id):
    until(lambda: server.get(f"/jobs/{job_id}")["status"] != "queued")
    assert server.get(f"/jobs/{job_id}")["status"] == "running"


def trainings(server):
    """The server has a worker, and that a fork server, whose children train."""
    [worker] = psutil.Process(server.process.pid).children()
    return [training for child in worker.children() for training in child.children()]


def test_importing_the_training_code_leaves_cuda_alone_so_that_a_fork_can_use_it():
    forbid = "import os, torch; torch._C._cuda_getDeviceCount = torch._C._cuda_init = lambda: os._exit(3)"
    preloaded = "acclimate.tasks.worker.training_process, acclimate.core.pipeline.job, acclimate.core.export.conversion"
    script = f"{forbid}; import {preloaded}; print(1, flush=True); torch.cuda.is_available()"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.returncode) == ("1\n", 3)


def test_cancel_frees_the_worker_and_a_failure_says_why(server, domains):
    endless = server.post("/jobs", json=domains | {"config": ENDLESS})["id"]
    doomed = server.post("/jobs", json=domains | {"config": {"backbone": "resnet10t"}})["id"]
    running(server, endless)
    assert server.get(f"/jobs/{doomed}")["status"] == "queued"
    [training] = until(lambda: trainings(server))
    training.suspend()
    assert server.post(f"/jobs/{endless}/cancel")["status"] == "cancelled"
    failed = server.outcome(doomed)
    assert not training.is_running()
    assert (failed["status"], failed["error"]["code"]) == ("failed", "backbone_not_found")
    assert "resnet10t" in failed["error"]["message"]  # its weights are not at hand
    assert server.api.get(f"/jobs/{doomed}/files/model.onnx").status_code == 409


def stored(home, columns):
    with closing(sqlite3.connect(home / "records.db")) as records:
        return records.execute(f"SELECT {columns} FROM jobs ORDER BY created_at").fetchone()


def test_a_job_goes_on_after_its_server_is_killed_after_a_hang_and_after_giving_way(
    hub, tmp_path, users_folder, archives
):
    with Server(tmp_path, users_folder) as server:
        domains = server.add_domains(archives)
        server.post("/jobs", json=domains | {"config": ENDLESS})["id"]
        until(lambda: json.loads(stored(tmp_path, "checkpoints")[0]))
        kill_tree(server.process)
    assert stored(tmp_path, "status, attempt") == ("running", 1)

    (tmp_path / "queue.db").unlink()
    limits = {"ACCLIMATE_SILENCE_SECONDS": "5", "ACCLIMATE_STALL_SECONDS": "10", "ACCLIMATE_TURN_SECONDS": "1"}
    with Server(tmp_path, users_folder, **limits) as server:
        until(lambda: stored(tmp_path, "attempt") == (2,))
        [training] = until(lambda: trainings(server))
        assert until(lambda: list(tmp_path.glob("scratch/*/restored/*")))
        training.suspend()
        for sha256 in json.loads(stored(tmp_path, "checkpoints")[0]).values():
            (tmp_path / "storage" / sha256[:2] / sha256).write_bytes(b"cut")
        until(lambda: stored(tmp_path, "attempt") == (3,))
        assert not training.is_running()

        small = server.post("/jobs", json=domains | {"config": QUICK | {"method": "source-only"}})["id"]
        assert server.outcome(small)["status"] == "succeeded", "it had its turn"
        until(lambda: stored(tmp_path, "status, attempt") == ("running", 4))
    assert stored(tmp_path, "status") == ("queued",)
