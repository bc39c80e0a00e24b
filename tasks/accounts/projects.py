"""Projects and their members."""

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from acclimate.core.errors import AcclimateError
from acclimate.tasks.accounts.accounts import normalised
from acclimate.tasks.errors import Conflict
from acclimate.tasks.store import viewers
from acclimate.tasks.store.installation import lock
from acclimate.tasks.store.queries import View, find
from acclimate.tasks.store.records import SHARED, AccountRow, BackboneRow, DatasetRow, MemberRow, ProjectRow, TableRow
from acclimate.tasks.store.viewers import Viewer
from acclimate.tasks.store.workspace import Workspace

LONGEST_NAME = 60
_OLDEST_FIRST = select(ProjectRow).order_by(ProjectRow.id != SHARED, ProjectRow.created_at)


class ProjectView(View):
    id: str
    name: str
    members: list[str]


def viewer(workspace: Workspace, account: str | None) -> Viewer:
    """Return the account as a viewer. With no account, the viewer is an administrator and sees every project."""
    with workspace.transaction() as session:
        own = _OLDEST_FIRST.join(MemberRow).filter_by(account=account) if account else _OLDEST_FIRST
        is_admin = not account or bool(session.scalar(select(AccountRow.is_admin).filter_by(name=account)))
        return Viewer(account, is_admin, {row.id: row.name for row in session.scalars(own)})


def browse(workspace: Workspace) -> list[ProjectView]:
    """List the viewer's own projects, or all projects for an administrator."""
    who = viewers.current()
    with workspace.transaction() as session:
        return [_view(session, row) for row in session.scalars(_OLDEST_FIRST) if who.is_admin or row.id in who.projects]


def id_of(workspace: Workspace, name: str | None) -> str:
    """Return the id of the project with that name, or of the shared project if no name is given."""
    if name is None:
        return SHARED
    with workspace.transaction() as session:
        if project := _named(session, name):
            return project.id
    raise AcclimateError("not_found", f"There is no project named '{name}'. Administrators make them on the Team page.")


def add(workspace: Workspace, name: str) -> ProjectView:
    """Create a project, with the current account as its first member."""
    with workspace.transaction() as session:
        session.add(project := ProjectRow(name=_free_name(session, name)))
        session.flush()
        if account := viewers.current().account:
            session.add(MemberRow(account=account, project_id=project.id))
        return _view(session, project)


def rename(workspace: Workspace, project_id: str, name: str) -> ProjectView:
    with workspace.transaction() as session:
        project = find(session, ProjectRow, project_id, "project")
        project.name = _free_name(session, name, project)
        return _view(session, project)


@viewers.unrestricted()
def remove(workspace: Workspace, project_id: str) -> None:
    """Delete a project with its label tables and backbones. It must have no data sets, and so no models."""
    with workspace.transaction() as session:
        lock(session)
        project = find(session, ProjectRow, project_id, "project")
        if project_id == SHARED:
            raise Conflict("project_in_use", f"'{project.name}' always stays. You can take its members out.")
        if session.scalar(select(DatasetRow.id).filter_by(project_id=project_id).limit(1)):
            raise Conflict("project_in_use", f"'{project.name}' is not empty. Delete its models and data sets first.")
        tables = select(TableRow.id).filter_by(project_id=project_id)
        session.execute(update(DatasetRow).where(DatasetRow.table_id.in_(tables)).values(table_id=None))
        for table in (TableRow, BackboneRow):
            session.execute(delete(table).filter_by(project_id=project_id))
        session.delete(project)


def set_member(workspace: Workspace, project_id: str, name: str, *, is_member: bool) -> None:
    """Add an account to a project, or remove it. The work of a member who leaves stays in the project."""
    with workspace.transaction() as session:
        lock(session)
        find(session, ProjectRow, project_id, "project")
        key = {"account": find(session, AccountRow, normalised(name), "account").name, "project_id": project_id}
        session.execute(delete(MemberRow).filter_by(**key))
        if is_member:
            session.add(MemberRow(**key))


def _named(session: Session, name: str) -> ProjectRow | None:
    return next((row for row in session.scalars(_OLDEST_FIRST) if normalised(row.name) == normalised(name)), None)


def _free_name(session: Session, name: str, project: ProjectRow | None = None) -> str:
    if not name.strip() or len(name) > LONGEST_NAME or not name.isprintable():
        raise AcclimateError("bad_name", f"A project's name is one line of at most {LONGEST_NAME} characters.")
    lock(session)
    if _named(session, name) not in (None, project):
        raise Conflict("name_taken", f"There is already a project named '{name.strip()}'.")
    return name.strip()


def _view(session: Session, project: ProjectRow) -> ProjectView:
    members = select(MemberRow.account).filter_by(project_id=project.id).order_by(MemberRow.account)
    return ProjectView(id=project.id, name=project.name, members=list(session.scalars(members)))
