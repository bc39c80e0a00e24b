"""A target under its labels: sorted into class folders, or as a data set for Label Studio or FiftyOne."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from itertools import chain, count, starmap
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple
from urllib.parse import quote
from xml.sax.saxutils import quoteattr

from acclimate.core.data.images.decode import decode
from acclimate.core.data.images.decoding import Decoding
from acclimate.core.data.imageset import ImageRecord
from acclimate.core.data.names import member_name, name_key, suffix
from acclimate.core.errors import AcclimateError
from acclimate.core.learning.draft import Draft, Labels
from acclimate.core.report.zipping import Members

UNKNOWN_FOLDER = "(unknown)"
Tool = Literal["label-studio", "fiftyone"]
_DRAWN_BY_BROWSERS = ("jpg", "jpeg", "png", "gif", "webp", "bmp", "avif")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Labelled(NamedTuple):
    image: ImageRecord
    """Its label is a person's answer if it has one, and otherwise the model's."""
    reliability: float
    unknown: bool


@dataclass(frozen=True)
class _Target:
    draft: Draft
    place: Callable[[str], Path]
    labels: Labels

    def __iter__(self) -> Iterator[Labelled]:
        evidence, labels, names = self.draft.evidence, self.labels, self.draft.names
        for row, sha256 in enumerate(map(bytes.decode, evidence.hashes)):
            image = ImageRecord(evidence.paths[row].as_py(), sha256, self.place(sha256), names[labels.labels[row]])
            yield Labelled(image, float(labels.reliability[row]), bool(labels.unknown[row]))


def labelled(draft: Draft, place: Callable[[str], Path], labels: Labels | None = None) -> Iterable[Labelled]:
    """Return the target's images, which can be walked many times. `place` gives the file for an image's hash."""
    return _Target(draft, place, labels or draft.labels)


def reliable(
    target: Iterable[Labelled], min_reliability: float, *, with_unknown: bool = False
) -> Iterator[ImageRecord]:
    """Return the images that are reliable enough. Unknown ones get a folder of their own, and only `with_unknown`."""
    images = (
        replace(image, label=UNKNOWN_FOLDER) if unknown else image
        for image, reliability, unknown in target
        if (with_unknown if unknown else reliability >= min_reliability)
    )
    if not (first := next(images, None)):
        raise AcclimateError("no_images", f"No image has a reliability of {min_reliability:.0%} or more. Lower it.")
    return chain([first], images)


def sorted_members(images: Iterable[ImageRecord]) -> Members:
    """Name each image `class/name`, with a number where two would be one file on a disk that ignores case."""
    taken: set[str] = set()
    numbers: defaultdict[str, Iterator[int]] = defaultdict(lambda: count(2))
    for image in images:
        member = wanted = PurePosixPath(member_name(image.label or ""), member_name(image.path.rpartition("/")[2]))
        while name_key(str(member)) in taken:
            member = wanted.with_stem(f"{wanted.stem} ({next(numbers[name_key(str(wanted))])})")
        taken.add(name_key(str(member)))
        yield str(member), image.file


def annotations(
    tool: Tool,
    images: Iterable[Labelled],
    classes: Sequence[str],
    decoding: Decoding,
    fetch: Callable[[Path], Path] = Path,
) -> Members:
    """Return the files of a data set for `tool`. `fetch` brings an image's file here before its pixels are read."""

    def as_png(file: Path) -> bytes:
        decode(fetch(file), decoding).save(content := BytesIO(), "PNG")
        return content.getvalue()

    return _label_studio(images, classes, as_png) if tool == "label-studio" else _fiftyone(images, classes)


def _label_studio(images: Iterable[Labelled], classes: Sequence[str], as_png: Callable[[Path], bytes]) -> Members:
    """Give tasks with pre-annotations, whose images Label Studio serves as local files."""

    def served(name: str) -> str:
        return f"images/{name}" if suffix(name) in _DRAWN_BY_BROWSERS else f"images/{name}.png"

    shown = {name: _NOT_IN_XML.sub(lambda found: ascii(found[0])[1:-1], name) for name in classes}
    choices = "".join(f"    <Choice value={quoteattr(name)}/>\n" for name in shown.values())
    choice = {"from_name": "label", "to_name": "image", "type": "choices"}
    tasks = (
        {
            "data": {
                "image": f"/data/local-files/?d={quote(served(name))}",
                "path": image.path,
                "unknown": unknown,
            },
            "predictions": [
                {
                    "model_version": "acclimate",
                    "score": score,
                    "result": [choice | {"value": {"choices": [shown[str(image.label)]]}}],
                }
            ],
        }
        for name, (image, score, unknown) in _named(images)
    )
    yield "tasks.json", _listed("[", map(json.dumps, tasks), "]")
    view = f'  <Image name="image" value="$image"/>\n  <Choices name="label" toName="image">\n{choices}  </Choices>\n'
    yield "labelling-interface.xml", f"<View>\n{view}</View>\n"
    for name, (image, _, _) in _named(images):
        yield served(name), image.file if suffix(name) in _DRAWN_BY_BROWSERS else as_png(image.file)


def _fiftyone(images: Iterable[Labelled], classes: Sequence[str]) -> Members:
    """Yield a `FiftyOneImageClassificationDataset`, which knows an image by its file's name without the extension."""
    numbers = {name: number for number, name in enumerate(classes)}

    def entry(name: str, each: Labelled) -> str:
        attributes = {"path": each.image.path, "unknown": each.unknown}
        label = {"label": numbers[str(each.image.label)], "confidence": each.reliability, "attributes": attributes}
        return f"{json.dumps(PurePosixPath(name).stem)}: {json.dumps(label)}"

    opening = f'{{"classes": {json.dumps(classes)}, "labels": {{'
    yield "labels.json", _listed(opening, starmap(entry, _named(images)), "}}")
    yield from ((f"data/{name}", each.image.file) for name, each in _named(images))


def _named(images: Iterable[Labelled]) -> Iterator[tuple[str, Labelled]]:
    return ((member_name(f"{at:06}-{each.image.path.rpartition('/')[2]}"), each) for at, each in enumerate(images))


def _listed(opening: str, entries: Iterable[str], closing: str) -> Iterator[str]:
    """Yield JSON with an entry on each line, keeping only one entry in memory."""
    yield opening
    yield from (f"{',' if at else ''}\n{entry}" for at, entry in enumerate(entries))
    yield f"\n{closing}\n"
