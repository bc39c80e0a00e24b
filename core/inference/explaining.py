"""Where in an image an exported model finds a class. It needs no torch.

The head is linear in the statistics of a transformer's patches, so their part of a score divides exactly among the
patches. Any other model is shown the image with one part after another covered.
"""

import io
import math
import mmap
import shutil
import tempfile
from dataclasses import dataclass
from itertools import count, product, takewhile
from pathlib import Path

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps

from acclimate.core.arrays import Floats
from acclimate.core.data.images.decode import resize
from acclimate.core.data.names import quoted
from acclimate.core.errors import AcclimateError
from acclimate.core.inference.model import Model, Scores

PATCHES = "patches/{}"
"""Within the backbone, the name of the normalised patch tokens after each pooled block, counted from 0."""
_NECK_AND_HEAD = "neck/mean", "neck/scale", "neck/factors", "neck/axes", "head/classes"
BLUR = 1.0  # in patches; 0.8 to 1.3 score alike on the first case of `benchmarks.heat`
COVERS = 7  # along each side; a finer grid takes too long on a CPU
SMALLEST, LARGEST = 512, 1024
"""The bounds on a picture's longer side, in pixels."""


@dataclass(frozen=True, eq=False)
class HeatMap:
    image: Image.Image
    class_name: str
    label: str
    """The model's own, whichever class is shown."""
    scores: Floats
    """`[rows, columns]`: how much each part of the image speaks for the class."""

    @property
    def peak(self) -> tuple[float, float]:
        """Return the place that speaks most for the class, as shares of the width and the height."""
        row, column = divmod(int(self._stretched((SMALLEST, SMALLEST)).argmax()), SMALLEST)
        return (column + 0.5) / SMALLEST, (row + 0.5) / SMALLEST

    def png(self) -> bytes:
        """Return a PNG of the image, tinted yellow where it speaks most for the class, with a ring at the peak."""
        side = min(max(*self.image.size, SMALLEST), LARGEST)
        width, height = (max(1, round(each * side / max(self.image.size))) for each in self.image.size)
        heat = self._stretched((width, height)).clip(0)
        levels = Image.fromarray((255 * heat / max(heat.max(), 1e-12)).astype(np.uint8))
        colours = ImageOps.colorize(levels, black="#101870", mid="#20c0a0", white="#fff000")
        # The image's own colours would pass for heat.
        picture = Image.blend(self.image.resize(levels.size).convert("L").convert("RGB"), colours, 0.45)
        if heat.any():
            x, y = self.peak
            for colour, grown, thickness in (("black", 2, 7), ("white", 0, 3)):
                ImageDraw.Draw(picture).circle((x * width, y * height), side / 14 + grown, None, colour, thickness)
        picture.save(file := io.BytesIO(), "PNG")
        return file.getvalue()

    def _stretched(self, size: tuple[int, int]) -> Floats:
        return np.asarray(Image.fromarray(self.scores.astype(np.float32)).resize(size, Image.Resampling.BICUBIC))


class Explainer:
    """Make heat maps on the CPU with any model that Acclimate exported. Threads may share one explainer."""

    def __init__(self, file: Path, *, threads: int = 0) -> None:
        self._layers = _patch_tensors(file)
        with tempfile.TemporaryDirectory(prefix="acclimate-") as folder:
            opened = _with_outputs(file, [*self._layers, *_NECK_AND_HEAD], Path(folder)) if self._layers else file
            self._model = Model(opened, threads=threads)
        self.classes, self.decoding = self._model.classes, self._model.decoding

    def explain(self, image: Image.Image, class_name: str | None = None) -> HeatMap:
        """Return a heat map of what speaks for a class, by default the one that the model gives the image."""
        if class_name is not None and class_name not in self.classes:
            choices = quoted(self.classes, 10)
            raise AcclimateError("unknown_class", f"{quoted([class_name])} is not a class; choose from {choices}.")
        pixels = resize(image := image.convert("RGB"), self._model.size)
        outputs = self._model.run(pixels[None])
        label = self.classes[outputs["probabilities"].argmax()]
        class_name = label if class_name is None else class_name
        is_shown = np.array(self.classes) == class_name
        lead = np.where(is_shown, 1, -1 / (len(self.classes) - 1)).astype(np.float32)  # over the others' mean
        # Beside its axes the neck gives two values. Any more are the opinion of a head that the job trained.
        if self._layers and len(outputs["head/classes"]) == outputs["neck/axes"].shape[1] + 2:
            scores = _smoothed(_patch_scores(outputs, self._layers, lead))
        else:
            scores = _occlusion(self._model, pixels, outputs, lead)
        return HeatMap(image, class_name, label, scores)


def _patch_tensors(file: Path) -> list[str]:
    """Find the names of the patch tokens in a file without loading it."""
    names = (f"backbone/{PATCHES.format(number)}" for number in count())
    try:
        with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return list(takewhile(lambda name: content.find(name.encode()) >= 0, names))
    except (OSError, ValueError):  # `Model` says what is wrong with a missing or empty file
        return []


def _with_outputs(file: Path, names: list[str], folder: Path) -> Path:
    """Copy a model into `folder`, with more outputs. Protobuf reads messages that follow each other as one."""
    graph = onnx.GraphProto(output=map(onnx.helper.make_empty_tensor_value_info, names))
    with (copy := shutil.copyfile(file, folder / file.name)).open("ab") as stream:
        stream.write(onnx.ModelProto(graph=graph).SerializeToString())
    return copy


def _patch_scores(outputs: Scores, layers: list[str], lead: Floats) -> Floats:
    """Divide the pooled layers' part of a class's lead among the patches. Return `[rows, columns]`.

    A patch's share of a mean or a deviation is what it adds beyond the usual value. A maximum belongs to one patch.
    """
    usual, scale, factors, axes, head = (outputs[name] for name in _NECK_AND_HEAD)
    tokens = np.stack([outputs[name][0] for name in layers], axis=1).astype(np.float32)  # [patches, layers, width]
    squares, is_largest = (tokens - tokens.mean(0)) ** 2, tokens == tokens.max(0)
    # The features end with each layer's mean, deviation and maximum.
    slopes, usual = (
        each[-3 * tokens[0].size :].reshape(len(layers), 3, -1).swapaxes(0, 1)
        for each in (axes @ (head[: axes.shape[1]] @ lead) * scale * factors[0], usual)
    )
    shares = (
        (tokens - usual[0]) / len(tokens),
        (squares / np.sqrt(squares.mean(0) + 1e-12) - usual[1]) / len(tokens),
        (tokens - usual[2]) * is_largest / is_largest.sum(0),
    )
    return np.asarray(np.einsum("spld,sld->p", shares, slopes)).reshape(math.isqrt(len(tokens)), -1)


def _smoothed(scores: Floats) -> Floats:
    """Keep what neighbouring patches agree on.

    A transformer stores facts about the whole image in a few lone patches, so none may exceed its best neighbour.
    The patches around a mark score as high as those on it, so a blur moves the peak to its middle.
    """
    windows = sliding_window_view(np.pad(scores, 1), (3, 3)).reshape(*scores.shape, 9)
    agreed = np.minimum(scores, np.delete(windows, 4, axis=2).max(2)).clip(0)
    places = np.arange(len(scores))
    blur = np.exp(-0.5 * ((places[:, None] - places) / BLUR) ** 2)
    return np.asarray(blur @ agreed @ blur)


def _occlusion(model: Model, pixels: NDArray[np.uint8], outputs: Scores, lead: Floats) -> Floats:
    """Return how much a class's lead falls when each part of the image is covered with the image's mean colour."""
    edges, colour = np.linspace(0, model.size, COVERS + 1).round().astype(int), pixels.mean((0, 1))
    probabilities = [outputs["probabilities"][0]]
    for row, column in product(range(COVERS), repeat=2):
        covered = pixels.copy()
        covered[edges[row] : edges[row + 1], edges[column] : edges[column + 1]] = colour
        probabilities.append(model.run(covered[None])["probabilities"][0])
    leads = np.log(np.clip(probabilities, 1e-30, None)) @ lead
    return np.asarray(leads[0] - leads[1:]).reshape(COVERS, COVERS)
