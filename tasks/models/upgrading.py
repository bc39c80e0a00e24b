"""What a migration cannot do for the results of earlier releases, since it needs their stored files."""

import threading
from contextlib import suppress
from pathlib import Path

from sqlalchemy import select

from acclimate.core.contract.goals import Goal, Rule
from acclimate.core.errors import AcclimateError
from acclimate.core.learning.evidence import network_file
from acclimate.core.releases.results import PREDICTIONS_FILE, upgrade
from acclimate.tasks.datasets import snapshots
from acclimate.tasks.errors import Damaged
from acclimate.tasks.store import holdings, viewers
from acclimate.tasks.store.queries import find, lock_row
from acclimate.tasks.store.records import EvidenceRow, JobRow, OldPredictionRow, VersionRow
from acclimate.tasks.store.workspace import Workspace

_RULE_FILE = "rule.json"
_upgrading = threading.Lock()
"""The parts of a page ask for a result at the same time."""


def evidence_files(workspace: Workspace, row: EvidenceRow, *, with_features: bool) -> dict[str, str]:
    """Return the evidence's hashes by name. An old result is upgraded now, with features only if they are wanted."""

    def is_ready(row: EvidenceRow) -> bool:
        return not row.old_files or network_file(0, "backbone.pb" if with_features else "prior.npz") in row.files

    if is_ready(row):
        return row.files
    with _upgrading, workspace.scratch_folder() as folder:
        with workspace.transaction() as session:
            row = find(session, EvidenceRow, row.id, "model")
        if is_ready(row):
            return row.files
        made = holdings.store_named(workspace, row.id, _upgraded(workspace, row, folder, with_features))
        with workspace.transaction() as session:
            lock_row(session, EvidenceRow, row.id)
            if not is_ready(row := find(session, EvidenceRow, row.id, "model")):  # another process may have been first
                row.files = made
    return row.files


def _upgraded(workspace: Workspace, row: EvidenceRow, folder: Path, with_features: bool) -> dict[str, Path]:
    stored, out = row.old_files or {}, folder / "out"
    if PREDICTIONS_FILE not in stored:
        lines = select(OldPredictionRow.line).filter_by(evidence_id=row.id).order_by(OldPredictionRow.position)
        with workspace.transaction() as session, (folder / PREDICTIONS_FILE).open("w", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in session.scalars(lines))

    def old(name: str) -> Path:
        return workspace.storage.fetch(stored[name], name) if name in stored else folder / name

    source, target = (snapshots.load(workspace, key) for key in (row.source_snapshot_id, row.target_snapshot_id))
    out.mkdir()
    try:
        upgrade(old, source, target, out, with_features=with_features)
    except AcclimateError as error:
        if error.code != "images_needed":
            raise
        for image in (*source.images, *target.images):  # an object store has them
            workspace.storage.fetch(image.sha256, f"The image '{image.path}'")
        upgrade(old, source, target, out, with_features=with_features)
    return {file.name: file for file in out.iterdir()}


@viewers.unrestricted()
def read_rules(workspace: Workspace) -> None:
    """Copy each old job's `rule.json` to its version. A model with no goal gets its newest rule's error as one."""
    with workspace.transaction() as session:
        inputs = session.execute(select(JobRow.id, JobRow.inputs).order_by(JobRow.created_at.desc())).all()
    for job_id, sha256 in ((job_id, files[_RULE_FILE]) for job_id, files in inputs if _RULE_FILE in files):
        with suppress(Damaged):  # the next start tries again
            rule = Rule.model_validate_json(workspace.storage.fetch(sha256).read_bytes())
            with workspace.transaction() as session:
                job = session.get_one(JobRow, job_id)
                job.inputs = {name: each for name, each in job.inputs.items() if name != _RULE_FILE}
                job.model.goal = job.model.goal or Goal(error=rule.error, class_id=rule.class_name)
                if version := session.get(VersionRow, job_id):
                    version.rule = rule
