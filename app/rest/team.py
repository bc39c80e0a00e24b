"""Accounts, projects and their members."""

from fastapi import Depends, Request
from pydantic import Field

from acclimate.app.access.routing import Body, Here, LoggedIn, new_router
from acclimate.app.rest.datasets import NewName
from acclimate.tasks.accounts import accounts, projects
from acclimate.tasks.accounts.accounts import AccountView
from acclimate.tasks.accounts.projects import ProjectView
from acclimate.tasks.jobs import cleanup
from acclimate.tasks.store import viewers
from acclimate.tasks.store.records import SHARED


class NewAccount(Body):
    name: str
    password: str
    project_id: str = Field(SHARED, description="Its first project.")


class AccountChange(Body):
    password: str | None = None
    is_admin: bool | None = None


class NewPassword(Body):
    old_password: str
    password: str


def _administrator(_: LoggedIn) -> None:
    viewers.require_admin()


router = new_router("team")
_ADMINISTRATORS = [Depends(_administrator)]


@router.put("/account/password", status_code=204)
def change_own_password(workspace: Here, caller: LoggedIn, request: Request, body: NewPassword) -> None:
    accounts.verify(workspace, caller, body.old_password, request.client.host if request.client else "")
    accounts.set_password(workspace, caller, body.password)


@router.get("/projects")
def list_projects(workspace: Here) -> list[ProjectView]:
    """List your own projects, or all projects if you are an administrator."""
    return projects.browse(workspace)


@router.post("/projects", dependencies=_ADMINISTRATORS)
def create_project(workspace: Here, body: NewName) -> ProjectView:
    return projects.add(workspace, body.name)


@router.patch("/projects/{project_id}", dependencies=_ADMINISTRATORS)
def rename_project(workspace: Here, project_id: str, body: NewName) -> ProjectView:
    return projects.rename(workspace, project_id, body.name)


@router.delete("/projects/{project_id}", status_code=204, dependencies=_ADMINISTRATORS)
def delete_project(workspace: Here, project_id: str) -> None:
    """Delete a project that has no data sets."""
    projects.remove(workspace, project_id)
    cleanup.collect(workspace)


@router.put("/projects/{project_id}/members/{account}", status_code=204, dependencies=_ADMINISTRATORS)
def add_member(workspace: Here, project_id: str, account: str) -> None:
    projects.set_member(workspace, project_id, account, is_member=True)


@router.delete("/projects/{project_id}/members/{account}", status_code=204, dependencies=_ADMINISTRATORS)
def remove_member(workspace: Here, project_id: str, account: str) -> None:
    projects.set_member(workspace, project_id, account, is_member=False)


@router.get("/accounts", dependencies=_ADMINISTRATORS)
def list_accounts(workspace: Here) -> list[AccountView]:
    return accounts.browse(workspace)


@router.post("/accounts", dependencies=_ADMINISTRATORS)
def create_account(workspace: Here, body: NewAccount) -> AccountView:
    return accounts.add(workspace, body.name, body.password, body.project_id)


@router.patch("/accounts/{account}", status_code=204, dependencies=_ADMINISTRATORS)
def change_account(workspace: Here, account: str, body: AccountChange) -> None:
    if body.password is not None:
        accounts.set_password(workspace, account, body.password)
    if body.is_admin is not None:
        accounts.set_admin(workspace, account, is_admin=body.is_admin)


@router.delete("/accounts/{account}", status_code=204, dependencies=_ADMINISTRATORS)
def delete_account(workspace: Here, account: str) -> None:
    accounts.remove(workspace, account)
