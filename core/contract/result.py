"""What is reported of a version. Imports no torch."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.encoders import shown_name
from acclimate.core.contract.goals import Accuracy, Rule
from acclimate.core.data.imageset import Skipped
from acclimate.core.data.names import counted

FORMAT_VERSION = 1

RESULT_FILES = ("model.onnx", "predictions.csv", "report.json", "report.html")
"""What users download."""
PORTABLE_FILE = "portable.onnx"
"""Likewise. It can always be made from `model.onnx`, so a server does not store it."""
BASELINE_FILE = "baseline.json"
"""A `Baseline`, if the job was given the user's present model."""
BASELINE_MODEL = "baseline.onnx"
"""That model itself, until the job has run it."""
CONVERSION_FILE = "conversion.json"
"""A `Conversion`, which is all that a job that only converts a model must leave."""

SAFE = 0.9  # a convention
"""The reliability from which a label is shown as safe."""
BASELINE = "your model"
"""Its name among an image's votes."""

Verdict = Literal["improved", "unchanged", "worse", "uncertain"]
Precision = Literal["int8", "fp16", "fast"]
"""A further file of a version. `fast` has the fastest network that keeps the accuracy, in int8 where that helps."""
Signal = bool | int | float | str | None


class Column(BaseModel):
    """A column holds one signal's value for every target image."""

    meaning: str
    values: list[Signal]


class Candidate(BaseModel):
    name: str
    weight: float
    """Its share in the exported model's labels. The weights sum to 1."""
    reason: str
    agreement: float
    """The share of target images on which it gives the exported model's label."""


class Baseline(BaseModel):
    """The baseline is the model that the user has now, given as its labels for the target."""

    name: str
    labels: dict[str, str]
    """By the target image's SHA-256."""
    is_exact: bool = True
    """It is False if the scaling of its pixels had to be guessed, so that its accuracy may be understated."""


class AgainstBaseline(BaseModel):
    verdict: Verdict
    verdict_reason: str
    accuracy: float | None = None
    """The baseline's, on the images that measure the job. Without such images, the verdict is label-free."""


class Measurement(BaseModel):
    """A measurement is what the answered test images show. Each is scored as if the model lacked its answer."""

    images: int
    accuracy: Accuracy
    source_only_accuracy: float | None
    """It is None if the model has no source, or if later images are among those that measure."""
    verdict: Verdict
    verdict_reason: str
    contradicts_estimate: bool
    """The job gave a label-free estimate, and that lies outside the interval."""
    baseline: AgainstBaseline | None = None


class ClassMeasure(BaseModel):
    name: str
    images: int
    recall: Accuracy | None
    """The share of its images that got its label."""
    precision: Accuracy | None
    """The share of the images with its label that are of it."""


class Cell(BaseModel):
    answer: str | None
    label: str
    positions: list[int]


class Scores(BaseModel):
    classes: list[ClassMeasure]
    """Those that occur among the measured images."""
    confusion: list[Cell]
    """The cells that hold an image, the fullest first. Together they list every image behind the measurement."""


class JobWarning(BaseModel):
    code: str
    message: str


class ClassShare(BaseModel):
    name: str
    source_images: int
    source_only_images: int
    """Target images that the unadapted model gives this class."""
    predicted_images: int


class Evaluation(BaseModel):
    """An evaluation is the measurement in the form that a report gives it."""

    images: int
    accuracy: Accuracy
    source_only_accuracy: float | None
    selected_precision: float | None
    classes: list[ClassMeasure] = []


class Site(BaseModel):
    name: str
    images: int
    verdict: Verdict
    verdict_reason: str
    estimated_accuracy: Accuracy


class Mislabelled(BaseModel):
    """This source image looks like another class than the one that it is labelled with."""

    path: str
    sha256: str
    label: str
    looks_like: str


class Exported(BaseModel):
    """This is the pretrained network that `model.onnx` holds."""

    backbone: str
    image_size: int
    first_blocks: int | None = None
    """If it holds only the first of the backbone's blocks, their number."""

    @property
    def title(self) -> str:
        return (
            f"the first {counted(self.first_blocks, 'layer')} of {self.backbone}"
            if self.first_blocks
            else self.backbone
        )


class Parity(BaseModel):
    """Parity says how closely `model.onnx` matches the torch model on the job's own images."""

    images: int
    largest_difference: float


class MapPoint(BaseModel):
    x: float
    y: float
    source: bool
    label: int
    """A position in `Report.classes`: true for a source image, predicted for a target image."""


class Histograms(BaseModel):
    """These histograms count the source's and the target's images in the same bins."""

    edges: list[float]
    source: list[int]
    target: list[int]


class KeptPatches(BaseModel):
    """Each masked view keeps these of one target image's `side` by `side` patches, which are numbered row by row."""

    path: str
    side: int
    views: dict[str, list[int]]


class Diagnostics(BaseModel):
    map: list[MapPoint]
    """A joint t-SNE of a sample of both domains' bottleneck features."""
    a_distance_before: float | None
    """On the frozen backbone's features: 0 if the domains look the same, 2 if they are wholly apart."""
    a_distance_after: float | None
    """On the model's bottleneck features. Both are None for a domain of under five images."""
    free_energy: Histograms
    uncertainty: Histograms
    """UTEP's u."""
    kept_patches: KeptPatches | None


class Figure(BaseModel):
    title: str
    caption: str
    svg: str
    """A whole SVG document, for an `<img>`."""


class Report(BaseModel):
    format_version: int = FORMAT_VERSION
    method: str
    config: JobConfig
    device: str
    backbones: list[str] = []
    """All that gave an opinion of the target."""
    exported: Exported | None = None
    """None in a result of release 0.1.0, where it is as in `config`."""
    backbone_licence: str | None = None
    """As its publisher names it, such as `apache-2.0`."""
    classes: list[ClassShare]
    candidates: list[Candidate]
    verdict: Verdict
    verdict_reason: str
    estimated_accuracy: Accuracy | None
    """It is measured, like the verdict, if enough test images have an answer. With no source, it is None until then."""
    label_free_accuracy: Accuracy | None = None
    """What would have been said without those answers. It is None if nothing was measured."""
    baseline: AgainstBaseline | None = None
    """If the job was given the user's present model."""
    rule: Rule | None = None
    """It is None if the model has no goal, and so accepts nothing."""
    taught: int = 0
    """The number of images whose answers taught it."""
    sites: list[Site] = []
    warnings: list[JobWarning]
    skipped: list[Skipped]
    selection_rule: str | None = None
    """What holds for an image that is `selected`. None if the method selects nothing."""
    signals: dict[str, str]
    """A line of explanation for each of the method's own signals, in the order of their columns."""
    evaluation: Evaluation | None
    parity: Parity
    diagnostics: Diagnostics | None
    """A model with no source has none."""
    mislabelled: list[Mislabelled] = []
    """The likeliest first, and at most 200."""

    @property
    def has_source(self) -> bool:
        return any(each.source_images for each in self.classes)

    @property
    def student(self) -> Exported:
        return self.exported or Exported(backbone=shown_name(self.config.backbone), image_size=self.config.image_size)


class Conversion(BaseModel):
    """A conversion compares a smaller file with `model.onnx` on the job's target images."""

    images: int
    agreement: float
    withheld: bool
    size: int
    original_size: int
    """Both in bytes."""
    speed: float
    """Its images a second, over the original's."""
    provider: str
    milliseconds: float | None = None
    """For each image, with all of the worker's cores busy."""
    exported: Exported | None = None
    is_int8: bool = False
    """These two say what the file `fast` holds."""
    accuracy: Accuracy | None = None
    """Its own, if enough test images have an answer."""
    rule: Rule | None = None
    """What the test images prove of the file's own accept decisions, if the original has a proved goal."""


def converted_name(precision: Precision) -> str:
    return f"model.{precision}.onnx"


def read_report(folder: Path) -> Report:
    return Report.model_validate_json((folder / "report.json").read_bytes())
