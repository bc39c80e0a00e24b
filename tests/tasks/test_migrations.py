import shutil

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from sqlalchemy.orm import Session

from acclimate.tasks.labelling import answers
from acclimate.tasks.store import database
from acclimate.tasks.store.records import SHARED, AccountRow, BackboneRow, DatasetRow, JobRow, MemberRow, ReviewRow
from tests.releases.homes import HOMES


def as_release_0_1_0_left_it(folder, engine):
    """Copy a released home's records into `engine`, and return them by table."""
    shutil.unpack_archive(HOMES / "0.1.0.tar.xz", folder)
    released, tables = database.connect(database.sqlite_url(folder / "records.db")), sa.MetaData()
    with released.begin() as old, engine.begin() as new:
        config = Config(attributes={"connection": new})
        config.set_main_option("script_location", "migrations:.")
        command.upgrade(config, "0001")
        tables.reflect(new, only=lambda name, _: name != "alembic_version")
        rows = {table.name: old.execute(table.select()).mappings().all() for table in tables.sorted_tables}
        for table in tables.sorted_tables:
            for row in rows[table.name]:
                new.execute(table.insert().values({key: value for key, value in row.items() if value is not None}))
        first = rows["jobs"][0]
        path = next(image["path"] for image in rows["images"] if image["snapshot_id"] == first["target_snapshot_id"])
        copy = {key: value for key, value in first.items() if value is not None}
        new.execute(tables.tables["jobs"].insert().values(copy | {"id": "settled", "settle_answers": {path: None}}))
    released.dispose()
    return rows


def test_jobs_get_their_kind_and_the_reviews_answers_become_the_targets(tmp_path, database_url):
    engine = database.connect(database_url or database.sqlite_url(tmp_path / "new.db"))
    rows = as_release_0_1_0_left_it(tmp_path, engine)
    database.migrate(engine)
    with Session(engine) as session:
        kinds = {job["id"]: "convert" if job["precision"] else "adapt" for job in rows["jobs"]}
        assert dict(session.execute(sa.select(JobRow.id, JobRow.kind)).all()) == kinds | {"settled": "settle"}
        given = answers.standing(session, rows["jobs"][0]["target_id"])
        hashes = {(row["job_id"], row["position"]): row["sha256"] for row in rows["predictions"]}
        expected = {}
        for answer in rows["answers"]:
            review = session.get_one(ReviewRow, answer["review_id"])
            purpose = "measure" if review.kind == "check" else "train"
            expected.setdefault(hashes[review.job_id, answer["position"]], (answer["label"], purpose))
        assert {purpose for _, purpose in expected.values()} == {"measure", "train"}
        assert {key: (given[key].label, given[key].purpose) for key in expected} == expected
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
        for table in (DatasetRow, JobRow, BackboneRow):
            assert session.execute(sa.select(table.project_id, table.owner).distinct()).all() == [(SHARED, None)]
    engine.dispose()
