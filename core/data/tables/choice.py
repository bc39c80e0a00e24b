"""What a user may choose about a table, and what they are shown of how it was read."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from acclimate.core.data.names import quoted
from acclimate.core.errors import AcclimateError

Purpose = Literal["truth", "evaluation", "predictions"]
"""A table holds people's labels, the same for `evaluate`, or a model's. The last two may name other classes."""


class TableChoice(BaseModel):
    """These are a user's corrections to how a table is read. What is left out is found from the table, or asked."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    path_column: str | None = Field(None, description="The table's column of images: its header, or its number from 1.")
    label_column: str | None = Field(None, description="Likewise, its column of classes.")
    encoding: str | None = Field(None, description="Of a table that is not UTF-8, such as cp1252.")
    exact_names: bool = Field(False, description="Each name is a class as it is written: none is merged or dropped.")


UNCHOSEN = TableChoice()


class SampleRow(BaseModel):
    line: int
    cell: str
    """What the row says of its image."""
    path: str
    sha256: str
    label: str


class TableReading(BaseModel):
    """This says how a table was read, for its user to confirm or correct. A column with no header gets its number."""

    table: str
    path_column: str
    folder_column: str | None = None
    """A column of folders that tells images of the same name apart."""
    label_columns: list[str]
    """There are several where each class has a column."""
    columns: list[str]
    """All that can be chosen."""
    other_label_columns: list[str] = []
    """Those that could hold the classes too."""
    rows: list[SampleRow] = []
    notes: list[str] = []
    """These name each row that was passed over, and each doubt."""

    @property
    def columns_used(self) -> str:
        labels = "a column for each class" if self.label_columns[1:] else f"column {quoted(self.label_columns)}"
        images = quoted([each for each in (self.folder_column, self.path_column) if each])
        return f"{labels}, for the images in {images}"

    @property
    def description(self) -> str:
        return f"Labels from '{self.table}', {self.columns_used}"


class UnclearColumn(AcclimateError):
    """This error asks the user to choose one of `choices` as the `field` of a `TableChoice`."""

    def __init__(self, table: str, field: str, choices: list[str], hint: str = "") -> None:
        what = "name the images" if field == "path_column" else "be the class"
        which = f"{'any of the columns' if choices[1:] else 'the column'} {quoted(choices, 10)}"
        advice = f"Choose one as the {field.replace('_', ' ')}, or remove the others."
        super().__init__("unclear_column", f"In '{table}', {which} could {what}.{hint} {advice}")
        self.field, self.choices = field, choices
