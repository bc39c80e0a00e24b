"""The ways in which people store labels and images. A table's writer takes `(path, label)` rows, and gives bytes."""

import csv
import io
import json
from xml.sax.saxutils import quoteattr

import openpyxl
import pyarrow
import pyarrow.parquet
import pydicom
import tifffile
from pydicom import uid


def delimited(rows, header=("path", "label"), delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([header, *rows] if header else rows)
    return text.getvalue().encode()


def one_hot(rows):
    classes = sorted({label for _, label in rows})
    return delimited([[path, *(int(label == name) for name in classes)] for path, label in rows], ["id", *classes])


def numbered(rows):
    """As pandas saves a frame, with other facts beside the labels."""
    rows = [[n, 20 + 7 * n % 50, path, label, "train", n / 7] for n, (path, label) in enumerate(rows)]
    return delimited(rows, ["", "age", "picture", "species", "split", "score"])


def listed(rows):
    return "".join(f"{path} {label}\n" for path, label in rows).encode()


def json_lines(rows):
    return "\n".join(json.dumps({"file_name": path, "label": label}) for path, label in rows).encode()


def workbook(rows):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Survey")
    for row in [["Survey of 2024"], [], ["Photo", "Finding"], *rows]:
        sheet.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def parquet(rows):
    return as_parquet([{"image_id": path, "kind": label} for path, label in rows])


def as_parquet(records, **metadata):
    table = pyarrow.Table.from_pylist(records).replace_schema_metadata(metadata)
    pyarrow.parquet.write_table(table, stream := io.BytesIO())
    return stream.getvalue()


def _uploaded(path):
    return f"/data/upload/12/0a1b2c3d-{path.rpartition('/')[2]}"


def label_studio(rows):
    def result(label):
        return {"result": [{"from_name": "state", "type": "choices", "value": {"choices": [label]}}]}

    guess, skipped = [result("guess")], [{"was_cancelled": True} | result("skipped")]
    tasks = [
        {"id": n, "data": {"image": _uploaded(path)}, "annotations": [*skipped, result(label)], "predictions": guess}
        for n, (path, label) in enumerate(rows)
    ]
    return json.dumps(tasks).encode()


def label_studio_csv(rows):
    rows = [[n, 1, label, n, _uploaded(path), n / 3] for n, (path, label) in enumerate(rows)]
    return delimited(rows, ["annotation_id", "annotator", "choice", "id", "image", "lead_time"])


def cvat(rows):
    images = (f"<image name={quoteattr(path)}><tag label={quoteattr(label)}/></image>" for path, label in rows)
    return f"<?xml version='1.0'?><annotations>{''.join(images)}</annotations>".encode()


TABLES = {
    "labels.csv": delimited,
    "truth.tsv": lambda rows: delimited(rows, None, "\t"),
    "liste.csv": lambda rows: delimited([row[::-1] for row in rows], ["Befund", "Datei"], ";"),
    "_classes.csv": one_hot,
    "frame.csv": numbered,
    "list.txt": listed,
    "metadata.jsonl": json_lines,
    "by path.json": lambda rows: json.dumps(dict(rows)).encode(),
    "survey.xlsx": workbook,
    "meta.parquet": parquet,
    "export.json": label_studio,
    "export.csv": label_studio_csv,
    "annotations.xml": cvat,
}


def _rows(columns):
    return [list(row) for row in zip(*columns.values(), strict=True)]


def _objects(columns):
    return [dict(zip(columns, row, strict=True)) for row in _rows(columns)]


def _as_json(shape):
    return lambda columns: json.dumps(shape(columns)).encode()


def _as_workbook(columns):
    book = openpyxl.Workbook()
    for row in [list(columns), *_rows(columns)]:
        book.active.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


FORMS = {
    "commas": lambda columns: delimited(_rows(columns), list(columns)),
    "semicolons": lambda columns: b"Survey of 2024\r\n\r\n" + delimited(_rows(columns), list(columns), ";"),
    "unicode text": lambda columns: delimited(_rows(columns), list(columns), "\t").decode().encode("utf-16"),
    "workbook": _as_workbook,
    "parquet": lambda columns: as_parquet(_objects(columns)),
    "json lines": lambda columns: "\n".join(map(json.dumps, _objects(columns))).encode(),
    "records": _as_json(lambda columns: {"version": 2, "images": _objects(columns)}),
    "splits": _as_json(lambda columns: {"train": _objects(columns)[:9], "val": _objects(columns)[9:]}),
    "lists": _as_json(dict),
    "frame": _as_json(lambda columns: {name: dict(enumerate(cells)) for name, cells in columns.items()}),
    "split frame": _as_json(lambda columns: {"columns": list(columns), "data": _rows(columns)}),
}
"""Each takes a table's columns by their headers, and gives a file's bytes."""


def tiff(values, **options):
    tifffile.imwrite(stream := io.BytesIO(), values, **options)
    return stream


def dicom(values, photometric="MONOCHROME2", syntax=None, encode=None, **tags):
    scan = pydicom.Dataset()
    scan.SOPClassUID = uid.SecondaryCaptureImageStorage
    scan.set_pixel_data(values, photometric, 8 * values.itemsize)
    scan.update(tags)
    if syntax:
        scan.file_meta.TransferSyntaxUID = syntax
    if encode:
        scan.PixelData = pydicom.encaps.encapsulate([bytes(encode(values))])
    scan.save_as(stream := io.BytesIO(), enforce_file_format=True)
    return stream
