"""Who is looking, and the one place that keeps projects apart.

The web process names a viewer for each request. Every query then leaves out other projects' rows, so they are as
missing as rows that never were. Workers and commands have no viewer, and see all.
"""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from sqlalchemy import Select, event, select, union
from sqlalchemy.orm import ORMExecuteState, Session, with_loader_criteria
from sqlalchemy.orm.interfaces import ORMOption

from acclimate.tasks.errors import Conflict, Forbidden, NotFound
from acclimate.tasks.store.records import SHARED, BatchRow, DatasetRow, EvidenceRow, ImageRow, JobRow, ModelRow, Owned


@dataclass(frozen=True)
class Viewer:
    account: str | None = None
    """None where there is no login."""
    is_admin: bool = False
    projects: Mapping[str, str] = field(default_factory=dict)
    """The names of those that they work in, by id, the oldest first."""
    chosen: str | None = None
    """The one to which the request keeps."""
    served_model: str = ""
    """For a model server, the id of the one model that its token is for."""

    @property
    def visible(self) -> tuple[str, ...]:
        """Return the ids of the projects that this request sees. New work goes into the first."""
        return tuple(key for key in self.projects if self.chosen in (None, key))

    def owns(self, owner: str | None) -> bool:
        """Return whether the viewer is `owner` or an administrator, which everyone is if there are no accounts.

        Work with no owner therefore belongs to the administrators.
        """
        return self.is_admin or (owner is not None and owner == self.account)


NOBODY = Viewer()
_viewer: ContextVar[Viewer | None] = ContextVar("viewer")
_unnamed: Viewer | None = None


def require_viewers() -> None:
    """Hide all projects from any thread of this process that is given no viewer from now on."""
    global _unnamed
    _unnamed = NOBODY


def current() -> Viewer:
    return _viewer.get(None) or NOBODY


@contextmanager
def acting_as(viewer: Viewer | None) -> Iterator[None]:
    token = _viewer.set(viewer)
    try:
        yield
    finally:
        _viewer.reset(token)


@contextmanager
def unrestricted() -> Iterator[None]:
    """Let the block see all projects, as is needed for the queue, or to find which stored files are still used."""
    with acting_as(None):
        yield


def within(project_id: str | None) -> AbstractContextManager[None]:
    """Limit the block to one of the viewer's projects, if one is named."""
    if project_id and project_id not in current().projects:
        raise NotFound("project")
    return acting_as(replace(current(), chosen=project_id or None))


def project_for(*origins: Owned) -> str:
    """Return the id of the project for new work. Work made from `origins` stays in theirs, as it shows their images."""
    if len({each.project_id for each in origins}) > 1:
        raise Conflict("other_project", "These data sets or jobs are in different projects. Choose them from one.")
    if origins:
        return origins[0].project_id
    viewer = _viewer.get(_unnamed)
    if viewer and not viewer.visible:
        raise Conflict("no_project", "You are in no project yet. Ask an administrator to add you to one.")
    return viewer.visible[0] if viewer else SHARED


def require_admin() -> None:
    if not current().is_admin:
        raise Forbidden("not_administrator", "Only an administrator manages accounts and projects.")


def require_own(owner: str | None) -> None:
    if (viewer := _viewer.get(_unnamed)) and not viewer.owns(owner):
        who = f"Only its owner, {owner}, or" if owner else "It has no owner, so only"
        raise Forbidden("not_yours", f"{who} an administrator may do that.")


@event.listens_for(Session, "do_orm_execute")
def _hide_other_projects(query: ORMExecuteState) -> None:
    if (viewer := _viewer.get(_unnamed)) and (query.is_select or query.is_update or query.is_delete):
        query.statement = query.statement.options(*_criteria(viewer.visible))


@event.listens_for(Session, "before_flush")
def _keep_ownership(session: Session, *_: object) -> None:
    for row in session.new:
        if isinstance(row, Owned):
            row.project_id, row.owner = row.project_id or project_for(), row.owner or current().account
    for row in session.deleted:
        if isinstance(row, Owned):
            require_own(row.owner)


@lru_cache(maxsize=256)
def _criteria(projects: tuple[str, ...]) -> list[ORMOption]:
    """Return query options that hide other projects' rows in each table whose rows a request can name.

    The rows of the remaining tables are only reached through one of these.
    """

    def visible(table: type[Owned], column: str) -> Select[Any]:
        columns = table.__table__.alias().c
        return select(columns[column]).where(columns.project_id.in_(projects))

    snapshots = union(
        *(visible(DatasetRow, column) for column in ("scanned_id", "snapshot_id")),
        *(visible(table, f"{kind}_snapshot_id") for table in (JobRow, EvidenceRow) for kind in ("source", "target")),
    )
    rules: list[tuple[Any, Any]] = [
        *((table, table.project_id.in_(projects)) for table in Owned.__subclasses__()),
        (BatchRow, BatchRow.model_id.in_(visible(ModelRow, "id"))),
        (ImageRow, ImageRow.snapshot_id.in_(snapshots)),
    ]
    return [with_loader_criteria(*rule, include_aliases=True, propagate_to_loaders=False) for rule in rules]
