"""Reading what was uploaded into a data set: scan it, find its classes, store it."""

import contextvars
import logging
import operator
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, Any

from sqlalchemy import select, update
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from acclimate.core.data.archives.listing import Listing
from acclimate.core.data.imageset import NamedFile
from acclimate.core.data.layouts.reading import Layout, Reading, Unclear
from acclimate.core.data.names import clean_path, member_name, quoted
from acclimate.core.data.scan import scan_files
from acclimate.core.data.tables.choice import TableChoice
from acclimate.core.errors import AcclimateError
from acclimate.core.files import file_sha256
from acclimate.tasks.datasets import datasets, snapshots, uploads
from acclimate.tasks.datasets.datasets import DatasetView
from acclimate.tasks.errors import Conflict, Problem, Unreachable, explain, is_past_limit
from acclimate.tasks.store import holdings
from acclimate.tasks.store.queries import find
from acclimate.tasks.store.records import DatasetKind, DatasetRow, TableRow
from acclimate.tasks.store.workspace import Workspace

_SCAN_SHARE = 0.85
"""Of the progress. Storing takes the rest."""

_UNTIL_BACK = Retrying(retry=retry_if_exception_type(Unreachable), wait=wait_fixed(1), reraise=True)
_FOR_A_WHILE = _UNTIL_BACK.copy(stop=stop_after_delay(300))

log = logging.getLogger(__name__)


def finish(
    workspace: Workspace,
    dataset_id: str,
    *,
    encoding: str | None = None,
    layout: Layout | None = None,
    table_id: str | None = None,
) -> DatasetView:
    """End an upload, and start reading it in the background. `datasets.get` shows how that goes."""
    files = _close(workspace, dataset_id, layout, table_id)

    def read() -> None:
        try:
            _read(workspace, dataset_id, files, encoding, layout, table_id, in_background=True)
        except Exception as error:
            if not isinstance(error, AcclimateError):
                log.exception("Could not read data set %s.", dataset_id)
            if is_past_limit(error):
                _UNTIL_BACK(uploads.clear, workspace, dataset_id)
            until_room = _UNTIL_BACK.copy(retry=retry_if_exception_type(AcclimateError))  # a full disk too
            until_room(_set, workspace, dataset_id, status="receiving", progress=0, error=explain(error))

    try:
        return datasets.get(workspace, dataset_id)
    finally:
        _start(read)


def add_archive(
    workspace: Workspace,
    content: IO[bytes],
    filename: str,
    name: str,
    kind: DatasetKind,
    encoding: str | None = None,
    table_id: str | None = None,
) -> DatasetView:
    """Make a ready data set from one archive. If that fails, raise and leave nothing behind."""
    with _all_or_nothing(workspace, name, kind) as dataset_id:
        uploads.receive(workspace, dataset_id, [uploads.Piece(clean_path(filename).rpartition("/")[2], content)])
        _read(workspace, dataset_id, _close(workspace, dataset_id, None, table_id), encoding, None, table_id)
    return datasets.get(workspace, dataset_id)


def add_folder(workspace: Workspace, folder: Path, name: str, kind: DatasetKind) -> DatasetView:
    """Make a ready data set from a folder that Acclimate wrote, as `add_archive` does. Never pass a user's path."""
    with _all_or_nothing(workspace, name, kind) as dataset_id:
        _set(workspace, dataset_id, status="reading")
        _read(workspace, dataset_id, [(folder.name, folder)], None, None, None)
    return datasets.get(workspace, dataset_id)


def recover(workspace: Workspace) -> None:
    """At the server's start, reopen the uploads that it was reading when it stopped."""
    error = Problem(code="interrupted", message="The server stopped while reading it. Finish the upload again.")
    with workspace.transaction() as session:
        interrupted = list(session.scalars(select(DatasetRow.id).filter_by(status="reading")))
    for dataset_id in interrupted:
        _set(workspace, dataset_id, status="receiving", progress=0, error=error)


@contextmanager
def _all_or_nothing(workspace: Workspace, name: str, kind: DatasetKind) -> Iterator[str]:
    dataset_id = uploads.begin(workspace, name, kind).id
    try:
        yield dataset_id
    except Unreachable:  # the request must not wait a second time
        _start(_UNTIL_BACK, uploads.remove, workspace, dataset_id)
        raise
    except Exception:
        uploads.remove(workspace, dataset_id)
        raise


def _start(action: Callable[..., object], *arguments: object) -> None:
    """Run `action` in a background thread, as the request's viewer."""
    threading.Thread(target=contextvars.copy_context().run, args=[action, *arguments], daemon=True).start()


def _close(
    workspace: Workspace, dataset_id: str, layout: Layout | None, table_id: str | None
) -> list[tuple[str, Path]]:
    with uploads.locked_in(workspace, dataset_id, "receiving"):
        if datasets.get(workspace, dataset_id).kind == "target" and (table_id or layout not in (None, Layout())):
            raise AcclimateError("wrong_kind", "A target has no classes. Give its labels to a job instead.")
        if table_id:
            with workspace.transaction() as session:
                find(session, TableRow, table_id, "label table")
        parts = uploads.arrived(workspace, dataset_id)
        if cut := [part.path for part in parts if part.received < part.size]:
            raise Conflict("upload_incomplete", f"Not all of {quoted(cut)} has arrived. Send the rest.")
        _set(workspace, dataset_id, status="reading", error=None)
    return [(part.path, uploads.place(workspace, dataset_id, part.path)) for part in parts]


def _read(
    workspace: Workspace,
    dataset_id: str,
    files: list[tuple[str, Path]],
    encoding: str | None,
    layout: Layout | None,
    table_id: str | None,
    *,
    in_background: bool = False,
) -> None:
    """Scan the files, label a source's images, and store the result as the data set.

    In the background, it waits out an outage, and keeps a source whose classes are unclear for a correction.
    """
    attempt: Callable[..., Any] = _FOR_A_WHILE if in_background else operator.call
    begun = attempt(datasets.get, workspace, dataset_id)
    is_source, table_id = begun.kind == "source", table_id or begun.table_id
    show = _progress(partial(attempt, _set, workspace, dataset_id))
    with workspace.scratch_folder() as scratch:
        scanned = scan_files(
            files,
            scratch,
            limits=workspace.limits,
            encoding=encoding or None,
            on_progress=lambda done, total: show(_SCAN_SHARE * done / total),
            earlier=attempt(_earlier, workspace, dataset_id),
        )
        scanned = scanned if is_source else replace(scanned, tables=())
        # More images may change the folders, but not what the user chose about the tables.
        kept = begun.reading.layout.model_dump(include=set(TableChoice.model_fields)) if begun.reading else {}
        layout = layout or Layout(**kept)
        layout = layout.changed(encoding=layout.encoding or encoding or None)
        usable, reading, problem = scanned, None, None
        try:
            if is_source:
                usable, reading = attempt(datasets.label, workspace, scanned, layout, table_id)
        except AcclimateError as error:
            if is_past_limit(error) or isinstance(error, Unreachable) or not in_background:
                raise
            problem = explain(error)
            if isinstance(error, Unclear):
                reading = Reading(layout=layout, description=error.message, notes=[], alternatives=error.alternatives)
        stored = {image.sha256: image.file for image in scanned.images}
        stored |= {file_sha256(table.file): table.file for table in scanned.tables}
        holdings.store(
            workspace, dataset_id, stored, lambda done: show(_SCAN_SHARE + (1 - _SCAN_SHARE) * done), attempt
        )

        def record() -> None:
            with workspace.transaction() as session:
                dataset = session.get_one(DatasetRow, dataset_id)
                dataset.scanned_id = snapshots.save(session, scanned) if is_source else None
                dataset.snapshot_id = None if problem else snapshots.save(session, usable)
                dataset.status, dataset.error = "ambiguous" if problem else "ready", problem
                dataset.progress, dataset.reading, dataset.table_id = 1, reading, table_id

        attempt(record)
    attempt(uploads.clear, workspace, dataset_id)


def _earlier(workspace: Workspace, dataset_id: str) -> list[tuple[str, Listing]]:
    """Return the name and the files of the data set that an upload extends, if there is one."""
    with workspace.transaction() as session:
        dataset = session.get_one(DatasetRow, dataset_id)
    if dataset.scanned_id is None:
        return []
    held = snapshots.load(workspace, dataset.scanned_id)
    images = (NamedFile(each.path, workspace.storage.fetch(each.sha256, f"'{each.path}'")) for each in held.images)
    return [(member_name(dataset.name), [*images, *held.tables, *held.skipped])]


def _progress(change: Callable[..., None]) -> Callable[[float], None]:
    @lru_cache(maxsize=1)  # so each per cent is written once
    def write(fraction: float) -> None:
        change(progress=fraction)

    return lambda fraction: write(round(fraction, 2))


def _set(workspace: Workspace, dataset_id: str, **values: Any) -> None:
    with workspace.transaction() as session:
        session.execute(update(DatasetRow).filter_by(id=dataset_id).values(**values))
