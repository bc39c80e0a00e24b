"""Shards of features in the storage, where every worker finds them. They last as long as their data set."""

import hashlib
import shutil
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from pydantic import BaseModel
from sqlalchemy import delete, select

from acclimate.core.contract.shards import SUFFIX, Order
from acclimate.core.files import atomic_write
from acclimate.tasks.errors import Damaged
from acclimate.tasks.store import holdings
from acclimate.tasks.store.installation import lock
from acclimate.tasks.store.records import ShardRow
from acclimate.tasks.store.workspace import Workspace


class Shard(BaseModel, frozen=True):
    """A request for the features of some of a data set's images, which are named by their hashes."""

    dataset_id: str
    order: Order
    images: Sequence[str]

    @property
    def id(self) -> str:
        """Return an id that is the same for the same features, whichever worker computes them."""
        return hashlib.sha256(" ".join([self.dataset_id, *self.order.folders, *self.images]).encode()).hexdigest()[:32]

    @property
    def seconds_allowed(self) -> float:
        """Return a generous time limit for another worker to embed the shard."""
        return 10 + 2 * len(self.images) * self.order.seconds_per_image


def store(workspace: Workspace, shard: Shard, files: Sequence[Path]) -> None:
    """Store a shard's files, and record it. If two workers store the same shard, the first one counts."""
    hashes = holdings.store_named(workspace, shard.id, dict(zip(shard.order.folders, files, strict=True)))
    row = ShardRow(id=shard.id, dataset_id=shard.dataset_id, key=shard.order.key, images=shard.images, files=hashes)
    with workspace.transaction() as session:
        lock(session)
        if not session.get(ShardRow, row.id):
            session.add(row)


def stored(workspace: Workspace, ids: Collection[str]) -> Sequence[ShardRow]:
    with workspace.transaction() as session:
        return session.scalars(select(ShardRow).where(ShardRow.id.in_(ids))).all()


def stored_for(workspace: Workspace, dataset_id: str, order: Order) -> list[ShardRow]:
    """Return the shards of any job that have all of the order's views."""
    with workspace.transaction() as session:
        rows = session.scalars(select(ShardRow).filter_by(dataset_id=dataset_id, key=order.key))
        return [row for row in rows if row.files.keys() >= set(order.folders)]


def bring(workspace: Workspace, row: ShardRow, folders: Iterable[str], cache: Path) -> bool:
    """Copy a shard into this machine's cache, and say whether it was whole. A damaged one is deleted."""
    try:
        for folder in folders:
            with atomic_write(cache / folder / f"{row.files[folder]}{SUFFIX}") as aside:
                shutil.copyfile(workspace.storage.fetch(row.files[folder]), aside)
    except Damaged:
        with workspace.transaction() as session:
            session.execute(delete(ShardRow).filter_by(id=row.id))
        holdings.release(workspace, row.id)
        return False
    return True
