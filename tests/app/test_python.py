"""`import acclimate`, and the commands that go on from a result."""

import json
import os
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

import acclimate
from acclimate.app.local.options import job_config
from acclimate.core.encoders.loading import load_encoder
from tests.app.commanding import fill_in, rows, run, truths, write_labels
from tests.app.running import ACCLIMATE
from tests.samples import QUICK, share_traces, write_domain


@pytest.fixture(scope="module")
def place(hub, tmp_path_factory):
    """A current folder with `studio`, `field`, later images in `new`, and those darkened in `night`."""
    folder = tmp_path_factory.mktemp("project")
    for seed, (name, count) in enumerate({"studio": 20, "field": 70, "new": 34}.items()):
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
    everything_is_red |= {path: "unknown" for path in everything_is_red if path.startswith("blue/")}
    return acclimate.adapt("studio", "field", "first", baseline=everything_is_red, **QUICK | {"steps": 150})


@pytest.fixture(scope="module")
def taught(result):
    run("ask", "first", "--out", "asked.csv")
    fill_in("asked.csv")
    run("learn", "first", "--target-labels", "asked.csv", "--out", "taught")
    return acclimate.load("taught")


@pytest.fixture(scope="module")
def ruled(taught):
    """It has all test images answered, and a proved goal."""
    return taught.accept("ruled", 0.25, eval_labels=truths(taught.ask(200, "measure")))


def refusal(call, *arguments, **options):
    with pytest.raises(acclimate.AcclimateError) as caught:
        call(*arguments, **options)
    return f"{caught.value.code}: {caught.value}"


def test_a_summary_leads_with_the_present_model_gives_no_unknown_figure_and_ends_with_the_next_step(result, ruled):
    lines = repr(result).splitlines()
    assert lines[1].startswith("Verdict against your present model: uncertain") and "Accuracy: not known yet" in lines
    assert lines[-1] == "Next: Label 20 images to teach the model. Run: acclimate ask first --out ask.csv"
    lines = repr(ruled).splitlines()
    assert lines[1].startswith("Verdict against your present model: improved") and "export ruled bundle" in lines[-1]


def test_teaching_and_measuring_use_different_images_and_all_files_agree(result, taught, ruled):
    asked, tests = truths(row["path"] for row in rows("asked.csv")), result.ask(200, "measure")
    assert not set(tests) & set(result.ask(200)) and ruled.report.evaluation.images == len(tests) > 40
    answers, before = taught.files.record.answers, result.predictions().set_index("path")["label"]
    assert [(each.draw, each.predicted) for each in answers] == [("picked", before[path]) for path in asked]

    shown, served = ruled.predictions(), acclimate.predict(ruled.model, "field")
    assert shown["label"].tolist() == [row["label"] for row in rows("ruled/predictions.csv")]
    assert dict(shown[shown["answered"]][["path", "label"]].values) == asked | truths(tests)
    columns, rest = ["path", "label", "unknown", "accept"], ~shown["answered"]
    assert shown[rest][columns].values.tolist() == served[rest][columns].values.tolist()
    assert np.allclose(shown[rest]["reliability"], served[rest]["reliability"], atol=2e-3)


def test_a_test_image_that_teaches_still_measures(taught, ruled):
    both = truths(taught.ask(5, "measure"))
    assert ruled.learn("both", target_labels=both).report.evaluation.images == ruled.report.evaluation.images


def test_a_present_models_label_that_is_no_class_counts_as_wrong(result, ruled):
    tests = result.ask(200, "measure")
    assert ruled.report.baseline.accuracy == pytest.approx(np.mean([path.startswith("red/") for path in tests]))


def test_a_table_is_read_by_the_chosen_columns_and_encoding(result):
    lines = "".join(
        f"{path},{label},{label.replace('blue', 'red')}\n" for path, label in truths(result.ask(20)).items()
    )
    Path("two.csv").write_text(f"path,espèce,other\n{lines}", encoding="cp1252")
    assert "See --label-column" in refusal(result.learn, "two", target_labels="two.csv", encoding="cp1252")
    flags = "--target-labels", "two.csv", "--label-column", "espèce", "--encoding", "cp1252"
    assert "column 'espèce', for the images in 'path'" in run("learn", "first", *flags, "--out", "two")
    arguments = "adapt", "studio", "field", "--out", "never", "--encoding", "cp1252", "--eval-labels", "two.csv"
    assert "'absent'" in refusal(run, *arguments, "--eval-labels-columns", "path", "absent")


def test_the_gates_pass_only_on_a_measurement(result, ruled):
    write_labels("few.csv", truths(result.ask(9, "measure")))
    assert "is not measured" in run(
        "learn", "first", "--eval-labels", "few.csv", "--out", "few", "--min-accuracy", 0, code=3
    )
    lows = {each.name: each.recall.low for each in ruled.report.evaluation.classes}
    weakest, best = min(lows, key=lows.get), max(lows, key=lows.get)
    gates = "--min-accuracy", ruled.report.evaluation.accuracy.low, "--min-recall", lows[best]
    assert f"the recall of '{weakest}' may be" in run("accept", "ruled", "--out", "all", *gates, code=3)
    run("accept", "ruled", "--recall", 0.5, "--class", best, "--out", "one", *gates)
    assert acclimate.load("one").report.rule.false_alarms
    assert refusal(result.learn, "own", eval_labels="first/predictions.csv").startswith("own_guesses")


def test_a_check_asks_for_what_bears_on_the_goal_and_is_no_random_sample(taught):
    assert refusal(taught.ask, 5, "check").startswith("no_goal")
    goal = taught.accept("goal", 0.25)
    assert goal.report.rule.state == "checking" and not goal.predictions().query("not answered")["accept"].any()
    assert "--purpose check" in goal.next_step and set(goal.ask(200, "check")) <= set(goal.ask(200, "measure"))
    chances = goal.predictions().set_index("path")["reliability"]
    surest = chances[goal.ask(200, "measure")].nlargest(15).index
    assert goal.accept("surest", eval_labels=truths(surest)).report.evaluation is None


def test_a_goal_stays_unchecked_once_the_model_changes(ruled):
    later = ruled.learn("later", target_labels=truths(ruled.ask(3)))
    assert (later.report.rule.error, later.report.rule.state) == (0.25, "unchecked")
    assert not acclimate.predict(later.model, "new/red")["accept"].any()
    assert later.rule().state == "proved" and len(later.accept("again").files.version.tries) == 2


def test_taking_back_a_wrong_table_gives_the_model_as_it_was(taught):
    paths = [*(row["path"] for row in rows("asked.csv")[:8]), *taught.ask(8)]
    wrong = write_labels("wrong.csv", dict.fromkeys(paths, "blue"))
    assert "The table changes" in run("learn", "taught", "--target-labels", wrong, "--out", "spoilt")
    twice = acclimate.load("spoilt").learn("twice", target_labels=wrong)
    assert not twice.predictions().equals(taught.predictions())
    run("learn", "twice", "--take-back", wrong, "--out", "undone")
    for name in ("predictions.csv", "report.json", "model.onnx"):
        assert Path("undone", name).read_bytes() == Path("taught", name).read_bytes()
    assert refusal(taught.learn, "never", take_back=paths).startswith("no_answers")


def test_classes_can_be_added_renamed_and_merged(result):
    reds = [path for path in result.ask(30) if path.startswith("red/")]
    assert "--new-class" in refusal(result.learn, "typo", target_labels={reds[0]: "pink"})
    none = result.learn("none", target_labels={reds[0]: None})
    write_labels("pink.csv", dict.fromkeys(reds[1:], "pink"))
    changes = "--new-class", "pink", "--rename-class", "red==1+1", "--merge-class", "green=blue"
    run("learn", "none", "--target-labels", "pink.csv", "--out", "pink", *changes)
    pink = acclimate.load("pink")
    assert [each.name for each in pink.report.classes] == ["blue", "=1+1", "pink"]
    assert reds[0] not in none.ask(200) and pink.ask(1) == [reds[0]]
    assert acclimate.predict(pink.model, "new/red")["label"].mode()[0] == "pink"
    assert set(acclimate.predict(pink.model, "new/green")["label"]) <= {"blue", "=1+1", "pink"}


def test_going_on_needs_neither_torch_nor_images_nor_the_parent(taught, tmp_path):
    child = taught.learn(tmp_path / "child", take_back=[rows("asked.csv")[0]["path"]])
    [backbone] = child.folder.rglob("*backbone.pb")
    assert backbone.stat().st_nlink > 1 and child.report.taught == 19
    script = """
import sys, acclimate
first = acclimate.load("child")
second = first.learn("a", eval_labels={p: p.split("/")[0] for p in first.ask(20, "measure")}).accept("b", 0.3)
print(second.compare(first).verdict, len(second.ask()), "torch" in sys.modules)
"""
    hidden = [Path(name).rename(f"hidden {name}") for name in ("field", "studio", "first", "taught")]
    try:
        assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"unchanged 20 False\n"
    finally:
        for folder in hidden:
            folder.rename(folder.name.removeprefix("hidden "))


def test_a_cut_or_missing_file_is_named_and_never_used(taught, tmp_path):
    def use_all(folder):
        result = acclimate.load(folder)
        result.export("bundle", folder / "bundle.zip")
        result.learn(folder / "next", target_labels=truths(result.ask(1)))

    names = sorted(str(file.relative_to("taught")) for file in Path("taught").rglob("*.*"))
    for number, name in enumerate(name for name in names if name not in ("predictions.csv", "portable.onnx")):
        file = shutil.copytree("taught", tmp_path / str(number)) / name
        os.truncate(file, file.stat().st_size // 2) if number % 3 else file.unlink()
        assert re.match(f"damaged_file: .*{re.escape(name)}", refusal(use_all, tmp_path / str(number)))
        assert not (tmp_path / str(number) / "next").exists()


def test_a_smaller_file_proves_its_own_decisions(ruled):
    assert "test images prove that" in run("export", "ruled", "fp16", "--out", "small.onnx")
    assert acclimate.predict("small.onnx", "new/red")["accept"].any()


def test_a_wished_time_is_kept_by_later_results_and_fast_says_if_it_misses_one(taught):
    run("learn", "taught", "--milliseconds", "0.0001", "--out", "hurried")
    later = acclimate.load("hurried").learn("hurried-more", target_labels=truths(taught.ask(1)))
    assert later.files.version.milliseconds == 0.0001 and "in use" in run("networks", "hurried")
    assert later.learn("unhurried", milliseconds=0).files.version.milliseconds is None
    assert "That misses the 0.0001 ms" in run(
        "export", "taught", "fast", "--milliseconds", "0.0001", "--out", "fast.onnx"
    )
    fast, whole = (acclimate.predict(each, "new")["label"] for each in ("fast.onnx", taught.model))
    assert np.mean(fast == whole) > 0.9
    assert "only for the format fast" in refusal(lambda: taught.export("int8", "never.onnx", milliseconds=5))


def test_from_a_goal_through_a_service_to_a_drift_alarm_and_a_new_job(taught, ruled):
    assert ruled.report.rule.is_guaranteed and ruled.compare(taught).verdict == "unchanged"
    before, after = (acclimate.predict(each.model, "new") for each in (taught, ruled))
    assert not before["accept"].any() and before["label"].equals(after["label"])
    kept = after[after["accept"]]
    assert len(kept) > 30 and np.mean(kept["label"] != kept["path"].map(truths(kept["path"]))) <= 0.25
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

    moved, lost = Path("field").rename("moved"), Path("moved", ruled.ask(1)[0])
    Path("field").mkdir()
    lost.rename("lost")
    try:
        assert "without 1 earlier image" in run("readapt", "ruled", "night", "--out", "night model", "--images", moved)
        assert "102 images joined" in run("readapt", "ruled", "new", "--out", "new model")
    finally:
        Path("lost").rename(lost)
        moved.replace("field")
    later = acclimate.load("night model")
    first = len(ruled.predictions())
    assert (len(later.predictions()), later.report.taught, later.report.evaluation) == (102 + first - 1, 20, None)
    assert [(each.images, each.images_changed) for each in later.arrivals()] == [(first - 1, None), (102, True)]
    joined = acclimate.load("new model")
    assert joined.report.rule.threshold == ruled.report.rule.threshold
    assert (
        sorted(joined.predictions()[first:][["path", "accept"]].values.tolist())
        == after[["path", "accept"]].values.tolist()
    )
    assert (later.report.rule.error, later.report.rule.state) == (0.25, "unchecked")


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


def test_exports_carry_each_image_with_its_label_or_answer(ruled):
    odd = next(path for path in ruled.ask(40) if path.startswith("red/"))
    result = ruled.learn("corrected", target_labels={odd: "blue"})
    labels = dict(result.predictions()[["path", "label"]].values)
    for kind in ("label-studio", "fiftyone", "sorted", "bundle"):
        run("export", "corrected", kind, "--out", f"{kind}.zip")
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
    assert Path("field", odd).read_bytes() in map(Path.read_bytes, Path("sorted/blue").iterdir())
    card, measured = Path("bundle/MODEL_CARD.md").read_text("utf-8"), result.report.evaluation
    for share in (measured.accuracy, *(each.recall for each in measured.classes), measured.classes[0].precision):
        assert f"{share.value:.1%} ({share.low:.1%} to {share.high:.1%})" in card
    assert [file.name for file in Path("bundle").glob("*.onnx")] == ["model.onnx"]
    assert "BGR" in card and "not yet checked" in card
    assert "Acclimate report" in result._repr_html_() and "Verdict" in repr(result)


def test_moved_images_are_named_and_found_again(result, tmp_path):
    moved = Path("field").rename("elsewhere")
    try:
        with pytest.raises(acclimate.AcclimateError, match=r"210 images .* --images"):
            result.export("sorted", tmp_path / "a.zip")
        acclimate.load("first", images=[moved]).export("sorted", tmp_path / "a.zip")
    finally:
        moved.rename("field")


@pytest.mark.parametrize("architecture", ["test_resnet", "test_vit"])
def test_a_fine_tuned_state_dict_is_a_backbone(place, tmp_path, architecture):
    network, file = timm.create_model(architecture, num_classes=5).eval(), tmp_path / "tuned.pth"
    torch.save({"epoch": 3, "state_dict": {f"module.{k}": v for k, v in network.state_dict().items()}}, file)
    settings = {"backbone": file, "architecture": architecture, "mean": "0,0.2,1", "std": 0.2}
    encoder = load_encoder(job_config(settings).backbone, 160)
    assert (encoder.mean.flatten().tolist(), encoder.std.flatten().tolist()) == ([0, 51, 255], [51] * 3)
    assert "from 0 to 1" in refusal(job_config, settings | {"std": "58.4"})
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
