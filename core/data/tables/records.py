"""JSON and XML, with the exports of labelling tools, as flat records."""

import io
import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from defusedxml import DefusedXmlException, ElementTree

Record = dict[str, Any]
SEVERAL = "|"
"""Joins the labels of an image that has more than one."""
_DEEPEST = 4


class BadExport(Exception):
    """Its text completes "The table cannot be read: "."""


def json_records(text: str) -> Iterator[Record]:
    """JSON Lines, a list of objects, labels by path, or the JSON of Label Studio, COCO or FiftyOne."""
    try:
        values = list(_values(text))
        for record in _records(values[0]) if len(values) == 1 else values:
            record = dict(enumerate(record, 1)) if isinstance(record, list) else {**record}
            yield _label_studio(record) if {"data", "annotations"} <= record.keys() else record
    except json.JSONDecodeError as fault:
        raise BadExport(f"its JSON is broken or cut short on line {fault.lineno}") from None
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise BadExport("its JSON is not a list of objects, one for each image") from None


def cvat_records(text: str) -> Iterator[Record]:
    """The tags of "CVAT for images"."""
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


def flattened(record: Record, depth: int = 1) -> Iterator[tuple[str, str]]:
    """An object within it gives the columns `outer.inner`."""
    for key, value in record.items():
        if isinstance(value, dict) and "choices" not in value and depth < _DEEPEST:
            yield from ((as_text(f"{key}.{inner}"), text) for inner, text in flattened(value, depth + 1))
        else:
            yield as_text(key), as_text(value)


def as_text(value: Any) -> str:
    """A value as a spreadsheet would show it."""
    match value:
        case {"choices": list(labels)} | list(labels):
            return SEVERAL.join(dict.fromkeys(as_text(each) for each in labels if isinstance(each, str | int | float)))
        case None | dict() | bytes():
            return ""
        case float():
            return "" if value != value else str(int(value) if value.is_integer() else value)
    return str(value).encode(errors="replace").decode()


def _values(text: str) -> Iterator[Any]:
    decoder, at = json.JSONDecoder(), 0
    while (at := json.decoder.WHITESPACE.match(text, at).end()) < len(text):  # type: ignore[attr-defined]
        value, at = decoder.raw_decode(text, at)
        yield value


def _records(document: Any) -> list[Any]:
    match document:
        case list():
            return document
        case {"images": list(images), "annotations": list(annotations), "categories": list(categories)}:
            names, labels = {each["id"]: each["name"] for each in categories}, defaultdict(list)
            for each in annotations:
                labels[each["image_id"]].append(names[each["category_id"]])
            return [{"path": image["file_name"], "label": labels[image["id"]]} for image in images]
        case {"classes": list(names), "labels": dict(labels)}:
            return [{"path": path, "label": names[at] if isinstance(at, int) else at} for path, at in labels.items()]
    lists = [value for value in document.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if lists:
        return max(lists, key=len)
    return [{"path": key} | (value if isinstance(value, dict) else {"label": value}) for key, value in document.items()]


def _label_studio(task: Record) -> Record:
    """What its annotators chose, with a column for each question if there are several. Predictions are no labels."""
    choices: dict[str, list[str]] = defaultdict(list)
    for annotation in task["annotations"]:
        for result in [] if annotation.get("was_cancelled") else annotation["result"]:
            question = f"{result.get('from_name')} choice".removeprefix("choice ")
            choices[question] += result.get("value", {}).get("choices", [])
    return {f"data {key}": value for key, value in task["data"].items() if set("./") & set(str(value))} | choices
