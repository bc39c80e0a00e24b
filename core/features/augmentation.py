"""Random changes to batches of uint8 images `[B, 3, size, size]`, on their device."""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional

Transform = Callable[[Tensor], Tensor]
Augmentation = Literal["mild", "crop", "pacmac", "pacmac-mae"]

GREY = [125, 123, 114]


def training_augmentation(name: Augmentation) -> Transform:
    """Return the augmentation of that name.

    `mild` has no flip, which would change the class of a digit or an arrow. The others are the papers'.
    """
    shift = partial(random_crop, areas=((224 / 256) ** 2,) * 2, ratio=1, flip=True)
    steps: dict[Augmentation, list[Transform]] = {
        "mild": [partial(random_crop, areas=(0.7, 1), ratio=4 / 3, flip=False), _jitter],
        "crop": [_resized_crop],
        "pacmac": [shift, harsh_rand_augment(1, 2)],
        "pacmac-mae": [shift, harsh_rand_augment(3, 4)],
    }
    transform: Transform = v2.Compose(steps[name])
    return transform


def perturbation(name: Augmentation) -> Transform:
    """Return the transform for SENTRY's committee: the training augmentation, then three RandAugment operations."""
    operations = _rand_augment if name == "mild" else harsh_rand_augment(3, 2)
    transform: Transform = v2.Compose([training_augmentation(name), operations])
    return transform


def random_crop(images: Tensor, areas: tuple[float, float], ratio: float, flip: bool) -> Tensor:
    """Stretch a random box of each image to the whole. torchvision would cut one box from all of the batch."""
    count = len(images)
    area, log_ratio = torch.empty(count).uniform_(*areas), math.log(ratio) * (2 * torch.rand(count) - 1)
    sides = (area[:, None] * torch.stack([log_ratio, -log_ratio], dim=1).exp()).sqrt().clamp(max=1)
    centres = (1 - sides) * (2 * torch.rand(count, 2) - 1)
    if flip:
        sides[:, 0] *= 2 * torch.randint(2, (count,)) - 1
    boxes = torch.cat([sides.diag_embed(), centres[..., None]], dim=2).to(images.device)
    grid = affine_grid(boxes, list(images.shape), align_corners=False)
    return grid_sample(images.float(), grid, padding_mode="border", align_corners=False).round().byte()


def _resized_crop(images: Tensor) -> Tensor:
    """Crop as the UTEP paper does, down to 8% of an image of 224 pixels, and flip.

    A smaller image keeps as many pixels. Otherwise it would train on blurred crops, and then be tested on sharp images.
    """
    least = 0.08 * max(1, 224 / images.shape[-1]) ** 2
    return random_crop(images, areas=(min(1, least), 1), ratio=4 / 3, flip=True)


def _jitter(images: Tensor) -> Tensor:
    """Change each image's brightness and contrast at random, by up to 20%."""
    brightness, contrast = torch.empty(2, len(images), 1, 1, 1).uniform_(0.8, 1.2).to(images.device)
    lit = (images * brightness).clamp(max=255)
    return torch.lerp(lit.mean((1, 2, 3), keepdim=True), lit, contrast).clamp(0, 255).round().byte()


def _rand_augment(images: Tensor) -> Tensor:
    transform = v2.RandAugment(3, fill=GREY)
    return torch.stack([transform(image) for image in images])


def harsh_rand_augment(operations: int, magnitude: int) -> Transform:
    """Return RandAugment as PACMAC and SENTRY run it: each strength lies magnitude/30 of the way up its range.

    The photometric ranges start far from the identity, so a low magnitude is harsh, unlike torchvision's.
    """
    transform: Transform = v2.Compose([partial(_one_of, harsh_operations(magnitude / 30))] * operations)
    return transform


def _one_of(operations: list[Transform], images: Tensor) -> Tensor:
    """Apply a random operation to each image. Images that draw the same one share its angle or offset."""
    drawn = torch.randint(len(operations), (len(images),))
    order = drawn.argsort(stable=True).to(images.device)  # one copy, since each makes the CPU wait for a GPU
    groups = zip(operations, images[order].split(drawn.bincount(minlength=len(operations)).tolist()), strict=True)
    return torch.cat([operation(group) for operation, group in groups if len(group)])[order.argsort()]


def harsh_operations(level: float) -> list[Transform]:
    factor, shear, shift = 0.1 + 1.8 * level, 17 * level, 0.45 * level
    return [
        functional.autocontrast,
        functional.equalize,
        functional.invert,
        lambda image: functional.posterize(image, max(1, int(4 * level))),
        lambda image: functional.solarize(image, 255 * level),
        lambda image: torch.where(image < 128, image + int(110 * level), image),
        lambda image: functional.adjust_saturation(image, factor),
        lambda image: functional.adjust_contrast(image, factor),
        lambda image: functional.adjust_brightness(image, factor),
        lambda image: functional.adjust_sharpness(image, factor),
        v2.RandomRotation(30 * level),
        v2.RandomAffine(0, shear=(-shear, shear)),
        v2.RandomAffine(0, shear=(0, 0, -shear, shear)),
        v2.RandomAffine(0, translate=(shift, 0)),
        v2.RandomAffine(0, translate=(0, shift)),
        v2.RandomErasing(1, scale=((0.18 * level) ** 2,) * 2, ratio=(1, 1), value=GREY),
    ]
