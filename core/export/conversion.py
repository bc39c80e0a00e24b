"""A smaller file of a version, how often it labels the target as the original does, and what it may accept."""

import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnx

from acclimate.core.arrays import Floats
from acclimate.core.contract.goals import Rule
from acclimate.core.contract.job import Listener, Progress
from acclimate.core.contract.result import CONVERSION_FILE, Conversion, Precision, converted_name
from acclimate.core.data.images.decode import pixel_batches
from acclimate.core.data.imageset import ImageRecord, ImageSet
from acclimate.core.export.model import THRESHOLD, threshold_of
from acclimate.core.export.precision import check_fp16_range, write_fp16, write_int8
from acclimate.core.inference.engine import Engine
from acclimate.core.inference.model import Model, Scores
from acclimate.core.learning.draft import Draft
from acclimate.core.learning.head import SHARPNESS

MOST_CHANGED = 0.1
"""A file that changes more of the labels is broken. Below that, the user judges by the measured agreement."""
MOST_CHECKED = 2000
_EXAMPLES = 16
_BATCH = 64


def convert(
    original: Path, precision: Precision, target: ImageSet, out: Path, listener: Listener, version: Draft | None = None
) -> Conversion:
    """Write `CONVERSION_FILE` into `out` and, unless it is withheld, the converted model.

    `version` is the one that `original` was made of. The new file accepts only what its own decisions prove.
    """

    def telling(stage: str, start: float, end: float) -> Callable[[float], None]:
        return lambda share: listener(Progress(stage=stage, fraction=start + share * (end - start), device="cpu"))

    telling("Converting", 0, 0)(0)
    images = sorted(target.images, key=lambda image: image.sha256)[:MOST_CHECKED]  # as good as a random sample
    tests = _test_images(version, target)
    images = [*tests, *sorted(set(images) - set(tests), key=lambda image: image.sha256)][
        : max(len(tests), MOST_CHECKED)
    ]
    file = out / converted_name(precision)
    model = Model(original)
    examples = next(pixel_batches([image.file for image in images[:_EXAMPLES]], model.size, _EXAMPLES, model.decoding))
    del model
    if precision == "int8":
        write_int8(original, file, examples)
    else:
        check_fp16_range(original, examples)
        write_fp16(original, file)
    cuda = precision != "int8"  # the original runs where the new file does, or their speeds would compare devices
    before, original_seconds, _ = _label(original, cuda, images, telling("Labelling with the original", 0.1, 0.6))
    after, seconds, provider = _label(file, cuda, images, telling("Labelling with the new file", 0.6, 1))
    changed = int((before[:, :-1].argmax(1) != after[:, :-1].argmax(1)).sum())
    rule = _own_rule(version, before[: len(tests)], after[: len(tests)]) if version and tests else None
    _write_rule(file, rule)
    conversion = Conversion(
        images=len(images),
        agreement=1 - changed / len(images),
        withheld=changed > MOST_CHANGED * len(images),
        size=file.stat().st_size,
        original_size=original.stat().st_size,
        speed=original_seconds / seconds,
        provider=provider,
        rule=rule,
    )
    if conversion.withheld:
        file.unlink()
    (out / CONVERSION_FILE).write_text(conversion.model_dump_json(), encoding="utf-8")
    return conversion


def _label(
    file: Path, cuda: bool, images: Sequence[ImageRecord], on_progress: Callable[[float], None]
) -> tuple[Floats, float, str]:
    """Return scores like a head's, the seconds that the model took, and the provider that ran it."""
    labels: list[Floats] = []
    seconds = 0.0
    with Engine(file, cuda=cuda) as engine:
        for pixels in pixel_batches([image.file for image in images], engine.model.size, _BATCH, engine.model.decoding):
            start = time.perf_counter()
            labels += [_scores(future.result()) for future in list(map(engine.submit, pixels))]
            seconds += time.perf_counter() - start
            on_progress(len(labels) / len(images))
    return np.array(labels), seconds, engine.model.provider


def _scores(outputs: Scores) -> Floats:
    """They are measured from the top class's. "None of these" gets 1 for an unknown image, and −1 for any other."""
    logits = np.log(outputs["probabilities"].clip(1e-30))
    return np.append((logits - logits.max()) / SHARPNESS, 2 * outputs.get("unknown", 0) - 1)


def _test_images(version: Draft | None, target: ImageSet) -> list[ImageRecord]:
    """Return the images on which a proved goal has to be proved again."""
    if not (version and version.rule and version.rule.is_guaranteed and version.check):
        return []
    by_hash = {image.sha256: image for image in target.images}
    return [by_hash[version.evidence.sha256(row)] for row in version.queue.rows]


def _own_rule(version: Draft, before: Floats, after: Floats) -> Rule | None:
    outcome = version.check_with(after - before)
    return outcome and outcome.rule


def _write_rule(file: Path, rule: Rule | None) -> None:
    """Without a `rule` of its own the file accepts nothing, whatever the original does."""
    model = onnx.load(file)
    for tensor in model.graph.initializer:
        if tensor.name in (THRESHOLD, "rule.thresholds"):  # the second is release 0.2.0's
            values = np.full(tensor.dims, threshold_of(rule), np.float32)
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    metadata = {entry.key: entry.value for entry in model.metadata_props if entry.key != "rule"}
    onnx.helper.set_model_props(model, metadata | ({"rule": json.dumps(rule.model_dump())} if rule else {}))
    onnx.save(model, file)
