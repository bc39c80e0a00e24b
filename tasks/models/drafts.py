"""From the records to a model's draft, or to a version. Open them outside a transaction, since they read files.

Each is remembered under all that it depends on, so none can be stale, whichever process changed the records.
"""

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from acclimate.core.contract.answers import Answer
from acclimate.core.learning.draft import Draft, Labels, learn, with_answers
from acclimate.core.learning.evidence import Evidence
from acclimate.core.learning.versions import VERSION_FILE, load_version
from acclimate.core.releases.results import old_version
from acclimate.tasks.errors import Conflict
from acclimate.tasks.jobs import jobs
from acclimate.tasks.models import answers, upgrading
from acclimate.tasks.store.queries import find
from acclimate.tasks.store.records import EvidenceRow, ModelRow, VersionRow
from acclimate.tasks.store.workspace import Workspace

OPEN_EVIDENCES = 5  # one of 30,000 images maps about 100 MB
KEPT_DRAFTS = 8  # of each: the draft, and three forms of each of two versions that are compared


class CurrentModel(NamedTuple):
    """A model as it is now: its row, its draft and its answers."""

    model: ModelRow
    draft: Draft
    answers: Sequence[Answer]


class SavedVersion(NamedTuple):
    row: VersionRow
    saved: Draft
    """As its files have it."""
    today: Draft
    """The same head under its target's answers as they are now, with no goal."""
    answers: Sequence[Answer]
    latest: Draft
    """Like `today`, with the images that have joined since, and with the rule that it was saved with."""

    @property
    def answered_labels(self) -> Labels:
        """Return the version's labels and reliabilities, with today's answer for each image that has one."""
        return with_answers(replace(self.today, saved=self.saved.saved).labels, self.today.answered)


def evidence_id(model: ModelRow) -> str:
    if not model.evidence_id:
        raise Conflict("no_result", f"'{model.name}' has not been adapted yet. Wait until its job has succeeded.")
    return model.evidence_id


def of_model(workspace: Workspace, model_id: str) -> CurrentModel:
    with workspace.transaction() as session:
        model = find(session, ModelRow, model_id, "model")
        row = session.get_one(EvidenceRow, evidence_id(model))
        given = answers.given(workspace, session, model.target_id)
    opened = _open(workspace, upgrading.evidence_files(workspace, row, with_features=True))
    wishes = model.goal, tuple(model.tries), model.milliseconds
    key = tuple(model.classes), given.state, wishes
    draft = opened.kept(key, lambda: learn(opened.evidence, model.classes, given.answers, *wishes))
    return CurrentModel(model, draft, given.answers)


def finished(workspace: Workspace, model_id: str) -> CurrentModel:
    """Return what `of_model` does, but raise while the draft is only a first look, which can only be taught."""
    if (living := of_model(workspace, model_id)).draft.evidence.facts.is_first_look:
        raise Conflict(
            "no_result", f"'{living.model.name}' can only be taught so far. Wait until its job has succeeded."
        )
    return living


def evidence_of(workspace: Workspace, model_id: str) -> Evidence:
    """Open only the evidence of the model's draft. Evidence of an earlier release may lack its features."""
    with workspace.transaction() as session:
        row = session.get_one(EvidenceRow, evidence_id(find(session, ModelRow, model_id, "model")))
    return _open(workspace, upgrading.evidence_files(workspace, row, with_features=False)).evidence


def of_version(workspace: Workspace, version_id: str, *, to_check: bool = False) -> SavedVersion:
    """Open a version. With `to_check`, even an earlier release's result can be checked and saved again."""
    with workspace.transaction() as session:
        row = jobs.version(session, version_id)
        given, _ = answers.given(workspace, session, row.evidence.target_id), row.model
        later = session.get(EvidenceRow, row.later_evidence_id or "") if VERSION_FILE in row.files else None
    opened = _open(workspace, upgrading.evidence_files(workspace, row.evidence, with_features=to_check))

    def load() -> Draft:
        if VERSION_FILE not in row.files:
            return old_version(opened.evidence, [])
        return load_version(workspace.storage.fetch(row.files[VERSION_FILE], VERSION_FILE), opened.evidence)

    saved = opened.kept(row.id, load)
    today = opened.kept((row.id, given.state), lambda: saved.revisited(given.answers))
    larger = _open(workspace, later.files) if later else opened

    def extend() -> Draft:
        return replace(saved, evidence=larger.evidence, answers=today.answers)

    return SavedVersion(row, saved, today, given.answers, larger.kept((row.id, given.state, "latest"), extend))


class _Opened:
    """An open evidence with a cache of its latest drafts, so that they are freed together."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self._drafts, self._lock = evidence, dict[Hashable, Draft](), threading.Lock()

    def kept(self, key: Hashable, make: Callable[[], Draft]) -> Draft:
        with self._lock:  # the parts of a page ask at the same time
            self._drafts[key] = self._drafts.pop(key) if key in self._drafts else make()
            if len(self._drafts) > KEPT_DRAFTS:
                del self._drafts[next(iter(self._drafts))]
            return self._drafts[key]


def _open(workspace: Workspace, files: Mapping[str, str]) -> _Opened:
    """Open an evidence, or reuse it. Its mapped files are checked each time, as a truncated one kills the process."""
    mapped = (workspace.storage.fetch(files[name], name) for name in files if name.endswith((".npy", ".arrow")))
    return _opened(workspace, tuple(files.items()), tuple(file.stat().st_ino for file in mapped))


@lru_cache(maxsize=OPEN_EVIDENCES)
def _opened(workspace: Workspace, files: tuple[tuple[str, str], ...], _inodes: object) -> _Opened:
    return _Opened(Evidence(lambda name: workspace.storage.fetch(dict(files)[name], name)))
