"""`predict`, `evaluate` and `explain`."""

import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from acclimate.app.commands import evaluate
from acclimate.app.commands.cli import cli
from acclimate.app.local.terminal import console
from acclimate.core.errors import AcclimateError
from tests.app import commanding
from tests.app.serving.stand_ins import colour_model


def run(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def predict(model_file, tmp_path):
    def predict(place):
        said = run("predict", model_file, place, "--out", tmp_path / "labels.csv")
        with (tmp_path / "labels.csv").open(newline="") as table:
            return said, {row["path"]: (row["label"], row["confidence"]) for row in csv.DictReader(table)}

    return predict


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_streams_to_the_folders_labels(predict, target_folder, tmp_path, kind):
    folder = shutil.copytree(target_folder, tmp_path / "images")
    (folder / "cut.png").write_bytes((folder / "red/0.png").read_bytes()[:100])
    (folder / "notes.txt").write_text("not an image, and no fault")
    said, labels = predict(shutil.make_archive(tmp_path / "images", kind, folder))
    assert (labels, len(labels)) == (predict(target_folder)[1], 36)
    assert (said.count("Skipped"), "cut.png" in said, "ExecutionProvider" in said) == (1, True, True)
    assert "drifted" not in said


@pytest.mark.parametrize("kind", [None, "gztar"])
def test_masks_are_left_out_as_adapt_leaves_them_out(predict, model_file, tmp_path, kind):
    (folder := tmp_path / "images" / "red").mkdir(parents=True)
    for number in range(3):
        pixels = np.random.default_rng(number).integers(0, 256, (16, 16, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.png")
        Image.fromarray(pixels[..., 0] > 99).save(folder / f"{number}_mask.png")
    place = shutil.make_archive(tmp_path / "packed", kind, folder.parent) if kind else folder.parent
    said, labels = predict(place)
    assert sorted(labels) == [f"red/{number}.png" for number in range(3)] and said.count("It is a mask") == 3
    assert json.loads(run("evaluate", model_file, place, "--json"))["images"] == 3


def test_other_images_raise_the_drift_warning(predict, tmp_path):
    (tmp_path / "others").mkdir()
    for colour in ("yellow", "magenta", "cyan", "black", "white", "gray"):
        Image.new("RGB", (32, 32), colour).save(tmp_path / "others" / f"{colour}.png")
    assert "These images have drifted" in predict(tmp_path / "others")[0]


def test_no_images_leave_no_table(predict, tmp_path):
    with pytest.raises(AcclimateError, match="No images"):
        predict(tmp_path)
    assert not list(tmp_path.iterdir())


def test_evaluate_counts_what_predict_labels(predict, model_file, target_folder, tmp_path):
    folder = shutil.copytree(target_folder, tmp_path / "wrapper" / "test")
    (folder / "red").rename(folder / "RED")
    for number in range(3):
        (folder / f"blue/{number}.png").rename(folder / f"green/blue {number}.png")
    shutil.copytree(folder / "RED", folder / "pink")
    labels = {path: label for path, (label, _) in predict(folder)[1].items()}
    confusion = [
        [sum(path.lower().startswith(true) and label == given for path, label in labels.items()) for given in names]
        for names in [("blue", "green", "red", "pink")]
        for true in names
    ]

    outcome = json.loads(run("evaluate", model_file, folder.parent, "--json", "--baseline", model_file))
    assert (outcome["confusion"], outcome["skipped"], outcome["lacking"]) == (confusion, [], ["pink"])
    assert outcome["accuracy"]["low"] < outcome["accuracy"]["value"] == np.trace(confusion) / 48 < 1
    assert outcome["classes"][1]["recall"] == confusion[1][1] / 15
    assert (outcome["baseline"]["accuracy"], outcome["baseline"]["p_value"]) == (outcome["accuracy"], 1)
    assert f"{np.trace(confusion) / 48:.1%}" in run("evaluate", model_file, folder)


def test_evaluate_takes_a_table_for_a_flat_folder(model_file, target_folder, tmp_path):
    with pytest.raises(AcclimateError, match="--labels"):
        run("evaluate", model_file, target_folder / "red")
    (tmp_path / "labels.csv").write_text("Path;Label\n0.png;red\n1.png;Red\n")
    said = run("evaluate", model_file, target_folder / "red", "--labels", tmp_path / "labels.csv", "--json")
    assert [each["images"] for each in json.loads(said)["classes"]] == [0, 0, 2]
    (table := tmp_path / "labels.csv").write_text("path,first,second\n0.png,red,red\n1.png,blue,red\n2.png,red,pink\n")
    with pytest.raises(AcclimateError, match=r"'first', 'second'.*as the label column"):
        run("evaluate", model_file, target_folder / "red", "--labels", table)
    chosen = "evaluate", model_file, target_folder / "red", "--labels", table, "--label-column", "second"
    assert json.loads(run(*chosen, "--json"))["accuracy"]["value"] == 2 / 3
    said = commanding.run(*chosen, "--min-recall", 0.1, code=3)
    assert "the recall of 'pink' may be as low as 0.0%" in said and "the recall of 'red'" not in said
    assert "the recall of 'green' is not measured" in said


@pytest.mark.parametrize("is_zipped", [False, True])
def test_evaluate_lists_an_unreadable_image_and_scores_the_rest(model_file, target_folder, tmp_path, is_zipped):
    folder, table = shutil.copytree(target_folder / "red", tmp_path / "images"), tmp_path / "labels.csv"
    (folder / "0.png").write_bytes((folder / "0.png").read_bytes()[:100])
    place = shutil.make_archive(folder, "zip", folder) if is_zipped else folder
    table.write_text("path,label\n" + "".join(f"{number}.png,red\n" for number in range(12)))
    outcome = json.loads(run("evaluate", model_file, place, "--labels", table, "--baseline", model_file, "--json"))
    assert outcome["skipped"] == [{"path": "0.png", "reason": "The image is cut short or damaged."}]
    assert (outcome["images"], outcome["baseline"]["accuracy"]) == (11, outcome["accuracy"])

    table.write_text("path,label\n0.png,red\n1.png,red\nabsent.png,red\n")
    with pytest.raises(AcclimateError, match=r"1 row .* no image has the path 'absent\.png'"):
        run("evaluate", model_file, place, "--labels", table)


def test_evaluate_compares_on_the_images_that_both_models_read(model_file, target_folder, tmp_path, monkeypatch):
    folder, label = shutil.copytree(target_folder, tmp_path / "images"), evaluate._label

    def label_then_damage(*arguments):
        labelled = label(*arguments)
        (folder / "red/0.png").write_bytes(b"")
        return labelled

    monkeypatch.setattr(evaluate, "_label", label_then_damage)
    outcome = json.loads(run("evaluate", model_file, folder, "--baseline", model_file, "--json"))
    assert [each["path"] for each in outcome["skipped"]] == ["red/0.png"]
    assert (outcome["images"], outcome["baseline"]["accuracy"]) == (35, outcome["accuracy"])


def test_explain_marks_the_class_that_is_asked_for_and_spares_its_inputs(tmp_path, monkeypatch):
    monkeypatch.setattr(console, "stderr", False)  # An earlier test's --json stays in force within one process.
    model, image, out = tmp_path / "model.onnx", tmp_path / "image.png", tmp_path / "maps" / "heat.png"
    model.write_bytes(colour_model())
    picture = Image.new("RGB", (60, 60), "red")
    picture.paste("blue", (40, 0, 60, 60))
    picture.save(image)
    for flags, shown, is_left in ([], "red", True), (["--class", "blue"], "blue", False):
        said = run("explain", model, image, "--out", out, *flags)
        assert f"is 'red'. Wrote the heat map for '{shown}'" in said
        yellowness = np.asarray(Image.open(out), int) @ [1, 1, -2]
        assert (yellowness[:, :200].mean() > yellowness[:, -100:].mean()) == is_left
    for taken in (model, tmp_path / "maps" / ".." / "image.png"):
        with pytest.raises(AcclimateError, match="overwrite"):
            run("explain", model, image, "--out", taken)
