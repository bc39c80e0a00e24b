"""How a source's images got their classes, and how else they could."""

from dataclasses import dataclass
from functools import cached_property

from pydantic import BaseModel, Field

from acclimate.core.data.names import class_key, counted, merge_spellings, quoted
from acclimate.core.data.tables.choice import TableChoice, TableReading
from acclimate.core.data.tables.columns import one_to_one
from acclimate.core.errors import AcclimateError

MOST_OFFERS = 8
"""Of each kind of alternative."""


class Layout(TableChoice):
    """A layout holds a user's corrections to how a source is labelled. What is left out is chosen automatically."""

    level: int | None = Field(None, ge=1, description="The level of folders that names the classes; 1 is the top.")
    splits: tuple[str, ...] | None = Field(
        None, min_length=1, description="The folders above the classes to keep, such as train and val."
    )
    table: str | None = Field(None, description="The path of a table among the files, to take the labels from.")
    file_names: bool = Field(False, description="The files' names give the classes, as in cat.12.jpg.")

    def changed(self, **fields: object) -> "Layout":
        return self.model_copy(update=fields)


class Alternative(BaseModel):
    layout: Layout
    description: str


class Reading(BaseModel):
    """A reading says how a source got its classes, for its user to confirm or correct."""

    layout: Layout
    """With the choices filled in."""
    description: str
    notes: list[str]
    alternatives: list[Alternative]
    tables: list[TableReading] = []
    """Those that gave labels."""


class Unclear(AcclimateError):
    """This error asks the user to choose one of several ways to label a source."""

    def __init__(self, code: str, message: str, alternatives: list[Alternative]) -> None:
        super().__init__(code, message)
        self.alternatives = alternatives


@dataclass(frozen=True)
class Option:
    """An option is one way to label a set."""

    layout: Layout
    origin: str
    labels: dict[str, str]
    """Image path → class, as the user spelt it."""
    notes: tuple[str, ...] = ()
    is_named: bool = True
    """As in `Columns`."""
    tables: tuple[TableReading, ...] = ()

    @cached_property
    def classes(self) -> list[str]:
        return sorted(set(merge_spellings(self.labels.values(), exact=self.layout.exact_names).values()))

    @property
    def description(self) -> str:
        classes = self.classes
        return f"{self.origin}: {counted(len(self.labels), 'image')} in {len(classes):,} classes ({quoted(classes)})."

    @property
    def offered(self) -> Alternative:
        return Alternative(layout=self.layout, description=self.description)

    def shares_a_class(self, other: "Option") -> bool:
        return not set(map(class_key, self.classes)).isdisjoint(map(class_key, other.classes))

    def paired_labels(self, other: "Option") -> tuple[list[str], list[str]]:
        """Return this option's labels and the other's, for the images that both label."""
        both = [path for path in self.labels if path in other.labels]
        return [class_key(self.labels[path]) for path in both], [class_key(other.labels[path]) for path in both]

    def contradicts(self, other: "Option") -> bool:
        """Say whether the two options group the same images differently."""
        return not one_to_one(*self.paired_labels(other))
