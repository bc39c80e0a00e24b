"""Saving a draft as a version, and checking a version against a goal."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from acclimate.core.contract.goals import Goal, Rule, goal_of
from acclimate.core.errors import AcclimateError
from acclimate.core.learning import assessing
from acclimate.core.learning.draft import Draft
from acclimate.core.learning.evidence import network_file
from acclimate.core.learning.versions import VERSION_FILE, fingerprint, save_version
from acclimate.core.measuring.sampling import UNANSWERED
from acclimate.core.releases.results import OldVersion
from acclimate.tasks.errors import Conflict
from acclimate.tasks.models import drafts
from acclimate.tasks.store import holdings
from acclimate.tasks.store.installation import lock
from acclimate.tasks.store.queries import find, lock_row
from acclimate.tasks.store.records import EvidenceRow, ModelRow, VersionRow
from acclimate.tasks.store.workspace import Workspace

Wanted = tuple[float | None, float | None, str | None]
"""A goal as users state it: an error, a recall, and the name of a class."""


def save(workspace: Workspace, model_id: str) -> str:
    """Save the draft as a version, and return its id. If nothing has changed, return the newest version's id."""
    model, draft, _ = drafts.finished(workspace, model_id)
    return _saved(workspace, draft, model_id, str(model.evidence_id), "settle")


def saved_as(workspace: Workspace, model_id: str, draft: Draft) -> str | None:
    """Return the id that saving the draft would give, if that version exists already."""
    with workspace.transaction() as session:
        return last.id if (last := newest(session, model_id)) and last.fingerprint == fingerprint(draft) else None


def forecast(draft: Draft, wanted: Wanted) -> Rule | None:
    """Return the rule that a check would begin with. It reads no test image's answer, so it spends no try."""
    if draft.evidence.has_drifted:
        return None
    tests = set(map(draft.evidence.sha256, draft.queue.rows[draft.queue.truths != UNANSWERED]))
    blind = replace(draft, answers={key: each for key, each in draft.answers.items() if key not in tests})
    return blind.checked(goal_of(draft.classes, *wanted)).rule


def find_rule(workspace: Workspace, version_id: str, wanted: Wanted) -> Rule | None:
    """Return the rule that the test images prove. If any has an answer, this is recorded as a try like any other."""
    row, today = _to_check(workspace, version_id)
    goal = goal_of(today.classes, *wanted)
    if (today.queue.truths == UNANSWERED).all():
        return replace(today, tries=row.model.tries).checked(goal).rule
    return _tried(workspace, row.model_id, today, goal).rule


def with_goal(workspace: Workspace, version_id: str, wanted: Wanted) -> str:
    """Set the model's goal, save the version's head with what today's answers prove of it, and return the new id."""
    row, today = _to_check(workspace, version_id)
    goal = goal_of(today.classes, *wanted)
    draft = _tried(workspace, row.model_id, today, goal, is_new_goal=True)
    return _saved(workspace, draft, row.model_id, row.evidence_id, "rule", version_id)


def start_check(workspace: Workspace, model_id: str, wanted: Wanted | None = None) -> str:
    """Save the draft as a version, spend a try on it, and return its id. Without `wanted`, the goal stays."""
    model, draft, _ = drafts.finished(workspace, model_id)
    if not (goal := goal_of(draft.classes, *wanted) if wanted else model.goal):
        raise Conflict("no_goal", "The model has no goal. Give the error that is allowed, or the recall of a class.")
    draft = _tried(workspace, model_id, draft, goal, is_new_goal=True)
    version_id = _saved(workspace, draft, model_id, str(model.evidence_id), "rule")
    with workspace.transaction() as session:
        locked(session, model_id).checked_version = version_id
    return version_id


def under_check(workspace: Workspace, model: ModelRow) -> Draft | None:
    """Return the head that the latest check froze, under today's answers and goal. Teaching does not change it."""
    if not (model.checked_version and model.goal):
        return None
    frozen = drafts.of_version(workspace, model.checked_version)
    if frozen.latest.evidence.period != frozen.today.evidence.period:  # it would prove nothing of today's images
        return None
    return replace(frozen.today, goal=model.goal, tries=model.tries)


def locked(session: Session, model_id: str) -> ModelRow:
    """Lock a model's row until this transaction ends, and return it."""
    lock_row(session, ModelRow, model_id)
    return find(session, ModelRow, model_id, "model")


def newest(session: Session, model_id: str) -> VersionRow | None:
    return session.scalar(select(VersionRow).filter_by(model_id=model_id).order_by(VersionRow.number.desc()).limit(1))


@contextmanager
def written(workspace: Workspace, draft: Draft) -> Iterator[dict[str, Path]]:
    """Yield the files to store for a new version, by name. An earlier release's result has only its downloads."""
    with workspace.scratch_folder() as folder:
        if not draft.is_old:
            save_version(draft, folder / VERSION_FILE)
        yield {file.name: file for file in folder.iterdir()}


def row_of(draft: Draft, files: Mapping[str, str], **values: Any) -> VersionRow:
    """Return the record of a version whose `files` are stored, for `add`."""
    report = draft.stored_report if isinstance(draft, OldVersion) else assessing.report(draft)
    summary = {key: getattr(report, key) for key in ("verdict", "estimated_accuracy", "rule")}
    return VersionRow(files=dict(files), fingerprint=None if draft.is_old else fingerprint(draft), **summary, **values)


def add(session: Session, model: ModelRow, version: VersionRow) -> None:
    """Record a version under the model's next number, and hold its files. `model` must come from `locked`."""
    model.last_number += 1
    version.model_id, version.project_id, version.number = model.id, model.project_id, model.last_number
    session.add(version)
    session.flush()
    holdings.hold(session, version.id, version.files.values())


def _to_check(workspace: Workspace, version_id: str) -> tuple[VersionRow, Draft]:
    row, _, today, *_ = drafts.of_version(workspace, version_id, to_check=True)
    if today.evidence.period_began != drafts.evidence_of(workspace, row.model_id).period_began:
        message = "Later images have drifted since this version was made, so its test images prove nothing of today's."
        raise Conflict("images_drifted", f"{message} Adapt the model again, and check that.")
    return row, today


def _tried(workspace: Workspace, model_id: str, draft: Draft, goal: Goal, *, is_new_goal: bool = False) -> Draft:
    """Check the draft against the goal, and return it. The try is recorded before anyone learns its outcome."""
    with workspace.transaction() as session:
        model = locked(session, model_id)
        draft = replace(draft, tries=model.tries).checked(goal)
        model.tries, model.goal = list(draft.tries), goal if is_new_goal else model.goal
    return draft


def _extension(session: Session, model: ModelRow, evidence: EvidenceRow) -> str | None:
    """Return the id of the evidence that has the same networks, and the images that have joined since."""
    present, prior = session.get_one(EvidenceRow, model.evidence_id), network_file(0, "prior.npz")
    if present.created_at > evidence.created_at and present.files.get(prior) == evidence.files[prior]:
        return present.id
    return session.scalar(select(VersionRow.later_evidence_id).filter_by(evidence_id=evidence.id).limit(1))


def _saved(
    workspace: Workspace, draft: Draft, model_id: str, evidence_id: str, origin: str, parent_id: str | None = None
) -> str:
    if known := saved_as(workspace, model_id, draft):
        return known
    with written(workspace, draft) as files:
        stored = holdings.store_named(workspace, model_id, files)  # until the version holds them
    version = row_of(draft, stored, evidence_id=evidence_id, origin=origin)
    with workspace.transaction() as session:
        lock(session)
        model, last = locked(session, model_id), newest(session, model_id)
        if last and last.fingerprint == version.fingerprint:
            version = last
        else:
            version.later_evidence_id = _extension(session, model, find(session, EvidenceRow, evidence_id, "version"))
            if parent := session.get(VersionRow, parent_id) if parent_id else last:
                version.parent_id, version.name = parent.id, parent.name
            add(session, model, version)
    with suppress(AcclimateError):  # at the latest, they go with the model
        holdings.release(workspace, model_id, stored.values())
    return version.id
