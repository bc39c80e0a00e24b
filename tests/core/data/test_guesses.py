"""A table is read rightly, or the user is told or asked. It is never read on a hidden guess."""

import json
from collections import Counter

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from acclimate.core.data.imageset import NamedFile
from acclimate.core.data.layouts.layout import label_source
from acclimate.core.data.layouts.reading import Layout, Unclear
from acclimate.core.data.tables.choice import TableChoice, UnclearColumn
from acclimate.core.data.tables.labels import as_answers, read_table
from acclimate.core.errors import AcclimateError
from tests.core.data.storing import FORMS, delimited

KINDS = ["ash", "elm", "oak"]
TRUTH = {f"{n + 1}.png": KINDS[n * 7 % 12 // 4] for n in range(24)}
OTHER = {path: KINDS[n % 3] for n, path in enumerate(TRUTH)}


@pytest.fixture(scope="session")
def source(files, named):
    def read(tables, paths=TRUTH, **layout):
        tables = tables if isinstance(tables, dict) else {"labels": tables}
        found = tuple(NamedFile(name, files.file(content)) for name, content in tables.items())
        images, reading = label_source(named(*paths, tables=found), Layout(**layout))
        return {image.path: image.label for image in images.images}, reading

    return read


def table(header, *columns):
    return delimited(zip(*columns, strict=True), header.split(","))


@settings(max_examples=150, phases=[Phase.generate])
@given(st.data())
def test_a_table_with_decoys_is_read_rightly_or_refused(files, named, source, data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    paths, count = data.draw(st.permutations(list(TRUTH))), len(TRUTH)
    cells = {path: TRUTH[path] for path in paths} | dict.fromkeys(paths[:2], pick("", "NA", "n/a", "null", "-1", "?"))
    verdict, yes, no = pick(("Confidence", 1, 0), ("rejected", "no", "yes"), ("status", "approved", "Rejected"))
    spell = pick(str, lambda path: path.removesuffix(".png"), "C:\\photos\\{}".format)
    images, labels = pick("path", "Photo", "image_id", "shot"), pick("label", "Category", "species", "Befund")
    columns = {images: list(map(spell, paths)), labels: list(cells.values()), verdict: [yes] * (count - 2) + [no] * 2}
    decoys = {
        pick("id", "row", "Unnamed: 0"): [n + 1 for n in range(count)],
        pick("prediction", "predicted_label", "weather"): [OTHER[path] for path in paths],
        pick("site", "annotator", "slope"): [("north", "south")[n % 2] for n in range(count)],
        "duplicate_of": paths[::-1],
        "score": [n / 31 for n in range(count)],
        "split": [("train", "val")[n % 2] for n in range(count)],
        "fold": [n % 4 for n in range(count)],
    }
    columns |= {name: decoys[name] for name in data.draw(st.sets(st.sampled_from(sorted(decoys)), max_size=3))}
    content = pick(*FORMS.values())({name: columns[name] for name in data.draw(st.permutations(sorted(columns)))})
    is_source = pick(True, False)

    def read(**choice):
        if is_source:
            return source(content, **choice)[0]
        return read_table(files.file(content), named(*TRUTH), KINDS, TableChoice(**choice)).labels

    try:
        found = read()
    except (Unclear, UnclearColumn) as question:
        assert f"'{images}'" in question.message or f"'{labels}'" in question.message
        found = read(path_column=images, label_column=labels)
    assert found == {path: TRUTH[path] for path in paths[2:-2]}


@pytest.mark.parametrize("form", FORMS)
def test_a_plain_table_needs_no_question_and_shows_its_reading(source, form):
    found, reading = source(FORMS[form]({"shot": list(TRUTH), "tree": list(TRUTH.values())}))
    [shown] = reading.tables
    assert (found, reading.notes, shown.path_column, shown.label_columns) == (TRUTH, [], "shot", ["tree"])
    assert [row.label for row in shown.rows] == [TRUTH[row.path] for row in shown.rows] != []
    assert "'shot'" in reading.description and "'tree'" in reading.description


def test_a_present_model_is_read_from_its_predictions(files, named):
    guesses = OTHER | {"1.png": "unknown"}
    file, images = files.file(table("path,label,prediction", TRUTH, TRUTH.values(), guesses.values())), named(*TRUTH)
    read = read_table(file, images, KINDS, purpose="predictions")
    assert (read.labels, read.reading.other_label_columns) == (guesses, ["label"]) and "error" in read.reading.notes[0]
    assert read_table(file, images, KINDS).labels == TRUTH
    assert read_table(file, images, KINDS, TableChoice(label_column="2"), "predictions").labels == TRUTH
    for header, column, code in (("resnet", OTHER.values(), "unclear_column"), ("pred", [0, 1] * 12, "unknown_class")):
        file = files.file(table(f"path,label,{header}", TRUTH, TRUTH.values(), column))
        with pytest.raises(AcclimateError) as refusal:
            read_table(file, images, KINDS, purpose="predictions")
        assert refusal.value.code == code


def test_a_second_column_of_classes_is_asked_about_or_named(source):
    groups = [("tall", "short")[n % 2] for n in range(24)]
    for header, other in (("Photo,Tree,Category", groups), ("Photo,label,corrected", ["oak", *[""] * 23])):
        with pytest.raises(Unclear, match="as the label column"):
            source(table(header, TRUTH, TRUTH.values(), other))
    found, reading = source(table("Photo,label,habit", TRUTH, TRUTH.values(), groups))
    assert found == TRUTH and "'habit'" in reading.notes[0]


def test_a_confidence_alone_is_no_class(source):
    with pytest.raises(AcclimateError, match="looks like a class"):
        source(table("path,Confidence", TRUTH, [0, 1] * 12))


def test_a_row_number_alone_is_not_taken_for_the_image(source):
    with pytest.raises(Unclear, match="only count the rows"):
        source(table(",label", range(24), TRUTH.values()))


@pytest.mark.parametrize("column", [["yes", "no"] * 12, ["rejected" if x == "oak" else "fine" for x in TRUTH.values()]])
def test_a_column_that_may_reverse_a_row_is_named(source, column):
    found, reading = source(table("path,label,check", TRUTH, TRUTH.values(), column))
    assert found == TRUTH and "'check' is" in reading.notes[0]


def test_names_that_repeat_are_told_apart_by_the_table_s_name_or_a_column(source):
    truth = {f"train/{path}": name for path, name in TRUTH.items()} | {f"val/{p}": name for p, name in OTHER.items()}
    pair = {"train.csv": delimited(TRUTH.items()), "val_labels.csv": delimited(OTHER.items())}
    joined = delimited([[*path.split("/"), name] for path, name in truth.items()], ["camera", "file", "tree"])
    by_split = json.dumps(
        {key: [{"file": p, "label": x} for p, x in each.items()] for key, each in (("train", TRUTH), ("val", OTHER))}
    )
    assert [source(each, truth)[0] for each in (pair, joined, by_split.encode())] == [truth] * 3


@pytest.mark.parametrize(
    "document",
    [
        {name: [path for path in TRUTH if TRUTH[path] == name] for name in KINDS},
        {"label": TRUTH, "size": dict.fromkeys(TRUTH, 640)},
        {"train": dict(list(TRUTH.items())[:9]), "val": dict(list(TRUTH.items())[9:])},
        [{"file": path, "annotations": [{"label": name}]} for path, name in TRUTH.items()],
        [{"file": path, "flags": {kind: kind == name for kind in KINDS}} for path, name in TRUTH.items()],
        {"classes": KINDS, "labels": {path: {"label": KINDS.index(name)} for path, name in TRUTH.items()}},
        {
            "categories": {"label": {"labels": [{"name": name} for name in KINDS]}},
            "items": [{"id": p[:-4], "annotations": [{"label_id": KINDS.index(x)}]} for p, x in TRUTH.items()],
        },
    ],
)
def test_json_of_any_shape_gives_its_rows(source, document):
    assert source(json.dumps(document).encode())[0] == TRUTH


@pytest.mark.parametrize(
    ("cells", "usual"),
    [
        (["oak"] * 11 + ["oak.", "ｏａｋ"] + ["ash"] * 11, {"oak": 13, "ash": 11}),
        (["A", "a"] * 12, {"A": 12, "a": 12}),
        (["A", "B"] * 11 + ["a", "b"], {"A": 12, "B": 12}),
        (["orange", "juice", "orange juice"] * 8, {"orange": 8, "juice": 8, "orange juice": 8}),
        (["orange", "juice"] * 11 + ["juice", "orange juice"], {"orange": 11, "juice": 12}),
        (["EU", "NA", "SA"] * 8, {"EU": 8, "SA": 8}),
        (["-1", "1"] * 12, {"-1": 12, "1": 12}),
        (["0.000", "1.000", "-1.000"] * 8, {"0": 8, "1": 8}),
    ],
)
def test_how_names_are_merged_or_dropped_can_be_overridden(source, cells, usual):
    found, reading = source(table("path,label", TRUTH, cells))
    assert Counter(found.values()) == usual
    assert usual == Counter(cells) or "take the names exactly" in " ".join(reading.notes)
    assert Counter(source(table("path,label", TRUTH, cells), exact_names=True)[0].values()) == Counter(cells)


def test_class_folders_get_names_that_survive_a_round_trip(source, files, named):
    assert set(source({}, ["A/1", "a/2"])[0].values()) == {"A", "a"}
    found, _ = source({}, ["bell\x07jar/1", "(none of these)/2"])
    assert set(found.values()) == {"bell jar", "none of these"}
    classes = sorted(found.values())
    assert as_answers(read_table(files.file(delimited(found.items())), named(*found), classes), classes) == found


def test_a_table_s_numbers_join_padded_class_folders(source):
    found, _ = source({"test.csv": b"file,ClassId\nx,1\ny,0"}, ["train/00/1", "train/01/2", "test/x", "test/y"])
    assert (found["test/x"], found["test/y"]) == ("01", "00")


def test_a_nul_in_an_unused_column_does_no_harm(source):
    assert source(table("path,label,note", TRUTH, TRUTH.values(), ["a\0b", *[""] * 23]))[0] == TRUTH
