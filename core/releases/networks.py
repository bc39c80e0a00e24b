"""An old `model.onnx` as today's network: its encoder is the backbone, and its probabilities are the neck's opinion."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime

from acclimate.core.arrays import Flags, Floats, Integers
from acclimate.core.data.images.decode import pixel_batches
from acclimate.core.data.images.decoding import Decoding
from acclimate.core.data.imageset import ImageRecord, ImageSet
from acclimate.core.errors import AcclimateError
from acclimate.core.export.neck import neck_graph
from acclimate.core.export.pieces import FEATURES, OPINION, joined
from acclimate.core.inference.model import CPU
from acclimate.core.learning.evidence import network_file, write_network
from acclimate.core.learning.neck import EXEMPLARS, STRANGE, Neck
from acclimate.core.learning.neighbours import normalize
from acclimate.core.learning.network import STRANGE_SCORE, Lesson, Network, fit_network

ROUNDING = 1e-3
"""Stored features are the file's own if its head gives the stored confidences from them, to within this."""
SOURCE_IMAGES = 256
"""So many are enough to run the file on, since the opinion already holds what the source taught."""
_BATCH, _CHUNK = 16, 2048


class Embedded(NamedTuple):
    """Hold the features from an old job's `candidates.npz`."""

    rows: Integers
    """Those of the target that the job learnt from, in its order."""
    source_labels: Integers
    features: list[tuple[Floats, int]]
    """Each encoder's `[source + rows, width]`, with the number of its equal parts."""

    @classmethod
    def read(cls, file: Path, hashes: Sequence[str]) -> "Embedded":
        rows = np.argsort(hashes, kind="stable")
        with np.load(file) as stored:
            if "contents" in stored:
                parts = [each[0] for each in json.loads(stored["contents"].tobytes())["encoders"].values()]
            else:
                parts = [int(stored["parts"])]
            features = [(stored[f"features {at}" if at else "features"], each) for at, each in enumerate(parts)]
            return cls(rows[stored["positions"]] if "positions" in stored else rows, stored["source_labels"], features)

    @property
    def tokens(self) -> Floats:
        """Return what the job compared its target images by: all encoders side by side, with equal variance."""
        tokens = [each[len(self.source_labels) :, : each.shape[1] // parts] for each, parts in self.features]
        units = tokens if len(tokens) == 1 else list(map(normalize, tokens))
        return np.hstack([each / max(np.sqrt(each.var(0).sum()), 1e-9) for each in units])


def write_opinion(chances: Floats, unknown: Flags, sampled: int, out: Path) -> None:
    """Write a network whose only features are the stored probabilities `[T, C]`."""
    classes, features = chances.shape[1], np.c_[chances, np.ones(len(chances)), unknown]
    prior = np.eye(classes + 2, classes + 1, dtype=np.float32)
    prior[classes], prior[STRANGE, classes] = 0, STRANGE_SCORE
    kernels = np.diag(np.r_[np.ones(classes + 1), 0]).astype(np.float32)[None]
    network = Network(features, prior, kernels, np.zeros((sampled, classes + 1), np.float32))
    write_network(out, 0, network, len(features))[:] = features


def write_old_network(
    file: Path, embedded: Embedded, lesson: Lesson, source: ImageSet, target: ImageSet, hashes: Sequence[str], out: Path
) -> dict[str, Any]:
    """Write the network and its pieces, and return the metadata that its versions share."""
    backbone = out / network_file(0, "backbone.pb")
    opinion, metadata = _split(file, backbone)
    features_input = onnx.helper.make_tensor_value_info(FEATURES, onnx.TensorProto.FLOAT, ["N", "width"])
    opine = _runner([opinion, onnx.GraphProto(name="opinion", input=[features_input]).SerializeToString()], OPINION)
    encode, by_hash = _encoder(backbone, metadata["preprocessing"]), {each.sha256: each for each in target.images}
    first, own = len(embedded.source_labels), embedded.rows

    def is_exact(features: Floats) -> bool:
        try:
            chances = opine(features[first:])
        except Exception:  # They are another encoder's, of another width. onnxruntime's errors share no narrower base.
            return False
        return bool(np.abs(chances.max(1) - lesson.teacher.max(1)).max() < ROUNDING)

    if exact := next((each for each in embedded.features if is_exact(each[0])), None):
        spaced = np.arange(0, first, 1 + first // EXEMPLARS)
        of_source, labels, of_target = exact[0][spaced], embedded.source_labels[spaced], exact[0][first:]
    else:
        of_target = encode([by_hash[hashes[row]] for row in own])
        some = sorted(source.images, key=lambda image: image.sha256)[:SOURCE_IMAGES]
        of_source, labels = encode(some), np.searchsorted(source.classes, [str(image.label) for image in some])
    width = of_target.shape[1]
    parts = next((parts for each, parts in embedded.features if each.shape[1] == width), 1)
    neck = Neck.fit(of_source, of_target[:EXEMPLARS], [width], width // parts, lesson.aside.is_test[:EXEMPLARS])
    (out / network_file(0, "neck.pb")).write_bytes(opinion + neck_graph(neck, has_opinion=True).SerializeToString())

    plain = neck(of_target)
    lesson = replace(lesson, looks=[plain[:, :-2]])
    opined = [neck(each, opine(each)) for each in (of_target, of_source)]
    network = fit_network(opined[0], opined[1], labels, lesson, has_opinion=True)
    # The old head was fitted to the test images too, so it is surer of them than of later ones. A head that repeats it
    # shows by how much, when it is fitted with and without each image.
    everything = replace(lesson, aside=lesson.aside._replace(is_test=np.zeros(len(own), bool)))
    network = replace(network, unseen=fit_network(plain, neck(of_source), labels, everything).unseen)
    outputs, rest = write_network(out, 0, network, len(hashes)), np.setdiff1d(np.arange(len(hashes)), own)
    outputs[own] = network.features
    for rows in (rest[at : at + _CHUNK] for at in range(0, len(rest), _CHUNK)):
        features = encode([by_hash[hashes[row]] for row in rows])
        outputs[rows] = neck(features, opine(features))
    return metadata


def _split(file: Path, backbone: Path) -> tuple[bytes, dict[str, Any]]:
    """Write the backbone's piece. Return the piece from its features to the probabilities, and the metadata."""
    model = onnx.load(file, "protobuf")
    encoder, head = _needed(model.graph, FEATURES), _needed(model.graph, "probabilities", FEATURES)
    encoder.name = "backbone"
    encoder.input.extend(model.graph.input)
    backbone.write_bytes(encoder.SerializeToString())
    del head.value_info[:]
    names = {"": "", FEATURES: FEATURES, "probabilities": OPINION}
    for tensor in head.initializer:
        tensor.name = f"{OPINION}/{tensor.name}"
    for each in (each for node in head.node for each in (node.input, node.output)):
        each[:] = [names.get(name, f"{OPINION}/{name}") for name in each]
    metadata = {each.key: each.value for each in model.metadata_props}
    return head.SerializeToString(), {key: json.loads(metadata[key]) for key in ("preprocessing", "provenance")}


def _needed(graph: onnx.GraphProto, output: str, given: str = "image") -> onnx.GraphProto:
    """Return the part of `graph` that computes the tensor `output` from the tensor `given`."""
    used, nodes = {output}, []
    for node in reversed(graph.node):
        if given not in node.output and used.intersection(node.output):
            used.update(node.input)
            nodes.append(node)
    weights, shapes = ([each for each in kind if each.name in used] for kind in (graph.initializer, graph.value_info))
    return onnx.GraphProto(node=nodes[::-1], initializer=weights, value_info=shapes)


def _runner(pieces: Sequence[Path | bytes], output: str) -> Callable[[Any], Floats]:
    """Return a function that runs the pieces. They load at first use, as the backbone is large and seldom needed."""
    ending = onnx.GraphProto(output=[onnx.helper.make_empty_tensor_value_info(output)]).SerializeToString()
    sessions: list[onnxruntime.InferenceSession] = []

    def run(values: Any) -> Floats:
        if not sessions:
            sessions.append(onnxruntime.InferenceSession(b"".join(joined([*pieces, ending], {})[1]), providers=[CPU]))
        return np.asarray(sessions[0].run(None, {sessions[0].get_inputs()[0].name: values})[0])

    return run


def _encoder(backbone: Path, preprocessing: dict[str, Any]) -> Callable[[Sequence[ImageRecord]], Floats]:
    run, decoding = _runner([backbone], FEATURES), Decoding.of_model(preprocessing)

    def encode(images: Sequence[ImageRecord]) -> Floats:
        if not all(image.file.is_file() for image in images):
            raise AcclimateError("images_needed", "This result did not store its features, so its images are needed.")
        batches = pixel_batches([image.file for image in images], preprocessing["size"], _BATCH, decoding)
        return np.vstack(list(map(run, batches)))

    return encode
