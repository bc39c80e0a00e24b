"""Writes a result's tables and reports."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from numpy.typing import ArrayLike
from pydantic import TypeAdapter

from acclimate.core.contract.job import Epoch
from acclimate.core.contract.result import FIGURES_FILE, PREDICTIONS_FILE, Figure, Prediction, Report
from acclimate.core.data.imageset import ImageSet
from acclimate.core.data.tables.writing import write_table
from acclimate.core.report.drawing import STYLE
from acclimate.core.report.method_figures import diagnostic_figures, training_figures
from acclimate.core.report.outcome_figures import outcome_figures

COLUMNS = ("path", "label", "confidence", "reliability", "selected", "unknown")


def write_reports(
    out: Path,
    report: Report,
    predictions: Iterable[Prediction],
    reliability: ArrayLike,
    epochs: Sequence[Epoch],
    target: ImageSet,
) -> None:
    def rows() -> Iterator[list[object]]:
        """The predictions are made once, for both files."""
        with (out / PREDICTIONS_FILE).open("w", encoding="utf-8") as lines:
            for each in predictions:
                lines.write(f"{each.model_dump_json()}\n")
                yield [*(getattr(each, column) for column in COLUMNS), *map(each.signals.get, report.signals)]

    write_table(out / "predictions.csv", [*COLUMNS, *report.signals], rows())
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        figures = outcome_figures(report, reliability) + diagnostic_figures(
            report.diagnostics, target, report.config.decoding
        )
        curves = training_figures(epochs)
    (out / FIGURES_FILE).write_bytes(TypeAdapter(list[Figure]).dump_json(figures))
    write_summary(out, report, figures + curves)


def write_summary(out: Path, report: Report, figures: list[Figure]) -> None:
    (out / "report.json").write_text(report.model_dump_json(indent=2), encoding="utf-8")
    templates = Environment(
        loader=PackageLoader("acclimate.core.report", ""), autoescape=True, undefined=StrictUndefined
    )
    templates.filters["percent"] = "{:.0%}".format
    page = templates.get_template("report.html.jinja").render(report=report, figures=figures)
    (out / "report.html").write_text(page, encoding="utf-8")
