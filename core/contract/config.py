"""A job's settings: the one model behind the form, the API, the CLI and the stored job."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from acclimate.core.contract.methods import AUTO, method_summaries
from acclimate.core.contract.quality import DEFAULT_ENCODERS, SMALL, Quality
from acclimate.core.data.images.decoding import FORMAT_1, USUAL, Decoding

Depth = Literal["frozen", "top", "full"]
RecipeName = Literal["default", "utep-paper", "seebs-paper"]
Form = Literal["paper", "code"]
Selection = Literal["joint", "conditional", "marginal", "high", "joint-high", "none"]

SELF_TRAINING_STEPS = 700
RECIPE_DEFAULTS: dict[RecipeName, dict[str, str]] = {
    "utep-paper": {"method": "utep", "backbone": "resnet50.tv_in1k", "depth": "full"},
    "seebs-paper": {"method": "seebs+", "backbone": "facebook/vit-mae-base", "depth": "full"},
}
"""What a paper's recipe fills in for keys that are left out."""
_SHARE = r"([^=]+)=\s*([\d.]+)\s*(?:,|$)"
_FORMAT_1_KEYS = {
    *("method", "backbone", "depth", "recipe", "steps", "batch_size", "images_per_pass", "image_size", "seed"),
    *("device", "mixed_precision", "compile", "utep", "seebs", "cdan", "transpar"),
}
"""Release 0.1.0 stored exactly these, and had only the quality `quick` and one way to decode."""


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class UtepOptions(_Strict):
    """UTEP's constants and switches, and the paper's or its released code's form where they differ."""

    passes: int = Field(10, ge=2, le=100, description="K: dropout passes behind each image's uncertainty.")
    positive_threshold: float = Field(0.7, gt=0, le=1, description="A class this likely is a positive label.")
    negative_threshold: float = Field(0.2, ge=0, lt=1, description="A class this unlikely is a negative label.")
    bias_weight: float = Field(0.4, ge=0, description="The weight that the bias loss rises to.")
    pseudo_label_weight: float = Field(1.0, ge=0, description="The weight of both pseudo-label losses.")
    negative_weight: float = Field(1.0, ge=0, description="A further weight on the negative labels' loss.")
    siw: bool = Field(True, description="SIW: weigh source images by 1 + μ in the domain loss.")
    tiw: bool = Field(True, description="TIW: weigh target images by 1 + μ in the domain loss.")
    sbl: bool = Field(True, description="SBL: the source's half of the bias loss.")
    tbl: bool = Field(True, description="TBL: the target's half of the bias loss.")
    pce: bool = Field(True, description="PCE: train towards positive pseudo-labels.")
    nce: bool = Field(True, description="NCE: train away from negative pseudo-labels.")
    s_position: Form = Field("paper", description="s weighs each loss (paper), or scales the probabilities (code).")
    pseudo_label_rows: Form = Field("paper", description="Pseudo-label the target (paper), or the source too (code).")
    pseudo_label_mean: Form = Field("code", description="Average over images (paper), or over labels (code).")
    bias_reduction: Form = Field("code", description="The bias loss is a sum (paper), or a mean (code).")
    variance_divisor: Form = Field("paper", description="The variance divides by K (paper), or by K − 1 (code).")
    mu_range: Form = Field("code", description="Scale μ over both domains (paper), or over each (code).")
    domain_loss: Form = Field("code", description="Double the host's domain loss (paper), or leave it (code).")

    @model_validator(mode="after")
    def _thresholds_in_order(self) -> Self:
        if self.negative_threshold >= self.positive_threshold:
            raise ValueError("negative_threshold must be below positive_threshold")
        return self


class SeebsOptions(_Strict):
    """SEEBS's constants and ablations."""

    momentum: float = Field(0.1, ge=0, lt=1, description="m: the share of a running statistic that is kept.")
    free_energy_share: float = Field(0.1, ge=0, le=1, description="λ: the free energy's share of SCON.")
    selection: Selection = Field(
        "joint", description="Which images train: q and r (joint), q (conditional), r (marginal), or r inverted (high)."
    )
    scal: bool = Field(True, description="SCAL, in seebs+: lower the target's free energy to the source's.")
    normalisation: Literal["scon", "batch-norm", "none"] = Field(
        "scon", description="How seebs+ normalises energies: with the SCON loss, or naively with BatchNorm."
    )
    mae: bool = Field(True, description="In the recipe seebs-paper, pretrain on both domains as an MAE first.")


class CdanOptions(_Strict):
    """CDAN's variants."""

    randomised: bool = Field(False, description="Project to 1,024 values: much quicker with many classes.")
    entropy_weights: bool = Field(False, description="CDAN+E: weigh confident images more in the domain loss.")


class TransParOptions(_Strict):
    """TransPar's variants."""

    host: Literal["mdd", "dann"] = Field("mdd", description="The method whose updates are masked.")


class JobConfig(_Strict):
    """These settings say what a job trains. A key that is left out, or null, takes its default."""

    quality: Quality = Field(
        "standard",
        description="quick uses one small backbone, and standard two that check each other. "
        "thorough adds two large ones and trains at depth full, for a GPU.",
    )
    method: str = Field(AUTO, description="How to adapt. auto trains several methods and combines them.")
    backbone: str = Field(
        AUTO,
        min_length=1,
        description="The one pretrained network to train: a timm model, or a ViT, MAE, DINOv2 or SigLIP checkpoint. "
        "The quality's own then only judge.",
    )
    student: str = Field(
        AUTO,
        min_length=1,
        description="Another backbone to export, such as a small ConvNet. It learns the job's labels at depth full.",
    )
    depth: Depth = Field(
        "frozen", description="What trains: frozen (a small head; minutes), top (the last blocks) or full (for a GPU)."
    )
    recipe: RecipeName = Field(
        "default",
        description="The optimiser, schedule and augmentation. A paper's also has its own method, backbone and depth.",
    )
    steps: int | None = Field(
        None,
        ge=1,
        le=10_000_000,
        description="Adaptation steps; the other stages scale with it. Default: the recipe's.",
    )
    batch_size: int | None = Field(
        None, ge=2, le=4096, description="Images from each domain in a step. Default: the recipe's."
    )
    images_per_pass: int | None = Field(
        None, ge=2, le=4096, description="Split a larger batch into passes of this many images, to save memory."
    )
    image_size: int = Field(224, ge=16, le=1024, description="Images are squeezed to a square of this many pixels.")
    site_level: int | None = Field(
        None, ge=1, le=64, description="If the target's folders are sites, their level, from 1. Each is adapted apart."
    )
    class_shares: dict[str, Annotated[float, Field(gt=0, lt=1)]] | None = Field(
        None, description="The target's share of any classes, if you know them: good=0.95, crack=0.03. For auto."
    )
    learn_from_baseline: bool = Field(
        False, description="Learn from the labels of the model that you use now, and not only compare with it."
    )
    whole_source: bool = Field(
        False,
        description="Read every source image, and not only as many as still help.",
    )
    seed: int = Field(0, ge=0, lt=2**31, description="The same seed and images give the same result.")
    device: Literal["auto", "cpu", "cuda"] = Field(
        "auto", description="Where it trains. auto takes a GPU if there is one; cuda insists on one."
    )
    mixed_precision: bool = Field(
        True, description="Train with bfloat16 where that is quicker. The model and its labels stay float32."
    )
    compile: bool = Field(
        False, description="At depth top or full, use torch.compile: a slow start, but steps on a GPU may be quicker."
    )
    decoding: Decoding = USUAL
    utep: UtepOptions = UtepOptions()
    seebs: SeebsOptions = SeebsOptions()
    cdan: CdanOptions = CdanOptions()
    transpar: TransParOptions = TransParOptions()

    @property
    def pretrains(self) -> bool:
        """Say whether training starts with the MAE stage."""
        return self.recipe == "seebs-paper" and self.depth != "frozen" and self.seebs.mae

    @property
    def named_encoders(self) -> dict[str, str]:
        """Return the encoders that the user named, keyed by their setting: `backbone` or `student`."""
        return {key: name for key, name in (("backbone", self.backbone), ("student", self.student)) if name != AUTO}

    @property
    def sole_encoder(self) -> str | None:
        """Return the encoder whose candidates make the model while the others only judge, or None if all make it."""
        if self.backbone != AUTO:
            return self.backbone
        return None if self.method == AUTO else SMALL.name

    @property
    def encoders(self) -> list[str]:
        """Return all encoders that give an opinion of the target. The methods train on the first."""
        defaults = [each.name for each in DEFAULT_ENCODERS[self.quality]]
        if self.quality == "quick" and self.sole_encoder:
            return [self.sole_encoder]
        return list(dict.fromkeys([self.sole_encoder or defaults[0], *defaults]))

    def for_candidates(self) -> "JobConfig":
        """Return the settings for the default methods, which every job also trains on frozen features.

        A job with few `steps` shortens them too.
        """
        if self.method == AUTO and self.depth == "frozen":
            return self
        shared = {"quality", "method", "backbone", "student", "image_size", "site_level", "seed"}
        shared |= {"class_shares", "learn_from_baseline", "whole_source", "decoding", "device", "mixed_precision"}
        shortened = {"steps"} if self.steps and self.steps < SELF_TRAINING_STEPS else set()
        options = {"utep", "seebs"} if self.method == AUTO else set()  # a chosen method has them to itself
        return JobConfig(depth="frozen", **self.model_dump(include=shared | shortened | options))

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if given.keys() == _FORMAT_1_KEYS:
            given = given | {"quality": "quick", "decoding": FORMAT_1}
        given = {key: value for key, value in given.items() if value is not None or key not in cls.model_fields}
        if given.get("quality") == "thorough" or given.get("student", AUTO) != AUTO:
            given = {"depth": "full"} | given
        if given.get("recipe") == "utep-paper" and isinstance(utep := given.get("utep", {}), dict):
            # Its head starts untrained. Without the source's rows, the first confident target images would carry the
            # whole pseudo-label loss, and pull the target into a few classes.
            given = given | {"utep": {"pseudo_label_rows": "code"} | utep}
        return next((keys for name, keys in RECIPE_DEFAULTS.items() if name == given.get("recipe")), {}) | given

    @field_validator("class_shares", mode="before")
    @classmethod
    def _read_shares(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        if not re.fullmatch(rf"({_SHARE})+", given):
            raise ValueError("write each class with its share, such as good=0.95, crack=0.03")
        return {name.strip(): share for name, share in re.findall(_SHARE, given)}

    @field_validator("method")
    @classmethod
    def _known_method(cls, name: str) -> str:
        if name not in method_summaries():
            raise ValueError(f"'{name}' is not a method. Choose from: {', '.join(method_summaries())}")
        return name
