"""`acclimate evaluate`."""

from pathlib import Path

from rich.table import Table
from rich.text import Text

from acclimate.app.local.terminal import console, list_skipped, printable, progress_bar, say, show_reading, with_range
from acclimate.core.data.imageset import ImageRecord, ImageSet, Skipped
from acclimate.core.data.names import counted, quoted
from acclimate.core.data.tables.choice import TableChoice, TableReading
from acclimate.core.data.tables.labels import read_table
from acclimate.core.inference.engine import Engine
from acclimate.core.inference.predicting import Predicting
from acclimate.core.inference.scoring import Comparison, Score, compare, labels_from_folders, score

_WIDEST_MATRIX = 12
_CONFUSIONS_SHOWN = 20


class Outcome(Score):
    provider: str
    drift: str | None
    skipped: list[Skipped]
    baseline: Comparison | None
    lacking: list[str]
    """The true classes that the model lacks."""
    table: TableReading | None
    goal_class: str | None
    """The class whose misses the model's rule bounds."""


def run(
    model_file: Path,
    place: Path,
    table: Path | None,
    baseline: Path | None,
    choice: TableChoice,
    *,
    as_json: bool,
) -> Outcome:
    with Engine(model_file) as engine:
        predicting, predicted = _label(engine, place, choice.encoding)
    classes = engine.model.classes
    images = ImageSet(tuple(ImageRecord(path, "", place) for path in predicted), tuple(predicting.skipped))
    given = read_table(table, images, classes, choice, "evaluation") if table else None
    truth = given.labels if given else labels_from_folders(images, classes)
    reason = "The table gives it no label." if table else "It lies in no class folder."
    skipped = predicting.skipped + [Skipped(path, reason) for path in predicted if path not in truth]
    comparison = None
    if baseline:
        with Engine(baseline) as rival:
            _, theirs = _label(rival, place, choice.encoding)
        skipped += [Skipped(path, "It could not be read for the baseline.") for path in truth if path not in theirs]
        truth = {path: label for path, label in truth.items() if path in theirs}
        comparison = compare(truth, predicted, theirs)
    outcome = Outcome(
        **dict(score(truth, predicted, classes)),
        provider=engine.model.provider,
        drift=predicting.warning,
        skipped=skipped,
        baseline=comparison,
        lacking=sorted(set(truth.values()) - set(classes)),
        table=given.reading if given else None,
        goal_class=engine.model.goal_class,
    )
    if as_json:
        print(outcome.model_dump_json(indent=2))
    else:
        _describe(outcome)
    return outcome


def _label(engine: Engine, place: Path, encoding: str | None) -> tuple[Predicting, dict[str, str]]:
    with progress_bar("Labelling") as on_progress:
        predicting = Predicting(engine, place, encoding, on_progress)
        return predicting, {image["path"]: image["label"] for image in predicting}


def _describe(outcome: Outcome) -> None:
    list_skipped(outcome.skipped)
    if outcome.table:
        show_reading(outcome.table)
    names = [Text(printable(each.name)) for each in outcome.classes]
    by_class = Table("Class", "Images", "Recall", "Precision")
    for name, each in zip(names, outcome.classes, strict=True):
        shares = ("" if share is None else f"{share:.1%}" for share in (each.recall, each.precision))
        by_class.add_row(name, str(each.images), *shares)
    console.print(by_class, _confusions(names, outcome.confusion), soft_wrap=False)
    if outcome.lacking:
        say(f"The model lacks {quoted(outcome.lacking)}, so those images count as errors.", "yellow")
    if outcome.drift:
        say(f"Warning: {outcome.drift}", "yellow")
    say(f"Accuracy on {counted(outcome.images, 'image')}, with its 95% interval: {with_range(outcome.accuracy)}")
    say(f"Mean of the classes: {outcome.class_mean:.1%}. Left out: {counted(len(outcome.skipped), 'file')}.")
    if rival := outcome.baseline:
        say(f"Baseline: {with_range(rival.accuracy)}")
        chance = "more than chance explains" if rival.p_value < 0.05 else "a difference that chance could explain"
        say(
            f"Only the model is right on {counted(rival.only_model_right, 'image')}, and only the baseline on "
            f"{rival.only_baseline_right}: {chance} (p = {rival.p_value:.2g})."
        )
    say(f"They ran on {outcome.provider}.")


def _confusions(names: list[Text], confusion: list[list[int]]) -> Table:
    if len(names) <= _WIDEST_MATRIX:
        table = Table("", *map(str, range(1, len(names) + 1)), caption="Rows are true classes; columns are labels.")
        for number, (name, row) in enumerate(zip(names, confusion, strict=True), 1):
            table.add_row(Text(f"{number} ") + name, *map(str, row))
        return table
    table = Table("True class", "Label", "Images", caption="The commonest errors. --json has the whole matrix.")
    errors = [(n, true, label) for true, row in enumerate(confusion) for label, n in enumerate(row) if n]
    for count, true, label in sorted((e for e in errors if e[1] != e[2]), reverse=True)[:_CONFUSIONS_SHOWN]:
        table.add_row(names[true], names[label], str(count))
    return table
