"""The pieces of `model.onnx` that come from torch: the backbone with its resize, and a head that the job trained."""

import io
import logging
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from acclimate.core.data.images.decode import DECODER_VERSION
from acclimate.core.data.images.decoding import Decoding
from acclimate.core.encoders.encoder import Encoder
from acclimate.core.errors import AcclimateError
from acclimate.core.export.pieces import ENCODER, FEATURES, IR_VERSION, OPINION, OPSET
from acclimate.core.features.cache_seal import read_sealed, write_sealed
from acclimate.core.features.layers import WithPatches, pooled_blocks
from acclimate.core.inference.explaining import PATCHES
from acclimate.core.training.head import Head

LARGEST_FILE = 2**31 - 2**27
"""Protobuf's limit, less room for the neck and the head."""
TRACE_VERSION = 2
"""Part of a cached trace's name. Raise it when a trace would change."""


def check_exportable(encoder: Encoder) -> None:
    if sum(parameter.nbytes for parameter in encoder.parameters()) > LARGEST_FILE:
        raise AcclimateError("backbone_too_large", "One ONNX file holds at most 2 GB. Choose a smaller backbone.")


def backbone_piece(encoder: Encoder, cache: Path | None) -> bytes:
    """Trace an encoder on the CPU, which is most of an export's time. `cache` keeps it for later jobs."""
    if cache is None:
        return _trace(encoder)
    file = cache / "graphs" / f"{encoder.fingerprint()}-{OPSET}-{TRACE_VERSION}.pb"
    if (content := read_sealed(file)) is None:
        write_sealed(file, content := _trace(encoder))
    return content


def opinion_graph(head: Head, width: int) -> onnx.GraphProto:
    """Export a trained head as a graph. TorchScript takes milliseconds for that, and the newer exporter seconds."""
    file, names = io.BytesIO(), [FEATURES, OPINION]
    options: dict[str, Any] = {"f": file, "dynamo": False, "dynamic_axes": {name: {0: "N"} for name in names}}
    _export(nn.Sequential(head, nn.Softmax(1)), torch.zeros(2, width), names, **options)
    graph = onnx.load_from_string(file.getvalue()).graph
    return onnx.GraphProto(node=graph.node, initializer=graph.initializer)


def preprocessing_of(encoder: Encoder, decoding: Decoding) -> dict[str, Any]:
    return {
        "decoder_version": DECODER_VERSION,
        "decoding": decoding.model_dump(),
        "input": "8-bit RGB, turned upright by its EXIF orientation, transparency on white",
        "resize": "in the graph: the whole image to size by size, width first; antialiased bicubic, as in Pillow",
        "size": encoder.size,
        "mean": encoder.mean.flatten().tolist(),
        "std": encoder.std.flatten().tolist(),
    }


def resize_graph(size: int) -> onnx.ModelProto:
    """Build `core.data.images.decode.resize` as a graph. It too rounds to 8 bits after each axis, width first."""
    cubic = '<mode = "cubic", cubic_coeff_a = -0.5, antialias = 1, exclude_outside = 1>'
    return onnx.parser.parse_model(f"""
        <ir_version: {IR_VERSION}, opset_import: ["" : {OPSET}]>
        resize (uint8[N, H, W, 3] image) => (float[N, 3, {size}, {size}] resized)
        <int64[1] side = {{{size}}}, float black = {{0}}, float white = {{255}}, float half = {{0.5}}>
        {{
            planes = Transpose <perm = [0, 3, 1, 2]> (image)
            levels = Cast <to = 1> (planes)
            three_axes = Shape <end = 3> (levels)
            two_axes = Shape <end = 2> (levels)
            narrow_shape = Concat <axis = 0> (three_axes, side)
            square_shape = Concat <axis = 0> (two_axes, side, side)
            narrow = Resize {cubic} (levels, , , narrow_shape)
            narrow_raised = Add (narrow, half)
            narrow_whole = Floor (narrow_raised)
            narrow_levels = Clip (narrow_whole, black, white)
            square = Resize {cubic} (narrow_levels, , , square_shape)
            square_raised = Add (square, half)
            square_whole = Floor (square_raised)
            resized = Clip (square_whole, black, white)
        }}
    """)


def _trace(encoder: Encoder) -> bytes:
    pixels = torch.zeros(2, 3, encoder.size, encoder.size)
    # The patches are outputs only to get their names, by which a heat map finds them.
    names = ["pixels", "features", *map(PATCHES.format, range(len(pooled_blocks(encoder))))]
    program = _export(WithPatches(encoder), pixels, names, dynamic_shapes=({0: "N"},))
    # The weights are serialised one at a time. As part of the graph, they would be in memory three more times.
    weights = {name: value.const_value for name, value in program.model.graph.initializers.items()}
    program.model.graph.initializers.clear()
    prefixed = {name: ENCODER + name for name in weights}
    body = onnx.compose.add_prefix_graph(program.model_proto.graph, ENCODER, inplace=True, name_map=prefixed)
    # The exporter notes stack traces, with local paths, on each node.
    for notes in (body.metadata_props, *(each.metadata_props for each in (*body.node, *body.value_info))):
        del notes[:]
    for node in body.node:
        node.input[:] = ["resized" if name == f"{ENCODER}pixels" else name for name in node.input]
    resize = resize_graph(encoder.size).graph
    del body.input[:], body.output[:], resize.output[:]
    content = io.BytesIO()
    content.writelines([resize.SerializeToString(), body.SerializeToString()])
    for name, values in weights.items():
        tensor = onnx.numpy_helper.from_array(values.numpy(), prefixed[name])
        content.write(onnx.GraphProto(initializer=[tensor]).SerializeToString())
    return content.getvalue()


def _export(module: nn.Module, example: Tensor, names: list[str], **options: Any) -> Any:
    """Export a module to ONNX. `names` has the input's name, and then the outputs' names."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    options |= {"input_names": names[:1], "output_names": names[1:], "opset_version": OPSET, "verbose": False}
    with warnings.catch_warnings(action="ignore"):
        return torch.onnx.export(module.eval(), (example,), **options)
