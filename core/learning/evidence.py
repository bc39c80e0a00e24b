"""What a job leaves: each image's features and neighbours, and each method's opinion. It never changes.

It is a few files, which are mapped into memory when they are first needed.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute
from pydantic import BaseModel, TypeAdapter

from acclimate.core.arrays import Flags, Floats, Integers
from acclimate.core.contract.arrivals import REASONS, Arrival, period_of
from acclimate.core.contract.result import Exported, Figure, Parity, Report, Signal
from acclimate.core.data.carrying import displaced
from acclimate.core.learning.network import Network

FACTS_FILE, IMAGES_FILE, FIGURES_FILE = "evidence.json", "images.arrow", "figures.json"
ABSENT = -1
"""In a column of whole numbers: no vote, no neighbour, or no place in the sample."""
SELECTED = "_selected"
"""After a candidate's name, it names the signal that says which images that candidate selected."""
_NUMBERS = ("places", "groups", "is_test", "is_trained", "test_ranks", "arrivals", "reasons")
_VOTE, _SIGNAL, _HASH = "vote ", "signal ", "S64"


def network_file(number: int, part: str) -> str:
    """Return the file name of a network's `features.npy`, `prior.npz`, or graph piece: `backbone.pb` or `neck.pb`."""
    return f"network-{number}-{part}"


class NetworkFacts(BaseModel):
    exported: Exported
    licence: str | None
    parity: Parity
    metadata: dict[str, Any]
    """For `model.onnx`: its `preprocessing`, and the `provenance` that all versions share."""
    size: int = 0
    """Of the backbone, in bytes."""
    milliseconds: float | None = None
    """What its file took for an image, on all of the worker's cores."""


class Facts(BaseModel):
    format_version: int = 1
    id: str
    """The same for jobs with the same images and settings."""
    report: Report
    """Of the model with no answers."""
    networks: list[NetworkFacts]
    """The first repeats the teacher best."""
    source: list[tuple[str, str, str]]
    """The path, the hash and the class of each source image that is some target image's neighbour."""
    arrivals: list[Arrival] = []
    joined: int = 0
    """So many images, which are the last rows, have joined since the job."""
    is_first_look: bool = False
    """Whether it is only of some images, while the job goes on. It can be taught, and has no graphs to export."""


class Images(NamedTuple):
    """Hold a target's columns. An image's row is its `position`: the job's images by path, then those that joined."""

    paths: Sequence[str]
    hashes: Sequence[str]
    places: Integers
    """Each image's row in `Network.unseen`, or `ABSENT` outside the sample of a large target."""
    groups: Integers
    """Near-duplicates share a number."""
    is_test: Flags
    is_trained: Flags
    """Whether it can measure nothing: the job trained on its label or a near-duplicate's, or it is an earlier image."""
    test_ranks: Integers
    """From 0, the order in which one image of each test group is asked. All others have `ABSENT`."""
    source_neighbours: Integers
    """`[T, k]`: places in `Facts.source`, the nearest first."""
    target_neighbours: Integers
    votes: Mapping[str, Integers]
    """Each candidate's label, as a number among the source's classes."""
    signals: Mapping[str, Sequence[Signal]]
    """The methods' own, with None outside the sample. A chosen method's selection is called `selected`."""
    arrivals: Integers | int = 0
    reasons: Integers | int = 0
    """The number of each image's arrival, and the place of its reason in `REASONS`."""


def write_images(folder: Path, images: Images) -> None:
    _write(folder, _table(images))


def append_images(folder: Path, evidence: "Evidence", images: Images) -> None:
    """Write the table of `evidence` with further rows. An earlier image gives up its path to a later one."""
    earlier = pa.table(evidence.columns).drop_columns("by hash")
    paths = displaced(evidence.paths.to_pylist(), np.char.decode(evidence.hashes).tolist(), set(images.paths))
    earlier = earlier.set_column(0, "path", pa.array(paths, pa.large_string()))
    _write(folder, pa.concat_tables([earlier, _table(images).cast(earlier.schema)]))


def _table(images: Images) -> Any:
    columns = {
        "path": pa.array(images.paths, pa.large_string()),
        "sha256": pa.array(np.array(images.hashes, _HASH), pa.binary(64)),
        **{name: np.full(len(images.paths), getattr(images, name), np.int32) for name in _NUMBERS},
        **{name: _lists(getattr(images, name)) for name in ("source_neighbours", "target_neighbours")},
        **{_VOTE + name: votes.astype(np.int32) for name, votes in images.votes.items()},
        **{_SIGNAL + name: values for name, values in images.signals.items()},
    }
    return pa.table(columns)


def _write(folder: Path, table: Any) -> None:
    table = table.append_column("by hash", pa.compute.sort_indices(table["sha256"]).cast("int64")).combine_chunks()
    with (folder / IMAGES_FILE).open("wb") as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)


def _lists(values: Integers) -> Any:
    return pa.ListArray.from_arrays(np.arange(len(values) + 1) * values.shape[1], values.astype(np.int32).ravel())


def write_network(folder: Path, number: int, network: Network, images: int) -> Floats:
    """Write a network's prior, and return its features file for all `images`, memory-mapped for the caller to fill."""
    arrays: dict[str, Any] = {name: values for name, values in vars(network).items() if name != "features"}
    np.savez(folder / network_file(number, "prior.npz"), **arrays)
    shape = images, network.features.shape[1]
    return np.lib.format.open_memmap(folder / network_file(number, "features.npy"), "w+", np.float32, shape)


class Evidence:
    def __init__(self, file: Callable[[str], Path]) -> None:
        """Open the evidence. `file` gives the path of each of its files by name, as `folder.joinpath` does."""
        self.file, self._networks = file, dict[int, Network]()
        self.columns = pa.ipc.open_file(pa.memory_map(str(file(IMAGES_FILE)))).get_batch(0)
        self.hashes = np.frombuffer(self.columns["sha256"].buffers()[1], _HASH, len(self))
        self.places, self.groups, self.arrivals, self.reasons, self._by_hash = (
            np.asarray(self.columns[n]) for n in ("places", "groups", "arrivals", "reasons", "by hash")
        )
        names = self.columns.schema.names
        self.votes = {
            name.removeprefix(_VOTE): np.asarray(self.columns[name]) for name in names if name.startswith(_VOTE)
        }
        self.signals = {name.removeprefix(_SIGNAL): self.columns[name] for name in names if name.startswith(_SIGNAL)}
        self.paths = self.columns["path"]

    def __len__(self) -> int:
        return len(self.columns)

    @cached_property
    def facts(self) -> Facts:
        return Facts.model_validate_json(self.file(FACTS_FILE).read_bytes())

    @property
    def own(self) -> int:
        """Return the number of images that the job had, without those that joined later."""
        return len(self) - self.facts.joined

    @property
    def period(self) -> int:
        """Return the number of the arrival at which the images last drifted, or 0."""
        return period_of(self.facts.arrivals)

    @property
    def current_from(self) -> int:
        """Return the number of the first arrival whose test images stand for today's images.

        What servers sent while the drift began holds images from before it too, so that arrival does not.
        """
        return self.period + bool(self.period and self.facts.arrivals[self.period - 1].is_served)

    @property
    def period_began(self) -> datetime | None:
        """Return when the images last drifted, or None. That time names the period in any evidence of this model."""
        return self.facts.arrivals[self.period - 1].at if self.period else None

    @property
    def has_drifted(self) -> bool:
        """Say whether images have drifted since the job."""
        return any(each.starts_period and not each.is_adapted for each in self.facts.arrivals)

    @cached_property
    def is_fair(self) -> Flags:
        """Say for each image whether it is a fair sample, and was not picked out as doubtful or wrong."""
        return np.isin(self.reasons, [REASONS.index("upload"), REASONS.index("sample")])

    @property
    def figures(self) -> list[Figure]:
        """Return the plots of how the job went."""
        return TypeAdapter(list[Figure]).validate_json(self.file(FIGURES_FILE).read_bytes())

    def network(self, number: int) -> Network:
        if number not in self._networks:
            features: Floats = np.load(self.file(network_file(number, "features.npy")), mmap_mode="r")
            with np.load(self.file(network_file(number, "prior.npz"))) as arrays:
                self._networks[number] = Network(np.asarray(features), **arrays)
        return self._networks[number]

    @cached_property
    def tests(self) -> Integers:
        """Return the row of one image from each group of test images, in the order of asking."""
        ranks = np.asarray(self.columns["test_ranks"])
        return np.flatnonzero(ranks != ABSENT)[np.argsort(ranks[ranks != ABSENT])]

    @cached_property
    def is_test(self) -> Flags:
        return np.asarray(self.columns["is_test"], bool)

    @cached_property
    def is_trained(self) -> Flags:
        return np.asarray(self.columns["is_trained"], bool)

    @cached_property
    def sample(self) -> Integers:
        """Return the rows of the images that the job learnt from, in an order that is as good as random."""
        return np.asarray(self._by_hash[self.places[self._by_hash] != ABSENT])

    def rows(self, hashes: Collection[str]) -> dict[str, Integers]:
        """Map each of `hashes` that occurs to its rows. Files with the same bytes have several rows."""
        keys = np.array([each.encode(errors="replace") for each in hashes], _HASH)
        starts, ends = (self.hashes.searchsorted(keys, side, self._by_hash) for side in ("left", "right"))
        found = zip(hashes, starts.tolist(), ends.tolist(), strict=True)
        return {sha256: self._by_hash[start:end] for sha256, start, end in found if start < end and len(sha256) == 64}

    def sha256(self, row: int | np.integer) -> str:
        return str(self.hashes[row].decode())

    def neighbours(self, row: int, domain: str) -> list[int]:
        """Return an image's nearest neighbours in `domain`, which is `source` or `target`."""
        return [each for each in self.columns[f"{domain}_neighbours"][row].as_py() if each != ABSENT]
