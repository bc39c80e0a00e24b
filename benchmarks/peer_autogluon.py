"""The half of `benchmarks.peer` that runs in AutoGluon's own environment, with its defaults but for the backbone."""

import sys
import time
from pathlib import Path

import pandas
from autogluon.multimodal import MultiModalPredictor

if __name__ == "__main__":
    folder, start = Path(sys.argv[1]), time.perf_counter()
    predictor = MultiModalPredictor(label="label", path=str(folder / "autogluon"), verbosity=1)
    backbone = {"model.timm_image.checkpoint_name": sys.argv[2]}
    predictor.fit(pandas.read_csv(folder / "train.csv"), hyperparameters=backbone)
    seconds = time.perf_counter() - start
    labels = predictor.predict(pandas.read_csv(folder / "later.csv")[["image"]])
    (folder / "labels.txt").write_text("\n".join([str(seconds), *labels]), encoding="utf-8")
