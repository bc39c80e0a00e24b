"""What a target's answers measure of a finished job. The job's own result stays as it is.

"At random" means in the order of the images' hashes. That order passes over images which already have an answer for
training. They are the doubtful ones, so leaving them out would flatter a job. They count wherever they fall within the
sample, for each job that did not learn from them.
"""

from collections import Counter, defaultdict
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel
from sqlalchemy import func, select

from acclimate.core.contract.goals import Accuracy
from acclimate.core.contract.result import Measurement, Recalibration
from acclimate.core.inference.measuring import Claim, against_baseline, fit_correction, measure
from acclimate.core.inference.scoring import labelled_accuracy
from acclimate.tasks.jobs import jobs
from acclimate.tasks.labelling import answers
from acclimate.tasks.results import results
from acclimate.tasks.results.predictions import Predictions, PredictionView
from acclimate.tasks.store.records import AnswerRow
from acclimate.tasks.store.workspace import Workspace

LEAST_ANSWERS = 10  # with fewer, even a perfect score may mean two thirds
LEAST_IMAGES = LEAST_ANSWERS // 2
"""Of those answers. A near-duplicate of an image that a job learnt from does not measure it."""


class Drawn(NamedTuple):
    position: int
    sha256: str
    label: str
    unadapted: str | None
    baseline: str | None
    reliability: float
    truth: str | None


class ClassMeasure(BaseModel):
    name: str
    images: int
    recall: Accuracy | None
    """The share of its images that got its label."""
    precision: Accuracy | None
    """The share of the images with its label that are of it."""


class Cell(BaseModel):
    answer: str | None
    label: str
    positions: list[int]


class Scores(BaseModel):
    classes: list[ClassMeasure]
    """Those that occur among the measured images."""
    confusion: list[Cell]
    """Those that hold an image, the fullest first."""


def of_job(workspace: Workspace, job_id: str) -> Measurement | None:
    """None until there are `LEAST_ANSWERS`."""
    state = state_of_answers(workspace, job_id)
    return _measured(workspace, job_id, state) if state[0] >= LEAST_ANSWERS else None


def state_of_answers(workspace: Workspace, job_id: str) -> tuple[Any, ...]:
    """It changes whenever the target's answers do, and starts with their number."""
    with workspace.transaction() as session:
        target_id = jobs.succeeded(session, job_id).target_id
        summary = func.count(), func.count().filter(AnswerRow.released), func.max(AnswerRow.created_at)
        return tuple(session.execute(select(*summary).where(AnswerRow.target_id == target_id)).one())


def beside(workspace: Workspace, job: jobs.JobView) -> jobs.JobView:
    """With its measurement."""
    is_measurable = job.verdict is not None
    return job.model_copy(update={"measurement": of_job(workspace, job.id)}) if is_measurable else job


def correction(workspace: Workspace, job_id: str) -> Recalibration:
    measured = of_job(workspace, job_id)
    return measured.correction if measured else Recalibration()


def correct(workspace: Workspace, job_id: str, images: list[PredictionView]) -> None:
    if measured := of_job(workspace, job_id):
        for image in images:
            image.corrected_reliability = measured.correction.of(image.reliability)


def scores(workspace: Workspace, job_id: str) -> Scores:
    drawn = sample(workspace, Predictions(workspace, job_id))
    cells: dict[tuple[str | None, str], list[int]] = defaultdict(list)
    for image in drawn:
        cells[image.truth, image.label].append(image.position)
    members, given = Counter(image.truth for image in drawn), Counter(image.label for image in drawn)

    def share(name: str, total: int) -> Accuracy | None:
        return labelled_accuracy(len(cells.get((name, name), ())), total) if total else None

    return Scores(
        classes=[
            ClassMeasure(
                name=name, images=members[name], recall=share(name, members[name]), precision=share(name, given[name])
            )
            for name in sorted(name for name in members.keys() | given.keys() if name is not None)
        ],
        confusion=[
            Cell(answer=answer, label=label, positions=positions)
            for (answer, label), positions in sorted(cells.items(), key=lambda cell: -len(cell[1]))
        ],
    )


def sample(workspace: Workspace, predictions: Predictions) -> list[Drawn]:
    """The images that measure a job. There are none if most answers name the classes of another source."""
    with workspace.transaction() as session:
        given = answers.standing(session, predictions.job.target_id)
        known = {None, *answers.classes_of(session, predictions.job)}
    last_drawn = max((key for key, each in given.items() if each.purpose == "measure"), default="")
    reach = min(next((key for key in predictions.unanswered("by hash") if key not in given), last_drawn), last_drawn)
    counting = [key for key, each in given.items() if each.purpose == "measure" or (key < reach and not each.released)]
    labels, reliability = predictions["label"], predictions["reliability"]
    drawn = [
        Drawn(
            position=at,
            sha256=sha256,
            label=predictions.names[labels[at]],
            unadapted=predictions.name("unadapted", at),
            baseline=predictions.name("baseline", at),
            reliability=float(reliability[at]),
            truth=given[sha256].label,
        )
        for sha256, at in predictions.positions(counting).items()
        if not predictions.answered[at]
    ]
    return sorted(drawn) if 2 * sum(image.truth in known for image in drawn) > len(drawn) else []


@lru_cache(maxsize=1024)
def _measured(workspace: Workspace, job_id: str, _state_of_answers: object) -> Measurement | None:
    predictions = Predictions(workspace, job_id)
    if len(drawn := sample(workspace, predictions)) < LEAST_IMAGES:
        return None
    counted = ~predictions.answered
    unlike = (counted & (predictions["label"] != predictions[other]) for other in ("unadapted", "baseline"))
    changed, differing, total = (int(np.count_nonzero(each)) for each in (*unlike, counted))
    report = results.report(workspace, job_id)
    claim = Claim(report.verdict, report.verdict_reason, report.estimated_accuracy)
    if report.label_free_accuracy:  # its verdict came from some of these same answers
        claim = claim._replace(verdict="uncertain")
    _, _, labels, unadapted, baseline, reliability, truth = zip(*drawn, strict=True)
    measured = measure(labels, unadapted, truth, changed, total, claim)
    measured.correction = fit_correction(reliability, [image.label == image.truth for image in drawn])
    measured.baseline = against_baseline(labels, baseline, truth, differing) if report.baseline else None
    return measured
