"""Ada works in the shared project and Eve in another. Every route and event is taken from the app itself."""

import hashlib
import io
import re
import sqlite3
from contextlib import closing
from itertools import cycle

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import update

from acclimate.app.pages.model import PARTS, STEPS
from acclimate.app.server import build
from acclimate.app.serving.upstream import Upstream
from acclimate.tasks.accounts import accounts, credentials, projects
from acclimate.tasks.store import viewers
from acclimate.tasks.store.columns import now
from acclimate.tasks.store.records import SHARED, DatasetRow, EvidenceRow, JobRow, ModelRow, VersionRow
from acclimate.tasks.store.workspace import Workspace
from tests.app.routes import routes
from tests.app.running import copy_home
from tests.samples import QUICK, write_transformer

API, PASSWORD, SECRET = "/api/v1", "a long phrase", "Nightjar"
FILES = {"file": ("labels.csv", b"path,label\n"), "files": ("a.png", b"1")}
VALUES = {
    **dict.fromkeys(("position", "offset"), 0),
    **dict.fromkeys(("password", "old_password"), PASSWORD),
    **{"name": "model.onnx", "tool": "fiftyone", "label": "red", "draw": "chosen", "precision": "int8", "error": 0.1},
    **{"kind": "source", "purpose": "train", "path": "a.png", "paths": '["a.png"]', "size": 20, "sizes": {}},
    **{
        "image": "0" * 64,
        "images": ["0" * 64],
        "new_name": "pink",
        "into": "green",
        "keep": "table",
        "classes": ["a", "b"],
    },
}
"""For what a route requires, besides ids."""
DATASETS = {"uploads": "upload_id", "layout": "source_id"}
"""The data set for a route with that word in its path. Others get the target."""
OTHER_VALUES = {
    **{f"{owner}/batches": {"purpose": "compare"} for owner in ("/jobs/{job_id}", "/models/{model_id}")},
    **{
        f"{owner}/answers": {"images": ["0" * 64], "label": "red"}
        for owner in ("/batches/{batch_id}", "/models/{model_id}")
    },
    **{
        route: {"error": 0.1}
        for route in ("/jobs/{job_id}/rule", "/models/{model_id}/goal", "/models/{model_id}/check")
    },
}


class Member(TestClient):
    def __init__(self, app, name):
        token = credentials.add_token(app.state.workspace, name, "test").token
        super().__init__(
            app, f"http://testserver{API}", headers={"Authorization": f"Bearer {token}"}, raise_server_exceptions=False
        )

    def json(self, method, route, **request):
        response = self.request(method, route, **request)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def make_things(self, job_id, name, weights):
        """One of each kind, by the names that routes give them."""
        job = self.json("PATCH", f"/jobs/{job_id}", json={"name": name})
        self.json("PATCH", f"/datasets/{job['target_id']}", json={"name": name})
        model = f"/models/{self.json('PATCH', '/models/' + job['model_id'], json={'name': name})['id']}"
        image = self.json("GET", f"/jobs/{job_id}/predictions/1")["prediction"]
        self.json("PUT", f"/jobs/{job_id}/predictions/0/answer", json={"label": "red"})
        table = {"file": (f"{name}.csv", f"path,label\n{image['path']},red\n".encode())}
        upload_id = self.json("POST", "/uploads", json={"name": name, "kind": "source"})["id"]
        self.json("POST", f"/uploads/{upload_id}/files", data={"paths": VALUES["paths"]}, files={"files": b"1"})
        files = [("files", (file.name, file.read_bytes())) for file in weights.iterdir()]
        tables = "table_id", "target_labels_id", "eval_labels_id", "baseline_id"
        table_id = self.json("POST", "/tables", files=table)["id"]
        return {
            "model_id": job["model_id"],
            "answer_table_id": self.json("POST", f"{model}/tables", json={"table_id": table_id, "purpose": "train"})[
                "id"
            ],
            **dict.fromkeys(("job_id", "other_id", "after_id", "parent_id"), job_id),
            **dict.fromkeys(("dataset_id", "target_id"), job["target_id"]),
            **dict.fromkeys(tables, table_id),
            **{"source_id": job["source_id"], "upload_id": upload_id, "sha256": image["sha256"]},
            "project_id": job["project_id"],
            "backbone_id": self.json("POST", "/backbones", files=files)["id"],
            "batch_id": self.json("POST", f"/jobs/{job_id}/batches", json={})["id"],
            "token_id": self.json("POST", "/tokens", json={"name": name})["id"],
            "server_token_id": self.json("POST", f"{model}/tokens", json={"name": name})["id"],
        }


class Team:
    """A copy of the shared server's home, with no worker."""

    def __init__(self, home, original, adas_job, eves_job):
        copy_home(original, home)
        self.workspace = workspace = Workspace(home)
        other = projects.add(workspace, "Other").id
        with workspace.transaction() as session:
            moved = [eves_job[key] for key in ("id", "source_id", "target_id", "model_id")]
            moved.append(session.get_one(VersionRow, eves_job["id"]).evidence_id)
            for table in (JobRow, DatasetRow, ModelRow, VersionRow, EvidenceRow):
                session.execute(update(table).where(table.id.in_(moved)).values(project_id=other))
            # The list of models starts with the newest, and other tests have added theirs.
            both = [eves_job["model_id"], session.get_one(JobRow, adas_job).model_id]
            session.execute(update(ModelRow).where(ModelRow.id.in_(both)).values(created_at=now()))
        accounts.add(workspace, "ada", PASSWORD)
        accounts.add(workspace, "eve", PASSWORD, other)
        self.app = build(workspace)
        self.ada, self.eve = Member(self.app, "ada"), Member(self.app, "eve")
        write_transformer(home / "weights")
        self.adas = self.ada.make_things(adas_job, SECRET, home / "weights") | {"account": "ada"}
        self.eves = self.eve.make_things(eves_job["id"], "Mine", home / "weights") | {"account": "eve"}
        self.missing = dict.fromkeys(self.adas, "f" * 32)
        self.secrets = re.compile("|".join({SECRET, *self.adas.values()} - {SHARED, "ada"}))

    def state(self):
        """Every row and file."""
        with closing(sqlite3.connect(self.workspace.home / "records.db")) as records:
            rows = {row for row in records.iterdump() if "login_attempts" not in row}
        files = (file for name in ("storage", "uploads") for file in (self.workspace.home / name).rglob("*"))
        return rows | {f"{file} {file.stat().st_size}" for file in files if file.is_file()}

    def leaks(self, response):
        return self.secrets.findall(response.content.decode("latin-1"))


@pytest.fixture
def team(tmp_path, server, finished_job, fog_job, monkeypatch):
    team = Team(tmp_path, server.home, finished_job, fog_job)
    monkeypatch.setattr(viewers, "_unnamed", viewers.NOBODY)  # as in `acclimate serve`
    return team


class Operation:
    """A request for a route, filled in from its OpenAPI description. An unknown id or required field is a KeyError."""

    def __init__(self, method, path, description, schemas):
        self.method, self.path = method.upper(), path
        fields = [(each["name"], each["in"], each["required"]) for each in description.get("parameters", [])]
        for media, content in description.get("requestBody", {}).get("content", {}).items():
            schema = schemas[re.search(r"schemas/([\w-]+)", str(content))[1]]
            place = "json" if media == "application/json" else "data"
            fields += [(name, place, name in schema.get("required", ())) for name in schema["properties"]]
        self.values = VALUES | OTHER_VALUES.get(path.removeprefix(API), {})
        self.has_json = any(place == "json" for _, place, _ in fields)
        self.ids = [name for name, *_ in fields if name.endswith("_id") or name in ("sha256", "account")]
        wanted = {*self.ids, *OTHER_VALUES.get(path.removeprefix(API), {})}
        self.fields = [(name, place) for name, place, is_required in fields if is_required or name in wanted]
        self.optional = {name for name, _, is_required in fields if not is_required} - {"other_id"}
        self.optional -= {"source_id"} if path == f"{API}/jobs" else set()  # or it takes classes

    def send(self, member, ids, tried=None):
        """Of the optional ids, only `tried` is sent."""
        dataset = next((key for word, key in DATASETS.items() if word in self.path), "dataset_id")
        values = self.values | ids | {"dataset_id": ids[dataset]}
        parts = {place: {} for place in ("path", "query", "json", "data", "files")}
        for name, place in self.fields:
            if name in FILES:
                parts["files"][name] = FILES[name][0], io.BytesIO(FILES[name][1])
            elif name == tried or name not in self.optional & {*self.ids}:
                parts[place][name] = values[name]
        url, body = "http://testserver" + self.path.format(**parts["path"]), parts["json"] if self.has_json else None
        return member.request(
            self.method, url, params=parts["query"], json=body, data=parts["data"], files=parts["files"]
        )

    def __repr__(self):
        return f"{self.method} {self.path}"


def operations(app):
    described = app.openapi()
    return [
        Operation(method, path, description, described["components"]["schemas"])
        for path, methods in described["paths"].items()
        for method, description in methods.items()
        if not path.startswith(f"{API}/serving/")
    ]


def swapped(ids, name, others):
    names = ("dataset_id", *DATASETS.values()) if name == "dataset_id" else (name,)
    return ids | {each: others[each] for each in names}


def test_no_rest_route_reaches_or_changes_another_project(team):
    ada, eve, walk = team.ada, team.eve, operations(team.app)
    for operation in walk:  # whatever is cached is cached now
        if operation.method == "GET":
            operation.send(ada, team.adas)
    before = team.state()
    for operation in walk:
        for name in operation.ids:  # each of Ada's ids in turn, among Eve's own
            real, missing = (
                operation.send(eve, swapped(team.eves, name, ids), name) for ids in (team.adas, team.missing)
            )
            assert (real.status_code, real.text) == (missing.status_code, missing.text), (operation, name)
            is_filter = (name, "query") in operation.fields and real.json().get("total") == 0
            assert real.status_code in (403, 404) or is_filter, (operation, name, real.text)
        if operation.ids:
            assert not team.leaks(operation.send(eve, team.adas)), operation
    job = {key: team.eves[key] for key in ("source_id", "target_id")}
    backbone = {"backbone": f"uploaded/{team.adas['backbone_id']}"}
    assert eve.post("/jobs", json=job | {"config": backbone}).status_code == 404
    assert eve.patch(f"/models/{team.eves['model_id']}", json={"live_version": team.adas["job_id"]}).status_code == 404
    assert eve.get("/jobs", headers={"Acclimate-Project": SHARED}).status_code == 404
    assert team.state() == before

    for operation in walk:
        if not operation.ids and operation.path != f"{API}/jobs/example":  # which takes nothing, and is slow
            assert not team.leaks(operation.send(eve, team.eves)), operation
    made = team.state() - before
    assert not team.secrets.search(str(made)) and f"'{SHARED}'" not in str(made)

    # The same requests do reach Ada's things for Ada. What deletes comes last, and a part before its whole.
    def order(operation):
        ends_something = operation.method == "DELETE" or operation.path.endswith("/batches")
        depth, is_model = operation.path.count("/"), operation.path.endswith("{model_id}")
        return ends_something, operation.method == "DELETE", "/projects/" in operation.path, -depth, is_model

    for operation in sorted(walk, key=order):
        for name in operation.ids if operation.method != "DELETE" else operation.ids[:1]:
            ids = team.adas | ({"account": "eve"} if "/accounts/" in operation.path else {})
            if operation.path.startswith(f"{API}/uploads/"):  # an earlier request may have finished it
                ids["upload_id"] = ada.json("POST", "/uploads", json={"name": "New", "kind": "source"})["id"]
                ada.json(
                    "POST", f"/uploads/{ids['upload_id']}/files", data={"paths": VALUES["paths"]}, files={"files": b"1"}
                )
            if operation.method == "DELETE" and "table_id" in operation.path:  # it may have gone with its data
                table = {"file": ("new.csv", b"path,label\nred/5.png,blue")}
                ids["table_id"] = ada.json("POST", "/tables", files=table)["id"]
            response = operation.send(ada, ids, name)
            code = response.json()["code"] if response.is_error else None
            is_unknown_image = code == "not_found" and "images" in dict(operation.fields)
            assert code not in ("not_found", "invalid_request", "not_administrator", "internal_error") or (
                is_unknown_image and "no such image" in response.text
            ), (operation, name, response.text)


def test_a_model_servers_token_opens_its_own_model_and_no_other_route(team):
    ada, model = team.ada, f"/models/{team.adas['model_id']}"
    token = ada.json("POST", f"{model}/tokens", json={"name": "Line 2"})
    assert Upstream("http://127.0.0.1", token["token"]).model_id == team.adas["model_id"]
    line = Member(team.app, "eve")
    line.headers["Authorization"] = f"Bearer {token['token']}"
    before = team.state()
    for method, path in routes(team.app):
        if "/serving/" in path:
            assert ada.request(method, f"http://testserver{path}").status_code == 401
        elif not path.startswith(("/health", "/login")):
            assert line.request(method, f"http://testserver{path}").status_code in (401, 403), path
    assert team.state() == before

    assert line.json("GET", "/serving/live") is None
    assert line.get(f"/serving/live/{team.adas['job_id']}").status_code == 404
    ada.json("PATCH", model, json={"live_version": team.adas["job_id"]})
    live, file = line.json("GET", "/serving/live"), line.get(f"/serving/live/{team.adas['job_id']}").content
    assert (live["sha256"], live["size"]) == (hashlib.sha256(file).hexdigest(), len(file))
    assert line.get(f"/serving/live/{team.eves['job_id']}").status_code == 404

    other = ada.json("POST", f"{model}/tokens", json={"name": "Line 3"})["token"]
    ada.json("DELETE", f"{model}/tokens/{token['id']}")
    assert line.get("/serving/live").status_code == 401
    line.headers["Authorization"] = f"Bearer {other}"
    assert line.get("/serving/live").is_success
    ada.json("DELETE", f"/projects/{SHARED}/members/ada")
    assert line.get("/serving/live").status_code == 401


MODEL_PAGES = [*({"step": step, "tab": tab} for step in STEPS for tab in STEPS[step]), *({"part": p} for p in PARTS)]


def events(config):
    """Each view's drawing and each event that reaches Python, by page and name, as a function of member and ids."""
    components = {each["id"]: each for each in config["components"]}

    def address(ids, page):
        values = dict.fromkeys(("a", "b", *["version"] * (page.get("tab") == "live")), ids["job_id"]) | {
            "id": ids["model_id"],
            "image": 0,
        }
        values |= dict.fromkeys(("table", "baseline"), ids["table_id"])
        return values | {"source": ids["source_id"], "target": ids["target_id"], **page}

    def drawing(number, **page):
        def send(member, ids):
            body = {"component_id": number, "fn_name": "draw", "session_hash": "s", "data": address(ids, page)}
            return member.post("http://testserver/gradio_api/component_server", json=body)

        return send

    def event(dependency):
        def send(member, ids):
            hidden = {"offer_answers": ["target_id"], "draw": ["job_id"]}.get(
                name_of(dependency), ["source_id", "target_id"]
            )
            hidden = cycle(ids[name] for name in hidden)
            controls = [components[number]["props"] for number in dependency["inputs"]]
            data = [next(hidden) if each.get("visible") == "hidden" else each.get("value") for each in controls]
            data = [
                QUICK["backbone"] if each.get("label") == "Backbone" else at
                for each, at in zip(controls, data, strict=True)
            ]
            body = {"fn_index": dependency["id"], "session_hash": "s", "data": data}
            params = {name: value for name, value in address(ids, {}).items() if name != "baseline"}
            return member.post("http://testserver/gradio_api/run/predict", params=params, json=body)

        return send

    def name_of(dependency):
        return dependency["api_name"].rstrip("_0123456789")

    for page, contents in config["page"].items():
        for number in contents["components"]:
            if functions := components.get(number, {}).get("props", {}).get("server_fns"):
                assert functions == ["draw"]
                yield (page, "draw"), drawing(number)
                for each in MODEL_PAGES if page == "model" else ():
                    yield (page, *each.values()), drawing(number, **each)
        for dependency in config["dependencies"]:
            if dependency["backend_fn"] and dependency["id"] in contents["dependencies"]:
                yield (page, name_of(dependency)), event(dependency)


def test_no_page_reaches_or_changes_another_project(team):
    def shown(response):
        assert response.is_success, response.text
        return response.json()["data"] if isinstance(response.json(), dict) else response.json()

    walk, idle = list(events(team.ada.json("GET", "http://testserver/config"))), []
    for name, send in walk:
        real = send(team.ada, team.adas)
        if shown(real) == shown(send(team.ada, team.missing)) and not team.leaks(real):
            idle.append(name)
    # All but these showed Ada something of hers.
    new = [("new", name) for name in ("draw", "_show_defaults", "warn_before_start")]
    assert idle == [*new, ("workers", "draw"), ("team", "draw")]

    before = team.state()
    for name, send in walk:
        real = send(team.eve, team.adas)
        assert shown(real) == shown(send(team.eve, team.missing)) and not team.leaks(real), name
    assert team.state() == before
    for name, send in walk:  # Ada's other ids open nothing on Eve's own model either
        if name[0] == "model":
            assert not team.leaks(send(team.eve, team.adas | {"model_id": team.eves["model_id"]})), name
    assert team.state() == before  # so looking at a page spends no try, and saves nothing
    moved = team.eve.get("http://testserver/job", params={"id": team.adas["job_id"]}, follow_redirects=False)
    assert moved.headers["location"] == f"/model?id={team.adas['job_id']}"
    assert "Only an administrator" in shown(dict(walk)["team", "draw"](team.eve, team.adas))


def test_gradios_other_routes_are_closed_or_show_nobodys_work(team):
    [uploaded] = team.ada.json("POST", "http://testserver/gradio_api/upload", files={"files": SECRET.encode()})
    assert team.eve.get(f"http://testserver/gradio_api/file={uploaded}").status_code == 403

    described = {(each.method, re.sub(r"{[^}]*}", "1", each.path)) for each in operations(team.app)}
    described |= {(method, path) for method, path in routes(team.app) if "/serving/" in path}
    before, opened = team.state(), set()
    for method, path in set(routes(team.app)) - described:
        response = team.eve.request(method, f"http://testserver{path}", params={"id": team.adas["job_id"]})
        assert not team.leaks(response), path
        if response.status_code != 403:
            opened.add(path.strip("/").removesuffix("/1"))
    assert team.state() == before
    pages = set(team.ada.json("GET", "http://testserver/config")["page"])
    assert {re.sub(r"^ui/.*", "ui", path) for path in opened - pages} == {
        *("login", "logout", "job", "api/v1", "api/v1/openapi.json", "openapi.json", "config"),
        *("ui", "assets", "static", "svelte", "theme.css", "favicon.ico", "manifest.json", "robots.txt"),
        *(f"gradio_api/{name}" for name in ("component_server", "upload", "upload_progress", "app_id", "info")),
    }


def test_deleting_ones_own_work_leaves_all_of_another_projects(team):
    """Eve's source has the same images as Ada's."""
    before = {line for line in team.state() if team.secrets.search(line)}
    with team.workspace.transaction() as session, viewers.unrestricted():
        for table in (JobRow, VersionRow, DatasetRow):
            session.execute(update(table).filter_by(project_id=team.eves["project_id"]).values(owner="eve"))
    for route in ("jobs/{job_id}", "datasets/{source_id}", "datasets/{target_id}", "uploads/{upload_id}"):
        team.eve.json("DELETE", route.format(**team.eves))
    team.ada.json("DELETE", f"/projects/{team.eves['project_id']}")
    assert before <= team.state()
    assert team.ada.get(f"/jobs/{team.adas['job_id']}/bundle.zip").status_code == 200
    image = team.ada.json("GET", f"/datasets/{team.adas['source_id']}/images")["items"][0]
    assert team.ada.get(f"/thumbnails/{image['sha256']}").status_code == 200
    assert team.eve.post("/uploads", json={"name": "New", "kind": "source"}).json()["code"] == "no_project"


def test_projects_share_no_cached_features_or_thumbnails(team):
    """Either would answer sooner for an image that another project has."""
    assert len({team.workspace.cache_of(ids["project_id"]) for ids in (team.adas, team.eves)}) == 2
    image = team.ada.json("GET", f"/datasets/{team.adas['source_id']}/images")["items"][0]["sha256"]
    for member in (team.ada, team.eve):
        member.get(f"/thumbnails/{image}").raise_for_status()
    assert len(list(team.workspace.cache.glob(f"thumbnails/*/{image}*.jpg"))) == 2


def test_members_share_work_but_only_its_owner_or_an_administrator_ends_it(team):
    ada, eve, adas, eves = team.ada, team.eve, team.adas, team.eves
    assert eve.put(f"/projects/{SHARED}/members/eve").status_code == 403
    assert ada.get(f"/jobs/{eves['job_id']}").status_code == 404  # an administrator too must join
    ada.json("PUT", f"/projects/{SHARED}/members/eve")
    request = {"source_id": adas["source_id"], "target_id": adas["target_id"], "config": QUICK}
    hers, own = (member.json("POST", "/jobs", json=request) for member in (ada, eve))
    assert (own["owner"], own["project_id"]) == ("eve", SHARED)
    refused = [eve.post(f"/jobs/{hers['id']}/cancel")]
    for job in (hers, own):
        ada.json("POST", f"/jobs/{job['id']}/cancel")
    before = team.state()
    for route in (
        f"jobs/{hers['id']}",
        f"models/{hers['model_id']}",
        "jobs/{job_id}",
        "tables/{table_id}",
        "models/{model_id}/tables/{answer_table_id}",
        "backbones/{backbone_id}",
        "uploads/{upload_id}",
        "datasets/{upload_id}",
    ):
        refused.append(eve.delete(route.format(**adas)))
    assert {(each.status_code, each.json()["code"]) for each in refused} == {(403, "not_yours")}
    assert team.state() == before
    eve.json("DELETE", f"/jobs/{own['id']}")

    # Eve now has two projects. What she makes from one stays in it, and all else goes where she says.
    assert eve.post("/jobs", json=request | {"target_id": eves["target_id"]}).json()["code"] == "other_project"
    kept = eve.json("POST", f"/jobs/{eves['job_id']}/source", json={"name": "Sorted"})
    other, new = {"Acclimate-Project": eves["project_id"]}, {"name": "New", "kind": "source"}
    made = [kept, *(eve.json("POST", "/uploads", json=new, headers=headers) for headers in (other, {}))]
    assert [each["project_id"] for each in made] == [eves["project_id"], eves["project_id"], SHARED]
    assert [job["id"] for job in eve.json("GET", "/jobs", headers=other)["items"]] == [eves["job_id"]]

    assert ada.delete(f"/projects/{eves['project_id']}").json()["code"] == "project_in_use"
    for last in (ada.delete("/accounts/ada"), ada.patch("/accounts/ada", json={"is_admin": False})):
        assert last.json()["code"] == "last_administrator"
    ada.json("PATCH", "/accounts/eve", json={"is_admin": True})
    eve.json("DELETE", "/accounts/ada")
    assert ada.get("/jobs").status_code == 401
    assert eve.json("GET", f"/jobs/{hers['id']}")["owner"] is None
