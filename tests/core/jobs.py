"""Reading what a job has left, and comparing a version's file with it."""

from datetime import UTC, datetime

import numpy as np

from acclimate.core.contract.answers import Answer
from acclimate.core.contract.classes import source_classes
from acclimate.core.data.images.decode import pixel_batches
from acclimate.core.export.model import write_model
from acclimate.core.inference.model import Model
from acclimate.core.learning.draft import learn
from acclimate.core.learning.evidence import Evidence
from acclimate.core.learning.head import probabilities


def untaught(folder):
    evidence = Evidence(folder.joinpath)
    return learn(evidence, source_classes(each.name for each in evidence.facts.report.classes), [])


def truth(path):
    return path.split("/")[-2]


def truths(draft):
    return np.array([draft.names.index(truth(path)) for path in draft.evidence.paths.to_pylist()])


def accuracy(draft):
    return np.mean(draft.labels.labels == truths(draft))


def answers_for(draft, rows, draw="picked", label=truth):
    """`label` gives the answer for a path."""
    evidence = draft.evidence
    return [Answer(evidence.sha256(r), label(evidence.paths[r].as_py()), draw, datetime.now(UTC)) for r in rows]


def exported(draft, folder):
    write_model(draft, folder / "model.onnx")
    return folder / "model.onnx"


def outputs_of(file, target):
    """In the order of the evidence's rows."""
    model, files = Model(file), [image.file for image in sorted(target.images, key=lambda image: image.path)]
    return model.run(next(pixel_batches(files, model.size, len(files), model.decoding)))


def check_against_the_file(draft, file, target):
    given, scores = outputs_of(file, target), draft.scores(slice(None))
    shown = draft.outputs(scores)
    assert Model(file).classes == draft.names
    np.testing.assert_allclose(given["probabilities"], probabilities(scores), atol=1e-3)
    np.testing.assert_allclose(given["reliability"], shown.reliability, atol=1e-3)
    np.testing.assert_array_equal(given["probabilities"].argmax(1), shown.labels)
    np.testing.assert_array_equal(given["unknown"], shown.unknown)
    np.testing.assert_array_equal(given["accept"], shown.accept)
    return given
