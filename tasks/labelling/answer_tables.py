"""A target's answers as tables, in and out. A table that contradicts the answers that stand is held for a decision."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from acclimate.core.contract.answers import contradicted, standing
from acclimate.core.contract.classes import Classes, names_of, numbers_of, with_classes, with_source
from acclimate.core.contract.tables import ByHash, LabelTable, job_answers, read_labels
from acclimate.core.data.imageset import ImageSet
from acclimate.core.data.names import NO_CLASS
from acclimate.core.data.tables.choice import UNCHOSEN, TableChoice, TableReading
from acclimate.core.data.tables.writing import write_table
from acclimate.core.errors import AcclimateError
from acclimate.core.inference.baseline import read_baseline
from acclimate.core.learning.draft import Draft
from acclimate.core.learning.tables import measuring_answers, teaching_answers
from acclimate.tasks.datasets import datasets, label_tables, snapshots
from acclimate.tasks.errors import Conflict, NotFound
from acclimate.tasks.labelling import answering
from acclimate.tasks.models import answers, drafts, models, versions
from acclimate.tasks.models.answers import Person
from acclimate.tasks.store import viewers
from acclimate.tasks.store.columns import now
from acclimate.tasks.store.queries import View, find, lock_row
from acclimate.tasks.store.records import AnswerRow, AnswerTableRow, DatasetRow, ModelRow, Purpose, TableRow
from acclimate.tasks.store.workspace import Workspace

Keep = Literal["table", "answers"]
"""Whose label is taken where a held table and the answers differ. The table's other rows count either way."""


class AnswerTableView(View):
    id: str
    name: str
    purpose: Purpose
    author: str | None
    created_at: datetime
    answers: int
    """Its rows that count. A held table has none."""
    is_held: bool
    contradictions: int
    """The rows of a held table that differ from the answers that stand."""
    reading: TableReading | None = None
    """How it was read. Only the request that adds it gets this."""


class Table(NamedTuple):
    """An uploaded table, with its purpose and the labels that were read from it."""

    id: str
    purpose: Purpose
    labels: LabelTable


def as_csv(workspace: Workspace, target_id: str, purpose: Purpose | None = None) -> bytes:
    """Return a CSV file with a row for each answered image, which describes the latest vote for its label."""
    snapshot_id = datasets.ready_snapshot_id(workspace, target_id, "target")
    given, rows = answering.of_target(workspace, target_id), []
    with workspace.transaction() as session:
        images = snapshots.rows_with(session, [snapshot_id], given)
    for image in images:
        if (each := given.get(image.sha256)) and purpose in (None, each.purpose):
            vote = next(vote for vote in reversed(each.votes) if vote.label == each.label)
            label = NO_CLASS if each.label is None else each.label
            rows.append([image.path, label, each.purpose, vote.draw, vote.author, vote.created_at.isoformat()])
    with workspace.scratch_folder() as folder:
        write_table(folder / "table", ["path", "label", "purpose", "draw", "author", "time"], rows)
        return (folder / "table").read_bytes()


def preview(
    workspace: Workspace,
    table_id: str,
    target_id: str,
    purpose: Purpose | Literal["baseline"],
    choice: TableChoice = UNCHOSEN,
    *,
    source_id: str | None = None,
    model_id: str | None = None,
    new_classes: Sequence[str] = (),
) -> TableReading:
    """Say how a table would be read, or refuse it as using it would. It changes nothing.

    Its classes are the model's, or the source's, or else those of the target's models.
    """
    with workspace.transaction() as session:
        classes = answers.classes_of_target(session, target_id, [])
        model = find(session, ModelRow, model_id, "model") if model_id else None
    names = list(datasets.get(workspace, source_id).classes) if source_id else []
    classes = with_classes(with_source(model.classes if model else [], names) or classes, new_classes, now())
    if purpose != "baseline":
        return read(workspace, table_id, purpose, target_id, classes, choice).labels.reading
    with label_tables.opened(workspace, table_id) as file:
        return read_baseline(file, _images(workspace, target_id), names or names_of(classes), choice)[1]


def add(
    workspace: Workspace,
    target_id: str,
    table_id: str,
    purpose: Purpose,
    person: Person,
    choice: TableChoice = UNCHOSEN,
) -> AnswerTableView:
    """Add a table's rows to the target's answers. Its labels must be classes of the target's models, if it has any.

    The draft of the newest adapted model decides how the rows count as drawn.
    """
    adapted = select(ModelRow).filter_by(target_id=target_id).where(ModelRow.evidence_id.is_not(None))
    with workspace.transaction() as session:
        classes = answers.classes_of_target(session, target_id, [])
        model = session.scalar(adapted.order_by(ModelRow.created_at.desc()).limit(1))
    table, draft = _checked(read(workspace, table_id, purpose, target_id, classes, choice)), _draft(workspace, model)
    with workspace.transaction() as session:
        [row] = keep(workspace, session, target_id, [table], person, draft)
        return _view(workspace, session, row, table.labels.reading)


def add_to_model(
    workspace: Workspace,
    model_id: str,
    table_id: str,
    purpose: Purpose,
    person: Person,
    new_classes: list[str],
    choice: TableChoice = UNCHOSEN,
) -> AnswerTableView:
    """Add a table's rows to the model's answers. `new_classes` are added only if the table is not refused."""
    with workspace.transaction() as session:
        model = find(session, ModelRow, model_id, "model")
    classes, draft = with_classes(model.classes, new_classes, now()), _draft(workspace, model)
    table = _checked(read(workspace, table_id, purpose, model.target_id, classes, choice))
    with workspace.transaction() as session:
        lock_row(session, DatasetRow, model.target_id)
        if ((locked := versions.locked(session, model_id)).classes, locked.target_id) != (
            model.classes,
            model.target_id,
        ):
            raise Conflict("classes_changed", "The model's classes or images have just changed. Send the table again.")
        locked.classes = classes
        [row] = keep(workspace, session, model.target_id, [table], person, draft)
        return _view(workspace, session, row, table.labels.reading)


def browse(workspace: Workspace, model_id: str) -> list[AnswerTableView]:
    """List the tables of the model's target, newest first."""
    with workspace.transaction() as session:
        query = select(AnswerTableRow).filter_by(target_id=find(session, ModelRow, model_id, "model").target_id)
        rows = session.scalars(query.order_by(AnswerTableRow.created_at.desc())).all()
        return [_view(workspace, session, row) for row in rows]


def take_back(workspace: Workspace, model_id: str, key: str) -> None:
    """Remove one table and its answers. All others stay."""
    with workspace.transaction() as session:
        session.delete(_own(session, model_id, key))


def decide(workspace: Workspace, model_id: str, key: str, kept: Keep) -> AnswerTableView:
    with workspace.transaction() as session:
        model = find(session, ModelRow, model_id, "model")
    draft = _draft(workspace, model)
    with workspace.transaction() as session:
        row = _own(session, model_id, key)
        if (labels := row.held) is None:
            raise Conflict("not_held", f"'{row.name}' already counts. You can take it back.")
        left_out = set(_contradicted(workspace, session, row.target_id, labels) if kept == "answers" else ())
        row.held = None
        _record(session, row, {sha256: labels[sha256] for sha256 in labels if sha256 not in left_out}, draft, now())
        return _view(workspace, session, row)


def read(
    workspace: Workspace, table_id: str, purpose: Purpose, target_id: str, classes: Classes, choice: TableChoice
) -> Table:
    with label_tables.opened(workspace, table_id) as file:
        try:
            labels = read_labels(file, _images(workspace, target_id), classes, choice, scores=purpose == "measure")
        except AcclimateError as error:
            raise models.with_way_to_add(error) from None
    return Table(table_id, purpose, labels)


def keep(
    workspace: Workspace,
    session: Session,
    target_id: str,
    tables: Sequence[Table],
    person: Person,
    draft: Draft | None = None,
    earlier_id: str | None = None,
) -> list[AnswerTableRow]:
    """Record each table, or hold one that contradicts the answers, and return their rows. A duplicate is not added.

    Each table gets a later time than the one before it. A job's tables have no `draft`. The answers of the target
    `earlier_id` are about to be copied over, so they count too.
    """
    lock_row(session, DatasetRow, target_id)
    targets = {target_id, earlier_id or target_id}
    clashes = [any(_contradicted(workspace, session, key, each.labels.by_hash) for key in targets) for each in tables]
    rows, start = [], now()
    for at, ((key, purpose, (_, labels, reading, _)), clash) in enumerate(zip(tables, clashes, strict=True)):
        find(session, TableRow, key, "label table").used_with = target_id
        alike = select(AnswerTableRow).filter_by(target_id=target_id, purpose=purpose, **person.own)
        twins = (each for each in session.scalars(alike).all() if _labels(session, each) == labels)
        if not (row := next((each for each in twins if bool(each.held) == clash), None)):
            row = AnswerTableRow(target_id=target_id, name=reading.table, purpose=purpose, **vars(person))
            row.held, row.created_at = dict(labels) if clash else None, start + timedelta(microseconds=2 * at)
            session.add(row)
            _record(session, row, {} if clash else labels, draft, row.created_at)
        rows.append(row)
    return rows


def _images(workspace: Workspace, target_id: str) -> ImageSet:
    return snapshots.load(workspace, datasets.ready_snapshot_id(workspace, target_id, "target"))


def _draft(workspace: Workspace, model: ModelRow | None) -> Draft | None:
    return drafts.of_model(workspace, model.id).draft if model and model.evidence_id else None


def _checked(table: Table) -> Table:
    """Return the table, or raise if it holds a model's own predictions, which do not count as answers."""
    if warning := table.labels.warning:
        raise AcclimateError(warning.code, warning.message)
    return table


def _record(session: Session, row: AnswerTableRow, labels: ByHash, draft: Draft | None, time: datetime) -> None:
    session.flush()
    if row.purpose == "train":
        rows = teaching_answers(draft, labels, time) if draft else job_answers(labels, {}, time)
    else:
        rows = measuring_answers(draft, labels, time) if draft else job_answers({}, labels, time)
    person = Person(row.author, row.seat).key
    answers.record(session, row.target_id, [replace(each, person=person) for each in rows], row.id)


def _labels(session: Session, row: AnswerTableRow) -> ByHash:
    return row.held or dict(session.execute(select(AnswerRow.sha256, AnswerRow.label).filter_by(table_id=row.id)).all())


def _contradicted(workspace: Workspace, session: Session, target_id: str, labels: ByHash) -> list[str]:
    given = answers.given(workspace, session, target_id).answers
    classes = answers.classes_of_target(session, target_id, given)
    ids = {key: classes[number].id for key, number in numbers_of(classes).items()}
    resolved = {sha256: label and ids.get(label, label) for sha256, label in labels.items()}
    return contradicted(resolved, standing(given, classes))


def _own(session: Session, model_id: str, key: str) -> AnswerTableRow:
    target_id = find(session, ModelRow, model_id, "model").target_id
    lock_row(session, DatasetRow, target_id)
    if not (row := session.get(AnswerTableRow, key)) or row.target_id != target_id:
        raise NotFound("table of answers")
    viewers.require_own(row.author)
    return row


def _view(
    workspace: Workspace, session: Session, row: AnswerTableRow, reading: TableReading | None = None
) -> AnswerTableView:
    return AnswerTableView(
        **{key: getattr(row, key) for key in ("id", "name", "purpose", "author", "created_at")},
        answers=session.scalars(select(func.count()).where(AnswerRow.table_id == row.id)).one(),
        is_held=row.held is not None,
        contradictions=len(_contradicted(workspace, session, row.target_id, row.held)) if row.held else 0,
        reading=reading,
    )
