import io
import json
import zipfile
from itertools import product
from operator import itemgetter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from acclimate.core.contract.result import PREDICTIONS_FILE, read_predictions
from acclimate.core.data.imageset import ImageRecord
from acclimate.core.errors import AcclimateError
from acclimate.tasks.datasets import datasets, thumbnails
from acclimate.tasks.downloads import annotations, sorted_target
from acclimate.tasks.errors import Damaged, NotFound
from acclimate.tasks.jobs import jobs, lifecycle
from acclimate.tasks.results import index, predictions
from acclimate.tasks.results.predictions import Predictions, Selection
from acclimate.tasks.results.publishing import publish


@pytest.mark.parametrize("descending", [False, True])
def test_pages_are_sorted_by_any_signal_with_gaps_last(workspace, done, descending):
    for name in ("μ", "votes", "r", "confidence"):
        selection = Selection(sort=name, descending=descending)
        pages = [predictions.browse(workspace, done, selection, offset=at, limit=10) for at in range(0, 40, 10)]
        shown = [item for page in pages for item in page.items]
        values = [(item.signals | {"confidence": item.confidence})[name] for item in shown]
        present = sorted((value for value in values if value is not None), reverse=descending)
        assert values == present + [None] * (name == "μ")
        assert len({item.position for item in shown}) == pages[0].total == 36


def test_filters_combine(workspace, done):
    page = predictions.browse(workspace, done, Selection(label="red", selected=False, min_reliability=0.8))
    assert [item.position for item in page.items] == [29, 31, 33, 35]
    page = predictions.browse(workspace, done, Selection(selected=True, selected_by="a"))
    assert [(item.position, item.selections) for item in page.items] == [(at, {"a": True}) for at in range(3)]
    with pytest.raises(AcclimateError, match="μ, votes, r"):
        predictions.browse(workspace, done, Selection(sort='"]; --'))


@pytest.fixture
def small_pieces(monkeypatch):
    """The first has a signal with no value at all."""
    monkeypatch.setattr(index, "_ROWS_AT_ONCE", 1)


def test_every_filter_in_every_order_gives_what_sorting_the_file_gives(small_pieces, workspace, done, result_folder):
    rows = [vars(each) | each.signals | {"at": at} for at, each in enumerate(read_predictions(result_folder))]
    stored, sorts = Predictions(workspace, done), (*index.SORT_COLUMNS, "μ", "votes", "r")
    for sort, descending, label, selected, unknown in product(
        sorts, (False, True), (None, "red", "no class"), *[(None, False, True)] * 2
    ):
        filters = {"label": label, "selected": selected, "unknown": unknown}
        passing = [row for row in rows if all(value in (None, row[key]) for key, value in filters.items())]
        ranked = sorted((row for row in passing if row[sort] is not None), key=itemgetter(sort), reverse=descending)
        order, places = stored.chosen(Selection(sort=sort, descending=descending, **filters))
        assert order[places].tolist() == [row["at"] for row in ranked + [row for row in passing if row[sort] is None]]
    assert [predictions.adjacent(workspace, done, Selection(selected=True), at) for at in (0, 7)] == [(34, 2), (34, 0)]
    assert not stored.by_hash(["", "g" * 64, "é", rows[0]["sha256"] + "0"])
    with pytest.raises(NotFound):
        predictions.explain(workspace, done, 36)


def test_an_image_that_did_not_train_has_no_signals_and_comes_last(workspace, job, result_folder):
    first, *rest = read_predictions(result_folder)
    lines = [f"{each.model_dump_json()}\n" for each in (first.model_copy(update={"signals": {}}), *rest)]
    (result_folder / PREDICTIONS_FILE).write_text("".join(lines))
    publish(lifecycle.claim(workspace, job.id), result_folder)
    last = predictions.browse(workspace, job.id, Selection(sort="votes")).items[-1]
    assert (last.position, last.signals) == (0, dict.fromkeys(rest[0].signals))
    assert predictions.browse(workspace, job.id, Selection(selected=False, selected_by="a")).total == 33


def test_a_damaged_index_is_made_again_and_damaged_predictions_are_named(workspace, done):
    before, files = predictions.browse(workspace, done), Predictions(workspace, done).job.files
    workspace.storage.place(files[index.INDEX_FILE]).write_bytes(b"cut")
    assert predictions.browse(workspace, done) == before
    workspace.storage.place(files[PREDICTIONS_FILE]).write_bytes(b"cut")
    with pytest.raises(Damaged, match=PREDICTIONS_FILE):
        predictions.browse(workspace, done)


def test_other_tools_get_every_label_and_image(workspace, done, target_folder):
    shown = predictions.browse(workspace, done).items
    studio, fiftyone = (
        zipfile.ZipFile(io.BytesIO(b"".join(annotations.as_zip(workspace, done, tool)))) for tool in annotations.FORMATS
    )
    tasks, dataset = json.loads(studio.read("tasks.json")), json.loads(fiftyone.read("labels.json"))
    for image, task, (name, entry) in zip(shown, tasks, dataset["labels"].items(), strict=True):
        [predicted] = task["predictions"]
        assert [dataset["classes"][entry["label"]]] == predicted["result"][0]["value"]["choices"] == [image.label]
        assert entry["confidence"] == predicted["score"] == image.reliability
        assert fiftyone.read(f"data/{name}.png") == (target_folder / image.path).read_bytes()


def test_evidence_names_the_neighbours_nearest_first(workspace, done):
    explanation = predictions.explain(workspace, done, 7)
    assert [image.label for image in explanation.source_neighbours] == ["green", "blue"]
    assert [image.position for image in explanation.target_neighbours] == [6]
    assert Image.open(thumbnails.thumbnail(workspace, explanation.prediction.sha256)).format == "JPEG"
    with pytest.raises(NotFound):
        thumbnails.thumbnail(workspace, "../../records.db")


def test_two_jobs_are_compared_by_their_images_bytes(workspace, job, done, result_folder):
    first = list(read_predictions(result_folder))
    second = [each.model_copy(update={"label": "blue", "path": "renamed"}) for each in first[10:14] * 2]
    (result_folder / PREDICTIONS_FILE).write_text("".join(f"{each.model_dump_json()}\n" for each in second))
    other = jobs.submit(workspace, job.source_id, job.target_id, job.config).id
    publish(lifecycle.claim(workspace, other), result_folder)
    found = predictions.disagreements(workspace, done, other)
    assert (found.shared, found.total) == (4, 1)
    assert [(a.position, a.label, b.position, b.label) for a, b in found.items] == [(13, "green", 3, "blue")]


def test_the_sorted_target_holds_the_reliable_known_images(workspace, done, target_folder):
    wanted = predictions.browse(workspace, done, Selection(min_reliability=0.5, unknown=False)).items
    archive = zipfile.ZipFile(io.BytesIO(b"".join(sorted_target.as_zip(workspace, done, 0.5))))
    held = [(name.split("/")[0], archive.read(name)) for name in archive.namelist()]
    assert held == [(item.label, (target_folder / item.path).read_bytes()) for item in wanted]
    source = sorted_target.as_source(workspace, done, "kept", 0.5)
    assert sum(datasets.check(workspace, source.id).class_counts.values()) == len(wanted) == 17


@given(st.lists(st.tuples(st.sampled_from(["..", "a/b", "Cat"]), st.sampled_from(["x/A.png", "a.png", "a (2).png"]))))
def test_members_stay_apart_and_in_their_class_folder(names):
    images = [ImageRecord(path, "", Path(), label) for label, path in names]
    members = [name for name, _ in sorted_target.members(images)]
    assert len({member.lower() for member in members}) == len(names)
    assert all(member.count("/") == 1 and not member.startswith(".") for member in members)
