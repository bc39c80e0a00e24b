"""A small shift that needs no download: a catalogue's drawings of machine parts, then the same parts on a belt."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

_SIDE = 256
_PER_CLASS = 25
_HIDDEN_EVERY = 12
"""So many target images have one with dirt over much of its part, which makes it worth a look."""

Outline = list[tuple[float, float]]
"""Corners between −1 and 1."""
Part = tuple[list[Outline], list[Outline]]
"""Its metal, and its holes."""


def _round(radii: list[float], x: float = 0, y: float = 0) -> Outline:
    angles = np.linspace(0, 2 * math.pi, len(radii), endpoint=False)
    return [(x + radius * math.cos(at), y + radius * math.sin(at)) for at, radius in zip(angles, radii, strict=True)]


def _disc(radius: float, x: float = 0, y: float = 0) -> Outline:
    return _round([radius] * 40, x, y)


def _box(left: float, top: float, right: float, bottom: float) -> Outline:
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def _bolt(size: float) -> Part:
    thread = [(x, 0.16 + 0.08 * size + 0.07 * (at % 2)) for at, x in enumerate(np.linspace(-0.2, 1, 19))]
    shank = [(-0.7, thread[0][1]), *thread]
    return [shank + [(x, -y) for x, y in reversed(shank)], _box(-1, -0.42, -0.65, 0.42)], []


def _bracket(size: float) -> Part:
    edge = -0.3 + 0.15 * size
    holes = [_disc(0.11, x, y) for x, y in ((-0.47, 0.5), (0.5, -0.47), (-0.47, -0.47))]
    return [_box(-0.75, -0.75, edge, 0.75), _box(-0.75, -0.75, 0.75, edge)], holes


def _spanner(size: float) -> Part:
    handle, jaw = 0.11 + 0.05 * size, _box(0.62, -0.16, 1.2, 0.16)
    return [_box(-0.7, -handle, 0.6, handle), _disc(0.36, 0.7), _disc(0.28, -0.78)], [jaw, _disc(0.14, -0.78)]


_PARTS: dict[str, Callable[[float], Part]] = {
    "bolt": _bolt,
    "bracket": _bracket,
    "gear": lambda size: ([_round([0.74, 0.74, 0.95, 0.95] * round(9 + 4 * size))], [_disc(0.2 + 0.15 * size)]),
    "nut": lambda size: ([_round([0.9] * 6)], [_disc(0.35 + 0.15 * size)]),
    "spanner": _spanner,
    "washer": lambda size: ([_disc(0.85)], [_disc(0.35 + 0.15 * size)]),
}
"""Each takes a number from 0 to 1, which varies its proportions."""


def write_example(folder: Path) -> tuple[Path, Path]:
    """Draw the source and the target under `folder`. The target's file names end in their true class."""
    random = np.random.default_rng(0)
    source, target = folder / "catalogue", folder / "belt"
    target.mkdir(parents=True)
    for name, part in _PARTS.items():
        (source / name).mkdir(parents=True)
        for number in range(_PER_CLASS):
            drawn, seen = (_placed(part(random.random()), random) for _ in range(2))
            _in_catalogue(drawn, random).save(source / name / f"{number:02}.jpg", quality=90)
            is_hidden = random.integers(_HIDDEN_EVERY) == 0
            _on_belt(seen, random, is_hidden).save(target / f"{number:02}-{name}.jpg", quality=90)
    return source, target


def _placed(part: Part, random: np.random.Generator) -> Image.Image:
    """Draw a part as a mask that is white where the metal is, turned and moved at random."""
    mask, scale = Image.new("L", (2 * _SIDE, 2 * _SIDE)), 2 * _SIDE * random.uniform(0.3, 0.4)
    for outlines, level in zip(part, (255, 0), strict=True):
        for outline in outlines:
            ImageDraw.Draw(mask).polygon([(_SIDE + scale * x, _SIDE + scale * y) for x, y in outline], fill=level)
    x, y = random.integers(-30, 30, size=2).tolist()
    return mask.rotate(random.uniform(0, 360), Image.Resampling.BILINEAR, translate=(x, y)).reduce(2)


def _in_catalogue(mask: Image.Image, random: np.random.Generator) -> Image.Image:
    image = Image.new("RGB", mask.size, "white")
    image.paste("#223", mask=mask.filter(ImageFilter.MaxFilter(5)))
    image.paste(f"hsl({random.integers(360)}, 45%, 70%)", mask=mask)
    return image


def _on_belt(mask: Image.Image, random: np.random.Generator, is_hidden: bool) -> Image.Image:
    """Draw a part as worn metal on a ribbed belt, seen by a grainy camera that is out of focus."""
    ribs = 20 * np.sin(np.arange(_SIDE) / 3.5 + random.uniform(0, 7))[:, None, None]
    belt = (ribs + _blotches(50, 90, random)) * (0.55, 1, 0.85)
    metal = _blotches(110, 200, random) * (1, random.uniform(0.85, 1), random.uniform(0.6, 0.95))
    image = Image.composite(_picture(metal), _picture(belt), mask)
    if is_hidden:
        x, y = random.uniform(0.35, 0.65, size=2) * _SIDE
        ImageDraw.Draw(image).polygon(_round((_SIDE * random.uniform(0.2, 0.3, 16)).tolist(), x, y), fill="#3a2f22")
    return _picture(np.asarray(image.filter(ImageFilter.GaussianBlur(6))) + random.normal(0, 22, (_SIDE, _SIDE, 1)))


def _blotches(darkest: int, lightest: int, random: np.random.Generator) -> np.ndarray:
    coarse = Image.fromarray(random.integers(darkest, lightest, (20, 20), dtype=np.uint8))
    return np.asarray(coarse.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC), float)[..., None]


def _picture(levels: np.ndarray) -> Image.Image:
    return Image.fromarray(levels.clip(0, 255).astype(np.uint8))
