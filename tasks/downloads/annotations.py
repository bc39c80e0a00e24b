"""A job's target with its labels, for Label Studio and for FiftyOne."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import starmap
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple
from urllib.parse import quote
from xml.sax.saxutils import quoteattr

from acclimate.core.data.imageset import ImageRecord
from acclimate.core.data.names import member_name
from acclimate.tasks.downloads.zipping import Members, zipped
from acclimate.tasks.labelling import answers
from acclimate.tasks.results.predictions import Predictions
from acclimate.tasks.store.workspace import Workspace

Tool = Literal["label-studio", "fiftyone"]


class Labelled(NamedTuple):
    image: ImageRecord
    """With the model's label."""
    reliability: float
    unknown: bool


class LabelledTarget:
    """It can be walked many times, and holds one image at a time. A remote file exists once it has been fetched."""

    def __init__(self, workspace: Workspace, job_id: str) -> None:
        self.predictions, self._place = Predictions(workspace, job_id), workspace.storage.place

    def __iter__(self) -> Iterator[Labelled]:
        index = self.predictions
        rows = zip(index.paths(), map(bytes.decode, index.hashes), index["label"], strict=True)
        images = (ImageRecord(path, sha256, self._place(sha256), index.names[label]) for path, sha256, label in rows)
        return map(Labelled, images, map(float, index["reliability"]), map(bool, index.unknown))


def as_zip(workspace: Workspace, job_id: str, tool: Tool) -> Iterator[bytes]:
    target = LabelledTarget(workspace, job_id)
    with workspace.transaction() as session:
        classes = answers.classes_of(session, target.predictions.job)
    return zipped(fetched(workspace, FORMATS[tool](target, classes)))


def fetched(workspace: Workspace, members: Members) -> Members:
    """For members whose files are stored ones, which are named by their hashes."""
    for name, each in members:
        yield name, workspace.storage.fetch(each.name, f"'{name}'") if isinstance(each, Path) else each


def _label_studio(images: Iterable[Labelled], classes: Sequence[str]) -> Members:
    """Tasks with pre-annotations, whose images Label Studio serves as local files."""
    choices = "".join(f"    <Choice value={quoteattr(name)}/>\n" for name in classes)
    choice = {"from_name": "label", "to_name": "image", "type": "choices"}
    tasks = (
        {
            "data": {
                "image": f"/data/local-files/?d={quote(f'images/{name}')}",
                "path": image.path,
                "unknown": unknown,
            },
            "predictions": [
                {
                    "model_version": "acclimate",
                    "score": score,
                    "result": [choice | {"value": {"choices": [image.label]}}],
                }
            ],
        }
        for name, (image, score, unknown) in _named(images)
    )
    yield "tasks.json", _listed("[", map(json.dumps, tasks), "]")
    view = f'  <Image name="image" value="$image"/>\n  <Choices name="label" toName="image">\n{choices}  </Choices>\n'
    yield "labelling-interface.xml", f"<View>\n{view}</View>\n"
    yield from ((f"images/{name}", each.image.file) for name, each in _named(images))


def _fiftyone(images: Iterable[Labelled], classes: Sequence[str]) -> Members:
    """A `FiftyOneImageClassificationDataset`, which knows an image by its file's name without the ending."""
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
    """JSON with an entry on each line, of which only one is in memory."""
    yield opening
    yield from (f"{',' if at else ''}\n{entry}" for at, entry in enumerate(entries))
    yield f"\n{closing}\n"


FORMATS: dict[Tool, Callable[[Iterable[Labelled], Sequence[str]], Members]] = {
    "label-studio": _label_studio,
    "fiftyone": _fiftyone,
}
