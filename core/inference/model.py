"""An exported `model.onnx`, opened with onnxruntime."""

import json
import shutil
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from PIL import Image

from acclimate.core.data.images.decode import resize
from acclimate.core.data.images.decoding import Decoding
from acclimate.core.errors import AcclimateError
from acclimate.core.files import file_sha256

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
OUTPUTS = ("probabilities", "novelty", "reliability", "unknown", "accept", "departure")
"""A model of release 0.1.0 has only the first two."""
Scores = dict[str, NDArray[np.float32]]
"""By output: of a batch, or of one image."""
UNLIKE = 0.5
"""A novelty above this is further out than 95% of the job's own images were."""
_CUDA_OPTIONS = {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}
"""With the default search for kernels, a ConvNet's first run at each batch size takes several times as long."""
_QUANTISER = "onnx.quantize"
"""The producer that every int8 file names. Its integer operators are made for the CPU, and were checked there."""

onnxruntime.disable_telemetry_events()  # Windows builds that trace through the system ignore ORT_DISABLE_TELEMETRY


def offers_cuda() -> bool:
    """Say whether CUDA is on offer. The GPU build lists it on any machine, so this looks for the driver too."""
    return CUDA in onnxruntime.get_available_providers() and shutil.which("nvidia-smi") is not None


class Model:
    def __init__(self, file: Path, *, cuda: bool = False, threads: int = 0) -> None:
        """Open the file. A run uses `threads`, or all cores if 0. An int8 file runs on the CPU, even with `cuda`."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        try:
            self._session = onnxruntime.InferenceSession(file, options, providers=[CPU])
            metadata = self._session.get_modelmeta().custom_metadata_map
            self.classes: list[str] = json.loads(metadata["classes"])
            preprocessing = json.loads(metadata["preprocessing"])
            self.size: int = preprocessing["size"]
            self.decoding = Decoding.of_model(preprocessing)
            self.target_counts: list[int] = json.loads(metadata.get("target_counts", "[]"))
            """The target's images by label. Empty in a model of release 0.1.0."""
            self.goal_class: str | None = (json.loads(metadata.get("rule", "null")) or {}).get("class_name")
            """The class whose misses its rule bounds."""
            self.outputs = {output.name: output.shape[1:] for output in self._session.get_outputs()}
            """Each one's shape for one image."""
        except Exception as error:  # onnxruntime's exceptions share no narrower base
            raise AcclimateError(
                "model_invalid", f"{file.name} is not a model that Acclimate exported, or it is damaged. ({error})"
            ) from error
        self._file, self._is_portable = file, self._session.get_inputs()[0].type != "tensor(uint8)"
        if cuda and self._session.get_modelmeta().producer_name != _QUANTISER:
            onnxruntime.preload_dlls()  # finds CUDA's libraries where pip put them
            self._session = onnxruntime.InferenceSession(file, options, providers=[(CUDA, _CUDA_OPTIONS), CPU])
        self._session.disable_fallback()  # or a failed run would move to the CPU unseen
        self.provider: str = self._session.get_providers()[0]
        """The one that runs. A session whose CUDA did not load is on the CPU."""

    @cached_property
    def version(self) -> str:
        """Return the first 12 characters of the file's SHA-256."""
        return file_sha256(self._file)[:12]

    def run(self, pixels: NDArray[np.uint8]) -> Scores:
        """Run the model on RGB images `[N, H, W, 3]`, and return its outputs by name."""
        image: NDArray[np.number] = pixels
        if self._is_portable:
            sized = [resize(Image.fromarray(each), self.size) for each in pixels]
            image = np.stack(sized).transpose(0, 3, 1, 2).astype(np.float32)
        return dict(zip(self.outputs, self._session.run(None, {"image": image}), strict=True))

    def classify(self, images: Sequence[Image.Image]) -> Scores:
        """Resize decoded images of any sizes, and `run` the model on them."""
        return self.run(np.stack([resize(image, self.size) for image in images]))
