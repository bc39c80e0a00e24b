import gzip
import hashlib
import os
import stat
import tarfile
import unicodedata
import zipfile
from dataclasses import astuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acclimate.core.data.layouts.layout import label_source
from acclimate.core.data.limits import Limits
from acclimate.core.data.scan import scan, scan_files
from acclimate.core.errors import AcclimateError

CLASSES = ("007", "NA", "café", "train", "猫", "=1+1", "<b>it's")
JUNK = (".DS_Store", "Thumbs.db", "._0.png", ".ipynb_checkpoints/0-checkpoint.png", "__MACOSX/a/0.png", "@eaDir/0.png")
NOTES = {"notes.txt": "BMW, 2024 – café".encode(), "README": b"Photos", "a.json": b"{}", "clip.mov": bytes(64)}
PACKINGS = ("folder", "browser", "zip", "windows zip", "two zips", "", "gz", "bz2", "xz")


@pytest.fixture(scope="session")
def read(files):
    return lambda *inputs, **options: scan(inputs, files.place(), **options)


@pytest.fixture(scope="session")
def refusal(files):
    def refusal(*inputs, **options):
        scratch = files.place()
        with pytest.raises(AcclimateError) as raised:
            scan(inputs, scratch, **options)
        assert not list(scratch.glob("*"))
        return raised.value

    return refusal


def paths(images):
    return [image.path for image in images.images]


def link(kind, target):
    member = tarfile.TarInfo()
    member.type, member.linkname = kind, target
    return member


def scan_packed(files, contents, packing):
    if packing == "browser":
        return scan_files([(f"top/{path}", files.file(content)) for path, content in contents.items()], files.place())
    if packing == "folder":
        inputs = [files.folder(contents)]
    elif packing == "zip":
        inputs = [files.zip(contents)]
    elif packing == "windows zip":
        inputs = [files.zip({path.replace("/", "\\"): content for path, content in contents.items()})]
    elif packing == "two zips":
        inputs = [files.zip(dict(list(contents.items())[start::2])) for start in (0, 1)]
    else:
        inputs = [files.tar({f"./{path}": content for path, content in contents.items()}, compression=packing)]
    return scan(inputs, files.place())


@given(st.data(), st.lists(st.sampled_from(CLASSES), min_size=2, unique=True), st.sampled_from(PACKINGS))
def test_a_disguised_folder_gives_the_clean_data_set(files, data, classes, packing):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    clean = files.images(*(f"{name}/{number}.png" for name in classes for number in range(3)))
    wrapper, has_splits = pick("", "export/", "a/My data (1)/"), pick(False, True)
    disguised = {}
    for path, content in clean.items():
        name, number = path.removesuffix(".png").split("/")
        name = pick(name, name.swapcase(), f" {name} ") if number == "0" else name
        split = ("train/", "Val/", "test/")[int(number)] if has_splits else ""
        path = f"{wrapper}{split}{name}/{pick('', 'day 1/', 'x/y/')}{number}{pick('.png', '.PNG', '.jpg', '.dat', '')}"
        disguised[unicodedata.normalize(pick("NFC", "NFD"), path)] = content
    beside = pick(wrapper, next(iter(disguised)).rpartition("/")[0] + "/")
    disguised |= {beside + name: files.png(999) for name in data.draw(st.sets(st.sampled_from(JUNK)))}
    disguised |= pick({}, {beside + name: note for name, note in NOTES.items()})
    disguised |= pick({}, {wrapper + "cover.png": files.png(998)})

    found, expected = (label_source(scan_packed(files, *how))[0] for how in ((disguised, packing), (clean, "folder")))

    assert found.classes == sorted(classes)
    assert {(i.sha256, i.label) for i in found.images} == {(i.sha256, i.label) for i in expected.images}
    assert len(found.images) == len(clean)
    assert not found.skipped


def test_a_folder_is_read_in_place_without_labels(files):
    contents = files.images("b/2.png", "a/x/1.png", "3.png")
    folder, scratch, progress = files.folder(contents), files.place(), []
    images = scan([folder], scratch, on_progress=lambda *step: progress.append(step))
    assert [astuple(image) for image in images.images] == [
        (path, hashlib.sha256(contents[path]).hexdigest(), folder / path, None) for path in sorted(contents)
    ]
    assert progress == [(1, 3), (2, 3), (3, 3)]
    assert not list(scratch.iterdir())


def test_an_archive_or_a_folder_for_each_class(files, read):
    cats, dogs = files.images("1.png", "2.png"), files.images("1.png")
    expected = ["cats/1.png", "cats/2.png", "dogs/1.png"]
    assert paths(read(files.zip(cats, "cats.zip"), files.tar(dogs, "dogs.tar.gz", "gz"))) == expected
    assert paths(read(files.folder(cats, "cats"), files.folder(dogs, "dogs"))) == expected
    assert paths(scan_files([("cats.zip", files.zip(cats)), ("dogs.zip", files.zip(dogs))], files.place())) == expected


def test_clashing_paths_lose_no_image(files, read):
    one = files.zip({"a/1.png": files.png(1), "a/1 (2).png": files.png(2), "a/same.png": files.png(3)})
    other = files.zip({"a/1.png": files.png(4), "a/same.png": files.png(3)})
    images = read(one, other)
    assert paths(images) == ["a/1 (2).png", "a/1 (3).png", "a/1.png", "a/same.png"]
    assert [image.sha256 for image in images.images] == [image.sha256 for image in read(other, one).images]


def test_a_browser_path_loses_only_a_shared_top_folder(files):
    def sent(*names):
        return paths(scan_files([(name, files.file(files.png(1))) for name in names], files.place()))

    assert sent("top/a/1.png", "top/2.png") == ["2.png", "a/1.png"]
    assert sent("a/1.png", "b/1.png") == ["a/1.png", "b/1.png"]
    assert sent("1.png") == ["1.png"]
    assert sent("../../etc/1.png", "C:\\x\\2\0.png") == ["etc/1.png", "x/2\ufffd.png"]


def test_a_flat_folder_with_a_table_needs_no_more(files, read):
    contents = files.images("all/1.png", "all/2.png") | {"all/Labels.CSV": b"file;class\n1.png;007\n2.png;NA"}
    source, _ = label_source(read(files.zip(contents)))
    assert [image.label for image in source.images] == ["007", "NA"]


def test_unreadable_files_are_listed_with_reasons(files, read):
    bad = {
        "cut.png": (files.png(1, 64)[:-40], "cut short"),
        "empty.jpg": (b"", "empty"),
        "page.jpg": (b"<html>", "not a JPEG"),
        "large.png": (files.png(1, 101), "limit of 10,000"),
        "raw.NEF": (files.png(1), "raw"),
        "scan.dcm": (bytes(200), "DICOM"),
        "more.zip": (files.zip({}).read_bytes(), "by itself"),
        "nameless": (bytes(200), "damaged"),
    }
    contents = files.images(*map(str, range(80))) | {name: content for name, (content, _) in bad.items()}
    images = read(files.folder(contents), limits=Limits(pixels=10_000))
    assert len(images.images) == 80
    assert [file.path for file in images.skipped] == sorted(bad)
    assert all(bad[file.path][1] in file.reason for file in images.skipped)


def test_a_raw_file_beside_its_picture_is_not_missed(files, read):
    images = read(files.folder(files.images("1.JPG", "1.CR2", "2.CR2")))
    assert (paths(images), [file.path for file in images.skipped]) == (["1.JPG"], ["2.CR2"])


@pytest.mark.parametrize(("good", "bad", "stops"), [(1, 4, False), (45, 5, False), (44, 5, True)])
def test_many_unreadable_files_stop_the_reading(files, read, refusal, good, bad, stops):
    archive = files.zip(files.images(*map(str, range(good))) | {f"{number}.jpg": b"x" for number in range(bad)})
    if stops:
        assert "5 of 49 files" in refusal(archive).message
    else:
        assert len(read(archive).skipped) == bad


def test_an_empty_set_names_its_cause(files, refusal):
    assert "is empty" in refusal(files.folder({})).message
    assert "is empty" in refusal(files.zip({})).message
    assert "only 'a.txt'" in refusal(files.zip({"a.txt": b"hello"})).message
    assert "'a.png': The file is empty" in refusal(files.folder({"a.png": b""})).message
    assert "only 'a.docx'" in refusal(files.zip(files.images("word/media/1.png"), "a.docx")).message
    assert refusal(files.place()).code == "not_found"


def test_links_in_a_folder_are_followed_but_not_in_circles(files, read):
    folder = files.folder(files.images("a/1.png"))
    (folder / "b").symlink_to(files.folder(files.images("2.png")))
    (folder / "a" / "up").symlink_to(folder)
    (folder / "gone.png").symlink_to(folder / "nothing")
    (folder / "self.png").symlink_to(folder / "self.png")
    os.mkfifo(folder / "pipe.png")
    images = read(folder)
    assert paths(images) == ["a/1.png", "b/2.png"]
    assert [file.path for file in images.skipped] == ["gone.png", "pipe.png", "self.png"]


def test_an_archive_writes_only_in_its_place(files):
    scratch, private = files.place(), files.file(files.png(500))
    contents = files.images("../../up.png", f"{scratch.parent}/absolute.png", "door/through.png")
    links = {"door": link(tarfile.SYMTYPE, str(scratch.parent)), "hard.png": link(tarfile.LNKTYPE, str(private))}
    zipped = files.zip(contents)
    with zipfile.ZipFile(zipped, "a") as archive:
        member = zipfile.ZipInfo("soft/link.png")
        member.external_attr = stat.S_IFLNK << 16
        archive.writestr(member, str(private))

    images = scan([files.tar(links | contents), zipped], scratch)

    assert list(scratch.parent.iterdir()) == [scratch]
    assert {image.file.read_bytes() for image in images.images} == set(contents.values())
    assert all(image.file.resolve().is_relative_to(scratch) and image.file.name.isdigit() for image in images.images)
    assert [file.path for file in images.skipped] == ["door", "hard.png", "soft/link.png"]


def test_a_hard_link_in_a_tar_is_a_copy(files, read):
    first, second = read(files.tar(files.images("1.png") | {"2.png": link(tarfile.LNKTYPE, "1.png")})).images
    assert (second.path, second.sha256) == ("2.png", first.sha256)


@pytest.mark.parametrize(("name", "encoding"), [("表示", "cp932"), ("кошка", "cp866"), ("é", "cp850"), ("猫", "utf-8")])
def test_legacy_names_read_once_the_encoding_is_named(files, read, refusal, name, encoding):
    raw = name.encode(encoding)
    stand_in = "#" * len(raw)
    zipped = files.file(files.zip(files.images(f"{stand_in}/1.png")).read_bytes().replace(stand_in.encode(), raw))
    tarred = files.tar(files.images(f"{name}/1.png"), format=tarfile.GNU_FORMAT, encoding=encoding)
    for archive in (zipped, tarred):
        assert paths(read(archive, encoding=None if encoding == "utf-8" else encoding)) == [f"{name}/1.png"]
        if encoding != "utf-8":
            message = refusal(archive).message
            assert "name its encoding" in message and encoding in message and "/1.png" in message
            assert "cannot be read as klingon" in refusal(archive, encoding="klingon").message


def test_archives_that_cannot_be_read_say_why(files, refusal):
    content = files.zip(files.images("1.png")).read_bytes()
    entry = content.index(b"PK\x01\x02")
    for offset, value, cause in ((8, 1, "password"), (10, 9, "Deflate64")):
        changed = bytearray(content)
        changed[entry + offset] = value
        assert cause in refusal(files.file(changed)).message
    assert refusal(files.file(b"<html>", "download.zip")).code == "damaged_archive"
    assert "7z" in refusal(files.file(b"7z\xbc\xaf\x27\x1c")).message
    assert refusal(files.file(gzip.compress(b"no tar"))).code == "damaged_archive"


def test_a_tar_cut_between_members_is_not_taken_for_whole(files, refusal):
    content = files.tar(files.images("1.png", "2.png")).read_bytes()
    assert refusal(files.file(content[:1024])).code == "damaged_archive"
    assert refusal(files.file(content[:1024] + b"x" + content[1025:])).code == "damaged_archive"


@pytest.mark.parametrize("packing", ["zip", "", "gz", "bz2", "xz"])
@given(data=st.data())
def test_a_damaged_archive_gives_an_error_or_accounts_for_every_image(files, packing, data):
    contents = files.images("a/1.png", "a/2.png", "b/3.png")
    whole = (files.zip(contents) if packing == "zip" else files.tar(contents, compression=packing)).read_bytes()
    start = data.draw(st.integers(0, min(len(whole), 3600) - 1))
    noise = data.draw(st.none() | st.binary(min_size=1, max_size=6))
    damaged = whole[:start] if noise is None else whole[:start] + noise + whole[start + len(noise) :]
    scratch = files.place()
    try:
        images = scan([files.file(damaged)], scratch)
    except AcclimateError:
        assert not list(scratch.iterdir())
    else:
        assert len(images.images) + len(images.skipped) == 3


@pytest.mark.parametrize("packing", ["zip", "tar", "folder"])
@pytest.mark.parametrize(
    ("limit", "needed", "code"), [("files", 5, "too_many_files"), ("nesting", 2, "nested_too_deep")]
)
def test_counts_are_limited(files, read, refusal, packing, limit, needed, code):
    contents = files.images(*(f"a/b/{number}.png" for number in range(5))) | {"a/.DS_Store": b""}
    packed = getattr(files, packing)(contents)
    assert len(read(packed, limits=Limits(**{limit: needed})).images) == 5
    error = refusal(packed, limits=Limits(**{limit: needed - 1}))
    assert error.code == code
    assert f"ACCLIMATE_LIMITS__{limit.upper()}" in error.message


def test_sizes_are_limited_over_all_inputs(files, read, refusal):
    archives = [files.zip({"a/1.png": files.png(1)}), files.tar({"b/1.png": files.png(1)})]
    packed, unpacked = sum(archive.stat().st_size for archive in archives), 2 * len(files.png(1))
    assert len(read(*archives, limits=Limits(upload_bytes=packed, unpacked_bytes=unpacked)).images) == 2
    assert refusal(*archives, limits=Limits(upload_bytes=packed - 1)).code == "upload_too_large"
    assert refusal(*archives, limits=Limits(unpacked_bytes=unpacked - 1)).code == "unpacked_too_large"


@pytest.mark.parametrize("packing", ["zip", "tar"])
def test_junk_cannot_be_endless(files, refusal, monkeypatch, packing):
    monkeypatch.setattr("acclimate.core.data.archives.listing._QUICK_TO_SORT", 20)
    packed = getattr(files, packing)({f"._{number}": b"x" for number in range(21)})
    assert refusal(packed, limits=Limits(files=5)).code == "too_many_files"


@pytest.mark.parametrize(("kind", "code"), [(tarfile.REGTYPE, "unpacked_too_large"), (b"L", "damaged_archive")])
def test_a_bomb_is_refused_by_its_header(files, refusal, kind, code):
    member = tarfile.TarInfo("1.png")
    member.size, member.type = 4 * 10**9, kind
    assert refusal(files.file(gzip.compress(member.tobuf() + bytes(10**4)))).code == code
