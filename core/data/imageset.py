"""A validated set of images, as every later step receives it."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class ImageRecord:
    """Describe one image that is known to decode."""

    path: str
    """Relative to the set, with `/`. No result depends on it, unless the user says that folders are sites."""
    sha256: str
    """Of the file's bytes."""
    file: Path
    """Where those bytes are on this machine."""
    label: str | None = None
    """The class, in a source. Always None in a target."""


@dataclass(frozen=True)
class Skipped:
    """This file could not be read, for the given reason."""

    path: str
    reason: str


@dataclass(frozen=True)
class NamedFile:
    """Pair the path by which a user knows a file with the place of its bytes on this machine."""

    path: str
    file: Path


@dataclass(frozen=True)
class Traits:
    """Hold what reading a set showed about its images, for the data check."""

    side: int = 0
    """The median image's longer side."""
    bands: tuple[int, ...] = ()
    """Each number of bands above three that an image has."""
    remarks: dict[str, int] = field(default_factory=dict)
    """The number of images with each `Remark`."""
    notes: tuple[str, ...] = ()
    """About files that are not in the set."""
    spans: tuple[tuple[float, float], ...] | None = None
    """None if all images have 8 bits. Otherwise it has the span of the values in those that declare no scale."""


@dataclass(frozen=True)
class ImageSet:
    images: tuple[ImageRecord, ...]
    skipped: tuple[Skipped, ...] = ()
    tables: tuple[NamedFile, ...] = ()
    """Files among the images that may hold a source's labels."""
    traits: Traits = field(default_factory=Traits)
    named: tuple[str, ...] = ()
    """A model with no source has a set with no images, and with only these names of classes."""

    @property
    def classes(self) -> list[str]:
        """Return the class names, in the order of the model's outputs."""
        return list(self.named) or sorted({image.label for image in self.images if image.label is not None})
