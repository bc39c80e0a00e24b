"""Taking in a result that was made with no server."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from sqlalchemy.orm import Session

from acclimate.core.contract.answers import MEASURING, Answer
from acclimate.core.data.imageset import ImageSet
from acclimate.core.learning.draft import Draft
from acclimate.tasks.datasets import datasets
from acclimate.tasks.jobs import jobs
from acclimate.tasks.models import versions
from acclimate.tasks.models.answers import Person, record
from acclimate.tasks.store import holdings
from acclimate.tasks.store.records import AnswerTableRow, DatasetRow, EvidenceRow
from acclimate.tasks.store.workspace import Workspace


def add_result(
    workspace: Workspace,
    *,
    source: ImageSet,
    target: ImageSet,
    names: tuple[str, str],
    version: Draft,
    answers: Sequence[Answer],
    evidence_files: Mapping[str, Path],
    result_files: Mapping[str, Path],
) -> tuple[str, str]:
    """Add a result as a new model and version, in one transaction and with no job. Return the ids of both."""
    source_id = datasets.add_images(workspace, source, names[0], "source").id
    target_id = datasets.add_images(workspace, target, names[1], "target").id
    with versions.written(workspace, version) as saved:  # the target holds all files until the model does
        own, shared = (
            holdings.store_named(workspace, target_id, each) for each in ({**saved, **result_files}, evidence_files)
        )
    row = versions.row_of(version, own)
    with workspace.transaction() as session:
        domains = [session.get_one(DatasetRow, key) for key in (source_id, target_id)]
        model = jobs.add_model(session, domains[0], domains[1], list(version.classes))
        evidence = EvidenceRow(source_id=source_id, target_id=target_id, project_id=model.project_id, files=shared)
        evidence.source_snapshot_id, evidence.target_snapshot_id = (str(each.snapshot_id) for each in domains)
        evidence.config = version.evidence.facts.report.config
        session.add(evidence)
        session.flush()
        holdings.hold(session, evidence.id, shared.values())
        model.evidence_id = row.evidence_id = evidence.id
        model.goal, model.tries, model.milliseconds = version.goal, list(version.tries), version.milliseconds
        versions.add(session, model, row)
        _record(session, target_id, answers)
    holdings.release(workspace, target_id, {*own.values(), *shared.values()})
    return model.id, row.id


def _record(session: Session, target_id: str, answers: Sequence[Answer]) -> None:
    """Record imported answers, which all came from tables. Those of one time form a table that can be taken back."""
    for time, group in groupby(answers, lambda each: each.created_at):
        rows = [replace(each, person=Person().key) for each in group]
        purpose = "measure" if rows[0].draw in MEASURING else "train"
        table = AnswerTableRow(target_id=target_id, name="An imported table", purpose=purpose, seat="", created_at=time)
        session.add(table)
        session.flush()
        record(session, target_id, rows, table.id)
