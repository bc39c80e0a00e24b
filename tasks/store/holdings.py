"""Who holds which stored file. Equal bytes are stored once, and deleted when their last holder lets go.

A file is held before it is copied in, and deleted under the same lock, so deleting never undoes a fresh copy.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from acclimate.tasks.store.hashes import digest
from acclimate.tasks.store.installation import lock
from acclimate.tasks.store.records import HoldingRow
from acclimate.tasks.store.storage import THREADS
from acclimate.tasks.store.workspace import Workspace

_AT_ONCE = 500


def hold(session: Session, owner_id: str, hashes: Iterable[str]) -> None:
    """Within the transaction that shows them still to be stored."""
    lock(session)
    for batch in _batches(hashes):
        held = session.scalars(
            select(HoldingRow.sha256).filter_by(owner_id=owner_id).where(HoldingRow.sha256.in_(batch))
        )
        if new := batch - set(held):
            session.execute(insert(HoldingRow), [{"owner_id": owner_id, "sha256": sha256} for sha256 in new])


def store(
    workspace: Workspace,
    owner_id: str,
    files: Mapping[str, Path],
    on_progress: Callable[[float], None] = lambda _: None,
    attempt: Callable[..., Any] = operator.call,
) -> None:
    """Keep `files`, given by their hashes, for an owner whose row exists. `attempt` may repeat each step."""

    def record(hashes: Iterable[str]) -> None:
        with workspace.transaction() as session:
            hold(session, owner_id, hashes)

    def put(sha256: str) -> None:
        attempt(workspace.storage.put, files[sha256], sha256)

    done = 0
    with ThreadPoolExecutor(THREADS) as pool:
        for batch in _batches(files):  # so that no transaction keeps the lock for long
            attempt(record, batch)
            for _ in pool.map(put, batch):
                on_progress((done := done + 1) / len(files))


def store_named(workspace: Workspace, owner_id: str, files: Mapping[str, Path]) -> dict[str, str]:
    """Like `store`, for files by name. Returns each name's hash."""
    hashes = {name: digest(file) for name, file in files.items()}
    store(workspace, owner_id, {hashes[name]: file for name, file in files.items()})
    return hashes


def release(workspace: Workspace, owner_id: str, hashes: Iterable[str] | None = None) -> None:
    """Let go of `hashes`, or of all that the owner holds."""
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
