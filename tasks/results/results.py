"""A succeeded job's files, and its exported model at work."""

from functools import lru_cache
from pathlib import Path
from typing import IO

from pydantic import BaseModel, TypeAdapter

from acclimate.core.contract.result import FIGURES_FILE, Figure, Report
from acclimate.core.data.images.decode import decode
from acclimate.core.inference.model import Model
from acclimate.core.inference.predicting import described
from acclimate.tasks.jobs import jobs
from acclimate.tasks.store.workspace import Workspace

_open_model = lru_cache(maxsize=2)(Model)


class Trial(BaseModel):
    label: str
    probabilities: dict[str, float]
    """Of every class, the likeliest first."""
    novelty: float
    reliability: float | None = None
    """This and the next two are None for a model of release 0.1.0."""
    unknown: bool | None = None
    accept: bool | None = None


def report(workspace: Workspace, job_id: str) -> Report:
    """Callers share it, and must not change it."""
    return _read_report(stored_file(workspace, job_id, "report.json"))


@lru_cache(maxsize=16)
def _read_report(file: Path) -> Report:
    """Every page needs it, and it names each skipped file."""
    return Report.model_validate_json(file.read_bytes())


def figures(workspace: Workspace, job_id: str) -> list[Figure]:
    return TypeAdapter(list[Figure]).validate_json(stored_file(workspace, job_id, FIGURES_FILE).read_bytes())


def try_image(workspace: Workspace, job_id: str, image: Path | IO[bytes]) -> Trial:
    """Label a new image with the very file that users download."""
    model = _open_model(stored_file(workspace, job_id, "model.onnx"))
    scores = {name: values[0] for name, values in model.classify([decode(image, model.decoding)]).items()}
    ranked = sorted(zip(model.classes, scores["probabilities"].tolist(), strict=True), key=lambda pair: -pair[1])
    return Trial(probabilities=dict(ranked), novelty=float(scores["novelty"]), **described(model, scores))


def stored_file(workspace: Workspace, job_id: str, name: str) -> Path:
    with workspace.transaction() as session:
        sha256 = jobs.succeeded(session, job_id).files[name]
    return workspace.storage.fetch(sha256, name)
