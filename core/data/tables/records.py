"""Turns any JSON, and CVAT's XML, into flat records. A labelling tool's export needs only a case in `_records`."""

import io
import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from defusedxml import DefusedXmlException, ElementTree

from acclimate.core.data.images.examining import IMAGES
from acclimate.core.data.names import suffix
from acclimate.core.data.tables.headers import is_header_word

Record = dict[Any, Any]
SEVERAL = "|"
"""Joins the labels of an image that has more than one."""
_DEEPEST = 5


class BadExport(Exception):
    """This error means that an export is malformed. Its text completes "The table cannot be read: "."""


def json_records(text: str) -> Iterator[Record]:
    """Read one JSON document, or JSON Lines."""
    try:
        values = list(_values(text))
        yield from _records(values[0] if len(values) == 1 else values)
    except json.JSONDecodeError as fault:
        raise BadExport(f"its JSON is broken or cut short on line {fault.lineno}") from None
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise BadExport("its JSON is not a list of objects, one for each image") from None


def cvat_records(text: str) -> Iterator[Record]:
    """Read the tags of "CVAT for images"."""
    try:
        for _, element in ElementTree.iterparse(io.StringIO(text)):
            if element.tag == "image":
                tags = [tag.get("label") for tag in element.findall("tag")]
                yield {"path": f"{element.get('subset', '')}/{element.get('name', '')}".lstrip("/"), "label": tags}
                element.clear()
    except DefusedXmlException:
        raise BadExport("its XML defines entities, which are not read") from None
    except (ElementTree.ParseError, ValueError, LookupError) as fault:
        raise BadExport(f"its XML is broken or cut short ({fault})") from None


def flattened(record: Record) -> dict[str, str]:
    """Flatten a record into cells. An inner object gives columns `outer.inner`, and a list's items share a cell."""
    cells: dict[str, dict[str, None]] = defaultdict(dict)

    def add(column: str, value: Any, depth: int) -> None:
        if not isinstance(value, dict | list):
            cells[column][as_text(value)] = None
        elif depth < _DEEPEST:
            for key, inner in value.items() if isinstance(value, dict) else (("", each) for each in value):
                add(f"{column}.{as_text(key)}".strip("."), inner, depth + 1)

    add("", record, 0)
    return {column: SEVERAL.join(filter(None, texts)) for column, texts in cells.items()}


def as_text(value: Any) -> str:
    """Write a value as a spreadsheet would show it."""
    match value:
        case None | bytes():
            return ""
        case float():
            return "" if value != value else str(int(value) if value.is_integer() else value)
    return str(value).encode(errors="replace").decode()


def _values(text: str) -> Iterator[Any]:
    decoder, at = json.JSONDecoder(), 0
    while (at := json.decoder.WHITESPACE.match(text, at).end()) < len(text):  # type: ignore[attr-defined]
        value, at = decoder.raw_decode(text, at)
        yield value


def _records(document: Any) -> list[Record]:
    match document:
        case [{"data": dict(), "annotations": list()}, *_]:
            return list(map(_label_studio, document))
        case [list(header), *rows] if any(is_header_word(str(cell)) for cell in header):
            return [dict(zip(header, row, strict=False)) for row in rows]
        case list():
            return [dict(enumerate(each, 1)) if isinstance(each, list) else {**each} for each in document]
        case {"images": list(images), "annotations": list(annotations), "categories": list(categories)}:  # COCO
            names, labels = {each["id"]: each["name"] for each in categories}, defaultdict(list)
            for each in annotations:
                labels[each["image_id"]].append(names[each["category_id"]])
            return [{"path": image["file_name"], "label": labels[image["id"]]} for image in images]
        case {"items": list(items), "categories": {"label": {"labels": list(kinds)}}}:  # Datumaro
            labels_of = ([kinds[at["label_id"]]["name"] for at in each["annotations"]] for each in items)
            return [{"path": each["id"], "label": label} for each, label in zip(items, labels_of, strict=True)]
        case {"classes": list(classes), "labels": dict(given)}:  # FiftyOne
            plain = {path: each.get("label") if isinstance(each, dict) else each for path, each in given.items()}
            return [{"path": path, "label": classes[at] if isinstance(at, int) else at} for path, at in plain.items()]
        case {"columns": [str(), *_] as header, "data": list(rows)}:  # pandas
            return [dict(zip(header, row, strict=False)) for row in rows]
    return _of_object(document)


def _of_object(document: Record) -> list[Record]:
    """Read records from a JSON object, whose keys name its images, its lists of records, its columns or its classes."""
    if any(map(_is_image, document)):
        return _by_path(document)
    if lists := {key: _records(each) for key, each in document.items() if _holds(each, dict | list)}:
        most = max(lists.values(), key=len)[0].keys()
        alike = {key: rows for key, rows in lists.items() if 2 * len(most & rows[0].keys()) > len(most)}
        return [{"split": key} | row for key, rows in alike.items() for row in rows]
    if lists := {key: each for key, each in document.items() if _holds(each, str | int | float | None)}:
        if all(_is_image(each[0]) for each in lists.values()):
            return [{"path": path, "label": key} for key, paths in lists.items() for path in paths]
        if (
            len(lists) > 1
            and len(set(map(len, lists.values()))) == 1
            and len(lists) < len(max(lists.values(), key=len))
        ):
            return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    columns = {key: each for key, each in document.items() if isinstance(each, dict) and each}
    rows = dict.fromkeys(row for column in columns.values() for row in column)
    if not rows or not (all(map(str.isdigit, rows)) or any(map(_is_image, rows))):
        return _by_path(document)
    if len(rows) < sum(map(len, columns.values())):  # The columns have the same rows, as pandas writes them.
        return [{"index": row} | {key: column.get(row) for key, column in columns.items()} for row in rows]
    return [{"split": key} | row for key, part in columns.items() for row in _by_path(part)]


def _by_path(document: Record) -> list[Record]:
    return [{"path": key} | (value if isinstance(value, dict) else {"label": value}) for key, value in document.items()]


def _holds(value: Any, kind: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(each, kind) for each in value)


def _is_image(name: Any) -> bool:
    return isinstance(name, str) and bool(IMAGES.fullmatch(suffix(name)))


def _label_studio(task: Record) -> Record:
    """Return what a task's annotators chose, with a column for each question. Its predictions are not labels."""
    choices: dict[str, list[str]] = defaultdict(list)
    for annotation in task["annotations"]:
        for result in [] if annotation.get("was_cancelled") else annotation["result"]:
            question, value = f"{result.get('from_name')} choice".removeprefix("choice "), result.get("value", {})
            choices[question] += [*value.get("choices", []), *(branch[-1] for branch in value.get("taxonomy", []))]
    return {f"data {key}": value for key, value in task["data"].items() if set("./") & set(str(value))} | choices
