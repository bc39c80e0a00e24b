"""A version's files. Each is made when it is first asked for, and then keeps its bytes.

`model.onnx` is stored as its parts. The large ones are the evidence's own files, so they take no more room.
"""

import hashlib
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path

from pydantic import BaseModel

from acclimate.core.contract.result import PORTABLE_FILE, RESULT_FILES
from acclimate.core.export.model import model_parts
from acclimate.core.export.pieces import streamed
from acclimate.core.export.portable import write_portable
from acclimate.core.features.cache_limit import trim
from acclimate.core.report.writing import WRITERS
from acclimate.tasks.errors import NotFound
from acclimate.tasks.jobs import jobs
from acclimate.tasks.models import drafts
from acclimate.tasks.store import holdings
from acclimate.tasks.store.hashes import cached
from acclimate.tasks.store.installation import lock
from acclimate.tasks.store.workspace import Workspace

MODEL = "model.onnx"


class ModelFile(BaseModel):
    """The hash and size of a version's `model.onnx`, with which a model server checks its download."""

    version_id: str
    number: int
    sha256: str
    size: int


def result_file(workspace: Workspace, version_id: str, name: str) -> Path:
    """Return one of `RESULT_FILES` or the portable model, as one file on this machine."""
    parts = _fetched(workspace, version_id, MODEL if name == PORTABLE_FILE else name)
    key = hashlib.sha256("".join(part.name for part in parts).encode()).hexdigest()

    def join(out: Path) -> None:
        trim(workspace.cache, workspace.allowances.cache_bytes)
        with out.open("wb") as file:
            file.writelines(streamed(parts)[1])

    def whole() -> Path:
        return cached(workspace.cache / "graphs" / f"model-{key}.onnx", join) if parts[1:] else parts[0]

    if name == PORTABLE_FILE:
        return cached(workspace.cache / "graphs" / f"portable-{key}.onnx", lambda out: write_portable(whole(), out))
    return whole()


def model_bytes(workspace: Workspace, version_id: str) -> tuple[int, Iterator[bytes]]:
    """Return the size of `model.onnx`, and its bytes. All parts are checked before the first is sent."""
    return streamed(_fetched(workspace, version_id, MODEL))


def described(workspace: Workspace, version_id: str) -> ModelFile:
    size, sha256 = _weighed(workspace, tuple(stored(workspace, version_id, MODEL).values()))
    return ModelFile(version_id=version_id, number=jobs.get(workspace, version_id).version, sha256=sha256, size=size)


@lru_cache(maxsize=256)
def _weighed(workspace: Workspace, parts: tuple[str, ...]) -> tuple[int, str]:
    (size, content), digest = streamed([workspace.storage.fetch(each, MODEL) for each in parts]), hashlib.sha256()
    for chunk in content:
        digest.update(chunk)
    return size, digest.hexdigest()


def stored(workspace: Workspace, version_id: str, name: str) -> dict[str, str]:
    """Return the hashes of a version's file, or of its parts in order, by name. The file is made on first use."""

    def among(files: dict[str, str]) -> dict[str, str]:
        return {key: files[key] for key in sorted(files) if key.partition("/")[0] == name}

    with workspace.transaction() as session:
        found = among(jobs.version(session, version_id).files)
    if name not in RESULT_FILES:
        raise NotFound(f"file. A result has {', '.join(RESULT_FILES)} and {PORTABLE_FILE}")
    if found:
        return found
    made = _made(workspace, version_id, name)
    with workspace.transaction() as session:
        lock(session)
        version = jobs.version(session, version_id)
        if not among(version.files):  # or another request was first, and its bytes stay
            version.files = version.files | made
            holdings.hold(session, version_id, made.values())
        return among(version.files)


def _made(workspace: Workspace, version_id: str, name: str) -> dict[str, str]:
    draft = drafts.of_version(workspace, version_id).saved
    with workspace.scratch_folder() as folder:
        if name != MODEL:
            WRITERS[name](draft, folder / name)
            return holdings.store_named(workspace, version_id, {name: folder / name})
        made = {}
        for number, part in enumerate(model_parts(draft)):
            if isinstance(part, Path):
                made[f"{MODEL}/{number}"] = part.name  # a stored file is named by its hash
            else:
                (folder / "part").write_bytes(part)
                made |= holdings.store_named(workspace, version_id, {f"{MODEL}/{number}": folder / "part"})
        return made


def _fetched(workspace: Workspace, version_id: str, name: str) -> list[Path]:
    return list(map(partial(workspace.storage.fetch, name=name), stored(workspace, version_id, name).values()))
