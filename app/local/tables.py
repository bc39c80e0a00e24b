"""Tables of labels, as files or as mappings, and how they change a model's answers."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from acclimate.app.local.scratch import scratch_folder
from acclimate.app.local.terminal import say, show_reading, with_flags
from acclimate.core.contract.answers import MEASURING, Answer
from acclimate.core.contract.classes import Classes, numbers_of
from acclimate.core.contract.job import Labels
from acclimate.core.contract.result import BASELINE_FILE
from acclimate.core.contract.tables import by_hash, read_labels
from acclimate.core.data.imageset import ImageSet
from acclimate.core.data.names import NO_CLASS, counted, quoted
from acclimate.core.data.tables.choice import UNCHOSEN, TableChoice
from acclimate.core.data.tables.writing import write_table
from acclimate.core.errors import AcclimateError
from acclimate.core.inference.baseline import classes_of, is_model, read_baseline

Table = Mapping[str, str | None] | str | Path
"""Labels by path, or a file of them. None for a label means "none of these"."""
_ADDING = "If it is a new class, give that row to `acclimate learn --new-class NAME`, or to learn(new_classes=[NAME])."


@dataclass(frozen=True)
class GivenTable:
    """A table that the user may have given, with their choices of how to read it."""

    table: Table | None
    choice: TableChoice = UNCHOSEN
    flag: str | None = None
    """The one that chooses its columns, unless the usual two do."""

    def labels(self, target: ImageSet, classes: Classes, *, scores: bool = False) -> Labels:
        """Return the id of each path's class, and print how a file was read."""
        if self.table is None:
            return {}
        with self._opened(self.table) as (file, choice):
            read = read_labels(file, target, classes, choice, scores=scores)
        if not isinstance(self.table, Mapping):
            show_reading(read.reading, self._advised)
        if read.warning:
            say(read.warning.message, "yellow")
        return read.by_path

    def classes(self, target: ImageSet) -> list[str]:
        """Return the classes that the table names. An ONNX file has them only if Acclimate exported it."""
        if self.table is None:
            return []
        with self._opened(self.table) as (file, choice):
            if is_model(file):
                return classes_of(file)
            return sorted(filter(None, {*read_labels(file, target, [], choice, scores=False).by_path.values()}))

    def baseline(self, target: ImageSet, classes: Sequence[str], scratch: Path) -> Path | None:
        """Return the file that a job takes as the present model."""
        if self.table is None:
            return None
        with self._opened(self.table) as (file, choice):
            if is_model(file):
                return file
            labels, reading = read_baseline(file, target, classes, choice)
        show_reading(reading, self._advised)
        (scratch / BASELINE_FILE).write_text(labels.model_dump_json(), encoding="utf-8")
        return scratch / BASELINE_FILE

    @contextmanager
    def _opened(self, table: Table) -> Iterator[tuple[Path, TableChoice]]:
        """Yield the table as a file. A mapping is written to one, so that it is matched and checked the same way."""
        try:
            if isinstance(table, Mapping):
                with scratch_folder() as scratch:
                    rows = ([path, NO_CLASS if name is None else name] for path, name in table.items())
                    write_table(scratch / "labels", ["path", "label"], rows)
                    yield scratch / "labels", UNCHOSEN
            elif Path(table).is_file():
                yield Path(table), self.choice
            else:
                raise AcclimateError("not_found", f"There is no file at '{table}'.")
        except AcclimateError as error:
            error.message = self._advised(error.message) + f" {_ADDING}" * (error.code == "unknown_class")
            raise

    def _advised(self, message: str) -> str:
        return f"{message} See {self.flag}." if self.flag and " column" in message else with_flags(message)


def after(answers: Sequence[Answer], classes: Classes = ()) -> datetime:
    """Return the time now or, if the clock is behind, one just after the model's last change."""
    times = [*(each.created_at for each in answers), *filter(None, (each.added_at for each in classes))]
    return max([datetime.now(UTC), *(each + timedelta(microseconds=1) for each in times)])


def with_table(answers: Sequence[Answer], rows: Sequence[Answer]) -> list[Answer]:
    """Return the answers with a table's rows added, unless it says nothing new. So a repeat needs no second undo."""
    latest = {each.sha256: each.label for each in answers}
    given = {(each.sha256, each.draw in MEASURING) for each in answers}
    if changed := sum(latest.get(row.sha256, row.label) != row.label for row in rows):
        say(f"The table changes {counted(changed, 'earlier answer')}. `learn --take-back` undoes that.", "yellow")
    # "None of these" may have lapsed since it was given.
    is_repeat = not changed and all(row.label and (row.sha256, row.draw in MEASURING) in given for row in rows)
    return [*answers, *([] if is_repeat else rows)]


def taken_back(
    answers: Sequence[Answer], table: Table | Collection[str], target: ImageSet, classes: Classes, choice: TableChoice
) -> list[Answer]:
    """Return the answers without each image's latest one that has the table's label. The one before then stands.

    For a list of paths, each image's latest answer is dropped, whatever its label.
    """
    if has_labels := isinstance(table, str | Path | Mapping):
        labels = GivenTable(table, choice).labels(target, classes)
    else:
        labels = dict.fromkeys(table)
    numbers, wanted, kept = numbers_of(classes), dict(by_hash(labels, target)), []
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
