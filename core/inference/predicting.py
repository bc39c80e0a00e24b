"""Labelling a whole folder or archive, and noticing when it has drifted from the job's images."""

from collections.abc import Callable, Iterable, Iterator
from itertools import tee
from pathlib import Path
from typing import Any

from acclimate.core.data.images.decode import FORMAT_NAMES
from acclimate.core.data.imageset import Skipped
from acclimate.core.data.streaming import Outcome, Picture, ahead, stream_images
from acclimate.core.errors import AcclimateError
from acclimate.core.inference.drift import Drift, Monitor
from acclimate.core.inference.engine import Engine
from acclimate.core.inference.model import UNLIKE, Model, Scores

DRIFTED_SHARE, FEWEST_DRIFTED = 0.25, 3
"""Of novel images: five times the share that is usual, and not one or two strays."""
LARGEST_WINDOW = 100_000


def described(model: Model, scores: Scores) -> dict[str, Any]:
    """Return one image's label and confidence and, if the model gives them, its reliability and flags."""
    probabilities = scores["probabilities"]
    facts = {"label": model.classes[probabilities.argmax()], "confidence": round(float(probabilities.max()), 6)}
    if "accept" not in scores:
        return facts
    flags = {name: bool(scores[name] > 0.5) for name in ("unknown", "accept")}
    return facts | {"reliability": round(float(scores["reliability"]), 6)} | flags


class Predicting:
    """Yield a prediction for each image. Iterate only once, and then read the counts and the drift from it."""

    def __init__(
        self, engine: Engine, place: Path, encoding: str | None, on_progress: Callable[[int, int], None]
    ) -> None:
        self._engine, self._place, self._encoding, self._on_progress = engine, place, encoding, on_progress
        self.images = self._unlike = 0
        self._monitor = Monitor(engine.model, LARGEST_WINDOW) if engine.model.target_counts else None
        self.columns = ["path", "label", "confidence", *(["reliability", "unknown", "accept"] if self._monitor else [])]
        self.skipped: list[Skipped] = []

    def __iter__(self) -> Iterator[dict[str, Any]]:
        engine = self._engine
        with stream_images(self._place, engine.model.size, engine.model.decoding, self._encoding) as (total, outcomes):
            pictures = self._pictures(outcomes, total)
            named, running = tee((picture.path, engine.submit(picture.pixels)) for picture in pictures)
            results = ahead((future for _, future in running), engine.queue_length)
            for scores, (path, _) in zip(results, named, strict=True):
                self.images += 1
                self._unlike += bool(scores["novelty"] > UNLIKE)
                if self._monitor:
                    self._monitor.add(path, scores)
                yield {"path": path, **described(engine.model, scores)}
        if not self.images:
            causes = " ".join(f"'{file.path}': {file.reason}" for file in self.skipped[:3])
            raise AcclimateError("no_images", f"No images were found. {causes or f'Give {FORMAT_NAMES} files.'}")

    @property
    def drift(self) -> Drift | None:
        return self._monitor.drift() if self._monitor else None

    @property
    def warning(self) -> str | None:
        """Return a warning if the images have drifted. For an older model or a few images, it goes by novelty."""
        if drift := self.drift:
            return drift.message if drift.images_changed else None
        if self._unlike < FEWEST_DRIFTED or self._unlike <= DRIFTED_SHARE * self.images:
            return None
        return (
            f"These images have drifted: {self._unlike / self.images:.0%} are unlike any that the model was made "
            "with, where 5% is usual. Its accuracy does not hold for them. Adapt again, with them as the target."
        )

    def _pictures(self, outcomes: Iterable[Outcome], total: int) -> Iterator[Picture]:
        for done, outcome in enumerate(outcomes, 1):
            if isinstance(outcome, Skipped):
                self.skipped.append(outcome)
            elif outcome:
                yield outcome
            self._on_progress(done, total)
