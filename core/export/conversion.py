"""A smaller file of a version, how often it labels the target as the original does, and what it may accept."""

import shutil
import time
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from acclimate.core.arrays import Floats
from acclimate.core.contract.goals import Accuracy, Rule
from acclimate.core.contract.job import Listener, Progress
from acclimate.core.contract.result import CONVERSION_FILE, Conversion, Precision, converted_name
from acclimate.core.data.images.decode import pixel_batches
from acclimate.core.data.imageset import ImageRecord, ImageSet
from acclimate.core.export.model import THRESHOLD, threshold_of, write_model
from acclimate.core.export.precision import check_fp16_range, write_fp16, write_int8
from acclimate.core.inference.engine import Engine
from acclimate.core.inference.model import CUDA, Model, Scores
from acclimate.core.inference.scoring import labelled_accuracy
from acclimate.core.learning.draft import Draft
from acclimate.core.learning.head import SHARPNESS, Decisions, probabilities
from acclimate.core.learning.ladder import FAST, MATCHING, choose
from acclimate.core.measuring.accuracy import LEAST_IMAGES, SAME

MOST_CHANGED = 0.1
"""A file of lower precision that changes more of the labels is broken. Below that, the user judges by the figure."""
LEAST_GAIN = 1.2
"""`fast` is in int8 only if that is so many times as fast. Without the processor's VNNI, it hardly is."""
MOST_CHECKED = 2000
_EXAMPLES = 16
_BATCH = 64


class _Pass(NamedTuple):
    """Hold the result of running one model file on the images."""

    scores: Floats
    """Like a head's."""
    seconds: float
    """For each image."""
    provider: str

    def agreement(self, other: "_Pass", first: int | None = None) -> float:
        return float(np.mean((Decisions.of(self.scores).labels == Decisions.of(other.scores).labels)[:first]))


def convert(
    original: Path,
    precision: Precision,
    target: ImageSet,
    out: Path,
    listener: Listener,
    version: Draft | None = None,
    milliseconds: float | None = None,
) -> Conversion:
    """Write `CONVERSION_FILE` into `out` and, unless it is withheld, the converted model.

    `version` is the one that `original` was made of. The new file accepts only what its own decisions prove.
    With `milliseconds`, `fast` has the best network that takes no longer for an image.
    """

    def telling(stage: str, start: float, end: float) -> Callable[[float], None]:
        return lambda share: listener(Progress(stage=stage, fraction=start + share * (end - start), device="cpu"))

    file, images = out / converted_name(precision), _images(target, version)
    cuda = precision == "fp16"  # the original runs where the new file does, or their speeds would compare devices
    plain = before = _label(original, version, cuda, images, telling("Timing the original", 0, 0.3))
    source, own = original, version
    if precision == "fast" and version:
        wish = (milliseconds, MATCHING) if milliseconds else (version.milliseconds, FAST)
        if (own := version.on(choose(version.ladder, *wish))) is not version:
            write_model(own, source := out / "float32.onnx")
            plain = _label(source, own, cuda, images, telling("Timing a cheaper network", 0.3, 0.4))
    telling("Converting", 0.4, 0.4)(0)
    _write_smaller(source, file, images, is_fp16=cuda)
    after = _label(file, None, cuda, images, telling("Labelling with the new file", 0.5, 1))
    is_worth_it = after.agreement(plain) >= 1 - SAME and plain.seconds >= LEAST_GAIN * after.seconds
    if precision == "fast" and not is_worth_it:
        shutil.copyfile(source, file)
        after = plain
    if source != original:
        source.unlink()
    deviations = (after.scores - plain.scores)[: len(own.queue.rows) if own else 0]
    # Two networks agree more on the images that both were fitted to, so only the test images compare them.
    compared = len(deviations) if own is not version and len(deviations) else len(images)
    conversion = Conversion(
        images=compared,
        agreement=after.agreement(before, compared),
        withheld=after.agreement(plain) < 1 - MOST_CHANGED,
        size=file.stat().st_size,
        original_size=original.stat().st_size,
        speed=before.seconds / after.seconds,
        provider=after.provider,
        milliseconds=1000 * after.seconds,
        exported=own and own.evidence.facts.networks[own.head.network].exported,
        is_int8=not cuda and after is not plain,
        accuracy=own and _own_accuracy(own, deviations),
        rule=own and _own_rule(own, deviations),
    )
    _write_figures(file, conversion)
    conversion.size = file.stat().st_size
    if conversion.withheld:
        file.unlink()
    (out / CONVERSION_FILE).write_text(conversion.model_dump_json(), encoding="utf-8")
    return conversion


def _images(target: ImageSet, version: Draft | None) -> list[ImageRecord]:
    """Take the version's test images in their order, and then others by their hashes, which is as good as at random."""
    by_hash = {image.sha256: image for image in sorted(target.images, key=lambda image: image.sha256)}
    tests = [by_hash.pop(version.evidence.sha256(row)) for row in version.queue.rows] if version else []
    return [*tests, *by_hash.values()][: max(len(tests), MOST_CHECKED)]


def _write_smaller(source: Path, file: Path, images: Sequence[ImageRecord], *, is_fp16: bool) -> None:
    model = Model(source)
    examples = next(pixel_batches([image.file for image in images[:_EXAMPLES]], model.size, _EXAMPLES, model.decoding))
    del model
    if is_fp16:
        check_fp16_range(source, examples)
        write_fp16(source, file)
    else:
        write_int8(source, file, examples)


def _label(
    file: Path, version: Draft | None, cuda: bool, images: Sequence[ImageRecord], on_progress: Callable[[float], None]
) -> _Pass:
    """Run `file` on the images and time it. If it is that of `version`, the scores are known, so one batch runs."""
    outputs: list[Scores] = []
    seconds, files = 0.0, [image.file for image in images[: _BATCH if version else None]]
    with Engine(file, cuda=cuda) as engine:
        for pixels in pixel_batches(files, engine.model.size, _BATCH, engine.model.decoding):
            if not outputs and engine.model.provider == CUDA:  # a first run also loads the kernels
                wait(list(map(engine.submit, pixels)))
            start = time.perf_counter()
            outputs += [future.result() for future in list(map(engine.submit, pixels))]
            seconds += time.perf_counter() - start
            on_progress(len(outputs) / len(files))
    if version:
        rows = version.evidence.rows([image.sha256 for image in images])
        scores = version.scores(np.array([rows[image.sha256][0] for image in images]))
        known = zip(probabilities(scores), Decisions.of(scores).unknown, strict=True)
        outputs = [{"probabilities": each, "unknown": is_unknown} for each, is_unknown in known]
    return _Pass(np.array(list(map(_scores, outputs))), seconds / len(files), engine.model.provider)


def _scores(outputs: Scores) -> Floats:
    """Turn a file's outputs into scores relative to the top class's. "None of these" gets 1 if unknown, else −1."""
    logits = np.log(outputs["probabilities"].clip(1e-30))
    return np.append((logits - logits.max()) / SHARPNESS, 2 * outputs.get("unknown", 0) - 1)


def _own_accuracy(version: Draft, deviations: Floats) -> Accuracy | None:
    """Measure the file's accuracy. `deviations` are its scores less the head's, for the images of the queue."""
    queue, is_counted = version.queue, version.queue.counted()
    labels = Decisions.of(version.untaught_scores(queue.rows) + deviations).labels
    right = (labels == queue.truths)[is_counted]
    return labelled_accuracy(int(right.sum()), len(right)) if len(right) >= LEAST_IMAGES else None


def _own_rule(version: Draft, deviations: Floats) -> Rule | None:
    outcome = version.check_with(deviations) if version.rule and version.rule.is_guaranteed else None
    return outcome and outcome.rule


def _write_figures(file: Path, conversion: Conversion) -> None:
    """Write the conversion's figures and its rule into the file.

    Without a rule of its own the file accepts nothing, whatever the original does.
    """
    model, rule = onnx.load(file), conversion.rule
    for tensor in model.graph.initializer:
        if tensor.name in (THRESHOLD, "rule.thresholds"):  # the second is release 0.2.0's
            values = np.full(tensor.dims, threshold_of(rule), np.float32)
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    metadata = {entry.key: entry.value for entry in model.metadata_props if entry.key != "rule"}
    metadata["conversion"] = conversion.model_dump_json(include={"images", "agreement", "milliseconds", "accuracy"})
    onnx.helper.set_model_props(model, metadata | ({"rule": rule.model_dump_json()} if rule else {}))
    onnx.save(model, file)
