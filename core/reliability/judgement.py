"""How far to trust a model's labels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from core.reliability.consensus import Consensus, Given
from core.reliability.neighbours import Floats, Integers
from core.reliability.panel import Panel
from core.result import Accuracy, JobWarning, Verdict


@dataclass(frozen=True)
class Judgement:
    reliability: Floats
    unknown: NDArray[np.bool_]
    estimate: Accuracy
    verdict: Verdict
    reason: str
    warnings: list[JobWarning]


def judge(panel: Panel, agreed: Consensus, labels: Integers, given: Given, classes: list[str]) -> Judgement:
    reliability = agreed.probabilities[np.arange(len(labels)), labels].clip(0, 1)
    estimate = Accuracy(value=reliability.mean(), low=0, high=1, basis="label-free")
    return Judgement(reliability, np.zeros(len(labels), dtype=bool), estimate, "uncertain", "Not calibrated.", [])
