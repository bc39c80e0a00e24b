"""Each family of jobs becomes one model, and their results become its versions. The reviews' answers stay answers."""

import hashlib
import json
import uuid
from collections import Counter
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_ID, _WORD = sa.String(32), sa.String(16)
_ADAPTATION = ("project_id", "source_id", "target_id", "source_snapshot_id", "target_snapshot_id", "config")
_ORIGINS = {"adapt": "improve", "settle": "settle", "rule": "rule"}
_DOWNLOADS = ("model.onnx", "predictions.csv", "report.json", "report.html")
_READ_LATER = ("report.json", "predictions.jsonl", "figures.json", "candidates.npz", "model.onnx")
_SUPERSEDED = {
    "code": "superseded",
    "message": "Learning and setting a goal no longer need a job. The model has this job's answers and goal, so "
    "download it or save a version.",
}


def upgrade() -> None:
    _add_tables()
    tables = sa.MetaData()
    tables.reflect(op.get_bind())
    _make_models(tables.tables)
    _link_tables(tables.tables)
    op.execute("UPDATE target_answers SET draw = 'picked' WHERE draw = 'differing'")  # they trained
    op.execute("UPDATE batches SET model_id = (SELECT model_id FROM jobs WHERE jobs.id = batches.job_id)")

    with op.batch_alter_table("target_answers") as answers:
        for column in ("batch_id", "review_id"):
            answers.drop_index(f"ix_target_answers_{column}")
            answers.drop_constraint(f"fk_target_answers_{column}")
            answers.drop_column(column)
        answers.drop_column("position")
        answers.create_index("ix_target_answers_table_id", ["table_id"])
        _refer(answers, "table_id", "answer_tables")
    with op.batch_alter_table("batches") as batches:
        for column in ("job_id", "other_id"):
            batches.drop_constraint(f"fk_batches_{column}")
        batches.alter_column("job_id", nullable=True)
        batches.alter_column("model_id", nullable=False)
        _refer(batches, "model_id", "models")
    op.drop_table("reviews")
    op.drop_table("predictions")
    with op.batch_alter_table("jobs") as jobs:
        jobs.drop_index("ix_jobs_parent_id")
        jobs.drop_constraint("fk_jobs_parent_id")
        for column in ("parent_id", "kind", "settle_answers", "verdict", "estimated_accuracy"):
            jobs.drop_column(column)
        jobs.alter_column("model_id", nullable=False)
        jobs.create_index("ix_jobs_model_id", ["model_id"])
        _refer(jobs, "model_id", "models")
        _refer(jobs, "version_id", "versions")


def _refer(batch: Any, column: str, table: str) -> None:
    batch.create_foreign_key(f"fk_{batch.impl.table_name}_{column}", table, [column], ["id"], ondelete="CASCADE")


def _add_tables() -> None:
    def required(name: str, kind: Any) -> sa.Column[Any]:
        return sa.Column(name, kind, nullable=False)

    def key(table: str, name: str, to: str, *, nullable: bool = False, ondelete: str | None = None) -> sa.Column[Any]:
        return sa.Column(name, _ID, sa.ForeignKey(to, name=f"fk_{table}_{name}", ondelete=ondelete), nullable=nullable)

    def entity(table: str, *columns: Any) -> None:
        identity = required("id", _ID), required("created_at", sa.DateTime())
        op.create_table(table, *identity, *columns, sa.PrimaryKeyConstraint("id", name=f"pk_{table}"))

    def owned(table: str, *columns: Any) -> None:
        owner = sa.Column("owner", sa.Text(), sa.ForeignKey("accounts.name", name=f"fk_{table}_owner"))
        entity(table, key(table, "project_id", "projects.id", nullable=True), owner, *columns)

    owned(
        "evidence",
        *(key("evidence", name, "datasets.id") for name in ("source_id", "target_id")),
        *(key("evidence", name, "snapshots.id") for name in ("source_snapshot_id", "target_snapshot_id")),
        *(required(name, sa.JSON()) for name in ("config", "files")),
        *(sa.Column(name, sa.JSON()) for name in ("earlier", "old_files")),
    )
    owned(
        "models",
        *(key("models", name, "datasets.id") for name in ("source_id", "target_id")),
        key("models", "evidence_id", "evidence.id", nullable=True),
        required("name", sa.Text()),
        *(required(name, sa.JSON()) for name in ("classes", "tries")),
        sa.Column("goal", sa.JSON()),
        required("last_number", sa.Integer()),
        *(sa.Column(name, _ID) for name in ("live_version", "checked_version")),
    )
    owned(
        "versions",
        key("versions", "model_id", "models.id", ondelete="CASCADE"),
        key("versions", "parent_id", "versions.id", nullable=True, ondelete="SET NULL"),
        key("versions", "evidence_id", "evidence.id"),
        required("number", sa.Integer()),
        required("files", sa.JSON()),
        sa.Column("name", sa.Text()),
        sa.Column("fingerprint", _ID),
        *(sa.Column(name, _WORD) for name in ("origin", "verdict")),
        *(sa.Column(name, sa.JSON()) for name in ("estimated_accuracy", "rule")),
        sa.Index("ix_versions_model_id", "model_id"),
    )
    entity(
        "answer_tables",
        key("answer_tables", "target_id", "datasets.id", ondelete="CASCADE"),
        *(required(name, sa.Text()) for name in ("name", "seat")),
        required("purpose", _WORD),
        sa.Column("author", sa.Text()),
        sa.Column("held", sa.JSON()),
    )
    op.create_table(
        "old_predictions",
        key("old_predictions", "evidence_id", "evidence.id", ondelete="CASCADE"),
        required("position", sa.Integer()),
        required("line", sa.Text()),
        sa.PrimaryKeyConstraint("evidence_id", "position", name="pk_old_predictions"),
    )
    added: tuple[tuple[str, sa.Column[Any]], ...] = (
        *(("jobs", sa.Column(name, _ID)) for name in ("model_id", "version_id")),
        ("jobs", sa.Column("earlier", sa.JSON())),
        ("jobs", sa.Column("use_answers", sa.Boolean(), nullable=False, server_default=sa.false())),
        ("jobs", sa.Column("rounds", sa.Integer(), nullable=False, server_default="0")),
        ("batches", sa.Column("model_id", _ID)),
        ("target_answers", sa.Column("predicted", sa.Text())),
        ("target_answers", sa.Column("table_id", _ID)),
        ("label_tables", sa.Column("used_with", _ID)),
        ("holdings", sa.Column("size", sa.BigInteger())),
    )
    for table, column in added:
        op.add_column(table, column)


def _make_models(tables: Any) -> None:
    connection, jobs, models = op.get_bind(), tables["jobs"], tables["models"]
    columns = (each for each in jobs.c if each.name not in ("target_labels", "eval_labels", "settle_answers"))
    rows = {row.id: row for row in connection.execute(sa.select(*columns).order_by(jobs.c.created_at))}
    families: dict[str, list[Any]] = {}
    for job in rows.values():
        root = job
        while root.parent_id:
            root = rows[root.parent_id]
        families.setdefault(root.id, []).append(job)
    names = {row.id: row.name for row in connection.execute(sa.select(tables["datasets"]))}
    taken = Counter[tuple[str, str]]()
    for root_id, family in families.items():
        root, model_id = rows[root_id], _derived("model", root_id)
        name = root.name or f"{names[root.source_id]} → {names[root.target_id]}"
        taken[root.project_id, name] += 1
        source = sa.select(tables["snapshots"].c.classes).filter_by(id=root.source_snapshot_id)
        classes = connection.execute(source).one().classes
        results = [job for job in family if job.status == "succeeded" and job.kind != "convert"]
        model = {key: getattr(root, key) for key in ("created_at", "project_id", "owner", "source_id", "target_id")}
        model |= {"id": model_id, "classes": [{"id": each, "name": each} for each in classes], "tries": []}
        model["name"] = name if (count := taken[root.project_id, name]) == 1 else f"{name} ({count})"
        connection.execute(models.insert().values(**model, last_number=len(results)))
        for number, job in enumerate(results, 1):
            _add_version(tables, job, model_id, number)
        if results:
            first = _derived("evidence", results[0].id)
            connection.execute(models.update().filter_by(id=model_id).values(evidence_id=first))
        for job in family:
            connection.execute(jobs.update().filter_by(id=job.id).values(model_id=model_id, **_changes(job, root)))


def _changes(job: Any, root: Any) -> dict[str, Any]:
    if job.kind == "convert":
        return {"version_id": job.parent_id}
    if job.status == "succeeded":
        return {"files": {}}
    if job.kind == "adapt":
        return {}
    ended = {"status": "failed", "error": _SUPERSEDED, "finished_at": job.finished_at or job.created_at}
    return ended | {"config": root.config, "checkpoints": {}, "use_answers": True}  # should it be run again


def _add_version(tables: Any, job: Any, model_id: str, number: int) -> None:
    """Its files stay where they are. Its evidence is made from them when it is first needed."""
    connection, evidence_id = op.get_bind(), _derived("evidence", job.id)
    old_files = {name: job.files[name] for name in _READ_LATER if name in job.files}
    evidence = {key: getattr(job, key) for key in (*_ADAPTATION, "created_at")}
    connection.execute(tables["evidence"].insert().values(id=evidence_id, files={}, old_files=old_files, **evidence))
    op.bulk_insert(tables["holdings"], [{"owner_id": evidence_id, "sha256": each} for each in {*old_files.values()}])
    kept = ("id", "created_at", "project_id", "owner", "parent_id", "name", "verdict", "estimated_accuracy")
    version = {key: getattr(job, key) for key in kept} | {
        "origin": _ORIGINS[job.kind] if job.parent_id else None,
        "files": {name: job.files[name] for name in _DOWNLOADS if name in job.files},
    }
    connection.execute(
        tables["versions"].insert().values(model_id=model_id, number=number, evidence_id=evidence_id, **version)
    )
    if "predictions.jsonl" not in old_files:
        stored = connection.execute(sa.select(tables["predictions"]).filter_by(job_id=job.id)).mappings()
        lines = [{"position": row["position"], "line": json.dumps(dict(row))} for row in stored]
        op.bulk_insert(tables["old_predictions"], [line | {"evidence_id": evidence_id} for line in lines])


def _link_tables(tables: Any) -> None:
    """The rows of one table were given by one person at one time."""
    connection, answers = op.get_bind(), tables["target_answers"]
    keys = [answers.c[name] for name in ("target_id", "author", "seat", "created_at", "draw")]
    for row in connection.execute(sa.select(*keys).where(answers.c.draw.in_(["table", "scoring"])).distinct()).all():
        table = dict(row._mapping, id=uuid.uuid4().hex, name="An earlier table")
        table["purpose"] = "train" if table.pop("draw") == "table" else "measure"
        connection.execute(tables["answer_tables"].insert().values(table))
        connection.execute(answers.update().filter_by(**row._mapping).values(table_id=table["id"]))


def _derived(kind: str, job_id: str) -> str:
    return hashlib.sha256(f"{kind} {job_id}".encode()).hexdigest()[:32]
