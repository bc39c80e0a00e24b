"""Who may log in."""

from datetime import datetime
from typing import Literal

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from tasks.store.records.base import SHA256, WORD, Base, Entity

CredentialKind = Literal["session", "token"]


class AccountRow(Base):
    __tablename__ = "accounts"

    name: Mapped[str] = mapped_column(primary_key=True)
    password_hash: Mapped[str]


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
