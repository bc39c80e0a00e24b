"""A made-up target whose true classes are known, and a person who answers for it. It needs no image and no torch."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
from scipy.special import softmax

from acclimate.core.arrays import Floats, Integers
from acclimate.core.contract.answers import Answer, Draw
from acclimate.core.contract.classes import Class, source_classes
from acclimate.core.contract.goals import Goal, Try
from acclimate.core.contract.methods import SOURCE_ONLY
from acclimate.core.learning import evidence
from acclimate.core.learning.draft import Draft, learn
from acclimate.core.learning.evidence import ABSENT, Evidence, Facts, Images, NetworkFacts
from acclimate.core.learning.neighbours import Neighbourhood, normalize
from acclimate.core.learning.network import Lesson, fit_network
from acclimate.core.learning.questions import ask
from acclimate.core.measuring.sampling import set_aside, share_set_aside
from benchmarks.made_up import _report

WIDTH, SOURCE_PER_CLASS = 24, 20
NAMES = "abcdefgh"
START = datetime(2026, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Domain:
    """Each kind of image is a Gaussian around its own axis, so the chance of each class is known for any image."""

    kinds: int = 3
    distance: float = 4.5
    """Of a kind's centre from the origin. At 2.2 about a tenth of the images lie nearer to another kind."""
    flipped: float = 0
    """The share of the images that are of another class than they look, which no lead can tell."""

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        return self.distance * np.eye(WIDTH)[np.arange(count) % self.kinds] + random.normal(size=(count, WIDTH))

    def chances(self, looks: Floats) -> Floats:
        seen = softmax(self.distance * looks[:, : self.kinds], axis=1)
        return np.asarray((1 - self.flipped) * seen + self.flipped * (1 - seen) / (self.kinds - 1))


def necked(looks: Floats) -> Floats:
    return np.asarray(np.c_[normalize(looks), np.ones(len(looks)), np.zeros(len(looks))], np.float32)


@dataclass(frozen=True)
class Target:
    domain: Domain
    evidence: Evidence
    scenes: Floats
    """How each scene looks. Row `r` of the evidence is a frame of scene `r % len(scenes)`."""

    @classmethod
    def write(
        cls,
        out: Path,
        domain: Domain,
        scenes: int,
        *,
        seed: int = 0,
        frames: int = 1,
        copies: bool = False,
        named: Sequence[int] = (),
    ) -> "Target":
        """With `copies`, a scene's frames have the same bytes.

        The source has a class for each of `named`, and the teacher gives it to the kind with that number.
        """
        random, named = np.random.default_rng(seed), list(named or range(domain.kinds))
        seen, count = domain.draw(scenes, random), scenes * frames
        looks = np.tile(seen, (frames, 1)) + (0 if copies else 0.03 * random.normal(size=(count, WIDTH)))
        keys = (f"{seed} {row % scenes if copies else row}" for row in range(count))
        hashes = [hashlib.sha256(key.encode()).hexdigest() for key in keys]
        neighbourhood, teacher = Neighbourhood(looks), softmax(domain.distance * looks[:, named], axis=1)
        aside = set_aside(hashes, neighbourhood.scenes(hashes), share_set_aside(count), np.ones(count, bool))
        labels = np.arange(SOURCE_PER_CLASS * len(named)) % len(named)
        source = domain.distance * np.eye(WIDTH)[named][labels] + random.normal(size=(len(labels), WIDTH))
        lesson = Lesson(teacher, np.zeros(count, bool), aside, neighbourhood)
        network, ranks = fit_network(necked(looks), necked(source), labels, lesson), np.full(count, ABSENT)
        evidence.write_network(out, 0, network, count)[:] = network.features
        ranks[aside.order] = np.arange(len(aside.order))
        images = Images(
            paths=[f"{row:06}.png" for row in range(count)],
            hashes=hashes,
            places=np.arange(count),
            groups=aside.groups,
            is_test=aside.is_test,
            is_trained=np.zeros(count, bool),
            test_ranks=ranks,
            source_neighbours=np.zeros((count, 0), int),
            target_neighbours=neighbourhood.nearest_images(4),
            votes={SOURCE_ONLY: teacher.argmax(1)},
            signals={"doubt": (1 - teacher.max(1)).tolist()},
        )
        evidence.write_images(out, images)
        report = _report(list(NAMES[: len(named)]), labels, teacher.argmax(1))
        exported = NetworkFacts(exported=report.student, licence=None, parity=report.parity, metadata={})
        facts = Facts(id=str(seed), report=report, networks=[exported], source=[])
        (out / evidence.FACTS_FILE).write_text(facts.model_dump_json(), encoding="utf-8")
        (out / evidence.FIGURES_FILE).write_text("[]")
        return cls(domain, Evidence(out.joinpath), seen)

    def person(self, seed: int = 0) -> "Person":
        """Each seed draws the scenes' true classes anew from their chances."""
        lots = np.random.default_rng([seed, 1]).random((len(self.scenes), 1))
        truths = np.sum(self.domain.chances(self.scenes).cumsum(1)[:, :-1] < lots, axis=1)
        classes = source_classes(each.name for each in self.evidence.facts.report.classes)
        return Person(self.evidence, np.resize(truths, len(self.evidence)), classes)


@dataclass
class Person:
    evidence: Evidence
    truths: Integers
    """For each row, the place of its class in `NAMES`."""
    classes: list[Class]
    answers: list[Answer] = field(default_factory=list)

    @property
    def now(self) -> datetime:
        """Each answer takes a second."""
        return START + timedelta(seconds=len(self.answers))

    def draft(self, goal: Goal | None = None, tries: Sequence[Try] = ()) -> Draft:
        return learn(self.evidence, self.classes, self.answers, goal, tries)

    def answer(self, rows: Iterable[int], draw: Draw = "picked") -> None:
        """An image of a class that the model lacks is "none of these"."""
        known = {key for each in self.classes for key in each.ids}
        for row in rows:
            name = NAMES[self.truths[row]]
            self.answers.append(Answer(self.evidence.sha256(row), name if name in known else None, draw, self.now))

    def teach(self, count: int, at_once: int = 20) -> Draft:
        for done in range(0, count, at_once):
            self.answer(ask(self.draft(), min(at_once, count - done)))
        return self.draft()
