"""A result's folder: the files that users take, and the state from which a child job starts."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from pydantic import BaseModel

from acclimate.app.local.terminal import read_images
from acclimate.core.contract.job import Labels, Job
from acclimate.core.contract.result import BASELINE_FILE, FORMAT_VERSION, PORTABLE_FILE, RESULT_FILES, read_report
from acclimate.core.data.imageset import ImageRecord, ImageSet
from acclimate.core.data.limits import Limits
from acclimate.core.data.names import counted, quoted
from acclimate.core.errors import AcclimateError

STATE, RECORD_FILE = "acclimate-state", "job.json"
_DELIVERED = (*RESULT_FILES, PORTABLE_FILE, STATE)

_Image = tuple[str, str, str | None]
"""Its path, its SHA-256 and its label."""


class Record(BaseModel):
    """What a result was made of. The images stay where they were."""

    format_version: int = FORMAT_VERSION
    places: list[Path]
    """The source's, the target's, then any that hold earlier answered images."""
    encoding: str | None
    source: list[_Image]
    target: list[_Image]
    target_labels: Labels
    answers: Labels
    eval_labels: Labels

    @classmethod
    def of(cls, job: Job, places: Sequence[Path], encoding: str | None) -> Self:
        source, target = ([(i.path, i.sha256, i.label) for i in each.images] for each in (job.source, job.target))
        labels = {"target_labels": job.target_labels, "answers": job.answers, "eval_labels": job.eval_labels}
        return cls(places=[p.absolute() for p in places], encoding=encoding, source=source, target=target, **labels)

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (folder / STATE / RECORD_FILE).is_file():
            raise AcclimateError(
                "no_state", f"{folder} has no {STATE}, which release 0.1.0 did not write. Run its job again."
            )
        return cls.model_validate_json((folder / STATE / RECORD_FILE).read_bytes())

    @property
    def unread_target(self) -> ImageSet:
        """For matching a table's paths."""
        return ImageSet(tuple(ImageRecord(path, sha256, Path()) for path, sha256, _ in self.target))

    def job(self, folder: Path, scratch: Path, limits: Limits, moved: Sequence[Path]) -> Job:
        """The one that made `folder`. Its images are found by their hashes, in their old places or in `moved`."""
        places = [*moved, *filter(Path.exists, self.places)]
        sets = (read_images(place, scratch, limits, self.encoding, "images") for place in places)
        files = {image.sha256: image.file for each in sets for image in each.images}
        if lost := [path for path, sha256, _ in self.source + self.target if sha256 not in files]:
            raise AcclimateError(
                "images_moved",
                f"{counted(len(lost), 'image')} of this result, such as {quoted(lost[:3])}, can no longer be found in "
                f"{quoted(list(map(str, self.places)))}. Name their new folders with --images.",
            )
        source, target = (
            ImageSet(tuple(ImageRecord(path, sha256, files[sha256], label) for path, sha256, label in images))
            for images in (self.source, self.target)
        )
        baseline = folder / STATE / BASELINE_FILE
        labels = self.target_labels, self.eval_labels
        more = {"answers": self.answers, "baseline": baseline if baseline.exists() else None}
        return Job(source, target, read_report(folder).config, *labels, **more)  # type: ignore[arg-type]


def copy_flat(folder: Path, to: Path) -> Path:
    """The result as its job left it, with all files side by side."""
    shutil.copytree(folder / STATE, to, ignore=shutil.ignore_patterns(RECORD_FILE))
    for name in RESULT_FILES:
        shutil.copyfile(folder / name, to / name)
    return to


def arrange(staging: Path, record: Record) -> None:
    """Turn what a job left into a result's folder."""
    from acclimate.core.export.portable import write_portable

    others = [file for file in staging.iterdir() if file.name not in RESULT_FILES]
    (staging / STATE).mkdir()
    for file in others:
        file.rename(staging / STATE / file.name)
    (staging / STATE / RECORD_FILE).write_text(record.model_dump_json(), encoding="utf-8")
    write_portable(staging / "model.onnx", staging / PORTABLE_FILE)


@contextmanager
def delivered(out: Path) -> Iterator[Path]:
    """Yield an empty folder. If the block succeeds, the result in it moves to `out`, all of it or none."""
    _refuse_result(out)
    with ExitStack() as undo:
        for folder in reversed([out, *out.parents]):
            if not folder.exists():
                folder.mkdir()
                undo.callback(_remove_if_empty, folder)
        # Inside `out`, so a folder that cannot be written to fails before the training, and a move is a rename.
        with TemporaryDirectory(prefix=".acclimate-", dir=out) as staging:
            yield Path(staging)
            _refuse_result(out)
            for name in _DELIVERED:
                moved = Path(staging, name).rename(out / name)
                undo.callback(shutil.rmtree if name == STATE else Path.unlink, moved)
        undo.pop_all()


def _remove_if_empty(folder: Path) -> None:
    if not any(folder.iterdir()):
        folder.rmdir()


def _refuse_result(out: Path) -> None:
    if out.is_file():
        raise AcclimateError("out_taken", f"{out} is a file. Give --out a folder.")
    if found := [name for name in _DELIVERED if (out / name).exists()]:
        raise AcclimateError("out_taken", f"{out} already holds a result ({found[0]}). Choose another --out.")
