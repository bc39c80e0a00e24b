"""A client says which files it is about to send, so that half an upload is known as such, and never mixed in."""

from collections.abc import Mapping, Sequence

from sqlalchemy import select

from acclimate.core.data.archives.listing import Tally
from acclimate.core.data.names import suffix
from acclimate.core.data.tables.finding import is_table
from acclimate.tasks.datasets import datasets, uploads
from acclimate.tasks.errors import Problem
from acclimate.tasks.store.records import DatasetRow, PartRow
from acclimate.tasks.store.workspace import Workspace


def announce(workspace: Workspace, dataset_id: str, sizes: Mapping[str, int], name: str | None = None) -> None:
    """Record the files that must arrive before the upload can finish.

    If they replace all the other files, the data set is renamed to `name`.
    """
    coming = {uploads.storable(path): size for path, size in sizes.items()}
    Tally(workspace.limits).foresee(len(coming))
    workspace.limits.enforce("upload_bytes", sum(coming.values()))
    with uploads.locked_in(workspace, dataset_id, "receiving"):
        with workspace.transaction() as session:
            dataset = session.get_one(DatasetRow, dataset_id)
            parts = session.scalars(select(PartRow).filter_by(dataset_id=dataset_id)).all()
            is_related = not set(map(_top, coming)).isdisjoint(_top(part.path) for part in parts)
            stale = _failed(parts, coming, dataset.error) if dataset.error else _abandoned(parts, coming)
            images = [part for part in parts if not _is_table(part.path)]
            if name and parts and not is_related and not dataset.scanned_id and set(images) <= set(stale):
                dataset.name = datasets.checked_name(name)
            dataset.error, dropped = None, {part.path for part in stale}
            kept, batch = (
                {part.path for part in parts} - dropped,
                1 + max((part.batch or 0 for part in parts), default=0),
            )
            for part in stale:
                session.delete(part)
            session.flush()
            session.add_all(
                PartRow(dataset_id=dataset_id, key=uploads.key_of(path), path=path, size=size, received=0, batch=batch)
                for path, size in coming.items()
                if path not in kept
            )
        for path in dropped:
            uploads.place(workspace, dataset_id, path).unlink(missing_ok=True)


def _failed(parts: Sequence[PartRow], coming: Mapping[str, int], error: Problem) -> list[PartRow]:
    """Return the parts that the `coming` files replace after reading has failed.

    A folder or file replaces the one of the same name. One with a new name replaces only what is known to be at fault:
    the one that the error names, or the only one.
    """
    tops, arrived = set(map(_top, coming)), {_top(part.path) for part in parts if not _is_table(part.path)}
    if tops.isdisjoint(_top(part.path) for part in parts) and not all(map(_is_table, coming)):
        is_alone = len(arrived) == 1 and error.code != "interrupted"
        tops = {top for top in arrived if is_alone or error.message.startswith(f"'{top}'")}
    return [part for part in parts if _top(part.path) in tops]


def _abandoned(parts: Sequence[PartRow], coming: Mapping[str, int]) -> list[PartRow]:
    """Return the parts of the batches that were broken off, unless the files that they lack are coming now."""
    broken = {part.batch for part in parts if part.received < part.size and coming.get(part.path) != part.size}
    return [part for part in parts if part.batch in broken]


def _is_table(path: str) -> bool:
    return "/" not in path and is_table(path) and suffix(path) != "parquet"  # Parquet may hold the images too.


def _top(path: str) -> str:
    return path.partition("/")[0]
