"""A model's live version, which model servers follow."""

from acclimate.core.learning import releasing
from acclimate.core.learning.releasing import AgainstLive
from acclimate.tasks.errors import Conflict, NotFound
from acclimate.tasks.jobs import jobs
from acclimate.tasks.models import drafts, versions
from acclimate.tasks.store.installation import lock
from acclimate.tasks.store.queries import find
from acclimate.tasks.store.records import ModelRow
from acclimate.tasks.store.workspace import Workspace


def against_live(workspace: Workspace, version_id: str) -> AgainstLive | None:
    """Compare a version with its model's live one. Return None if no other version is live."""
    with workspace.transaction() as session:
        live_id = jobs.version(session, version_id).model.live_version
    return _compared(workspace, version_id, live_id)


def go_live(workspace: Workspace, model_id: str, version_id: str | None, *, override: bool = False) -> None:
    """Make a version live, or none if it is None. One that the test images show to be worse needs `override`."""
    with workspace.transaction() as session:
        live_id = find(session, ModelRow, model_id, "model").live_version
    if version_id and jobs.model_of(workspace, version_id) != model_id:
        raise NotFound("version of this model")
    if version_id and not override and (found := _compared(workspace, version_id, live_id)) and found.is_worse:
        message = f"This version is worse than the live one. {found.reason} To let it go live anyway, override that."
        raise Conflict("worse_than_live", message)
    with workspace.transaction() as session:
        lock(session)
        if (model := versions.locked(session, model_id)).live_version not in (live_id, version_id):
            raise Conflict("live_changed", "Another version has just gone live. Compare with that one first.")
        if version_id:
            jobs.version(session, version_id)
        if model.live_version not in (None, version_id):
            model.earlier_live = [*(model.earlier_live or ()), str(model.live_version)]
        model.live_version = version_id


def go_back(workspace: Workspace, model_id: str) -> None:
    """Make the previous live version live again, without comparing the two."""
    with workspace.transaction() as session:
        lock(session)
        if not (earlier := (model := versions.locked(session, model_id)).earlier_live):
            raise Conflict("nothing_to_go_back_to", "No earlier version of this model has been live.")
        model.live_version, model.earlier_live = earlier[-1], earlier[:-1]


def _compared(workspace: Workspace, version_id: str, live_id: str | None) -> AgainstLive | None:
    if not live_id or live_id == version_id:
        return None
    return releasing.against_live(*(drafts.of_version(workspace, each).latest for each in (version_id, live_id)))
