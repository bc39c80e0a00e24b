"""The job that gives a finished result an accept rule."""

import shutil
from pathlib import Path

from pydantic import TypeAdapter

from acclimate.core.contract.result import CHILD_INPUTS, FIGURES_FILE, Figure, Rule, read_report
from acclimate.core.export.ruling import write_ruled_model
from acclimate.core.report.writing import write_summary


def apply_rule(parent: Path, rule: Rule, out: Path) -> None:
    """Fill `out` with the result in `parent`, but for the rule in its model and its reports."""
    for name in CHILD_INPUTS:
        if (parent / name).exists():
            shutil.copyfile(parent / name, out / name)
    write_ruled_model(parent, rule, out)
    figures = TypeAdapter(list[Figure]).validate_json((parent / FIGURES_FILE).read_bytes())
    write_summary(out, read_report(parent).model_copy(update={"rule": rule}), figures)
