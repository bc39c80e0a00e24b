"""Tables of labels, as files or as mappings, and how they change a model's answers."""

from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import mkdtemp

from acclimate.app.local.scratch import scratch_folder
from acclimate.app.local.terminal import say
from acclimate.core.contract.answers import MEASURING, Answer
from acclimate.core.contract.classes import Classes, names_of, numbers_of
from acclimate.core.contract.job import Labels, own_guesses
from acclimate.core.data.imageset import ImageSet
from acclimate.core.data.names import NO_CLASS, counted, quoted
from acclimate.core.data.tables.labels import is_predictions, read_answers
from acclimate.core.data.tables.writing import write_table
from acclimate.core.errors import AcclimateError

Table = Mapping[str, str | None] | str | Path
"""Labels by path, or a file of them. None for a label means "none of these"."""
_ADDING = "If it is a new class, give that row to `acclimate learn --new-class NAME`, or to learn(new_classes=[NAME])."


def as_file(table: Table, scratch: Path) -> Path:
    """A mapping becomes a file, so that its labels are matched and checked as a table's are."""
    if isinstance(table, str | Path):
        if not Path(table).is_file():
            raise AcclimateError("not_found", f"There is no file at '{table}'.")
        return Path(table)
    file = Path(mkdtemp(dir=scratch), "labels")
    write_table(file, ["path", "label"], ([path, NO_CLASS if name is None else name] for path, name in table.items()))
    return file


def read_table(
    table: Table | None, target: ImageSet, classes: Classes, encoding: str | None, *, scores: bool = False
) -> Labels:
    """Return the id of each path's class. A table that `scores` must not be the model's own labels."""
    if table is None:
        return {}
    with scratch_folder() as scratch:
        if is_predictions(file := as_file(table, scratch)):
            if scores:
                raise AcclimateError("own_guesses", own_guesses(file.name).message)
            say(own_guesses(file.name).message, "yellow")
        try:
            labels = read_answers(file, target, names_of(classes), encoding)
        except AcclimateError as error:
            raise AcclimateError(error.code, error.message + f" {_ADDING}" * (error.code == "unknown_class")) from None
    ids = {each.name: each.id for each in classes}
    return {path: None if name is None else ids[name] for path, name in labels.items()}


def by_hash(labels: Labels, target: ImageSet) -> dict[str, str | None]:
    return {image.sha256: labels[image.path] for image in target.images if image.path in labels}


def after(answers: Sequence[Answer], classes: Classes = ()) -> datetime:
    """Return the time now or, if the clock is behind, one just after the model's last change."""
    times = [*(each.created_at for each in answers), *filter(None, (each.added_at for each in classes))]
    return max([datetime.now(UTC), *(each + timedelta(microseconds=1) for each in times)])


def with_table(answers: Sequence[Answer], rows: Sequence[Answer]) -> list[Answer]:
    """Add a table's rows, unless it says nothing new. So giving one twice takes only one undo."""
    latest = {each.sha256: each.label for each in answers}
    given = {(each.sha256, each.draw in MEASURING) for each in answers}
    if changed := sum(latest.get(row.sha256, row.label) != row.label for row in rows):
        say(f"The table changes {counted(changed, 'earlier answer')}. `learn --take-back` undoes that.", "yellow")
    # "None of these" may have lapsed since it was given.
    is_repeat = not changed and all(row.label and (row.sha256, row.draw in MEASURING) in given for row in rows)
    return [*answers, *([] if is_repeat else rows)]


def taken_back(
    answers: Sequence[Answer], table: Table | Collection[str], target: ImageSet, classes: Classes, encoding: str | None
) -> list[Answer]:
    """Drop each image's latest answer that a table gave, or for a list of paths its latest. The one before stands."""
    if has_labels := isinstance(table, str | Path | Mapping):
        labels = read_table(table, target, classes, encoding)
    else:
        labels = dict.fromkeys(table)
    numbers, wanted, kept = numbers_of(classes), by_hash(labels, target), []
    for each in reversed(answers):
        is_same = numbers.get(each.label or "") == numbers.get(wanted.get(each.sha256) or "")
        if each.sha256 in wanted and (is_same or not has_labels):
            del wanted[each.sha256]
        else:
            kept.append(each)
    hashes = {image.path: image.sha256 for image in target.images}
    if lacking := [path for path in labels if path not in hashes or hashes[path] in wanted]:
        raise AcclimateError("no_answers", f"This result has no such answer to take back for {quoted(lacking)}.")
    return kept[::-1]
