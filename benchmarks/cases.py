"""The shifts on which `auto` is measured, from a folder laid out as `<set>/<domain>/<class>/<file>`."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby, permutations
from pathlib import Path

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import Job
from acclimate.core.data.imageset import ImageRecord, ImageSet
from acclimate.core.data.layouts.layout import label_source
from acclimate.core.data.scan import scan

Classes = list[list[ImageRecord]]
"""A domain's images, a list for each class; both in order of name."""


def _whole(classes: Classes) -> Classes:
    return classes


def _long_tail(classes: Classes) -> Classes:
    """The last class keeps a twentieth of its files."""
    last = len(classes) - 1
    return [images[: max(1, round(len(images) * 20 ** (-c / last)))] for c, images in enumerate(classes)]


def _dominant(classes: Classes) -> Classes:
    """The first class makes up about 85%, as sound parts do in inspection."""
    few = max(1, round(0.18 * len(classes[0]) / (len(classes) - 1)))
    return [classes[0], *(images[:few] for images in classes[1:])]


FORMS: dict[str, Callable[[Classes], Classes]] = {
    "whole": _whole,
    "long tail": _long_tail,
    "half": lambda classes: classes[::2],
    "dominant": _dominant,
    "seen": lambda classes: [[image for image in images if image.sha256 < "8"] for images in classes],
    "later": lambda classes: [[image for image in images if image.sha256 >= "8"] for images in classes],
}


@cache
def read_domain(folder: Path) -> Classes:
    with tempfile.TemporaryDirectory() as scratch:
        images = label_source(scan([folder], Path(scratch)))[0].images
    by_name = sorted(images, key=lambda image: (str(image.label), image.path))
    return [list(members) for _, members in groupby(by_name, key=lambda image: image.label)]


@dataclass(frozen=True)
class Case:
    data_set: str
    source: str
    target: str
    form: str = "whole"
    source_form: str = "whole"
    withheld: tuple[str, ...] = ()
    """Classes that are taken out of the source."""

    def __str__(self) -> str:
        source = self.source if self.source_form == "whole" else f"{self.source} ({self.source_form})"
        return " without ".join(filter(None, [f"{source}→{self.target}, {self.form}", " and ".join(self.withheld)]))

    def job(self, data: Path, config: JobConfig) -> tuple[Job, dict[str, str]]:
        """The job, which holds no target label, and the true class of each target path."""
        source = FORMS[self.source_form](read_domain(data / self.data_set / self.source))
        target = [
            image for images in FORMS[self.form](read_domain(data / self.data_set / self.target)) for image in images
        ]
        job = Job(
            ImageSet(tuple(image for images in source for image in images if image.label not in self.withheld)),
            ImageSet(tuple(replace(image, label=None) for image in target)),
            config,
        )
        return job, {image.path: str(image.label) for image in target}


def _in_three_forms(*shifts: tuple[str, str, str]) -> list[Case]:
    return [Case(*shift, form) for shift in shifts for form in ("whole", "long tail", "half")]


SUITE = [
    *_in_three_forms(
        ("office31", "amazon", "webcam"),
        ("pacs", "photo", "sketch"),
        ("pacs", "photo", "cartoon"),
        ("digits", "mnist", "postal"),
    ),
    Case("office31", "webcam", "amazon"),
    Case("blood", "cellavision", "jtsc"),
]
FIELD = [
    case
    for name, a, b in (
        ("chest_xray", "adults", "children"),
        ("fruit", "studio", "supermarket"),
        ("parking", "camera_a", "camera_b"),
        ("steel_defects", "neu", "xsdd"),
        ("tomato_disease", "field", "lab"),
        ("traffic_signs", "belgium", "germany"),
    )
    for case in (Case(name, a, b), Case(name, b, a), Case(name, a, b, "long tail"), Case(name, b, a, "dominant"))
]
WHOLE_FIELD = [
    *(case for case in FIELD if case.form == "whole"),
    *(Case("surface_cracks", a, b) for a, b in permutations(("commutator", "magnetic_tile"))),
]
REVERSE = _in_three_forms(
    ("pacs", "sketch", "photo"),
    ("pacs", "cartoon", "photo"),
    ("pacs", "cartoon", "sketch"),
    ("digits", "postal", "mnist"),
    ("blood", "jtsc", "cellavision"),
)
OFFICE = [Case("office31", source, target) for source, target in permutations(("amazon", "dslr", "webcam"), 2)]
