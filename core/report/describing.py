"""Describes a student: a prediction for each target image, and the job's report."""

from collections.abc import Callable, Iterator

import numpy as np

from acclimate.core.contract.encoders import shown_name
from acclimate.core.contract.job import Job
from acclimate.core.contract.methods import AUTO, SOURCE_ONLY
from acclimate.core.contract.result import (
    BASELINE,
    SAFE,
    Candidate,
    ClassShare,
    Evidence,
    Exported,
    JobWarning,
    Measurement,
    Mislabelled,
    Parity,
    Prediction,
    Report,
)
from acclimate.core.data.names import counted, quoted
from acclimate.core.encoders.devices import gpu_too_old
from acclimate.core.encoders.licence import licence_of
from acclimate.core.ensemble.answers import questions
from acclimate.core.ensemble.ensemble import NO_VOTE, Ensemble
from acclimate.core.ensemble.student import Student
from acclimate.core.ensemble.teacher import Teacher
from acclimate.core.features.neighbours import Flags, Integers
from acclimate.core.features.sample import Sample
from acclimate.core.inference.measuring import Claim
from acclimate.core.report.diagnostics import diagnose
from acclimate.core.report.findings import Findings
from acclimate.core.trust.judging import Trust
from acclimate.core.trust.mislabelled import suspects
from acclimate.core.trust.scoring import Scorer

SHOWN_MISLABELLED = 200
_CHUNK = 4096


class Description:
    def __init__(
        self,
        job: Job,
        sample: Sample,
        ensemble: Ensemble,
        teacher: Teacher,
        student: Student,
        trust: Trust,
        findings: Findings,
        parity: Parity,
        baseline: Integers | None,
    ) -> None:
        """`findings` and `baseline` are of the whole target."""
        self.findings, self._parity, self._baseline = findings, parity, baseline
        self._job, self._sample, self._rows, self._ensemble = job, sample, sample.whole, ensemble
        self._teacher, self._student, self._trust = teacher, student, trust
        self._chosen = student.trained.candidate
        self._votes = ensemble.votes | ({} if baseline is None else {BASELINE: baseline})
        self._signals = dict(ensemble.signals if self._chosen.method == AUTO else student.trained.signals)
        self._selection_rule, self._selected = self._selection()

    def predictions(self, on_progress: Callable[[float], None]) -> Iterator[Prediction]:
        """In the order of their paths."""
        sample, target = self._sample, self._rows.target
        asked = questions(self._teacher, self._ensemble, self.findings.answered[sample.positions])
        ranks = {int(sample.positions[place]): rank for rank, place in enumerate(asked)}
        by_path = sorted(range(len(target)), key=lambda at: target[at].path)
        for first in range(0, len(target), _CHUNK):
            on_progress(first / len(target))
            yield from self._predictions(by_path[first : first + _CHUNK], ranks)

    def report(self, device: str) -> Report:
        rows, trust, answered = self._rows, self._trust, self.findings.answered
        scorer, labels = Scorer(self._sample, self._job.eval_labels), self.findings.labels
        unadapted = self._votes[SOURCE_ONLY]
        counts = [np.bincount(each, minlength=len(rows.classes)) for each in (rows.source_labels, unadapted, labels)]
        measured = scorer.measured(labels, unadapted, answered, Claim(trust.verdict, trust.reason, trust.estimate))
        against = None if self._baseline is None else scorer.against(labels, self._baseline, answered)
        return Report(
            method=self._job.config.method,
            config=self._job.config,
            device=device,
            backbones=[shown_name(name) for name in self._ensemble.embeddings],
            exported=Exported(backbone=shown_name(self._chosen.encoder), image_size=self._student.encoder.size),
            backbone_licence=licence_of(self._chosen.encoder, self._student.encoder),
            classes=[
                ClassShare(name=name, source_images=source, source_only_images=unadapted, predicted_images=predicted)
                for name, source, unadapted, predicted in zip(rows.classes, *counts, strict=True)
            ],
            candidates=self._candidates(),
            verdict=measured.verdict if measured else trust.verdict,
            verdict_reason=measured.verdict_reason if measured else trust.reason,
            estimated_accuracy=measured.accuracy if measured else trust.estimate,
            label_free_accuracy=trust.estimate if measured else None,
            baseline=against or trust.baseline,
            sites=trust.sites,
            warnings=[
                *self._job.warnings,
                *self._overlap(),
                *self._contradiction(measured),
                *trust.warnings,
                *self._sampling(),
                *self._machine_warnings(),
            ],
            skipped=[*self._job.source.skipped, *self._job.target.skipped],
            selection_rule=self._selection_rule,
            signals={name: column.meaning for name, column in self._signals.items()},
            evaluation=scorer.at_end(labels, unadapted, self._selected, answered),
            parity=self._parity,
            diagnostics=diagnose(self._student, self._ensemble, self._sample.rows, self._job.config.decoding),
            mislabelled=self._mislabelled(),
        )

    def _selection(self) -> tuple[str | None, Flags | None]:
        """The rule, and whether each image passes it. A method's own passes none that it never saw."""
        own, findings = self._signals.pop("selected", None), self.findings
        if self._chosen.method == AUTO:
            rule = f"Safe to train on: its reliability is at least {SAFE:.0%}, and it is not unknown."
            return rule, (findings.reliability >= SAFE) & ~findings.unknown
        if own is None:
            return None, None
        selected = np.zeros(len(self._rows.target), dtype=bool)
        selected[self._sample.positions] = own.values
        return own.meaning, selected

    def _sampling(self) -> Iterator[JobWarning]:
        if len(self._sample.rest):
            yield JobWarning(
                code="sampled",
                message=f"The job learnt from {len(self._sample.positions):,} of the target's "
                f"{len(self._rows.target):,} images, and its model labelled the rest. The estimate, the verdict and "
                "any counts in other warnings are of that sample.",
            )

    def _overlap(self) -> Iterator[JobWarning]:
        in_source = {image.sha256 for image in self._rows.source}
        if shared := sum(image.sha256 in in_source for image in self._rows.target):
            yield JobWarning(
                code="shared_images",
                message=f"The source also holds {counted(shared, 'image')} of the target's {len(self._rows.target):,}, "
                "so those labels trained the model. Its accuracy, estimated or measured, may be lower on new images. "
                "Take them out of one set.",
            )

    def _contradiction(self, measured: Measurement | None) -> Iterator[JobWarning]:
        if measured and measured.contradicts_estimate:
            yield JobWarning(
                code="estimate_contradicted",
                message=f"Without your labels the estimate was {self._trust.estimate.value:.0%}, and they measure "
                f"{measured.accuracy.value:.0%}. The reliability in predictions.csv is as far off.",
            )

    def _machine_warnings(self) -> Iterator[JobWarning]:
        if obstacle := self._job.config.device == "auto" and gpu_too_old():
            yield JobWarning(code="gpu_too_old", message=f"This job ran on the CPU. {obstacle}")
        if missing := [name for name in self._job.config.encoders if name not in self._ensemble.embeddings]:
            yield JobWarning(
                code="backbone_missing",
                message=f"The weights of {quoted(missing)} could not be downloaded, so the job went on without. "
                "Connect this machine to huggingface.co, or copy them into its cache, and run the job again.",
            )

    def _mislabelled(self) -> list[Mislabelled]:
        rows, (source, _) = self._rows, self._ensemble.split(self._ensemble.tokens)
        found = list(suspects(source, rows.source_labels).items())[:SHOWN_MISLABELLED]
        return [
            Mislabelled(path=image.path, sha256=image.sha256, label=str(image.label), looks_like=rows.classes[other])
            for image, other in ((rows.source[at], other) for at, other in found)
        ]

    def _predictions(self, positions: list[int], ranks: dict[int, int]) -> Iterator[Prediction]:
        """The sample's own images have signals, but for those that joined it in a child job."""
        rows, classes = self._sample.rows, self._rows.classes
        findings = zip(*(column[positions].tolist() for column in self.findings), strict=True)
        votes = zip(*(each[positions].tolist() for each in self._votes.values()), strict=True)
        for at, found, voted in zip(positions, findings, votes, strict=True):
            top_classes, confidences, reliability, served, unknown, answered, in_source, in_target = found
            image, place = self._rows.target[at], int(self._sample.places[at])
            yield Prediction(
                path=image.path,
                sha256=image.sha256,
                label=classes[top_classes[0]],
                confidence=_rounded(confidences[0]),
                reliability=_rounded(reliability),
                selected=None if self._selected is None else bool(self._selected[at]),
                unknown=unknown,
                signals={name: c.values[place] for name, c in self._signals.items() if 0 <= place < len(c.values)},
                evidence=Evidence(
                    top_classes=[(classes[c], _rounded(p)) for c, p in zip(top_classes, confidences, strict=True)],
                    votes={name: classes[c] for name, c in zip(self._votes, voted, strict=True) if c != NO_VOTE},
                    source_neighbours=[rows.source[other].sha256 for other in in_source],
                    target_neighbours=[rows.target[other].sha256 for other in in_target],
                    served_reliability=_rounded(served),
                ),
                answered=answered,
                settle_rank=ranks.get(at),
            )

    def _candidates(self) -> list[Candidate]:
        weights, reasons, chosen = self._teacher.weights, self._teacher.reasons, self._chosen.name
        if chosen != AUTO:
            weights = {chosen: 1}
            reasons = {SOURCE_ONLY: "The unadapted model: the yardstick for the verdict."}
            reasons |= {chosen: "The method that you chose."}
        return [
            Candidate(
                name=name,
                weight=weights.get(name, 0),
                reason=reasons.get(name, "A second opinion: it only helps to judge the labels."),
                agreement=np.mean((votes == self.findings.labels)[votes != NO_VOTE]),
            )
            for name, votes in self._votes.items()
        ]


def _rounded(value: float) -> float:
    return round(value, 4)
