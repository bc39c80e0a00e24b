"""A job's tab for choosing an accept rule."""

from typing import Annotated

from pydantic import Field

from acclimate.app.pages.templating import render
from acclimate.app.pages.views import PageId
from acclimate.tasks.store.workspace import Workspace

ERRORS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3)
"""The slider's stops."""
_FIRST_STOP = ERRORS.index(0.05)
Stop = Annotated[int, Field(ge=0, lt=len(ERRORS))]


def rule(workspace: Workspace, job_id: PageId, stop: Stop = _FIRST_STOP, missed: str | None = None) -> str:
    """`missed` is the class whose misses are bounded."""
    finder = rules.finder(workspace, job_id)
    offers = [finder.rule(error, missed) for error in ERRORS]
    return render("rule", job_id=job_id, report=results.report(workspace, job_id), offers=offers, stop=stop)
