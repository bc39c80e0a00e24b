"""A version's exported model at work."""

from functools import lru_cache
from pathlib import Path
from typing import IO

from pydantic import BaseModel

from acclimate.core.data.images.decode import decode
from acclimate.core.inference.explaining import Explainer
from acclimate.core.inference.model import Model
from acclimate.core.inference.predicting import described
from acclimate.core.learning.draft import Draft
from acclimate.tasks.downloads.files import MODEL, result_file
from acclimate.tasks.models.predictions import existing
from acclimate.tasks.store.workspace import Workspace

_open_model = lru_cache(maxsize=1)(Model)  # each takes as much memory as its file
_open_explainer = lru_cache(maxsize=1)(Explainer)


class TrialResult(BaseModel):
    label: str
    probabilities: dict[str, float]
    """Of every class, the likeliest first."""
    novelty: float
    reliability: float | None = None
    """This and the next two are None for a model of release 0.1.0."""
    unknown: bool | None = None
    accept: bool | None = None


def try_image(workspace: Workspace, version_id: str, image: Path | IO[bytes]) -> TrialResult:
    """Label a new image with the same `model.onnx` that users download."""
    model = _open_model(result_file(workspace, version_id, MODEL))
    scores = {name: values[0] for name, values in model.classify([decode(image, model.decoding)]).items()}
    ranked = sorted(zip(model.classes, scores["probabilities"].tolist(), strict=True), key=lambda pair: -pair[1])
    return TrialResult(probabilities=dict(ranked), novelty=float(scores["novelty"]), **described(model, scores))


def heat_map(workspace: Workspace, version_id: str, image: Path | IO[bytes], class_name: str | None) -> bytes:
    """Return a PNG that shows which parts of an image speak for a class, by default for the model's own label."""
    explainer = _open_explainer(result_file(workspace, version_id, MODEL))
    return explainer.explain(decode(image, explainer.decoding), class_name or None).png()


def stored_image(workspace: Workspace, draft: Draft, position: int) -> Path:
    return workspace.storage.fetch(draft.evidence.sha256(existing(draft, position)), "The image")
