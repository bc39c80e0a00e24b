"""Noticing the running jobs whose worker has fallen silent."""

import logging
import time
from contextlib import suppress

from sqlalchemy import select

from acclimate.tasks.jobs.lifecycle import Attempt, Superseded
from acclimate.tasks.store.records import JobRow
from acclimate.tasks.store.workspace import Workspace

log = logging.getLogger(__name__)


class Watchdog:
    """Treats a job whose heartbeat has stopped as crashed.

    It times each silence itself, so neither another machine's clock nor an outage of the database misleads it.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._first_seen: dict[tuple[object, ...], float] = {}

    def look(self) -> None:
        known, self._first_seen = self._first_seen, {}  # a failure below starts every count again
        running = select(JobRow.id, JobRow.attempt, JobRow.heartbeat_at).filter_by(status="running")
        with self._workspace.transaction() as session:
            beats = session.execute(running).all()
        for job_id, number, beat in beats:
            since = self._first_seen[job_id, number, beat] = known.get((job_id, number, beat), time.monotonic())
            if time.monotonic() - since > self._workspace.allowances.silence_seconds:
                log.warning("job=%s has lost its worker", job_id)
                with suppress(Superseded):
                    cause = "its worker fell silent. Check that the machine stays on and has enough memory."
                    Attempt(self._workspace, job_id, number).crash(cause)
