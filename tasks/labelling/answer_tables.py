"""A target's answers as a table, in and out."""

from sqlalchemy import select

from acclimate.core.contract.job import Answers, own_guesses
from acclimate.core.contract.result import JobWarning
from acclimate.core.data.names import NO_CLASS
from acclimate.core.data.tables.labels import is_predictions, read_answers
from acclimate.core.data.tables.writing import write_table
from acclimate.core.errors import AcclimateError
from acclimate.tasks.datasets import datasets, label_tables, snapshots
from acclimate.tasks.labelling import answers
from acclimate.tasks.labelling.answers import Person, Purpose
from acclimate.tasks.store.records import Draw, JobRow, SnapshotRow
from acclimate.tasks.store.workspace import Workspace

_DRAWS: dict[Purpose, Draw] = {"train": "table", "measure": "scoring"}


def as_csv(workspace: Workspace, target_id: str, purpose: Purpose | None = None) -> bytes:
    """A row for each answered image, with the latest vote for its label."""
    datasets.ready_snapshot_id(workspace, target_id, "target")
    with workspace.transaction() as session:
        images, given = answers.answered_images(session, target_id), answers.standing(session, target_id)
    rows = []
    for image in images:
        if (each := given.get(image.sha256)) and purpose in (None, each.purpose):
            vote = next(vote for vote in reversed(each.votes) if vote.label == each.label)
            label = NO_CLASS if each.label is None else each.label
            rows.append([image.path, label, each.purpose, vote.draw, vote.author, vote.created_at.isoformat()])
    with workspace.scratch_folder() as folder:
        write_table(folder / "table", ["path", "label", "purpose", "draw", "author", "time"], rows)
        return (folder / "table").read_bytes()


def add(workspace: Workspace, target_id: str, table_id: str, purpose: Purpose, person: Person) -> int:
    """Return the number of answers. They must name classes of the target's jobs, if it has any."""
    snapshot_id = datasets.ready_snapshot_id(workspace, target_id, "target")
    sources = select(JobRow.source_snapshot_id).filter_by(target_id=target_id)
    with workspace.transaction() as session:
        known = session.scalars(select(SnapshotRow.classes).where(SnapshotRow.id.in_(sources)))
        classes = sorted({name for each in known for name in each})
    labels, warning = read(workspace, table_id, snapshot_id, classes or None)
    if warning:
        raise AcclimateError(warning.code, warning.message)
    keep(workspace, target_id, labels, purpose, person)
    return len(labels)


def read(
    workspace: Workspace, table_id: str | None, snapshot_id: str, classes: list[str] | None
) -> tuple[Answers, JobWarning | None]:
    with label_tables.opened(workspace, table_id) as table:
        if table is None:
            return {}, None
        labels = read_answers(table, snapshots.load(workspace, snapshot_id), classes)
        return labels, own_guesses(table.name) if is_predictions(table) else None


def keep(workspace: Workspace, target_id: str, labels: Answers, purpose: Purpose, person: Person) -> None:
    images = snapshots.load(workspace, datasets.ready_snapshot_id(workspace, target_id, "target")).images
    by_hash = {image.sha256: labels[image.path] for image in images if image.path in labels}
    with workspace.transaction() as session:
        answers.record(session, target_id, by_hash, _DRAWS[purpose], person)
