"""The images outside a job's sample. They are read a chunk at a time, and labelled as `model.onnx` labels them."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor

from acclimate.core.ensemble.candidates import Trained
from acclimate.core.ensemble.ensemble import NO_VOTE, Ensemble
from acclimate.core.ensemble.student import Student
from acclimate.core.export.exemplars import Exemplars
from acclimate.core.features.cache import CLEAN, ROUGH, FeatureCache
from acclimate.core.features.neighbours import Integers
from acclimate.core.pipeline.run import LABELLING_REST, LOOKING_AT_REST, LOOKING_CLOSELY_AT_REST, VOTING_ON_REST, Run
from acclimate.core.report.findings import Findings, LookAlikes

CHUNK = 4096


def label_rest(run: Run, student: Student, exemplars: Exemplars, ensemble: Ensemble, known: Findings) -> list[Findings]:
    """`known` is of the sample."""
    trained, parts = student.trained, []
    embedder, width = run.embedders[trained.candidate.encoder], trained.method.task.token_width
    cache = embedder.cache if trained.candidate.depth == "frozen" else embedder.cache_for(student.encoder)
    look_alikes = LookAlikes(*ensemble.split(trained.embeddings[:, :width].cpu().numpy()), known)
    for _, features in _chunks(run, cache, CLEAN, LOOKING_CLOSELY_AT_REST, LABELLING_REST):
        tokens, probabilities = features[:, :width].cpu().numpy(), trained.probabilities(features)
        parts.append(look_alikes.findings(tokens, probabilities, *exemplars.of_later(tokens, probabilities)))
    return parts


def all_votes(run: Run, student: Student, ensemble: Ensemble, candidates: list[Trained]) -> dict[str, Integers]:
    """Each candidate's labels for the whole target. Outside the sample, only the heads on frozen features vote."""
    votes = dict[str, Integers]()
    for name, probabilities in ensemble.probabilities.items():
        votes[name] = np.full(len(run.sample.whole.target), NO_VOTE, np.int32)
        votes[name][run.sample.positions] = probabilities.argmax(1)
    chosen, heads = student.trained.candidate, [each for each in candidates if each.candidate.depth == "frozen"]
    view = CLEAN if (chosen.encoder, chosen.depth) == (run.encoders[0], "frozen") else ROUGH  # whichever is at hand
    for positions, features in _chunks(
        run, run.embedders[run.encoders[0]].cache, view, LOOKING_AT_REST, VOTING_ON_REST
    ):
        for head in heads:
            votes[head.candidate.name][positions] = head.probabilities(features).argmax(1)
    return votes


def _chunks(run: Run, cache: FeatureCache, view: str, filling: str, reading: str) -> Iterator[tuple[Integers, Tensor]]:
    """Positions in the whole target, with their features. The last two arguments are stages."""
    images = run.rest
    for share in cache.fill(images, [view]):
        run.tracker.advance(filling, share)
    for first in range(0, len(images), CHUNK):
        run.tracker.advance(reading, first / len(images))
        yield run.sample.rest[first : first + CHUNK], cache.read(images[first : first + CHUNK], view)
