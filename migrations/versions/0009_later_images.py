"""Later images that wait to join a model, the tokens of model servers, and the versions that were live before."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

_ID = sa.String(32)


def upgrade() -> None:
    def required(name: str, kind: Any) -> sa.Column[Any]:
        return sa.Column(name, kind, nullable=False)

    def of_model(table: str, *columns: Any) -> None:
        key = sa.ForeignKey("models.id", name=f"fk_{table}_model_id", ondelete="CASCADE")
        model_id = sa.Column("model_id", _ID, key, nullable=False)
        op.create_table(table, *columns, model_id, sa.PrimaryKeyConstraint("id", name=f"pk_{table}"))

    of_model(
        "later_images",
        required("id", sa.Integer()),
        *(required(name, sa.Text()) for name in ("path", "name")),
        required("sha256", sa.String(64)),
        required("reason", sa.String(16)),
        required("at", sa.DateTime()),
        sa.Index("ix_later_images_model_id", "model_id"),
    )
    account = sa.ForeignKey("accounts.name", name="fk_server_tokens_account", ondelete="CASCADE")
    of_model(
        "server_tokens",
        required("id", _ID),
        required("created_at", sa.DateTime()),
        required("name", sa.Text()),
        required("secret_sha256", sa.String(64)),
        sa.Column("account", sa.Text(), account),
        sa.Index("ix_server_tokens_secret_sha256", "secret_sha256"),
    )
    op.add_column("jobs", sa.Column("joins", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("models", sa.Column("earlier_live", sa.JSON()))
    op.add_column("versions", sa.Column("later_evidence_id", _ID))
