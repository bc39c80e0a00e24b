"""A job's settings: the one model behind the form, the API, the CLI and the stored job."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from core.backbones.names import has_attention
from core.errors import AcclimateError
from core.methods.registry import AUTO, METHODS, method_summaries

Depth = Literal["frozen", "top", "full"]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class UtepOptions(_Strict):
    """UTEP's constants."""

    passes: int = Field(10, ge=2, le=100, description="K: dropout passes behind each image's uncertainty.")
    positive_threshold: float = Field(0.7, gt=0, le=1, description="A class this likely is a positive label.")
    negative_threshold: float = Field(0.2, ge=0, lt=1, description="A class this unlikely is a negative label.")
    bias_weight: float = Field(0.4, ge=0, description="The weight that the bias loss rises to.")


class SeebsOptions(_Strict):
    """SEEBS's constants."""

    momentum: float = Field(0.1, ge=0, lt=1, description="m: the share of a running statistic that is kept.")
    free_energy_share: float = Field(0.1, ge=0, le=1, description="λ: the free energy's share of SCON.")


class JobConfig(_Strict):
    """What to train. A key that is left out, or null, takes its default."""

    method: str = Field(AUTO, description="How to adapt. auto trains several methods and combines them.")
    backbone: str = Field(
        "facebook/dinov2-small",
        min_length=1,
        description="The pretrained network: a timm model, or a ViT, MAE or DINOv2 checkpoint.",
    )
    depth: Depth = Field(
        "frozen", description="What trains: frozen (a small head; minutes), top (the last blocks) or full (for a GPU)."
    )
    recipe: Literal["default"] = Field("default", description="The optimiser, schedule and augmentation.")
    steps: int | None = Field(
        None,
        ge=1,
        le=10_000_000,
        description="Adaptation steps; the other stages scale with it. Default: the recipe's.",
    )
    batch_size: int | None = Field(
        None, ge=2, le=4096, description="Images from each domain in a step. Default: the recipe's."
    )
    image_size: int = Field(224, ge=16, le=1024, description="Images are squeezed to a square of this many pixels.")
    seed: int = Field(0, ge=0, lt=2**31, description="The same seed and images give the same result.")
    utep: UtepOptions = UtepOptions()
    seebs: SeebsOptions = SeebsOptions()

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value is not None or key not in cls.model_fields}

    @field_validator("method")
    @classmethod
    def _known_method(cls, name: str) -> str:
        if name not in method_summaries():
            raise ValueError(f"'{name}' is not a method. Choose from: {', '.join(method_summaries())}")
        return name


def check_config(config: JobConfig) -> None:
    """Refuse a method and a backbone that cannot work together. May fetch the backbone's `config.json`."""
    if not has_attention(config.backbone) and config.method != AUTO and METHODS[config.method].needs_attention:
        raise AcclimateError(
            "needs_attention",
            f"The method '{config.method}' reads a vision transformer's attention maps, and '{config.backbone}' "
            f"has none. Choose a backbone such as {JobConfig().backbone}, or the method auto or utep.",
        )
