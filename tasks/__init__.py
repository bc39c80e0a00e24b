"""What must last: SQL records, stored files, the life cycle of a job, and the worker that runs it."""

CACHE_FOLDER = "cache"
"""In the home folder, for what can be computed again. Deleting it loses only time."""
