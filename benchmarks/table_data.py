"""The published benchmarks' tasks and layouts, and the settings in which a task can be posed."""

import hashlib
import random
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby, permutations
from pathlib import Path
from typing import Literal

from acclimate.core.contract.job import Job
from acclimate.core.data.imageset import ImageRecord, ImageSet
from acclimate.core.errors import AcclimateError

Setting = Literal["unsupervised", "1%", "3-shot"]

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png")
SHOTS = 3


@dataclass(frozen=True)
class Benchmark:
    domains: tuple[str, ...]
    one_way: bool = False
    """Whether the only task is from the first domain to the second."""
    by_class: bool = False
    """Whether it is scored by the mean of the classes' accuracies."""
    lists: bool = False
    """Whether `<domain>_train_mini.txt` lists the images that train, and `<domain>_test_mini.txt` those that score."""

    def tasks(self, setting: Setting) -> list[str]:
        """Each as `source:target`. In the 3-shot setting both are one domain."""
        if setting == "3-shot":
            return [f"{domain}:{domain}" for domain in self.domains]
        tasks = [f"{source}:{target}" for source, target in permutations(self.domains, 2)]
        return tasks[:1] if self.one_way else tasks


BENCHMARKS = {
    "office31": Benchmark(("amazon", "dslr", "webcam")),
    "office-home": Benchmark(("Art", "Clipart", "Product", "Real_World")),
    "visda": Benchmark(("train", "validation"), one_way=True, by_class=True),
    "domainnet": Benchmark(("real", "clipart", "painting", "sketch"), by_class=True, lists=True),
}


def benchmark_for(name: str, data: Path) -> Benchmark:
    """`folders` takes each folder in `data` for a domain."""
    if name == "folders":
        return Benchmark(tuple(sorted(folder.name for folder in data.glob("[!.]*/"))))
    return BENCHMARKS[name]


def read_domain(benchmark: Benchmark, data: Path, domain: str, split: str = "train") -> list[ImageRecord]:
    """An image's class is the name of its folder."""
    files: Iterable[Path]
    if benchmark.lists:
        where = data / f"{domain}_{split}_mini.txt"
        lines = where.read_text(encoding="utf-8").splitlines() if where.is_file() else []
        files = (data / line.rsplit(maxsplit=1)[0] for line in lines if line.strip())
    else:
        # Office-Home's archive spells one domain with a space, and Office-31's has a level named images.
        where = data / domain if (data / domain).is_dir() else data / domain.replace("_", " ")
        files = (file for file in where.rglob("[!.]*") if file.suffix.lower() in IMAGE_SUFFIXES)
    images = [_record(file, data) for file in sorted(files)]
    if not images:
        raise AcclimateError("not_found", f"The domain '{domain}' has no images: looked for {where}.")
    return images


def pose(setting: Setting, source: list[ImageRecord], target: list[ImageRecord], seed: int) -> Job:
    """The job, with the target's classes stripped. Its `eval_labels` hold those that did not go to training."""
    draw = random.Random(seed)
    if setting == "3-shot":
        classes = [list(images) for _, images in groupby(target, lambda image: image.label)]
        source = [image for images in classes for image in draw.sample(images, min(SHOTS, len(images)))]
        target = [image for image in target if image not in source]
    given = draw.sample(target, max(1, round(len(target) / 100))) if setting == "1%" else []
    return Job(
        ImageSet(tuple(source)),
        ImageSet(tuple(replace(image, label=None) for image in target)),
        target_labels={image.path: image.label for image in given},
        eval_labels={image.path: image.label for image in target if image not in given},
    )


def _record(file: Path, data: Path) -> ImageRecord:
    if not file.is_file():
        raise AcclimateError("not_found", f"The list names {file}, which is not there.")
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    return ImageRecord(file.relative_to(data).as_posix(), digest, file, file.parent.name)
