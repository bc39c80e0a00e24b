"""A result of release 0.1.0 or 0.2.0 as evidence, and as a version that shows what it showed then."""

import hashlib
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import BaseModel, TypeAdapter

from acclimate.core.arrays import Floats, Integers
from acclimate.core.contract.answers import Answer, standing
from acclimate.core.contract.classes import source_classes
from acclimate.core.contract.goals import Goal, Rule
from acclimate.core.contract.result import SAFE, Figure, Report, Signal
from acclimate.core.data.imageset import ImageSet
from acclimate.core.learning.draft import Draft, Labels, learn
from acclimate.core.learning.evidence import (
    ABSENT,
    FACTS_FILE,
    FIGURES_FILE,
    Evidence,
    Facts,
    Images,
    NetworkFacts,
    write_images,
)
from acclimate.core.learning.head import SHARPNESS
from acclimate.core.learning.neighbours import Neighbourhood
from acclimate.core.learning.network import Lesson
from acclimate.core.measuring.sampling import set_aside, share_set_aside
from acclimate.core.releases.networks import Embedded, write_old_network, write_opinion

PREDICTIONS_FILE = "predictions.jsonl"
"""It has a `StoredPrediction` on each line, in the order of the target's paths."""
STORED_FILE, REPORT_FILE = "stored.npz", "stored-report.json"
"""What an old result's evidence has beside any other's."""
_REDRAWN = ("Class shares", "Reliability")


class StoredEvidence(BaseModel):
    top_classes: list[tuple[str, float]]
    votes: dict[str, str]
    source_neighbours: list[str]
    target_neighbours: list[str]
    """Both are hashes, the nearest first."""
    served_reliability: float | None = None
    """What `model.onnx` gives it as a later image, or 0 if that is unknown. Release 0.1.0 had none."""


class StoredPrediction(BaseModel):
    path: str
    sha256: str
    label: str
    confidence: float
    reliability: float
    selected: bool | None
    unknown: bool
    signals: dict[str, Signal]
    answered: bool
    """Whether the job learnt from a label for it or for a near-duplicate."""
    evidence: StoredEvidence
    settle_rank: int | None


@dataclass(frozen=True)
class OldVersion(Draft):
    """Show a version that an earlier release made. Answers measure it, and change nothing that it shows."""

    is_old: ClassVar[bool] = True

    @cached_property
    def stored_report(self) -> Report:
        return Report.model_validate_json(self.evidence.file(REPORT_FILE).read_bytes())

    @cached_property
    def _stored(self) -> dict[str, Any]:
        with np.load(self.evidence.file(STORED_FILE)) as arrays:
            return dict(arrays)

    def scores(self, rows: Integers | slice) -> Floats:
        """Return scores that are scaled so that `probabilities` gives back the stored probabilities."""
        chances = _chances(self._stored["top"][rows], self._stored["chances"][rows], len(self.classes))
        return np.column_stack([2 + np.log(chances) / SHARPNESS, 3 * self._stored["unknown"][rows]])

    def checked(self, goal: Goal) -> Draft:
        """Return a version of today's kind with the same labels. Its files need evidence `with_features`."""
        return Draft(self.evidence, self.classes, self.head, self.answers, tries=self.tries).checked(goal)

    def check_with(self, deviations: Floats | float) -> None:
        """Return None, since the old rule was proved in another way, which cannot be repeated."""

    @property
    def rule(self) -> Rule | None:
        return self.stored_report.rule

    @cached_property
    def labels(self) -> Labels:
        """Return the stored labels, accepted as the file does: by its rule, or from a reliability of `SAFE`."""
        stored, rule = self._stored, self.rule
        labels, served = stored["top"][:, 0], stored["served"]
        is_sought = np.array([bool(rule and rule.class_name == name) for name in self.names])[labels]
        accept = (served > 0) & (is_sought | (served >= ((rule.threshold or 0) if rule else SAFE)))
        shown = (stored[name] for name in ("confidence", "reliability", "unknown"))
        return Labels._make([labels, *shown, accept, stored["answered"]])


def old_version(evidence: Evidence, answers: Sequence[Answer]) -> Draft:
    """Return the version in the `evidence` that `upgrade` wrote. Its goal is that of its rule, if it had one."""
    classes = source_classes(each.name for each in evidence.facts.report.classes)
    rule = Report.model_validate_json(evidence.file(REPORT_FILE).read_bytes()).rule
    goal = Goal(error=rule.error, class_id=rule.class_name) if rule else None
    return OldVersion(evidence, classes, learn(evidence, classes, []).head, standing(answers, classes), goal)


def upgrade(old: Callable[[str], Path], source: ImageSet, target: ImageSet, out: Path, *, with_features: bool) -> None:
    """Fill the folder `out` with the evidence of the result whose files `old` gives by name.

    Without features it is quick, and enough to show, measure and compare the result. With them, answers can teach it
    and make new files. The test images are the same either way. An image's file is opened only if the result lacks
    its features, and one that is then missing is the error `images_needed`.
    """
    report = Report.model_validate_json(old("report.json").read_bytes())
    numbers = {each.name: number for number, each in enumerate(report.classes)}
    found, votes, signals = _columns(old(PREDICTIONS_FILE), report, numbers)
    hashes, top, unknown = found["sha256"], np.array(found["top"]), np.array(found["unknown"], bool)
    stored: dict[str, Any] = {
        name: np.array(found[name]) for name in ("chances", "confidence", "reliability", "served")
    }
    is_answered = np.array(found["answered"], bool)
    np.savez(out / STORED_FILE, top=top, unknown=unknown, answered=is_answered, **stored)
    shutil.copyfile(old("report.json"), out / REPORT_FILE)

    embedded = Embedded.read(old("candidates.npz"), hashes)
    own, neighbourhood = embedded.rows, Neighbourhood(embedded.tokens)
    sampled = [hashes[row] for row in own]
    scenes = neighbourhood.scenes(sampled)
    groups = len(scenes) + np.unique(hashes, return_inverse=True)[1]
    groups[own] = scenes
    is_trained = np.isin(groups, groups[is_answered])
    aside = set_aside(sampled, scenes, share_set_aside(len(hashes)), ~is_trained[own])
    places, ranks = np.full((2, len(hashes)), ABSENT)
    places[own], ranks[own[aside.order]] = np.arange(len(own)), np.arange(len(aside.order))

    near = {sha256 for each in found["source_neighbours"] for sha256 in each}
    named = {each.sha256: (each.path, each.sha256, str(each.label)) for each in source.images if each.sha256 in near}
    images = Images(
        paths=found["path"],
        hashes=hashes,
        places=places,
        groups=groups,
        is_test=np.isin(np.arange(len(hashes)), own[aside.is_test]),
        is_trained=is_trained,
        test_ranks=ranks,
        source_neighbours=_numbered(found["source_neighbours"], named),
        target_neighbours=_numbered(found["target_neighbours"], hashes),
        votes={name: np.array(each) for name, each in votes.items()},
        signals=signals | ({} if set(found["selected"]) == {None} else {"selected": found["selected"]}),
    )
    write_images(out, images)

    chances, metadata = _chances(top, stored["chances"], len(numbers)), {}
    if with_features:
        lesson = Lesson(chances[own], unknown[own], aside, neighbourhood)
        metadata = write_old_network(old("model.onnx"), embedded, lesson, source, target, hashes, out)
    else:
        write_opinion(chances, unknown, len(own), out)
    network = NetworkFacts(
        exported=report.student, licence=report.backbone_licence, parity=report.parity, metadata=metadata
    )
    with old(PREDICTIONS_FILE).open("rb") as lines:
        identity = hashlib.file_digest(lines, lambda: hashlib.sha256(bytes([with_features]))).hexdigest()[:32]
    facts = Facts(id=identity, report=_without_answers(report), networks=[network], source=list(named.values()))
    (out / FACTS_FILE).write_text(facts.model_dump_json(), encoding="utf-8")
    figures = TypeAdapter(list[Figure])
    kept = [each for each in figures.validate_json(old(FIGURES_FILE).read_bytes()) if each.title not in _REDRAWN]
    (out / FIGURES_FILE).write_bytes(figures.dump_json(kept))


def _columns(file: Path, report: Report, numbers: dict[str, int]) -> tuple[dict[str, list[Any]], ...]:
    """Return the predictions' own columns, their votes and their signals."""
    found, votes, signals = (defaultdict[str, list[Any]](list) for _ in range(3))
    plain = ("path", "sha256", "confidence", "reliability", "selected", "unknown", "answered")
    with file.open("rb") as lines:
        for at, each in enumerate(map(StoredPrediction.model_validate_json, lines)):
            evidence = each.evidence
            names = sorted((name for name, _ in evidence.top_classes), key=lambda name: name != each.label)
            cells = {name: getattr(each, name) for name in plain} | {
                "top": [numbers[name] for name in (each.label, *names[1:])],
                "chances": [chance for _, chance in evidence.top_classes],
                "served": evidence.served_reliability or 0.0,
                "source_neighbours": evidence.source_neighbours,
                "target_neighbours": evidence.target_neighbours,
            }
            for name, value in cells.items():
                found[name].append(value)
            for name in report.signals:
                signals[name].append(each.signals.get(name))
            for name, label in evidence.votes.items():
                votes[name] += [ABSENT] * (at - len(votes[name])) + [numbers.get(label, ABSENT)]
    return found, {name: each + [ABSENT] * (len(found["path"]) - len(each)) for name, each in votes.items()}, signals


def _chances(top: Integers, chances: Floats, classes: int) -> Floats:
    """Rebuild probabilities `[N, C]` from the likeliest few, which were rounded. The label stays ahead in a tie."""
    others = (1 - chances.sum(1, keepdims=True)) / max(classes - top.shape[1], 1)
    whole = np.repeat(np.minimum(others, chances[:, -1:]), classes, axis=1)
    np.put_along_axis(whole, top, chances + 1e-5 * (np.arange(top.shape[1]) == 0), 1)
    return np.asarray(whole.clip(1e-6), np.float32)


def _numbered(neighbours: list[list[str]], hashes: Iterable[str]) -> Integers:
    numbers, width = {sha256: at for at, sha256 in enumerate(hashes)}, max(map(len, neighbours))
    rows = [[numbers.get(sha256, ABSENT) for sha256 in each] + [ABSENT] * (width - len(each)) for each in neighbours]
    return np.array(rows, int)


def _without_answers(report: Report) -> Report:
    """Return the report without what answers measured, which is measured again from the answers that stand now."""
    changes: dict[str, Any] = {"rule": None, "evaluation": None, "label_free_accuracy": None}
    changes["warnings"] = [each for each in report.warnings if each.code != "estimate_contradicted"]
    if report.estimated_accuracy and report.estimated_accuracy.basis == "labelled":
        doubt = {"verdict": "uncertain", "verdict_reason": "The accuracy is not known until test images measure it."}
        unknown = report.estimated_accuracy.model_copy(update={"low": 0, "high": 1, "basis": "label-free"})
        changes |= doubt | {"estimated_accuracy": report.label_free_accuracy or unknown}
        changes["baseline"] = report.baseline and report.baseline.model_copy(update=doubt | {"accuracy": None})
    return report.model_copy(update=changes)
