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
        sa.Column("key", sa.String(32), nullable=False),
        sa.Column("needs_gpu", sa.Boolean(), nullable=False),
        sa.Column("order", sa.JSON(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("images", sa.LargeBinary(), nullable=False),
        sa.Column("job_id", sa.String(32)),
        sa.Column("worker_id", sa.String(32)),
        sa.Column("files", sa.JSON()),
        sa.PrimaryKeyConstraint("id", name="pk_shards"),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], name="fk_shards_dataset_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_shards_job_id", ondelete="SET NULL"),
        sa.Index("ix_shards_dataset_id_key", "dataset_id", "key"),
        sa.Index("ix_shards_job_id", "job_id"),
    )
