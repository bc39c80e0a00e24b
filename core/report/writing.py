"""Writes the files that users download of a version."""

import threading
from collections.abc import Callable
from pathlib import Path

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined

from acclimate.core.contract.result import Figure
from acclimate.core.data.tables.writing import write_table
from acclimate.core.export.model import write_model
from acclimate.core.learning import assessing, predictions
from acclimate.core.learning.draft import Draft
from acclimate.core.report.drawing import STYLE
from acclimate.core.report.outcome_figures import class_shares, reliability_spread

_TEMPLATES = Environment(loader=PackageLoader(__package__ or "", ""), autoescape=True, undefined=StrictUndefined)
_TEMPLATES.filters["percent"] = "{:.0%}".format
_DRAWING = threading.Lock()
"""Matplotlib's settings are global, and requests come at the same time."""


def figures(draft: Draft) -> list[Figure]:
    """Return the plots of the draft's labels, and then those of its job."""
    with _DRAWING, matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        spread = [reliability_spread(draft.labels.reliability)] if draft.is_calibrated else []
        return [class_shares(assessing.report(draft)), *spread, *draft.evidence.figures]


def _write_predictions(draft: Draft, file: Path) -> None:
    write_table(file, *predictions.table(draft))


def _write_json(draft: Draft, file: Path) -> None:
    file.write_text(assessing.report(draft).model_dump_json(indent=2), encoding="utf-8")


def _write_html(draft: Draft, file: Path) -> None:
    page = _TEMPLATES.get_template("report.html.jinja").render(report=assessing.report(draft), figures=figures(draft))
    file.write_text(page, encoding="utf-8")


WRITERS: dict[str, Callable[[Draft, Path], None]] = {
    "model.onnx": write_model,
    "predictions.csv": _write_predictions,
    "report.json": _write_json,
    "report.html": _write_html,
}
"""There is one for each of `RESULT_FILES`."""
