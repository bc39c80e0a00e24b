"""Every job checks that its file is the model whose labels it shows."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from acclimate.core.contract.result import Parity
from acclimate.core.data.images.decode import pixel_batches
from acclimate.core.data.imageset import ImageRecord
from acclimate.core.errors import AcclimateError
from acclimate.core.inference.model import Model

IMAGES = 12
_BATCH = 4
TOLERANCE = 0.005


def check_parity(file: Path, images: Sequence[ImageRecord], expected: NDArray[np.float32]) -> tuple[Parity, float]:
    """Run `images` through the file, and compare with torch's probabilities `[N, C]` for them.

    The first few go as a batch, and the others one by one. Return the milliseconds that one takes, too.
    """
    model, found, seconds = Model(file), [], []
    [pixels] = pixel_batches([image.file for image in images], model.size, IMAGES, model.decoding)
    for batch in (pixels[:_BATCH], *pixels[_BATCH:, None]):
        start = time.perf_counter()
        found.append(model.run(batch)["probabilities"])
        seconds.append((time.perf_counter() - start) / len(batch))
    difference = float(np.abs(np.concatenate(found) - expected).max())
    if not difference <= TOLERANCE:
        raise AcclimateError(
            "export_mismatch",
            f"The exported file's probabilities differ from the model's own by {difference:.3f}, so it was "
            "withheld. This backbone may not export faithfully: try another.",
        )
    return Parity(images=len(images), largest_difference=difference), 1000 * float(np.median(seconds))
