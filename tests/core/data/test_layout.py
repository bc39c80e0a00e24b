import pytest

from acclimate.core.data.imageset import NamedFile, Skipped
from acclimate.core.data.layouts.layout import label_source
from acclimate.core.data.layouts.reading import Layout
from acclimate.core.data.limits import Limits
from acclimate.core.errors import AcclimateError

SPLIT = [f"set/{split}/{name}/1" for split in ("test", "train", "val") for name in ("cat", "dog")]


def labels(images, *given, **options):
    return {image.path: image.label for image in label_source(images, *given, **options)[0].images}


@pytest.mark.parametrize(
    ("paths", "classes"),
    [
        ("cat/1 dog/1", "cat dog"),
        ("a/b/cat/1 a/b/dog/1 a/cover", "cat dog"),
        ("cat/tabby/1 cat/manx/1 dog/pug/1", "cat dog"),
        ("cat/train/1 cat/test/1 dog/train/1 dog/test/1", "cat dog"),
        ("train/cat/1 Validation/dog/1", "cat dog"),
        ("train/images/cat/1 train/images/dog/1 val/images/cat/1", "cat dog"),
        ("seg_train/seg_train/cat/1 seg_train/seg_train/dog/1 seg_pred/seg_pred/1", "cat dog"),
        ("train/cat/1 train/dog/1 test/1 test/2 test/3 test/4", "cat dog"),
        ("train/cat/1 train/dog/1 test/unknown/1", "cat dog"),
        ("data/cat/1 data/dog/1 docs/figure", "cat dog"),
        ("part1/cat/1 part2/dog/1", "cat dog"),
        ("bus/1 train/1 train/2", "bus train"),
        ("bus/1 train/old/1 train/new/2 bus/2", "bus train"),
        ("toy_train/1 steam_train/1", "steam_train toy_train"),
        ("train/cat/1 train/dog/1 unlabelled/1 unlabelled/2 unlabelled/3", "cat dog"),
        ("class1/1 class2/1 contest/1", "class1 class2 contest"),
    ],
)
def test_the_class_folders_are_found(named, paths, classes):
    assert label_source(named(*paths.split()))[0].classes == classes.split()


def test_splits_are_joined_and_each_is_offered(named):
    source, reading = label_source(named(*SPLIT))
    assert len(source.images) == 6
    assert reading.description == (
        "The folders at level 3 name the classes, in 'test', 'train', 'val': 6 images in 2 classes ('cat', 'dog')."
    )
    assert {(other.layout.level, other.layout.splits) for other in reading.alternatives} == {
        (2, None),
        (3, ("test",)),
        (3, ("train",)),
        (3, ("val",)),
        (3, ("train", "val")),
    }
    assert labels(named(*SPLIT), Layout(splits=("Train",))) == {"set/train/cat/1": "cat", "set/train/dog/1": "dog"}


def test_each_offered_layout_gives_what_it_describes(named):
    images = named(*SPLIT)
    _, reading = label_source(images)
    for offer in (reading, *reading.alternatives):
        assert label_source(images, offer.layout)[1].description == offer.description


def test_a_repeated_level_is_pointed_out(named):
    images = named("lab/cat/1", "lab/dog/1", "web/cat/1", "web/dog/1")
    source, reading = label_source(images)
    assert source.classes == ["lab", "web"]
    assert "choose level 2" in reading.notes[0]
    assert labels(images, Layout(level=2, splits=("web",))) == {"web/cat/1": "cat", "web/dog/1": "dog"}


def test_the_user_is_told_what_was_merged_left_out_or_lost(named):
    images = named("cat/1", "cat/2", "Cat /3", "dog/1", "loose", skipped=(Skipped("owl/1", "The file is empty."),))
    source, reading = label_source(images)
    assert [image.label for image in source.images] == ["cat", "cat", "cat", "dog"]
    assert source.skipped == images.skipped
    merged, left_out, lost = reading.notes
    assert "'Cat ', 'cat'" in merged and "1 image" in left_out and "'loose'" in left_out and "'owl'" in lost


@pytest.mark.parametrize(
    ("paths", "layout", "cause"),
    [
        ("1 2", Layout(), "in no folders"),
        ("a/cat/1 a/Cat/2", Layout(), "only in 'cat'"),
        ("train/1 test/1", Layout(), "look like splits"),
        ("a/cat/1 a/dog/1", Layout(level=1), "only 'a'"),
        ("cat/1 dog/1", Layout(level=2), "no folder level 2"),
        ("train/cat/1 val/dog/1", Layout(splits=("test",)), "Choose from 'train', 'val'"),
        ("cat/1 dog/1", Layout(table="x.csv"), "no table 'x.csv'"),
    ],
)
def test_a_source_without_classes_names_the_cause(named, paths, layout, cause):
    with pytest.raises(AcclimateError, match=cause):
        label_source(named(*paths.split()), layout)


def test_classes_are_limited(named):
    with pytest.raises(AcclimateError, match="ACCLIMATE_LIMITS__CLASSES"):
        label_source(named("a/1", "b/1", "c/1"), limits=Limits(classes=2))


def test_a_given_table_overrides_the_folders(named, files):
    table = files.file(b"path,label\na/1,x\nb/1,y\nb/2,Y\nb/3,y")
    source, reading = label_source(named("a/1", "b/1", "b/2", "b/3", "b/4"), Layout(level=1), table)
    assert [image.label for image in source.images] == ["x", "y", "y", "y"]
    assert "merged into 'y'" in reading.notes[0] and "'b/4'" in reading.notes[1]


def test_class_folders_win_over_a_table_among_them_but_batches_do_not(named, files):
    table = NamedFile("labels.csv", files.file(b"path,label\n1,cat\n2,dog\n3,dog"))
    assert labels(named("mon/1", "mon/2", "tue/3", tables=(table,))) == {"mon/1": "cat", "mon/2": "dog", "tue/3": "dog"}
    images = named("cat/1", "cat/2", "dog/3", tables=(table,))
    assert labels(images)["cat/2"] == "cat"
    [offer] = label_source(images)[1].alternatives
    assert labels(images, offer.layout)["cat/2"] == "dog"


def test_the_table_with_labels_is_found_among_others(named, files):
    tables = {
        "cameras.csv": b"camera,lens\nx,y",
        "sample_submission.csv": b"id,label\ntest/1,0\ntest/2,0\ntest/3,0",
        "train/labels.csv": b"id,label\n1,cat\n2,dog",
    }
    found = tuple(NamedFile(path, files.file(content)) for path, content in tables.items())
    images = named("train/1.jpg", "train/2.jpg", "test/1.jpg", "test/2.jpg", "test/3.jpg", tables=found)
    assert labels(images) == {"train/1.jpg": "cat", "train/2.jpg": "dog"}


def test_a_flat_folder_reports_its_table_s_fault(named, files):
    table = NamedFile("labels.csv", files.file(b"path,label\n1,cat\n1,dog"))
    with pytest.raises(AcclimateError, match="Line 3: '1' is 'dog' here"):
        label_source(named("1", "2", tables=(table,)))
