"""The user's present model, as its labels for the target: from a table, or by running an ONNX classifier."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import scipy
from numpy.typing import NDArray

from acclimate.core.contract.result import Baseline
from acclimate.core.data.images.decode import decode
from acclimate.core.data.images.decoding import USUAL, Decoding
from acclimate.core.data.imageset import ImageRecord, ImageSet
from acclimate.core.data.names import counted, quoted
from acclimate.core.data.tables.choice import UNCHOSEN, TableChoice, TableReading
from acclimate.core.data.tables.labels import read_table
from acclimate.core.data.tables.matching import ClassIndex
from acclimate.core.errors import AcclimateError
from acclimate.core.inference.model import CPU

SCALINGS = (
    ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    ((0, 0, 0), (255, 255, 255)),
    ((127.5, 127.5, 127.5), (127.5, 127.5, 127.5)),
    ((0, 0, 0), (1, 1, 1)),
)
"""Means and deviations: ImageNet's, then for 0 to 1, −1 to 1 and 0 to 255."""
TRIAL_IMAGES, LEAST_PER_CLASS = 100, 5
LEAST_MERIT = 0.5  # a convention
"""How far from guessing to perfect it must get on the source, for us to believe that it is run as it should be."""
_INSTEAD = "Give a table of its predictions instead, with the columns path and label."
NO_SOURCE_TO_TRY = (
    f"With no source, nothing shows how your present model scales its pixels, so it cannot be compared with. {_INSTEAD}"
)


def is_model(file: Path) -> bool:
    return file.suffix.lower() == ".onnx"


def classes_of(file: Path) -> list[str]:
    """Return the classes of a model that Acclimate exported. Any other has none."""
    classifier = _Classifier(file, USUAL)
    return json.loads(classifier.metadata["classes"]) if classifier.is_ours else []


def read_baseline(
    table: Path, target: ImageSet, classes: Sequence[str], choice: TableChoice = UNCHOSEN
) -> tuple[Baseline, TableReading]:
    """Read the baseline's labels from a table. A label that is none of the classes is kept, and counts as wrong."""
    read = read_table(table, target, classes, choice, "predictions")
    labels = read.labels
    if missing := [image.path for image in target.images if image.path not in labels]:
        raise AcclimateError(
            "baseline_incomplete",
            f"'{table.name}' has no label for {counted(len(missing), 'target image')}, such as {quoted(missing[:3])}. "
            "Give your model's label for each.",
        )
    return Baseline(name=table.name, labels={image.sha256: labels[image.path] for image in target.images}), read.reading


def load_baseline(
    file: Path, source: ImageSet, target: ImageSet, decoding: Decoding, on_progress: Callable[[float], None]
) -> Baseline:
    """Return the baseline's labels for the target, from a `BASELINE_FILE` or by running an ONNX classifier."""
    if not is_model(file):
        return Baseline.model_validate_json(file.read_bytes())
    classifier = _Classifier(file, decoding)
    is_exact = bool(source.images) or classifier.is_ours
    find = classifier.convention if is_exact else partial(classifier.guessed_convention, target)
    scaling, names = find(source, lambda: on_progress(0))
    labels = {}
    for done, image in enumerate(target.images, 1):
        scores = classifier.run(image, scaling)
        labels[image.sha256] = names[max(names, key=lambda output: scores[output])]
        on_progress(done / len(target.images))
    return Baseline(name=file.name, labels=labels, is_exact=is_exact or classifier.takes_bytes)


class _Classifier:
    """Run an ONNX model that takes one RGB image, channels first or last, and gives a score for each class."""

    def __init__(self, file: Path, decoding: Decoding) -> None:
        try:
            self._session = onnxruntime.InferenceSession(file.read_bytes(), providers=[CPU])
            [self._input] = self._session.get_inputs()
            _, *sides = self._input.shape
            self._is_planar = sides[0] == 3
            height, width = sides[1:] if self._is_planar else sides[:2]
        except Exception as error:  # onnxruntime's exceptions share no narrower base
            raise _refusal("is no single ONNX file that takes one batch of RGB images") from error
        self.metadata = self._session.get_modelmeta().custom_metadata_map
        preprocessing = json.loads(self.metadata["preprocessing"]) if self.is_ours else {"size": 224}
        own, self._decoding = preprocessing["size"], Decoding.of_model(preprocessing) if self.is_ours else decoding
        self._size = tuple(side if isinstance(side, int) else own for side in (width, height))

    @property
    def is_ours(self) -> bool:
        return self._session.get_modelmeta().producer_name == "acclimate" and "preprocessing" in self.metadata

    @property
    def takes_bytes(self) -> bool:
        return bool(self._input.type == "tensor(uint8)")

    def run(self, image: ImageRecord, scaling: int) -> NDArray[np.float32]:
        pixels = np.asarray(decode(image.file, self._decoding).resize((self._size[0], self._size[1])))
        if not self.takes_bytes:
            mean, deviation = SCALINGS[scaling]
            pixels = ((pixels - mean) / deviation).astype(np.float16 if "16" in self._input.type else np.float32)
        try:
            batch = (pixels.transpose(2, 0, 1) if self._is_planar else pixels)[None]
            scores = np.ravel(self._session.run(None, {self._input.name: batch})[0]).astype(np.float32)
        except Exception as error:
            raise _refusal(f"does not run on one RGB image ({str(error)[:200]})") from error
        # One score is the second class's chance, or its logit.
        return scores if len(scores) > 1 else np.r_[0.5 if 0 <= scores[0] <= 1 else 0, scores]

    def convention(self, source: ImageSet, on_image: Callable[[], None]) -> tuple[int, dict[int, str]]:
        """Find the pixel scaling and each output's class from the source's labels, since a file rarely says either."""
        classes = source.classes
        if self.is_ours:
            found = enumerate(map(ClassIndex(classes).find, json.loads(self.metadata["classes"])))
            if not (names := {output: meant[0] for output, meant in found if meant}):
                raise _refusal("has none of the source's classes")
            return len(SCALINGS) - 1, names
        images = sorted(source.images, key=lambda image: image.sha256)
        each = max(LEAST_PER_CLASS, TRIAL_IMAGES // len(classes))
        members = [[image for image in images if image.label == name][:each] for name in classes]
        trials = []
        for scaling in range(1 if self.takes_bytes else len(SCALINGS)):
            recalls = []
            for alike in members:
                scores = np.array([self.run(image, scaling) for image in alike])
                recalls.append(np.bincount(scores.argmax(1), minlength=scores.shape[1]) / len(alike))
                on_image()
            rows, outputs = scipy.optimize.linear_sum_assignment(recalls, maximize=True)
            names = {int(output): classes[row] for row, output in zip(rows, outputs, strict=True)}
            trials.append((np.array(recalls)[rows, outputs].sum() / len(classes), scaling, names))
        accuracy, scaling, names = max(trials, key=lambda trial: trial[0])
        if accuracy < LEAST_MERIT + (1 - LEAST_MERIT) / len(classes):
            raise _refusal(f"gets only {accuracy:.0%} of the source right with any usual scaling of its pixels")
        return scaling, names

    def guessed_convention(
        self, target: ImageSet, source: ImageSet, on_image: Callable[[], None]
    ) -> tuple[int, dict[int, str]]:
        """Guess the scaling with no source, as the one that tells the target's images apart best.

        The outputs are taken to be the classes in their order.
        """
        images, information = sorted(target.images, key=lambda image: image.sha256)[:TRIAL_IMAGES], []
        for scaling in range(1 if self.takes_bytes else len(SCALINGS)):
            scores = np.array([self.run(image, scaling) for image in images])
            if scores.shape[1] != len(source.classes):
                raise _refusal(f"has {scores.shape[1]} classes. Name them all, in the order of its outputs")
            are_chances = scores.min() >= 0 and np.allclose(scores.sum(1), 1, atol=0.01)
            chances = scores if are_chances else scipy.special.softmax(scores, axis=1)
            information.append(scipy.special.entr(chances.mean(0)).sum() - scipy.special.entr(chances).sum(1).mean())
            on_image()
        return int(np.argmax(information)), dict(enumerate(source.classes))


def _refusal(cause: str) -> AcclimateError:
    return AcclimateError("baseline_invalid", f"Your present model {cause}. {_INSTEAD}")
