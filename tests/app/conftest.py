"""A real `acclimate serve`, with its worker, and one finished job on it."""

import shutil
from pathlib import Path

import pytest

from tests.app.running import Server
from tests.samples import QUICK, write_domain


@pytest.fixture(scope="session")
def users_folder(tmp_path_factory):
    """A current folder in which the user keeps modules with the same names as ours."""
    folder = tmp_path_factory.mktemp("project")
    (folder / "core").mkdir()
    for name in ("app.py", "tasks.py", "core/__init__.py", "celery.py", "celeryconfig.py", "kombu.py"):
        (folder / name).write_text(f"raise SystemExit('The user\\'s own {name} was imported.')")
    return folder


@pytest.fixture(scope="session")
def server(hub, tmp_path_factory, users_folder):
    """Shared by all tests, so assume nothing about its other data sets and jobs."""
    with Server(tmp_path_factory.mktemp("home"), users_folder) as running:
        yield running


@pytest.fixture(scope="session")
def archives(tmp_path_factory, source_folder, target_folder):
    folder = tmp_path_factory.mktemp("archives")
    domains = {"source": source_folder, "target": target_folder}
    return {kind: Path(shutil.make_archive(folder / kind, "zip", images)) for kind, images in domains.items()}


@pytest.fixture(scope="session")
def domains(server, archives):
    """`source_id` and `target_id` of the sample folders on `server`."""
    return server.add_domains(archives)


@pytest.fixture(scope="session")
def finished_job(server, domains):
    """The id of an `auto` job that has succeeded."""
    job_id = server.post("/jobs", json=domains | {"config": QUICK})["id"]
    job = server.outcome(job_id)
    assert job["status"] == "succeeded", job["error"]
    return job_id


@pytest.fixture(scope="session")
def fog_folder(tmp_path_factory):
    return write_domain(tmp_path_factory.mktemp("fog") / "fog", per_class=50, seed=3, haze=25, noise=1.5)


@pytest.fixture(scope="session")
def new_job(server, archives, fog_folder):
    """Runs a job, by default on a target of its own with 150 varied images and no answers."""
    larger = archives | {"target": Path(shutil.make_archive(fog_folder, "zip", fog_folder))}

    def run(server=server, **request):
        ids = {} if "target_id" in request else server.add_domains(larger)
        job = server.outcome(server.post("/jobs", json=ids | {"config": QUICK} | request)["id"])
        assert job["status"] == "succeeded", job["error"]
        return job

    return run


@pytest.fixture(scope="session")
def fog_job(new_job):
    """A finished job on a target of its own. Tests label it only in copies of the home."""
    return new_job()


@pytest.fixture(scope="session")
def model_file(server, finished_job, tmp_path_factory):
    file = tmp_path_factory.mktemp("download") / "model.onnx"
    file.write_bytes(server.api.get(f"/jobs/{finished_job}/files/model.onnx").content)
    return file
