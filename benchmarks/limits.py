"""How soon `acclimate adapt` refuses a source that is past each default limit, with 2 GB of memory.

python -m benchmarks.limits
"""

import io
import os
import resource
import subprocess
import tarfile
import tempfile
import time
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import openpyxl
import tifffile
from PIL import Image

from acclimate.core.data.limits import DEFAULT_LIMITS as LIMITS
from acclimate.core.data.limits import MOST_ROWS
from benchmarks.running import ACCLIMATE

MEMORY = 2 * 10**9


def png(side: int) -> bytes:
    Image.new("1", (side, side)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def zipped(file: Path, names: Iterable[str], content: bytes) -> Path:
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, content)
    return file


def tarred(file: Path, names: Iterable[str], content: bytes) -> Path:
    with tarfile.open(file, "w:gz") as archive:
        for entry in map(tarfile.TarInfo, names):
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return file


def sources(folder: Path) -> Iterator[Path]:
    """The two that are too large to make are a sparse file, and a tar that only announces its size."""
    os.truncate(upload := zipped(folder / "upload.zip", ["a/1.png"], png(8)), LIMITS.upload_bytes + 1)
    yield upload
    entry = tarfile.TarInfo("a/1.png")
    entry.size = LIMITS.unpacked_bytes + 1
    (folder / "unpacked.tar").write_bytes(entry.tobuf() + bytes(tarfile.RECORDSIZE))
    yield folder / "unpacked.tar"
    for pack, suffix in ((zipped, "zip"), (tarred, "tar.gz")):
        yield pack(folder / f"expansion.{suffix}", (f"{n % 2}/{n}.png" for n in range(12)), bytes(10**8))
        yield pack(folder / f"files.{suffix}", (f"{n % 2}/{n}.png" for n in range(LIMITS.files + 1)), png(8))
    yield zipped(folder / "classes.zip", (f"{n}/1.png" for n in range(LIMITS.classes + 1)), png(8))
    yield zipped(folder / "nesting.zip", ["a/" * (LIMITS.nesting + 1) + "1.png"], png(8))
    yield zipped(folder / "pixels.zip", (f"{n % 2}/{n}.png" for n in range(10)), png(int(LIMITS.pixels**0.5) + 1))
    yield from _tables(folder)


def _tables(folder: Path) -> Iterator[Path]:
    """Images in no folders, so that the source is refused with its table. The long TIFF is read, as a source of one."""
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    openpyxl.Workbook().save(empty := io.BytesIO())
    with zipfile.ZipFile(empty) as parts, zipfile.ZipFile(book := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as huge:
        for name in parts.namelist():
            huge.writestr(name, parts.read(name).replace(b"<sheetData>", b"<sheetData>" + b"<row><c/></row>" * 10**7))
    tifffile.imwrite(pages := io.BytesIO(), np.zeros((10_000, 64, 64), np.uint8), metadata=None)
    for name, content in {
        "sheet.xlsx": book.getvalue(),
        "rows.csv": b"1.png,a\n" * (MOST_ROWS + 1),
        "entities.xml": f'<!DOCTYPE a [<!ENTITY e0 "a">{entities}]><a>&e9;</a>'.encode(),
        "pages.tif": pages.getvalue(),
    }.items():
        (source := folder / name).mkdir()
        (source / "1.png").write_bytes(png(8))
        (source / name).write_bytes(content)
        yield source


def refusal(source: Path) -> str:
    with tempfile.TemporaryDirectory() as home:
        start = time.perf_counter()
        ended = subprocess.run(
            [ACCLIMATE, "adapt", source, source, "--out", Path(home, "out")],
            env=os.environ | {"ACCLIMATE_HOME": home},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY)),
            capture_output=True,
            text=True,
        )
        seconds = time.perf_counter() - start
        left = sum(path.is_file() and path.name != "lock" for path in Path(home).rglob("*"))  # Each home has a lock.
    return f"| {source.name} | {seconds:.1f} s | {left} | {ended.stderr.strip()} |"


def main() -> None:
    print("| Source | Refused in | Files left | Message |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for source in sources(Path(folder)):
            print(refusal(source), flush=True)


if __name__ == "__main__":
    main()
