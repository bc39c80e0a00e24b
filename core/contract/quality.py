"""The encoders behind each quality, and what they cost."""

from typing import Literal, NamedTuple

Quality = Literal["quick", "standard", "thorough"]


class DefaultEncoder(NamedTuple):
    """Describe an encoder that a job uses by default."""

    name: str
    download: int
    """In MB."""
    work: float
    """Billions of multiplications and additions for an image of 224 px."""


SMALL = DefaultEncoder("facebook/dinov2-small", 88, 12)
_SIGLIP = DefaultEncoder("google/siglip2-base-patch16-224", 1535, 35)
_LARGE = (
    DefaultEncoder("facebook/dinov2-large", 1218, 162),
    DefaultEncoder("google/siglip2-large-patch16-256", 3560, 123),
)
DEFAULT_ENCODERS: dict[Quality, tuple[DefaultEncoder, ...]] = {
    "quick": (SMALL,),
    "standard": (SMALL, _SIGLIP),
    "thorough": (SMALL, _SIGLIP, *_LARGE),
}

SAMPLE = 30_000  # a frozen candidate draws only 45,000 in all its steps
"""The target images that a job learns from. Only the first encoder and the student's see any others."""


def first_source_sample(classes: int) -> int:
    """Return how many source images a default job starts with. It takes more while they still help."""
    return max(400, 16 * classes)


_FIXED_SECONDS, _SECONDS_TO_READ = 60, 0.005  # for the heads, the export and the report; for each image
_TRAINING_PASSES = 500 * 64 * 3  # steps, images in each, and a backward pass that costs two forward ones


def download_size(quality: Quality) -> int:
    """Return the MB that a quality downloads on a machine that has none of its weights."""
    return sum(each.download for each in DEFAULT_ENCODERS[quality])


def seconds_for(quality: Quality, source: int, target: int, speed: float) -> float:
    """Return about how long a job takes if it reads so many new images, at `speed` billion operations a second."""
    works = [each.work for each in DEFAULT_ENCODERS[quality]]
    sample = min(target, SAMPLE)
    work = (source + sample) * sum(works) + target * SMALL.work  # for the sample's masked views, and the rest's votes
    if quality == "standard":
        work += (target - sample) * works[-1]
    elif quality == "thorough":
        work += _TRAINING_PASSES * (2 * SMALL.work + works[-1]) + (target - sample) * works[-1]
    return _FIXED_SECONDS + (source + target) * len(works) * _SECONDS_TO_READ + work / speed
