"""Taking in a result that was made with no server."""

from pathlib import Path

from acclimate.core.contract.job import Job
from acclimate.tasks.datasets import datasets
from acclimate.tasks.jobs.lifecycle import Attempt
from acclimate.tasks.labelling import answer_tables
from acclimate.tasks.labelling.answers import Person
from acclimate.tasks.results.publishing import publish
from acclimate.tasks.store.columns import now
from acclimate.tasks.store.records import DatasetRow, JobRow
from acclimate.tasks.store.workspace import Workspace


def add_result(workspace: Workspace, job: Job, folder: Path, source_name: str, target_name: str) -> str:
    """`folder` has all files that `job` left. Returns the new job's id."""
    source = datasets.add_images(workspace, job.source, source_name, "source").id
    target = datasets.add_images(workspace, job.target, target_name, "target").id
    training = {**job.target_labels, **job.answers}
    scoring = {path: label for path, label in job.eval_labels.items() if path not in training}
    answer_tables.keep(workspace, target, scoring, "measure", Person())
    answer_tables.keep(workspace, target, training, "train", Person())
    with workspace.transaction() as session:
        row = JobRow(
            kind="adapt",
            source_id=source,
            target_id=target,
            source_snapshot_id=session.get_one(DatasetRow, source).snapshot_id,
            target_snapshot_id=session.get_one(DatasetRow, target).snapshot_id,
            config=job.config,
            target_labels=training,
            eval_labels=scoring,
            status="running",
            started_at=now(),
            heartbeat_at=now(),
        )
        session.add(row)
    publish(Attempt(workspace, row.id, row.attempt), folder)
    return row.id
