"""Who holds which stored file. Equal bytes are stored once, and deleted when their last holder lets go.

A file is held before it is copied in, and deleted under the same lock, so deleting never undoes a fresh copy.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

from sqlalchemy import bindparam, delete, func, insert, select, union, update
from sqlalchemy.orm import Session

from acclimate.core.errors import AcclimateError
from acclimate.core.files import file_sha256
from acclimate.tasks.store import viewers
from acclimate.tasks.store.installation import lock
from acclimate.tasks.store.records import BackboneRow, DatasetRow, HoldingRow, Owned, ShardRow, TableRow
from acclimate.tasks.store.storage import THREADS
from acclimate.tasks.store.workspace import Workspace

_AT_ONCE = 500


def hold(session: Session, owner_id: str, hashes: Iterable[str], sizes: Mapping[str, int] | None = None) -> None:
    """Record that the owner holds these files. Only files that are new to the storage need their `sizes`.

    Call it within the transaction that shows that the files are still stored.
    """
    lock(session)
    for batch in _batches(hashes):
        held = session.scalars(
            select(HoldingRow.sha256).filter_by(owner_id=owner_id).where(HoldingRow.sha256.in_(batch))
        )
        if new := batch - set(held):
            weighed = select(HoldingRow.sha256, func.max(HoldingRow.size)).where(HoldingRow.sha256.in_(new))
            known: Mapping[str, int | None] = sizes or dict(session.execute(weighed.group_by(HoldingRow.sha256)).all())
            rows = [{"owner_id": owner_id, "sha256": sha256, "size": known.get(sha256)} for sha256 in new]
            session.execute(insert(HoldingRow), rows)


def require_room(workspace: Workspace, session: Session, project_id: str, more: int = 0) -> None:
    """Raise if `more` bytes would take the project past its storage limit.

    A file counts in full even if other projects have it too, so that the limit reveals nothing about them.
    """
    owners = [select(table.id).filter_by(project_id=project_id) for table in Owned.__subclasses__()]
    shards = select(ShardRow.id).join(DatasetRow, DatasetRow.id == ShardRow.dataset_id).filter_by(project_id=project_id)
    held = select(HoldingRow.sha256, HoldingRow.size).where(HoldingRow.owner_id.in_(union(*owners, shards))).distinct()
    used, limit = session.scalar(select(func.sum(held.subquery().c.size))) or 0, workspace.allowances.project_bytes
    if used + more > limit:
        raise AcclimateError(
            "project_full",
            f"The project would store {used + more:,} bytes, and its limit is {limit:,}. Delete old models or data "
            "sets, or have ACCLIMATE_PROJECT_BYTES raised.",
        )


@viewers.unrestricted()
def weigh(workspace: Workspace) -> None:
    """Record the sizes of the files that an earlier release stored."""
    with workspace.transaction() as session:
        unweighed = session.scalars(select(HoldingRow.sha256).filter_by(size=None).distinct()).all()
    change = update(HoldingRow).where(HoldingRow.sha256 == bindparam("file")).values(size=bindparam("bytes"))
    for batch in _batches(unweighed):
        sizes = [{"file": sha256, "bytes": workspace.storage.size(sha256)} for sha256 in batch]
        with workspace.transaction() as session:
            session.connection().execute(change, sizes)


def store(
    workspace: Workspace,
    owner_id: str,
    files: Mapping[str, Path],
    on_progress: Callable[[float], None] = lambda _: None,
    attempt: Callable[..., Any] = operator.call,
) -> None:
    """Store `files`, keyed by hash, for an owner whose row exists. `attempt` runs each step, and may retry it."""

    sizes = {sha256: file.stat().st_size for sha256, file in files.items()}

    def admit() -> None:
        """Refuse an upload that the project has no room for. Other files pass, so no finished work is lost."""
        with workspace.transaction() as session:
            for table in (DatasetRow, TableRow, BackboneRow):
                if upload := session.get(table, owner_id):
                    held = set(session.scalars(select(HoldingRow.sha256).filter_by(owner_id=owner_id)))
                    require_room(workspace, session, upload.project_id, sum(map(sizes.__getitem__, {*sizes} - held)))

    def record(hashes: Iterable[str]) -> None:
        with workspace.transaction() as session:
            hold(session, owner_id, hashes, sizes)

    def put(sha256: str) -> None:
        attempt(workspace.storage.put, files[sha256], sha256)

    attempt(admit)
    done = 0
    with ThreadPoolExecutor(THREADS) as pool:
        for batch in _batches(files):  # so that no transaction keeps the lock for long
            attempt(record, batch)
            for _ in pool.map(put, batch):
                on_progress((done := done + 1) / len(files))


def store_upload(workspace: Workspace, row: TableRow | BackboneRow, files: Mapping[str, Path]) -> None:
    """Add an upload's row and store its files. An upload that the project has no room for leaves nothing."""
    with workspace.transaction() as session:
        session.add(row)
    try:
        store(workspace, row.id, files)
    except AcclimateError as error:
        if error.code == "project_full":
            with workspace.transaction() as session:
                session.delete(row)
        raise


def store_named(workspace: Workspace, owner_id: str, files: Mapping[str, Path]) -> dict[str, str]:
    """Store files that are keyed by name, as `store` does, and return each name's hash."""
    hashes = {name: file_sha256(file) for name, file in files.items()}
    store(workspace, owner_id, {hashes[name]: file for name, file in files.items()})
    return hashes


def release(workspace: Workspace, owner_id: str, hashes: Iterable[str] | None = None) -> None:
    """Drop the owner's hold on `hashes`, or on all of its files, and delete those that nobody else holds."""
    if hashes is None:
        with workspace.transaction() as session:
            hashes = session.scalars(select(HoldingRow.sha256).filter_by(owner_id=owner_id)).all()
    for batch in _batches(hashes):
        workspace.storage.read_mark()  # so that a storage which hangs is met before the lock, not under it
        with workspace.transaction() as session:
            lock(session)
            session.execute(delete(HoldingRow).filter_by(owner_id=owner_id).where(HoldingRow.sha256.in_(batch)))
            shared = session.scalars(select(HoldingRow.sha256).where(HoldingRow.sha256.in_(batch)))
            workspace.storage.delete(list(batch - set(shared)))


def _batches(hashes: Iterable[str]) -> Iterator[set[str]]:
    remaining = iter(hashes)
    while batch := set(islice(remaining, _AT_ONCE)):
        yield batch
