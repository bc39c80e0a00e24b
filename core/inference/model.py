"""An exported `model.onnx`, opened with onnxruntime."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from PIL import Image

from core.data.decode import resize
from core.errors import AcclimateError


class Model:
    def __init__(self, file: Path) -> None:
        try:
            self._session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
            metadata = self._session.get_modelmeta().custom_metadata_map
            self.classes: list[str] = json.loads(metadata["classes"])
            self.size: int = json.loads(metadata["preprocessing"])["size"]
        except Exception as error:  # onnxruntime's exceptions share no narrower base
            raise AcclimateError(
                "model_invalid", f"{file.name} is not a model that Acclimate exported, or it is damaged. ({error})"
            ) from error

    def run(self, pixels: NDArray[np.uint8]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """RGB `[N, H, W, 3]` → probabilities `[N, C]` and novelty `[N]`."""
        probabilities, novelty = self._session.run(["probabilities", "novelty"], {"image": pixels})
        return probabilities, novelty

    def classify(self, images: Sequence[Image.Image]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Like `run`, for decoded images of any sizes."""
        return self.run(np.stack([resize(image, self.size) for image in images]))
