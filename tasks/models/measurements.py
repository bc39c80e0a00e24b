"""What a target's answers say of its versions today. The versions themselves stay as they are."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

from pydantic import BaseModel
from sqlalchemy import select

from acclimate.core.errors import AcclimateError
from acclimate.core.learning import assessing
from acclimate.core.learning.draft import Draft
from acclimate.tasks.errors import Conflict
from acclimate.tasks.jobs.jobs import JobView
from acclimate.tasks.models import answers, drafts
from acclimate.tasks.store.records import ModelRow
from acclimate.tasks.store.workspace import Workspace


class Contrast(BaseModel):
    """A comparison of two versions on the test images that they label differently."""

    better_id: str | None
    """It is None while the answers cannot tell."""
    chance: float
    """The confidence that they are not equally good. It holds however often it is looked at."""
    reason: str
    won: int
    lost: int
    """The images on which only the first is right, and those on which only the second is."""
    answered: int
    differing: int


def with_measurement(workspace: Workspace, job: JobView) -> JobView:
    """Attach what today's answers say of the job's version. If its files are unreadable, return the job as it is."""
    if job.version:
        with workspace.transaction() as session:
            evidence_id = select(ModelRow.evidence_id).filter_by(id=job.model_id)
            state = *answers.state_of(session, job.target_id), session.scalar(evidence_id)
        with suppress(AcclimateError):
            return job.model_copy(update=_today(workspace, job.id, state)) if state[1] or job.rule else job  # its count
    return job


@lru_cache(maxsize=1024)
def _today(workspace: Workspace, version_id: str, _state: object) -> dict[str, Any]:
    row, saved, today, _, latest = drafts.of_version(workspace, version_id)
    has_drifted = drafts.evidence_of(workspace, row.model_id).period_began != saved.evidence.period_began
    return {
        "has_drifted": has_drifted,
        "measurement": assessing.measurement(latest),
        "contradicted": len(assessing.contradicting(saved, today)),
        "guarantee_holds": None if has_drifted else assessing.guarantee_holds(saved, latest),
    }


def contrast(workspace: Workspace, version_id: str, other_id: str) -> Contrast:
    against, contest, answered, differing = assessing.contrast(*rivals(workspace, version_id, other_id))
    return Contrast(
        better_id={"improved": version_id, "worse": other_id}.get(against.verdict),
        chance=contest.confidence,
        reason=against.verdict_reason,
        won=contest.won,
        lost=contest.lost,
        answered=answered,
        differing=differing,
    )


def rivals(workspace: Workspace, version_id: str, other_id: str) -> tuple[Draft, Draft]:
    """Return two versions of one model or one target, under today's answers."""
    ours, theirs = (drafts.of_version(workspace, each) for each in (version_id, other_id))
    if ours.row.model_id != theirs.row.model_id and ours.row.evidence.target_id != theirs.row.evidence.target_id:
        raise Conflict("other_target", "The two jobs have different targets, so no answers hold for both.")
    return ours.latest, theirs.latest
