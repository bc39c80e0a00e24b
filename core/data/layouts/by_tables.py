"""A source's classes from the tables among its files."""

import re
from collections.abc import Sequence
from dataclasses import replace

from acclimate.core.data.imageset import ImageSet, NamedFile
from acclimate.core.data.layouts.reading import MOST_OFFERS, Alternative, Layout, Option, Unclear
from acclimate.core.data.names import counted, name_key, quoted
from acclimate.core.data.tables.choice import UnclearColumn
from acclimate.core.data.tables.labels import Table, TableReader
from acclimate.core.errors import AcclimateError

_DUMMY = re.compile(r"submi|dummy|template|sample.?(solution|output|result|pred|answer)", re.IGNORECASE)
_GUESSES = re.compile(r"pred", re.IGNORECASE)
_NO_TABLE = ("no_header", "no_labels", "no_column")
"""What a note or a list of names gives, which is not worth telling."""


class FoundTables:
    def __init__(self, images: ImageSet, files: Sequence[NamedFile], layout: Layout) -> None:
        self._reader, self._files, self._layout = TableReader(images), files, layout
        self.options: list[Option] = []
        """One for each table that labels images."""
        self.faults: list[AcclimateError] = []
        """The most telling first."""
        for file in files:
            try:
                self.options.append(self._option(self._reader.read(file, layout)))
            except AcclimateError as fault:
                self.faults.append(fault)
        self.faults.sort(key=lambda fault: (not isinstance(fault, UnclearColumn), fault.code in _NO_TABLE))

    def joined(self) -> Option | None:
        """Return the best table, joined with those that label other images in the same terms, such as other splits."""
        usable = [each for each in self.options if not _DUMMY.search(_name(each))]
        usable = [each for each in usable if not _GUESSES.search(_name(each))] or usable
        usable.sort(key=lambda each: (len(each.classes) < 2, not each.is_named, -len(each.labels)))
        if not usable:
            return None
        whole, parts = usable[0], usable[:1]
        for other in usable[1:]:
            ours, theirs = whole.paired_labels(other)
            is_rival = 2 * len(ours) > len(whole.labels) and whole.contradicts(other)
            if is_rival and not whole.is_named:
                names = quoted([str(each.layout.table) for each in (parts[0], other)])
                message = f"The tables {names} give the same images different classes. Choose one table."
                raise Unclear("unclear_table", message, [each.offered for each in usable[:MOST_OFFERS]])
            # A table of one class beside one of several is a test set's dummy, unless each folder has its like.
            is_alike = _kind(other) == _kind(parts[0]) or (other.classes[1:] and other.shares_a_class(whole))
            if ours == theirs and len(theirs) < len(other.labels) and is_alike:
                whole = replace(whole, labels=other.labels | whole.labels, notes=whole.notes + other.notes)
                parts.append(other)
        if not parts[1:]:
            return whole
        origin = f"Labels from {quoted(sorted(str(each.layout.table) for each in parts), 3)}"
        tables = tuple(table for each in parts for table in each.tables)
        columns = dict.fromkeys(table.columns_used for table in tables)
        return replace(
            whole, layout=self._layout, origin=f"{origin}, {' and '.join(columns)}", tables=tables[:MOST_OFFERS]
        )

    def refusal(self) -> AcclimateError:
        """Return the first fault as the error to raise. An unclear column gets what each choice would give."""
        if not isinstance(fault := self.faults[0], UnclearColumn):
            return fault
        alternatives = []
        for column in fault.choices[:MOST_OFFERS]:
            layout = self._layout.changed(**{fault.field: column})
            alternatives.append(Alternative(layout=layout, description=f"The column '{column}'{self._gives(layout)}"))
        return Unclear(fault.code, fault.message, alternatives)

    @property
    def notes(self) -> list[str]:
        return [f"A table was not used. {fault.message}" for fault in self.faults[:2] if fault.code not in _NO_TABLE]

    def _gives(self, layout: Layout) -> str:
        for file in self._files[:MOST_OFFERS]:
            try:
                table = self._reader.read(file, layout)
                return f": {quoted(self._option(table).classes)}."
            except AcclimateError:
                continue
        return "."

    def _option(self, table: Table) -> Option:
        reading = table.reading
        notes = list(reading.notes)
        if rows := table.absent:
            examples = quoted([row.path for row in rows], 3)
            notes.append(f"'{reading.table}' has {counted(len(rows), 'row')} for images that are missing: {examples}.")
        if rows := table.several:
            examples = quoted(sorted({row.label for row in rows}), 3)
            notes.append(
                f"Passed over {counted(len(rows), 'row')} of '{reading.table}' with several labels: {examples}. "
                "If each is one class, take the names exactly."
            )
        layout = self._layout.changed(table=reading.table)
        return Option(layout, reading.description, table.labels, tuple(notes), table.is_named, (reading,))


def _name(option: Option) -> str:
    return str(option.layout.table).rpartition("/")[2]


def _kind(option: Option) -> str:
    """Return a table's name without its digits, which the tables of several folders or shards have in common."""
    return re.sub(r"\d+", "", name_key(_name(option)))
