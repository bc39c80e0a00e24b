import shutil
from collections import Counter
from datetime import timedelta

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from sqlalchemy.orm import Session

from acclimate.core.contract.result import RESULT_FILES
from acclimate.tasks.store import database
from acclimate.tasks.store.records import (
    SHARED,
    AccountRow,
    AnswerRow,
    AnswerTableRow,
    BackboneRow,
    BatchRow,
    DatasetRow,
    EpochRow,
    EvidenceRow,
    JobRow,
    MemberRow,
    ModelRow,
    OldPredictionRow,
    VersionRow,
)
from tests.releases.homes import HOMES

DAY = timedelta(days=1)


def as_release_0_1_0_left_it(folder, engine):
    """Copy a released home's records into `engine`, and return them by table."""
    shutil.unpack_archive(HOMES / "0.1.0.tar.xz", folder)
    released, tables = database.connect(database.sqlite_url(folder / "records.db")), sa.MetaData()
    with released.begin() as old, engine.begin() as new:
        config = Config(attributes={"connection": new})
        config.set_main_option("script_location", "acclimate.migrations:.")
        command.upgrade(config, "0001")
        tables.reflect(new, only=lambda name, _: name != "alembic_version")
        rows = {table.name: old.execute(table.select()).mappings().all() for table in tables.sorted_tables}
        for table in tables.sorted_tables:
            for row in rows[table.name]:
                new.execute(table.insert().values({key: value for key, value in row.items() if value is not None}))
        first = rows["jobs"][0]
        path, other = "new/a.png", "new/b.png"
        for at, name in enumerate((path, other), 1000):
            image = {"snapshot_id": first["target_snapshot_id"], "position": at, "path": name, "sha256": name[4] * 64}
            new.execute(tables.tables["images"].insert().values(image))
        copy = {key: value for key, value in first.items() if value is not None}
        child, later = copy | {"parent_id": first["id"], "settle_answers": {path: None}}, first["created_at"] + DAY
        for changes in (
            child | {"id": "settled", "created_at": later},
            child | {"id": "waiting", "parent_id": "settled", "status": "queued", "files": {}},
            copy | {"id": "twin", "created_at": later, "target_labels": {other: "red"}},
        ):
            new.execute(tables.tables["jobs"].insert().values(changes))
    released.dispose()
    return rows


def test_each_family_of_jobs_becomes_a_model_and_nothing_is_lost(tmp_path, database_url):
    engine = database.connect(database_url or database.sqlite_url(tmp_path / "new.db"))
    rows = as_release_0_1_0_left_it(tmp_path, engine)
    first = rows["jobs"][0]
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "acclimate.migrations:.")
        command.upgrade(config, "0007")
        (tables := sa.MetaData()).reflect(connection)
        person = {"seat": "s", "created_at": first["created_at"]}
        batch = {"id": "b", "job_id": "settled", "purpose": "both", "images": {}, "used_at": first["created_at"]}
        connection.execute(tables.tables["batches"].insert().values(**batch, **person))
        answer = {"target_id": first["target_id"], "sha256": "c" * 64, "draw": "differing", "released": False}
        connection.execute(tables.tables["target_answers"].insert().values(**answer, **person, batch_id="b"))
    database.migrate(engine)
    with Session(engine) as session:
        family, twin = session.scalars(sa.select(ModelRow).order_by(ModelRow.created_at))
        assert (family.name, twin.name) == ("source → target", "source → target (2)")
        versions = session.scalars(sa.select(VersionRow).filter_by(model_id=family.id).order_by("number")).all()
        assert [(each.id, each.number, each.parent_id) for each in versions] == [
            (first["id"], 1, None),
            ("settled", 2, first["id"]),
        ]
        assert versions[0].files == {name: first["files"][name] for name in RESULT_FILES}
        assert family.evidence_id == versions[0].evidence_id == session.get_one(EvidenceRow, family.evidence_id).id
        waiting = session.get_one(JobRow, "waiting")
        assert (waiting.model_id, waiting.status, waiting.error.code) == (family.id, "failed", "superseded")
        assert session.get_one(BatchRow, "b").model_id == family.id
        for table, name in ((EpochRow, "epochs"), (OldPredictionRow, "predictions")):
            assert session.scalar(sa.select(sa.func.count()).select_from(table)) == len(rows[name]) > 0

        hashes = {(row["job_id"], row["position"]): row["sha256"] for row in rows["predictions"]}
        reviews, draws = {row["id"]: row for row in rows["reviews"]}, {"check": "random", "settle": "picked"}
        expected = [
            (hashes[review["job_id"], answer["position"]], answer["label"], draws[review["kind"]])
            for answer in rows["answers"]
            for review in [reviews[answer["review_id"]]]
        ]
        expected += [("a" * 64, None, "picked"), ("b" * 64, "red", "table"), ("c" * 64, None, "picked")]
        given = session.scalars(sa.select(AnswerRow)).all()
        assert Counter((each.sha256, each.label, each.draw) for each in given) == Counter(expected)
        table = session.scalars(sa.select(AnswerTableRow)).one()
        assert [each.sha256 for each in given if each.table_id == table.id] == ["b" * 64]
        if not database_url:
            assert session.execute(sa.text("PRAGMA foreign_key_check")).all() == []
            assert session.scalar(sa.text("PRAGMA foreign_keys")) == 1
    engine.dispose()


@pytest.mark.parametrize("others", [[], ["bob"]])
def test_all_accounts_share_what_was_stored_and_only_a_lone_one_becomes_administrator(tmp_path, database_url, others):
    engine = database.connect(database_url or database.sqlite_url(tmp_path / "new.db"))
    as_release_0_1_0_left_it(tmp_path, engine)
    with engine.begin() as connection:
        for name in others:
            connection.execute(sa.text("INSERT INTO accounts VALUES (:name, '')"), {"name": name})
    database.migrate(engine)
    with Session(engine) as session:
        members = session.execute(sa.select(MemberRow.account, MemberRow.project_id))
        assert dict(members.all()) == dict.fromkeys(["ada", *others], SHARED)
        assert session.scalars(sa.select(AccountRow.name).filter_by(is_admin=True)).all() == ([] if others else ["ada"])
        for table in (DatasetRow, JobRow, BackboneRow, ModelRow, VersionRow):
            assert session.execute(sa.select(table.project_id, table.owner).distinct()).all() == [(SHARED, None)]
    engine.dispose()
