"""Receiving a data set's files in any number of requests, any of which may be repeated."""

import hashlib
import io
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from filelock import FileLock
from sqlalchemy import delete, func, select

from acclimate.core.data.archives.listing import Tally
from acclimate.core.data.names import clean_path, is_junk
from acclimate.core.errors import AcclimateError
from acclimate.tasks.datasets import datasets
from acclimate.tasks.errors import Conflict
from acclimate.tasks.store import holdings, viewers
from acclimate.tasks.store.queries import View, find
from acclimate.tasks.store.records import DatasetKind, DatasetRow, DatasetStatus, ImageRow, PartRow, SnapshotRow
from acclimate.tasks.store.workspace import Workspace

_BLOCK = 2**20


@dataclass(frozen=True)
class Piece:
    """A whole file; or, with `size`, the bytes from `offset` on of a file of that size."""

    path: str
    content: IO[bytes]
    offset: int = 0
    size: int | None = None


class Part(View):
    path: str
    size: int
    received: int


def begin(workspace: Workspace, name: str, kind: DatasetKind, extends: str | None = None) -> datasets.DatasetView:
    """Create a data set to upload into. With `extends`, it starts with the files of that one, which is unchanged."""
    dataset = DatasetRow(name=datasets.checked_name(name), kind=kind)
    with workspace.transaction() as session:
        files: list[str] = []
        if extends:
            earlier = find(session, DatasetRow, extends, "data set")
            if earlier.kind != kind or earlier.status not in ("ready", "ambiguous"):
                raise Conflict("dataset_not_ready", f"'{earlier.name}' is not a {kind} whose images have been read.")
            dataset.scanned_id, dataset.table_id = earlier.scanned_id or earlier.snapshot_id, earlier.table_id
            dataset.reading = earlier.reading
            dataset.project_id = viewers.project_for(earlier)
            files += session.scalars(select(ImageRow.sha256).filter_by(snapshot_id=dataset.scanned_id))
            files += session.get_one(SnapshotRow, dataset.scanned_id).tables.values()
        session.add(dataset)
        session.flush()
        holdings.hold(session, dataset.id, files)
    return datasets.get(workspace, dataset.id)


def receive(workspace: Workspace, dataset_id: str, pieces: Sequence[Piece]) -> None:
    """Write `pieces` into the upload. Going past a limit discards the whole upload."""
    with locked_in(workspace, dataset_id, "receiving"):
        parts = _parts(workspace, dataset_id, pieces)
        try:
            _enforce_limits(workspace, dataset_id, parts)
        except AcclimateError:
            remove(workspace, dataset_id)
            raise
        (workspace.uploads / dataset_id).mkdir(exist_ok=True)
        for piece in pieces:
            part = parts[key_of(piece.path)]
            part.received = _write(piece, part, place(workspace, dataset_id, piece.path))
        with workspace.transaction() as session:
            session.add_all(parts.values())


def arrived(workspace: Workspace, dataset_id: str) -> list[Part]:
    with workspace.transaction() as session:
        find(session, DatasetRow, dataset_id, "data set")
        parts = session.scalars(select(PartRow).filter_by(dataset_id=dataset_id).order_by(PartRow.path))
        return [Part.model_validate(part) for part in parts]


def withdraw(workspace: Workspace, dataset_id: str, path: str) -> None:
    """Remove one file from an unfinished upload, such as a damaged archive."""
    with locked_in(workspace, dataset_id, "receiving"):
        with workspace.transaction() as session:
            session.delete(find(session, PartRow, (dataset_id, key_of(path)), "file"))
            session.get_one(DatasetRow, dataset_id).error = None
        place(workspace, dataset_id, path).unlink(missing_ok=True)


def discard(workspace: Workspace, dataset_id: str) -> None:
    with locked_in(workspace, dataset_id, "receiving", "ambiguous"):
        remove(workspace, dataset_id)


def clear(workspace: Workspace, dataset_id: str) -> None:
    """Delete the raw files of an upload, and their records."""
    with workspace.transaction() as session:
        session.execute(delete(PartRow).filter_by(dataset_id=dataset_id))
    shutil.rmtree(workspace.uploads / dataset_id, ignore_errors=True)


def place(workspace: Workspace, dataset_id: str, path: str) -> Path:
    return workspace.uploads / dataset_id / key_of(path)


@contextmanager
def locked_in(workspace: Workspace, dataset_id: str, *statuses: DatasetStatus) -> Iterator[None]:
    """Lock the upload, and raise unless the viewer owns it and it has one of `statuses`.

    It takes a file lock, since the database's own lock would stall the workers while files are copied.
    """
    with locked(workspace):
        dataset = datasets.get(workspace, dataset_id)
        viewers.require_own(dataset.owner)
        if dataset.status not in statuses:
            raise Conflict("upload_finished", f"The upload of '{dataset.name}' has already been finished.")
        yield


def locked(workspace: Workspace) -> FileLock:
    return FileLock(workspace.home / "uploads.lock")


def remove(workspace: Workspace, dataset_id: str) -> None:
    clear(workspace, dataset_id)
    with workspace.transaction() as session:
        session.execute(delete(DatasetRow).filter_by(id=dataset_id))
    holdings.release(workspace, dataset_id)


def storable(path: str) -> str:
    """Return the path unchanged unless SQL cannot store it, so a client finds its own paths among those received."""
    return clean_path(path) if "\0" in path or path.encode(errors="replace").decode() != path else path


def key_of(path: str) -> str:
    return hashlib.sha256(storable(path).encode()).hexdigest()


def _parts(workspace: Workspace, dataset_id: str, pieces: Sequence[Piece]) -> dict[str, PartRow]:
    """Return the record of each piece's file, by key. New records are not saved yet."""
    keys = [key_of(piece.path) for piece in pieces]
    with workspace.transaction() as session:
        known = session.scalars(select(PartRow).filter_by(dataset_id=dataset_id).where(PartRow.key.in_(keys)))
        parts = {part.key: part for part in known}
    for key, piece in zip(keys, pieces, strict=True):
        end = piece.offset + piece.content.seek(0, io.SEEK_END)
        size = end if piece.size is None else piece.size
        if end > size:
            raise AcclimateError("bad_chunk", f"The chunk ends at byte {end:,}, past the file's size of {size:,}.")
        new = PartRow(dataset_id=dataset_id, key=key, path=storable(piece.path), size=size, received=0)
        if parts.setdefault(key, new).size != size:
            raise _taken(parts[key])
    return parts


def _enforce_limits(workspace: Workspace, dataset_id: str, parts: dict[str, PartRow]) -> None:
    others = select(func.count(), func.coalesce(func.sum(PartRow.size), 0)).filter_by(dataset_id=dataset_id)
    with workspace.transaction() as session:
        count, size = session.execute(others.where(PartRow.key.not_in(parts))).one()
    workspace.limits.enforce("upload_bytes", size + sum(part.size for part in parts.values()))
    # Junk does not count as files, so the exact count is left to the scan.
    Tally(workspace.limits).foresee(count + len(parts))
    for path in (clean_path(part.path) for part in parts.values()):
        if not is_junk(path):
            workspace.limits.enforce("nesting", path.count("/") - 1)  # the chosen folder may be the first


def _write(piece: Piece, part: PartRow, file: Path) -> int:
    """Append the new bytes of `piece`, and return how many the file now has. Bytes that are sent again must match."""
    if piece.offset > part.received:
        raise Conflict("wrong_offset", f"Only {part.received:,} bytes of '{part.path}' have arrived. Go on from there.")
    piece.content.seek(0)
    with file.open("a+b") as kept:
        kept.truncate(part.received)  # a request that failed may have left more
        kept.seek(piece.offset)
        while again := piece.content.read(min(_BLOCK, part.received - kept.tell())):
            if again != kept.read(len(again)):
                raise _taken(part)
        shutil.copyfileobj(piece.content, kept)
    return file.stat().st_size


def _taken(part: PartRow) -> Conflict:
    return Conflict(
        "path_taken", f"A different file has already arrived as '{part.path}'. Rename this one or its folder."
    )
