"""The live version's file in the server's folder: fetching it, proving that it works, and finding it again."""

import logging
import os
import uuid
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from acclimate.app.serving.folder import PRIVATE_FILE
from acclimate.app.serving.slot import Served
from acclimate.app.serving.upstream import Upstream, Version
from acclimate.core.files import atomic_write, file_sha256
from acclimate.core.inference.drift import Monitor
from acclimate.core.inference.predicting import described

_log = logging.getLogger(__name__)


class _Record(BaseModel):
    identity: str
    version: Version
    file_name: str


class LiveFiles:
    def __init__(self, folder: Path, upstream: Upstream) -> None:
        self._folder, self._record, self._upstream = folder, folder / "live.json", upstream
        self.version: Version | None = None
        """The last one that was opened."""

    def restore(self) -> Served | None:
        """Open the last version that was fetched from this app with this token, if there is one."""
        try:
            record = _Record.model_validate_json(self._record.read_bytes())
            if record.identity != self._upstream.identity:
                return None
            served = _open(self._folder / record.file_name, record.version)
        except FileNotFoundError:
            return None
        except Exception as error:
            _log.warning("The live version in %s is not usable: %s", self._folder, error)
            return None
        self.version = record.version
        return served

    def fetch(self, version: Version) -> Served | None:
        """Download and open a version, and record it for a restart. Return None if it is no longer live."""
        file = self._folder / f"live-{uuid.uuid4().hex}.onnx"
        with ExitStack() as undo:
            file.touch(PRIVATE_FILE)
            undo.callback(file.unlink)
            with file.open("wb") as content:
                if not self._upstream.download(version, content):
                    return None
                content.flush()
                os.fsync(content.fileno())
            served = _open(file, version)
            undo.callback(served.close)
            record = _Record(identity=self._upstream.identity, version=version, file_name=file.name)
            with atomic_write(self._record) as scratch:
                scratch.touch(PRIVATE_FILE)
                scratch.write_text(record.model_dump_json(), "utf-8")
            undo.pop_all()
        self.version = version
        return served

    def delete_all_but(self, served: Served) -> None:
        """Delete older versions, and any download that was cut short."""
        for file in self._folder.glob(f"live-{'[0-9a-f]' * 32}.onnx"):
            if file != served.file:
                file.unlink()


def _open(file: Path, version: Version) -> Served:
    if (file_sha256(file), file.stat().st_size) != (version.sha256.lower(), version.size):
        raise ValueError("Its size or SHA-256 is not the one that the app announced.")
    served = Served(file, version.number)
    try:
        _try_out(served)
    except Exception:
        served.close()
        raise
    return served


def _try_out(served: Served) -> None:
    """Label one grey image, and read from the outputs all that a request would."""
    model = served.model
    scores = served.engine.submit(np.full((model.size, model.size, 3), 128, np.uint8)).result()
    is_finite = all(np.isfinite(values).all() for values in scores.values())
    if not is_finite or scores["probabilities"].shape != (len(model.classes),) or scores["novelty"].shape:
        raise ValueError("Its outputs for a trial image are not valid.")
    described(model, scores)
    if "accept" in scores:
        Monitor(model).add("trial", scores)
