"""A result's folder that release 0.2.0 wrote. It learnt from 6 answers, and has a rule that 20 others guarantee."""

import json
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import acclimate
from acclimate.core.learning import assessing, predictions
from tests.app.commanding import rows, run, truths
from tests.samples import share_traces


@pytest.fixture
def old(tmp_path, monkeypatch):
    """Its images have moved to `studio` and `field`, in the current folder."""
    shutil.unpack_archive(Path(__file__).with_name("results") / "0.2.0.tar.xz", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ACCLIMATE_HOME", str(tmp_path / "home"))
    share_traces(tmp_path / "home" / "cache")
    job = json.loads((record := Path("result/acclimate-state/job.json")).read_text())
    record.write_text(json.dumps(job | {"places": [str(tmp_path / "gone" / name) for name in ("studio", "field")]}))
    return acclimate.load("result")


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_it_shows_what_it_stored_and_can_be_measured(old):
    stored = [json.loads(line) for line in Path("result/acclimate-state/predictions.jsonl").read_text().splitlines()]
    shown, version = old.predictions(), old.files.version
    for name in ("path", "label", "confidence", "reliability", "selected", "unknown", "answered"):
        assert shown[name].tolist() == [each[name] for each in stored]
    assert shown["u"].tolist() == [each["signals"]["u"] for each in stored]
    explained, evidence = predictions.explain(version, 3), stored[3]["evidence"]
    assert dict(explained.top_classes) == pytest.approx(dict(evidence["top_classes"]), abs=2e-4)
    assert (explained.votes, explained.source_neighbours[0].sha256) == (
        evidence["votes"],
        evidence["source_neighbours"][0],
    )
    assert old.report.rule == version.rule and version.rule.is_guaranteed
    assert not set(old.ask(60, "measure")) & set(shown[shown["answered"]]["path"])
    assert 10 <= assessing.measurement(version).images <= 20


def test_it_goes_on_without_its_images_and_stays_as_it_was(old):
    before = contents(old.folder)
    ruled = old.accept("ruled", 0.4)
    labels = acclimate.predict(ruled.model, "field")["label"].tolist()
    assert labels == [row["label"] for row in rows("result/predictions.csv")]
    assert ruled.report.rule.state == "proved" and ruled.compare(old).verdict == "unchanged"

    taught = old.learn("taught", target_labels=truths(old.ask(4)))
    assert (taught.report.taught, taught.report.rule.error, taught.report.rule.state) == (10, 0.3, "unchecked")
    shown, served = taught.predictions(), acclimate.predict(taught.folder / "portable.onnx", "field")
    assert shown["label"][~shown["answered"]].tolist() == served["label"][~shown["answered"]].tolist()

    old.export("bundle", "bundle.zip")
    with zipfile.ZipFile("bundle.zip") as bundle:
        assert bundle.read("model.onnx") == old.model.read_bytes()
        assert b"at most 30%" in bundle.read("MODEL_CARD.md")
    assert contents(old.folder) == before


def test_it_adapts_to_later_images(hub, old):
    run("readapt", "result", "field", "--images", "studio", "--out", "later")
    later = acclimate.load("later").report
    assert (later.taught, later.rule.error) == (6, 0.3) and later.evaluation.images >= 10


def test_features_that_are_not_the_files_own_are_made_again_from_the_images(old):
    exact = old.files.teachable.evidence.network(0).features[:, -5:-2]
    with np.load(file := Path("result/acclimate-state/candidates.npz")) as stored:
        arrays = dict(stored)
    np.savez(file, **arrays | {"features": arrays["features"][:, ::-1]})
    with pytest.raises(acclimate.AcclimateError, match="--images"):
        acclimate.load("result").ask()
    again = acclimate.load("result", images=["studio", "field"])
    assert np.allclose(again.files.teachable.evidence.network(0).features[:, -5:-2], exact, atol=1e-4)


@pytest.mark.parametrize("name", ["model.onnx", "report.json", "predictions.jsonl", "job.json", "candidates.npz"])
def test_a_cut_file_is_named(old, name):
    [file] = old.folder.rglob(name)
    os.truncate(file, file.read_bytes().index(b"\n", 9000) + 1 if name.endswith("l") else file.stat().st_size // 2)
    with pytest.raises(acclimate.AcclimateError, match=f"{name} is damaged"):
        acclimate.load("result").accept("next", 0.3)
    assert not Path("next").exists()


def test_a_folder_without_state_opens_and_says_why_it_cannot_go_on(old):
    Path("result/acclimate-state").rename("away")
    first = acclimate.load("result")
    assert len(first.predictions()) == 60 and "Verdict" in repr(first)
    with pytest.raises(acclimate.AcclimateError, match=r"release 0\.1\.0"):
        first.ask()
