"""The choices in making one RGB picture of a file, and what a reader hands on."""

from typing import Annotated, Any, Literal, NamedTuple

from PIL import Image
from pydantic import BaseModel, ConfigDict, Field, field_validator

Band = Annotated[int, Field(ge=1, le=65535)]
Pages = Literal["all", "middle", "first"]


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

    @property
    def key(self) -> str:
        """For the name of anything that is cached."""
        return "-".join(map(str, [self.pages, int(self.colour_profiles), *(self.bands or ())]))

    @classmethod
    def of_model(cls, preprocessing: dict[str, Any]) -> "Decoding":
        """From that entry of an exported model's metadata."""
        return cls.model_validate(preprocessing.get("decoding", FORMAT_1))

    @field_validator("bands", mode="before")
    @classmethod
    def _read_bands(cls, given: Any) -> Any:
        return str(given).replace(",", " ").split() if isinstance(given, str | int) else given


USUAL = Decoding()
FORMAT_1 = Decoding(pages="first", colour_profiles=False)
"""As release 0.1.0 read images, and as its jobs and models still do."""

Remark = Literal["extra band", "many bands", "pages as channels", "stack", "first page", "frames"]
"""A choice that was made for the user. `core.data.check` puts each into words."""


class Facts(NamedTuple):
    side: int
    """The longer one, in pixels."""
    bands: int = 3
    remarks: tuple[Remark, ...] = ()


class Decoded(NamedTuple):
    image: Image.Image
    """Upright and with 8 bits a channel, in any mode. Its `info` may hold an ICC profile."""
    bands: int = 3
    remarks: tuple[Remark, ...] = ()
