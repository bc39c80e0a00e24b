"""One scenario gives the same labels and figures through Python, the commands and REST.

It adapts, answers, takes back a wrong table, saves, sets a goal, and exports.
"""

import io
import json
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

import acclimate
from acclimate.core.contract.result import RESULT_FILES
from tests.app.commanding import fill_in, run, truths, write_labels
from tests.app.running import ACCLIMATE, environment
from tests.samples import QUICK, share_traces, write_domain

ERROR = 0.3


@pytest.fixture(scope="module")
def project(hub, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fronts")
    write_domain(folder / "studio", 14, seed=11, noise=1.5)
    write_domain(folder / "field", 40, seed=12, haze=25, noise=1.5)
    share_traces(folder / "home" / "cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACCLIMATE_HOME", str(folder / "home"))
        patch.chdir(folder)
        yield folder


@pytest.fixture(scope="module")
def by_python(project):
    first = acclimate.adapt("studio", "field", "python/first", **QUICK)
    taught = first.learn("python/taught", target_labels=truths(first.ask(12)))
    wrong = dict.fromkeys(taught.ask(6), "blue")
    undone = taught.learn("python/spoilt", target_labels=wrong).learn("python/undone", take_back=wrong)
    last = undone.accept("python/last", ERROR, eval_labels=truths(undone.ask(100, "measure")))
    last.export("sorted", "python/sorted.zip")
    assert last.report.rule.is_guaranteed and last.report.taught == 12
    return outcome(lambda name: (last.folder / name).read_bytes(), Path("python/sorted.zip").read_bytes())


def outcome(read, sorted_zip):
    report = json.loads(read("report.json"))
    figures = ("verdict", "verdict_reason", "estimated_accuracy", "evaluation", "classes", "rule", "taught", "warnings")
    Path("downloaded.onnx").write_bytes(read("model.onnx"))
    return {name: report[name] for name in figures} | {
        "predictions": read("predictions.csv").splitlines(),
        "served": acclimate.predict("downloaded.onnx", "field").values.tolist(),
        "sorted": zipfile.ZipFile(io.BytesIO(sorted_zip)).namelist(),
    }


def downloaded(server, version_id):
    def read(route):
        return server.api.get(f"/jobs/{version_id}/{route}").raise_for_status().content

    return outcome(lambda name: read(f"files/{name}"), read("sorted.zip?unknown=true"))


def test_the_commands_give_what_python_gives(by_python):
    Path("job.json").write_text(json.dumps(QUICK))
    run("adapt", "studio", "field", "--out", "first", "--config", "job.json")
    run("ask", "first", "--count", 12, "--out", "asked.csv")
    fill_in("asked.csv")
    run("learn", "first", "--target-labels", "asked.csv", "--out", "taught")
    run("ask", "taught", "--count", 6, "--out", "wrong.csv")
    write_labels("wrong.csv", dict.fromkeys(fill_in("wrong.csv"), "blue"))
    run("learn", "taught", "--target-labels", "wrong.csv", "--out", "spoilt")
    run("learn", "spoilt", "--take-back", "wrong.csv", "--out", "undone")
    run("ask", "undone", "--purpose", "measure", "--count", 100, "--out", "tests.csv")
    fill_in("tests.csv")
    run("accept", "undone", "--error", ERROR, "--eval-labels", "tests.csv", "--out", "last")
    run("export", "last", "sorted", "--out", "sorted.zip")
    assert outcome(lambda name: Path("last", name).read_bytes(), Path("sorted.zip").read_bytes()) == by_python


def test_rest_gives_what_python_gives(server, by_python):
    folders = {"source": "studio", "target": "field"}
    ids = server.add_domains({kind: Path(shutil.make_archive(name, "zip", name)) for kind, name in folders.items()})
    job = server.outcome(server.post("/jobs", json=ids | {"config": QUICK})["id"])
    model = f"/models/{job['model_id']}"

    def answer(purpose, size, label=None):
        batch = server.post(f"{model}/batches", json={"purpose": purpose, "size": size})
        images = [each["image"] for each in batch["images"]]
        labels = {each["sha256"]: label or each["path"].split("/")[0] for each in images}
        server.post(f"/batches/{batch['id']}/answers", json={"labels": labels})
        return batch["id"]

    answer("improve", 12)
    wrong = answer("improve", 6, "blue")
    server.post(f"/jobs/{job['id']}/learn")
    server.post(f"/batches/{wrong}/undo")
    undone = server.post(f"/jobs/{job['id']}/learn")
    answer("measure", 100)
    assert downloaded(server, server.post(f"/jobs/{undone['id']}/rule", json={"error": ERROR})["id"]) == by_python


def imported(server, folder, *flags):
    command = [ACCLIMATE, "import", folder, *flags]
    said = subprocess.check_output(command, env=environment(server.home), text=True)
    model = server.get(f"/models/{said.split('/model?id=')[1].split()[0]}")
    [version] = model["versions"]
    return model, version["id"]


def test_an_imported_result_is_the_same_model(server, by_python):
    model, version_id = imported(server, "python/last")
    assert downloaded(server, version_id) == by_python and model["goal"]["error"] == ERROR
    for name in RESULT_FILES:
        assert server.api.get(f"/jobs/{version_id}/files/{name}").content == Path("python/last", name).read_bytes()
    draft = server.get(f"/models/{model['id']}/predictions", sort="path", limit=1000)["items"]
    assert [each["label"] for each in draft] == acclimate.load("python/last").predictions()["label"].tolist()


def test_an_imported_result_of_an_earlier_release_keeps_its_files_and_goes_on(server, project):
    shutil.unpack_archive(Path(__file__).parents[1] / "releases/results/0.2.0.tar.xz", "old")
    model, version_id = imported(server, "old/result", "--images", "old/studio", "--images", "old/field")
    for name in RESULT_FILES:
        assert server.api.get(f"/jobs/{version_id}/files/{name}").content == Path("old/result", name).read_bytes()
    server.api.put(f"/models/{model['id']}/predictions/0/answer", json={"label": "red"}).raise_for_status()
    version_id = server.post(f"/jobs/{version_id}/learn")["id"]
    assert server.get(f"/jobs/{version_id}/predictions/0")["prediction"]["label"] == "red"
    Path("new.onnx").write_bytes(server.api.get(f"/jobs/{version_id}/files/model.onnx").content)
    assert len(acclimate.predict("new.onnx", "old/field")) == 60
