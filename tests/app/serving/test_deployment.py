"""From the downloads to labels, in an environment that has only the small install."""

import io
import json
import re
import runpy
import stat
import subprocess
import sysconfig
import venv
import zipfile
from importlib.metadata import distribution, packages_distributions
from importlib.resources import files
from pathlib import Path

import onnx
import pytest
from google.protobuf import text_format
from packaging.requirements import Requirement

from tests.tasks.waiting import until

PROJECT = Path(__file__).parents[3]


def needed(names):
    for name in names:
        package = distribution(name)
        requirements = map(Requirement, package.requires or [])
        yield package
        yield from needed(each.name for each in requirements if not each.marker or each.marker.evaluate({"extra": ""}))


@pytest.fixture(scope="module")
def small_python(tmp_path_factory):
    """Its packages are links to the installed ones that `requirements-serving.txt` leads to, so it needs no network."""
    folder = tmp_path_factory.mktemp("small")
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    listed = (PROJECT / "requirements-serving.txt").read_text().splitlines()[1:]
    runtime = packages_distributions()["onnxruntime"][0]
    for package in [distribution("acclimate"), *needed(runtime if name == "onnxruntime" else name for name in listed)]:
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(package.locate_file(top))

    def python(*arguments):
        return subprocess.run([folder / "bin/python", *arguments], capture_output=True, text=True, cwd=folder)

    return python


def test_the_small_install_predicts_evaluates_and_can_serve(small_python, model_file, target_folder, tmp_path):
    for heavy in ("torch", "gradio", "celery"):
        assert "ModuleNotFoundError" in small_python("-c", f"import {heavy}").stderr
    acclimate = "-c", "from acclimate.app.commands import cli, serve_model; cli.main()"
    assert "36 images" in small_python(*acclimate, "predict", model_file, target_folder, "--out", tmp_path / "a").stdout
    assert "Accuracy on 36" in small_python(*acclimate, "evaluate", model_file, target_folder).stdout
    explain = "explain", model_file, target_folder / "red/0.png", "--out", tmp_path / "heat.png"
    assert "Wrote the heat map" in small_python(*acclimate, *explain).stdout
    assert "Error: a is not a model" in small_python(*acclimate, "evaluate", tmp_path / "a", target_folder).stderr


def test_the_bundle_runs_as_it_is(small_python, server, finished_job, target_folder, tmp_path):
    route = f"/jobs/{finished_job}"
    for _ in range(2):
        server.post(f"{route}/conversions", json={"precision": "fp16"})
    [conversion] = until(lambda: [each for each in server.get(f"{route}/conversions") if each["job"]["finished_at"]])
    assert (conversion["job"]["error"], conversion["file"]) == (None, "model.fp16.onnx")
    assert conversion["job"]["id"] not in [job["id"] for job in server.get("/jobs")["items"]]
    assert server.api.get(f"{route}/files/model.int8.onnx").json()["code"] == "not_converted"

    bundle = zipfile.ZipFile(io.BytesIO(server.api.get(f"{route}/bundle.zip").content))
    bundle.extractall(tmp_path)
    models = {each.filename: each.external_attr >> 16 for each in bundle.filelist if each.filename.endswith(".onnx")}
    assert [name for name, mode in models.items() if not stat.S_ISLNK(mode)] == ["model.onnx", "model.fp16.onnx"]
    assert server.api.get(f"{route}/files/portable.onnx").is_success
    lines = map(json.loads, small_python(tmp_path / "predict.py", target_folder).stdout.splitlines())
    shown = {str(target_folder / row["path"]): row["label"] for row in server.get(f"{route}/predictions")["items"]}
    assert {line["path"]: line["label"] for line in lines} == shown
    card = (tmp_path / "MODEL_CARD.md").read_text()
    for fact in (server.get(route)["verdict"], "without labels", "| red | 14 |", "**not known**", "model.fp16.onnx"):
        assert fact in card
    link = tmp_path / "triton/model/1/model.onnx"
    assert (link.parent / link.read_text()).samefile(tmp_path / "model.onnx")
    subprocess.run(re.search("`(ln [^`]*)`", card)[1].split(), cwd=tmp_path, check=True)
    assert link.read_bytes() == (tmp_path / "model.onnx").read_bytes()

    # Triton's own schema. Importing it by its name would need grpcio.
    schema = runpy.run_path(str(files("tritonclient") / "grpc/model_config_pb2.py"))
    config = text_format.Parse((tmp_path / "triton/model/config.pbtxt").read_text(), schema["ModelConfig"]())
    declared = {
        each.name: list(each.reshape.shape if each.HasField("reshape") else each.dims)
        for each in (*config.input, *config.output)
    }
    graph = onnx.load(tmp_path / "model.onnx").graph
    assert declared == {
        each.name: [side.dim_value or -1 for side in each.type.tensor_type.shape.dim[1:]]
        for each in (*graph.input, *graph.output)
    }
