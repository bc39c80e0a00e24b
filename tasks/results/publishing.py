"""Recording a result: all of it in one transaction, or none of it."""

import threading
from contextlib import suppress
from pathlib import Path

from sqlalchemy import select

from acclimate.core.contract.result import PREDICTIONS_FILE, Prediction, read_report
from acclimate.core.errors import AcclimateError
from acclimate.tasks.errors import Damaged
from acclimate.tasks.jobs import jobs
from acclimate.tasks.jobs.lifecycle import Attempt, move
from acclimate.tasks.results.index import INDEX_FILE, write_index
from acclimate.tasks.store import holdings
from acclimate.tasks.store.records import HoldingRow, JobRow, PredictionRow
from acclimate.tasks.store.workspace import Workspace

_ROWS_AT_ONCE = 2000
_indexing = threading.Lock()
"""The parts of a page ask for a result at the same time."""


def publish(attempt: Attempt, folder: Path) -> None:
    attempt.heartbeat()  # a worker that wakes too late stores nothing
    workspace, summary = attempt.workspace, {}
    made = {file.name: file for file in folder.iterdir()}
    with workspace.scratch_folder(f"{attempt.job_id}-") as scratch:
        if PREDICTIONS_FILE in made:  # a conversion has none
            made[INDEX_FILE] = scratch / INDEX_FILE
            write_index(made[PREDICTIONS_FILE], made[INDEX_FILE], attempt.heartbeat)  # an import has no other beat
            report = read_report(folder)
            summary = {key: getattr(report, key) for key in ("verdict", "estimated_accuracy", "device")}
        # Stored files are invisible until the job's row names them.
        files = holdings.store_named(workspace, attempt.job_id, made)
    with attempt.transaction() as session:
        job = session.get_one(JobRow, attempt.job_id)
        held = set(session.scalars(select(HoldingRow.sha256).filter_by(owner_id=job.id)))
        checkpoints = held - {*files.values(), *job.inputs.values()}
        move(session, job.id, "succeeded", files=files, **summary)
    with suppress(AcclimateError):  # at the latest, they go with the job
        holdings.release(workspace, job.id, checkpoints)


def index_file(workspace: Workspace, job: JobRow) -> Path:
    """It is made now if it is damaged, or if the result is of release 0.1.0, which left its predictions in SQL."""
    with suppress(KeyError, Damaged):
        return workspace.storage.fetch(job.files[INDEX_FILE])
    with _indexing, workspace.scratch_folder() as folder:
        with workspace.transaction() as session:
            job.files = jobs.succeeded(session, job.id).files
        with suppress(KeyError, Damaged):  # another thread may have made it
            return workspace.storage.fetch(job.files[INDEX_FILE])
        made = {INDEX_FILE: folder / INDEX_FILE}
        if PREDICTIONS_FILE in job.files:
            lines = workspace.storage.fetch(job.files[PREDICTIONS_FILE], PREDICTIONS_FILE)
        else:
            lines = made[PREDICTIONS_FILE] = folder / PREDICTIONS_FILE
            _write_rows(workspace, job.id, lines)
        write_index(lines, made[INDEX_FILE])
        job.files = job.files | holdings.store_named(workspace, job.id, made)
        with workspace.transaction() as session:
            jobs.succeeded(session, job.id).files = job.files
    return workspace.storage.fetch(job.files[INDEX_FILE], INDEX_FILE)


def _write_rows(workspace: Workspace, job_id: str, out: Path) -> None:
    rows = select(PredictionRow.__table__).filter_by(job_id=job_id).order_by(PredictionRow.position)
    with workspace.transaction() as session, out.open("wb") as lines:
        for row in session.execute(rows.execution_options(yield_per=_ROWS_AT_ONCE)).mappings():
            lines.write(Prediction.model_validate(dict(row)).model_dump_json().encode() + b"\n")
