"""The networks that a model can export. Each learns the teacher's labels, so that later images get the same gain."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from acclimate.core.arrays import Floats, Integers
from acclimate.core.contract.encoders import shown_name
from acclimate.core.contract.result import Exported
from acclimate.core.encoders.encoder import AttentionEncoder, Encoder
from acclimate.core.ensemble.candidates import Trained
from acclimate.core.features.cache import CLEAN, ROUGH, FeatureCache
from acclimate.core.features.layers import FirstBlocks, layer_widths, own_features
from acclimate.core.features.rows import balanced
from acclimate.core.features.views import LiveViews
from acclimate.core.learning.head import Decisions
from acclimate.core.learning.neck import EXEMPLARS, Neck
from acclimate.core.learning.network import Lesson, Network, fit_network, rival_looks
from acclimate.core.measuring.sampling import Holdout
from acclimate.core.pipeline.run import LOOKING_AGAIN, Run

CHUNK = 2048


@dataclass(frozen=True)
class Backbone:
    """Hold an encoder with its fitted neck."""

    name: str
    encoder: Encoder
    cache: FeatureCache
    neck: Neck
    trained: Trained | None
    """A method that the user chose, or a student that the job trained. The model starts with its labels."""
    target: Floats
    source: Floats
    """These two are the neck's outputs for the job's sample, and for some of the source."""
    labels: Integers
    """The classes of those source images."""

    @property
    def exported(self) -> Exported:
        blocks = self.encoder.blocks if isinstance(self.encoder, FirstBlocks) else None
        return Exported(backbone=shown_name(self.name), image_size=self.encoder.size, first_blocks=blocks)

    def outputs(self, features: Floats) -> Floats:
        """Return the neck's outputs for `features`, which are as this backbone's cache stores them."""
        if self.trained is None:
            return self.neck(own_features(self.encoder, features))
        embeddings = torch.from_numpy(features[:, : self.encoder.width]).to(self.encoder.device)
        return self.neck(features, self.trained.probabilities(embeddings))


@dataclass(frozen=True)
class Student:
    backbone: Backbone
    network: Network
    """Its features are of the job's sample."""

    @property
    def scores(self) -> Floats:
        return np.asarray(self.network.features @ self.network.prior)


def fit_backbones(
    run: Run, names: list[str], aside: Holdout, trained: Trained | None = None, *, cut: int = 0
) -> list[Backbone]:
    chosen, target, backbones = balanced(run.rows, max(EXEMPLARS, len(run.rows.classes))), run.rows.target, []
    source, labels = [run.rows.source[at] for at in chosen], run.rows.source_labels[chosen]
    for name in names:
        embedder = run.embedders[name]
        encoder, cache, view = embedder.encoder, embedder.cache, CLEAN if run.need(name).is_exact else ROUGH
        if trained and isinstance(trained.views, LiveViews):
            encoder, view = trained.views.encoder.eval(), CLEAN
            cache = embedder.cache_for(encoder)
            for share in cache.fill([*source, *target], [CLEAN]):
                run.tracker.advance(LOOKING_AGAIN, share)
        if cut:
            assert isinstance(encoder, AttentionEncoder)
            encoder = FirstBlocks(encoder, cut)
        of_target = cache.read_with_layers(target[:EXEMPLARS], view)
        of_source = cache.read_with_layers(source, ROUGH) if source else of_target[:0]
        widths = layer_widths(encoder), encoder.width // encoder.parts
        neck = Neck.fit(
            own_features(encoder, of_source), own_features(encoder, of_target), *widths, aside.is_test[:EXEMPLARS]
        )
        backbone = Backbone(name, encoder, cache, neck, trained, np.empty(0), np.empty(0), labels)
        chunks = (cache.read_with_layers(target[at : at + CHUNK], view) for at in range(0, len(target), CHUNK))
        outputs = np.vstack([backbone.outputs(chunk) for chunk in chunks])
        backbones.append(
            replace(backbone, source=backbone.outputs(of_source) if source else outputs[:0], target=outputs)
        )
        run.tracker.keep_alive()
    return backbones


def fit_students(backbones: list[Backbone], lesson: Lesson, shortened: Sequence[Backbone] = ()) -> list[Student]:
    """Fit a student on each backbone. The one of `backbones` that best repeats the teacher when held out is first."""
    lesson = replace(lesson, looks=rival_looks([each.neck.aspects(each.target) for each in backbones]))

    def fitted(each: Backbone) -> Student:
        return Student(each, fit_network(each.target, each.source, each.labels, lesson, has_opinion=bool(each.trained)))

    def mistakes(each: Student) -> int:
        return int(np.sum(Decisions.of(each.scores + each.network.unseen).labels != lesson.teacher.argmax(1)))

    return [*sorted(map(fitted, backbones), key=mistakes), *map(fitted, shortened)]


def fit_ladder(run: Run, backbones: list[Backbone], lesson: Lesson) -> list[Student]:
    """Return the networks among which a model chooses. A large target gets one, since each costs a pass over it."""
    shortened = [each for cut in run.cuts for each in fit_backbones(run, run.encoders[:1], lesson.aside, cut=cut)]
    return fit_students(backbones, lesson, shortened)[: 1 if run.rest else None]
