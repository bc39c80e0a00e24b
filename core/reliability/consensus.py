"""Combines the candidates into one distribution for each target image."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from sklearn.preprocessing import normalize

from core.methods.registry import SOURCE_ONLY
from core.reliability.neighbours import Floats
from core.reliability.panel import Panel

Given = Mapping[int, int | None]
"""A user's labels: position in the target → class, or None for no class."""

REBIAS = "rebias"
TRAINED_CANDIDATES = (SOURCE_ONLY, "utep", "mcc", "seebs+")


@dataclass(frozen=True)
class Consensus:
    weights: dict[str, float]
    reasons: dict[str, str]
    opinions: dict[str, Floats]
    probabilities: Floats


def consensus(panel: Panel, trained_on: Given, answers: Given) -> Consensus:
    opinions = {
        name: panel.neighbourhood.spread(normalize(p**3, "l1") if name == "seebs+" else p)
        for name, p in panel.probabilities.items()
    }
    raw = np.array([{REBIAS: 2, "utep": 1, "mcc": 1, "seebs+": 1}.get(name, 0) for name in opinions])
    weights = dict(zip(opinions, (raw / raw.sum()).tolist(), strict=True))
    mixed = np.sum([weights[name] * opinion for name, opinion in opinions.items()], axis=0)
    return Consensus(weights, dict.fromkeys(weights, "A fixed weight."), opinions, mixed)


def settle_order(panel: Panel, agreed: Consensus, answered: np.typing.NDArray[np.bool_]) -> list[int]:
    order = np.argsort(agreed.probabilities.max(1))
    return [int(position) for position in order if not answered[position]][:20]
