"""A labelled set gives its classes back, however it is stored."""

import io
import json
from collections import Counter
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from acclimate.core.data.imageset import NamedFile
from acclimate.core.data.layouts.layout import label_source
from acclimate.core.data.layouts.reading import Layout, Unclear
from acclimate.core.data.scan import scan, scan_files
from acclimate.core.errors import AcclimateError
from tests.core.data import storing
from tests.core.data.storing import TABLES, delimited

VOCABULARIES = (("oak", "ash", "elm", "yew"), ("0", "1", "2", "3"), ("sea lion", "émeu", "猫", "none"))
SPELLINGS = (
    str,
    lambda path: path.rpartition("/")[2],
    lambda path: path.rpartition("/")[2].removesuffix(".png"),
    lambda path: f"/home/ada/set/{path}",
    lambda path: "D:\\set\\" + path.replace("/", "\\"),
    lambda path: f"https://example.org/set/{path}?key=1",
)
TREES = [("oak", "ash", "elm")[number % 3] for number in range(12)]


def photo(number, mask=False):
    pixels = np.random.default_rng(number).integers(0, 256, (8, 8, 3), dtype=np.uint8)
    Image.fromarray(pixels[..., 0] > 128 if mask else pixels).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


def read(files, contents, layout=None, pack="folder"):
    """Each image's class by its bytes, and the reading."""
    images, reading = label_source(scan([getattr(files, pack)(contents)], files.place()), layout or Layout())
    return {image.file.read_bytes(): image.label for image in images.images}, reading


def stored(pattern, labels=TREES, first=0):
    """The files, and the rows of a table about them."""
    paths = [pattern.format(n=first + n, label=label) for n, label in enumerate(labels)]
    return {path: photo(first + n) for n, path in enumerate(paths)}, list(zip(paths, labels, strict=True))


def by_bytes(labels=TREES):
    return {photo(number): label for number, label in enumerate(labels)}


@settings(max_examples=150)
@given(st.data())
def test_any_mix_of_forms_gives_the_same_classes(files, data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    names = pick(*VOCABULARIES)[: pick(2, 3, 4)]
    parts = pick([""], ["images/"], ["train/", "val/"], ["set_part_1/", "set_part_2/"], ["2024-05-01/", "2024-05-02/"])
    by = pick("folders", "one table", "one table", "a table each", "sidecars")
    parts = [""] if by == "folders" and parts[0].startswith("2024") else parts
    (name, write), spell, masks = pick(*TABLES.items()), pick(*SPELLINGS), pick(None, "beside", "below")
    contents, labels, all_rows = {}, [], []
    for part in parts:
        own = data.draw(st.permutations([*names * 3, *data.draw(st.lists(st.sampled_from(names), max_size=3))]))
        images, rows = stored(part + "{label}/" * (by == "folders") + "p{n:03}.png", own, len(labels))
        contents, labels, all_rows = contents | images, labels + own, all_rows + rows
        if by == "a table each":
            contents[part + name] = write([(spell(path.removeprefix(part)), label) for path, label in rows])
        if by == "sidecars":
            contents |= {path.replace(".png", ".cls"): f"{label}\n".encode() for path, label in rows}
    if by == "one table":
        absent = pick([], [("p999.png", names[0])])
        contents[name] = write([(spell(path), label) for path, label in all_rows + absent])
    for number, (path, _) in enumerate(all_rows if masks else []):
        place = path.replace(".png", "_mask.png") if masks == "beside" else path.replace("p0", "masks/p0")
        contents[place] = photo(number, mask=True)
    contents |= pick({}, {"README.txt": b"Photos of 2024.\nSee p000.png first.", "info.json": b'{"version": 2}'})
    if by == "one table" and pick(False, True):
        unlabelled, rows = stored("test/t{n}.png", names * 9, 100)
        contents |= unlabelled | {"sample_submission.csv": delimited(rows)}
    wrapper = pick("", "my set/")

    found, _ = read(files, {wrapper + path: each for path, each in contents.items()}, pack=pick("folder", "zip", "tar"))
    assert found == by_bytes(labels)


NOISE = st.binary(max_size=4) | st.sampled_from([b'"', b",", b"\n", b"[", b"{", b"<", b"null", b"\0", b"|", b"1e999"])


@settings(max_examples=300)
@given(st.sampled_from(list(TABLES)), st.lists(st.tuples(st.floats(0, 1), st.integers(0, 40), NOISE), max_size=4))
def test_a_damaged_table_is_read_or_refused(files, named, name, damages):
    _, rows = stored("a/p{n}.png")
    content = TABLES[name](rows)
    for share, lost, noise in damages:
        at = int(share * len(content))
        content = content[:at] + noise + content[at + lost :]
    images = named(*dict(rows), tables=(NamedFile(name, files.file(content)),))
    try:
        labelled, _ = label_source(images)
    except AcclimateError as error:
        assert damages and error.message
    else:
        assert len(labelled.classes) > 1 and (damages or Counter(i.label for i in labelled.images) == Counter(TREES))


WORDS = st.sampled_from(["train", "test", "part_1", "cat", "1", "1.png", "a.1.png", "mask", "label", "path", " ", "0"])
VALUES = st.recursive(
    WORDS | st.none() | st.integers(-1, 2) | st.floats(),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(WORDS | st.sampled_from(["data", "annotations", "result", "choices", "images"]), inner)
    ),
    max_leaves=20,
)


@settings(max_examples=150)
@given(
    st.sets(st.lists(WORDS, min_size=1, max_size=4).map("/".join), min_size=1, max_size=12),
    st.lists(st.lists(st.lists(WORDS, max_size=4), max_size=8).map(delimited) | VALUES.map(json.dumps), max_size=3),
)
def test_any_paths_and_tables_are_read_or_refused_and_each_offer_works(files, named, paths, tables):
    contents = [each.encode() if isinstance(each, str) else each for each in tables]
    images = named(*paths, tables=tuple(NamedFile(f"{n}.csv", files.file(each)) for n, each in enumerate(contents)))
    with suppress(AcclimateError):
        offers = label_source(images)[1].alternatives
        try:
            assert all(label_source(images, each.layout)[1].description == each.description for each in offers)
        except AcclimateError as error:
            pytest.fail(error.message)


def test_an_inspection_set_is_good_parts_and_defects(files):
    good, defects = stored("train/good/{n}.png", ["good"] * 4)[0], stored("test/{label}/{n}.png", first=4)
    masks = {f"ground_truth/{label}/{n}_mask.png": photo(n, mask=True) for n, (_, label) in enumerate(defects[1])}
    assert read(files, good | defects[0] | masks)[0] == by_bytes(["good"] * 4 + TREES)


def test_people_in_masks_are_a_class(files):
    labels = ["mask", "no mask"] * 4
    assert read(files, stored("{label}/{n}.png", labels)[0])[0] == by_bytes(labels)


def test_a_flat_validation_folder_joins_the_class_folders(files):
    train, (flat, rows) = stored("train/{label}/images/{n}.png")[0], stored("val/images/v{n}.png", first=12)
    table = delimited([(path[11:], label, 0, 3, 8, 8) for path, label in rows], None, "\t")
    assert read(files, train | flat | {"val/boxes.txt": table})[0] == by_bytes(TREES * 2)


def test_file_names_give_classes_with_a_note_but_a_camera_s_prefixes_do_not(files):
    found, reading = read(files, stored("{n:04}_{label}.png")[0])
    assert found == by_bytes() and "file names" in reading.notes[0]
    with pytest.raises(Unclear, match="take the classes from the names"):
        read(files, stored("{label}_{n}.png", ["IMG", "DSC"] * 4)[0])


def test_images_that_cvat_left_unlabelled_are_no_class(files):
    found, reading = read(files, stored("{label}/{n}.png", [*TREES, "no_label"])[0])
    assert found == by_bytes() and "Left out 1 image" in reading.notes[0]


def test_shards_are_one_set(files):
    shards = {}
    for number in range(2):
        images, rows = stored("{n}.png", TREES[:6], 6 * number)
        notes = {path.replace("png", "json"): json.dumps({"label": label}).encode() for path, label in rows}
        shards[f"train-{number:04}.tar"] = files.tar(images | notes).read_bytes()
    assert read(files, shards)[0] == by_bytes()


@pytest.mark.parametrize("pack", ["folder", "zip"])
def test_a_hugging_face_parquet_set_has_its_class_names(files, pack):
    described = json.dumps({"info": {"features": {"label": {"names": TREES[:3], "_type": "ClassLabel"}}}})
    records = [{"image": {"bytes": photo(n), "path": None}, "label": n % 3} for n in range(12)]
    shards = {
        f"data/{split}-00000-of-00001.parquet": storing.as_parquet(part, huggingface=described)
        for split, part in (("train", records[:9]), ("test", records[9:]))
    }
    assert read(files, shards | {"README.md": b"# Trees"}, pack=pack)[0] == by_bytes()


def test_of_two_plausible_columns_the_user_picks_one(files):
    images, rows = stored("{n}.png")
    rows = [(path, label, ("north", "south")[n % 2]) for n, (path, label) in enumerate(rows)]
    contents = images | {"survey.csv": delimited(rows, ["photo", "tree", "slope"])}
    with pytest.raises(Unclear, match=r"'tree', 'slope'.*as the label column") as refusal:
        read(files, contents)
    assert read(files, contents, refusal.value.alternatives[0].layout)[0] == by_bytes()
    assert set(read(files, contents, Layout(label_column="3"))[0].values()) == {"north", "south"}


@pytest.mark.parametrize("cell", ["oak|ash", "oak;ash", "oak ash", "['oak', 'ash']"])
def test_a_cell_with_several_labels_is_named_as_such(files, cell):
    images, rows = stored("{n}.png", [*TREES, cell])
    found, reading = read(files, images | {"labels.csv": delimited(rows)})
    assert found == by_bytes() and "several labels" in " ".join(reading.notes)


def test_one_hot_columns_outlive_a_row_of_units_a_total_and_exponents(files):
    images, rows = stored("{n}.png")
    rows = [[path, *(f"{label == name:.1e}" for name in TREES[:3])] for path, label in rows]
    table = delimited([["text", "a", "b", "c"], *rows, ["Total", 4, 4, 4]], ["filename", *TREES[:3]])
    assert read(files, images | {"labels.csv": table})[0] == by_bytes()


def test_a_table_takes_its_encoding(files):
    labels = ["chêne", "frêne"] * 3
    images, rows = stored("{n}.png", labels)
    contents = images | {"labels.csv": delimited(rows).decode().encode("cp1252")}
    with pytest.raises(AcclimateError, match="name its encoding"):
        read(files, contents)
    assert read(files, contents, Layout(encoding="cp1252"))[0] == by_bytes(labels)


def test_a_folder_that_comes_with_a_zip_is_no_class(files):
    zipped, loose = stored("{label}/{n}.png")[0], stored("more/{label}/{n}.png", first=12)[0]
    given = [("first.zip", files.zip(zipped)), *((path, files.file(each)) for path, each in loose.items())]
    images, _ = label_source(scan_files(given, files.place()))
    assert Counter(image.label for image in images.images) == Counter(TREES * 2)


def test_pointers_are_not_called_damaged(files):
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
    with pytest.raises(AcclimateError, match="Git LFS"):
        read(files, dict.fromkeys(stored("{label}/{n}.png")[0], pointer))
    with pytest.raises(AcclimateError, match="Git LFS"):
        read(files, stored("{n}.png")[0] | {"labels.csv": pointer})


def test_xml_entities_are_refused(files):
    bomb = b'<!DOCTYPE a [<!ENTITY b "c">]><annotations><image name="0.png"><tag label="&b;"/></image></annotations>'
    with pytest.raises(AcclimateError, match="entities"):
        read(files, stored("{n}.png")[0] | {"annotations.xml": bomb})


@pytest.mark.parametrize("name", TABLES)
def test_a_table_past_the_limit_is_refused(files, monkeypatch, name):
    monkeypatch.setattr("acclimate.core.data.tables.sheets.MOST_CELLS", 10)
    images, rows = stored("{n}.png")
    with pytest.raises(AcclimateError, match="limit of 10 cells"):
        read(files, images | {name: TABLES[name](rows)})
