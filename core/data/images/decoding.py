"""The choices in making one RGB picture of a file, and what a reader hands on."""

import re
from typing import Annotated, Any, Literal, NamedTuple

from PIL import Image
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, field_validator, model_validator

Band = Annotated[int, Field(ge=1, le=65535)]
Pages = Literal["all", "middle", "first"]
Span = tuple[FiniteFloat, FiniteFloat]
"""The values that stand for black and for white."""


class Decoding(BaseModel):
    """How scientific images and colour profiles are read."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    bands: tuple[Band, ...] | None = Field(
        None,
        min_length=1,
        max_length=3,
        description="Of images with over three bands or channels: those for red, green and blue, such as 4,3,2.",
    )
    pages: Pages = Field(
        "all", description="Of a TIFF stack: each pixel's maximum over all slices, the middle slice, or the first page."
    )
    colour_profiles: bool = Field(True, description="Convert an image with an ICC profile to sRGB.")
    scale: Literal["set", "image"] | tuple[Span, ...] = Field(
        "set",
        description="Of images with over 8 bits: what the file declares, or else one scale for the set; "
        "or each image by its own values alone.",
    )
    """A job replaces `set` with the spans that it found. Until then, an image that declares none uses its own."""

    @property
    def key(self) -> str:
        """Return a text that identifies these settings, for the name of anything that is cached."""
        scale = [] if isinstance(self.scale, str) else ["scale", *(f"{a:.8g}_{b:.8g}" for a, b in self.scale)]
        return "-".join(map(str, [self.pages, int(self.colour_profiles), *(self.bands or ()), *scale]))

    @classmethod
    def of_model(cls, preprocessing: dict[str, Any]) -> "Decoding":
        """Read the decoding from the `preprocessing` entry of an exported model's metadata."""
        return cls.model_validate(preprocessing.get("decoding", FORMAT_1))

    @model_validator(mode="before")
    @classmethod
    def _keep_stored_scale(cls, given: Any) -> Any:
        """Scale each image by itself if a stored job or model lacks only `scale`, since it was made that way."""
        is_stored = isinstance(given, dict) and given.keys() == {"bands", "pages", "colour_profiles"}
        return given | {"scale": "image"} if is_stored else given

    @field_validator("scale", mode="before")
    @classmethod
    def _read_scale(cls, given: Any) -> Any:
        if given in ("set", "image", [], ()):
            return given
        ends = list(map(float, re.findall(r"-?\d+\.?\d*(?:e[-+]?\d+)?", str(given))))
        spans = list(zip(ends[::2], ends[1::2], strict=False))
        if not ends or len(ends) % 2 or any(black >= white for black, white in spans):
            raise ValueError("give set, image, or the values of black and white, such as 0,4095")
        return spans

    @field_validator("bands", mode="before")
    @classmethod
    def _read_bands(cls, given: Any) -> Any:
        return str(given).replace(",", " ").split() if isinstance(given, str | int) else given


USUAL = Decoding()
FORMAT_1 = Decoding(pages="first", colour_profiles=False, scale="image")
"""As release 0.1.0 read images, and as its jobs and models still do."""

Remark = Literal["extra band", "many bands", "pages as channels", "stack", "first page", "frames"]
"""A choice that was made for the user. `core.data.check` puts each into words."""


class Facts(NamedTuple):
    side: int
    """The longer one, in pixels."""
    bands: int = 3
    remarks: tuple[Remark, ...] = ()
    spans: tuple[Span, ...] | None = None
    """None for an ordinary 8-bit image. A deep one has the span of its values here, unless it declares a scale."""


class Decoded(NamedTuple):
    image: Image.Image
    """Upright and with 8 bits a channel, in any mode. Its `info` may hold an ICC profile."""
    bands: int = 3
    remarks: tuple[Remark, ...] = ()
    spans: tuple[Span, ...] | None = None
    """None for an ordinary 8-bit image. A deep one has the span of its values here, unless it declares a scale."""
