"""Parquet files: tables, or whole data sets with their images inside, as Hugging Face stores them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from acclimate.core.data.images.examining import head_of
from acclimate.core.data.imageset import NamedFile
from acclimate.core.data.names import clean_path, suffix
from acclimate.core.errors import AcclimateError

MAGIC = b"PAR1"
_BATCH = 32
_LARGEST_GROUP = 2**31


def holds_images(file: NamedFile) -> bool:
    if suffix(file.path) not in ("parquet", "") or not head_of(file).startswith(MAGIC):
        return False
    with _opened(file) as parquet:
        return _image_column(parquet) is not None


def count_rows(file: NamedFile) -> tuple[int, int]:
    """Return the numbers of rows and of columns, reading only the file's metadata."""
    with _opened(file) as parquet:
        return parquet.metadata.num_rows, parquet.metadata.num_columns


def records(file: NamedFile) -> Iterator[dict[str, Any]]:
    """Yield the file's rows, with class numbers turned into the names that its metadata gives them."""
    with _opened(file) as parquet:
        described = json.loads((parquet.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
        features = described.get("info", {}).get("features", {})
        names = {column: dict(enumerate(each["names"])) for column, each in features.items() if "names" in each}
        for batch in parquet.iter_batches(_BATCH, use_threads=False):
            for row in batch.to_pylist():
                yield row | {column: names[column].get(row[column]) for column in names.keys() & row.keys()}


def images(file: NamedFile) -> Iterator[tuple[str, bytes, dict[str, Any]]]:
    """Yield each image's name, bytes and other cells. A missing or repeated name gets the row's number."""
    with _opened(file) as parquet:
        column = _image_column(parquet)
    taken = {""}
    for number, row in enumerate(records(file), 1):
        image = row.pop(str(column)) or {}
        image = image if isinstance(image, dict) else {"bytes": image}
        name = clean_path(str(image.get("path") or "")).rpartition("/")[2]
        name = f"{number:06} {name}".strip() if name in taken else name
        taken.add(name)
        yield name, image.get("bytes") or b"", row


def _image_column(parquet: Any) -> str | None:
    for column in parquet.schema:
        is_bytes = column.physical_type == "BYTE_ARRAY" and column.logical_type.type == "NONE"
        if is_bytes and column.path.removesuffix(".bytes") in parquet.schema_arrow.names:
            return str(column.path.removesuffix(".bytes"))
    return None


@contextmanager
def _opened(file: NamedFile) -> Iterator[Any]:
    import pyarrow.parquet  # slow, and seldom needed

    try:
        with pyarrow.parquet.ParquetFile(file.file, buffer_size=2**20, pre_buffer=False) as parquet:
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            if any(group.total_byte_size > _LARGEST_GROUP for group in groups):
                raise AcclimateError("bad_table", f"'{file.path}' has a row group of over 2 GB. Write smaller ones.")
            yield parquet
    except (pyarrow.ArrowException, OSError, ValueError, TypeError, AttributeError, OverflowError) as error:
        raise AcclimateError("bad_table", f"'{file.path}' is cut short or damaged, or is not Parquet.") from error
