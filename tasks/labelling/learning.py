"""New models from a target's answers. Each is a child job, which starts from its parent's candidates."""

import numpy as np
from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from acclimate.core.contract.job import Labels
from acclimate.core.contract.result import CANDIDATES_FILE
from acclimate.tasks.jobs import jobs
from acclimate.tasks.jobs.lifecycle import UNFINISHED
from acclimate.tasks.labelling import answers
from acclimate.tasks.results.predictions import Predictions
from acclimate.tasks.store.queries import lock_row
from acclimate.tasks.store.records import DatasetRow, JobRow
from acclimate.tasks.store.workspace import Workspace

SPENT_BELOW = 0.01  # a convention
"""Answers that change less than this share of the other labels have stopped helping."""


class Lineage(BaseModel):
    model: jobs.JobView
    """The newest of a job and those that learnt on from it."""
    update: jobs.JobView | None
    """Its newest child, which has not succeeded."""
    learnt: int
    unlearnt: int
    """Answers for training that it has, and that it lacks."""
    changed: float | None
    """The share of the unanswered images that it labels otherwise than its parent."""

    @property
    def is_spent(self) -> bool:
        return self.changed is not None and self.changed < SPENT_BELOW


def lineage(workspace: Workspace, job_id: str) -> Lineage:
    with workspace.transaction() as session:
        model = newest(session, jobs.succeeded(session, job_id))
        update, taught = _child(session, model), _taught(model)
        unlearnt = answers.for_training(session, model.target_id, model.source_snapshot_id).items() - taught.items()
    update_view = jobs.get(workspace, update.id) if update else None
    if update_view and update_view.status == "succeeded":  # just now, so `model` is no longer the newest
        return lineage(workspace, update_view.id)
    return Lineage(
        model=jobs.get(workspace, model.id),
        update=update_view,
        learnt=len(taught),
        unlearnt=len(unlearnt),
        changed=_changed(workspace, model.id, model.parent_id) if model.kind == "settle" and model.parent_id else None,
    )


def learn(workspace: Workspace, job_id: str, started_by: str | None = None) -> jobs.JobView:
    """Queue a model with all answers that train. If there is one, or one is on its way, return that."""
    with workspace.transaction() as session:
        job = jobs.succeeded(session, job_id)
        lock_row(session, DatasetRow, job.target_id)
        model = newest(session, job)
        update = _child(session, model)
        given = answers.for_training(session, model.target_id, model.source_snapshot_id)
        if update and update.status in (*UNFINISHED, "succeeded"):  # the last only if it ended just now
            chosen = update.id
        elif {**model.target_labels, **given} == _taught(model):
            return jobs.get(workspace, model.id)
        else:
            chosen = add_learner(session, model, given, started_by)
    return jobs.announce(workspace, chosen)


def add_learner(session: Session, parent: JobRow, given: Labels, started_by: str | None) -> str:
    inputs = {CANDIDATES_FILE: parent.files[CANDIDATES_FILE]}
    config = parent.config.for_settling()
    return jobs.add_child(session, parent, "settle", inputs, settle_answers=given, config=config, started_by=started_by)


def newest(session: Session, job: JobRow) -> JobRow:
    while child := _child(session, job, status="succeeded"):
        job = child
    return job


def _child(session: Session, job: JobRow, **filters: str) -> JobRow | None:
    children = select(JobRow).filter_by(parent_id=job.id, kind="settle", **filters)
    return session.scalar(children.order_by(JobRow.created_at.desc()).limit(1))


def _taught(job: JobRow) -> Labels:
    return {**job.target_labels, **(job.settle_answers or {})}


def _changed(workspace: Workspace, job_id: str, parent_id: str) -> float | None:
    after, before = Predictions(workspace, job_id), Predictions(workspace, parent_id)
    changed = np.count_nonzero((after["label"] != after.labels_of(before)) & ~after.answered)
    total = np.count_nonzero(~after.answered)
    return float(changed / total) if total else None
