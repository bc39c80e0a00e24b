"""All that a deployment needs, in one zip: the model, its card, a script, and a repository for Triton."""

import re
from collections.abc import Iterator, Mapping
from datetime import date
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from acclimate.core.contract.result import PORTABLE_FILE, Conversion, Measurement, Report
from acclimate.core.inference.model import Model
from acclimate.tasks.downloads import conversions
from acclimate.tasks.downloads.files import result_file
from acclimate.tasks.downloads.zipping import Members, zipped
from acclimate.tasks.jobs import jobs
from acclimate.tasks.labelling import measurements
from acclimate.tasks.results import results
from acclimate.tasks.store.workspace import Workspace

_TEMPLATES = Environment(loader=PackageLoader(__name__, ""), undefined=StrictUndefined, trim_blocks=True)
_TEMPLATES.filters["percent"] = "{:.1%}".format
# Users' names stay text in Markdown.
_TEMPLATES.filters["text"] = lambda value: re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(value.split()))
_DATA = ("__init__", "bit_depth", "decode", "decoding", "dicom", "photos", "pixel_budget", "profiles", "tiff")
_READER = ("__init__.py", "errors.py", "data/__init__.py", "data/limits.py", *(f"data/images/{n}.py" for n in _DATA))
"""The files of `core` with which the script reads images, as the product does."""
_REQUIREMENTS = ("imagecodecs", "numpy", "onnxruntime", "pi-heif", "pillow", "pydantic", "pydicom", "tifffile")


class Origin(NamedTuple):
    source_name: str
    target_name: str
    day: date


def as_zip(workspace: Workspace, job_id: str) -> Iterator[bytes]:
    report, job = results.report(workspace, job_id), jobs.get(workspace, job_id)
    offered = {view.file: view.result for view in conversions.browse(workspace, job_id) if view.file and view.result}
    stored = {
        name: result_file(workspace, job_id, name) for name in ("model.onnx", PORTABLE_FILE, "report.html", *offered)
    }
    origin = Origin(job.source_name, job.target_name, (job.finished_at or job.created_at).date())
    return zipped(members(origin, report, stored, measurements.of_job(workspace, job_id), offered))


def members(
    origin: Origin,
    report: Report,
    stored: Mapping[str, Path],
    measured: Measurement | None = None,
    offered: Mapping[str, Conversion] | None = None,
) -> Members:
    outputs = Model(stored["model.onnx"]).outputs
    facts = {"origin": origin, "report": report, "measured": measured, "offered": offered or {}, "outputs": outputs}
    yield from stored.items()
    yield "MODEL_CARD.md", _TEMPLATES.get_template("model_card.md.jinja").render(facts) + "\n"
    scripts = {f"core/{name}": files("acclimate.core") / name for name in _READER}
    for name, script in (scripts | {"predict.py": files(__name__) / "predict.py"}).items():
        yield name, script.read_text("utf-8").replace("from acclimate.core", "from core")
    yield "requirements.txt", "".join(f"{name}\n" for name in _REQUIREMENTS)
    yield "triton/model/config.pbtxt", _TEMPLATES.get_template("config.pbtxt.jinja").render(facts)
    yield "triton/model/1/model.onnx", stored["model.onnx"]
