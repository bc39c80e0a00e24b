"""A table that a user has attached to a form, and how it would be read. The page's address names it."""

from dataclasses import dataclass
from typing import Literal

from acclimate.core.contract.job import own_guesses
from acclimate.core.data.tables.choice import TableChoice, TableReading, UnclearColumn
from acclimate.core.data.tables.labels import is_predictions
from acclimate.core.errors import AcclimateError
from acclimate.core.inference.baseline import is_model
from acclimate.tasks.datasets import label_tables
from acclimate.tasks.labelling import answer_tables
from acclimate.tasks.store.records import Purpose
from acclimate.tasks.store.workspace import Workspace


@dataclass
class Attached:
    id: str
    choice: TableChoice
    name: str = ""
    reading: TableReading | None = None
    fault: str | None = None
    unclear: UnclearColumn | None = None
    warning: str | None = None


def choice_of(columns: str) -> TableChoice:
    """Parse `columns`, which is JSON or empty, into the user's choices for a table."""
    return TableChoice.model_validate_json(columns or "{}")


def attached(
    workspace: Workspace,
    table_id: str,
    columns: str,
    purpose: Purpose | Literal["baseline"],
    target_id: str,
    *,
    source_id: str | None = None,
    model_id: str | None = None,
) -> Attached | None:
    """Describe an attached table. It is read only once there is a target, and never if it is an ONNX file."""
    if not table_id:
        return None
    table = Attached(table_id, choice_of(columns))
    try:
        with label_tables.opened(workspace, table_id) as file:
            table.name, is_table = file.name, not is_model(file)
            table.warning = own_guesses(file.name).message if purpose == "train" and is_predictions(file) else None
        if target_id and is_table:
            table.reading = answer_tables.preview(
                workspace, table_id, target_id, purpose, table.choice, source_id=source_id, model_id=model_id
            )
    except AcclimateError as error:
        table.fault, table.unclear = error.message, error if isinstance(error, UnclearColumn) else None
    return table
