"""Label images with the model beside this script: python predict.py IMAGE_OR_FOLDER...

Prints a line of JSON for each image. The folder `core` beside it reads images as the model was trained on them.
"""

import json
import os
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads it on import, and otherwise reports to Microsoft

import onnxruntime

from acclimate.core.data.images.decode import decode_to_size
from acclimate.core.data.images.decoding import Decoding
from acclimate.core.errors import AcclimateError


def main(places: list[Path]) -> None:
    onnxruntime.disable_telemetry_events()  # for the Windows builds that ignore the variable
    model = onnxruntime.InferenceSession(Path(__file__).with_name("model.onnx"), providers=["CPUExecutionProvider"])
    metadata, names = model.get_modelmeta().custom_metadata_map, [output.name for output in model.get_outputs()]
    classes, preprocessing = json.loads(metadata["classes"]), json.loads(metadata["preprocessing"])
    for place in places:
        for file in sorted(each for each in place.rglob("[!.]*") if each.is_file()) if place.is_dir() else [place]:
            try:
                pixels = decode_to_size(file, preprocessing["size"], Decoding.of_model(preprocessing))
            except AcclimateError as error:
                print(f"Skipped {file}: {error}", file=sys.stderr)
                continue
            outputs = {
                name: each[0] for name, each in zip(names, model.run(None, {"image": pixels[None]}), strict=True)
            }
            outputs["confidence"] = outputs["probabilities"].max()
            line = {"path": str(file), "label": classes[outputs["probabilities"].argmax()]}
            line |= {
                key: round(float(outputs[key]), 4) for key in ("confidence", "novelty", "reliability") if key in outputs
            }
            print(json.dumps(line | {key: bool(outputs[key]) for key in ("unknown", "accept") if key in outputs}))


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    main([Path(argument) for argument in sys.argv[1:]])
