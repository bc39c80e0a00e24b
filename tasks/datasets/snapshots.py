"""Image sets in SQL."""

from collections import Counter
from collections.abc import Collection
from itertools import islice
from typing import Any

from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from acclimate.core.data.imageset import ImageRecord, ImageSet, NamedFile, Traits
from acclimate.core.files import file_sha256
from acclimate.tasks.store.queries import View
from acclimate.tasks.store.records import ImageRow, SnapshotRow
from acclimate.tasks.store.workspace import Workspace

_ROWS_AT_ONCE = 10_000


class ImageView(View):
    position: int
    path: str
    sha256: str
    label: str | None


def save(session: Session, images: ImageSet) -> str:
    """Record a set whose files are already in storage, and return its id."""
    tables = {table.path: file_sha256(table.file) for table in images.tables}
    classes = Counter(image.label for image in images.images if image.label is not None)
    snapshot = SnapshotRow(
        images=len(images.images),
        classes={name: classes[name] for name in images.classes},
        skipped=images.skipped,
        tables=tables,
        traits=images.traits,
    )
    session.add(snapshot)
    session.flush()
    rows = (
        {"snapshot_id": snapshot.id, "position": at, "path": image.path, "sha256": image.sha256, "label": image.label}
        for at, image in enumerate(images.images)
    )
    while batch := list(islice(rows, _ROWS_AT_ONCE)):
        session.connection().execute(insert(ImageRow), batch)
    return snapshot.id


def rows_with(session: Session, snapshot_ids: Collection[str | None], hashes: Collection[str]) -> list[Any]:
    """Return the snapshots' rows with those hashes. If the query named a snapshot, SQLite would walk all its rows."""
    waiting, found = iter(hashes), list[Any]()
    while part := list(islice(waiting, _ROWS_AT_ONCE)):
        rows = session.execute(select(ImageRow.__table__).where(ImageRow.sha256.in_(part)))
        found += [row for row in rows if row.snapshot_id in snapshot_ids]
    return sorted(found, key=lambda row: row.position)


def traits(workspace: Workspace, snapshot_id: str) -> Traits:
    with workspace.transaction() as session:
        return session.get_one(SnapshotRow, snapshot_id).traits or Traits()


def load(workspace: Workspace, snapshot_id: str) -> ImageSet:
    """Load a snapshot as an image set. With remote storage, an image's file exists only once it is fetched."""
    query = select(ImageRow.path, ImageRow.sha256, ImageRow.label).where(ImageRow.snapshot_id == snapshot_id)
    with workspace.transaction() as session:
        images = tuple(
            ImageRecord(path, sha256, workspace.storage.place(sha256), label)
            for path, sha256, label in session.execute(query.order_by(ImageRow.position))
        )
        snapshot = session.get_one(SnapshotRow, snapshot_id)
        skipped, stored, traits = snapshot.skipped, snapshot.tables, snapshot.traits or Traits()
        named = () if images else tuple(snapshot.classes)
    tables = tuple(NamedFile(path, workspace.storage.fetch(sha256, f"'{path}'")) for path, sha256 in stored.items())
    return ImageSet(images, skipped, tables, traits, named)
