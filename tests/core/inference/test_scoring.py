from pathlib import Path

from acclimate.core.data.imageset import ImageRecord, ImageSet
from acclimate.core.inference.scoring import compare, labels_from_folders, score


def named(paths):
    return ImageSet(tuple(ImageRecord(path, path, Path(path)) for path in paths))


def test_a_class_that_the_model_lacks_is_an_error_but_an_unlabelled_folder_is_not():
    paths = ["train/cat/1", "train/dog/2", "train/owl/3", "train/no_label/4", "test/unknown/5", "val/images/6"]
    truth = labels_from_folders(named(paths), ["cat", "dog"])
    scored = score(truth, dict.fromkeys(paths, "cat"), ["cat", "dog"])
    assert (scored.accuracy.value, scored.confusion) == (1 / 3, [[1, 0, 0]] * 3)


def test_two_models_are_compared_on_the_images_where_they_differ():
    truth = dict.fromkeys("abcdefghij", "cat")
    comparison = compare(truth, truth | {"a": "dog"}, truth | dict.fromkeys("abcdefg", "dog"))
    assert (comparison.only_model_right, comparison.only_baseline_right) == (6, 0)
    assert (comparison.accuracy.value, comparison.p_value) == (0.3, 2 / 2**6)


def test_a_wrapper_with_a_classs_name_is_no_class():
    paths = ["cat/cat/1.jpg", "cat/Dog/cat/2.jpg", "cat/3.jpg"]
    assert labels_from_folders(named(paths), ["cat", "dog"]) == {"cat/cat/1.jpg": "cat", "cat/Dog/cat/2.jpg": "dog"}
