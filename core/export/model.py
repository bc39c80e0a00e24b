"""A version's `model.onnx`: the stored backbone and neck, with its head. It needs no torch."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

from acclimate.core.arrays import Floats
from acclimate.core.contract.goals import Rule
from acclimate.core.export.neck import DEPARTURE_WIDTH
from acclimate.core.export.pieces import NECK, parts_of, piece, streamed
from acclimate.core.files import atomic_write
from acclimate.core.inference.model import OUTPUTS
from acclimate.core.learning import assessing
from acclimate.core.learning.draft import Draft
from acclimate.core.learning.evidence import network_file
from acclimate.core.learning.head import SHARPNESS
from acclimate.core.measuring.reliability import LARGEST_LEAD, Calibration

THRESHOLD = "head/threshold"
"""The weight that holds the rule."""
_NEVER = 1e6


def model_bytes(draft: Draft) -> tuple[int, Iterator[bytes]]:
    """Return the file's size, and its bytes. The first come at once, however large the backbone is."""
    return streamed(model_parts(draft))


def model_parts(draft: Draft) -> list[Path | bytes]:
    """Return the file's parts in their order. The paths are the evidence's, and the bytes are the version's own."""
    network, report = draft.head.network, assessing.report(draft)
    metadata = draft.evidence.facts.networks[network].metadata
    provenance = metadata["provenance"] | {
        "target": metadata["provenance"]["target"] | {"labelled": report.taught},
        "verdict": report.verdict,
        "estimated_accuracy": report.estimated_accuracy and report.estimated_accuracy.model_dump(),
    }
    is_usual = draft.evidence.is_fair & (draft.evidence.arrivals >= draft.evidence.period)
    counts = np.bincount(draft.labels.labels[is_usual], minlength=len(draft.classes))
    own = {"classes": draft.names, "target_counts": counts.tolist()}
    rule = {"rule": draft.rule.model_dump()} if draft.rule else {}
    stored = [draft.evidence.file(network_file(network, part)) for part in ("backbone.pb", "neck.pb")]
    head = head_graph(draft.head.weights, draft.calibration, draft.rule, draft.goal_class)
    return parts_of([*stored, head.SerializeToString()], metadata | own | {"provenance": provenance} | rule)


def write_model(draft: Draft, file: Path) -> None:
    with atomic_write(file) as aside, aside.open("wb") as stream:
        stream.writelines(model_bytes(draft)[1])


def threshold_of(rule: Rule | None) -> float:
    return _NEVER if rule is None or rule.threshold is None else rule.threshold


def head_graph(
    head: Floats, calibration: Calibration, rule: Rule | None = None, number: int | None = None
) -> onnx.GraphProto:
    """Build the graph that computes `Draft.outputs` in plain arithmetic. `number` is the goal's class, if any."""
    classes, threshold = head.shape[1] - 1, threshold_of(rule)
    weights = {
        **{"second": [1], "flat": [-1], "zero": 0, "one": 1, "huge": 1e12, "never": _NEVER, "sharpness": SHARPNESS},
        **{"classes": head[:, :-1], "none": head[:, -1:], "largest_lead": LARGEST_LEAD, "two": 2},
        **{"slope": calibration.slope, "intercept": calibration.intercept, "threshold": threshold},
    }
    margin = "_margin = Identity (_lead)"
    if number is not None:
        weights["sought"] = np.eye(classes)[:, [number]]
        margin = """
            _sought_score = MatMul (_scores, sought)
            _over_sought = Sub (_top, _sought_score)
            _is_sought = MatMul (_is_top, sought)
            _exemption = Mul (_is_sought, exempt)
            _margin = Add (_over_sought, _exemption)
        """
        weights["exempt"] = _NEVER / 2
    nodes = f"""
        _scores = MatMul ({NECK}, classes)
        _logits = Mul (_scores, sharpness)
        probabilities = Softmax <axis = 1> (_logits)
        _top = ReduceMax (_scores, second)
        {_exceeds("_is_below", "_top", "_scores")}
        _is_top = Sub (one, _is_below)
        _lowering = Mul (_is_top, never)
        _others = Sub (_scores, _lowering)
        _runner_up = ReduceMax (_others, second)
        _gap = Sub (_top, _runner_up)
        _tops = ReduceSum (_is_top, second)
        _places_left = Sub (two, _tops)
        _is_alone = Relu (_places_left)
        _lead = Mul (_gap, _is_alone)

        _none_score = MatMul ({NECK}, none)
        {_exceeds("_unknown", "_none_score", "_top")}
        unknown = Reshape (_unknown, flat)

        _known = Sub (one, _unknown)
        _known_lead = Mul (_lead, _known)
        _bounded = Clip (_known_lead, zero, largest_lead)
        _scaled = Mul (_bounded, slope)
        _shifted = Add (_scaled, intercept)
        _reliability = Sigmoid (_shifted)
        reliability = Reshape (_reliability, flat)

        {margin}
        {_exceeds("_is_doubtful", "threshold", "_margin")}
        _objections = Add (_is_doubtful, _unknown)
        _unopposed = Sub (one, _objections)
        _accept = Relu (_unopposed)
        accept = Reshape (_accept, flat)
    """
    graph, widths = piece("head", nodes, weights), {"probabilities": [classes], "departure": [DEPARTURE_WIDTH]}
    for name in OUTPUTS:
        graph.output.append(
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["N", *widths.get(name, [])])
        )
    return graph


def _exceeds(flag: str, larger: str, smaller: str) -> str:
    """Give the nodes that set `flag` to 1 where `larger` exceeds `smaller`, and to 0 elsewhere."""
    return f"""
        {flag}_by = Sub ({larger}, {smaller})
        {flag}_by_much = Mul ({flag}_by, huge)
        {flag} = Clip ({flag}_by_much, zero, one)
    """
