import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from acclimate.core.learning.neighbours import Neighbourhood
from acclimate.core.measuring.sampling import MOST, UNANSWERED, Queue, set_aside, share_set_aside


def aside_of(groups, images=None, may_test=None):
    hashes = [f"{at:064}" for at in range(len(groups))]
    return set_aside(
        hashes,
        groups,
        share_set_aside(images or len(groups)),
        np.ones(len(groups), bool) if may_test is None else may_test,
    )


@given(st.lists(st.tuples(st.integers(0, 20), st.booleans()), min_size=1))
def test_near_duplicates_are_set_aside_together_and_asked_once(images):
    groups, may_test = map(np.array, zip(*images, strict=True))
    aside = aside_of(groups, may_test=may_test)
    assert len(set(groups[aside.order])) == len(aside.order) and aside.is_test[aside.order].all()
    assert np.array_equal(aside.is_test, np.isin(groups, groups[aside.is_test]) & may_test)


def test_the_order_of_the_files_changes_nothing():
    hashes, groups = np.array([f"{at:064}" for at in range(300)]), np.arange(300) // 3
    order = np.random.default_rng(0).permutation(300)
    shuffled = set_aside(hashes[order].tolist(), groups[order], 1 / 3, np.ones(300, bool))
    assert np.array_equal(order[shuffled.order], aside_of(groups).order)


@pytest.mark.parametrize(("images", "frames", "expected"), [(900, 1, 300), (30_000, 1, MOST), (30_000, 50, 200)])
def test_a_third_of_the_scenes_is_set_aside_up_to_a_limit(images, frames, expected):
    order = aside_of(np.arange(images) // frames).order
    assert len(order) == pytest.approx(expected, rel=0.15)
    assert order[:100].mean() == pytest.approx(images / 2, rel=0.2), "it has nothing to do with the order by hash"


def test_frames_are_one_scene_but_most_of_a_target_is_a_kind_of_image():
    random = np.random.default_rng(0)
    centres = random.normal(size=(21, 32))
    frames = centres[:20].repeat(5, axis=0) + 0.02 * random.normal(size=(100, 32))
    features = np.vstack([frames, centres[20] + 0.06 * random.normal(size=(100, 32))])
    scenes = Neighbourhood(features).scenes([*map(str, range(199)), "198"])
    assert np.bincount(scenes[:100]).tolist() == [5] * 20
    assert len(set(scenes[100:])) > 50 and scenes[198] == scenes[199]


def test_a_chosen_test_image_counts_only_once_all_before_it_have_an_answer():
    queue = Queue(np.arange(5), np.array([0, UNANSWERED, 1, 1, UNANSWERED]), np.arange(5) == 3)
    assert np.flatnonzero(queue.counted()).tolist() == [0, 3]
    assert np.flatnonzero(queue.counted(np.arange(5) != 1)).tolist() == [0, 2, 3]
    assert queue.waiting().tolist() == [1, 4]
