import numpy as np
import onnx
import pytest

from acclimate.core.errors import AcclimateError
from acclimate.core.export.pieces import ENCODER
from acclimate.core.export.precision import check_fp16_range


def test_values_that_fp16_cannot_hold_are_found_on_a_cpu(tmp_path):
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 17]> g (uint8[N, 1, 1, 3] image) => (float[N, 1, 1, 3] out)
        <float gain = {-300}> { pixels = Cast <to = 1> (image)  large = Mul (pixels, gain)  out = Tanh (large) }"""
    )
    for node in model.graph.node:
        node.name = ENCODER + node.op_type
    onnx.save(model, file := tmp_path / "model.onnx")
    check_fp16_range(file, np.full((2, 1, 1, 3), 200, np.uint8))
    with pytest.raises(AcclimateError, match="reach 76,500"):
        check_fp16_range(file, np.full((2, 1, 1, 3), 255, np.uint8))
