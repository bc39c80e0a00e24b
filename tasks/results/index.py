"""A result's predictions as columns, with every order that they can be shown in.

It is made once from `PREDICTIONS_FILE`. A reader maps it into memory, and so loads only the columns that it uses.
"""

import json
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from acclimate.core.contract.methods import SOURCE_ONLY
from acclimate.core.contract.result import BASELINE, Prediction

INDEX_FILE = "predictions.arrow"
SORT_COLUMNS = ("reliability", "confidence", "label", "path")
"""A selection may also be sorted by any name in the report's `signals`."""
SELECTED = "_selected"
"""After a candidate's name, the signal that says which images it selected."""
ABSENT = -1
"""In a column of whole numbers. In one of fractions it is NaN."""

_LABELS = ("label", "unadapted", "baseline")
_ROWS_AT_ONCE = 5000
_SIGNAL = "signal "
_HASH = "S64"


class Index:
    def __init__(self, file: Path) -> None:
        self._columns = pa.ipc.open_file(pa.memory_map(str(file))).get_batch(0)
        self.names: list[str] = json.loads(self._columns.schema.metadata[b"names"])
        """A label is a place in this list."""
        self.signals: list[str] = json.loads(self._columns.schema.metadata[b"signals"])
        self.hashes = np.frombuffer(self._columns["sha256"].buffers()[1], _HASH, len(self))
        self.answered, self.unknown = self["answered"].view(bool), self["unknown"].view(bool)

    def __len__(self) -> int:
        return len(self._columns)

    def __getitem__(self, column: str) -> NDArray[Any]:
        """By position; but an order lists positions."""
        return np.asarray(self._columns[column])

    def order(self, sort: str, descending: bool) -> NDArray[np.int32]:
        """Images without a value come last, and equal ones by their position."""
        return self[_order(sort, descending)]

    def name(self, column: str, position: int) -> str | None:
        return None if (label := self[column][position]) == ABSENT else self.names[label]

    def paths(self) -> Iterator[str]:
        return (path.as_py() for path in self._columns["path"])

    def positions(self, hashes: Collection[str]) -> dict[str, int]:
        """The first of each hash that occurs."""
        wanted, by_hash = list(hashes), self["by hash"]
        keys = np.array([each.encode(errors="replace") for each in wanted], _HASH)
        near = by_hash.take(self.hashes.searchsorted(keys, sorter=by_hash), mode="clip")
        return {key: at for key, at in zip(wanted, near.tolist(), strict=True) if self.hashes[at].decode() == key}

    def positions_in(self, other: "Index") -> NDArray[np.int32]:
        """Where each of these images first occurs there."""
        return np.asarray(pc.index_in(self._columns["sha256"], other._columns["sha256"]).fill_null(ABSENT))

    def labels_of(self, other: "Index") -> NDArray[np.int32]:
        """Its labels, as this one numbers them."""
        numbers = {name: number for number, name in enumerate(self.names)}
        return np.array([numbers.get(name, ABSENT) for name in other.names], np.int32).take(other["label"])

    def unanswered(self, order: str) -> Iterator[str]:
        """The hashes of the images that the job did not learn from, `by hash` or `by helpfulness`."""
        return (self.hashes[at].decode() for at in self[order] if not self.answered[at])


def write_index(predictions: Path, out: Path, on_progress: Callable[[], None] = lambda: None) -> None:
    table = pa.concat_tables(_tables(predictions, on_progress), promote_options="permissive")
    signals = [name.removeprefix(_SIGNAL) for name in table.column_names if name.startswith(_SIGNAL)]
    names = sorted({name for column in _LABELS for name in table[column].unique().drop_null().to_pylist()})
    flags = {name: name for name in ("selected", "unknown", "answered")}
    flags |= {name: _SIGNAL + name for name in signals if name.endswith(SELECTED)}
    sorts = {name: _SIGNAL + name for name in signals} | {name: name for name in SORT_COLUMNS}

    def ordered(*keys: str, descending: bool = False) -> Any:
        direction = "descending" if descending else "ascending"
        return pc.sort_indices(table, [(key, direction) for key in keys]).cast("int32")

    columns = {
        **{name: table[name] for name in ("start", "path", "reliability")},
        "sha256": table["sha256"].cast(pa.binary(64)),
        "served_reliability": table["served_reliability"].cast("float64").fill_null(np.nan),
        "settle_rank": table["settle_rank"].cast("int32").fill_null(ABSENT),
        **{name: pc.index_in(table[name].cast("string"), pa.array(names)).fill_null(ABSENT) for name in _LABELS},
        **{name: table[column].cast("int8").fill_null(ABSENT) for name, column in flags.items()},
        "by hash": ordered("sha256").cast("int64"),  # numpy would copy a narrower one for each search
        "by helpfulness": ordered("settle_rank", "reliability"),
        **{_order(name, down): ordered(key, descending=down) for name, key in sorts.items() for down in (False, True)},
    }
    index = pa.table(columns, metadata={"names": json.dumps(names), "signals": json.dumps(signals)}).combine_chunks()
    with out.open("wb") as file, pa.ipc.new_file(file, index.schema) as writer:
        writer.write_table(index)


def _order(sort: str, descending: bool) -> str:
    return f"{'descending' if descending else 'ascending'} {sort}"


def _tables(predictions: Path, on_progress: Callable[[], None]) -> Iterator[Any]:
    rows = _rows(predictions)
    while batch := list(islice(rows, _ROWS_AT_ONCE)):
        on_progress()
        yield pa.Table.from_struct_array(pa.array(batch))  # from_pylist would miss a signal that the first row lacks


def _rows(predictions: Path) -> Iterator[dict[str, Any]]:
    start = 0
    with predictions.open("rb") as lines:
        for line in lines:
            row = dict(vars(Prediction.model_validate_json(line)))
            signals, evidence = row.pop("signals"), row.pop("evidence")
            yield row | {
                "start": start,
                "unadapted": evidence.votes.get(SOURCE_ONLY),
                "baseline": evidence.votes.get(BASELINE),
                "served_reliability": evidence.served_reliability,
                **{_SIGNAL + name: value for name, value in signals.items()},
            }
            start += len(line)
