import numpy as np

from acclimate.core.learning.neck import CONSTANT, STRANGE, Neck
from acclimate.core.learning.neighbours import Neighbourhood
from acclimate.core.learning.network import Lesson, fit_network
from acclimate.core.measuring.sampling import Holdout
from acclimate.core.pipeline.students import Backbone, fit_students
from tests.core.blobs import shifted_blobs


def bursts(centres, each, random):
    return centres.repeat(each, axis=0) + 0.02 * random.normal(size=(len(centres) * each, centres.shape[1]))


def neck_of(target):
    return Neck.fit(target, target, [target.shape[1]], target.shape[1], np.zeros(len(target), bool))


def lesson_of(target, truth):
    is_test = np.arange(len(target)) % 3 == 0
    aside = Holdout(np.arange(len(target)), is_test, np.flatnonzero(is_test))
    return Lesson(np.eye(5)[truth], np.zeros(len(target), bool), aside, Neighbourhood(target))


def test_a_few_uniform_classes_still_show_a_strange_image():
    random = np.random.default_rng(0)
    neck = neck_of(bursts(centres := random.normal(size=(3, 16)), 30, random))
    assert not neck(bursts(centres, 5, random))[:, STRANGE].any()
    assert neck(random.normal(size=(20, 16)))[:, STRANGE].all()


def test_another_burst_of_frames_is_not_strange():
    random = np.random.default_rng(0)
    outputs = neck_of(bursts(random.normal(size=(100, 16)), 5, random))(random.normal(size=(200, 16)))
    assert outputs[:, STRANGE].mean() < 0.1 and (outputs[:, CONSTANT] == 1).all()


def test_the_teachers_opinion_of_a_test_image_changes_no_weight():
    source, labels, target, truth = shifted_blobs([30] * 5)
    neck, other = neck_of(target), np.where(np.arange(150) % 3 == 0, 0, truth)
    ours, theirs = (fit_network(neck(target), neck(source), labels, lesson_of(target, each)) for each in (truth, other))
    np.testing.assert_array_equal(ours.prior, theirs.prior)
    np.testing.assert_array_equal(ours.kernels, theirs.kernels)


def test_the_first_student_is_the_one_that_can_repeat_the_teacher():
    source, labels, target, truth = shifted_blobs([60] * 5)
    backbones = []
    for name, seen in (("blurred", target + np.random.default_rng(0).normal(0, 5, target.shape)), ("sharp", target)):
        neck = neck_of(seen)
        backbones.append(Backbone(name, None, None, neck, None, neck(seen), neck(source), labels))
    for order in (backbones, backbones[::-1]):
        assert fit_students(order, lesson_of(target, truth))[0].backbone.name == "sharp"
