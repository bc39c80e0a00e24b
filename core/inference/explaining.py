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
        """The centre of the part that speaks most for the class, as shares of the width and the height."""
        rows, columns = self.scores.shape
        row, column = divmod(int(self.scores.argmax()), columns)
        return (column + 0.5) / columns, (row + 0.5) / rows

    def png(self) -> bytes:
        """Tint the image from blue to yellow, where most speaks for the class, and draw a ring around the peak."""
        side = min(max(*self.image.size, SMALLEST), LARGEST)
        width, height = size = tuple(max(1, round(each * side / max(self.image.size))) for each in self.image.size)
        shares = self.scores.clip(0) / max(self.scores.max(), 1e-12)
        heat = Image.fromarray(np.uint8(255 * shares)).resize(size, Image.Resampling.BICUBIC)
        colours = ImageOps.colorize(heat, black="#101870", mid="#20c0a0", white="#fff000")
        picture = Image.blend(self.image.resize(size).convert("L").convert("RGB"), colours, 0.5)
        if shares.any():
            for colour, grown, thickness in (("black", 2, 7), ("white", 0, 3)):
                centre = self.peak[0] * width, self.peak[1] * height
                ImageDraw.Draw(picture).circle(centre, side / 16 + grown, outline=colour, width=thickness)
        picture.save(file := io.BytesIO(), "PNG")
        return file.getvalue()


class Explainer:
    """Makes heat maps with any model that Acclimate exported, on the CPU. Threads may share one."""

    def __init__(self, file: Path, *, threads: int = 0) -> None:
        self._layers = _patch_tensors(file)
        with tempfile.TemporaryDirectory(prefix="acclimate-") as folder:
            opened = _with_outputs(file, [*self._layers, *_NECK_AND_HEAD], Path(folder)) if self._layers else file
            self._model = Model(opened, threads=threads)
        self.classes, self.decoding = self._model.classes, self._model.decoding

    def explain(self, image: Image.Image, class_name: str | None = None) -> HeatMap:
        """Show what speaks for a class, by default the one that the model gives the image."""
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
            scores = _patch_scores(outputs, self._layers, lead)
        else:
            scores = _occlusion(self._model, pixels, outputs, lead)
        return HeatMap(image, class_name, label, scores.reshape(math.isqrt(len(scores)), -1))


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
    """Divide the pooled layers' part of a class's lead among the patches."""
    usual, scale, factors, axes, head = (outputs[name] for name in _NECK_AND_HEAD)
    tokens = np.stack([outputs[name][0] for name in layers], axis=1).astype(np.float32)  # [patches, layers, width]
    offsets = tokens - tokens.mean(0)
    squares, is_largest = offsets**2, tokens == tokens.max(0)
    # The features end with each layer's mean, deviation and maximum.
    slopes, usual = (
        each[-3 * tokens[0].size :].reshape(len(layers), 3, -1).swapaxes(0, 1)
        for each in (axes @ (head[: axes.shape[1]] @ lead) * scale * factors[0], usual)
    )
    shares = (
        (tokens - usual[0]) / len(tokens),
        (np.sqrt(squares.mean(0)) - usual[1]) * (squares + 1e-12) / (squares + 1e-12).sum(0),
        (tokens - usual[2]) * is_largest / is_largest.sum(0),
    )
    return np.asarray(np.einsum("spld,sld->p", shares, slopes))


def _occlusion(model: Model, pixels: NDArray[np.uint8], outputs: Scores, lead: Floats) -> Floats:
    """Return how much a class's lead falls when each part of the image is covered with the image's mean colour."""
    edges, colour = np.linspace(0, model.size, COVERS + 1).round().astype(int), pixels.mean((0, 1))
    probabilities = [outputs["probabilities"][0]]
    for row, column in product(range(COVERS), repeat=2):
        covered = pixels.copy()
        covered[edges[row] : edges[row + 1], edges[column] : edges[column + 1]] = colour
        probabilities.append(model.run(covered[None])["probabilities"][0])
    leads = np.log(np.clip(probabilities, 1e-30, None)) @ lead
    return np.asarray(leads[0] - leads[1:])
