"""Work has an owner and a project. What is there becomes one project that all accounts share."""

from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    projects = op.create_table(
        "projects",
        sa.Column("id", sa.String(32)),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_projects"),
    )
    op.create_table(
        "members",
        sa.Column("account", sa.Text()),
        sa.Column("project_id", sa.String(32)),
        sa.PrimaryKeyConstraint("account", "project_id", name="pk_members"),
        sa.ForeignKeyConstraint(["account"], ["accounts.name"], name="fk_members_account", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_members_project_id", ondelete="CASCADE"),
    )
    op.bulk_insert(projects, [{"id": "shared", "name": "Shared", "created_at": datetime.now(UTC).replace(tzinfo=None)}])
    op.execute("INSERT INTO members SELECT name, 'shared' FROM accounts")

    # Of several accounts, nothing tells which should manage the others.
    op.add_column("accounts", sa.Column("is_admin", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.execute("UPDATE accounts SET is_admin = ((SELECT count(*) FROM accounts) = 1)")

    # For SQLite, Alembic would add a foreign key by copying the table, and dropping the old one cascades.
    for table in ("datasets", "jobs", "label_tables", "backbones"):
        for column, kind, key in (("project_id", "VARCHAR(32)", "projects (id)"), ("owner", "TEXT", "accounts (name)")):
            op.execute(f"ALTER TABLE {table} ADD {column} {kind} CONSTRAINT fk_{table}_{column} REFERENCES {key}")
        op.execute(f"UPDATE {table} SET project_id = 'shared'")
