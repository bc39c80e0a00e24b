import csv
import json
from dataclasses import replace
from pathlib import Path

import pytest

from acclimate.core.data.imageset import ImageRecord
from benchmarks.table import main
from benchmarks.table_data import BENCHMARKS, pose
from benchmarks.table_results import Run, summarise
from benchmarks.table_variants import ABLATIONS, variant_config
from tests.samples import QUICK, write_domain

pytestmark = pytest.mark.usefixtures("hub")

LAYOUTS = {
    "office31": ["amazon/images", "dslr/images", "webcam/images"],
    "office-home": ["Art", "Clipart", "Product", "Real World"],
    "visda": ["train", "validation"],
    "domainnet": ["real", "clipart", "painting", "sketch"],
    "folders": ["day", "night"],
}


def write_benchmark(name, data):
    for seed, domain in enumerate(LAYOUTS[name]):
        files = sorted(write_domain(data / domain, per_class=4, seed=seed).rglob("*.png"))
        if name == "domainnet":
            for split, listed in (("train", files[1:]), ("test", files[:1])):
                lines = [f"{file.relative_to(data).as_posix()} 0\n" for file in listed]
                (data / f"{domain}_{split}_mini.txt").write_text("".join(lines))


def table(name, folder, *arguments, steps=2):
    if not (folder / "data").exists():
        write_benchmark(name, folder / "data")
    config = json.dumps(QUICK | {"steps": steps})
    main([name, str(folder / "data"), "--out", str(folder / "out"), "--config", config, *arguments])
    with (folder / "out" / "table.csv").open() as file:
        return {(row["method"], row["task"], row["score"]): row for row in csv.DictReader(file)}


@pytest.mark.parametrize(
    ("name", "tasks", "classes", "headline"),
    [
        ("office31", 6, 3, "overall"),
        ("office-home", 12, 3, "overall"),
        ("visda", 1, 3, "class mean"),
        ("domainnet", 12, 1, "class mean"),
        ("folders", 2, 3, "overall"),
    ],
)
def test_each_published_layout(tmp_path, name, tasks, classes, headline):
    cells = table(name, tmp_path, "--methods", "source-only")
    assert len(cells) == tasks * (2 + classes) + 2
    assert (tmp_path / "out" / "table.md").read_text().startswith(f"## Accuracy, %: {headline}\n")
    assert not list(tmp_path.rglob("*.onnx"))


def test_it_resumes_without_repeating_a_run(tmp_path, capsys):
    first = table("visda", tmp_path, "--methods", "mcc", steps=40)["mcc", "mean", "overall"]
    assert float(first["mean"]) > 80 and first["spread"] == ""
    capsys.readouterr()
    both = table("visda", tmp_path, "--methods", "mcc", "--seeds", "0", "1", steps=40)["mcc", "mean", "overall"]
    assert [line.split(":")[1] for line in capsys.readouterr().out.splitlines()] == ["validation mcc seed 1"]
    assert both["seeds"] == "2" and both["spread"] != ""


def test_a_later_command_adds_to_the_table_and_can_export(tmp_path):
    table("visda", tmp_path, "--methods", "dann")
    assert {method for method, _, _ in table("visda", tmp_path, "--methods", "mcc", "--export")} == {"dann", "mcc"}
    assert [file.parent.name for file in (tmp_path / "out" / "runs").rglob("model.onnx")] == ["mcc 0"]


def test_every_ablation_runs_by_name(tmp_path):
    assert {method for method, _, _ in table("visda", tmp_path, "--methods", *ABLATIONS)} == set(ABLATIONS)
    assert len({variant_config(name, {}, 0) for name in ABLATIONS}) == len(ABLATIONS)
    options = variant_config("utep-no-pce", {"utep": {"passes": 5}}, 0).utep
    assert (options.passes, options.pce) == (5, False)


def test_other_settings_an_unknown_task_and_a_missing_domain_are_refused(tmp_path, capsys):
    table("visda", tmp_path, "--methods", "mcc")
    for arguments, message in ((["--setting", "1%"], "other settings"), (["--tasks", "a:b"], "train:validation")):
        with pytest.raises(SystemExit):
            table("visda", tmp_path, *arguments)
        assert message in capsys.readouterr().err
    with pytest.raises(SystemExit):
        main(["office31", str(tmp_path), "--out", str(tmp_path / "new"), "--config", json.dumps(QUICK)])
    assert "'amazon' has no images" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("setting", "source", "given", "scored"),
    [("unsupervised", 300, 0, 300), ("1%", 300, 3, 297), ("3-shot", 6, 0, 294)],
)
def test_a_label_trains_or_scores_but_never_both(setting, source, given, scored):
    images = [ImageRecord(str(number), "", Path(), "ab"[number // 150]) for number in range(300)]
    job = pose(setting, [replace(image, path=f"source/{image.path}") for image in images], images, seed=0)
    trained = {image.path for image in job.source.images} | set(job.target_labels)
    assert (len(job.source.images), len(job.target_labels), len(job.eval_labels)) == (source, given, scored)
    assert not trained & set(job.eval_labels) and not job.target.classes
    assert BENCHMARKS["office31"].tasks("3-shot") == ["amazon:amazon", "dslr:dslr", "webcam:webcam"]


def test_the_summary():
    results = [("a:b", 0, 50), ("b:a", 0, 70), ("a:b", 1, 60), ("b:a", 1, 80), ("a:b", 2, 100)]
    runs = [
        Run(task=task, method="m", seed=seed, overall=overall, by_class={"x": 100, "y": 0}, seconds=0, epochs=[])
        for task, seed, overall in results
    ]
    cells = summarise(runs)
    assert str(cells["m", "a:b", "overall"]) == "70.0 ± 26.5"
    assert str(cells["m", "mean", "overall"]) == "65.0 ± 7.1", "seed 2 has not finished both tasks"
    assert cells["m", "b:a", "class mean"].mean == 50
