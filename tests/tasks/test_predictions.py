import io
import json
import zipfile

import pytest
from PIL import Image

from acclimate.core.errors import AcclimateError
from acclimate.core.learning.predictions import Selection
from acclimate.tasks.datasets import datasets, thumbnails
from acclimate.tasks.downloads import archives
from acclimate.tasks.errors import Damaged, NotFound
from acclimate.tasks.jobs import jobs
from acclimate.tasks.labelling import answering
from acclimate.tasks.models import drafts, measurements, models, predictions
from acclimate.tasks.models.answers import Person


@pytest.fixture
def database_url():
    """Nothing here depends on the database."""


def opened(chunks):
    return zipfile.ZipFile(io.BytesIO(b"".join(chunks)))


@pytest.mark.parametrize("descending", [False, True])
def test_pages_are_sorted_by_any_signal_with_gaps_last(workspace, done, descending):
    shown = predictions.of_version(workspace, done)
    for name in ("doubt", "confidence"):
        selection = Selection(sort=name, descending=descending)
        pages = [predictions.browse(shown, selection, offset=at, limit=10) for at in range(0, 40, 10)]
        items = [item for page in pages for item in page.items]
        values = [(item.signals | {"confidence": item.confidence})[name] for item in items]
        present = sorted((value for value in values if value is not None), reverse=descending)
        assert values == present + [None] * (name == "doubt")
        assert len({item.position for item in items}) == pages[0].total == 36
    with pytest.raises(AcclimateError, match="doubt"):
        predictions.browse(shown, Selection(sort='"]; --'))


def test_filters_combine_and_the_neighbours_of_an_image_lie_in_a_ring(workspace, done):
    shown = predictions.of_version(workspace, done)
    every = predictions.browse(shown, Selection(sort="path")).items
    selection = Selection(label="red", min_reliability=sorted(each.reliability for each in every)[9], sort="path")
    wanted = [each.position for each in every if each.label == "red" and each.reliability >= selection.min_reliability]
    assert [each.position for each in predictions.browse(shown, selection).items] == wanted
    assert predictions.adjacent(shown, selection, wanted[0]) == (wanted[-1], wanted[1])
    assert predictions.adjacent(shown, selection, 0) == (wanted[-1], wanted[0])


def test_an_image_is_explained_by_its_neighbours(workspace, done):
    shown = predictions.of_version(workspace, done)
    explanation = predictions.explain(workspace, shown, 7)
    assert [(each.label, each.position) for each in explanation.source_neighbours] == [
        ("blue", 0)
    ] and explanation.target_neighbours
    assert Image.open(thumbnails.thumbnail(workspace, explanation.prediction.sha256)).format == "JPEG"
    for missing in (
        lambda: predictions.explain(workspace, shown, 36),
        lambda: thumbnails.thumbnail(workspace, "../records.db"),
    ):
        with pytest.raises(NotFound):
            missing()


def test_a_damaged_file_is_named_but_fails_no_list(workspace, job, done):
    answering.choose(workspace, job.model_id, 0, "red", Person())
    for name, sha256 in drafts.of_version(workspace, done).row.evidence.files.items():
        if name.endswith((".npy", ".arrow")):
            whole = (file := workspace.storage.place(sha256)).read_bytes()
            file.write_bytes(b"cut")
            with pytest.raises(Damaged, match=name):
                predictions.of_model(workspace, job.model_id)
            assert [measurements.with_measurement(workspace, each).id for each in jobs.browse(workspace).items] == [
                done
            ]
            assert models.browse(workspace).total == 1
            file.write_bytes(whole)
    assert predictions.browse(predictions.of_model(workspace, job.model_id)).total == 36


def test_the_sorted_target_and_other_tools_get_todays_answers_over_a_versions_labels(
    workspace, job, done, target_folder
):
    shown = predictions.browse(predictions.of_version(workspace, done), Selection(sort="path")).items
    changed = next(name for name in ("red", "green") if name != shown[0].label)
    answering.choose(workspace, job.model_id, 0, changed, Person())
    answering.choose(workspace, job.model_id, 1, None, Person())
    shown[0].label, shown[0].reliability, shown[1].reliability, shown[1].unknown = changed, 1, 0, True

    studio, fiftyone = (
        opened(archives.annotations_zip(workspace, done, tool)) for tool in ("label-studio", "fiftyone")
    )
    tasks, dataset = json.loads(studio.read("tasks.json")), json.loads(fiftyone.read("labels.json"))
    for image, task, (name, entry) in zip(shown, tasks, dataset["labels"].items(), strict=True):
        [predicted] = task["predictions"]
        assert [dataset["classes"][entry["label"]]] == predicted["result"][0]["value"]["choices"] == [image.label]
        assert entry["confidence"] == predicted["score"] == image.reliability
        assert fiftyone.read(f"data/{name}.png") == (target_folder / image.path).read_bytes()

    least = sorted(each.reliability for each in shown)[18]
    wanted = [each for each in shown if each.reliability >= least and not each.unknown]
    archive = opened(archives.sorted_zip(workspace, done, least))
    held = [(name.split("/")[0], archive.read(name)) for name in archive.namelist()]
    assert held == [(item.label, (target_folder / item.path).read_bytes()) for item in wanted]
    assert "(unknown)/1.png" in opened(archives.sorted_zip(workspace, done, least, with_unknown=True)).namelist()
    kept = datasets.images(workspace, archives.as_source(workspace, done, "kept", least).id).items
    assert [(each.path, each.label) for each in kept] == [(each.path, each.label) for each in wanted]
