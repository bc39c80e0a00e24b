"""Looking at models, and changing their names, classes and goals."""

from collections.abc import Callable
from datetime import datetime
from functools import lru_cache, partial

from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from acclimate.core.contract import classes
from acclimate.core.contract.classes import Class, Classes, names_of, numbers_of
from acclimate.core.contract.goals import Accuracy, Rule, goal_of
from acclimate.core.contract.result import AgainstBaseline, JobWarning, Measurement, Verdict
from acclimate.core.errors import AcclimateError
from acclimate.core.learning import assessing, teaching
from acclimate.core.learning.ladder import wished_time
from acclimate.tasks.datasets.datasets import checked_name
from acclimate.tasks.errors import Conflict
from acclimate.tasks.models import answers, drafts, versions
from acclimate.tasks.models.versions import Wanted
from acclimate.tasks.store.columns import now
from acclimate.tasks.store.installation import lock
from acclimate.tasks.store.queries import PAGE_SIZE, Page, View, find, page_of
from acclimate.tasks.store.records import JobRow, JobStatus, ModelRow, VersionRow
from acclimate.tasks.store.records.jobs import ADAPTS
from acclimate.tasks.store.workspace import Workspace


class GoalView(BaseModel):
    error: float
    recall: float | None
    """With a class, it is 1 less the error."""
    class_name: str | None


class VersionView(View):
    """A version, with its figures as they were when it was saved. Every route of a job also takes its id."""

    id: str
    number: int
    parent_id: str | None
    name: str | None
    owner: str | None
    created_at: datetime
    verdict: Verdict | None
    estimated_accuracy: Accuracy | None
    rule: Rule | None


class ModelView(BaseModel):
    id: str
    name: str
    project_id: str
    owner: str | None
    created_at: datetime
    source_id: str
    source_name: str
    target_id: str
    target_name: str
    classes: list[str]
    goal: GoalView | None
    milliseconds: float | None
    """The time that an image may take, if its user has set one."""
    versions: list[VersionView]
    """The oldest first."""
    live_version: str | None
    earlier_live_version: str | None
    checked_version: str | None
    """These are the ids of the live version, of the one to go back to, and of the one that the latest check froze."""
    job_id: str | None
    job_status: JobStatus | None
    """Of the newest job that adapts it."""
    is_adapted: bool
    """Whether it has a draft."""


class Progress(BaseModel):
    taught: int
    recent: int
    right: int
    """Of the `recent` picked images, those that the model had right before it saw their answers."""
    has_stopped_helping: bool


class NextStep(BaseModel):
    step: teaching.Step
    advice: str


class ModelDetail(ModelView):
    """A model with further fields that describe its draft. They have their defaults until there is a draft."""

    next_step: NextStep
    verdict: Verdict | None = None
    verdict_reason: str | None = None
    estimated_accuracy: Accuracy | None = None
    baseline: AgainstBaseline | None = None
    measurement: Measurement | None = None
    is_first_look: bool = False
    """Whether the draft is only a first look at some of the images, while the job goes on."""
    has_drifted: bool = False
    """Whether later images have drifted since it was adapted."""
    is_calibrated: bool = False
    """Whether the reliabilities are chances. Otherwise they only rank the images."""
    warnings: list[JobWarning] = []
    rule: Rule | None = None
    check: Rule | None = None
    """What today's answers prove of `checked_version`. It differs from `rule` once the model has been taught more."""
    progress: Progress | None = None
    doubtful_answers: list[int] = []
    """The positions of the images whose answers the other answers contradict."""
    unnamed_class: list[int] = []
    """The positions of images that were answered "none of these" and look alike."""


def browse(workspace: Workspace, *, offset: int = 0, limit: int | None = PAGE_SIZE) -> Page[ModelView]:
    """List the models, newest first. It reads only SQL records, and opens no files."""
    query = select(ModelRow).order_by(ModelRow.created_at.desc())
    with workspace.transaction() as session:
        return page_of(session, query, partial(_view, session), offset, limit)


def summary(workspace: Workspace, model_id: str) -> ModelView:
    with workspace.transaction() as session:
        return _view(session, find(session, ModelRow, model_id, "model"))


def get(workspace: Workspace, model_id: str) -> ModelDetail:
    view = summary(workspace, model_id)
    if not view.is_adapted:
        has_stopped = view.job_status in ("failed", "cancelled")
        advice = "Run the job again, since it did not finish." if has_stopped else "Wait until the model is adapted."
        return ModelDetail(**dict(view), next_step=NextStep(step="adapt", advice=advice))
    model, draft, given = drafts.of_model(workspace, model_id)
    report, checked = assessing.report(draft), versions.under_check(workspace, model)
    step, advice = teaching.next_step(draft, given)
    reported = ("verdict", "verdict_reason", "estimated_accuracy", "baseline", "warnings", "rule")
    return ModelDetail(
        **dict(view),
        **{key: getattr(report, key) for key in reported},
        next_step=NextStep(step=step, advice=advice),
        measurement=assessing.measurement(draft),
        is_first_look=draft.evidence.facts.is_first_look,
        has_drifted=draft.evidence.has_drifted,
        is_calibrated=draft.is_calibrated,
        check=checked and checked.rule,
        progress=Progress(**teaching.progress(draft, given)._asdict()),
        doubtful_answers=teaching.doubtful_answers(draft),
        unnamed_class=teaching.unnamed_class(draft),
    )


def remembered(workspace: Workspace, view: ModelView) -> ModelDetail:
    """Return what `get` does, from a cache. A list needs this, to open a model's files only after a change."""
    with workspace.transaction() as session:
        model = find(session, ModelRow, view.id, "model")
        state = answers.state_of(session, model.target_id), model.evidence_id, *model.classes, *model.tries
    return _detail(workspace, view.id, (view.model_dump_json(), state))


@lru_cache(maxsize=256)
def _detail(workspace: Workspace, model_id: str, _state: object) -> ModelDetail:
    return get(workspace, model_id)


def rename(workspace: Workspace, model_id: str, name: str) -> None:
    with workspace.transaction() as session:
        lock(session)
        model, name = versions.locked(session, model_id), checked_name(name)
        if name != model.name and session.scalar(select(ModelRow).filter_by(name=name, project_id=model.project_id)):
            raise Conflict("name_taken", f"There is already a model named '{name}'.")
        model.name = name


def set_goal(workspace: Workspace, model_id: str, wanted: Wanted | None) -> None:
    """Set the goal, or remove it with None. It spends no try, so the model accepts nothing more until a check."""
    with workspace.transaction() as session:
        model = versions.locked(session, model_id)
        model.goal = wanted and goal_of(model.classes, *wanted)


def set_time(workspace: Workspace, model_id: str, milliseconds: float) -> None:
    """Set the time that an image may take, or no limit with 0. The draft then uses the best network within it."""
    with workspace.transaction() as session:
        versions.locked(session, model_id).milliseconds = wished_time(milliseconds)


def add_class(workspace: Workspace, model_id: str, name: str) -> None:
    _change_classes(workspace, model_id, partial(classes.add_class, name=name, now=now()))


def ensure_classes(workspace: Workspace, model_id: str, names: list[str]) -> None:
    """Add those of the classes that the model lacks. If one is refused, none is added."""
    _change_classes(workspace, model_id, partial(classes.with_classes, names=names, now=now()))


def rename_class(workspace: Workspace, model_id: str, name: str, new_name: str) -> None:
    _change_classes(workspace, model_id, partial(classes.rename_class, name=name, new_name=new_name))


def merge_classes(workspace: Workspace, model_id: str, name: str, into: str) -> None:
    _change_classes(workspace, model_id, partial(classes.merge_classes, name=name, into=into))


def with_way_to_add(error: AcclimateError) -> AcclimateError:
    """Add advice on how to add a class to an error about an unknown label, which may be a new class or a typo."""
    if error.code != "unknown_class":
        return error
    way = "If it is a new class, add it to the model first: on its Teach step, or with POST /models/{id}/classes."
    return AcclimateError(error.code, f"{error.message} {way}")


def _change_classes(workspace: Workspace, model_id: str, changed: Callable[[Classes], list[Class]]) -> None:
    with workspace.transaction() as session:
        model = versions.locked(session, model_id)
        model.classes = changed(model.classes)


def _view(session: Session, model: ModelRow) -> ModelView:
    saved = session.scalars(select(VersionRow).filter_by(model_id=model.id).order_by(VersionRow.number))
    runs = select(JobRow.id, JobRow.status).filter_by(model_id=model.id).where(ADAPTS)
    job_id, status = session.execute(runs.order_by(JobRow.created_at.desc())).first() or (None, None)
    goal = None
    if model.goal:
        number, error = numbers_of(model.classes).get(model.goal.class_id or ""), model.goal.error
        name = None if number is None else model.classes[number].name
        goal = GoalView(error=error, recall=round(1 - error, 12) if name else None, class_name=name)
    stored = ("id", "name", "project_id", "owner", "created_at", "source_id", "target_id")
    return ModelView(
        **{key: getattr(model, key) for key in (*stored, "milliseconds", "live_version", "checked_version")},
        earlier_live_version=model.earlier_live[-1] if model.earlier_live else None,
        source_name=model.source.name,
        target_name=model.target.name,
        classes=names_of(model.classes),
        goal=goal,
        versions=list(map(VersionView.model_validate, saved)),
        job_id=job_id,
        job_status=status,
        is_adapted=bool(model.evidence_id),
    )
