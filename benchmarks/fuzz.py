"""Damages tables, archives and images at random, and looks for a traceback, a crash or a hang in their readers.

python -m benchmarks.fuzz --seconds 120

Each input has a cap on its time, and the process one on its memory. An input that fails is kept in `--out`.
"""

import argparse
import faulthandler
import io
import random
import resource
import shutil
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from acclimate.core.data.images.decode import decode
from acclimate.core.data.imageset import ImageRecord, ImageSet
from acclimate.core.data.layouts.layout import label_source
from acclimate.core.data.limits import Limits
from acclimate.core.data.scan import scan
from acclimate.core.data.tables.labels import read_table
from acclimate.core.errors import AcclimateError
from tests.core.data import storing

_ROWS = [(f"{number}.png", ("ash", "elm", "oak")[number % 3]) for number in range(12)]
_IMAGES = ImageSet(tuple(ImageRecord(path, path, Path(path)) for path, _ in _ROWS))
_LIMITS = Limits(pixels=10**7, unpacked_bytes=10**8)
_TOKENS = [*(bytes([sign]) for sign in b'",;\n[]{}<|\0'), b"null", b"NA", b"-1", b"1e999", b"9" * 5000, b"\xff" * 4]


def _read_table(file: Path) -> None:
    label_source(_IMAGES, table=file)
    read_table(file, _IMAGES, ["ash", "elm", "oak"], purpose="predictions")


def _read_archive(file: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        label_source(scan([file], Path(scratch), limits=_LIMITS))


def _read_image(file: Path) -> None:
    decode(file, max_pixels=_LIMITS.pixels)


def _samples(folder: Path) -> dict[str, tuple[Callable[[Path], None], list[bytes]]]:
    pixels = np.random.default_rng(0).integers(0, 256, (16, 16, 3), dtype=np.uint8)
    deep = pixels.astype(np.uint16) * 16
    streams = [
        storing.tiff(deep, photometric="rgb", compression="lzw", extratags=[(42113, "s", 0, "0")]),
        storing.tiff(deep.transpose(2, 0, 1), imagej=True, metadata={"axes": "CYX"}),
        storing.dicom(deep[..., 0], RescaleSlope=2, RescaleIntercept=-9, WindowCenter=40, WindowWidth=400),
        storing.dicom(pixels, "RGB"),
    ]
    for kind in ("PNG", "JPEG", "WEBP", "GIF", "BMP", "AVIF", "PPM"):
        streams.append(io.BytesIO())
        Image.fromarray(pixels).save(streams[-1], kind)
    for path, label in _ROWS[:4]:
        (folder / "set" / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / "set" / label / path)
    kinds = ("zip", "tar", "gztar", "bztar", "xztar")
    archives = [Path(shutil.make_archive(str(folder / "packed"), kind, folder / "set")) for kind in kinds]
    paths, labels = zip(*_ROWS, strict=True)
    columns = {"id": range(len(paths)), "photo": paths, "tree": labels, "rejected": [False] * 11 + [True]}
    tables = [write(_ROWS) for write in storing.TABLES.values()]
    tables += [write({name: list(cells) for name, cells in columns.items()}) for write in storing.FORMS.values()]
    return {
        "table": (_read_table, tables),
        "archive": (_read_archive, [file.read_bytes() for file in archives]),
        "image": (_read_image, [stream.getvalue() for stream in streams]),
    }


def _damaged(content: bytes, chance: random.Random) -> bytes:
    for _ in range(chance.randint(1, 4)):
        at, other = (chance.randrange(len(content) + 1) for _ in range(2))
        noise = chance.choice([chance.randbytes(chance.randint(1, 4)), chance.choice(_TOKENS), content[other:][:40]])
        content = content[:at] + noise + content[at + chance.choice([len(noise), len(noise), 0, 30]) :]
    return content


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds-each", type=float, default=20)
    parser.add_argument("--gigabytes", type=float, default=4)
    parser.add_argument("--out", type=Path, default=Path(tempfile.gettempdir(), "acclimate-fuzz"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    resource.setrlimit(resource.RLIMIT_DATA, (int(options.gigabytes * 2**30),) * 2)
    faulthandler.enable()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        samples = _samples(Path(folder))
    chance, counts, file = random.Random(options.seed), Counter[str](), options.out / "latest"
    print(f"After a crash or a hang, its input is {file}.", flush=True)
    end = time.monotonic() + options.seconds
    while time.monotonic() < end:
        read, contents = samples[kind := chance.choice(list(samples))]
        file.write_bytes(_damaged(chance.choice(contents), chance))
        faulthandler.dump_traceback_later(options.seconds_each, exit=True)
        try:
            read(file)
            counts[f"{kind}s read"] += 1
        except AcclimateError:
            counts[f"{kind}s refused"] += 1
        except Exception:
            counts["tracebacks"] += 1
            print(file.rename(options.out / f"{kind}-{counts.total()}"), traceback.format_exc(-3))
    faulthandler.cancel_dump_traceback_later()
    print(", ".join(f"{count:,} {name}" for name, count in sorted({"tracebacks": 0, **counts}.items())))
    sys.exit(bool(counts["tracebacks"]))


if __name__ == "__main__":
    main()
