"""One view's features on disk, many images to a file. A file is named by its SHA-256, which shows any damage."""

import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from acclimate.core.contract.shards import SUFFIX
from acclimate.core.errors import AcclimateError
from acclimate.core.features.cache_limit import mark_used
from acclimate.core.files import atomic_write

_ABSENT = -1


class Shards:
    """Store features in a folder that other processes may add to at any time. Only the hashes are kept in memory."""

    def __init__(self, folder: Path, on_file: Callable[[], None] = lambda: None) -> None:
        self._folder, self._on_file = folder, on_file
        self._keys: dict[str, NDArray[np.bytes_]] = {}
        self._inodes: dict[str, int] = {}
        self._sound: set[str] = set()
        self._index()

    def write(self, hashes: Sequence[str], features: NDArray[np.float32]) -> Path:
        content = save({"hashes": _as_keys(hashes).view(np.uint8), "features": np.ascontiguousarray(features)})
        file = self._folder / f"{hashlib.sha256(content).hexdigest()}{SUFFIX}"
        with atomic_write(file) as scratch:
            scratch.write_bytes(content)
        return file

    def has(self, hashes: Sequence[str]) -> NDArray[np.bool_]:
        """Say for each hash whether its features are stored. The files that hold them are marked as in use."""
        return np.asarray(self._find(hashes)[0] != _ABSENT)

    def read(self, hashes: Sequence[str], width: int | None = None) -> NDArray[np.float32]:
        """Return the first `width` values of each, as `[N, ..., width]`, with one file in memory at a time."""
        files, rows = self._find(hashes)
        if (files == _ABSENT).any():
            raise AcclimateError("cache_changed", "The cache was deleted or damaged under the job. Run it again.")
        order, features = np.argsort(files), np.empty(0, np.float32)
        for wanted in np.split(order, np.flatnonzero(np.diff(files[order])) + 1) if hashes else ():
            values = self._part(self._names[files[wanted[0]]], "features")[..., :width]
            features = features if len(features) else np.empty((len(hashes), *values.shape[1:]), np.float32)
            features[wanted] = values[rows[wanted]]
        return features

    def _find(self, hashes: Sequence[str]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return the number of each hash's file, and its row there. A damaged file is deleted."""
        keys = _as_keys(hashes)
        while True:
            self._refresh()
            at = np.searchsorted(self._sorted[:-1], keys)
            files = np.where(self._sorted[at] == keys, self._files[at], _ABSENT)
            unchecked = {self._names[number] for number in np.unique(files[files != _ABSENT])} - self._sound
            if not unchecked:
                return files, self._rows[at]
            for name in unchecked:
                self._check(name)

    def _check(self, name: str) -> None:
        self._on_file()
        file = self._folder / name
        if mark_used(file) and hashlib.sha256(file.read_bytes()).hexdigest() == file.stem:
            self._sound.add(name)
        else:
            file.unlink(missing_ok=True)

    def _refresh(self) -> None:
        """Index the folder again if it has changed. A file that was rewritten, as after damage, has a new inode."""
        files = os.scandir(self._folder) if self._folder.is_dir() else ()
        inodes = {file.name: file.inode() for file in files if not file.name.startswith(".")}
        if inodes == self._inodes:
            return
        known = {name: keys for name, keys in self._keys.items() if inodes.get(name) == self._inodes[name]}
        self._keys, self._inodes = {}, inodes
        for name in sorted(name for name in inodes if name.endswith(SUFFIX)):
            try:
                self._keys[name] = known[name] if name in known else self._part(name, "hashes").view("S32")
            except (SafetensorError, FileNotFoundError, ValueError):
                (self._folder / name).unlink(missing_ok=True)
        self._index()

    def _index(self) -> None:
        """Sort all files' hashes for searching. A last entry, of no file, catches any search past the end."""
        self._names, parts = list(self._keys), [*self._keys.values(), np.full(1, b"\xff" * 32)]
        keys, lengths = np.concatenate(parts), [len(part) for part in parts]
        order = np.argsort(keys, kind="stable")
        self._sorted = keys[order]
        self._files = np.repeat([*range(len(self._names)), _ABSENT], lengths)[order]
        self._rows = np.concatenate([np.arange(length) for length in lengths])[order]

    def _part(self, name: str, part: str) -> NDArray[np.generic]:
        self._on_file()
        with safe_open(self._folder / name, "numpy") as file:
            return np.asarray(file.get_tensor(part))


def _as_keys(hashes: Sequence[str]) -> NDArray[np.bytes_]:
    return np.frombuffer(bytes.fromhex("".join(hashes)), "S32")
