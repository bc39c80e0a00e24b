"""A finished result on this machine, and all that can be made from it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from acclimate.app.local import exports, options
from acclimate.app.local.folder import STATE, Record, arrange, copy_flat, delivered
from acclimate.app.local.running import (
    Inputs,
    Table,
    read_job,
    read_table,
    read_target,
    scratch_folder,
    train,
    with_labels,
)
from acclimate.app.local.terminal import summary
from acclimate.app.settings import load_settings
from acclimate.core.contract.job import Job
from acclimate.core.contract.goals import Rule
from acclimate.core.contract.result import AgainstBaseline, Prediction, Report, ShownPrediction, read_predictions, read_report
from acclimate.core.data.carrying import carried
from acclimate.core.errors import AcclimateError
from acclimate.core.inference.measuring import against_baseline
from acclimate.core.trust.accepting import RuleFinder

if TYPE_CHECKING:
    from pandas import DataFrame


def adapt(
    source: str | Path,
    target: str | Path,
    out: str | Path,
    *,
    target_labels: Table | None = None,
    eval_labels: Table | None = None,
    baseline: Table | None = None,
    source_labels: str | Path | None = None,
    class_level: int | None = None,
    split: list[str] | None = None,
    table: str | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    classes_in_names: bool = False,
    encoding: str | None = None,
    **settings: Any,
) -> "Result":
    """Run one job, and write its result into the folder `out`. Each argument is a flag of `acclimate adapt`."""
    file = None if source_labels is None else Path(source_labels)
    columns = {"table": table, "path_column": path_column, "label_column": label_column, "encoding": encoding}
    layout, config = options.layout(class_level, split, file, classes_in_names, columns), options.job_config(settings)
    inputs = Inputs(Path(source), Path(target), layout, encoding, file, target_labels, eval_labels, baseline)
    return _run(lambda scratch: read_job(inputs, config, scratch), [inputs.source, inputs.target], encoding, out)


def load(folder: str | Path, *, images: Sequence[str | Path] = ()) -> "Result":
    """Open a result. `images` are folders or archives that its images have moved to."""
    return Result(Path(folder), list(map(Path, images)))


class Result:
    """It never changes. Each method with an `out` writes a new one there, and returns that."""

    def __init__(self, folder: Path, images: Sequence[Path] = ()) -> None:
        if not (folder / "report.json").is_file():
            raise AcclimateError("not_found", f"{folder} holds no result: it has no report.json.")
        self.folder, self._moved = folder, images
        self.model: Path = folder / "model.onnx"
        self.report: Report = read_report(folder)

    def predictions(self) -> "DataFrame":
        """`predictions.csv`: a row for each target image."""
        import pandas

        if not (self.folder / STATE).exists():
            options: Any = {"dtype": {"path": str, "label": str}, "keep_default_na": False}
            return pandas.DataFrame(pandas.read_csv(self.folder / "predictions.csv", **options))
        columns = ShownPrediction.model_fields.keys() - {"sha256", "signals", "answered"}
        return pandas.DataFrame([each.model_dump(include=columns) | each.signals for each in self._predictions])

    def ask(self, count: int = 20, purpose: Literal["train", "measure"] = "train") -> list[str]:
        """Paths of unanswered images: those that would teach the model most, or a random sample to measure it."""
        if purpose not in ("train", "measure") or count < 1:
            raise AcclimateError("invalid_request", "Ask for at least one image, with the purpose train or measure.")
        distinct = {each.sha256: each for each in self._open if each.path not in self._record.eval_labels}
        images = [distinct[sha256] for sha256 in sorted(distinct)]
        if purpose == "train":
            images.sort(key=lambda each: (each.settle_rank is None, each.settle_rank, each.reliability))
        return [each.path for each in images[:count]]

    def learn(
        self, out: str | Path, *, target_labels: Table | None = None, eval_labels: Table | None = None
    ) -> "Result":
        """Learn from `target_labels`, and be measured by `eval_labels`, beside all earlier ones."""
        if target_labels is None and eval_labels is None:
            raise AcclimateError("no_answers", "Give labels that train, labels that score, or both.")

        def child(scratch: Path) -> Job:
            job = with_labels(self._job(scratch), target_labels, eval_labels, self._record.encoding, scratch)
            return replace(job, kind="settle", parent=self.folder / STATE)

        return _run(child, self._places, self._record.encoding, out)

    def rule(self, error: float, *, class_name: str | None = None, eval_labels: Table | None = None) -> Rule:
        """What `accept` would choose. Random `eval_labels`, given now or earlier, make it a guarantee."""
        truths, images = self._with_scoring(eval_labels).eval_labels, self._open
        drawn = {at: truths[each.path] for at, each in enumerate(images) if each.path in truths}
        labels, scores = [each.label for each in images], [each.evidence.served_reliability for each in images]
        return RuleFinder(self._classes, labels, scores, drawn).rule(error, class_name)

    def accept(
        self, out: str | Path, error: float, *, class_name: str | None = None, eval_labels: Table | None = None
    ) -> "Result":
        """The same model, whose output `accept` keeps to `error`: among its accepted labels, or for one class."""
        from acclimate.core.pipeline.ruling import apply_rule

        record = self._with_scoring(eval_labels)
        rule = self.rule(error, class_name=class_name, eval_labels=eval_labels)
        with delivered(Path(out)) as staging, scratch_folder() as scratch:
            apply_rule(copy_flat(self.folder, scratch / "parent"), rule, staging)
            arrange(staging, record)
        return Result(Path(out), self._moved)

    def adapt_to(self, images: str | Path, out: str | Path) -> "Result":
        """A new job with the same source and settings, whose target is `images` and those with answers that train."""

        def later(scratch: Path) -> Job:
            old = self._job(scratch)
            new = read_target(Path(images), old.config, self._record.encoding, scratch)
            target, answers = carried(new, old.target, {**old.target_labels, **old.answers})
            return Job(old.source, target, old.config, answers)

        source, *earlier = self._places
        return _run(later, [source, Path(images), *earlier], self._record.encoding, out)

    def compare(self, other: "Result", *, eval_labels: Table | None = None) -> AgainstBaseline:
        """This model against `other`, by the random answers that either has, on images that neither learnt from."""
        truths = {**other._record.eval_labels, **self._with_scoring(eval_labels).eval_labels}
        theirs = {each.sha256: each.label for each in other._open}
        rows = [(each.label, theirs[each.sha256], each.path) for each in self._open if each.sha256 in theirs]
        if not (drawn := [(ours, label, truths[path]) for ours, label, path in rows if path in truths]):
            raise AcclimateError("no_answers", "Comparing takes random answers for images that both results label.")
        labels, baseline, truth = zip(*drawn, strict=True)
        differing = sum(ours != label for ours, label, _ in rows)
        return against_baseline(labels, baseline, truth, differing, names=("the first", "the second"))

    def export(self, kind: exports.Format, out: str | Path, *, min_reliability: float = 0) -> None:
        """Write a zip or, for `int8` and `fp16`, a smaller model. `min_reliability` is for `sorted`."""
        exports.export(self.folder, self._job, kind, Path(out), min_reliability)

    def __repr__(self) -> str:
        return "\n".join([f"Result in {self.folder}", *summary(self.report)])

    def _repr_html_(self) -> str:
        page = escape((self.folder / "report.html").read_text(encoding="utf-8"))
        style = "width: 100%; height: 36rem; border: 0; background: white"
        return f'<iframe sandbox srcdoc="{page}" style="{style}"></iframe>'

    @cached_property
    def _record(self) -> Record:
        return Record.read(self.folder)

    @cached_property
    def _predictions(self) -> list[Prediction]:
        return list(read_predictions(self.folder / STATE)) if self._record else []

    @property
    def _open(self) -> list[Prediction]:
        return [each for each in self._predictions if not each.answered]

    @property
    def _classes(self) -> list[str]:
        return [each.name for each in self.report.classes]

    @property
    def _places(self) -> list[Path]:
        return [*self._record.places, *self._moved]

    def _job(self, scratch: Path) -> Job:
        return self._record.job(self.folder, scratch, load_settings().limits, self._moved)

    def _with_scoring(self, table: Table | None) -> Record:
        more = (
            {} if table is None else read_table(table, self._record.unread_target, self._classes, self._record.encoding)
        )
        return self._record.model_copy(update={"eval_labels": {**self._record.eval_labels, **more}})


def _run(job_of: Callable[[Path], Job], places: Sequence[Path], encoding: str | None, out: str | Path) -> Result:
    with delivered(Path(out)) as staging, scratch_folder() as scratch:
        job = job_of(scratch)
        train(job, staging)
        arrange(staging, Record.of(job, places, encoding))
    return Result(Path(out))
