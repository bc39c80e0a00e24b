"""A new job with what is known of its target: tables, earlier answers, and the model in use."""

from collections.abc import Mapping, Sequence

from sqlalchemy.orm import Session

from acclimate.core.contract.classes import source_classes, with_source
from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import Labels, check_start, check_tables
from acclimate.core.contract.result import BASELINE_FILE, BASELINE_MODEL
from acclimate.core.data.tables.choice import UNCHOSEN, TableChoice, TableReading
from acclimate.core.errors import AcclimateError
from acclimate.core.files import file_sha256
from acclimate.core.inference.baseline import is_model, read_baseline
from acclimate.tasks.datasets import datasets, label_tables, snapshots
from acclimate.tasks.jobs import jobs
from acclimate.tasks.jobs.lifecycle import UNFINISHED
from acclimate.tasks.labelling import answer_tables
from acclimate.tasks.models import drafts, models, moving, versions
from acclimate.tasks.models.answers import Person
from acclimate.tasks.store import holdings, viewers
from acclimate.tasks.store.installation import lock
from acclimate.tasks.store.queries import find
from acclimate.tasks.store.records import DatasetRow, EvidenceRow, JobRow, ModelRow, Purpose, TableRow
from acclimate.tasks.store.workspace import Workspace


class Submitted(jobs.JobView):
    readings: dict[str, TableReading]
    """How each table was read, under `target_labels`, `eval_labels` or `baseline`."""


def submit(
    workspace: Workspace,
    source_id: str | None,
    target_id: str,
    config: JobConfig | None = None,
    *,
    classes: Sequence[str] = (),
    target_labels_id: str | None = None,
    eval_labels_id: str | None = None,
    baseline_id: str | None = None,
    target_labels_columns: TableChoice = UNCHOSEN,
    eval_labels_columns: TableChoice = UNCHOSEN,
    baseline_columns: TableChoice = UNCHOSEN,
    after_id: str | None = None,
    use_answers: bool = False,
    name: str | None = None,
    person: Person | None = None,
) -> Submitted:
    """Queue a job with its tables, whose rows become the target's answers unless they are a model's guesses.

    With `after_id`, it adapts that job's model again, with its answers and by default with its settings. A model with
    no source takes the names of its `classes` instead.
    """
    if bool(source_id) == bool(classes):
        raise AcclimateError("invalid_request", "Give either a source, or the names of the classes.")
    source_id = source_id or datasets.add_class_names(workspace, classes, target_id).id
    model, person = None, person or Person(viewers.current().account)
    if after_id:
        with workspace.transaction() as session:
            after = jobs.version(session, after_id)
            model, config = after.model, config or after.evidence.config
    job = jobs.checked(workspace, source_id, target_id, config, name)
    names = list(datasets.get(workspace, source_id).classes)
    known = with_source(model.classes, names) if model else source_classes(names)
    check_start(
        job.config, has_source=datasets.get(workspace, source_id).images > 0, has_baseline=bool(baseline_id or model)
    )
    wanted: Mapping[str, tuple[str | None, Purpose, TableChoice]] = {
        "eval_labels": (eval_labels_id, "measure", eval_labels_columns),
        "target_labels": (target_labels_id, "train", target_labels_columns),
    }
    tables = {
        name: answer_tables.read(workspace, key, purpose, target_id, known, choice)
        for name, (key, purpose, choice) in wanted.items()
        if key
    }
    scoring, training = (tables[name].labels.by_path if name in tables else {} for name in wanted)
    check_tables(training, scoring)
    readings = {name: table.labels.reading for name, table in tables.items()}
    if baseline_id and (reading := _add_baseline(workspace, job, baseline_id, names, baseline_columns)):
        readings["baseline"] = reading
    job.warnings = [table.labels.warning for table in tables.values() if table.labels.warning]
    job.use_answers = use_answers or bool(model)
    with workspace.transaction() as session:
        lock(session)
        if model:
            _follow(workspace, session, job, model := find(session, ModelRow, model.id, "model"))
        earlier = moving.labels_for(workspace, session, job, model) if job.use_answers else {}
        labels = {path: label for path, label in earlier.items() if path not in scoring} | dict(training)
        job.target_labels, job.eval_labels = _of_source(labels, names), _of_source(scoring, names)
        jobs.add(workspace, session, job)
        kept = [each for each in tables.values() if not each.labels.warning]
        answer_tables.keep(workspace, session, job.target_id, kept, person, None, model.target_id if model else None)
        for key in filter(None, (baseline_id, eval_labels_id, target_labels_id)):
            find(session, TableRow, key, "label table").used_with = target_id
    return Submitted(**dict(jobs.notify_workers(workspace, job.id)), readings=readings)


def adapt_again(workspace: Workspace, model_id: str, person: Person) -> jobs.JobView:
    """Queue a job on all of the model's images, with its settings. If one is under way, that is returned."""
    with workspace.transaction() as session:
        model = find(session, ModelRow, model_id, "model")
        evidence, last = session.get_one(EvidenceRow, drafts.evidence_id(model)), versions.newest(session, model_id)
    if (view := models.summary(workspace, model_id)).job_id and view.job_status in UNFINISHED:
        return jobs.get(workspace, view.job_id)
    after_id = last.id if last else versions.save(workspace, model_id)
    return submit(workspace, model.source_id, model.target_id, evidence.config, after_id=after_id, person=person)


def _of_source(labels: Labels, names: list[str]) -> Labels:
    """Drop the labels of classes that the source lacks, since a job knows only the source's classes."""
    known = {None, *names}
    return {path: label for path, label in labels.items() if label in known}


def _add_baseline(
    workspace: Workspace, job: JobRow, table_id: str, classes: list[str], choice: TableChoice
) -> TableReading | None:
    """Add the user's present model to the job's inputs. Return how its table was read, or None for an ONNX file."""
    with label_tables.opened(workspace, table_id) as file:
        if is_model(file):
            job.inputs |= {BASELINE_MODEL: file_sha256(file)}
            return None
        baseline, reading = read_baseline(file, snapshots.load(workspace, job.target_snapshot_id), classes, choice)
        file.write_text(baseline.model_dump_json(), "utf-8")
        job.inputs |= holdings.store_named(workspace, table_id, {BASELINE_FILE: file})
        return reading


def _follow(workspace: Workspace, session: Session, job: JobRow, model: ModelRow) -> None:
    """Assign the job to `model`. If answers teach the model, the job gets a copy of its target with their images."""
    job.model_id, is_same = model.id, model.target_id == job.target_id
    viewers.project_for(model, find(session, DatasetRow, job.target_id, "data set"))
    if is_same:
        job.earlier = session.get_one(EvidenceRow, model.evidence_id).earlier
    images = moving.lacking(workspace, session, job, model)
    if images or (not is_same and moving.taught(workspace, session, model)):
        moving.extend(workspace, session, job, model, images)
