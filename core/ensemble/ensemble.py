"""The candidates' opinions of a job's images: all that choosing and judging need."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from acclimate.core.arrays import Floats, Integers
from acclimate.core.contract.methods import METHODS, SOURCE_ONLY
from acclimate.core.contract.result import Column
from acclimate.core.ensemble.candidates import DEFAULT_METHODS, Trained, method_of
from acclimate.core.features.embeddings import Embeddings, join
from acclimate.core.learning.neighbours import Neighbourhood
from acclimate.core.methods.utep import Utep

JOINED = "joined features"
"""Stands for the encoder of a candidate that reads all of them."""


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
    uncertainty: Floats = field(default_factory=lambda: np.empty(0))
    """UTEP's u for every row, from the last candidate that has it."""
    sites: Integers | None = None
    """Each target image's, if there are several."""

    @property
    def classes(self) -> int:
        return int(self.source_labels.max()) + 1

    @property
    def unadapted(self) -> Integers:
        """Return the source-only labels `[T]`, which a verdict compares with."""
        return np.asarray(self.probabilities[SOURCE_ONLY].argmax(1))

    @cached_property
    def joined(self) -> Embeddings:
        return join(self.embeddings.values())

    @property
    def tokens(self) -> Floats:
        """Return the features `[S + T, width]` by which images are compared."""
        return self.joined.tokens

    def split(self, values: Floats) -> tuple[Floats, Floats]:
        """Split `values` `[S + T, ...]` into the source's rows and the target's."""
        return values[: len(self.source_labels)], values[len(self.source_labels) :]

    @property
    def neighbourhood(self) -> Neighbourhood:
        return self.joined.neighbourhood(len(self.source_labels), self.sites)

    def encoder_of(self, candidate: str) -> str:
        return self.reads.get(candidate, next(iter(self.embeddings)))

    def only(self, encoder: str) -> "Ensemble":
        """Return the ensemble that the job would have had with that encoder alone."""
        if list(self.embeddings) == [encoder]:
            return self
        own = {name: p for name, p in self.probabilities.items() if self.encoder_of(name) == encoder}
        return replace(self, embeddings={encoder: self.embeddings[encoder]}, probabilities=own)

    @cached_property
    def panels(self) -> dict[str, "Ensemble"]:
        """Group the candidates that learnt from the source into ensembles, by the features that they read."""
        several = len(self.embeddings) > 1
        panels = {}
        for reader in [*self.embeddings, *[JOINED] * several]:
            own = {n: p for n, p in self.probabilities.items() if self.encoder_of(n) == reader and n not in self.merits}
            panels[reader] = self._with(own) if reader == JOINED else self.only(reader)._with(own)
        return panels

    def _with(self, probabilities: dict[str, Floats]) -> "Ensemble":
        """Return an ensemble of other candidates for the same images, reusing the neighbours already found."""
        other = replace(self, probabilities=probabilities)
        vars(other).update(joined=self.joined)
        return other

    def without(self, method: str) -> "Ensemble":
        """Return the ensemble without the candidates of that method, under any of the method's names."""
        twins = [name for name, entry in METHODS.items() if entry == METHODS.get(method)]
        others = {name: p for name, p in self.probabilities.items() if method_of(name) not in twins}
        return self._with(others) if twins else self

    def by_site(self, sites: Integers) -> Iterator[tuple[Integers, "Ensemble"]]:
        """Yield each site's positions in the target, and the ensemble of that site's images alone."""
        if not sites.any():
            yield np.arange(len(sites)), self
            return
        for site in np.unique(sites):
            positions, first = np.flatnonzero(sites == site), len(self.source_labels)
            rows = np.r_[:first, first + positions]
            embeddings = {name: replace(each, values=each.values[rows]) for name, each in self.embeddings.items()}
            probabilities = {name: values[positions] for name, values in self.probabilities.items()}
            yield positions, replace(self, embeddings=embeddings, probabilities=probabilities, sites=None)

    def add(self, trained: Trained) -> None:
        name, method = trained.candidate.name, trained.method
        self.probabilities[name] = trained.probabilities()
        if isinstance(method, Utep):
            self.uncertainty = method.u.cpu().numpy()
        for signal, column in trained.signals.items() if name in DEFAULT_METHODS else ():
            shown = f"{name}_selected" if signal == "selected" else signal
            self.signals[shown] = Column(meaning=f"{name}: {column.meaning}", values=column.values)
