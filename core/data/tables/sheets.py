"""A table's file, in any format, as rows of text."""

import csv
import io
import json
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from acclimate.core.data.archives import parquet
from acclimate.core.data.images.examining import IMAGES, head_of, pointer_cause
from acclimate.core.data.imageset import NamedFile
from acclimate.core.data.limits import MOST_CELLS, MOST_ROWS, MOST_TABLE_BYTES, MOST_WORKBOOK_BYTES
from acclimate.core.data.names import stem
from acclimate.core.data.tables import records
from acclimate.core.errors import AcclimateError

Row = tuple[int, list[str]]
"""Its line, and its cells."""

_SEPARATORS = (",", ";", "\t", "|", " ")
_TRIED_LINES = 200
_JSON = re.compile(r'\s*(\[\s*[\[{\]]|\{\s*["}])')
_LISTED = re.compile(rf"(.+?\.(?:{IMAGES.pattern}))\s+(.*)|(\S+)\s*(.*)", re.IGNORECASE)


@dataclass(frozen=True)
class Sheet:
    rows: list[Row]
    """Those that are not empty."""
    name: str
    has_header: bool = False
    """Whether the format says that the first row is one."""


def read_sheets(table: NamedFile, is_telling: Callable[[str], bool], encoding: str | None = None) -> list[Sheet]:
    """Read a table's sheets, telling the format by content. The separator that gives most `is_telling` cells wins."""
    head = head_of(table)
    if cause := pointer_cause(head):
        raise bad_table(table, cause[0].lower() + cause[1:-1])
    if head.startswith(parquet.MAGIC):
        rows, columns = parquet.count_rows(table)
        _enforce(table, rows * columns, MOST_CELLS, "cells")
        return [_of_records(table, parquet.records(table))]
    if head.startswith(b"PK\x03\x04"):
        return _of_workbook(table)
    _enforce(table, table.file.stat().st_size, MOST_TABLE_BYTES, "bytes")
    try:
        # Stray bytes matter only in the columns that are read.
        text = table.file.read_bytes().decode(encoding or json.detect_encoding(head), "replace").removeprefix("\ufeff")
    except (LookupError, ValueError):
        raise AcclimateError("unknown_encoding", f"'{encoding}' is not an encoding. Try cp1252 or cp932.") from None
    if 10 * text[:1000].count("\0") > len(text[:1000]):
        raise bad_table(table, "it is an old workbook, or is not UTF-8 text. Save it as .xlsx or as CSV UTF-8")
    try:
        if _JSON.match(text):
            _enforce(table, sum(map(text.count, ",[{")), MOST_CELLS, "cells")
            return [_of_records(table, records.json_records(text))]
        if re.match(r"\s*<[?!a-zA-Z]", text):
            _enforce(table, text.count("<"), MOST_CELLS, "cells")
            return [_of_records(table, records.cvat_records(text))]
    except records.BadExport as fault:
        raise bad_table(table, str(fault)) from None
    separator = max(_SEPARATORS, key=lambda separator: _merit(text, separator, is_telling))
    _enforce(table, lines := max(map(text.count, "\r\n")), MOST_ROWS, "rows")
    _enforce(table, text.count(separator) + lines, MOST_CELLS, "cells")
    try:
        return [Sheet(list(_split(text, separator, strict=True)), stem(table.path))]
    except csv.Error as fault:
        raise bad_table(table, f"line {fault.args[0]} has a stray or unclosed quotation mark") from None


def bad_table(table: NamedFile, cause: str, code: str = "bad_table") -> AcclimateError:
    return AcclimateError(code, f"The table '{table.path}' cannot be read: {cause}.")


def _enforce(table: NamedFile, amount: int, most: int, unit: str) -> None:
    if amount > most:
        cause = f"it is over the limit of {most:,} {unit}. Keep only the images' names and classes, as CSV"
        raise bad_table(table, cause, "table_too_large")


def _merit(text: str, separator: str, is_telling: Callable[[str], bool]) -> tuple[int, int]:
    start = text[: csv.field_size_limit()]
    rows = [cells for _, cells in islice(_split(start, separator, strict=False), _TRIED_LINES) if len(cells) > 1]
    return sum(any(map(is_telling, cells)) for cells in rows), len(rows) * (separator != " ")


def _split(text: str, separator: str, *, strict: bool) -> Iterator[Row]:
    # A quarter of StringIO's size.
    lines = io.TextIOWrapper(io.BytesIO(text.encode(errors="replace")), "utf-8", newline="")
    if separator == " ":
        yield from ((number, _listed(line.strip())) for number, line in enumerate(lines, 1) if line.strip())
        return
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict), 1
    try:
        for cells in reader:
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise csv.Error(line) from None


def _listed(line: str) -> list[str]:
    """Split a line such as `my photos/1.jpg sea lion 0 0 64 64`, in which names may hold spaces and numbers do not."""
    match = _LISTED.fullmatch(line[:4096])
    first, rest = (match[1] or match[3], match[2] or match[4] or "") if match else (line, "")
    words = rest.split()
    kept = max((at for at, word in enumerate(words, 1) if not re.fullmatch(r"[-+.\de]*\d", word)), default=0)
    return [first, *[" ".join(words[:kept])] * bool(kept), *words[kept:]]


def _of_records(table: NamedFile, given: Iterable[records.Record]) -> Sheet:
    columns: dict[str, int] = {}
    rows = []
    for number, record in enumerate(given, 1):
        cells = {columns.setdefault(key, len(columns)): text for key, text in records.flattened(record).items()}
        _enforce(table, number, MOST_ROWS, "rows")
        _enforce(table, number * len(columns), MOST_CELLS, "cells")
        rows.append((number, [cells.get(at, "") for at in range(len(columns))]))
    return Sheet([(0, list(columns)), *rows], stem(table.path), has_header=True)


def _of_workbook(table: NamedFile) -> list[Sheet]:
    import openpyxl  # slow, and seldom needed

    try:
        with table.file.open("rb") as stream, warnings.catch_warnings(action="ignore"):
            parts = [part for part in zipfile.ZipFile(stream).infolist() if "/media/" not in part.filename]
            _enforce(table, sum(part.file_size for part in parts), MOST_WORKBOOK_BYTES, "unpacked bytes")
            sheets, cells = [], 0
            for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False).worksheets:
                sheet.reset_dimensions()  # a sheet may claim a million rows for one formatted cell
                rows = []
                for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
                    _enforce(table, line, MOST_ROWS, "rows")
                    _enforce(table, cells := cells + 1 + len(values), MOST_CELLS, "cells")
                    if any(texts := list(map(records.as_text, values))):
                        rows.append((line, texts))
                sheets.append(Sheet(rows, sheet.title))
            return sheets
    except AcclimateError:
        raise
    except Exception as error:  # openpyxl raises nearly every built-in exception on damaged input.
        raise bad_table(table, "it is a damaged workbook, or is not .xlsx. Save it as .xlsx or as CSV UTF-8") from error
