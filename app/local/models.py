"""An exported model at work on a folder."""

from pathlib import Path
from typing import TYPE_CHECKING

from acclimate.app.local.terminal import list_skipped, progress_bar, say
from acclimate.core.errors import AcclimateError
from acclimate.core.inference.drift import LEAST_IMAGES, Drift, check_summary
from acclimate.core.inference.engine import Engine
from acclimate.core.inference.predicting import Predicting

if TYPE_CHECKING:
    from pandas import DataFrame


def predict(model: str | Path, images: str | Path, *, encoding: str | None = None) -> "DataFrame":
    """Label a folder, an archive or one image. The columns are those of `acclimate predict`."""
    from pandas import DataFrame

    with Engine(Path(model)) as engine, progress_bar("Labelling") as on_progress:
        predicting = Predicting(engine, Path(images), encoding, on_progress)
        table = DataFrame(list(predicting))
    list_skipped(predicting.skipped)
    if predicting.warning:
        say(f"Warning: {predicting.warning}", "yellow")
    return table


def monitor(model: str | Path, images: str | Path, *, encoding: str | None = None) -> Drift:
    """Test new images for drift, as one window, against the target that the model was made for."""
    with Engine(Path(model)) as engine, progress_bar("Looking at the images") as on_progress:
        check_summary(engine.model)
        predicting = Predicting(engine, Path(images), encoding, on_progress)
        count = sum(1 for _ in predicting)
    list_skipped(predicting.skipped)
    if not (drift := predicting.drift):
        raise AcclimateError("too_few_images", f"A drift test takes at least {LEAST_IMAGES} images, not {count}.")
    return drift
