"""A smaller file of a finished job's model, and how often it labels the job's target as the original does."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from acclimate.core.contract.job import Listener, Progress
from acclimate.core.contract.result import CONVERSION_FILE, Conversion, Precision, converted_name
from acclimate.core.data.images.decode import pixel_batches
from acclimate.core.data.imageset import ImageRecord, ImageSet
from acclimate.core.export.precision import write_fp16, write_int8
from acclimate.core.inference.engine import Engine
from acclimate.core.inference.model import Model

MOST_CHANGED = 0.1
"""A file that changes more of the labels is broken. Below that, the user judges by the measured agreement."""
MOST_CHECKED = 2000
_EXAMPLES = 16
_BATCH = 64


def convert(original: Path, precision: Precision, target: ImageSet, out: Path, listener: Listener) -> Conversion:
    """Write `CONVERSION_FILE` into `out` and, unless it is withheld, the converted model."""

    def telling(stage: str, start: float, end: float) -> Callable[[float], None]:
        return lambda share: listener(Progress(stage=stage, fraction=start + share * (end - start), device="cpu"))

    telling("Converting", 0, 0)(0)
    images = sorted(target.images, key=lambda image: image.sha256)[:MOST_CHECKED]  # as good as a random sample
    file = out / converted_name(precision)
    if precision == "int8":
        examples, model = [image.file for image in images[:_EXAMPLES]], Model(original)
        write_int8(original, file, next(pixel_batches(examples, model.size, _EXAMPLES, model.decoding)))
        del model
    else:
        write_fp16(original, file)
    cuda = precision != "int8"  # the original runs where the new file does, or their speeds would compare devices
    before, original_seconds, _ = _label(original, cuda, images, telling("Labelling with the original", 0.1, 0.6))
    after, seconds, provider = _label(file, cuda, images, telling("Labelling with the new file", 0.6, 1))
    changed = int((before != after).sum())
    conversion = Conversion(
        images=len(images),
        agreement=1 - changed / len(images),
        withheld=changed > MOST_CHANGED * len(images),
        size=file.stat().st_size,
        original_size=original.stat().st_size,
        speed=original_seconds / seconds,
        provider=provider,
    )
    if conversion.withheld:
        file.unlink()
    (out / CONVERSION_FILE).write_text(conversion.model_dump_json(), encoding="utf-8")
    return conversion


def _label(
    file: Path, cuda: bool, images: Sequence[ImageRecord], on_progress: Callable[[float], None]
) -> tuple[NDArray[np.intp], float, str]:
    """The labels, the seconds that the model took, and the provider that ran it."""
    labels: list[np.intp] = []
    seconds = 0.0
    with Engine(file, cuda=cuda) as engine:
        for pixels in pixel_batches([image.file for image in images], engine.model.size, _BATCH, engine.model.decoding):
            start = time.perf_counter()
            labels += [future.result()["probabilities"].argmax() for future in list(map(engine.submit, pixels))]
            seconds += time.perf_counter() - start
            on_progress(len(labels) / len(images))
    return np.array(labels), seconds, engine.model.provider
