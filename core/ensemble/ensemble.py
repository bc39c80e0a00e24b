"""The candidates' opinions of a job's images: all that choosing, judging and a child job need."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from acclimate.core.contract.methods import METHODS, SOURCE_ONLY
from acclimate.core.contract.result import Column
from acclimate.core.ensemble.candidates import DEFAULT_METHODS, Trained, method_of
from acclimate.core.features.embeddings import Embeddings, join
from acclimate.core.features.neighbours import NEIGHBOURS, Floats, Integers, Neighbourhood, directions, nearest
from acclimate.core.methods.utep import Utep

Given = Mapping[int, int | None]
"""A user's labels: position in the target → class, or None for no class."""

JOINED = "joined features"
"""Stands for the encoder of a candidate that reads all of them."""

NO_VOTE = -1


class Sampled(NamedTuple):
    """What a child job needs to know of a target that is larger than its ensemble."""

    positions: Integers
    """Those of the ensemble's images in it."""
    votes: dict[str, Integers]
    """Each candidate's label for every image of it, or `NO_VOTE`."""
    student: str
    """The encoder that labelled the rest, whose features the cache is likely to have."""


@dataclass
class Ensemble:
    embeddings: dict[str, Embeddings]
    """By encoder. The methods trained on the first."""
    source_labels: Integers
    probabilities: dict[str, Floats] = field(default_factory=dict)
    """`[T, C]` from each candidate, by its name."""
    reads: dict[str, str] = field(default_factory=dict)
    """A candidate's encoder, or `JOINED`, if it is not the first."""
    merits: dict[str, float] = field(default_factory=dict)
    """For a candidate that never saw the source, its accuracy there, from chance (0) to perfect (1)."""
    signals: dict[str, Column] = field(default_factory=dict)
    """The papers' signals, from the candidates that have them."""
    heads: dict[str, Floats] = field(default_factory=dict)
    """The trained candidates' weights, as `candidate/parameter`."""
    uncertainty: Floats = field(default_factory=lambda: np.empty(0))
    """UTEP's u for every row, from the last candidate that has it."""
    sampled: Sampled | None = None

    @property
    def classes(self) -> int:
        return int(self.source_labels.max()) + 1

    @property
    def targets(self) -> int:
        return len(next(iter(self.embeddings.values())).values) - len(self.source_labels)

    @property
    def positions(self) -> Integers:
        """Of its target images in the whole target."""
        return self.sampled.positions if self.sampled else np.arange(self.targets)

    @property
    def votes(self) -> dict[str, Integers]:
        """Each candidate's labels for the whole target."""
        return self.sampled.votes if self.sampled else {name: p.argmax(1) for name, p in self.probabilities.items()}

    @property
    def unadapted(self) -> Integers:
        """`[T]`: the labels that a verdict compares with."""
        return np.asarray(self.probabilities[SOURCE_ONLY].argmax(1))

    @cached_property
    def joined(self) -> Embeddings:
        return join(self.embeddings.values())

    @property
    def tokens(self) -> Floats:
        """`[S + T, width]`, in which images are compared."""
        return self.joined.tokens

    def split(self, values: Floats) -> tuple[Floats, Floats]:
        """`[S + T, ...]` → the source's rows and the target's."""
        return values[: len(self.source_labels)], values[len(self.source_labels) :]

    @property
    def neighbourhood(self) -> Neighbourhood:
        return self.joined.neighbourhood(len(self.source_labels))

    def encoder_of(self, candidate: str) -> str:
        return self.reads.get(candidate, next(iter(self.embeddings)))

    def only(self, encoder: str) -> "Ensemble":
        """What the job would have had with that encoder alone."""
        if list(self.embeddings) == [encoder]:
            return self
        own = {name: p for name, p in self.probabilities.items() if self.encoder_of(name) == encoder}
        return replace(self, embeddings={encoder: self.embeddings[encoder]}, probabilities=own)

    @cached_property
    def panels(self) -> dict[str, "Ensemble"]:
        """The candidates that learnt from the source, by the features that they read."""
        several = len(self.embeddings) > 1
        panels = {}
        for reader in [*self.embeddings, *[JOINED] * several]:
            own = {n: p for n, p in self.probabilities.items() if self.encoder_of(n) == reader and n not in self.merits}
            panels[reader] = self._with(own) if reader == JOINED else self.only(reader)._with(own)
        return panels

    def _with(self, probabilities: dict[str, Floats]) -> "Ensemble":
        """Other candidates for the same images, whose neighbours are not sought again."""
        other = replace(self, probabilities=probabilities)
        vars(other).update(joined=self.joined)
        return other

    def without(self, method: str) -> "Ensemble":
        """All candidates but those of that method, by any of its names."""
        twins = [name for name, entry in METHODS.items() if entry == METHODS.get(method)]
        others = {name: p for name, p in self.probabilities.items() if method_of(name) not in twins}
        return self._with(others) if twins else self

    def by_site(self, sites: Integers) -> Iterator[tuple[Integers, "Ensemble"]]:
        """Each site's positions in the target, and what the job would have had with those images alone."""
        if not sites.any():
            yield np.arange(len(sites)), self
            return
        for site in np.unique(sites):
            positions, first = np.flatnonzero(sites == site), len(self.source_labels)
            rows = np.r_[:first, first + positions]
            embeddings = {name: replace(each, values=each.values[rows]) for name, each in self.embeddings.items()}
            probabilities = {name: values[positions] for name, values in self.probabilities.items()}
            yield positions, replace(self, embeddings=embeddings, probabilities=probabilities)

    def extended(self, features: Mapping[str, Floats]) -> "Ensemble":
        """With more target images, given by encoder. A candidate thinks of each what it does of its neighbours."""
        embeddings = {n: replace(e, values=np.vstack([e.values, features[n]])) for n, e in self.embeddings.items()}
        larger = replace(self, embeddings=embeddings)
        old, new = np.split(directions(self.split(larger.tokens)[1]), [self.targets])
        near = nearest(old, NEIGHBOURS, new)[1]
        larger.probabilities = {name: np.vstack([p, p[near].mean(1)]) for name, p in self.probabilities.items()}
        return larger

    def add(self, trained: Trained) -> None:
        name, method = trained.candidate.name, trained.method
        self.probabilities[name] = trained.probabilities()
        self.heads |= {f"{name}/{key}": value.cpu().numpy() for key, value in method.head.state_dict().items()}
        if isinstance(method, Utep):
            self.uncertainty = method.u.cpu().numpy()
        for signal, column in trained.signals.items() if name in DEFAULT_METHODS else ():
            shown = f"{name}_selected" if signal == "selected" else signal
            self.signals[shown] = Column(meaning=f"{name}: {column.meaning}", values=column.values)
