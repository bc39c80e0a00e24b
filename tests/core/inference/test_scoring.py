from acclimate.core.inference.scoring import compare, labels_from_folders


def test_two_models_are_compared_on_the_images_where_they_differ():
    truth = dict.fromkeys("abcdefghij", "cat")
    comparison = compare(truth, truth | {"a": "dog"}, truth | dict.fromkeys("abcdefg", "dog"))
    assert (comparison.only_model_right, comparison.only_baseline_right) == (6, 0)
    assert (comparison.accuracy.value, comparison.p_value) == (0.3, 2 / 2**6)


def test_a_wrapper_with_a_classs_name_is_no_class():
    paths = ["cat/cat/1.jpg", "cat/Dog/cat/2.jpg", "cat/3.jpg"]
    assert labels_from_folders(paths, ["cat", "dog"]) == {"cat/cat/1.jpg": "cat", "cat/Dog/cat/2.jpg": "dog"}
