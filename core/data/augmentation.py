"""Random changes to uint8 images `[3, size, size]`. The one module here that needs torch."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional

Transform = Callable[[Tensor], Tensor]
Augmentation = Literal["mild", "crop", "pacmac", "pacmac-mae"]

GREY = [125, 123, 114]


def training_augmentation(name: Augmentation, size: int) -> Transform:
    """`mild` has no flip, which would change the class of a digit or an arrow. The others are the papers'."""
    shift = [v2.Resize(round(size * 256 / 224)), v2.RandomCrop(size), v2.RandomHorizontalFlip()]
    steps = {
        "mild": [v2.RandomResizedCrop(size, scale=(0.7, 1.0)), v2.ColorJitter(brightness=0.2, contrast=0.2)],
        "crop": [v2.RandomResizedCrop(size), v2.RandomHorizontalFlip()],
        "pacmac": [*shift, harsh_rand_augment(1, 2)],
        "pacmac-mae": [*shift, harsh_rand_augment(3, 4)],
    }
    transform: Transform = v2.Compose(steps[name])
    return transform


def perturbation(name: Augmentation, size: int) -> Transform:
    """A member of SENTRY's committee: the training augmentation, then three RandAugment operations."""
    operations = v2.RandAugment(3, fill=GREY) if name == "mild" else harsh_rand_augment(3, 2)
    transform: Transform = v2.Compose([training_augmentation(name, size), operations])
    return transform


def harsh_rand_augment(operations: int, magnitude: int) -> Transform:
    """RandAugment as PACMAC and SENTRY run it: each strength lies magnitude/30 of the way up its range.

    The photometric ranges start far from the identity, so a low magnitude is harsh, unlike torchvision's.
    """
    choices = harsh_operations(magnitude / 30)
    transform: Transform = v2.Compose([v2.RandomChoice(choices)] * operations)
    return transform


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
