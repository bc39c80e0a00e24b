"""A client says which files it is about to send, so that half an upload is known as such, and never mixed in."""

from collections.abc import Mapping, Sequence

from sqlalchemy import select

from acclimate.core.data.archives.listing import Tally
from acclimate.tasks.datasets import datasets, uploads
from acclimate.tasks.store.records import DatasetRow, PartRow
from acclimate.tasks.store.workspace import Workspace


def announce(workspace: Workspace, dataset_id: str, sizes: Mapping[str, int], name: str | None = None) -> None:
    """The upload cannot be finished without these files. If they replace all the others, it gets that `name`."""
    coming = {uploads.storable(path): size for path, size in sizes.items()}
    Tally(workspace.limits).foresee(len(coming))
    workspace.limits.enforce("upload_bytes", sum(coming.values()))
    with uploads.locked_in(workspace, dataset_id, "receiving"):
        with workspace.transaction() as session:
            dataset = session.get_one(DatasetRow, dataset_id)
            parts = session.scalars(select(PartRow).filter_by(dataset_id=dataset_id)).all()
            is_related = not set(map(_top, coming)).isdisjoint(_top(part.path) for part in parts)
            stale = _failed(parts, coming, is_related=is_related) if dataset.error else _abandoned(parts, coming)
            if name and stale and len(stale) == len(parts) and not is_related:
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


def _failed(parts: Sequence[PartRow], coming: Mapping[str, int], *, is_related: bool) -> list[PartRow]:
    """After reading failed, a folder or file replaces that of its name. One of another name replaces all."""
    tops = set(map(_top, coming))
    return [part for part in parts if _top(part.path) in tops or not is_related]


def _abandoned(parts: Sequence[PartRow], coming: Mapping[str, int]) -> list[PartRow]:
    """The batches that were broken off, unless the files that they lack are coming now."""
    broken = {part.batch for part in parts if part.received < part.size and coming.get(part.path) != part.size}
    return [part for part in parts if part.batch in broken]


def _top(path: str) -> str:
    return path.partition("/")[0]
