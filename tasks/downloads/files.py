"""The single files that users download."""

from functools import partial
from pathlib import Path
from typing import get_args

from acclimate.core.contract.result import PORTABLE_FILE, RESULT_FILES, Precision, converted_name
from acclimate.tasks.downloads import conversions
from acclimate.tasks.errors import NotFound
from acclimate.tasks.results import results
from acclimate.tasks.store.hashes import cached
from acclimate.tasks.store.workspace import Workspace


def result_file(workspace: Workspace, job_id: str, name: str) -> Path:
    """One of `RESULT_FILES`, or a model that is made from one. On disk it is named by a hash."""
    if name == PORTABLE_FILE:
        return _portable(workspace, results.stored_file(workspace, job_id, "model.onnx"))
    if name in map(converted_name, get_args(Precision)):
        return conversions.file(workspace, job_id, name)
    if name not in RESULT_FILES:
        raise NotFound(f"file. A result has {', '.join(RESULT_FILES)} and {PORTABLE_FILE}")
    return results.stored_file(workspace, job_id, name)


def _portable(workspace: Workspace, model: Path) -> Path:
    from acclimate.core.export.portable import write_portable  # onnx takes a while to import

    return cached(workspace.cache / "graphs" / f"portable-{model.name}.onnx", partial(write_portable, model))
