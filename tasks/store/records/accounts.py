"""Who may log in, and the projects that they work in."""

from datetime import datetime
from typing import Literal

from sqlalchemy import ForeignKey, false
from sqlalchemy.orm import Mapped, mapped_column

from acclimate.tasks.store.records.base import SHA256, WORD, Base, Entity

CredentialKind = Literal["session", "token"]
SHARED = "shared"
"""The id of the project that every installation has."""


class AccountRow(Base):
    __tablename__ = "accounts"

    name: Mapped[str] = mapped_column(primary_key=True)
    password_hash: Mapped[str]
    is_admin: Mapped[bool] = mapped_column(server_default=false())


class ProjectRow(Entity):
    __tablename__ = "projects"

    name: Mapped[str]


class MemberRow(Base):
    __tablename__ = "members"

    account: Mapped[str] = mapped_column(ForeignKey("accounts.name", ondelete="CASCADE"), primary_key=True)
    project_id: Mapped[str] = mapped_column(ForeignKey("projects.id", ondelete="CASCADE"), primary_key=True)


class Owned(Entity):
    """A row that only its project's members see. `tasks.store.viewers` fills in and enforces both columns."""

    __abstract__ = True

    project_id: Mapped[str] = mapped_column(ForeignKey("projects.id"), nullable=True)  # SQLite adds no other kind
    owner: Mapped[str | None] = mapped_column(ForeignKey("accounts.name"))
    """None if it was made with no login or by release 0.1.0, or its account is gone."""


class CredentialRow(Entity):
    """A browser's session or an API token. Its secret is not stored."""

    __tablename__ = "credentials"

    account: Mapped[str] = mapped_column(ForeignKey("accounts.name", ondelete="CASCADE"))
    kind: Mapped[CredentialKind] = mapped_column(WORD)
    name: Mapped[str]
    secret_sha256: Mapped[str] = mapped_column(SHA256, index=True)
    expires_at: Mapped[datetime | None]


class LoginAttemptRow(Entity):
    __tablename__ = "login_attempts"

    name_sha256: Mapped[str] = mapped_column(SHA256, index=True)
    """A hash, since people type their password there by mistake."""
    address: Mapped[str]
