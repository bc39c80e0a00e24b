"""Writes an accept rule into a finished model."""

import json
from pathlib import Path

import numpy as np
import onnx

from acclimate.core.contract.result import Rule, read_report


def write_ruled_model(parent: Path, rule: Rule, out: Path) -> None:
    """Both are results' folders."""
    model = onnx.load(parent / "model.onnx")
    thresholds = [[0 if each.name == rule.class_name else rule.threshold] for each in read_report(parent).classes]
    values = {"thresholds": thresholds, "slope": [rule.correction.slope], "intercept": [rule.correction.intercept]}
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    for name, value in values.items():
        weights[f"rule.{name}"].CopyFrom(onnx.numpy_helper.from_array(np.array(value, np.float32), f"rule.{name}"))
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    onnx.helper.set_model_props(model, metadata | {"rule": json.dumps(rule.model_dump())})
    onnx.save(model, out / "model.onnx")
