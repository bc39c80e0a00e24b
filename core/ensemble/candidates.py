"""Which candidates a job has, and training one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pkgutil import resolve_name

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from acclimate.core.arrays import Floats
from acclimate.core.contract.config import Depth, JobConfig
from acclimate.core.contract.encoders import has_attention
from acclimate.core.contract.methods import AUTO, METHODS, SOURCE_ONLY, UNTRAINED
from acclimate.core.contract.result import Column
from acclimate.core.features.modes import evaluating
from acclimate.core.features.rows import Rows
from acclimate.core.features.views import Views
from acclimate.core.methods.distillation import Distillation
from acclimate.core.training import loop
from acclimate.core.training.checkpoints import Checkpoints
from acclimate.core.training.method import Method
from acclimate.core.training.recipes import Recipe, distillation_recipe, recipe_for
from acclimate.core.training.task import Task

DEFAULT_METHODS = (SOURCE_ONLY, "utep", "mcc", "seebs+")
"""The yardstick, both papers' methods, and the best single method on Office-31, which also needs no attention."""
PAPER_METHODS = ("utep", "seebs+")
_OWN = ", your settings"


@dataclass(frozen=True)
class Candidate:
    """A candidate is one way to label the target. With the method `auto` it learns from a teacher."""

    encoder: str
    method: str
    depth: Depth = "frozen"
    own_settings: bool = False
    """Whether it has all of the job's settings, and not those of `JobConfig.for_candidates`."""

    @property
    def name(self) -> str:
        if self.method not in DEFAULT_METHODS:
            return self.method
        if self.own_settings:
            return self.method + _OWN
        return self.method if self.depth == "frozen" else f"{self.method}, depth {self.depth}"

    def config(self, job: JobConfig) -> JobConfig:
        return job if self.own_settings or self.depth != "frozen" else job.for_candidates()

    def recipe(self, job: JobConfig, rows: Rows) -> Recipe:
        if self.method == AUTO:
            return distillation_recipe(self.config(job))
        return recipe_for(self.config(job), METHODS[self.method].family, min(len(rows.source), len(rows.target)))


def method_of(name: str) -> str:
    """Return the method in a candidate's name, without the settings or the encoder that may follow it."""
    return name.partition(",")[0]


def is_voter(name: str) -> bool:
    """Say whether a job has that candidate whichever method its user chose."""
    return method_of(name) in (*DEFAULT_METHODS, *UNTRAINED) and not name.endswith(_OWN)


def chosen_candidate(config: JobConfig, encoder: str | None = None) -> Candidate:
    """Return the candidate that the job's settings name, by default on its first encoder. It becomes the student."""
    own_settings = config != config.for_candidates()
    return Candidate(encoder or config.encoders[0], config.method, config.depth, own_settings)


def candidates_for(config: JobConfig, encoder: str) -> list[Candidate]:
    """Return the candidates that train on `encoder` before there is a teacher."""
    methods = [name for name in DEFAULT_METHODS if has_attention(encoder) or not METHODS[name].needs_attention]
    candidates = [Candidate(encoder, method) for method in methods]
    if config.method != AUTO:
        candidates.append(chosen_candidate(config))
    elif config.quality == "thorough":
        candidates += [Candidate(encoder, method, config.depth) for method in PAPER_METHODS if method in methods]
    return list(dict.fromkeys(candidates))


@dataclass(frozen=True)
class Trained:
    candidate: Candidate
    method: Method
    views: Views

    @cached_property
    def embeddings(self) -> Tensor:
        """Return the clean embedding of every row, of the source and the target."""
        return self.views.embed()

    def probabilities(self, embeddings: Tensor | None = None) -> NDArray[np.float32]:
        """Return the class probabilities `[N, C]` for `embeddings`, by default those of the whole target."""
        embeddings = self.embeddings[self.method.task.target] if embeddings is None else embeddings
        with evaluating(self.method):
            return np.asarray(self.method.head(embeddings).softmax(1).cpu())

    @cached_property
    def signals(self) -> dict[str, Column]:
        """Return the method's own signals for the whole target."""
        task, columns = self.method.task, dict[str, Column]()
        with evaluating(self.method, self.views):
            for rows in task.target.split(self.views.chunk):
                for name, (values, meaning) in self.method.signals(rows, self.views).items():
                    cells = (
                        [_class_list(row, task.class_names) for row in values.cpu().numpy()]
                        if values.ndim == 2
                        else values.tolist()
                    )
                    columns.setdefault(name, Column(meaning=meaning, values=[])).values.extend(cells)
        return columns


def build_method(
    candidate: Candidate, config: JobConfig, rows: Rows, views: Views, teacher: Floats | None = None
) -> Method:
    """Build a candidate's method. It starts from the seed, so it is the same alone and among other candidates."""
    torch.manual_seed(config.seed)
    task = Task.of(rows, candidate.config(config), candidate.recipe(config, rows), views)
    if candidate.method == AUTO:
        return Distillation(task, torch.as_tensor(teacher, device=views.device)).to(views.device)
    entry = METHODS[candidate.method]
    method: Method = resolve_name(f"acclimate.core.methods.{entry.builder}")(task)
    method = resolve_name(f"acclimate.core.methods.{entry.plug_in}")(method) if entry.plug_in else method
    return method.to(views.device)


def fit(
    candidate: Candidate,
    config: JobConfig,
    rows: Rows,
    views: Views,
    on_step: Callable[[loop.Step], None] = lambda _: None,
    checkpoints: Checkpoints | None = None,
    teacher: Floats | None = None,
) -> Trained:
    """Train a candidate, calling `on_step` after each step. `config` is the job's, not the candidate's own."""
    method = build_method(candidate, config, rows, views, teacher)
    saved_as = f"{candidate.name} at {candidate.depth} on {candidate.encoder}"
    for step in loop.train(candidate.name, method, views, checkpoints, saved_as):
        on_step(step)
    return Trained(candidate, method, views)


def _class_list(chosen: NDArray[np.bool_], classes: list[str]) -> str:
    """Name the chosen classes or, where that is shorter, the others."""
    if chosen.sum() > max(3, len(classes) // 2):
        return "all" if chosen.all() else f"all but {_class_list(~chosen, classes)}"
    return "; ".join(classes[number] for number in np.flatnonzero(chosen))
