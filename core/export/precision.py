"""An exported model's encoder in int8 or float16. The resize, the head and the metadata stay as they are."""

import logging
import math
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

from acclimate.core.errors import AcclimateError
from acclimate.core.export.pieces import ENCODER
from acclimate.core.inference.model import CPU

EXACT_SHARE = 1 / 12
"""The first layers stay in float32, since every later one magnifies their errors."""
SMOOTHING = 0.5
"""SmoothQuant's own default. At 0.75, SigLIP's probabilities on 40 images moved twenty times as far."""


def write_fp16(original: Path, file: Path) -> None:
    model = onnx.load(original)
    others = [node for node in model.graph.node if not node.name.startswith(ENCODER)]
    for number, node in enumerate(others):
        node.name = f"exact/{number}"  # the converter tells nodes apart by name
    onnx.save(convert_float_to_float16(model, keep_io_types=True, node_block_list=[n.name for n in others]), file)


def check_fp16_range(original: Path, examples: NDArray[np.uint8]) -> None:
    """Refuse an encoder whose values would overflow. A CPU runs an fp16 file in float32, so it would not show."""
    probe = onnx.load(original)
    sums = ("MatMul", "Gemm", "Conv", "Add", "Mul", "Pow")
    names = [node.output[0] for node in probe.graph.node if node.name.startswith(ENCODER) and node.op_type in sums]
    for name in names:
        probe.graph.node.append(helper.make_node("Cast", [name], [f"{name}/float"], to=onnx.TensorProto.FLOAT))
        probe.graph.node.append(helper.make_node("Abs", [f"{name}/float"], [f"{name}/size"]))
        probe.graph.node.append(helper.make_node("ReduceMax", [f"{name}/size"], [f"{name}/peak"], keepdims=0))
        probe.graph.output.append(helper.make_empty_tensor_value_info(f"{name}/peak"))
    session = onnxruntime.InferenceSession(probe.SerializeToString(), providers=[CPU])
    peak = np.max([session.run([f"{name}/peak" for name in names], {"image": image[None]}) for image in examples])
    if peak > (most := float(np.finfo(np.float16).max)):
        cause = f"This model's values reach {peak:,.0f}, and fp16 holds at most {most:,.0f}."
        raise AcclimateError("not_converted", f"{cause} Use the original, or int8.")


def write_int8(original: Path, file: Path, examples: NDArray[np.uint8]) -> None:
    """Write the model with its encoder in int8. `examples` `[N, size, size, 3]` show each layer's input range."""
    logging.getLogger().addFilter(lambda record: "pre-processing before quantization" not in record.getMessage())
    model = onnx.load(original)
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    weighted = [n for n in model.graph.node if n.name.startswith(ENCODER) and n.input[1:2] and n.input[1] in weights]
    linear, convolutions = ([node for node in weighted if node.op_type == kind] for kind in ("MatMul", "Conv"))
    is_convolutional = len(convolutions) > len(linear)
    layers = convolutions if is_convolutional else linear
    layers = layers[math.ceil(EXACT_SHARE * len(layers)) :]
    # Without VNNI, x86 adds pairs of products in 16 bits. Weights beyond ±64 would overflow there, and only there.
    options = {"nodes_to_quantize": [node.name for node in layers], "per_channel": True, "reduce_range": True}
    if is_convolutional:  # onnxruntime's dynamic convolutions are slower than float32
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(model, file, _Examples(examples), activation_type=unsigned, **options)
    else:
        _smooth(model, layers, examples)
        quantization.quantize_dynamic(model, file, op_types_to_quantize=["MatMul"], **options)


class _Examples(quantization.CalibrationDataReader):
    def __init__(self, pixels: NDArray[np.uint8]) -> None:
        self._feeds = ({"image": image[None]} for image in pixels)

    def get_next(self) -> dict[str, NDArray[np.uint8]] | None:
        return next(self._feeds, None)


def _smooth(model: onnx.ModelProto, layers: list[onnx.NodeProto], examples: NDArray[np.uint8]) -> None:
    """Apply SmoothQuant (Xiao et al., 2023), Eq. 4: x·W = (x/s)·(sW), where s evens out the channels of x."""
    graph, scaling = model.graph, {}
    weights = {tensor.name: tensor for tensor in graph.initializer}
    for layer, peak in zip(layers, _peaks(model, [layer.input[0] for layer in layers], examples), strict=True):
        weight = numpy_helper.to_array(weights[layer.input[1]])
        scale = peak.clip(1e-5) ** SMOOTHING / np.abs(weight).max(1).clip(1e-5) ** (1 - SMOOTHING)
        factor, even, evened = (f"{layer.name}/{part}" for part in ("factor", "even", "evened"))
        graph.initializer.append(numpy_helper.from_array(1 / scale, factor))
        graph.initializer.append(numpy_helper.from_array(weight * scale[:, None], evened))
        scaling[layer.name] = helper.make_node("Mul", [layer.input[0], factor], [even])
        layer.input[:] = even, evened
    nodes = [each for node in graph.node for each in (scaling.get(node.name), node) if each]
    used = {name for node in nodes for name in node.input}
    kept = [tensor for tensor in graph.initializer if tensor.name in used]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, kept, value_info=graph.value_info))


def _peaks(model: onnx.ModelProto, names: list[str], examples: NDArray[np.uint8]) -> list[NDArray[np.float32]]:
    """Return the largest magnitude in each channel of each named tensor, over the examples."""
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    probe.graph.output.extend(map(helper.make_empty_tensor_value_info, set(names)))
    session = onnxruntime.InferenceSession(probe.SerializeToString(), providers=[CPU])
    each = [
        [np.abs(values).reshape(-1, values.shape[-1]).max(0) for values in session.run(names, {"image": image[None]})]
        for image in examples
    ]
    return [np.max(peaks, axis=0) for peaks in zip(*each, strict=True)]
