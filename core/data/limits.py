"""How much one data set may hold."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from acclimate.core.errors import AcclimateError

MOST_PIXELS = 250_000_000
"""Every step decodes images up to this size, so the setting can only be lower."""
MOST_PAGES, MOST_SLICES = 1000, 64
"""Of a longer TIFF only the first page is read, and of a deeper stack evenly spread slices."""
MOST_TABLES, MOST_TABLE_BYTES, MOST_WORKBOOK_BYTES = 1000, 200 * 10**6, 100 * 10**6
MOST_ROWS, MOST_CELLS = 1_500_000, 10_000_000
"""A table of this size takes under 2 GB of memory."""


class Limits(BaseModel):
    """Each limit bounds one data set, however many uploads it is made of."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    upload_bytes: int = Field(50 * 10**9, ge=1, description="Bytes uploaded, as archives or as single files.")
    unpacked_bytes: int = Field(100 * 10**9, ge=1, description="Bytes that the archives unpack to.")
    expansion: int = Field(
        200, ge=1, description="Times its own size that an archive unpacks to, once that is over a gigabyte."
    )
    files: int = Field(250_000, ge=1, description="Files. Past 50,000 entries, folders and junk count too.")
    classes: int = Field(5_000, ge=2, description="Classes in a source.")
    nesting: int = Field(32, ge=1, description="Folders above a file.")
    pixels: int = Field(MOST_PIXELS, ge=1, le=MOST_PIXELS, description="Pixels in one image; a larger one is skipped.")

    def enforce(self, limit: str, amount: int) -> None:
        """Refuse an `amount` that is past the field named `limit`."""
        allowed = getattr(self, limit)
        if amount > allowed:
            code, cause = _REFUSALS[limit]
            raise AcclimateError(code, f"{cause.format(allowed)}, or raise ACCLIMATE_LIMITS__{limit.upper()}.")

    def enforce_expansion(self, unpacked: int, archive: Path) -> None:
        if unpacked > 10**9:
            self.enforce("expansion", unpacked // archive.stat().st_size)


DEFAULT_LIMITS = Limits()

_REFUSALS = {
    "upload_bytes": ("upload_too_large", "The upload is over the limit of {:,} bytes. Use fewer or smaller images"),
    "unpacked_bytes": ("unpacked_too_large", "The archive unpacks to over the limit of {:,} bytes. Use fewer images"),
    "expansion": ("unpacked_too_large", "The archive unpacks to over {:,} times its size. Pack only the images"),
    "files": ("too_many_files", "There are more files than the limit of {:,}. Use fewer"),
    "classes": ("too_many_classes", "There are more classes than the limit of {:,}. Check what names the classes"),
    "nesting": ("nested_too_deep", "Folders are nested deeper than the limit of {:,}. Move the images higher up"),
}
