"""The database's Alembic revisions. They run whenever a workspace is opened."""
