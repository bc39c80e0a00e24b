"""Every job checks that its file is the model whose labels it shows."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from acclimate.core.contract.result import Parity
from acclimate.core.data.images.decode import pixel_batches
from acclimate.core.data.imageset import ImageRecord
from acclimate.core.errors import AcclimateError
from acclimate.core.inference.model import Model

IMAGES = 32
TOLERANCE = 0.005


def check_parity(file: Path, images: Sequence[ImageRecord], expected: NDArray[np.float32]) -> Parity:
    """Run `images` through the file, and compare with torch's probabilities `[N, C]` for them."""
    model = Model(file)
    batches = pixel_batches([image.file for image in images], model.size, 8, model.decoding)
    difference = float(
        np.abs(np.concatenate([model.run(pixels)["probabilities"] for pixels in batches]) - expected).max()
    )
    if not difference <= TOLERANCE:
        raise AcclimateError(
            "export_mismatch",
            f"The exported file's probabilities differ from the model's own by {difference:.3f}, so it was "
            "withheld. This backbone may not export faithfully: try another.",
        )
    return Parity(images=len(images), largest_difference=difference)
