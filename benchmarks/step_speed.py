"""The speed of a training step. As a command, the papers' recipes against a plain loop; it is meant for a GPU.

python -m benchmarks.step_speed OFFICE31
"""

import os
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Annotated

import torch
import typer
from torch.nn import functional
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from acclimate.core.contract.config import RECIPE_DEFAULTS, JobConfig
from acclimate.core.contract.job import Job
from acclimate.core.data.imageset import ImageSet
from acclimate.core.data.layouts.layout import label_source
from acclimate.core.data.scan import scan
from acclimate.core.encoders.devices import device_for, device_name
from acclimate.core.encoders.loading import load_encoder
from acclimate.core.ensemble.candidates import build_method, chosen_candidate
from acclimate.core.features.rows import Rows
from acclimate.core.training.loop import train
from benchmarks.training import views_of

ENDLESS = 10**6
_WARM_UP = 3


def adaptation_steps(source: Path, target: Path, config: JobConfig, work: Path) -> Iterator[object]:
    """The product's loop, on every tenth image and with no stage before adaptation."""
    labelled, unlabelled = label_source(scan([source], work))[0], scan([target], work)
    job = Job(ImageSet(labelled.images[::10]), ImageSet(unlabelled.images[::10]), config)
    views = views_of(job, work)
    method = build_method(chosen_candidate(config), config, Rows.of(job), views)
    last = method.stages()[-1:]
    method.stages = lambda: last  # type: ignore[method-assign]
    return train(config.method, method, views)


def plain_steps(source: Path, config: JobConfig, images: int) -> Iterator[object]:
    """Supervised float32 training of the same encoder, on `images` a step from a DataLoader."""
    device = device_for(config)
    transform = v2.Compose([v2.RandomResizedCrop(config.image_size), v2.RandomHorizontalFlip(), v2.PILToTensor()])
    folder, encoder = ImageFolder(source, transform), load_encoder(config.encoders[0], config.image_size)
    model = torch.nn.Sequential(encoder, torch.nn.Linear(encoder.width, len(folder.classes))).to(device).train()
    optimiser = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9)
    sampler = torch.utils.data.RandomSampler(folder, num_samples=10**7)
    for pixels, labels in torch.utils.data.DataLoader(folder, images, sampler=sampler, num_workers=os.cpu_count() or 1):
        functional.cross_entropy(model(pixels.to(device)), labels.to(device)).backward()
        optimiser.step()
        optimiser.zero_grad()
        yield None


def step_seconds(loops: list[Iterator[object]], steps: int) -> list[float]:
    """Each loop's median step. They take turns, so that a change in the machine's load meets all alike."""
    times: list[list[float]] = [[] for _ in loops]
    for _ in range(_WARM_UP + steps):
        for loop, seconds in zip(loops, times, strict=True):
            start = time.perf_counter()
            next(loop)
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            seconds.append(time.perf_counter() - start)
    return [median(islice(seconds, _WARM_UP, None)) for seconds in times]


def utep_against_dann(source: Path, target: Path, work: Path, base: JobConfig) -> tuple[float, float]:
    configs = (base.model_copy(update={"method": name, "depth": "full"}) for name in ("utep", "dann"))
    utep, dann = step_seconds([adaptation_steps(source, target, config, work) for config in configs], steps=12)
    return utep, dann


def recipe_against_plain(source: Path, target: Path, config: JobConfig, steps: int) -> str:
    assert config.batch_size
    images = 2 * config.batch_size
    with tempfile.TemporaryDirectory() as work:
        [step] = step_seconds([adaptation_steps(source, target, config, Path(work))], steps)
    [plain] = step_seconds([plain_steps(source, config, images)], steps)
    return f"{images / step:.1f} images/s; plain {images / plain:.1f}; ratio {plain / step:.2f}"


def main(
    data: Annotated[Path, typer.Argument(help="Holds amazon and webcam.")],
    batch_size: Annotated[int, typer.Option(help="From each domain.")] = 64,
    steps: int = 30,
    compile: Annotated[bool, typer.Option(help="With torch.compile.")] = False,
) -> None:
    for recipe in RECIPE_DEFAULTS:
        config = JobConfig(recipe=recipe, batch_size=batch_size, compile=compile, steps=ENDLESS)
        speeds = recipe_against_plain(data / "amazon", data / "webcam", config, steps)
        print(f"{recipe} on {device_name(device_for(config))}: {speeds}", flush=True)


if __name__ == "__main__":
    typer.run(main)
