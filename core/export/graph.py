"""Builds `model.onnx` from three graphs: resize, encoder, and head with all that judges its labels."""

import io
import json
import logging
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from acclimate.core.contract.result import SAFE
from acclimate.core.data.images.decode import DECODER_VERSION
from acclimate.core.data.images.decoding import Decoding
from acclimate.core.encoders.encoder import Encoder
from acclimate.core.errors import AcclimateError
from acclimate.core.export import ENCODER
from acclimate.core.export.exemplars import Exemplars, is_largest, is_positive
from acclimate.core.export.novelty import Novelty
from acclimate.core.features.cache_seal import read_sealed, write_sealed
from acclimate.core.inference.model import OUTPUTS
from acclimate.core.training.head import Head

OPSET = 20
IR_VERSION = 10
LARGEST_FILE = 2**31 - 2**27
"""Protobuf's limit, less room for the head and the exemplars."""


class _Rule(nn.Module):
    """`ruling.py` finds its three weights in the file by their names."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.thresholds = nn.Parameter(torch.full((classes, 1), SAFE))
        self.slope, self.intercept = nn.Parameter(torch.ones(1)), nn.Parameter(torch.zeros(1))

    def forward(self, probabilities: Tensor, reliability: Tensor, unknown: Tensor) -> tuple[Tensor, ...]:
        is_doubtful = is_positive(is_largest(probabilities) @ self.thresholds - reliability)
        corrected = (self.slope * (reliability / (1 - reliability)).log() + self.intercept).sigmoid()
        return tuple(each.reshape(-1) for each in (corrected, unknown, (1 - is_doubtful) * (1 - unknown)))


class Outputs(nn.Module):
    def __init__(self, head: Head, novelty: Novelty, exemplars: Exemplars) -> None:
        super().__init__()
        self.head, self.novelty, self.exemplars, self.rule = head, novelty, exemplars, _Rule(exemplars.labels.shape[1])

    def forward(self, embedding: Tensor) -> tuple[Tensor, ...]:
        """In the order of `OUTPUTS`."""
        probabilities = self.head(embedding).softmax(1)
        reliability, unknown, departure = self.exemplars(embedding, probabilities)
        return probabilities, self.novelty(embedding), *self.rule(probabilities, reliability, unknown), departure


def check_exportable(encoder: Encoder) -> None:
    if sum(parameter.nbytes for parameter in encoder.parameters()) > LARGEST_FILE:
        raise AcclimateError("backbone_too_large", "One ONNX file holds at most 2 GB. Choose a smaller backbone.")


def encoder_graph(encoder: Encoder, cache: Path | None) -> onnx.ModelProto:
    """Trace the encoder, which is most of an export's time. With `cache`, trace the same weights only once."""
    if cache is None:
        return _trace_encoder(encoder)
    file = cache / "graphs" / f"{encoder.fingerprint()}-{OPSET}"
    if (content := read_sealed(file)) is None:
        write_sealed(file, content := _trace_encoder(encoder).SerializeToString())
    return onnx.load_from_string(content)


def resize_graph(size: int) -> onnx.ModelProto:
    """`core.data.decode.resize` as a graph. It too rounds to 8 bits after each axis, width first."""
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


def write_model(
    file: Path,
    encoder: Encoder,
    outputs: Outputs,
    decoding: Decoding,
    metadata: Mapping[str, object],
    cache: Path | None,
) -> None:
    """Write the one file. `encoder` and `outputs` must be on the CPU."""
    body = onnx.compose.add_prefix(encoder_graph(encoder, cache), ENCODER, inplace=True).graph
    # Merging copies a model several times, so the encoder's weights join it last.
    weights = [onnx.helper.make_tensor_value_info(each.name, each.data_type, each.dims) for each in body.initializer]
    bare = onnx.helper.make_graph(body.node, body.name, [*body.input, *weights], body.output, [], "", body.value_info)
    model = resize_graph(encoder.size)
    middle = onnx.helper.make_model(bare, ir_version=IR_VERSION, opset_imports=model.opset_import)
    model = onnx.compose.merge_models(model, middle, [("resized", f"{ENCODER}pixels")])
    head = outputs_graph(outputs, encoder.width)
    model = onnx.compose.merge_models(model, head, [(f"{ENCODER}features", "embedding")], producer_name="acclimate")
    del model.graph.input[1:]
    model.graph.initializer.extend(body.initializer)
    del body
    preprocessing = {
        "decoder_version": DECODER_VERSION,
        "decoding": decoding.model_dump(),
        "input": "8-bit RGB, turned upright by its EXIF orientation, transparency on white",
        "resize": "in the graph: the whole image to size by size, width first; antialiased bicubic, as in Pillow",
        "size": encoder.size,
        "mean": encoder.mean.flatten().tolist(),
        "std": encoder.std.flatten().tolist(),
    }
    metadata = {**metadata, "preprocessing": preprocessing}
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    onnx.save(model, file)


def _trace_encoder(encoder: Encoder) -> onnx.ModelProto:
    pixels = torch.zeros(2, 3, encoder.size, encoder.size)
    program = _export(encoder, pixels, ["pixels", "features"], dynamic_shapes=({0: "N"},))
    model: onnx.ModelProto = program.model_proto
    model.ir_version = IR_VERSION
    # The exporter notes stack traces, with local paths, on each node.
    for notes in (model.metadata_props, model.graph.metadata_props, *(n.metadata_props for n in model.graph.node)):
        del notes[:]
    return model


def outputs_graph(outputs: Outputs, width: int) -> onnx.ModelProto:
    """With the TorchScript exporter: for these few layers it takes milliseconds, and the newer one seconds."""
    file, names = io.BytesIO(), ["embedding", *OUTPUTS]
    options: dict[str, Any] = {"f": file, "dynamo": False, "dynamic_axes": {name: {0: "N"} for name in names}}
    _export(outputs, torch.zeros(2, width), names, **options)
    model = onnx.load_from_string(file.getvalue())
    model.ir_version = IR_VERSION
    return model


def _export(module: nn.Module, example: Tensor, names: list[str], **options: Any) -> Any:
    """`names` are of the input, then the outputs."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    options |= {"input_names": names[:1], "output_names": names[1:], "opset_version": OPSET, "verbose": False}
    with warnings.catch_warnings(action="ignore"):
        return torch.onnx.export(module.eval(), (example,), **options)
