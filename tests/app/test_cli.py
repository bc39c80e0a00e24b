import json
import shutil
import socket
import subprocess
import sys

import pytest

from acclimate.app.commands import cli
from acclimate.app.local import options
from acclimate.app.local.folder import delivered
from acclimate.app.local.scratch import scratch_folder
from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.result import RESULT_FILES
from acclimate.core.errors import AcclimateError
from tests.app.commanding import rows
from tests.app.running import ACCLIMATE, environment
from tests.samples import QUICK, write_convnet


@pytest.fixture
def refusal(tmp_path, monkeypatch, capsys):
    """Run a command that must fail, and return what it said."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ACCLIMATE_HOME", str(tmp_path / "home"))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["acclimate", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        assert stop.value.code == 1
        return capsys.readouterr().err

    return run


def test_adapt_then_predict(hub, tmp_path, users_folder, archives, target_folder):
    def run(*arguments):
        done = subprocess.run(
            [ACCLIMATE, *arguments],
            cwd=users_folder,
            env=environment(tmp_path / "home"),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    out, config, scoring = tmp_path / "runs" / "first", tmp_path / "job.json", tmp_path / "scoring.csv"
    config.write_text(json.dumps(QUICK | {"method": "utep"}))
    scoring.write_text("path,label\nred/0.png,red\nblue/0.png,blue\n")
    target = shutil.copytree(target_folder, tmp_path / "target")
    (target / "[bold]cut.png").write_bytes((target / "red/0.png").read_bytes()[:100])
    flags = "--config", config, "--method", "source-only", "--depth", "top", "--eval-labels", scoring
    said = run("adapt", archives["source"], target, "--out", out, *flags)
    for line in ("42 images in 3 classes", "Data check: 1 file", "Device: ", "Accuracy: not known yet", "Next: "):
        assert line in said
    assert ("on a CPU, expect" in said) == ("Device: cpu" in said)
    assert sorted(file.name for file in out.iterdir()) == sorted([*RESULT_FILES, "portable.onnx", "acclimate-state"])
    assert json.loads((out / "report.json").read_text())["method"] == "source-only"

    assert "Skipped [bold]cut.png" in run("predict", out / "model.onnx", target, "--out", tmp_path / "labels.csv")
    predicted, trained = rows(tmp_path / "labels.csv"), rows(out / "predictions.csv")
    assert list(predicted[0]) == ["path", "label", "confidence", "reliability", "unknown", "accept"]
    assert [row["path"] for row in trained if row["answered"] == "true"] == ["blue/0.png", "red/0.png"]
    pairs = [(ours, theirs) for ours, theirs in zip(predicted, trained, strict=True) if theirs["answered"] == "false"]
    assert all(ours[name] == theirs[name] for ours, theirs in pairs for name in ("path", "label", "unknown", "accept"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--steps", "0"], "steps: Input should be greater than or equal to 1."),
        (["--method", "magic"], "'magic' is not a method"),
        (["--method", "seebs"], "attention maps"),
        (["--class-level", "5"], "Source: There is no folder level 5"),
        (["--config", "typo.yaml"], "utep.pases: there is no such key."),
        (["--config", "broken.toml"], "broken.toml cannot be read"),
        (["--out", "."], "already holds a result"),
    ],
)
def test_adapt_names_the_cause_and_leaves_nothing(refusal, tmp_path, source_folder, target_folder, flags, cause):
    for name, text in {"typo.yaml": "utep: {pases: 3}", "broken.toml": "steps =", "report.json": "{}"}.items():
        (tmp_path / name).write_text(text)
    assert cause in refusal("adapt", source_folder, target_folder, "--backbone", "resnet18", "--out", "a/b", *flags)
    assert not (tmp_path / "a").exists()


def test_result_files_arrive_together_or_not_at_all(tmp_path, monkeypatch):
    monkeypatch.setenv("ACCLIMATE_HOME", str(tmp_path / "home"))
    (out := tmp_path / "out").mkdir()
    (out / "notes.txt").touch()
    with pytest.raises(FileNotFoundError), delivered(out) as staging:
        (staging / RESULT_FILES[0]).touch()
    assert [file.name for file in out.iterdir()] == ["notes.txt"]
    with pytest.raises(AcclimateError), delivered(out):
        (out / "model.onnx").write_text("of a job that ended sooner")
    assert (out / "model.onnx").read_text() == "of a job that ended sooner"


def test_the_next_command_removes_what_a_killed_one_left_and_nothing_of_a_running_one(tmp_path, monkeypatch):
    monkeypatch.setenv("ACCLIMATE_HOME", str(tmp_path / "home"))
    script = """
import pathlib
from acclimate.app.local.scratch import scratch_folder
with scratch_folder() as unpacked, scratch_folder(pathlib.Path("runs/first")) as staging:
    for folder in (unpacked, staging):
        (folder / "half.bin").touch()
    print(flush=True), input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, **pipes) as command:
        command.stdout.readline()
        with scratch_folder(tmp_path):
            assert len({file.resolve() for file in tmp_path.rglob("half.bin")}) == 2
        command.kill()
    with scratch_folder():
        pass
    assert not list(tmp_path.rglob(".acclimate-*")) and not (tmp_path / "runs").exists()


def test_defaults_are_the_configs_and_a_folder_is_a_backbone(tmp_path, monkeypatch):
    write_convnet(tmp_path / "weights")
    monkeypatch.chdir(tmp_path)
    assert options.job_config({"backbone": "weights", "seed": None}) == JobConfig(backbone=str(tmp_path / "weights"))


def test_serve_says_why_it_cannot_start(refusal, monkeypatch):
    assert "needs a login" in refusal("serve", "--host", "0.0.0.0")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another with --port" in refusal("serve", "--port", taken.getsockname()[1])
    monkeypatch.setenv("ACCLIMATE_LIMITS__FILES", "many")
    assert "ACCLIMATE_LIMITS__FILES: Input should be a valid integer" in refusal("serve", "--port", "0")


@pytest.mark.parametrize(
    ("modules", "heavy"),
    [
        ("acclimate.app.commands.cli", {"gradio", "numpy", "pydantic", "sqlalchemy"}),
        ("acclimate.app.local.results", {"matplotlib", "scipy.stats", "sklearn", "sqlalchemy", "torch"}),
        ("acclimate.app.server", {"sklearn", "torch"}),
    ],
)
def test_imports_stay_light(modules, heavy):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"import os, sys, {modules}; print(*sys.modules, flush=True); os._exit(0)"], text=True
    )
    assert not heavy & set(loaded.split())


def test_the_workers_health_check_tells_whether_one_runs(refusal, server, finished_job):
    assert "No worker on this machine" in refusal("worker", "--check")
    assert subprocess.run([ACCLIMATE, "worker", "--check"], env=environment(server.home)).returncode == 0
