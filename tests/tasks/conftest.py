import random

import pytest

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.result import (
    CANDIDATES_FILE,
    FIGURES_FILE,
    PREDICTIONS_FILE,
    RESULT_FILES,
    Histograms,
    Prediction,
    Report,
)
from acclimate.tasks.datasets import datasets, ingest
from acclimate.tasks.jobs import jobs, lifecycle
from acclimate.tasks.results.publishing import publish
from acclimate.tasks.store.workspace import Workspace
from tests.samples import COLOURS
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


@pytest.fixture
def result_folder(workspace, job, tmp_path):
    """A result that is wrong on every fourth image, so that the tests know what each figure must be."""
    folder = tmp_path / "result"
    folder.mkdir()
    for name in (*RESULT_FILES, FIGURES_FILE, CANDIDATES_FILE):
        (folder / name).write_text("[]")
    source, target = (datasets.images(workspace, key).items for key in (job.source_id, job.target_id))
    draw = random.Random(0)
    with (folder / PREDICTIONS_FILE).open("w") as lines:
        for at, image in enumerate(target):
            truth = image.path.split("/")[0]
            prediction = Prediction(
                path=image.path,
                sha256=image.sha256,
                label=truth if at % 4 else next(name for name in COLOURS if name != truth),
                confidence=draw.random(),
                reliability=at / len(target),
                selected=at % 2 == 0,
                unknown=at == 35,
                signals={"μ": None if at == 0 else draw.uniform(-20, 20), "votes": draw.choice("abc"), "r": at < 9}
                | {"a_selected": at < 3},
                evidence={
                    "top_classes": [(truth, 1.0)],
                    "votes": {"dann": truth, "source-only": "red"},
                    "source_neighbours": [source[20].sha256, source[1].sha256],
                    "target_neighbours": [target[at - 1].sha256],
                },
                answered=at < 6,
                settle_rank={10: 1, 11: 2, 12: 0}.get(at),
            )
            print(prediction.model_dump_json(), file=lines)
    report = dict.fromkeys(("classes", "candidates", "warnings", "skipped"), ()) | {
        "method": "auto",
        "config": {},
        "device": "cpu",
        "verdict": "uncertain",
        "verdict_reason": "",
        "estimated_accuracy": {"value": 0.7, "low": 0.6, "high": 0.8, "basis": "label-free"},
        "signals": {},
        "diagnostics": dict.fromkeys(("a_distance_before", "a_distance_after", "kept_patches"))
        | dict.fromkeys(("free_energy", "uncertainty"), dict.fromkeys(Histograms.model_fields, ()))
        | {"map": []},
        "evaluation": None,
        "parity": {"images": 32, "largest_difference": 0},
    }
    (folder / "report.json").write_text(Report(**report).model_dump_json())
    return folder


@pytest.fixture
def done(workspace, job, result_folder):
    """The id of a job that succeeded with `result_folder`."""
    publish(lifecycle.claim(workspace, job.id), result_folder)
    return job.id
