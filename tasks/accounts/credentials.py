"""The secrets that stand for an account: browser sessions, which expire, and API tokens, which can be revoked."""

import secrets
from datetime import datetime, timedelta

from sqlalchemy import delete, select

from acclimate.core.errors import AcclimateError
from acclimate.tasks.accounts.accounts import normalised, sha256
from acclimate.tasks.errors import NotFound
from acclimate.tasks.store.columns import now
from acclimate.tasks.store.queries import View, changes, find
from acclimate.tasks.store.records import AccountRow, CredentialKind, CredentialRow
from acclimate.tasks.store.workspace import Workspace

SESSION_LIFETIME = timedelta(days=7)


class TokenView(View):
    id: str
    name: str
    created_at: datetime


class NewToken(TokenView):
    token: str
    """Shown this once."""


def open_session(workspace: Workspace, account: str) -> str:
    return _issue(workspace, account, "session", "", now() + SESSION_LIFETIME).token


def close_session(workspace: Workspace, secret: str) -> None:
    with workspace.transaction() as session:
        session.execute(delete(CredentialRow).filter_by(kind="session", secret_sha256=sha256(secret)))


def add_token(workspace: Workspace, account: str, name: str) -> NewToken:
    return _issue(workspace, normalised(account), "token", checked_name(name), None)


def checked_name(name: str) -> str:
    if not name.strip() or len(name) > 100 or not name.isprintable():
        raise AcclimateError("bad_name", "Give the token a name: one line of at most 100 characters.")
    return name.strip()


def new_secret() -> str:
    return f"acc_{secrets.token_urlsafe(32)}"


def tokens(workspace: Workspace, account: str) -> list[TokenView]:
    own = select(CredentialRow).filter_by(account=account, kind="token").order_by(CredentialRow.created_at)
    with workspace.transaction() as session:
        return [TokenView.model_validate(row) for row in session.scalars(own)]


def revoke(workspace: Workspace, account: str, token_id: str) -> None:
    own = delete(CredentialRow).filter_by(id=token_id, account=account, kind="token")
    with workspace.transaction() as session:
        if not changes(session, own):
            raise NotFound("token")


def account_of(workspace: Workspace, kind: CredentialKind, secret: str) -> str | None:
    is_valid = CredentialRow.expires_at.is_(None) | (CredentialRow.expires_at > now())
    query = select(CredentialRow.account).filter_by(kind=kind, secret_sha256=sha256(secret)).where(is_valid)
    with workspace.transaction() as session:
        return session.scalar(query)


def _issue(workspace: Workspace, account: str, kind: CredentialKind, name: str, expiry: datetime | None) -> NewToken:
    secret = new_secret()
    row = CredentialRow(account=account, kind=kind, name=name, secret_sha256=sha256(secret), expires_at=expiry)
    with workspace.transaction() as session:
        session.execute(delete(CredentialRow).where(CredentialRow.expires_at <= now()))
        find(session, AccountRow, account, "account")
        session.add(row)
    return NewToken(id=row.id, name=name, created_at=row.created_at, token=secret)
