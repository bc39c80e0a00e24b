"""What a finished job leaves in its folder. Imports no torch."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.encoders import shown_name
from acclimate.core.data.imageset import Skipped
from acclimate.core.data.names import counted

FORMAT_VERSION = 1

RESULT_FILES = ("model.onnx", "predictions.csv", "report.json", "report.html")
"""What users download."""
PORTABLE_FILE = "portable.onnx"
"""Likewise. It can always be made from `model.onnx`, so a server does not store it."""
PREDICTIONS_FILE = "predictions.jsonl"
"""A `Prediction` a line, in the order of the target's paths."""
FIGURES_FILE = "figures.json"
"""A JSON list of `Figure`."""
CANDIDATES_FILE = "candidates.npz"
"""The candidates' heads and probabilities and the images' features, from which a child job starts."""
BASELINE_FILE = "baseline.json"
"""A `Baseline`, if the job was given the user's present model."""
BASELINE_MODEL = "baseline.onnx"
"""That model itself, until the job has run it."""
CHILD_INPUTS = ("predictions.csv", PREDICTIONS_FILE, FIGURES_FILE, CANDIDATES_FILE, BASELINE_FILE)
"""What a child with another accept rule takes over unchanged."""
RULE_FILE = "rule.json"
"""The `Rule` that such a child is to have."""
CONVERSION_FILE = "conversion.json"
"""A `Conversion`, which is all that a job that only converts a model must leave."""

SAFE = 0.9  # a convention
"""The reliability from which a label is shown as safe, and is accepted by a model that has no other rule."""
BASELINE = "your model"
"""Its name among an image's votes."""

Verdict = Literal["improved", "unchanged", "worse", "uncertain"]
Precision = Literal["int8", "fp16"]
Signal = bool | int | float | str | None


class Column(BaseModel):
    """One signal for every target image."""

    meaning: str
    values: list[Signal]


class Evidence(BaseModel):
    top_classes: list[tuple[str, float]]
    """The exported model's likeliest classes, with their probabilities."""
    votes: dict[str, str]
    """Each candidate's label."""
    source_neighbours: list[str]
    """SHA-256 of the nearest source images, nearest first."""
    target_neighbours: list[str]
    """Likewise in the target, without the image's own near-duplicates."""
    served_reliability: float | None = None
    """What `model.onnx` would give it as a later image, or 0 if it would be unknown. A rule is found on these."""


class ShownPrediction(BaseModel):
    path: str
    sha256: str
    label: str
    confidence: float
    reliability: float
    """The chance that `label` is right."""
    selected: bool | None
    """Whether it passed the method's selection rule at the end; None if the method has no rule."""
    unknown: bool
    """It seems to be of no source class."""
    signals: dict[str, Signal]
    """The method's own; `Report.signals` explains each."""
    answered: bool
    """A user's label for it, or for a near-duplicate, trained or chose this model, so it may not score it."""


class Prediction(ShownPrediction):
    evidence: Evidence
    settle_rank: int | None
    """Its place, from 0, among the images whose answers would help most; None for the rest."""


class Candidate(BaseModel):
    name: str
    weight: float
    """Its share in the exported model's labels. The weights sum to 1."""
    reason: str
    agreement: float
    """The share of target images on which it gives the exported model's label."""


class Accuracy(BaseModel):
    """Fractions from 0 to 1."""

    value: float
    low: float
    high: float
    basis: Literal["label-free", "labelled"]


class Recalibration(BaseModel):
    """Turns a stored reliability r into σ(slope·logit(r) + intercept), which keeps their order, and 0 and 1."""

    slope: float = 1
    intercept: float = 0

    def of(self, reliability: float) -> float:
        lifted = math.exp(self.intercept) * math.pow(reliability, self.slope)
        return lifted / (lifted + math.pow(1 - reliability, self.slope))

    def undone(self, corrected: float) -> float:
        return Recalibration(slope=1 / self.slope, intercept=-self.intercept / self.slope).of(corrected)


class Rule(BaseModel):
    """Accept a label if the model's own reliability reaches `threshold`, and its image is not unknown."""

    error: float
    """The share of the accepted labels that may be wrong; or of the images of `class_name` that may be missed."""
    class_name: str | None
    """A label of this class misses nothing, so it is always accepted."""
    threshold: float
    accepted: float
    """The share of the target's images."""
    is_guaranteed: bool
    """With 90% confidence, by random answers. Otherwise it is an estimate."""
    answers: int
    more_answers: int
    """The fewest further random answers that could guarantee it; or, if it is guaranteed, half of its error."""
    correction: Recalibration
    """Of the model's output `reliability`, by those answers. The threshold applies before it."""

    @property
    def promise(self) -> str:
        error = f"{100 * self.error:.3g}%"
        kept = f"at most {error} of those are wrong"
        if self.class_name is not None:
            kept = f"at most {error} of the images of '{self.class_name}' are accepted as another class"
        basis = "That is an estimate, and it can be wrong."
        if self.is_guaranteed:
            basis = f"{self.answers:,} random answers guarantee that with 90% confidence, for images like the target's."
        return f"It accepts about {self.accepted:.0%} of the images, and {kept}. {basis}"

    @property
    def outlook(self) -> str:
        aim = "A guarantee of half that error" if self.is_guaranteed else "A guarantee"
        return f"{aim} takes at least {counted(self.more_answers, 'more random answer')}." if self.more_answers else ""


class Baseline(BaseModel):
    """The user's present model."""

    name: str
    labels: dict[str, str]
    """By the target image's SHA-256."""


class AgainstBaseline(BaseModel):
    verdict: Verdict
    verdict_reason: str
    accuracy: float | None = None
    """The baseline's, on the images that measure the job. Without such images, the verdict is label-free."""


class Measurement(BaseModel):
    """From randomly drawn answers that did not shape the model."""

    images: int
    accuracy: Accuracy
    source_only_accuracy: float
    verdict: Verdict
    verdict_reason: str
    contradicts_estimate: bool
    """The job gave a label-free estimate, and that lies outside the interval."""
    correction: Recalibration = Recalibration()
    baseline: AgainstBaseline | None = None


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
    """Scores against the job's evaluation labels."""

    images: int
    accuracy: Accuracy
    source_only_accuracy: float
    selected_precision: float | None


class Site(BaseModel):
    name: str
    images: int
    verdict: Verdict
    verdict_reason: str
    estimated_accuracy: Accuracy


class Mislabelled(BaseModel):
    """A source image that looks like another class than its own."""

    path: str
    sha256: str
    label: str
    looks_like: str


class Exported(BaseModel):
    """The pretrained network in `model.onnx`."""

    backbone: str
    image_size: int


class Parity(BaseModel):
    """`model.onnx` against the torch model, on the job's own images."""

    images: int
    largest_difference: float


class MapPoint(BaseModel):
    x: float
    y: float
    source: bool
    label: int
    """A position in `Report.classes`: true for a source image, predicted for a target image."""


class Histograms(BaseModel):
    """Counts of each domain's images between the same edges."""

    edges: list[float]
    source: list[int]
    target: list[int]


class KeptPatches(BaseModel):
    """What each masked view keeps of one target image, cut into `side` by `side` patches numbered row by row."""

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
    estimated_accuracy: Accuracy
    """Measured, if the job had evaluation labels. So is the verdict."""
    label_free_accuracy: Accuracy | None = None
    """What the job would have said without its evaluation labels. None if it had none."""
    baseline: AgainstBaseline | None = None
    """If the job was given the user's present model."""
    rule: Rule | None = None
    """None if the user has chosen none."""
    sites: list[Site] = []
    warnings: list[JobWarning]
    skipped: list[Skipped]
    selection_rule: str | None = None
    """What holds for an image that is `selected`. None if the method selects nothing."""
    signals: dict[str, str]
    """A line of explanation for each of the method's own signals, in the order of their columns."""
    evaluation: Evaluation | None
    parity: Parity
    diagnostics: Diagnostics
    mislabelled: list[Mislabelled] = []
    """The likeliest first, and at most 200."""

    @property
    def student(self) -> Exported:
        return self.exported or Exported(backbone=shown_name(self.config.backbone), image_size=self.config.image_size)


class Conversion(BaseModel):
    """A file of lower precision against `model.onnx`, on the job's target images."""

    images: int
    agreement: float
    withheld: bool
    size: int
    original_size: int
    """Both in bytes."""
    speed: float
    """Its images a second, over the original's."""
    provider: str


def converted_name(precision: Precision) -> str:
    return f"model.{precision}.onnx"


def read_report(folder: Path) -> Report:
    return Report.model_validate_json((folder / "report.json").read_bytes())


def read_predictions(folder: Path) -> Iterator[Prediction]:
    with (folder / PREDICTIONS_FILE).open("rb") as lines:
        yield from map(Prediction.model_validate_json, lines)
