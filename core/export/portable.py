"""`portable.onnx`: the same model without its resize, in the operators that older and other runtimes know."""

import json
import math
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

from acclimate.core.export.pieces import streamed, with_graph

OPSET, IR_VERSION = 17, 8
Shapes = dict[str, list[int]]
_NEWER_ATTRIBUTES = {"AveragePool": "dilations", "Cast": "saturate", "Split": "num_outputs"}
"""An exported encoder gives each the value that the older operator has built in."""


def write_portable(original: Path, file: Path) -> None:
    """Write the portable form of `original`. If `OPSET` cannot express the backbone, keep the original's opset."""
    model = onnx.load(original, "protobuf")
    graph, metadata = model.graph, {entry.key: entry.value for entry in model.metadata_props}
    preprocessing = json.loads(metadata["preprocessing"])
    nodes = graph.node[1 + next(at for at, node in enumerate(graph.node) if "resized" in node.output) :]
    for node in nodes:
        node.input[:] = ["image" if name == "resized" else name for name in node.input]
    size, weights = preprocessing["size"], {tensor.name: tensor for tensor in graph.initializer}
    constants = weights | {node.output[0]: node.attribute[0].t for node in nodes if node.op_type == "Constant"}
    shapes = _shapes(nodes, weights, size, model.opset_import[0].version)
    plain = [each for node in nodes for each in _with_fixed_shape(node, shapes)]
    lowered = [older for node in plain for older in _lowered(node, constants)]
    plain, opset = (lowered, OPSET) if all(map(_is_old, lowered)) else (plain, model.opset_import[0].version)
    used, needed = {output.name for output in graph.output}, []
    for node in reversed(plain):
        if used.intersection(node.output):
            used.update(node.input)
            needed.append(node)
    portable = helper.make_model_gen_version(
        helper.make_graph(needed[::-1], "portable", [_image("N", size)], graph.output),
        opset_imports=[helper.make_opsetid("", opset)],
        producer_name=model.producer_name,
    )
    preprocessing |= {
        "input": "float32 RGB from 0 to 255, channels first, turned upright, transparency on white",
        "resize": "by the caller: the whole image to size by size; antialiased bicubic, as in Pillow",
    }
    helper.set_model_props(portable, metadata | {"preprocessing": json.dumps(preprocessing)})
    with tempfile.NamedTemporaryFile(dir=file.parent) as stored, file.open("wb") as stream:
        for tensor in (tensor for name, tensor in weights.items() if name in used):  # so that no copy of all is made
            stored.write(onnx.GraphProto(initializer=[tensor]).SerializeToString())
        stored.flush()
        stream.writelines(streamed(with_graph(portable, [Path(stored.name)]))[1])


class _Steps:
    """Build the nodes that replace one node. An input is a tensor's name, a number or a shape."""

    def __init__(self, output: str) -> None:
        self._output, self._nodes = output, list[NodeProto]()

    def __call__(self, kind: str, *inputs: str | float | list[int], **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self("Constant", value=_tensor(each)) for each in inputs]
        self._nodes.append(helper.make_node(kind, names, [f"{self._output}/{len(self._nodes)}"], **attributes))
        return str(self._nodes[-1].output[0])

    def finished(self) -> list[NodeProto]:
        self._nodes[-1].output[0] = self._output
        return self._nodes


def _tensor(value: float | list[int]) -> TensorProto:
    return numpy_helper.from_array(np.array(value, np.int64 if isinstance(value, list) else np.float32))


def _image(batch: int | str, size: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info("image", TensorProto.FLOAT, [batch, 3, size, size])


def _shapes(nodes: Sequence[NodeProto], weights: Mapping[str, TensorProto], size: int, opset: int) -> Shapes:
    """Return the shape of each tensor for which it can be inferred. An axis that grows with the batch is −1."""
    small = [tensor for tensor in weights.values() if tensor.data_type == TensorProto.INT64]
    others = [
        helper.make_tensor_value_info(name, tensor.data_type, tensor.dims)
        for name, tensor in weights.items()
        if tensor.data_type != TensorProto.INT64
    ]
    found = []
    for batch in (2, 3):
        graph = helper.make_graph(nodes, "shapes", [_image(batch, size), *others], [], small)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
        inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph.value_info
        found.append({each.name: [axis.dim_value for axis in each.type.tensor_type.shape.dim] for each in inferred})
    known = (name for name, shape in found[0].items() if shape and all(shape))
    return {name: [a if a == b else -1 for a, b in zip(found[0][name], found[1][name], strict=True)] for name in known}


def _with_fixed_shape(node: NodeProto, shapes: Shapes) -> list[NodeProto]:
    """Rewrite a Reshape or an Expand with a constant shape, since OpenCV cannot compute a shape while it runs."""
    shape, add = shapes.get(node.output[0], []), _Steps(node.output[0])
    if node.op_type == "Reshape" and shape.count(-1) == 1:
        add("Reshape", node.input[0], shape)
    elif node.op_type == "Expand" and shape.count(-1) == 1 and shape[0] == -1:
        zeros = add("Mul", add("GlobalAveragePool", add("Slice", "image", [0], [1], [1])), 0.0)
        filled = add("Constant", value=numpy_helper.from_array(np.ones((1, math.prod(shape[1:])), np.float32)))
        add("Add", add("Reshape", add("MatMul", add("Reshape", zeros, [-1, 1]), filled), shape), node.input[0])
    else:
        return [node]
    return add.finished()


def _lowered(node: NodeProto, constants: Mapping[str, TensorProto]) -> Iterator[NodeProto]:
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    inputs, kind = list(node.input), node.op_type
    if kind == "Gelu":
        yield from _gelu(inputs[0], node.output[0], is_tanh=attributes.get("approximate") == b"tanh")
        return
    attributes.pop(_NEWER_ATTRIBUTES.get(kind, ""), None)
    if kind.startswith("Reduce") and kind != "ReduceSum":
        attributes.pop("noop_with_empty_axes", None)
        if inputs[1:] and inputs[1] in constants:
            attributes["axes"] = numpy_helper.to_array(constants[inputs.pop()]).ravel().tolist()
    yield helper.make_node(kind, inputs, node.output, node.name, **attributes)


def _gelu(x: str, y: str, *, is_tanh: bool) -> list[NodeProto]:
    add = _Steps(y)
    if is_tanh:  # (1 + tanh u) / 2 = σ(2u). OpenCV 4.11 crashes on the first form
        cubic = add("Mul", x, add("Add", add("Mul", add("Mul", x, x), 0.044715), 1.0))
        add("Mul", x, add("Sigmoid", add("Mul", cubic, 2 * math.sqrt(2 / math.pi))))
    else:
        add("Mul", add("Mul", x, add("Add", add("Erf", add("Div", x, math.sqrt(2))), 1.0)), 0.5)
    return add.finished()


def _is_old(node: NodeProto) -> bool:
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = IR_VERSION, {"": OPSET}
    try:
        onnx.checker.check_node(node, context)
    except onnx.checker.ValidationError:
        return False
    return True
