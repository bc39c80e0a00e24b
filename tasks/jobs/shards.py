"""A job's embedding, cut into shards that any worker may claim. A stored shard lasts as long as its data set.

A claim only saves work, so it needs no heartbeat: a job with no unclaimed shard left does the claimed ones too.
"""

from collections.abc import Collection, Sequence
from pathlib import Path

from sqlalchemy import delete, select, update
from sqlalchemy.orm import undefer

from acclimate.core.contract.shards import Order
from acclimate.tasks.store import holdings
from acclimate.tasks.store.columns import new_id
from acclimate.tasks.store.queries import changes, lock_row
from acclimate.tasks.store.records import DatasetRow, JobRow, ShardRow, WorkerRow
from acclimate.tasks.store.workspace import Workspace

_RUNNING = select(JobRow.id).filter_by(status="running")


def plan(workspace: Workspace, dataset_id: str, order: Order, images: Collection[str]) -> list[str]:
    """The ids of shards that cover `images`: those that any job stored or planned, and new ones for the rest."""
    left, ids = dict.fromkeys(images), []
    known = select(ShardRow.id, ShardRow.order, ShardRow.images, ShardRow.files)
    known = known.filter_by(dataset_id=dataset_id, key=order.key).order_by(ShardRow.files.is_(None), ShardRow.position)
    seen = set()
    with workspace.transaction() as session:
        for shard_id, its_order, its_images, files in session.execute(known):
            seen.add(shard_id)
            wanted = [sha256 for sha256 in its_images if sha256 in left]
            is_same = its_order.folders == order.folders and len(wanted) == len(its_images)
            if is_same or (wanted and files and files.keys() >= set(order.folders)):
                ids.append(shard_id)
                for sha256 in wanted:
                    del left[sha256]
    shared = {"dataset_id": dataset_id, "key": order.key, "needs_gpu": order.needs_gpu, "order": order}
    new = [ShardRow(id=new_id(), position=at, images=cut, **shared) for at, cut in enumerate(order.cut(list(left)))]
    with workspace.transaction() as session:
        lock_row(session, DatasetRow, dataset_id)
        if seen.issuperset(session.scalars(known.with_only_columns(ShardRow.id))):
            session.add_all(new)
            return ids + [shard.id for shard in new]
    return plan(workspace, dataset_id, order, images)  # another job has planned some meanwhile


def offer(workspace: Workspace, job_id: str, ids: Sequence[str]) -> list[ShardRow]:
    """Let other workers see that the job waits for these shards, and return them as they stand."""
    among, is_unwanted = ShardRow.id.in_(ids), ShardRow.job_id.is_(None) | ShardRow.job_id.not_in(_RUNNING)
    with workspace.transaction() as session:
        session.execute(update(ShardRow).where(among, ShardRow.files.is_(None), is_unwanted).values(job_id=job_id))
        return list(session.scalars(select(ShardRow).where(among).order_by(ShardRow.position)))


def first_offered(
    workspace: Workspace, worker: WorkerRow, job_id: str | None = None, declined: Collection[str] = ()
) -> ShardRow | None:
    """An unclaimed one that the worker could do, and whose key it has not `declined`."""
    able = ShardRow.needs_gpu.in_({False, worker.has_gpu}), ShardRow.key.not_in(declined)
    offered = select(ShardRow).filter_by(worker_id=None).where(ShardRow.job_id.in_(_RUNNING), *able)
    offered = offered.filter_by(job_id=job_id) if job_id else offered
    with workspace.transaction() as session:
        return session.scalar(offered.options(undefer(ShardRow.order)).order_by(ShardRow.position).limit(1))


def images_of(workspace: Workspace, shard_id: str) -> Sequence[str]:
    with workspace.transaction() as session:
        return session.scalar(select(ShardRow.images).filter_by(id=shard_id)) or ()


def claim(workspace: Workspace, shard_id: str, worker_id: str) -> bool:
    unclaimed = update(ShardRow).filter_by(id=shard_id, worker_id=None)
    with workspace.transaction() as session:
        return changes(session, unclaimed.values(worker_id=worker_id))


def give_back(workspace: Workspace, worker_id: str) -> None:
    unfinished = update(ShardRow).filter_by(worker_id=worker_id).where(ShardRow.job_id.is_not(None))
    with workspace.transaction() as session:
        session.execute(unfinished.values(worker_id=None))


def hand_in(workspace: Workspace, shard_id: str, order: Order, files: Sequence[Path]) -> None:
    """Of two workers that did the same shard, the first counts."""
    hashes = holdings.store_named(workspace, shard_id, dict(zip(order.folders, files, strict=True)))
    unfinished = update(ShardRow).filter_by(id=shard_id).where(ShardRow.files.is_(None))
    with workspace.transaction() as session:
        session.execute(unfinished.values(files=hashes, job_id=None))


def discard(workspace: Workspace, shard_id: str) -> None:
    with workspace.transaction() as session:
        session.execute(delete(ShardRow).filter_by(id=shard_id))
    holdings.release(workspace, shard_id)
