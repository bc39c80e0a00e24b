"""Runs a job's steps on a case, and keeps what the trust table needs, so that a stopped table resumes."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import Job
from acclimate.core.contract.result import CANDIDATES_FILE
from acclimate.core.encoders.encoder import Encoder
from acclimate.core.encoders.loading import load_encoder
from acclimate.core.ensemble.ensemble import Ensemble
from acclimate.core.ensemble.stored import load_ensemble, save_ensemble
from acclimate.core.ensemble.student import Student
from acclimate.core.ensemble.teacher import combine
from acclimate.core.arrays import Integers
from acclimate.core.features.rows import Rows
from acclimate.core.files import written_aside
from acclimate.core.pipeline import embedding
from acclimate.core.pipeline import job as steps
from acclimate.core.pipeline.run import Run
from acclimate.core.trust.calibration import Calibration
from acclimate.core.trust.judging import Judge, Trust
from benchmarks.cases import Case


@cache
def _loaded_once(name: str, size: int) -> Encoder:
    encoder = load_encoder(name, size)
    vars(encoder)["fingerprint"] = cache(encoder.fingerprint)
    return encoder


@dataclass(frozen=True)
class Outcome:
    truth: Integers
    """−1 for a class that the source lacks."""
    labels: Integers
    """The student's."""
    teacher_labels: Integers
    ensemble: Ensemble
    judge: Judge

    @classmethod
    def of(cls, ensemble: Ensemble, truth: Integers, labels: Integers | None = None) -> "Outcome":
        """Without `labels`, the teacher stands in for the student."""
        teacher = combine(ensemble)
        taught = teacher.probabilities.argmax(1)
        judge = Judge(ensemble, teacher.probabilities, {}, [""] * ensemble.classes)
        return cls(truth, taught if labels is None else labels, taught, ensemble, judge)

    def accuracy(self, labels: Integers | None = None) -> float:
        return float(np.mean((self.labels if labels is None else labels) == self.truth))

    @property
    def source_only(self) -> float:
        return self.accuracy(self.ensemble.unadapted)

    def trust(self, calibration: Calibration) -> Trust:
        return self.judge.trust_in(self.labels, self.ensemble.unadapted, calibration)


@dataclass(frozen=True)
class Runs:
    data: Path
    work: Path
    cache: Path
    config: JobConfig

    def ensemble(self, case: Case) -> tuple[Ensemble, Integers]:
        """The candidates, and the true labels."""
        job, names = case.job(self.data, self.config)
        if not (kept := self.folder(case) / CANDIDATES_FILE).exists():
            run = self.run(job)
            features = steps.embed(run)
            trained = [steps.train(run, candidate, features) for candidate in run.candidates]
            with written_aside(kept) as file:
                save_ensemble(steps.gather(run, trained, features), file)
        return load_ensemble(kept, self.config.encoders[0]), true_labels(job, names)

    def outcome(self, case: Case) -> Outcome:
        return Outcome.of(*self.ensemble(case), self.student_labels(case))

    def student_labels(self, case: Case, answered: Sequence[int] = ()) -> Integers:
        """After true answers for the images at those positions."""
        name = hashlib.sha256(repr(sorted(answered)).encode()).hexdigest()[:8]
        if not (kept := self.folder(case) / f"labels {name}.npy").exists():
            with written_aside(kept) as file:
                np.save(file, self.student(case, answered)[1].labels)
        return np.asarray(np.load(kept))

    def student(self, case: Case, answered: Sequence[int] = ()) -> tuple[Run, Student]:
        """So that nothing is embedded again, it reads the judges' features, which may be bfloat16."""
        (ensemble, _), (job, names) = self.ensemble(case), case.job(self.data, self.config)
        target = Rows.of(job).target
        run = self.run(replace(job, answers={target[at].path: names[target[at].path] for at in answered}))
        ensemble.embeddings = {key: replace(each, is_exact=True) for key, each in ensemble.embeddings.items()}
        run.parent = ensemble
        return run, steps.distil(run, steps.teach(run, ensemble), ensemble, [], steps.embed(run))

    def folder(self, case: Case) -> Path:
        return self.work / f"{self.config.quality}, seed {self.config.seed}" / str(case)

    def run(self, job: Job) -> Run:
        with (
            patch.object(embedding, "load_encoder", _loaded_once),
            patch.object(embedding.Embedder, "_time_forward_pass", lambda _: 1),
        ):
            return Run(job, self.cache, lambda _: None)


def true_labels(job: Job, names: dict[str, str]) -> Integers:
    rows = Rows.of(job)
    numbers = {name: number for number, name in enumerate(rows.classes)}
    return np.array([numbers.get(names[image.path], -1) for image in rows.target])
