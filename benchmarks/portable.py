"""How often `portable.onnx` gives `model.onnx`'s label in other runtimes. Prints Markdown.

python -m benchmarks.portable RESULT IMAGES PYTHON

PYTHON is of an environment with OpenVINO, OpenCV and the onnxruntime to try. It runs `portable_runtimes.py`.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import typer

from acclimate.core.contract.result import PORTABLE_FILE
from acclimate.core.data.images.decode import pixel_batches
from acclimate.core.data.scan import scan
from acclimate.core.inference.model import Model


def main(result: Path, images: Path, python: Path, count: int = 100) -> None:
    model = Model(result / "model.onnx")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        chosen = sorted(scan([images], scratch).images, key=lambda image: image.sha256)[:count]
        pixels = next(pixel_batches([image.file for image in chosen], model.size, count))
        np.save(scratch / "pixels.npy", pixels.transpose(0, 3, 1, 2).astype(np.float32))
        script = Path(__file__).with_name("portable_runtimes.py")
        subprocess.run([python, "-P", script, result / PORTABLE_FILE, scratch], check=True)
        others = dict(np.load(scratch / "outputs.npz"))
    ours = np.array([np.concatenate([np.ravel(each) for each in model.run(image[None]).values()]) for image in pixels])
    classes = len(model.classes)
    print("| Runtime | The same label | The largest difference in any output |\n|---|---|---|")
    for runtime, theirs in others.items():
        same = (ours[:, :classes].argmax(1) == theirs[:, :classes].argmax(1)).sum()
        print(f"| {runtime} | {same} of {len(ours)} | {np.abs(ours - theirs).max():.0e} |")


if __name__ == "__main__":
    typer.run(main)
