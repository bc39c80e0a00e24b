"""All that a deployment needs, in one zip: the model, its card, a script, and a repository for Triton."""

import re
from collections.abc import Mapping
from datetime import date
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from acclimate.core.contract.result import Conversion
from acclimate.core.export.neck import DEPARTURE_WIDTH
from acclimate.core.inference.model import OUTPUTS
from acclimate.core.learning import assessing
from acclimate.core.learning.draft import Draft
from acclimate.core.releases.results import OldVersion
from acclimate.core.report.zipping import Link, Members

_TEMPLATES = Environment(loader=PackageLoader(__name__, ""), undefined=StrictUndefined, trim_blocks=True)
_TEMPLATES.filters["percent"] = "{:.1%}".format
# Users' names stay text in Markdown.
_TEMPLATES.filters["text"] = lambda value: re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(value.split()))
_DATA = ("__init__", "bit_depth", "decode", "decoding", "dicom", "photos", "pixel_budget", "profiles", "tiff")
_READER = ("__init__.py", "errors.py", "data/__init__.py", "data/limits.py", *(f"data/images/{n}.py" for n in _DATA))
"""The files of `core` with which the script reads images, as the product does."""
_REQUIREMENTS = ("imagecodecs", "numpy", "onnxruntime", "pi-heif", "pillow", "pydantic", "pydicom", "tifffile")


class Origin(NamedTuple):
    name: str
    """The model's."""
    source_name: str
    target_name: str
    day: date


def members(
    origin: Origin, version: Draft, stored: Mapping[str, Path], offered: Mapping[str, Conversion] | None = None
) -> Members:
    """Yield the name and the content of each file in the bundle.

    `stored` has the version's files by name, `model.onnx` among them. `offered` describes its smaller files. Each set
    of weights is there once, so the portable file is left out, and Triton's model is a link.
    """
    report = version.stored_report if isinstance(version, OldVersion) else assessing.report(version)
    widths = {"probabilities": [len(version.classes)], "departure": [DEPARTURE_WIDTH]}
    outputs = {name: widths.get(name, []) for name in (OUTPUTS if report.exported else OUTPUTS[:2])}
    facts = {"origin": origin, "report": report, "offered": offered or {}, "outputs": outputs, "is_old": version.is_old}
    yield from stored.items()
    yield "MODEL_CARD.md", _TEMPLATES.get_template("model_card.md.jinja").render(facts) + "\n"
    scripts = {f"core/{name}": files("acclimate.core") / name for name in _READER}
    for name, script in (scripts | {"predict.py": files(__name__) / "predict.py"}).items():
        yield name, script.read_text("utf-8").replace("from acclimate.core", "from core")
    yield "requirements.txt", "".join(f"{name}\n" for name in _REQUIREMENTS)
    yield "triton/model/config.pbtxt", _TEMPLATES.get_template("config.pbtxt.jinja").render(facts)
    yield "triton/model/1/model.onnx", Link("../../../model.onnx")
