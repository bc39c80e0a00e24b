"""The user docs' examples run, and all that their tables name exists."""

import inspect
import json
import os
import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
import typer
import yaml
from PIL import Image

import acclimate
from acclimate.app.commands.cli import cli
from acclimate.app.local import options, results
from acclimate.app.settings import Settings
from acclimate.core.contract.goals import Rule
from acclimate.core.contract.result import Report
from acclimate.core.inference.drift import Drift
from tests.app.commanding import fill_in, run
from tests.app.running import ACCLIMATE
from tests.samples import QUICK, share_traces, write_domain

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", "docs/cli.md", "docs/python.md", "docs/serving.md"]
INSTALLING = re.compile(r"(make|source|pip|python -m venv) ")
LASTING = ("serve", "worker")
"""Other tests start these commands, so only their flags are checked here."""
COMMANDS = typer.main.get_command(cli).commands
ROUTE = r"(GET|POST|PUT|PATCH|DELETE) (/[^`?]*)"


def text(page):
    return (ROOT / page).read_text("utf-8")


def blocks(page):
    return re.findall(r"(?s)```(\w+)\n(.*?)```", text(page))


def flags(words):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", words))


def flags_of(*commands):
    return {flag for name in commands for each in COMMANDS[name].params for flag in (*each.opts, *each.secondary_opts)}


@pytest.fixture(scope="module")
def project(hub, tmp_path_factory):
    """The folders that the docs name. Jobs get the tiny backbone, and one on the same images runs only once."""
    folder, done = tmp_path_factory.mktemp("docs"), {}
    for seed, name in enumerate(["studio", "field", "new"]):
        write_domain(folder / "images" / name, 14, seed, noise=1.5)
        (folder / "images" / name / "red").rename(folder / "images" / name / "crack")
    shutil.make_archive(folder / "images/field", "zip", folder / "images/field")
    for name in ("new-images", "labelled-images"):
        shutil.copytree(folder / "images/new", folder / "images" / name)
    Image.open(folder / "images/new/blue/0.png").save(folder / "images/image.jpg")
    job_config, train = options.job_config, results.train

    def train_once(job, out):
        if (key := tuple(image.sha256 for image in job.source.images + job.target.images)) not in done:
            train(job, out)
            done[key] = shutil.copytree(out, folder / f"evidence {len(done)}")
        shutil.copytree(done[key], out, dirs_exist_ok=True)

    share_traces(folder / "home" / "cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACCLIMATE_HOME", str(folder / "home"))
        patch.setattr(options, "job_config", lambda settings: job_config(settings | QUICK))
        patch.setattr(results, "train", train_once)
        yield folder / "images"


class Reader:
    """Types each example, and labels the images that it is asked about. Its service takes a free port."""

    def __init__(self, stack, monkeypatch):
        self.stack, self.monkeypatch, self.address = stack, monkeypatch, None

    def bash(self, block):
        for line in block.splitlines():
            words = shlex.split(line.removesuffix("&"), comments=True)
            if not words or INSTALLING.match(line):
                continue
            if words[0] == "export":
                name, _, value = line.removeprefix("export ").partition("=")
                self.monkeypatch.setenv(name, subprocess.check_output(["bash", "-c", f"printf %s {value}"], text=True))
            elif words[0] != "acclimate":
                subprocess.run(["bash", "-c", f"{self.here(line)} --fail --silent --noproxy '*'"], check=True)
            elif words[1] in LASTING:
                assert flags(line) <= flags_of(words[1])
            elif words[1] == "serve-model":
                self.serve(words)
            else:
                run(*words[1:])
                if words[1] == "ask":
                    fill_in(words[words.index("--out") + 1])

    def python(self, block):
        exec(self.here(block), {"my_label_for": lambda path: path.split("/")[0]})

    def yaml(self, block):
        Path("settings.yaml").write_text(block)
        assert options.job_config({"config": "settings.yaml"}).method == yaml.safe_load(block)["method"]

    def serve(self, words):
        command = [ACCLIMATE, *words[1:], "--port", "0"]
        service = self.stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        self.stack.callback(service.terminate)
        self.address = re.search(r"http://([^\s/]+)", service.stdout.readline())[1]

    def here(self, code):
        assert set(re.findall(r"[\w.]+:\d{4}", code)) <= ({"127.0.0.1:8000"} if self.address else set())
        return code.replace("127.0.0.1:8000", self.address or "")


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(project, page, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(project, tmp_path / "project"))
    if page == "docs/serving.md":
        model = acclimate.adapt("studio", "field", "result").model
        for name in ("model.onnx", "old.onnx"):
            shutil.copy(model, name)
    with ExitStack() as stack:
        reader = Reader(stack, monkeypatch)
        for kind, block in blocks(page):
            if kind == "python" and Path("result").exists() and '"result"' in block:  # It does the same another way.
                Path("result").rename("result of the commands")
            getattr(reader, kind)(block)
        if page == "docs/serving.md":
            headers = {"Authorization": f"Bearer {os.environ['ACCLIMATE_MODEL_TOKEN']}"}
            client = httpx.Client(base_url=f"http://{reader.address}", headers=headers, trust_env=False)
            routes = re.findall(f"`{ROUTE}", text(page)) + [("GET", p) for p in re.findall("`(/v2[^`]*)`", text(page))]
            assert len(routes) > 8 and not [each for each in routes if client.request(*each).status_code in (404, 405)]
    assert list(Path().glob("*/acclimate-state"))


def test_the_docs_name_exactly_the_commands_and_flags_that_exist():
    prose = re.sub(r"tritonserver [^`]*|(?m:^(pip|curl) .*)", "", text("docs/cli.md") + text("docs/serving.md"))
    assert flags(prose) - {"--help", "--version"} <= flags_of(*COMMANDS)
    assert not flags(" ".join(flags_of(*set(COMMANDS) - {"worker", "serve"}))) - flags(prose)
    assert not [name for name in COMMANDS if not re.search(f"(acclimate |`){name}\\b", prose)]
    table = re.findall(r"(?m)^\| `([a-z-]+) (?:RESULT|FIRST)(.*)", prose)
    assert len(table) >= 7 and all(flags(rest) <= flags_of(name) for name, rest in table)
    for name in set(re.findall(r"`ACCLIMATE_([A-Z_]+?)(?:__<NAME>)?`", text("docs/cli.md"))):
        assert name.lower() in Settings.model_fields


def test_the_python_names_exist_with_their_arguments():
    calls = re.findall(r"(?m)^\| `(\w+)\(([^`]*)\)`", text("docs/python.md"))
    public = {name for name, each in vars(acclimate.Result).items() if callable(each) and name[0] != "_"}
    assert {name for name, _ in calls} == public | {name for name in acclimate.__all__ if name.islower()}
    for name, arguments in calls:
        function = getattr(acclimate.Result if name in public else acclimate, name)
        assert set(re.findall(r"(?:^|, )(\w+)", arguments)) <= set(inspect.signature(function).parameters)
    for start, model in (("report`", Report), ("rule(", Rule), ("monitor(", Drift)):
        [fields] = re.findall(rf"(?m)^\| `{re.escape(start)}.*: (.*)", text("docs/python.md"))
        assert set(re.findall(r"`(\w+)`", fields)) <= {*model.model_fields, *model.model_computed_fields}


def test_the_rest_routes_exist(server):
    def plain(path):
        return re.sub(r"{[^}]*}", "{}", path.removeprefix("/api/v1"))

    paths = server.get("/openapi.json")["paths"]
    offered = {(method.upper(), plain(path)) for path, methods in paths.items() for method in methods}
    named = {(method, plain(path)) for method, path in re.findall(f"`{ROUTE}", text("docs/api.md"))}
    # The docs give some routes once, for both a version and a model.
    offered |= {(m, p) for m, p in named if {(m, f"/jobs/{{}}{p}"), (m, f"/models/{{}}{p}")} <= offered}
    assert len(named) > 50
    assert sorted(named - offered) == []


def test_the_rest_example_runs(server, archives, tmp_path):
    """Its job gets the tiny backbone, and a line that says "until" is repeated."""
    for kind, name in (("source", "studio.zip"), ("target", "field.zip")):
        shutil.copy(archives[kind], tmp_path / name)
    script = "\n".join(block for kind, block in blocks("docs/api.md") if kind == "bash")
    script = script.replace("http://127.0.0.1:7860", server.url).replace("apple", "red")
    assert set(re.findall(r"https?://[^/\s]+", script)) == {server.url}
    config = json.dumps({"config": QUICK})[1:-1].replace('"', '\\"')
    script = script.replace('\\"target_id\\"', f'{config}, \\"target_id\\"')
    script = re.sub(r"(?m)^(.*?) *# until.*", r"until \1 | jq -e .finished_at; do sleep 0.2; done", script)
    script = f'curl() {{ command curl --fail --noproxy "*" "$@"; }}\n{script}'
    subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=tmp_path, check=True, timeout=600)
    assert len(acclimate.predict(tmp_path / "model.onnx", tmp_path / "field.zip")) == 36
