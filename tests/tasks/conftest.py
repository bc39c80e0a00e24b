import shutil

import pytest

from acclimate.core.contract.config import JobConfig
from acclimate.core.data.layouts.layout import label_source
from acclimate.core.data.scan import scan
from acclimate.tasks.datasets import ingest
from acclimate.tasks.jobs import jobs, lifecycle
from acclimate.tasks.models.publishing import publish
from acclimate.tasks.store.workspace import Workspace
from benchmarks import made_up
from tests.tasks.old_sqlite import old_sqlite  # noqa: F401


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    return None if request.param == "sqlite" else request.getfixturevalue("postgresql").new_url()


@pytest.fixture
def workspace(tmp_path, database_url):
    workspace = Workspace(tmp_path / "home", database_url=database_url)
    yield workspace
    workspace.engine.dispose()


@pytest.fixture
def job(workspace, source_folder, target_folder):
    """Queued, with no worker to take it."""
    source = ingest.add_folder(workspace, source_folder, "studio", "source")
    target = ingest.add_folder(workspace, target_folder, "field", "target")
    return jobs.submit(workspace, source.id, target.id, JobConfig(backbone="resnet18"))


@pytest.fixture(scope="session")
def _evidence(source_folder, target_folder, tmp_path_factory):
    folder, scratch = tmp_path_factory.mktemp("evidence"), tmp_path_factory.mktemp("scratch")
    source, target = label_source(scan([source_folder], scratch))[0], scan([target_folder], scratch)
    made_up.write_evidence(folder, source, target, width=16, networks=1)
    return folder


@pytest.fixture
def result_folder(_evidence, tmp_path):
    """Made-up evidence for `job`."""
    return shutil.copytree(_evidence, tmp_path / "result")


@pytest.fixture
def done(workspace, job, result_folder):
    """The id of a job that succeeded with `result_folder`."""
    publish(lifecycle.claim(workspace, job.id), result_folder)
    return job.id
