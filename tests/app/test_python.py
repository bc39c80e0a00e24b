"""`import acclimate`, and the commands that go on from a result."""

import csv
import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import httpx
import numpy as np
import onnx
import pytest
import tifffile
import timm
import torch
from PIL import Image
from typer.testing import CliRunner

import acclimate
from acclimate.app.commands.cli import cli
from acclimate.app.local.options import job_config
from acclimate.core.encoders.loading import load_encoder
from tests.app.running import ACCLIMATE
from tests.samples import QUICK, share_traces, write_domain


def run(*arguments, code=0):
    done = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done.stdout


def truths(paths):
    return {path: path.split("/")[0] for path in paths}


@pytest.fixture(scope="module")
def place(hub, tmp_path_factory):
    """A current folder with `studio`, `field`, later images in `new`, and those darkened in `night`."""
    folder = tmp_path_factory.mktemp("project")
    for seed, (name, count) in enumerate({"studio": 20, "field": 50, "new": 34}.items()):
        write_domain(folder / name, count, seed, haze=25 * bool(seed), noise=2)
    for file in shutil.copytree(folder / "new", folder / "night").rglob("*.png"):
        Image.open(file).point(lambda level: level // 8).save(file)
    share_traces(folder / "home" / "cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACCLIMATE_HOME", str(folder / "home"))
        patch.chdir(folder)
        yield folder


@pytest.fixture(scope="module")
def result(place):
    everything_is_red = dict.fromkeys((str(f.relative_to("field")) for f in Path("field").rglob("*.png")), "red")
    return acclimate.adapt("studio", "field", "first", baseline=everything_is_red, **QUICK | {"steps": 150})


def test_the_readmes_example_runs(place, monkeypatch):
    [code] = re.findall(r"(?s)```python\n(.*?)```", (Path(__file__).parents[2] / "README.md").read_text("utf-8"))
    adapt, names = acclimate.adapt, {"my_label_for": lambda path: path.split("/")[0]}
    monkeypatch.setattr(acclimate, "adapt", lambda *folders, **more: adapt(*folders, **more, **QUICK))
    exec(code, names)
    assert len(names["labels"]) == 102 and names["result"].report.rule.is_guaranteed


def test_from_answers_through_a_rule_and_a_service_to_a_drift_alarm(place, result):
    assert result.report.baseline.verdict == "uncertain"
    run("ask", "first", "--out", "asked.csv")
    asked = [row["path"] for row in csv.DictReader(Path("asked.csv").read_text().splitlines())]
    Path("asked.csv").write_text("path,label\n" + "".join(f"{p},{label}\n" for p, label in truths(asked).items()))
    run("learn", "first", "--target-labels", "asked.csv", "--out", "taught", "--min-accuracy", "0.5", code=3)
    taught = acclimate.load("taught")
    drawn = truths(taught.ask(60, "measure"))
    assert not drawn.keys() & set(asked)
    measured = taught.learn("measured", eval_labels=drawn)
    assert (measured.report.baseline.verdict, measured.report.estimated_accuracy.basis) == ("improved", "labelled")
    assert measured.compare(taught).verdict == "unchanged"

    rule = json.loads(run("accept", "measured", "--error", "0.2", "--out", "ruled", "--json"))["rule"]
    assert rule["is_guaranteed"] and rule["accepted"] > 0.5
    before, after = (acclimate.predict(f"{name}/model.onnx", "new") for name in ("measured", "ruled"))
    assert not before["accept"].any() and before["label"].equals(after["label"])
    kept = after[after["accept"]]
    assert len(kept) > 50 and np.mean(kept["label"] != kept["path"].map(truths(kept["path"]))) <= 0.2
    assert acclimate.predict("ruled/portable.onnx", "new")[["label", "accept"]].equals(after[["label", "accept"]])

    command = [ACCLIMATE, "serve-model", "ruled/model.onnx", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as service:
        try:
            client = httpx.Client(base_url=re.search(r"http://\S+", service.stdout.readline())[0], trust_env=False)
            for folder, alarm in (("new", 0), ("night", 1)):
                files = [("file", (str(file), file.read_bytes())) for file in sorted(Path(folder).rglob("*.png"))]
                answer = client.post("/predict", files=files).json()
                assert alarm or [each["accept"] for each in answer["predictions"]] == after["accept"].tolist()
                assert f"acclimate_images_changed {alarm}.0" in client.get("/metrics").text
            assert client.get("/drift").json()["examples"][0].startswith("night/") and answer["model_version"]
            assert client.get("/v2/models/model/ready").json() == {"name": "model", "ready": True}
        finally:
            service.terminate()

    run("readapt", "ruled", "night", "--out", "again")
    again = acclimate.load("again").predictions()
    assert len(again) == 102 + 20 and (again["reliability"] == 1).sum() >= 15


def test_monitor_tells_other_shares_from_other_images(result):
    found = {name: json.loads(run("monitor", result.model, name, "--json")) for name in ("new", "new/red", "night")}
    assert [each["images_changed"] for each in found.values()] == [False, False, True]
    assert (found["new"]["shares_changed"], found["new/red"]["shares_changed"]) == (False, True)


def test_the_portable_file_is_plain(result):
    model = onnx.load(result.folder / "portable.onnx")
    onnx.checker.check_model(model)
    [image] = model.graph.input
    assert (model.ir_version, model.opset_import[0].version) == (8, 17)
    assert (image.name, onnx.helper.printable_type(image.type)) == ("image", "FLOAT, Nx3x32x32")
    assert not {"Resize", "Shape", "Expand", "Gelu"} & {node.op_type for node in model.graph.node}


def test_exports_carry_each_image_with_its_label(result):
    labels = dict(result.predictions()[["path", "label"]].values)
    for kind in ("label-studio", "fiftyone", "sorted", "bundle"):
        run("export", "first", kind, "--out", f"{kind}.zip")
        zipfile.ZipFile(f"{kind}.zip").extractall(kind)
    tasks = json.loads(Path("label-studio/tasks.json").read_text())
    assert {t["data"]["path"]: t["predictions"][0]["result"][0]["value"]["choices"][0] for t in tasks} == labels
    shown = Path("label-studio", tasks[7]["data"]["image"].removeprefix("/data/local-files/?d="))
    assert shown.read_bytes() == Path("field", tasks[7]["data"]["path"]).read_bytes()
    assert len(ElementTree.parse("label-studio/labelling-interface.xml").findall("Choices/Choice")) == 3
    listing = json.loads(Path("fiftyone/labels.json").read_text())
    entries = (listing["labels"][file.stem] for file in Path("fiftyone/data").iterdir())
    assert {each["attributes"]["path"]: listing["classes"][each["label"]] for each in entries} == labels
    assert len(list(Path("sorted").rglob("*.png"))) == len(labels)
    assert "BGR" in Path("bundle/MODEL_CARD.md").read_text("utf-8")
    assert "Acclimate report" in result._repr_html_() and "Verdict" in repr(result)


def test_moved_images_are_named_and_found_again(result, tmp_path):
    moved = Path("field").rename("elsewhere")
    try:
        with pytest.raises(acclimate.AcclimateError, match=r"150 images .* --images"):
            result.export("sorted", tmp_path / "a.zip")
        acclimate.load("first", images=[moved]).export("sorted", tmp_path / "a.zip")
    finally:
        moved.rename("field")


@pytest.mark.parametrize("architecture", ["test_resnet", "test_vit"])
def test_a_fine_tuned_state_dict_is_a_backbone(place, tmp_path, architecture):
    network, file = timm.create_model(architecture, num_classes=5).eval(), tmp_path / "tuned.pth"
    torch.save({"epoch": 3, "state_dict": {f"module.{k}": v for k, v in network.state_dict().items()}}, file)
    encoder = load_encoder(job_config({"backbone": file, "architecture": architecture}).backbone, 160)
    network.reset_classifier(0)
    pixels = torch.rand(1, 3, 160, 160)
    assert torch.equal(encoder.network(pixels), network(pixels))
    torch.save(network, file)
    with pytest.raises(acclimate.AcclimateError, match="could run code"):
        load_encoder(job_config({"backbone": file, "architecture": architecture}).backbone, 160)


def test_version():
    assert re.fullmatch(r"acclimate \d+\.\d+\.\d+\n", run("--version"))


def test_a_model_reads_later_images_with_its_jobs_bands(place):
    for file in [*Path("studio").rglob("*.png"), *Path("new").rglob("?.png")]:
        colours = np.asarray(Image.open(file))
        (deep := Path("six", file.with_suffix(".tif"))).parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(deep, np.dstack([255 - colours, colours]), photometric="minisblack", planarconfig="contig")
    Path("six/studio/red/0.tif").rename("six/studio/blue/stray.tif")
    with pytest.raises(acclimate.AcclimateError, match="no band 7"):
        acclimate.adapt("six/studio", "six/new", "bands", bands="7", **QUICK)
    result = acclimate.adapt("six/studio", "six/new", "bands", bands="4,5,6", **QUICK | {"steps": 150})
    assert ("blue/stray.tif", "red") in [(each.path, each.looks_like) for each in result.report.mislabelled]

    labels = acclimate.predict(result.model, "six/new")["label"].tolist()
    assert labels == result.predictions()["label"].tolist() and len(set(labels)) == 3
    result.export("bundle", "bands.zip")
    zipfile.ZipFile("bands.zip").extractall("deployed")
    lines = subprocess.check_output([sys.executable, "deployed/predict.py", "six/new"]).splitlines()
    assert [json.loads(line)["label"] for line in lines] == labels
