"""A target's answers as tables, in and out. A table that contradicts the answers that stand is held for a decision."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from acclimate.core.contract.answers import Answer, Draw, contradicted, standing
from acclimate.core.contract.classes import Classes, names_of, numbers_of
from acclimate.core.contract.job import Labels, own_guesses
from acclimate.core.contract.result import JobWarning
from acclimate.core.data.names import NO_CLASS
from acclimate.core.data.tables.labels import is_predictions, read_answers
from acclimate.core.data.tables.writing import write_table
from acclimate.core.errors import AcclimateError
from acclimate.tasks.datasets import datasets, label_tables, snapshots
from acclimate.tasks.errors import Conflict, NotFound
from acclimate.tasks.labelling import answering
from acclimate.tasks.models import answers, models, versions
from acclimate.tasks.models.answers import Person
from acclimate.tasks.store import viewers
from acclimate.tasks.store.columns import now
from acclimate.tasks.store.queries import View, find, lock_row
from acclimate.tasks.store.records import AnswerRow, AnswerTableRow, DatasetRow, ModelRow, Purpose, TableRow
from acclimate.tasks.store.workspace import Workspace

Keep = Literal["table", "answers"]
"""Whose label is taken where a held table and the answers differ. The table's other rows count either way."""
DRAWS: dict[Purpose, Draw] = {"train": "table", "measure": "scoring"}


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


class Table(NamedTuple):
    """An uploaded table, with a class's id for each label."""

    id: str
    name: str
    purpose: Purpose
    by_path: Labels
    by_hash: Mapping[str, str | None]
    warning: JobWarning | None
    """Such a table is a model's guesses, so its rows are no answers."""


def as_csv(workspace: Workspace, target_id: str, purpose: Purpose | None = None) -> bytes:
    """A row for each answered image, with the latest vote for its label."""
    snapshot_id = datasets.ready_snapshot_id(workspace, target_id, "target")
    given, rows = answering.of_target(workspace, target_id), []
    with workspace.transaction() as session:
        images = snapshots.rows_with(session, snapshot_id, select(AnswerRow.sha256).filter_by(target_id=target_id))
    for image in images:
        if (each := given.get(image.sha256)) and purpose in (None, each.purpose):
            vote = next(vote for vote in reversed(each.votes) if vote.label == each.label)
            label = NO_CLASS if each.label is None else each.label
            rows.append([image.path, label, each.purpose, vote.draw, vote.author, vote.created_at.isoformat()])
    with workspace.scratch_folder() as folder:
        write_table(folder / "table", ["path", "label", "purpose", "draw", "author", "time"], rows)
        return (folder / "table").read_bytes()


def add(workspace: Workspace, target_id: str, table_id: str, purpose: Purpose, person: Person) -> AnswerTableView:
    """Its labels must be classes of the target's models, if it has any."""
    with workspace.transaction() as session:
        classes = answers.classes_of_target(session, target_id, [])
    table = _checked(read(workspace, table_id, purpose, target_id, classes))
    with workspace.transaction() as session:
        return _view(workspace, session, *keep(workspace, session, target_id, [table], person))


def add_to_model(
    workspace: Workspace, model_id: str, table_id: str, purpose: Purpose, person: Person, new_classes: list[str]
) -> AnswerTableView:
    """The model gets `new_classes` only if the table is taken."""
    with workspace.transaction() as session:
        model = find(session, ModelRow, model_id, "model")
    classes = models.with_classes(model.classes, new_classes)
    table = _checked(read(workspace, table_id, purpose, model.target_id, classes))
    with workspace.transaction() as session:
        lock_row(session, DatasetRow, model.target_id)
        if (locked := versions.locked(session, model_id)).classes != model.classes:
            raise Conflict("classes_changed", "Someone has just changed the model's classes. Send the table again.")
        locked.classes = classes
        return _view(workspace, session, *keep(workspace, session, model.target_id, [table], person))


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
        row = _own(session, model_id, key)
        if (labels := row.held) is None:
            raise Conflict("not_held", f"'{row.name}' already counts. You can take it back.")
        left_out = set(_contradicted(workspace, session, row.target_id, labels) if kept == "answers" else ())
        row.held = None
        _record(session, row, {sha256: labels[sha256] for sha256 in labels if sha256 not in left_out}, now())
        return _view(workspace, session, row)


def read(workspace: Workspace, table_id: str, purpose: Purpose, target_id: str, classes: Classes) -> Table:
    images = snapshots.load(workspace, datasets.ready_snapshot_id(workspace, target_id, "target"))
    ids = {each.name: each.id for each in reversed(classes)}
    with label_tables.opened(workspace, table_id) as file:
        assert file
        try:
            names = read_answers(file, images, list(dict.fromkeys(names_of(classes))) or None)
        except AcclimateError as error:
            raise models.with_way_to_add(error) from None
        warning = own_guesses(file.name) if is_predictions(file) else None
    labels = {path: name and ids.get(name, name) for path, name in names.items()}
    by_hash = {image.sha256: labels[image.path] for image in images.images if image.path in labels}
    return Table(table_id, file.name, purpose, labels, by_hash, warning)


def keep(
    workspace: Workspace, session: Session, target_id: str, tables: Sequence[Table], person: Person
) -> list[AnswerTableRow]:
    """Record or hold each table, at a later time than the one before it. One that is there already is returned."""
    lock_row(session, DatasetRow, target_id)
    clashes = [_contradicted(workspace, session, target_id, table.by_hash) for table in tables]
    rows, start = [], now()
    for at, (table, clash) in enumerate(zip(tables, clashes, strict=True)):
        find(session, TableRow, table.id, "label table").used_with = target_id
        alike = select(AnswerTableRow).filter_by(target_id=target_id, purpose=table.purpose, **person.own)
        twins = (each for each in session.scalars(alike).all() if _labels(session, each) == table.by_hash)
        if not (row := next((each for each in twins if bool(each.held) == bool(clash)), None)):
            row = AnswerTableRow(target_id=target_id, name=table.name, purpose=table.purpose, **vars(person))
            row.held, row.created_at = dict(table.by_hash) if clash else None, start + timedelta(microseconds=at)
            session.add(row)
            _record(session, row, {} if clash else table.by_hash, row.created_at)
        rows.append(row)
    return rows


def _checked(table: Table) -> Table:
    if table.warning:
        raise AcclimateError(table.warning.code, table.warning.message)
    return table


def _record(session: Session, row: AnswerTableRow, labels: Mapping[str, str | None], time: datetime) -> None:
    session.flush()
    draw, person = DRAWS[row.purpose], Person(row.author, row.seat).key
    answers.record(session, row.target_id, [Answer(*each, draw, time, person) for each in labels.items()], row.id)


def _labels(session: Session, row: AnswerTableRow) -> Mapping[str, str | None]:
    return row.held or dict(session.execute(select(AnswerRow.sha256, AnswerRow.label).filter_by(table_id=row.id)).all())


def _contradicted(workspace: Workspace, session: Session, target_id: str, labels: Labels) -> list[str]:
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


def _view(workspace: Workspace, session: Session, row: AnswerTableRow) -> AnswerTableView:
    return AnswerTableView(
        **{key: getattr(row, key) for key in ("id", "name", "purpose", "author", "created_at")},
        answers=session.scalars(select(func.count()).where(AnswerRow.table_id == row.id)).one(),
        is_held=row.held is not None,
        contradictions=len(_contradicted(workspace, session, row.target_id, row.held)) if row.held else 0,
    )
