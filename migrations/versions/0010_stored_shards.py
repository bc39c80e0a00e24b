"""A shard has a row only once it is stored, a worker says which job it helps, and a model has a wished time.

The shards of earlier releases have features that no job reads any more. Their files lose their holders here, and so go
with the next cleanup.
"""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("workers", sa.Column("helps", sa.String(32)))
    op.drop_table("shards")
    op.create_table(
        "shards",
        sa.Column("id", sa.String(32)),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("dataset_id", sa.String(32), nullable=False),
        sa.Column("key", sa.String(32), nullable=False),
        sa.Column("images", sa.LargeBinary(), nullable=False),
        sa.Column("files", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_shards"),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], name="fk_shards_dataset_id", ondelete="CASCADE"),
        sa.Index("ix_shards_dataset_id_key", "dataset_id", "key"),
    )
    op.add_column("models", sa.Column("milliseconds", sa.Double()))
