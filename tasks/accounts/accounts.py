"""Accounts and their passwords."""

import hashlib
import re
import unicodedata
from datetime import timedelta

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from acclimate.core.errors import AcclimateError
from acclimate.tasks.errors import Conflict
from acclimate.tasks.store import viewers
from acclimate.tasks.store.columns import now
from acclimate.tasks.store.installation import lock
from acclimate.tasks.store.queries import View, find
from acclimate.tasks.store.records import (
    SHARED,
    AccountRow,
    CredentialRow,
    LoginAttemptRow,
    MemberRow,
    Owned,
    ProjectRow,
)
from acclimate.tasks.store.workspace import Workspace

SHORTEST_PASSWORD = 8
ATTEMPTS_FROM_ONE_ADDRESS = 5
ATTEMPTS_IN_ALL = 25
"""For one name within `ATTEMPT_WINDOW`. It is higher, so that one stranger cannot lock its owner out."""
ATTEMPT_WINDOW = timedelta(minutes=15)

_HASHER = PasswordHasher()
_NAME = re.compile(r"[\w.@+-]{1,64}")


class AccountView(View):
    name: str
    is_admin: bool


def add(workspace: Workspace, name: str, password: str, project_id: str = SHARED) -> AccountView:
    """Create an account as a member of one project. The first account is an administrator."""
    if not _NAME.fullmatch(name := normalised(name)) or not name.strip("."):  # in a URL, dots would mean a folder
        raise AcclimateError("bad_name", "An account's name has 1 to 64 letters, digits or any of . @ + - _")
    password_hash = _hash(password)
    with workspace.transaction() as session:
        lock(session)
        if session.get(AccountRow, name):
            raise Conflict("name_taken", f"'{name}' already has an account.")
        find(session, ProjectRow, project_id, "project")
        is_first = session.scalar(select(AccountRow.name).limit(1)) is None
        session.add(account := AccountRow(name=name, password_hash=password_hash, is_admin=is_first))
        session.flush()
        session.add(MemberRow(account=name, project_id=project_id))
    return AccountView.model_validate(account)


def set_password(workspace: Workspace, name: str, password: str) -> None:
    """Set an account's password, end its sessions, and clear its failed logins."""
    name, password_hash = normalised(name), _hash(password)
    with workspace.transaction() as session:
        find(session, AccountRow, name, "account").password_hash = password_hash
        session.execute(delete(CredentialRow).filter_by(account=name, kind="session"))
        session.execute(delete(LoginAttemptRow).filter_by(name_sha256=sha256(name)))


def set_admin(workspace: Workspace, name: str, *, is_admin: bool) -> None:
    with workspace.transaction() as session:
        lock(session)
        find(session, AccountRow, normalised(name), "account").is_admin = is_admin
        _keep_an_administrator(session)


def remove(workspace: Workspace, name: str) -> None:
    """Delete an account with its sessions and tokens. What it owned stays in its projects, with no owner."""
    with workspace.transaction() as session:
        lock(session)
        account = find(session, AccountRow, normalised(name), "account")
        with viewers.unrestricted():
            for table in Owned.__subclasses__():
                session.execute(update(table).filter_by(owner=account.name).values(owner=None))
        session.delete(account)
        _keep_an_administrator(session)


def browse(workspace: Workspace) -> list[AccountView]:
    with workspace.transaction() as session:
        rows = session.scalars(select(AccountRow).order_by(AccountRow.name))
        return [AccountView.model_validate(row) for row in rows]


def names(workspace: Workspace) -> list[str]:
    return [account.name for account in browse(workspace)]


def verify(workspace: Workspace, name: str, password: str, address: str) -> str:
    """Return the account's name if the password is right. Raise if it is wrong, or after too many wrong ones."""
    name = normalised(name)
    attempts = select(LoginAttemptRow.address).filter_by(name_sha256=sha256(name))
    with workspace.transaction() as session:  # counted first, so that guesses made at once count too
        lock(session)
        session.execute(delete(LoginAttemptRow).where(LoginAttemptRow.created_at < now() - ATTEMPT_WINDOW))
        earlier = list(session.scalars(attempts))
        if earlier.count(address) >= ATTEMPTS_FROM_ONE_ADDRESS or len(earlier) >= ATTEMPTS_IN_ALL:
            minutes = ATTEMPT_WINDOW.seconds // 60
            raise AcclimateError("too_many_attempts", f"Too many wrong passwords. Try again in {minutes} minutes.")
        session.add(LoginAttemptRow(name_sha256=sha256(name), address=address))
        account = session.get(AccountRow, name) if _NAME.fullmatch(name) else None
    if not _matches(account, unicodedata.normalize("NFKC", password)):
        raise AcclimateError("wrong_password", "The name or the password is wrong.")
    with workspace.transaction() as session:
        session.execute(delete(LoginAttemptRow).filter_by(name_sha256=sha256(name), address=address))
    return name


def normalised(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().lower()


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _keep_an_administrator(session: Session) -> None:
    """Raise if a logged-in user would leave no administrator. A command may do so, since it can make one again."""
    if viewers.current().account and not session.scalar(select(AccountRow.name).filter_by(is_admin=True).limit(1)):
        raise Conflict("last_administrator", "That is the only administrator. Make another one first.")


def _hash(password: str) -> str:
    if len(password) < SHORTEST_PASSWORD:
        raise AcclimateError("weak_password", f"A password needs at least {SHORTEST_PASSWORD} characters.")
    return _HASHER.hash(unicodedata.normalize("NFKC", password))


def _matches(account: AccountRow | None, password: str) -> bool:
    if account is None:
        _HASHER.hash(password)  # takes as long, so the time does not tell which names exist
        return False
    try:
        return _HASHER.verify(account.password_hash, password)
    except VerificationError:
        return False
