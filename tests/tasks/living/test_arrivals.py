"""Later images wait in SQL until they have joined, whatever else happens to the model meanwhile."""

import hashlib
import io
from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image

from acclimate.core.data.carrying import with_later
from acclimate.core.data.imageset import ImageRecord
from acclimate.core.errors import AcclimateError
from acclimate.core.learning.evidence import Evidence
from acclimate.core.pipeline import joining as core_joining
from acclimate.tasks.datasets import datasets
from acclimate.tasks.jobs import cleanup, lifecycle
from acclimate.tasks.labelling import answering, submitting
from acclimate.tasks.models import arrivals, joining, models
from acclimate.tasks.models.arrivals import Sent
from acclimate.tasks.models.publishing import publish
from benchmarks import made_up
from tests.tasks.living.desk import ADA, ON_BOTH, TARGET


def png(shade):
    Image.new("RGB", (8, 8), (shade, 0, 0)).save(content := io.BytesIO(), "png")
    return content.getvalue()


def send(desk, shades, reason="review", **answer):
    sent = [Sent(name="../a\x00.png", reason=reason, answer=answer or None) for _ in shades]
    arrivals.receive(desk.workspace, desk.id, [io.BytesIO(png(each)) for each in shades], sent)


def begin_joining(desk, folder):
    """Do the worker's part, with made-up features. Return what records the result."""
    with patch.object(joining, "IMAGES_A_SECOND", 1e9):
        joining.start_due(desk.workspace)
    attempt = lifecycle.claim(desk.workspace, arrivals.browse(desk.workspace, desk.id).job.id)
    inputs, random = joining.inputs(desk.workspace, desk.id), np.random.default_rng(0)
    evidence = Evidence(lambda name: desk.workspace.storage.fetch(inputs.files[name]))

    def embed(evidence, number, images, *_):
        return (random.normal(size=(len(images), n)) / 8 for n in (evidence.network(0).features.shape[1], 64))

    folder.mkdir()
    with patch.object(core_joining, "_embed", embed):
        core_joining.join(evidence, list(inputs.newcomers.values()), folder, lambda _: None)
    return lambda: joining.publish(attempt, inputs, folder)


def counts(desk):
    found = arrivals.browse(desk.workspace, desk.id)
    return [each.images for each in found.items[1:]], found.waiting


@ON_BOTH
def test_what_a_server_sends_twice_is_kept_once_with_its_correction(desk, tmp_path):
    for _ in range(2):
        send(desk, [1, 2, 2, 3])
        send(desk, [4], "correction", label="class 1")
    send(desk, [5], "correction", label="a class of another day")
    assert counts(desk) == ([], 5)
    finish = begin_joining(desk, tmp_path / "first")
    send(desk, [3, 6])
    assert finish() and counts(desk) == ([5], 1)
    send(desk, [1, 6])
    assert begin_joining(desk, tmp_path / "second")() and counts(desk) == ([6], 0)

    [answer] = desk.answers()
    assert (answer.sha256, answer.label, len(answer.votes)) == (hashlib.sha256(png(4)).hexdigest(), "class 1", 1)
    assert answer.path.count("/") == 2 and answer.path.isprintable()
    assert desk.workspace.storage.fetch(answer.sha256).read_bytes() == png(4)
    assert datasets.get(desk.workspace, desk.target_id).images == len(TARGET.images) + 6
    assert len(desk.model().versions) == 1 and len(desk.images(desk.job.id)) == len(TARGET.images)

    with pytest.raises(AcclimateError, match="damaged"):
        arrivals.receive(desk.workspace, desk.id, [io.BytesIO(b"text")], [Sent(name="a", reason="review")])
    cleanup.delete_model(desk.workspace, desk.id)
    cleanup.delete_dataset(desk.workspace, desk.target_id)
    assert not desk.workspace.storage.place(answer.sha256).exists()


def test_images_that_come_while_the_model_is_adapted_again_are_not_lost(desk, tmp_path):
    job = submitting.adapt_again(desk.workspace, desk.id, ADA)
    assert submitting.adapt_again(desk.workspace, desk.id, ADA).id == job.id
    adapting = lifecycle.claim(desk.workspace, job.id)
    send(desk, [1], "correction", label="class 2")
    assert begin_joining(desk, tmp_path / "first")()
    send(desk, [2])
    late = begin_joining(desk, tmp_path / "second")

    assert publish(adapting, desk.evidence) and not late()
    assert counts(desk) == ([], 2) and desk.model().target_id == desk.target_id
    assert begin_joining(desk, tmp_path / "third")() and counts(desk) == ([2], 0)
    assert desk.model().progress.taught == 1 and desk.answers()[0].label == "class 2"


def test_two_uploads_with_the_same_paths_join_one_after_the_other(desk, tmp_path):
    for salt in ("a", "b"):
        arrivals.add(desk.workspace, desk.id, dataset_id := desk.add(made_up.images(30, 3, "target", salt), "target"))
    with pytest.raises(AcclimateError, match="already has every image"):
        arrivals.add(desk.workspace, desk.id, dataset_id)
    cleanup.delete_dataset(desk.workspace, dataset_id)
    for name in ("first", "second"):
        assert begin_joining(desk, tmp_path / name)()
    assert counts(desk) == ([30, 30], 0) and len({each.path for each in desk.images()}) == len(TARGET.images) + 60
    assert models.summary(desk.workspace, desk.id).job_id == desk.job.id


def test_an_answer_by_position_is_refused_if_another_image_is_there_now(desk):
    first, second = desk.images()[:2]
    with pytest.raises(AcclimateError, match="adapted again meanwhile"):
        answering.choose(desk.workspace, desk.id, first.position, "class 1", ADA, second.sha256)
    assert answering.choose(desk.workspace, desk.id, first.position, "class 1", ADA, first.sha256).label == "class 1"
    assert len(desk.answers()) == 1


def test_an_upload_whose_doubtful_images_came_already_measures_nothing(desk, tmp_path):
    send(desk, [1])
    sent = ImageRecord("doubtful.png", hashlib.sha256(png(1)).hexdigest(), tmp_path)
    day = with_later(made_up.images(60, 3, "target", "day"), [sent])
    arrivals.add(desk.workspace, desk.id, desk.add(day, "target"))
    assert begin_joining(desk, tmp_path / "joined")()
    upload = arrivals.browse(desk.workspace, desk.id).items[-1]
    assert (upload.images, upload.tests, upload.images_changed) == (60, 0, None)
