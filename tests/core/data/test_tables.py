import csv
import io
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from acclimate.core.data.imageset import Skipped
from acclimate.core.data.names import clean_path
from acclimate.core.data.tables.choice import TableChoice
from acclimate.core.data.tables.labels import read_table
from acclimate.core.data.tables.writing import write_table
from acclimate.core.errors import AcclimateError

LABELS = {"a/1.jpg": "007", "b/1.jpg": "NA", "b/café, 2.png": "big; cat", "c/x.tif": "猫"}
CLASSES = sorted(LABELS.values())
CLEAN = 'path,label\na/1.jpg,007\nb/1.jpg,NA\n"b/café, 2.png",big; cat\nc/x.tif,猫\n'.encode()
AWKWARD = st.text("=+-@' \t\r\n\",;1.aé猫\ufffd", min_size=1, max_size=6)


def read_labels(*arguments):
    return read_table(*arguments).labels


@given(st.data())
def test_a_table_as_people_save_it_gives_the_same_labels(files, named, data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    header = [pick("path", "PATH", " File Name ", "image"), pick("label", "Label", "class"), "confidence"]
    rows = [header]
    for path, label in LABELS.items():
        written = pick(path, f"./{path}", f"C:/Users/me/{path}", path.upper(), f" {path} ", path.rpartition(".")[0])
        written = unicodedata.normalize(pick("NFC", "NFD"), written.replace("/", pick("/", "\\")))
        rows += [
            [written, pick(label, f"{label} ", label.replace(" ", "\xa0")), "0,5"],
            *pick([], [[]], [["", "", ""]], [header]),
        ]
    order = data.draw(st.permutations(range(3)))
    rows = pick([], [["Labels, by path"], []]) + [[row[at] for at in order] if row else [] for row in rows]
    text = io.StringIO()
    style = {"delimiter": pick(*",;\t|"), "lineterminator": pick("\n", "\r\n", "\r"), "quoting": pick(0, csv.QUOTE_ALL)}
    csv.writer(text, **style).writerows(rows)
    table = files.file(text.getvalue().encode(pick("utf-8", "utf-8-sig", "utf-16")))

    assert read_labels(table, named(*LABELS), *pick([None, TableChoice(exact_names=True)], [CLASSES])) == LABELS


@given(st.integers(0, len(CLEAN)), st.integers(0, 30), st.binary(max_size=5) | st.sampled_from([b'"', b"\0", b"\r"]))
def test_a_damaged_table_gives_true_labels_or_an_error(files, named, start, lost, noise):
    table = files.file(CLEAN[:start] + noise + CLEAN[start + lost :])
    try:
        labels = read_labels(table, named(*LABELS), CLASSES)
    except AcclimateError as error:
        assert "'upload'" in error.message
    else:
        assert labels.keys() <= LABELS.keys() and set(labels.values()) <= set(CLASSES)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"path,label\n\nz.jpg,NA\ny.jpg,NA", "2 rows .* Line 3: no image has the path 'z.jpg'.* Line 4"),
        (b"path,label\n,NA", "Line 2: no image"),
        (b"Title\npath,label\nx.tif,dog", "Line 3: 'dog' is not a class; choose from '007'"),
        (b"path,label\n1.jpg,NA", "could be 'a/1.jpg', 'b/1.jpg'"),
        (b"path,label\nx.tif,NA\nc/x.tif,007", "Line 3: 'c/x.tif' is '007' here, but 'NA' on line 2"),
        (b"path,label\nx.tif,NA,007", "line 2 has more cells"),
        (b'path,label\nx.tif,"NA\na/1.jpg,007', "line 2 has a stray or unclosed"),
        (b"path,label,Label\nx.tif,NA,007", "more than one column 'label'"),
        (b"path;label\nb/caf\xe9, 2.png;NA", "line 2 is not UTF-8"),
        (b"name,age\nAda,36", "No column .* names these images"),
        (b"path,label\nx.tif,NA|007", "several labels"),
        (b"", "is empty"),
        (b"path,label\nx.tif,", "No row"),
        (b"PK\x03\x04\x14\0\0", "workbook"),
    ],
)
def test_a_fault_is_named(files, named, content, cause):
    with pytest.raises(AcclimateError, match=cause):
        read_labels(files.file(content), named(*LABELS), CLASSES)


def test_a_class_name_in_another_encoding_is_not_garbled(files, named):
    with pytest.raises(AcclimateError, match="line 2 is not UTF-8"):
        read_labels(files.file("path,label\n1,Müller".encode("cp1252")), named("1"))


def test_blank_labels_and_skipped_files_are_passed_over(files, named):
    images = named("1.jpg", "2.jpg", skipped=(Skipped("3.jpg", "The file is empty."),))
    assert read_labels(files.file(b"path,label\n1.jpg,a\n2.jpg\n3.jpg,b"), images) == {"1.jpg": "a"}


def test_paths_may_start_above_or_below_a_wrapper(files, named):
    table = files.file(b"path,label\n/home/me/a/1.jpg,x\nb/1.jpg,y")
    assert read_labels(table, named("zip/a/1.jpg", "zip/b/1.jpg")) == {"zip/a/1.jpg": "x", "zip/b/1.jpg": "y"}


def test_classes_that_a_spreadsheet_rewrote_are_recognised_unless_ambiguous(files, named):
    table = files.file(b"path,label\n1,7\n2,TRUE\n3,1.5\n4,'007")
    images = named("1", "2", "3", "4")
    assert list(read_labels(table, images, ["007", "true", "1.50"]).values()) == ["007", "true", "1.50", "007"]
    with pytest.raises(AcclimateError, match="choose from '007', '07'"):
        read_labels(table, images, ["007", "07", "true", "1.50"])


def test_cells_are_written_for_a_spreadsheet(files):
    row = [None, True, np.False_, -3.2, np.float32(-0.5), -1, "-1e-05", "=1+1", "-x", "@a", " +b", "'=c", "'d", "007"]
    write_table(file := files.place("out.csv"), ["=name"], [row])
    assert file.read_text().splitlines() == ["'=name", ",true,false,-3.2,-0.5,-1,-1e-05,'=1+1,'-x,'@a,' +b,''=c,'d,007"]


@given(st.dictionaries(AWKWARD.map(clean_path).filter(str.strip), AWKWARD.map(str.strip).filter(bool), min_size=1))
def test_what_is_written_reads_back_exactly(files, named, labels):
    write_table(file := files.place("out.csv"), ["path", "label", "u"], [(*row, -3.2) for row in labels.items()])
    assert read_labels(file, named(*labels), sorted(set(labels.values()))) == labels
    with file.open(newline="") as stream:
        assert not any(cell.lstrip().startswith(("=", "@")) for row in csv.reader(stream) for cell in row)
