"""The images of a large target beyond the job's sample. They are read a chunk at a time, by the exported network."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from acclimate.core.arrays import Flags, Floats, Integers
from acclimate.core.data.imageset import ImageRecord
from acclimate.core.ensemble.candidates import Trained
from acclimate.core.features.cache import CLEAN, ROUGH, FeatureCache
from acclimate.core.learning.neighbours import NEAR_DUPLICATE, Index, directions
from acclimate.core.pipeline import SHOWN_NEIGHBOURS
from acclimate.core.pipeline.run import LABELLING_REST, LOOKING_AT_REST, LOOKING_CLOSELY_AT_REST, VOTING_ON_REST, Run
from acclimate.core.pipeline.students import CHUNK, Backbone

SHOWN_EFFORT = 16  # of the search for neighbours that are only shown, which runs for every image


class Placed(NamedTuple):
    """Hold where the images of the rest lie among those of the sample."""

    nearest: Integers
    """`[N, SHOWN_NEIGHBOURS]`: places in the sample."""
    is_twin: Flags
    """Whether it is a near-duplicate of the first of those."""


def place_rest(run: Run, backbone: Backbone, outputs: Floats, rows: Integers) -> Placed:
    """Fill `outputs` at `rows` with the neck's output for the rest, and find their neighbours in the sample."""
    width, centre = len(backbone.neck.target.centre), backbone.neck.target.centre
    tokens = backbone.cache.read(run.rows.target, CLEAN)[:, :width].cpu().numpy()
    index, found = Index(directions(tokens, centre), SHOWN_EFFORT), []
    for part, images in _chunks(run, backbone.cache, CLEAN, LOOKING_CLOSELY_AT_REST, LABELLING_REST):
        features = backbone.cache.read_with_layers(images, CLEAN)
        outputs[rows[part]] = backbone.outputs(features)
        cosines, nearest = index.nearest(directions(features[:, :width], centre), SHOWN_NEIGHBOURS)
        found.append((nearest, cosines[:, 0] > NEAR_DUPLICATE))
    return Placed._make(map(np.concatenate, zip(*found, strict=True)))


def vote_on_rest(run: Run, exported: Backbone, candidates: list[Trained]) -> dict[str, Integers]:
    """Return the candidates' labels for the rest. Only the heads on frozen features vote there."""
    heads, cache = (
        [each for each in candidates if each.candidate.depth == "frozen"],
        run.embedders[run.encoders[0]].cache,
    )
    view, votes = CLEAN if exported.cache is cache else ROUGH, np.empty((len(heads), len(run.rest)), np.int32)
    for part, images in _chunks(run, cache, view, LOOKING_AT_REST, VOTING_ON_REST):
        features = cache.read(images, view)
        votes[:, part] = [head.probabilities(features).argmax(1) for head in heads]
    return {head.candidate.name: own for head, own in zip(heads, votes, strict=True)}


def _chunks(
    run: Run, cache: FeatureCache, view: str, filling: str, reading: str
) -> Iterator[tuple[slice, Sequence[ImageRecord]]]:
    """Fill the cache, and then yield the rest in chunks. `filling` and `reading` name the two stages."""
    for share in cache.fill(run.rest, [view]):
        run.tracker.advance(filling, share)
    for first in range(0, len(run.rest), CHUNK):
        run.tracker.advance(reading, first / len(run.rest))
        yield slice(first, first + CHUNK), run.rest[first : first + CHUNK]
