"""A version's file says what its draft says."""

import csv
import json
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import onnx
import pytest

from acclimate.core.contract.classes import add_class, merge_classes, rename_class
from acclimate.core.contract.goals import Goal
from acclimate.core.contract.result import read_report
from acclimate.core.export.model import model_bytes
from acclimate.core.export.portable import OPSET, write_portable
from acclimate.core.inference.model import OUTPUTS
from acclimate.core.learning import assessing
from acclimate.core.learning.draft import learn
from acclimate.core.learning.head import margins
from acclimate.core.learning.questions import ask
from acclimate.core.learning.versions import load_version, save_version
from acclimate.core.report.writing import WRITERS
from tests.core.jobs import answers_for, check_against_the_file, exported, outputs_of, truth

LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


def taught(draft, goal, classes=None, label=truth):
    answers = answers_for(draft, ask(draft, 30), label=label) + answers_for(draft, draft.queue.rows, "check", label)
    return learn(draft.evidence, classes or draft.classes, answers).checked(goal)


CHANGES = {
    "as they were": (lambda classes: classes, truth),
    "renamed": (lambda classes: rename_class(classes, "blue", "navy"), truth),
    "merged": (lambda classes: merge_classes(classes, "red", "green"), truth),
    "added": (lambda classes: add_class(classes, "lime", LONG_AGO), lambda path: truth(path).replace("green", "lime")),
    "green is none": (lambda classes: classes, lambda path: None if truth(path) == "green" else truth(path)),
}


@pytest.mark.parametrize("class_id", [None, "red"])
@pytest.mark.parametrize("change", CHANGES)
def test_every_output_of_a_saved_version_is_the_drafts(varied, varied_job, tmp_path, change, class_id):
    changed, label = CHANGES[change]
    draft = taught(varied, Goal(error=0.3, class_id=class_id), changed(varied.classes), label)
    save_version(draft, tmp_path / "version")
    file = exported(load_version(tmp_path / "version", draft.evidence), tmp_path)
    given = check_against_the_file(draft, file, varied_job.target)
    assert tuple(given) == OUTPUTS and given["accept"].any()
    assert given["unknown"].mean() > 0.2 or change != "green is none"
    size, chunks = model_bytes(draft)
    assert b"".join(chunks) == file.read_bytes() and size == file.stat().st_size


@pytest.mark.parametrize("class_id", [None, "red"])
def test_a_threshold_parts_the_images_in_the_file_as_on_the_page(varied, varied_job, tmp_path, class_id):
    draft = taught(varied, Goal(error=0.3, class_id=class_id))
    cut = np.quantile(margins(draft.scores(slice(None)), draft.goal_class), 0.7)
    strict = replace(draft, saved=(draft.calibration, draft.rule.model_copy(update={"threshold": float(cut)})))
    assert 0.1 < check_against_the_file(strict, exported(strict, tmp_path), varied_job.target)["accept"].mean() < 0.9


@pytest.mark.parametrize("goal", [None, Goal(error=0.3), Goal(error=0.3, class_id="red")])
def test_with_no_proof_the_file_accepts_nothing(varied, varied_job, tmp_path, goal):
    draft = varied.checked(goal) if goal else varied
    assert not check_against_the_file(draft, exported(draft, tmp_path), varied_job.target)["accept"].any()


def test_two_classes_that_tie_have_no_lead(varied, varied_job, tmp_path):
    weights = np.zeros_like(varied.head.weights)
    weights[-2, :2] = 0.5
    draft = replace(varied, head=replace(varied.head, weights=weights))
    check_against_the_file(draft, exported(draft, tmp_path), varied_job.target)


@pytest.mark.parametrize("class_id", [None, "red"])
def test_the_portable_file_gives_every_output_in_older_operators(varied, varied_job, tmp_path, class_id):
    file, portable = exported(taught(varied, Goal(error=0.3, class_id=class_id)), tmp_path), tmp_path / "portable.onnx"
    write_portable(file, portable)
    onnx.checker.check_model(model := onnx.load(portable), full_check=True)
    assert model.opset_import[0].version == OPSET
    norms = {len(node.input) for node in model.graph.node if node.op_type == "LayerNormalization"}
    assert norms == {3}  # onnxruntime 1.17 aborts on one that has no bias
    ours, theirs = (outputs_of(each, varied_job.target) for each in (file, portable))
    for name in OUTPUTS:
        np.testing.assert_allclose(theirs[name], ours[name], atol=1e-3, err_msg=name)


def test_the_table_the_report_and_the_model_have_one_set_of_figures(varied, tmp_path):
    draft = taught(varied, Goal(error=0.3))
    for name, write in WRITERS.items():
        write(draft, tmp_path / name)
    with (tmp_path / "predictions.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["label"] for row in rows] == [draft.names[each] for each in draft.labels.labels]
    assert [float(row["reliability"]) for row in rows] == draft.labels.reliability.tolist()
    metadata = {each.key: json.loads(each.value) for each in onnx.load(tmp_path / "model.onnx").metadata_props}
    report, measured = read_report(tmp_path), assessing.measurement(draft).accuracy
    assert (report.estimated_accuracy, report.rule, report.taught) == (measured, draft.rule, 30)
    assert metadata["provenance"]["estimated_accuracy"] == measured.model_dump()
    assert metadata["rule"] == draft.rule.model_dump()
    assert f"{measured.value:.0%}" in (tmp_path / "report.html").read_text(encoding="utf-8")
