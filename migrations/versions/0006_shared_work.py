"""Jobs take turns, and workers share the embedding."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("queued_at", sa.DateTime()))
    op.add_column("jobs", sa.Column("turns", sa.Integer(), nullable=False, server_default="0"))
    op.execute("UPDATE jobs SET queued_at = created_at")
    op.create_table(
        "shards",
        sa.Column("id", sa.String(32)),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("dataset_id", sa.String(32), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_shards"),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], name="fk_shards_dataset_id", ondelete="CASCADE"),
    )
