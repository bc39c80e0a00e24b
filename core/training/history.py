"""How far one training has come, and all that it takes to go on from there."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from acclimate.core.contract.job import Epoch
from acclimate.core.features.views import Views
from acclimate.core.training.method import Method, Terms


class History:
    """Hold the state that a training resumes from.

    The schedules follow from `steps`, and the sampler from the random state, so neither is saved.
    """

    def __init__(self, method: Method, views: Views) -> None:
        self._models = nn.ModuleDict({"method": method, "views": views})
        self._device = views.device
        self.steps = 0
        self.epochs: list[Epoch] = []
        self._terms: dict[str, list[Tensor]] = defaultdict(list)

    def add(self, terms: Terms) -> None:
        for kind, values in (("losses", terms.losses), ("shares", terms.shares)):
            for name, value in values.items():
                self._terms[f"{kind}/{name}"].append(value.detach())

    def end_epoch(self, candidate: str, stage: str) -> Epoch:
        """Record the means of what was added since the last call."""
        means: dict[str, dict[str, float]] = {"losses": {}, "shares": {}}
        for key, values in self._terms.items():
            kind, _, name = key.partition("/")
            means[kind][name] = torch.stack(values).float().mean().item()
        self._terms.clear()
        self.epochs.append(Epoch(candidate=candidate, stage=stage, epoch=len(self.epochs), step=self.steps, **means))
        return self.epochs[-1]

    def state_dict(self) -> dict[str, Any]:
        return {
            "models": self._models.state_dict(),
            "steps": self.steps,
            "epochs": [epoch.model_dump() for epoch in self.epochs],
            "terms": dict(self._terms),
            "random": torch.get_rng_state(),
            "random on a GPU": torch.cuda.get_rng_state() if self._device.type == "cuda" else None,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._models.load_state_dict(state["models"])
        self.steps, self.epochs = state["steps"], list(map(Epoch.model_validate, state["epochs"]))
        self._terms |= {key: [value.to(self._device) for value in values] for key, values in state["terms"].items()}
        torch.set_rng_state(state["random"])
        if self._device.type == "cuda" and state["random on a GPU"] is not None:
            torch.cuda.set_rng_state(state["random on a GPU"])
