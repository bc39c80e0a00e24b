"""A model's classes, and how they change."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import chain, count

from pydantic import BaseModel, ConfigDict

from acclimate.core.data.imageset import ImageSet
from acclimate.core.data.limits import DEFAULT_LIMITS
from acclimate.core.data.names import NO_CLASS, class_key, name_key, quoted
from acclimate.core.data.tables.matching import ClassIndex
from acclimate.core.errors import AcclimateError

LONGEST_NAME = 200


class Class(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: str
    """Answers name the class by this, and it never changes. Models whose sources share a class share its id."""
    name: str
    merged: tuple[str, ...] = ()
    """The ids of the classes that were merged into this one."""
    added_at: datetime | None = None
    """When a user added it. It is None for a class of the source."""

    @property
    def ids(self) -> tuple[str, ...]:
        return (self.id, *self.merged)


Classes = Sequence[Class]
"""In the order of the model's outputs."""


def source_classes(names: Iterable[str]) -> list[Class]:
    return [Class(id=name, name=name) for name in names]


def named_source(names: Iterable[str]) -> ImageSet:
    """Return a stand-in source for a model that has none: it has the classes' names, and no images."""
    classes: list[Class] = []
    DEFAULT_LIMITS.enforce("classes", len(given := list(filter(str.strip, names))))
    for name in given:
        classes += source_classes([_free_name(classes, name)])
    if len(classes) < 2:
        raise AcclimateError("too_few_classes", "With no source, name at least two classes. You can add more later.")
    return ImageSet((), named=tuple(names_of(classes)))


def with_source(classes: Classes, names: Iterable[str]) -> list[Class]:
    """Return a model's classes once a job has adapted it from a source with the classes `names`.

    A source that was sorted by the model itself has a renamed class under its new name, which becomes another id of it.
    """
    known = numbers_of(classes)
    new = [name for name in names if name not in known]
    kept = [c.model_copy(update={"merged": (*c.merged, c.name)}) if c.name in new else c for c in classes]
    return [*kept, *source_classes(name for name in new if name not in names_of(classes))]


def names_of(classes: Classes) -> list[str]:
    return [each.name for each in classes]


def numbers_of(classes: Classes) -> dict[str, int]:
    """Map each id, merged ones included, to the position of its class."""
    return {key: number for number, each in enumerate(classes) for key in each.ids}


def find_class(classes: Classes, name: str) -> Class:
    """Return the class that a user means by `name`."""
    names = names_of(classes)
    if len(meant := ClassIndex(names).find(name)) != 1:
        raise AcclimateError("unknown_class", f"{quoted([name])} is not a class; choose from {quoted(names, 10)}.")
    return classes[names.index(meant[0])]


def add_class(classes: Classes, name: str, now: datetime) -> list[Class]:
    """Append a class, so that the outputs of the others keep their places."""
    name, taken = _free_name(classes, name), numbers_of(classes)
    ids = chain([name], (f"{name} {number}" for number in count(2)))
    return [*classes, Class(id=next(key for key in ids if key not in taken), name=name, added_at=now)]


def with_classes(classes: Classes, names: Iterable[str], now: datetime) -> list[Class]:
    """Return the classes, with a new one added for each of `names` that matches none of them."""
    for name in names:
        if not ClassIndex(names_of(classes)).find(name):
            classes = add_class(classes, name, now)
    return list(classes)


def rename_class(classes: Classes, name: str, new_name: str) -> list[Class]:
    old = find_class(classes, name)
    new = old.model_copy(update={"name": _free_name([each for each in classes if each != old], new_name)})
    return [new if each == old else each for each in classes]


def merge_classes(classes: Classes, name: str, into: str) -> list[Class]:
    """Make the class `name`, with its answers, a part of the class `into`."""
    gone, kept = find_class(classes, name), find_class(classes, into)
    if gone == kept:
        raise AcclimateError("invalid_request", "Choose two different classes to merge.")
    if len(classes) == 2:
        raise AcclimateError("too_few_classes", "A model needs at least two classes, so these cannot be merged.")
    added_at = max(filter(None, (gone.added_at, kept.added_at)), default=None)
    both = kept.model_copy(update={"merged": (*kept.merged, *gone.ids), "added_at": added_at})
    return [both if each == kept else each for each in classes if each != gone]


def _free_name(others: Classes, name: str) -> str:
    name = name.strip()
    if not name_key(name) or len(name) > LONGEST_NAME or any(letter < " " for letter in name):
        raise AcclimateError("bad_name", f"A class's name is one line of at most {LONGEST_NAME} characters.")
    if class_key(name) in map(class_key, [*names_of(others), NO_CLASS]):
        raise AcclimateError("class_exists", f"The name {quoted([name])} is taken. Choose another.")
    return name
