"""A new job with what is known of its target: tables, earlier answers, and the model in use."""

from collections.abc import Mapping

from sqlalchemy import select

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import check_tables
from acclimate.core.contract.result import BASELINE_FILE, BASELINE_MODEL
from acclimate.core.data.carrying import carried
from acclimate.core.inference.baseline import is_model, read_baseline
from acclimate.tasks.datasets import datasets, label_tables, snapshots
from acclimate.tasks.jobs import jobs
from acclimate.tasks.labelling import answers
from acclimate.tasks.labelling.answer_tables import keep, read
from acclimate.tasks.labelling.answers import Person, Purpose
from acclimate.tasks.store import holdings
from acclimate.tasks.store.hashes import digest
from acclimate.tasks.store.records import AnswerRow, DatasetRow, SnapshotRow
from acclimate.tasks.store.workspace import Workspace


def submit(
    workspace: Workspace,
    source_id: str,
    target_id: str,
    config: JobConfig | None = None,
    *,
    target_labels_id: str | None = None,
    eval_labels_id: str | None = None,
    baseline_id: str | None = None,
    after_id: str | None = None,
    use_answers: bool = False,
    name: str | None = None,
    started_by: str | None = None,
) -> jobs.JobView:
    """Queue a job with its tables, whose rows become the target's answers unless they are a model's guesses.

    After an earlier job, it also has that one's answers for training, and by default its settings.
    """
    if after_id:
        target_id, use_answers = _with_earlier_answers(workspace, target_id, after_id), True
        config = config or jobs.get(workspace, after_id).config
    source = datasets.ready_snapshot_id(workspace, source_id, "source")
    target = datasets.ready_snapshot_id(workspace, target_id, "target")
    with workspace.transaction() as session:
        classes = list(session.get_one(SnapshotRow, source).classes)
        earlier = answers.for_training(session, target_id, source) if use_answers else {}
    ids: Mapping[Purpose, str | None] = {"measure": eval_labels_id, "train": target_labels_id}
    tables = {purpose: read(workspace, table_id, target, classes) for purpose, table_id in ids.items()}
    training, scoring = tables["train"][0], tables["measure"][0]
    check_tables(training, scoring)
    job = jobs.submit(
        workspace,
        source_id,
        target_id,
        config,
        target_labels={path: label for path, label in earlier.items() if path not in scoring} | dict(training),
        eval_labels=scoring,
        warnings=[warning for _, warning in tables.values() if warning],
        name=name,
        started_by=started_by,
        baseline=_baseline(workspace, baseline_id, target, classes) if baseline_id else None,
    )
    for purpose, (labels, warning) in tables.items():
        own = {path: label for path, label in labels.items() if purpose == "train" or path not in training}
        if own and not warning:
            keep(workspace, target_id, own, purpose, Person(started_by))
    return job


def _baseline(workspace: Workspace, table_id: str, snapshot_id: str, classes: list[str]) -> dict[str, str]:
    """The stored file that a job needs, by its name there."""
    with label_tables.opened(workspace, table_id) as file:
        assert file
        if is_model(file):
            return {BASELINE_MODEL: digest(file)}
        file.write_text(read_baseline(file, snapshots.load(workspace, snapshot_id), classes).model_dump_json(), "utf-8")
        return holdings.store_named(workspace, table_id, {BASELINE_FILE: file})


def _with_earlier_answers(workspace: Workspace, target_id: str, job_id: str) -> str:
    """A target that also has the images whose answers train that job's. `target_id` itself, if there are none."""
    new = snapshots.load(workspace, datasets.ready_snapshot_id(workspace, target_id, "target"))
    with workspace.transaction() as session:
        job = jobs.succeeded(session, job_id)
        given = answers.for_training(session, job.target_id, job.source_snapshot_id)
    if not given or job.target_id == target_id:
        return target_id
    images, labels = carried(new, snapshots.load(workspace, job.target_snapshot_id), given)
    name = f"{datasets.get(workspace, target_id).name[:150]}, with earlier answers"
    with workspace.transaction() as session:
        joined_id = datasets.add_stored(session, images, name, "target", job, session.get_one(DatasetRow, target_id))
        hashes = {image.sha256 for image in images.images if image.path in labels}
        is_earlier = (AnswerRow.target_id == job.target_id) & AnswerRow.sha256.in_(hashes)
        rows = session.scalars(
            select(AnswerRow).where(is_earlier | (AnswerRow.target_id == target_id)).order_by(AnswerRow.id)
        )
        kept = ("sha256", "label", "draw", "released", "author", "seat", "created_at")
        session.add_all([AnswerRow(target_id=joined_id, **{key: getattr(row, key) for key in kept}) for row in rows])
        jobs.succeeded(session, job_id)  # while it exists, so does its target
    return joined_id
