"""A version as a file. It holds only what answers change, so it is small; the rest stays in the evidence."""

import hashlib
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from acclimate.core.contract.answers import Standing
from acclimate.core.contract.classes import Class
from acclimate.core.contract.goals import Goal, Rule, Try
from acclimate.core.learning.draft import Draft
from acclimate.core.learning.evidence import Evidence
from acclimate.core.learning.head import Head
from acclimate.core.measuring.reliability import Calibration

VERSION_FILE = "version.npz"
_SHARED = "classes", "answers", "goal", "tries", "lapsed", "milliseconds"


class _Contents(BaseModel):
    format_version: int = 1
    classes: list[Class]
    answers: dict[str, Standing]
    goal: Goal | None
    tries: list[Try]
    calibration: Calibration
    rule: Rule | None
    lapsed: list[str] = []
    milliseconds: float | None = None
    key: str
    network: int


def fingerprint(draft: Draft) -> str:
    """Return a digest of a draft. Drafts with the same digest make the same files, so saving both adds nothing."""
    answers = sorted((sha256, *each[:4]) for sha256, each in draft.answers.items())
    rule = draft.rule and draft.rule.model_dump()
    return hashlib.sha256(repr((draft.head.key, draft.names, answers, rule, len(draft.evidence))).encode()).hexdigest()[
        :32
    ]


def save_version(draft: Draft, file: Path) -> None:
    head = draft.head
    shared = {name: getattr(draft, name) for name in _SHARED}
    contents = _Contents(**shared, calibration=draft.calibration, rule=draft.rule, key=head.key, network=head.network)
    text = np.frombuffer(contents.model_dump_json().encode(), np.uint8)
    with file.open("wb") as stream:
        np.savez_compressed(
            stream, contents=text, weights=head.weights, groups=head.taught_groups, untaught=head.untaught
        )


def load_version(file: Path, evidence: Evidence) -> Draft:
    with np.load(file) as stored:
        saved = _Contents.model_validate_json(stored["contents"].tobytes())
        head = Head(saved.key, saved.network, stored["weights"], stored["groups"], stored["untaught"])
    shared = {name: getattr(saved, name) for name in _SHARED}
    return Draft(evidence, head=head, saved=(saved.calibration, saved.rule), **shared)
