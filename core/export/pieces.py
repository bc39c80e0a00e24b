"""`model.onnx` is three pieces of one graph: a backbone, which models share, a job's neck, and a version's head.

Each piece is a serialised `GraphProto`. Protobuf reads messages that follow each other as one, so a file is put
together without loading the backbone.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

OPSET, IR_VERSION = 20, 10
ENCODER = "backbone/"
"""It starts the name of each of the encoder's nodes."""
FEATURES, OPINION, NECK = f"{ENCODER}features", "opinion", "neck"
"""The tensors that pass from one piece to the next."""
_GRAPH_FIELD = b"\x3a"  # ModelProto's field 7, which a length follows
_CHUNK = 2**20


def piece(name: str, nodes: str, weights: Mapping[str, Any]) -> onnx.GraphProto:
    """Build a graph from `nodes` in ONNX's text form. `weights`, and names that start with `_`, are local to it."""
    graph = onnx.GraphProto(node=onnx.parser.parse_graph(f"piece () => () {{ {nodes} }}").node)
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [f"{name}/{each.lstrip('_')}" if each[0] == "_" or each in weights else each for each in names]
    for key, value in weights.items():
        values = np.asarray(value, np.int64 if isinstance(value, list) else np.float32)
        graph.initializer.append(onnx.numpy_helper.from_array(values, f"{name}/{key}"))
    return graph


def joined(pieces: Sequence[Path | bytes], metadata: Mapping[str, object]) -> tuple[int, Iterator[bytes]]:
    """Join the pieces into one ONNX file, and return its size and its bytes."""
    return streamed(parts_of(pieces, metadata))


def parts_of(pieces: Sequence[Path | bytes], metadata: Mapping[str, object]) -> list[Path | bytes]:
    """Return the parts that make one ONNX file of the pieces when they are written in order."""
    versions: dict[str, Any] = {"ir_version": IR_VERSION, "opset_import": [onnx.helper.make_opsetid("", OPSET)]}
    model = onnx.ModelProto(producer_name="acclimate", **versions)
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    return with_graph(model, pieces)


def with_graph(model: onnx.ModelProto, pieces: Sequence[Path | bytes]) -> list[Path | bytes]:
    """Return the parts of a file in which `pieces` follow the graph that is taken out of `model`."""
    pieces = [model.graph.SerializeToString(), *pieces] if model.HasField("graph") else pieces
    model.ClearField("graph")
    size = streamed(pieces)[0]
    sevens = [size >> shift & 127 for shift in range(0, size.bit_length(), 7)]
    start = model.SerializeToString() + _GRAPH_FIELD + bytes([*(each | 128 for each in sevens[:-1]), sevens[-1]])
    return [start, *pieces]


def streamed(parts: Sequence[Path | bytes]) -> tuple[int, Iterator[bytes]]:
    """Return the size of all `parts`, and their bytes."""

    def content() -> Iterator[bytes]:
        for each in parts:
            if isinstance(each, bytes):
                yield each
            else:
                with each.open("rb") as file:
                    yield from iter(partial(file.read, _CHUNK), b"")

    return sum(each.stat().st_size if isinstance(each, Path) else len(each) for each in parts), content()
