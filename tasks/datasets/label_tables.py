"""Label tables, uploaded once and then named by id."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from sqlalchemy import select, update

from acclimate.core.data.names import clean_path, member_name
from acclimate.core.files import file_sha256
from acclimate.tasks.store import holdings, viewers
from acclimate.tasks.store.queries import View, find
from acclimate.tasks.store.records import DatasetRow, TableRow
from acclimate.tasks.store.workspace import Workspace


class TableView(View):
    id: str
    name: str


def add(workspace: Workspace, content: IO[bytes], name: str) -> TableView:
    """Store an uploaded table. Its rows are checked when it is used, since only then are the images known."""
    with workspace.scratch_folder() as folder:
        with (folder / "table").open("wb") as file:
            shutil.copyfileobj(content, file)
        table = TableRow(name=clean_path(name).rpartition("/")[2], sha256=file_sha256(folder / "table"))
        holdings.store_upload(workspace, table, {table.sha256: folder / "table"})
    return TableView.model_validate(table)


def browse(workspace: Workspace) -> list[TableView]:
    """List the uploaded tables, newest first."""
    with workspace.transaction() as session:
        rows = session.scalars(select(TableRow).order_by(TableRow.created_at.desc()))
        return [TableView.model_validate(row) for row in rows]


def remove(workspace: Workspace, table_id: str) -> None:
    """Delete a table. The labels and answers read from it stay, and a job keeps its own hold on a baseline."""
    with workspace.transaction() as session:
        table = find(session, TableRow, table_id, "label table")
        with viewers.unrestricted():  # a member of two projects may have used it in the other
            session.execute(update(DatasetRow).filter_by(table_id=table_id).values(table_id=None))
        session.delete(table)
    holdings.release(workspace, table_id)


@contextmanager
def opened(workspace: Workspace, table_id: str) -> Iterator[Path]:
    """Yield a temporary copy of the table under its uploaded name, which messages about its rows quote."""
    with workspace.transaction() as session:
        table = find(session, TableRow, table_id, "label table")
    with workspace.scratch_folder() as folder:
        yield shutil.copyfile(
            workspace.storage.fetch(table.sha256, f"'{table.name}'"), folder / member_name(table.name)
        )
