"""Results' folders from release 0.3.0 on, as `folders.py` stores them. Their source and their weights are gone."""

import json
import shutil
import zipfile
from importlib.metadata import version
from pathlib import Path

import pytest

import acclimate
from tests.app.commanding import rows, truths
from tests.releases.folders import FOLDERS
from tests.samples import write_domain

STORED = {f"{version('acclimate')}.tar.xz", *(file.name for file in FOLDERS.iterdir())} - {"0.2.0.tar.xz"}


@pytest.fixture(params=sorted(STORED))
def stored(request, tmp_path, monkeypatch):
    shutil.unpack_archive(FOLDERS / request.param, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ACCLIMATE_HOME", str(tmp_path / "home"))
    return acclimate.load("result")


def test_it_shows_and_serves_what_it_stored(stored):
    then, report = rows("result/predictions.csv"), json.loads(Path("result/report.json").read_bytes())
    shown = stored.predictions()
    assert shown[["path", "label"]].values.tolist() == [[row["path"], row["label"]] for row in then]
    assert shown["reliability"].tolist() == pytest.approx([float(row["reliability"]) for row in then])
    assert stored.report.rule.is_guaranteed and stored.report.rule.threshold == report["rule"]["threshold"]
    labels = {row["path"]: row["label"] for row in then if row["answered"] == "false"}
    served = acclimate.predict(stored.model, "field").set_index("path")["label"]
    assert "scarlet" in set(served) and all(served[path] == labels[path] for path in served.index if path in labels)

    stored.export("bundle", "bundle.zip")
    assert zipfile.ZipFile("bundle.zip").read("model.onnx") == stored.model.read_bytes()


def test_it_goes_on_with_a_goal_more_answers_and_later_images(stored):
    ruled = stored.accept("ruled", 0.4)
    assert ruled.report.rule.is_guaranteed and ruled.compare(stored).verdict == "unchanged"
    answers = {path: label.replace("red", "scarlet") for path, label in truths(stored.ask(4)).items()}
    taught = stored.learn("taught", target_labels=answers)
    assert (stored.report.taught, taught.report.taught) == (6, 10)
    later = taught.adapt_to(write_domain(Path("next"), 2, seed=9, haze=25, noise=2), "later", adapt=False)
    assert len(later.predictions()) == len(stored.predictions()) + 6
