import subprocess
from datetime import timedelta

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import select, update
from typer.testing import CliRunner

from acclimate.app.commands.user import commands
from acclimate.app.server import build
from acclimate.core.errors import AcclimateError
from acclimate.tasks.accounts import accounts, credentials, projects
from acclimate.tasks.datasets import ingest
from acclimate.tasks.store.columns import now
from acclimate.tasks.store.records import SHARED, AccountRow, CredentialRow
from acclimate.tasks.store.workspace import Workspace
from tests.app.routes import routes
from tests.app.running import ACCLIMATE, environment

PASSWORD = "a long phrase"


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return build(Workspace(tmp_path_factory.mktemp("home")))


@pytest.fixture
def workspace(app):
    accounts.add(app.state.workspace, "ada", PASSWORD)
    yield app.state.workspace
    accounts.set_password(app.state.workspace, "ada", PASSWORD)
    accounts.remove(app.state.workspace, "ada")


@pytest.fixture
def client(app, workspace):
    return TestClient(app, base_url="http://127.0.0.1", client=("127.0.0.1", 1), follow_redirects=False)


def log_in(client, password=PASSWORD, **fields):
    return client.post("/login", data={"name": "ada", "password": password} | fields)


def test_only_login_and_health_are_open(app, client):
    walked = set(routes(app))
    assert {("GET", "/config"), ("POST", "/gradio_api/upload"), ("DELETE", "/api/v1/jobs/1")} <= walked

    statuses = {(method, path): client.request(method, path).status_code for method, path in walked}
    answered = {path for (_, path), status in statuses.items() if status not in (401, 403)}
    assert answered == {"/login", "/health", "/health/ready"}


def test_a_session_opens_the_pages_until_it_expires_or_ends(client, workspace):
    assert client.get("/jobs", headers={"Accept": "text/html"}).headers["location"] == "/login?next=%2Fjobs"
    assert log_in(client, "a wrong phrase").status_code == 401
    assert log_in(client, next="//other.invalid").headers["location"] == "/"
    assert client.get("/api/v1/jobs").status_code == 200
    with workspace.transaction() as session:
        session.execute(update(CredentialRow).values(expires_at=now() - timedelta(seconds=1)))
    assert client.get("/api/v1/jobs").status_code == 401

    log_in(client)
    kept = dict(client.cookies)
    client.post("/logout")
    client.cookies = kept
    assert client.get("/api/v1/jobs").status_code == 401


def test_changing_ones_password_needs_the_old_one_and_ends_the_session(client):
    log_in(client)
    change = {"old_password": "a wrong phrase", "password": "another phrase"}
    assert client.put("/api/v1/account/password", json=change).json()["code"] == "wrong_password"
    assert client.put("/api/v1/account/password", json=change | {"old_password": PASSWORD}).status_code == 204
    assert (client.get("/api/v1/jobs").status_code, log_in(client, "another phrase").status_code) == (401, 303)


@pytest.mark.parametrize(("prefix", "kept"), [("/a/b/", "/a/b"), ("//other.invalid", ""), ("/..", "")])
def test_a_proxys_sub_path_stays_on_this_site(client, prefix, kept):
    client.headers["X-Forwarded-Prefix"] = prefix
    assert client.get("/jobs", headers={"Accept": "text/html"}).headers["location"] == f"{kept}/login?next=%2Fjobs"


def test_guessing_is_limited(client):
    statuses = [log_in(client, "guess").status_code for _ in range(accounts.ATTEMPTS_FROM_ONE_ADDRESS)]
    assert (set(statuses), log_in(client).status_code) == ({401}, 429)


def test_a_token_works_through_a_proxy_until_it_is_revoked(client, workspace, source_folder, target_folder):
    folders = {"source": source_folder, "target": target_folder}
    domains = {f"{kind}_id": ingest.add_folder(workspace, folder, kind, kind).id for kind, folder in folders.items()}
    token = credentials.add_token(workspace, "ada", "nightly")
    client.headers |= {"Authorization": f"Bearer {token.token}", "X-Forwarded-For": "192.0.2.1"}
    assert 'acclimate_jobs{status="failed"} 0' in client.get("/metrics").text
    assert (
        client.post("/api/v1/jobs", json=domains | {"config": {"backbone": "resnet18"}}).json()["started_by"] == "ada"
    )
    with workspace.transaction() as session:
        stored = [vars(row) for table in (AccountRow, CredentialRow) for row in session.scalars(select(table))]
    assert token.token not in str(stored) and PASSWORD not in str(stored)

    assert client.delete(f"/api/v1/tokens/{token.id}").status_code == 204
    assert client.get("/metrics").status_code == 401


def test_the_command_line_makes_an_account(tmp_path):
    def add(password):
        command = [ACCLIMATE, "user", "add", "Ada"]
        return subprocess.run(command, input=f"{password}\n", env=environment(tmp_path), capture_output=True, text=True)

    assert "8" in add("short").stderr
    assert add(PASSWORD).returncode == 0
    assert accounts.verify(Workspace(tmp_path), "ada", PASSWORD, "") == "ada"


def test_the_command_line_chooses_a_project_and_makes_administrators(tmp_path, monkeypatch):
    def run(*arguments):
        return CliRunner().invoke(commands, arguments, input=f"{PASSWORD}\n", catch_exceptions=False)

    monkeypatch.setenv("ACCLIMATE_HOME", str(tmp_path))
    workspace = Workspace(tmp_path)
    birds = projects.add(workspace, "Birds").id
    run("add", "ada")
    run("add", "eve", "--project", "birds")
    with pytest.raises(AcclimateError, match="no project named"):
        run("add", "bob", "--project", "Bats")
    ada, eve = (projects.viewer(workspace, name) for name in accounts.names(workspace))
    assert [(ada.is_admin, ada.visible), (eve.is_admin, eve.visible)] == [(True, (SHARED,)), (False, (birds,))]
    run("remove", "ada")
    run("admin", "eve")
    assert projects.viewer(workspace, "eve").is_admin
