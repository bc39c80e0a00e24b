"""A result's folder is one version: the files that users take, and all that it needs to go on."""

import os
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from acclimate.app.local.scratch import scratch_folder
from acclimate.app.local.terminal import read_images
from acclimate.app.settings import load_settings
from acclimate.core.contract.answers import Answer
from acclimate.core.contract.classes import named_source
from acclimate.core.contract.result import PORTABLE_FILE, RESULT_FILES, Report
from acclimate.core.data.imageset import ImageRecord, ImageSet
from acclimate.core.data.names import counted, quoted
from acclimate.core.errors import AcclimateError
from acclimate.core.files import file_sha256
from acclimate.core.learning.draft import Draft
from acclimate.core.learning.evidence import Evidence
from acclimate.core.learning.versions import VERSION_FILE, load_version, save_version

STATE, RECORD_FILE, HASHES_FILE = "acclimate-state", "record.json", "hashes.json"
_TAKEN = (*RESULT_FILES, PORTABLE_FILE)
_HASHES = TypeAdapter(dict[str, str])

Image = tuple[str, str, str | None]
"""Its path, its SHA-256 and its label."""


class Record(BaseModel):
    """What a result keeps beside its evidence and its version. The images are not copied, but stay where they were."""

    format_version: int = 1
    places: list[Path]
    """The source's or, with no source, the target's; the target's; and then any others that have held its images."""
    encoding: str | None
    source: list[Image]
    answers: list[Answer]
    """In the order in which they were given."""


class Folder:
    def __init__(self, path: Path, moved: Sequence[Path] = ()) -> None:
        """Open the result at `path`. `moved` are folders or archives that its images have moved to."""
        self.path, self._moved, self._checked = path, moved, set[str]()

    def file(self, name: str) -> Path:
        """Return one of the result's files, after checking that it is not damaged."""
        file = self._place(name)
        if name not in self._checked:
            with self.reading(name):
                if not self._is_whole(file):
                    raise ValueError(name)
            self._checked.add(name)
        return file

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, FileNotFoundError):
            raise AcclimateError(
                "damaged_file",
                f"{self._place(name)} is damaged, changed or missing. Restore it from a copy, or go on from another "
                "result.",
            ) from None

    @cached_property
    def report(self) -> Report:
        with self.reading("report.json"):
            return Report.model_validate_json(self.file("report.json").read_bytes())

    @cached_property
    def record(self) -> Record:
        return Record.model_validate_json(self.file(RECORD_FILE).read_bytes())

    @cached_property
    def version(self) -> Draft:
        return load_version(self.file(VERSION_FILE), Evidence(self.file))

    @property
    def teachable(self) -> Draft:
        """Return the version with its full evidence, from which new versions can be made."""
        return self.version

    @property
    def evidence_names(self) -> list[str]:
        return [name for name in self._hashes if name not in (*_TAKEN, RECORD_FILE, VERSION_FILE)]

    @property
    def places(self) -> list[Path]:
        return [*self.record.places, *(at for each in self._moved if (at := each.absolute()) not in self.record.places)]

    @property
    def target(self) -> list[Image]:
        evidence = self.version.evidence
        return [(path, evidence.sha256(row), None) for row, path in enumerate(evidence.paths.to_pylist())]

    def share_evidence(self, state: Path) -> dict[str, str]:
        """Link the evidence into a new result. Return its recorded hashes, so that any damage still shows there."""
        for name in self.evidence_names:
            with self.reading(name):
                link(self._place(name), state / name)
        return {name: self._hashes[name] for name in self.evidence_names}

    def find(self, scratch: Path, *wanted: Sequence[Image]) -> list[ImageSet]:
        files = self.located(scratch, [image for images in wanted for image in images])
        return [image_set(images, files) for images in wanted]

    def located(
        self,
        scratch: Path,
        needed: Sequence[Image],
        others: Sequence[Image] = (),
        at_hand: Collection[ImageRecord] = (),
    ) -> dict[str, Path]:
        """Find files by their hashes, where they have moved to or where they were. The `others` may be missing."""
        files, hashes = {i.sha256: i.file for i in at_hand}, {image[1] for image in (*needed, *others)}
        limits = load_settings().limits
        for place in dict.fromkeys([*self._moved, *self.record.places]):
            if hashes <= files.keys():
                break
            try:
                found = read_images(place, scratch, limits, self.record.encoding, "images")
            except AcclimateError as error:
                if place in self._moved or error.code not in ("not_found", "no_images", "too_many_unreadable"):
                    raise
            else:
                files |= {image.sha256: image.file for image in found.images}
        if lost := [path for path, sha256, _ in needed if sha256 not in files]:
            raise AcclimateError(
                "images_moved",
                f"{counted(len(lost), 'image')} of this result, such as {quoted(lost[:3])}, can no longer be found in "
                f"{quoted(list(map(str, self.places)))}. Name their new folders with --images.",
            )
        return files

    def named(self, source: ImageSet) -> ImageSet:
        """Return the source or, if it has no images, a stand-in that has the names of the classes."""
        return (
            source if source.images else named_source(each.name for each in self.version.evidence.facts.report.classes)
        )

    @cached_property
    def _hashes(self) -> dict[str, str]:
        with self.reading(HASHES_FILE):
            hashes = _HASHES.validate_json(self._place(HASHES_FILE).read_bytes())
            if any(Path(name).name != name for name in hashes):
                raise ValueError(HASHES_FILE)
            return hashes

    def _place(self, name: str) -> Path:
        return self.path / name if name in _TAKEN else self.path / STATE / name

    def _is_whole(self, file: Path) -> bool:
        return self._hashes.get(file.name) == file_sha256(file)


def image_set(images: Sequence[Image], files: Mapping[str, Path] | None = None) -> ImageSet:
    """Build an image set. Without `files`, it is only good for matching a table's paths."""
    return ImageSet(tuple(ImageRecord(p, key, files[key] if files else Path(), label) for p, key, label in images))


def link(file: Path, to: Path) -> None:
    """Hard-link a file that never changes, or copy it where the disk cannot link."""
    try:
        os.link(file, to)
    except OSError:
        shutil.copyfile(file, to)


def write_result(staging: Path, version: Draft, record: Record, known: Mapping[str, str]) -> None:
    """Write a result into a folder that has its evidence. `known` has the hashes of files shared with another."""
    from acclimate.core.export.portable import write_portable
    from acclimate.core.report.writing import WRITERS  # matplotlib takes a while to import

    save_version(version, staging / STATE / VERSION_FILE)
    (staging / STATE / RECORD_FILE).write_text(record.model_dump_json(), encoding="utf-8")
    for name, write in WRITERS.items():
        write(version, staging / name)
    write_portable(staging / "model.onnx", staging / PORTABLE_FILE)
    hashes = {file.name: known.get(file.name) or file_sha256(file) for file in staging.rglob("*") if file.is_file()}
    (staging / STATE / HASHES_FILE).write_bytes(_HASHES.dump_json(hashes, indent=1))


@contextmanager
def delivered(out: Path) -> Iterator[Path]:
    """Yield a folder with an empty `STATE`. If the block succeeds, all of it moves to `out`, and otherwise none."""
    _refuse_result(out)
    with scratch_folder(out) as staging, ExitStack() as undo:
        (staging / STATE).mkdir()
        yield staging
        _refuse_result(out)
        out.parent.mkdir(parents=True, exist_ok=True)
        if not out.exists():
            staging.rename(out)
            return
        for name in (*_TAKEN, STATE):
            undo.callback((staging / name).rename(out / name).rename, staging / name)
        undo.pop_all()


def _refuse_result(out: Path) -> None:
    if file := next(filter(Path.is_file, (out, *out.parents)), None):
        raise AcclimateError("out_taken", f"{file} is a file. Give --out a folder.")
    if found := [name for name in (*_TAKEN, STATE) if (out / name).exists()]:
        raise AcclimateError("out_taken", f"{out} already holds a result ({found[0]}). Choose another --out.")
