"""The neck as a piece of the graph, with the outputs that compare an image with the job's own.

It keeps to plain arithmetic, which every runtime has.
"""

import numpy as np
import onnx

from acclimate.core.export.pieces import FEATURES, NECK, OPINION, piece
from acclimate.core.learning.neck import TEMPERATURE, Neck

DEPARTURE_WIDTH = 64  # random directions, which keep a length to about a tenth
STEEPNESS = 4


def neck_graph(neck: Neck, *, has_opinion: bool) -> onnx.GraphProto:
    """Build the graph that computes what `Neck` does, and also `novelty` and `departure`."""
    target, both, width = neck.target, neck.both, len(neck.target.centre)
    projection = np.random.default_rng(0).normal(size=(width, DEPARTURE_WIDTH)) / DEPARTURE_WIDTH**0.5
    weights = {
        **{"first": [0], "second": [1], "token_width": [width], "flat": [-1]},
        **{"zero": 0, "one": 1, "tiny": 1e-12, "huge": 1e12, "steepness": STEEPNESS, "temperature": TEMPERATURE},
        **{"mean": neck.mean, "scale": neck.scale, "axes": neck.axes, "membership": neck.membership},
        **{"lengths": (neck.membership * neck.lengths).T, "least_cosine": target.least_cosine},
        **{"target_centre": target.centre, "target": target.directions.T, "spreads": target.spreads[:, None]},
        **{"both_centre": both.centre, "both": both.directions.T, "usual_distance": both.usual_distance},
        **{"projection": projection, "projected": target.directions @ projection},
    }
    nodes = f"""
        _centred = Sub ({FEATURES}, mean)
        _standard = Mul (_centred, scale)
        _squares = Mul (_standard, _standard)
        _sums = MatMul (_squares, membership)
        _positive_sums = Add (_sums, tiny)
        _norms = Sqrt (_positive_sums)
        _inverses = Div (one, _norms)
        _factors = MatMul (_inverses, lengths)
        _unit = Mul (_standard, _factors)
        _projected_unit = MatMul (_unit, axes)

        _tokens = Slice ({FEATURES}, first, token_width, second)
        {_cosines("target")}
        _lacking = Sub (least_cosine, _target_nearest)
        _lacking_much = Mul (_lacking, huge)
        _is_strange = Clip (_lacking_much, zero, one)
        _zeros = Mul (_is_strange, zero)
        _ones = Add (_zeros, one)
        {NECK} = Concat <axis = 1> (_projected_unit, {f"{OPINION}," if has_opinion else ""} _ones, _is_strange)

        _heat = Div (_target_cosines, temperature)
        _shares = Softmax <axis = 1> (_heat)
        _own = MatMul (_target_direction, projection)
        _expected = MatMul (_shares, projected)
        _spread = MatMul (_shares, spreads)
        _offset = Sub (_own, _expected)
        departure = Div (_offset, _spread)

        {_cosines("both")}
        _distance = Sub (one, _both_nearest)
        _positive_distance = Relu (_distance)
        _relative = Div (_positive_distance, usual_distance)
        _odds = Pow (_relative, steepness)
        _total = Add (_odds, one)
        _novelty = Div (_odds, _total)
        novelty = Reshape (_novelty, flat)
    """
    return piece("neck", nodes.replace(FEATURES, f'"{FEATURES}"'), weights)


def _cosines(exemplars: str) -> str:
    """Give the nodes for an image's direction from those exemplars' centre, its cosines to them, and the largest."""
    own = f"_{exemplars}"
    return f"""
        {own}_offset = Sub (_tokens, {exemplars}_centre)
        {own}_squares = Mul ({own}_offset, {own}_offset)
        {own}_sum = ReduceSum ({own}_squares, second)
        {own}_positive_sum = Add ({own}_sum, tiny)
        {own}_length = Sqrt ({own}_positive_sum)
        {own}_direction = Div ({own}_offset, {own}_length)
        {own}_cosines = MatMul ({own}_direction, {exemplars})
        {own}_nearest = ReduceMax ({own}_cosines, second)
    """
