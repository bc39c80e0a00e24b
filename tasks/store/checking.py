"""Checking every stored file against its hash, and naming the damaged ones as users know them."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from acclimate.tasks.store.records import (
    BackboneRow,
    DatasetRow,
    EvidenceRow,
    HoldingRow,
    ImageRow,
    JobRow,
    LaterImageRow,
    ModelRow,
    ShardRow,
    SnapshotRow,
    TableRow,
    VersionRow,
)
from acclimate.tasks.store.storage import THREADS
from acclimate.tasks.store.workspace import Workspace

_AT_ONCE = 500
_UPLOAD = "Upload the same file again: that mends it wherever it is used."
_RESTORE = "Restore it from a backup, or start a new job."
_NOTHING = "Nothing is lost: a job that needs it makes it again."


class Finding(NamedTuple):
    holder: str
    name: str
    advice: str


def check(workspace: Workspace) -> Iterator[tuple[str, list[Finding]]]:
    """Verify each held file, and yield its hash and any `findings`. It may run beside a server and its workers."""
    hashes = select(HoldingRow.sha256).distinct().order_by(HoldingRow.sha256).limit(_AT_ONCE)
    with workspace.scratch_folder() as scratch, ThreadPoolExecutor(THREADS) as pool:
        is_intact, last = partial(workspace.storage.is_intact, scratch=scratch), ""
        while True:
            with workspace.transaction() as session:
                batch = session.scalars(hashes.where(HoldingRow.sha256 > last)).all()
            if not batch:
                return
            for last, intact in zip(batch, pool.map(is_intact, batch), strict=True):
                found = [] if intact else findings(workspace, last)
                # A file is held before it is stored, and named by a record only afterwards.
                yield last, [] if found and is_intact(last) else found


def findings(workspace: Workspace, sha256: str) -> list[Finding]:
    """Return each place where a user would miss that file, with advice on what to do."""
    with workspace.transaction() as session:
        owners = session.scalars(select(HoldingRow.owner_id).filter_by(sha256=sha256)).all()
        return [
            Finding(holder, name, advice)
            for owner_id in owners
            for holder, files, advice in _files(session, owner_id, sha256)
            for name, each in files.items()
            if each == sha256
        ]


def _files(session: Session, owner_id: str, sha256: str) -> Iterator[tuple[str, Mapping[str, str], str]]:
    """Yield a description of the owner, a group of its files as name → hash, and advice on how to restore those."""
    if (dataset := session.get(DatasetRow, owner_id)) and (snapshot_id := dataset.scanned_id or dataset.snapshot_id):
        paths = session.scalars(select(ImageRow.path).filter_by(snapshot_id=snapshot_id, sha256=sha256))
        files = dict.fromkeys(paths, sha256) | session.get_one(SnapshotRow, snapshot_id).tables
        yield f"Data set '{dataset.name}'", files, _UPLOAD
    if version := session.get(VersionRow, owner_id):
        holder = f"Version {version.number} of '{version.model.name}' ({version.id})"
        yield holder, {name.partition("/")[0]: each for name, each in version.files.items() if each == sha256}, _RESTORE
    if evidence := session.get(EvidenceRow, owner_id):
        users = select(VersionRow.model_id).where(
            (VersionRow.evidence_id == owner_id) | (VersionRow.later_evidence_id == owner_id)
        )
        uses = (ModelRow.evidence_id == owner_id) | ModelRow.id.in_(users)
        holder = f"The evidence of '{session.scalar(select(ModelRow.name).where(uses))}'"
        yield from ((holder, each, _RESTORE) for each in (evidence.files, evidence.old_files or {}))
    elif job := session.get(JobRow, owner_id):
        holder = f"Job '{job.title}' ({job.id})"
        yield holder, job.files, _RESTORE
        yield holder, job.inputs, "Restore it from a backup, or upload it again if you gave it."
        yield holder, {f"checkpoint {name}": each for name, each in job.checkpoints.items()}, _NOTHING
    elif model := session.get(ModelRow, owner_id):
        waiting = session.scalars(select(LaterImageRow.path).filter_by(model_id=owner_id, sha256=sha256))
        yield f"The later images of '{model.name}'", dict.fromkeys(waiting, sha256), _UPLOAD
    elif table := session.get(TableRow, owner_id):
        yield "An uploaded table or model", {table.name: table.sha256}, _UPLOAD
    elif backbone := session.get(BackboneRow, owner_id):
        yield f"Uploaded backbone {backbone.id}", backbone.files, _UPLOAD
    elif (shard := session.get(ShardRow, owner_id)) and sha256 in shard.files.values():
        holder = f"Data set '{session.get_one(DatasetRow, shard.dataset_id).name}'"
        yield holder, {"a shard of its features": sha256}, _NOTHING
