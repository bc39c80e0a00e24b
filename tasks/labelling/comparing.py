"""Which of a target's jobs is the better, on the same answers."""

from itertools import takewhile

from pydantic import BaseModel
from sqlalchemy import select

from acclimate.core.contract.goals import Accuracy
from acclimate.core.inference.measuring import SURE, Contest
from acclimate.core.inference.scoring import labelled_accuracy
from acclimate.tasks.errors import Conflict
from acclimate.tasks.jobs import jobs
from acclimate.tasks.labelling import answers, measurements
from acclimate.tasks.results.predictions import Predictions
from acclimate.tasks.store.records import JobRow
from acclimate.tasks.store.workspace import Workspace

RANKED_JOBS = 20


class Contrast(BaseModel):
    """Two jobs, on the images that they label differently and that neither learnt from."""

    better_id: str | None
    """None while the answers cannot tell."""
    chance: float
    """That the job which leads is right on more images."""
    won: int
    lost: int
    """Randomly drawn ones on which only the first is right, and only the second."""
    answered: int
    differing: int


class Place(BaseModel):
    job: jobs.JobView
    accuracy: Accuracy
    images: int


def contrast(workspace: Workspace, job_id: str, other_id: str) -> Contrast:
    """Answers count if they measure, or if all differing images before them in the order of hashes have one too."""
    pairs = differing(workspace, job_id, other_id)
    given = answers.of_target(workspace, jobs.get(workspace, job_id).target_id)
    pairs = {key: pair for key, pair in pairs.items() if not (key in given and given[key].released)}
    drawn = {*takewhile(given.__contains__, pairs), *(k for k in pairs if k in given and given[k].purpose == "measure")}
    ours, theirs = ([pairs[key][side] for key in drawn] for side in (0, 1))
    contest = Contest.of(ours, theirs, [given[key].label for key in drawn], len(pairs))
    chance, leader = max(zip(contest.chances, (job_id, other_id), strict=True))
    return Contrast(
        better_id=leader if chance >= SURE else None,
        chance=chance,
        won=contest.won,
        lost=contest.lost,
        answered=len(drawn),
        differing=len(pairs),
    )


def ranking(workspace: Workspace, target_id: str) -> list[Place]:
    """The target's newest jobs, the best first, on the images that measure them all."""
    finished = select(JobRow).filter_by(target_id=target_id, status="succeeded").where(JobRow.kind != "convert")
    with workspace.transaction() as session:
        rows = session.scalars(finished.order_by(JobRow.created_at.desc()).limit(RANKED_JOBS)).all()
    samples = {
        job.id: drawn for job in rows if (drawn := measurements.sample(workspace, Predictions(workspace, job.id)))
    }
    right = {key: {image.sha256: image.label == image.truth for image in drawn} for key, drawn in samples.items()}
    shared = set.intersection(*map(set, right.values())) if right else set()
    places = [
        Place(
            job=jobs.get(workspace, key),
            accuracy=labelled_accuracy(sum(marks[sha256] for sha256 in shared), len(shared)),
            images=len(shared),
        )
        for key, marks in right.items()
        if len(shared) >= measurements.LEAST_IMAGES
    ]
    return sorted(places, key=lambda place: -place.accuracy.value)


def differing(workspace: Workspace, job_id: str, other_id: str) -> dict[str, tuple[str, str]]:
    """Both jobs' labels, in the order of the images' hashes."""
    ours, theirs = Predictions(workspace, job_id), Predictions(workspace, other_id)
    if ours.job.target_id != theirs.job.target_id:
        raise Conflict("other_target", "The two jobs have different targets, so no answers hold for both.")
    differs = (ours["label"] != ours.labels_of(theirs)) & ~ours.answered & ~theirs.answered
    positions = ours["by hash"][differs[ours["by hash"]]]
    rows = zip(*(column[positions].tolist() for column in (ours.hashes, ours["label"], theirs["label"])), strict=True)
    return {sha256.decode(): (ours.names[one], theirs.names[other]) for sha256, one, other in rows}
