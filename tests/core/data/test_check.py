import re
from dataclasses import replace
from pathlib import Path

import pytest

from acclimate.core.data.check import check_data
from acclimate.core.data.imageset import ImageRecord, ImageSet, Skipped, Traits


def images(hashes, labelled=True, skipped=()):
    records = (ImageRecord(path, sha, Path(path), path.split("/")[0] if labelled else None) for path, sha in hashes)
    return ImageSet(tuple(records), skipped)


def distinct(name, count):
    return [(f"{name}/{number}", f"{name}{number}") for number in range(count)]


def test_clean_data_has_no_findings():
    check = check_data(images(distinct("dog", 10) + distinct("cat", 11)), None)
    assert list(check.class_counts.items()) == [("cat", 11), ("dog", 10)]
    assert check.target_images is None
    assert not check.warnings


def test_each_finding_names_its_files():
    source = images([*distinct("cat", 10), *distinct("dog", 8), ("dog/copy", "dog0"), ("dog/wrong", "cat1")])
    skipped = Skipped("bad.png", "The file is empty.")
    target = images([("a", "new"), ("b", "new"), ("c", "cat5"), ("d", "other")], labelled=False, skipped=(skipped,))

    check = check_data(source, target)

    assert (check.class_counts, check.small_classes, check.target_images) == ({"cat": 10, "dog": 10}, ["dog"], 4)
    assert [group.source for group in check.source_duplicates] == [["cat/1", "dog/wrong"], ["dog/0", "dog/copy"]]
    assert [group.target for group in check.target_duplicates] == [["a", "b"]]
    assert [(group.source, group.target) for group in check.shared] == [(["cat/5"], ["c"])]
    assert [(group.sha256, group.labels) for group in check.conflicts] == [("cat1", ["cat", "dog"])]
    assert (check.source_skipped, check.target_skipped) == ([], [skipped])
    assert len(check.warnings) == 7


@pytest.mark.parametrize(
    ("classes", "targets", "traits", "cause"),
    [
        (("cat", "dog"), 30, Traits(side=896), None),
        (("bus", "train"), 30, Traits(), None),
        (("cat", "dog"), 1, Traits(), "only 1 image"),
        (("train", "test", "ground_truth"), 30, Traits(), "look like splits"),
        (("leaves_part_1", "leaves_part_2"), 30, Traits(), "look like splits"),
        (("cat", "dog"), 30, Traits(side=4000), "under about 17 pixels wide will vanish.*raise the image size"),
        (("cat", "dog"), 30, Traits(remarks={"many bands": 3}), "3 images have over three bands"),
    ],
)
def test_it_is_calm_only_when_sure(classes, targets, traits, cause):
    source = replace(images([each for name in classes for each in distinct(name, 10)]), traits=traits)
    warnings = check_data(source, images(distinct("new", targets), labelled=False)).warnings
    assert len(warnings) == bool(cause) and all(re.search(cause, each) for each in warnings)
