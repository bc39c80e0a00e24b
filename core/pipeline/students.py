"""The networks that a model can export. Each learns the teacher's labels, so that later images get the same gain."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from acclimate.core.arrays import Floats
from acclimate.core.data.imageset import ImageRecord
from acclimate.core.encoders.encoder import Encoder
from acclimate.core.ensemble.candidates import Trained
from acclimate.core.features.cache import CLEAN, ROUGH, FeatureCache
from acclimate.core.features.layers import layer_widths
from acclimate.core.features.rows import Rows
from acclimate.core.features.views import LiveViews
from acclimate.core.learning.head import Reading
from acclimate.core.learning.neck import EXEMPLARS, Neck
from acclimate.core.learning.network import Lesson, Network, fit_network
from acclimate.core.pipeline.run import LOOKING_AGAIN, Run

CHUNK = 2048


@dataclass(frozen=True)
class Backbone:
    """An encoder with its neck."""

    name: str
    encoder: Encoder
    cache: FeatureCache
    view: str
    """The view in which the cache has the target."""
    neck: Neck
    trained: Trained | None
    """A method that the user chose, or a student that the job trained. The model starts with its labels."""

    def outputs(self, features: Floats) -> Floats:
        if self.trained is None:
            return self.neck(features)
        embeddings = torch.from_numpy(features[:, : self.encoder.width]).to(self.encoder.device)
        return self.neck(features, self.trained.probabilities(embeddings))

    def outputs_for(self, images: Sequence[ImageRecord], view: str) -> Floats:
        chunks = (images[first : first + CHUNK] for first in range(0, len(images), CHUNK))
        return np.vstack([self.outputs(self.cache.read_with_layers(chunk, view)) for chunk in chunks])


@dataclass(frozen=True)
class Student:
    backbone: Backbone
    network: Network
    """Its features are of the job's sample."""

    @property
    def scores(self) -> Floats:
        return np.asarray(self.network.features @ self.network.prior)


def fit_students(run: Run, names: list[str], lesson: Lesson, trained: Trained | None = None) -> list[Student]:
    """The first is the one that best repeats the teacher on images that it was not fitted to."""
    source, target = _balanced(run.rows), run.rows.target
    backbones = [_backbone(run, name, source, lesson, trained) for name in names]
    outputs = [each.outputs_for(target, each.view) for each in backbones]
    labels = np.array([run.rows.classes.index(str(image.label)) for image in source])
    lesson, students = replace(lesson, looks=[*lesson.looks, *(each[:, :-2] for each in outputs)]), []
    for backbone, own in zip(backbones, outputs, strict=True):
        network = fit_network(own, backbone.outputs_for(source, ROUGH), labels, lesson, has_opinion=bool(trained))
        students.append(Student(backbone, network))
    taught = lesson.teacher.argmax(1)
    return sorted(students, key=lambda each: -np.sum(Reading.of(each.scores + each.network.unseen).labels == taught))


def _backbone(run: Run, name: str, source: list[ImageRecord], lesson: Lesson, trained: Trained | None) -> Backbone:
    embedder, target = run.embedders[name], run.rows.target
    encoder, cache, view = embedder.encoder, embedder.cache, CLEAN if run.need(name).is_exact else ROUGH
    if trained and isinstance(trained.views, LiveViews):
        encoder, view = trained.views.encoder.eval(), CLEAN
        cache = embedder.cache_for(encoder)
        for share in cache.fill([*source, *target], [CLEAN]):
            run.tracker.advance(LOOKING_AGAIN, share)
    features = cache.read_with_layers(source, ROUGH), cache.read_with_layers(target[:EXEMPLARS], view)
    neck = Neck.fit(*features, layer_widths(encoder), encoder.width // encoder.parts, lesson.aside.is_test[:EXEMPLARS])
    run.tracker.keep_alive()
    return Backbone(name, encoder, cache, view, neck, trained)


def _balanced(rows: Rows) -> list[ImageRecord]:
    """Take the source's images from each class in turn, up to `EXEMPLARS`."""
    order, places = np.argsort(rows.source_labels, kind="stable"), np.empty(len(rows.source), int)
    places[order] = np.arange(len(order)) - rows.source_labels[order].searchsorted(rows.source_labels[order])
    return [rows.source[at] for at in np.argsort(places, kind="stable")[: max(EXEMPLARS, len(rows.classes))]]
