"""A finished result on this machine, and all that can be made from it."""

import csv
import shlex
from collections.abc import Collection, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from acclimate.app.local import exports, later, options
from acclimate.app.local.folder import STATE, Folder, Record, delivered, image_set, write_result
from acclimate.app.local.old_folder import JOB_FILE, OldFolder
from acclimate.app.local.running import Inputs, read_job, read_target, train
from acclimate.app.local.scratch import scratch_folder
from acclimate.app.local.tables import GivenTable, Table, after, taken_back, with_table
from acclimate.app.local.terminal import summary
from acclimate.core.contract.answers import Answer
from acclimate.core.contract.classes import Classes, merge_classes, rename_class, source_classes, with_classes
from acclimate.core.contract.goals import Rule, Try, goal_of
from acclimate.core.contract.job import check_tables
from acclimate.core.contract.result import AgainstBaseline, Report
from acclimate.core.contract.tables import by_hash, job_answers
from acclimate.core.data.imageset import ImageSet
from acclimate.core.data.tables.choice import TableChoice
from acclimate.core.errors import AcclimateError
from acclimate.core.learning import assessing, predictions, questions, teaching
from acclimate.core.learning.arrivals import ArrivalFigures, timeline
from acclimate.core.learning.draft import Draft, learn
from acclimate.core.learning.evidence import Evidence
from acclimate.core.learning.ladder import wished_time
from acclimate.core.learning.tables import USUAL_COUNT, measuring_answers, teaching_answers

if TYPE_CHECKING:
    from pandas import DataFrame

Columns = tuple[str | None, str | None]
"""A table's column of images and its column of classes. One that is left empty is found."""
_ASKING = {"train": questions.ask, "measure": questions.ask_to_measure, "check": questions.ask_to_check}


def adapt(
    source: str | Path | None,
    target: str | Path,
    out: str | Path,
    *,
    classes: Sequence[str] | str | None = None,
    target_labels: Table | None = None,
    eval_labels: Table | None = None,
    baseline: Table | None = None,
    target_labels_columns: Columns | None = None,
    eval_labels_columns: Columns | None = None,
    baseline_columns: Columns | None = None,
    source_labels: str | Path | None = None,
    class_level: int | None = None,
    split: list[str] | None = None,
    table: str | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    classes_in_names: bool = False,
    exact_names: bool = False,
    encoding: str | None = None,
    **settings: Any,
) -> "Result":
    """Run one job, and write its result into the folder `out`. Each argument is a flag of `acclimate adapt`."""

    def given(labels: Table | None, columns: Columns | None, flag: str) -> GivenTable:
        images, classes = columns or (None, None)
        return GivenTable(
            labels, TableChoice(path_column=images or None, label_column=classes or None, encoding=encoding), flag
        )

    file = None if source_labels is None else Path(source_labels)
    columns = {"table": table, "path_column": path_column, "label_column": label_column, "encoding": encoding}
    layout = options.layout(class_level, split, file, classes_in_names, {**columns, "exact_names": exact_names})
    tables = (
        given(target_labels, target_labels_columns, "--target-labels-columns"),
        given(eval_labels, eval_labels_columns, "--eval-labels-columns"),
        given(baseline, baseline_columns, "--baseline-columns"),
    )
    names = next(csv.reader([classes], skipinitialspace=True), []) if isinstance(classes, str) else classes or []
    inputs = Inputs(None if source is None else Path(source), Path(target), names, layout, encoding, file, *tables)
    config = options.job_config(settings)
    with delivered(Path(out)) as staging, scratch_folder() as scratch:
        job = read_job(inputs, config, scratch)
        train(job, staging / STATE)
        answers = job_answers(by_hash(job.target_labels, job.target), by_hash(job.eval_labels, job.target), after([]))
        images = [(each.path, each.sha256, each.label) for each in job.source.images]
        places = [(inputs.source or inputs.target).absolute(), inputs.target.absolute()]
        version = learn(Evidence((staging / STATE).joinpath), source_classes(job.source.classes), answers)
        write_result(staging, version, Record(places=places, encoding=encoding, source=images, answers=answers), {})
    return Result(Path(out))


def load(folder: str | Path, *, images: Sequence[str | Path] = ()) -> "Result":
    """Open a result. `images` are folders or archives that its images have moved to."""
    return Result(Path(folder), list(map(Path, images)))


class Result:
    """One version of a model. It never changes: each method with an `out` writes a new one there, and returns that.

    A method that takes tables also takes their `path_column`, `label_column` and `encoding`, as its `reading`.
    """

    def __init__(self, folder: Path, images: Sequence[Path] = ()) -> None:
        if not (folder / "report.json").is_file() and not (folder / STATE).is_dir():
            raise AcclimateError("not_found", f"{folder} holds no result: it has no report.json.")
        is_old = (folder / STATE / JOB_FILE).exists() or not (folder / STATE).exists()
        self.folder, self.files = folder, (OldFolder if is_old else Folder)(folder.absolute(), images)
        self.model: Path = folder / "model.onnx"
        self.report: Report = self.files.report
        self._looked: list[Try] = []

    def predictions(self) -> "DataFrame":
        """Return `predictions.csv`, which has a row for each target image."""
        import pandas

        if not (self.files.path / STATE).exists():
            options: Any = {"dtype": {"path": str, "label": str}, "keep_default_na": False}
            return pandas.DataFrame(pandas.read_csv(self.files.file("predictions.csv"), **options))
        version = self.files.version
        return pandas.DataFrame(predictions.columns(version, np.arange(len(version.evidence))))

    def ask(self, count: int = USUAL_COUNT, purpose: Literal["train", "measure", "check"] = "train") -> list[str]:
        """Return the paths to label next: those that would teach most, test images, or those that bear on the goal."""
        if purpose not in _ASKING or count < 1:
            raise AcclimateError("invalid_request", "Ask for at least one image, to train, to measure or to check.")
        version = self.files.teachable if purpose == "train" else self.files.version
        if purpose == "check" and not (version.check and version.check.rule.state != "unchecked"):
            raise AcclimateError("no_goal", "This result has no check under way. Start one with `accept`.")
        return [version.evidence.paths[row].as_py() for row in _ASKING[purpose](version, count)]

    def learn(
        self,
        out: str | Path,
        *,
        target_labels: Table | None = None,
        eval_labels: Table | None = None,
        new_classes: Sequence[str] = (),
        rename_classes: Mapping[str, str] | None = None,
        merge_classes: Mapping[str, str] | None = None,
        take_back: Table | Collection[str] | None = None,
        milliseconds: float | None = None,
        **reading: str | None,
    ) -> "Result":
        """Learn from `target_labels`, and measure with `eval_labels`, in addition to all earlier answers.

        Answers are taken back first. Then the classes change, and the tables use their new names. From now on, the
        model has the best network that takes at most `milliseconds` for an image. 0 is no limit.
        """
        changes = new_classes or rename_classes or merge_classes or milliseconds is not None
        if target_labels is None and eval_labels is None and take_back is None and not changes:
            raise AcclimateError("no_answers", "Give labels that train, labels that score, or both.")
        draft, answers, choice = self.files.teachable, self.files.record.answers, TableChoice.model_validate(reading)
        target = image_set(self.files.target)
        if take_back is not None:
            answers = taken_back(answers, take_back, target, draft.classes, choice)
        classes = _changed(draft.classes, answers, new_classes, rename_classes or {}, merge_classes or {})
        training = GivenTable(target_labels, choice).labels(target, classes)
        scoring = GivenTable(eval_labels, choice).labels(target, classes, scores=True)
        check_tables(training, scoring)
        for labels, as_answers in ((training, teaching_answers), (scoring, measuring_answers)):
            if labels:
                answers = with_table(answers, as_answers(draft, by_hash(labels, target), after(answers, classes)))
        wish = draft.milliseconds if milliseconds is None else wished_time(milliseconds)
        return self._saved(out, learn(draft.evidence, classes, answers, draft.goal, self._tries, wish), answers)

    def rule(
        self,
        error: float | None = None,
        *,
        recall: float | None = None,
        class_name: str | None = None,
        eval_labels: Table | None = None,
        **reading: str | None,
    ) -> Rule:
        """Return the rule that `accept` would find. If test images have answers, later results count it as a try."""
        version = self._checked(
            error, recall, class_name, GivenTable(eval_labels, TableChoice.model_validate(reading))
        )[0]
        assert version.rule
        if version.rule.answers:
            self._looked = list(version.tries)
        return version.rule

    def accept(
        self,
        out: str | Path,
        error: float | None = None,
        *,
        recall: float | None = None,
        class_name: str | None = None,
        eval_labels: Table | None = None,
        **reading: str | None,
    ) -> "Result":
        """Check the same model against a goal, by default the one that it has. It accepts only what is proved."""
        return self._saved(
            out, *self._checked(error, recall, class_name, GivenTable(eval_labels, TableChoice.model_validate(reading)))
        )

    def adapt_to(self, images: str | Path | None, out: str | Path, *, adapt: bool | None = None) -> "Result":
        """Give the model later `images`. If they have drifted, or if `adapt` is true, it is adapted again on all."""
        files, record, version = self.files, self.files.record, self.files.version
        places = [*files.places, *([Path(images).absolute()] if images else [])]
        with delivered(Path(out)) as staging, scratch_folder() as scratch:
            new = read_target(Path(images), self.report.config, record.encoding, scratch) if images else ImageSet(())
            later.write_evidence(files, new, places[-1].name, scratch, staging / STATE, adapt=adapt)
            evidence = Evidence((staging / STATE).joinpath)
            version = learn(evidence, version.classes, record.answers, version.goal, self._tries, version.milliseconds)
            write_result(staging, version, record.model_copy(update={"places": places}), {})
        return Result(Path(out))

    def arrivals(self) -> list[ArrivalFigures]:
        """Describe the first images and each arrival of later ones: its drift test, and its accuracy if measured."""
        return timeline(self.files.version)

    def compare(self, other: "Result", *, eval_labels: Table | None = None, **reading: str | None) -> AgainstBaseline:
        """Compare this model with `other`, on the test images that either result has answers for."""
        table = GivenTable(eval_labels, TableChoice.model_validate(reading))
        both = dict.fromkeys([*other.files.record.answers, *self._with_scoring(self.files.version, table)])
        version = self.files.version.revisited(sorted(both, key=lambda each: each.created_at))
        found = assessing.contrast(version, other.files.version)
        if found.against.accuracy is None and not found.answered:
            raise AcclimateError("no_answers", "Comparing takes answers for test images that both results label.")
        return found.against

    def networks(self) -> list[assessing.NetworkFigures]:
        """List the networks that the model can export, with their speed and accuracy."""
        return assessing.networks(self.files.teachable)

    def export(
        self, kind: exports.Format, out: str | Path, *, min_reliability: float = 0, milliseconds: float | None = None
    ) -> None:
        """Write a zip or a smaller model. `min_reliability` is for `sorted`, and `milliseconds` for `fast`."""
        exports.export(self.files, kind, Path(out), min_reliability, milliseconds)

    @property
    def next_step(self) -> str:
        """Say what the model needs now, and which command does that."""
        version, folder = self.files.version, shlex.quote(str(self.folder))
        step, sentence = teaching.next_step(version, self.files.record.answers)
        if step == "adapt":
            command = f"readapt {folder} --adapt --out NEW"
        elif step == "teach":
            command = f"ask {folder} --out ask.csv"
        elif step == "use":
            sentence, command = "The goal is proved, so deploy the model.", f"export {folder} bundle --out bundle.zip"
        elif (rule := version.rule) and rule.state == "checking":
            command = f"ask {folder} --purpose check --count {rule.more_answers} --out check.csv"
        else:
            command = f"accept {folder}{'' if rule and rule.state == 'unchecked' else ' --error ERROR'} --out NEW"
        return f"Next: {sentence} Run: acclimate {command}"

    def __repr__(self) -> str:
        ending = [] if isinstance(self.files, OldFolder) else [self.next_step]
        return "\n".join([f"Result in {self.folder}", *summary(self.report), *ending])

    def _repr_html_(self) -> str:
        page = escape(self.files.file("report.html").read_text(encoding="utf-8"))
        style = "width: 100%; height: 36rem; border: 0; background: white"
        return f'<iframe sandbox srcdoc="{page}" style="{style}"></iframe>'

    @property
    def _tries(self) -> list[Try]:
        return self._looked or list(self.files.version.tries)

    def _with_scoring(self, version: Draft, table: GivenTable) -> list[Answer]:
        record, target = self.files.record, image_set(self.files.target)
        labels = by_hash(table.labels(target, version.classes, scores=True), target)
        return with_table(record.answers, measuring_answers(version, labels, after(record.answers, version.classes)))

    def _checked(
        self, error: float | None, recall: float | None, class_name: str | None, table: GivenTable
    ) -> tuple[Draft, list[Answer]]:
        version, is_stated = self.files.teachable, (error, recall, class_name) != (None, None, None)
        goal = version.goal if version.goal and not is_stated else goal_of(version.classes, error, recall, class_name)
        answers = self._with_scoring(version, table)
        return version.revisited(answers, goal, self._tries).checked(goal), answers

    def _saved(self, out: str | Path, version: Draft, answers: list[Answer]) -> "Result":
        record = self.files.record.model_copy(update={"answers": answers, "places": self.files.places})
        with delivered(Path(out)) as staging:
            write_result(staging, version, record, self.files.share_evidence(staging / STATE))
        return Result(Path(out))


def _changed(
    classes: Classes, answers: list[Answer], added: Sequence[str], renamed: Mapping[str, str], merged: Mapping[str, str]
) -> Classes:
    for name, into in merged.items():
        classes = merge_classes(classes, name, into)
    for name, new_name in renamed.items():
        classes = rename_class(classes, name, new_name)
    return with_classes(classes, [added] if isinstance(added, str) else added, after(answers))
