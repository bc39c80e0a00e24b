from pathlib import Path

import numpy as np
import pytest

from acclimate.core.data.imageset import ImageRecord
from acclimate.core.features import sample
from acclimate.core.features.rows import Rows
from acclimate.core.features.sample import Sample
from acclimate.core.measuring import sampling


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE", 20)
    monkeypatch.setattr(sampling, "MOST", 0)


def rows_of(paths, given, site_level=None):
    return Rows([], [ImageRecord(path, path, Path()) for path in paths], ["a", "b"], given, site_level)


def test_a_small_target_is_its_own_sample():
    rows = rows_of(map(str, range(20)), {7: 1, 3: None})
    assert Sample.of(rows).rows == rows
    assert not len(Sample.of(rows).rest)


def test_a_sample_has_every_labelled_image_and_its_share_of_a_small_site():
    paths = [f"{'small' if number % 100 == 99 else 'large'}/{number}" for number in range(2000)]
    drawn = Sample.of(rows_of(paths, {1500: 1, 2: None}, site_level=1))
    assert {drawn.rows.target[at].path: label for at, label in drawn.rows.given.items()} == {
        "large/1500": 1,
        "large/2": None,
    }
    assert np.bincount(drawn.rows.sites[1]).tolist() == [22, 10]
    assert sorted([*drawn.positions, *drawn.rest]) == list(range(2000))


def test_many_labels_do_not_make_a_sample_mostly_labelled():
    drawn = Sample.of(rows_of(map(str, range(1000)), dict.fromkeys(range(0, 1000, 10), 0)))
    assert (len(drawn.rows.given), len(drawn.rows.target)) == (100, 200)


def test_the_test_images_come_from_all_of_a_large_target(monkeypatch):
    monkeypatch.setattr(sampling, "MOST", 200)
    drawn = Sample.of(rows_of(map(str, range(4000)), {}))
    hashes = [image.sha256 for image in drawn.rows.target]
    aside = sampling.set_aside(
        hashes, np.arange(len(hashes)), sampling.share_set_aside(4000), np.ones(len(hashes), bool)
    )
    assert np.bincount(drawn.positions[aside.is_test] // 1000) == pytest.approx([50] * 4, abs=20)
