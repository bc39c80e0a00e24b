"""Which served images are kept for the app, and how useful each one is."""

import hashlib
import io
import random
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from acclimate.core.inference.model import Scores

LONGEST_NAME = 500
"""The app takes no longer one."""
FIRST = 2.0
"""The usefulness of an image with a label. That of any other is at most 1."""
Reason = Literal["sample", "review", "correction"]


@dataclass(frozen=True)
class Entry:
    """What the queue knows of an image."""

    name: str
    reason: Reason
    usefulness: float
    label: str | None = None
    """A person's, as a table spells it."""

    def merged(self, later: Self) -> Self:
        """Combine two entries for one image. A random sample stays a sample, and keeps its random usefulness."""
        stronger = max(self, later, key=lambda entry: ("review", "correction", "sample").index(entry.reason))
        label = self.label if later.label is None else later.label
        return stronger if label is None else replace(stronger, usefulness=FIRST, label=label)


@dataclass(frozen=True)
class Kept:
    entry: Entry
    key: str
    """The SHA-256 of `content`."""
    content: bytes
    is_raw: bool
    """Pixels wait uncompressed, as a PPM file, since compressing them can take as long as the model does."""

    @classmethod
    def of(cls, entry: Entry, image: bytes | NDArray[np.uint8]) -> Self:
        is_raw = not isinstance(image, bytes)
        if not isinstance(image, bytes):
            image = b"P6 %d %d 255\n" % (image.shape[1], image.shape[0]) + image.tobytes()
        name = entry.name[-LONGEST_NAME:] or "image"
        return cls(replace(entry, name=name), hashlib.sha256(image).hexdigest(), image, is_raw)

    def file(self) -> bytes:
        """Return what the app gets: the client's own file, or a PNG of its pixels."""
        if not self.is_raw:
            return self.content
        png = io.BytesIO()
        Image.open(io.BytesIO(self.content)).save(png, "PNG")
        return png.getvalue()


def choose(name: str, scores: Scores, sample_share: float) -> Entry | None:
    """Return a served image's queue entry, or None to drop it. The sample ignores the scores, to stay unbiased."""
    if random.random() < sample_share:
        return Entry(name, "sample", random.random())
    if scores.get("accept", 0) > 0.5:
        return None
    # A model of release 0.1.0 accepts nothing, and has only its confidence.
    return Entry(name, "review", 1 - float(scores.get("reliability", scores["probabilities"].max())))
