"""A user's tables of target labels, as every front reads them and as a job gets them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from acclimate.core.contract.answers import AT_RANDOM, Answer, Draw, standing
from acclimate.core.contract.classes import Classes, source_classes
from acclimate.core.contract.job import Labels, own_guesses
from acclimate.core.contract.result import JobWarning
from acclimate.core.data.imageset import ImageSet
from acclimate.core.data.tables.choice import TableChoice, TableReading
from acclimate.core.data.tables.labels import as_answers, is_predictions, read_table
from acclimate.core.errors import AcclimateError

ByHash = Mapping[str, str | None]
"""The id of each image's class, or None for "none of these"."""


class LabelTable(NamedTuple):
    by_path: Labels
    by_hash: ByHash
    reading: TableReading
    warning: JobWarning | None
    """Such a table is a model's guesses."""


def read_labels(file: Path, target: ImageSet, classes: Classes, choice: TableChoice, *, scores: bool) -> LabelTable:
    """Read a user's table of target labels. Without `classes`, any label is taken.

    A table that `scores` the model is refused if it holds a model's own predictions.
    """
    warning = own_guesses(file.name) if is_predictions(file) else None
    if warning and scores:
        raise AcclimateError(warning.code, warning.message)
    ids = {each.name: each.id for each in reversed(classes)}
    names = list(reversed(ids))
    table = read_table(file, target, names, choice)
    labels = {path: name and ids.get(name, name) for path, name in as_answers(table, names).items()}
    return LabelTable(labels, by_hash(labels, target), table.reading, warning)


def by_hash(labels: Labels, target: ImageSet) -> ByHash:
    return {image.sha256: labels[image.path] for image in target.images if image.path in labels}


def job_answers(training: ByHash, scoring: ByHash, now: datetime) -> list[Answer]:
    """Return a job's own tables as answers. The scoring one comes first, since it was drawn from the whole target."""
    return [
        *(Answer(key, label, "scoring", now) for key, label in scoring.items()),
        *(Answer(key, label, "table", now + timedelta(microseconds=1)) for key, label in training.items()),
    ]


def job_labels(answers: Iterable[Answer], source_names: Sequence[str]) -> ByHash:
    """Return the answers that a job may train on. It knows only the source's classes, as they were."""
    stood, known = standing(answers, source_classes(source_names)), {None, *source_names}
    return {key: each.label for key, each in stood.items() if each.teaches and each.label in known}


def stops_measuring(sha256: str, draw: Draw, earlier: Collection[str]) -> bool:
    """Say whether a random answer stops measuring, as `earlier` images are no random sample of a later target."""
    return draw in AT_RANDOM and sha256 in earlier
