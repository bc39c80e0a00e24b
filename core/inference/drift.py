"""Tests a window of later images against the model's target: have the images changed, or only the classes' shares?"""

from collections import deque

import numpy as np
import scipy
from numpy.typing import NDArray
from pydantic import BaseModel

from acclimate.core.errors import AcclimateError
from acclimate.core.inference.model import Model, Scores

WINDOW, LEAST_IMAGES = 100, 20
EXAMPLES = 5
LEAST_SHIFT, LEAST_DISTANCE = 0.35, 1.3  # on the field shifts, other class shares reach about 0.25 and 1.1
"""Of the departures from the target: the length of their mean, and their median length. 1 is a usual image's."""
LEAST_SHARE_MOVED, CHANCE = 0.1, 0.01  # conventions


class Share(BaseModel):
    name: str
    before: float
    now: float


class Drift(BaseModel):
    images: int
    images_changed: bool
    """They look unlike the target's images of any class, so its accuracy and its rule do not hold for them."""
    shares_changed: bool
    """The model gives its labels in other shares."""
    shift: float
    distance: float
    shares: list[Share]
    examples: list[str]
    """If the images have changed, those that show it most."""

    @property
    def message(self) -> str:
        if self.images_changed:
            return (
                "These images have drifted: they look unlike those that the model was made for. Its accuracy and its "
                "rule do not hold for them. Adapt again, with them as the target."
            )
        if self.shares_changed:
            moved = max(self.shares, key=lambda share: abs(share.now - share.before))
            return (
                f"The images look as before, but the classes come in other shares: '{moved.name}' went from "
                f"{moved.before:.0%} to {moved.now:.0%}. The overall accuracy may have moved with them."
            )
        return "These images are like those that the model was made for."


def check_summary(model: Model) -> None:
    if not model.target_counts:
        raise AcclimateError("no_summary", "A model of release 0.1.0 has no summary of its target. Run its job again.")


class Monitor:
    def __init__(self, model: Model, window: int = WINDOW) -> None:
        """Start a monitor that keeps the latest `window` images."""
        self._classes, self._before = model.classes, model.target_counts
        self._seen: deque[tuple[str, int, NDArray[np.float32]]] = deque(maxlen=window)

    def add(self, name: str, scores: Scores) -> None:
        self._seen.append((name, int(scores["probabilities"].argmax()), scores["departure"]))

    def drift(self) -> Drift | None:
        """Test the kept images for drift, or return None while there are fewer than `LEAST_IMAGES`."""
        if len(self._seen) < LEAST_IMAGES:
            return None
        names, labels, departures = zip(*self._seen, strict=True)
        return drift_of(list(names), np.array(labels), np.stack(departures), self._classes, self._before)


def drift_of(
    names: list[str],
    labels: NDArray[np.integer],
    departures: NDArray[np.float32],
    classes: list[str],
    before: list[int],
) -> Drift:
    """Test images for drift, and for a change in the classes' shares. `before` counts the target's images by label.

    Each image is compared with its own look-alikes in the target, so other class shares move no departure.
    """
    lengths, mean = np.linalg.norm(departures, axis=1), departures.mean(0)
    (shift, distance), has_changed = _moved(departures), have_images_changed(departures)
    counts = np.array([before, np.bincount(labels, minlength=len(classes))])
    old, new = counts / counts.sum(1, keepdims=True)
    telling = np.argsort(-(departures @ mean if shift > LEAST_SHIFT else lengths))[: EXAMPLES * has_changed]
    return Drift(
        images=len(names),
        images_changed=has_changed,
        shares_changed=have_shares_changed(*counts),
        shift=shift,
        distance=distance,
        shares=[Share(name=name, before=a, now=b) for name, a, b in zip(classes, old, new, strict=True)],
        examples=[names[at] for at in telling],
    )


def have_images_changed(departures: NDArray[np.floating]) -> bool:
    shift, distance = _moved(departures)
    return shift > LEAST_SHIFT or distance > LEAST_DISTANCE


def have_shares_changed(before: NDArray[np.integer], now: NDArray[np.integer]) -> bool:
    """Say whether the classes' shares have clearly changed between two counts of images by label."""
    counts = np.array([before, now])
    is_no_chance = scipy.stats.chi2_contingency(counts[:, counts.any(0)]).pvalue < CHANCE
    return bool(is_no_chance and np.abs(now / now.sum() - before / before.sum()).sum() / 2 > LEAST_SHARE_MOVED)


def _moved(departures: NDArray[np.floating]) -> tuple[float, float]:
    """Return the length of the departures' mean, less what chance adds to that, and their median length."""
    mean, by_chance = departures.mean(0), departures.var(0, ddof=1).sum() / len(departures)
    return float(np.sqrt(max(0, mean @ mean - by_chance))), float(np.median(np.linalg.norm(departures, axis=1)))
