"""What every part of a model's page is drawn from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar
from urllib.parse import urlencode

import numpy as np
from pydantic import BaseModel

from acclimate.app.pages.views import PageNumber
from acclimate.core.learning.draft import Draft
from acclimate.core.learning.predictions import Prediction, Selection, chosen, predictions_at
from acclimate.tasks.downloads.trying import TrialResult
from acclimate.tasks.models.answers import Person
from acclimate.tasks.models.drafts import CurrentModel
from acclimate.tasks.models.models import ModelDetail
from acclimate.tasks.store.queries import PAGE_SIZE
from acclimate.tasks.store.workspace import Workspace

Values = dict[str, Any]
"""For a template."""
_Item = TypeVar("_Item")

_FILTERS: dict[str, dict[str, Any]] = {
    "review": {"accept": False},
    "accepted": {"accept": True},
    "answered": {"answered": True},
    "unanswered": {"answered": False},
    "unknown": {"unknown": True},
    "selected": {"selected": True},
    "unselected": {"selected": False},
}


class Address(BaseModel):
    """The values in the page's address, and those that its script adds."""

    step: str = ""
    tab: str = ""
    part: str = ""
    page: PageNumber = 1
    image: int | None = None
    """The position of the image that is opened."""
    asked: int | None = None
    like: int | None = None
    """Likewise for the one that is asked about, and the one whose look-alikes are offered."""
    refusal: str = ""
    """Why no image could be dealt."""
    label: str | None = None
    show: str = ""
    """A filter's name, perhaps followed by a space and the candidate whose selection it means."""
    sort: str = "reliability"
    descending: bool = False
    search: str = ""
    table: str = ""
    table_columns: str = ""
    purpose: Literal["check", "measure", "compare"] = "measure"
    a: str = ""
    b: str = ""
    """The two versions that are compared."""
    more: bool = False
    """Whether the user goes on with a check that has its outcome."""
    truth: int | None = None
    said: int | None = None
    """The numbers of the classes that an answer and the model gave."""
    percent: str = ""
    """It is whatever the user has typed so far."""
    unknown: bool = False
    version: str = ""
    chosen: str = ""
    """The ids of the versions that are ticked for comparing, with spaces between."""
    name: str = ""
    outcome: TrialResult | None = None
    upload: str = ""
    """The id of the data set whose images were just given to the model."""
    arrival: int | None = None
    secret: str = ""
    """Of the token that was just made."""

    @property
    def selection(self) -> Selection:
        kind, _, by = self.show.partition(" ")
        order = {"label": self.label, "sort": self.sort, "descending": self.descending}
        return Selection.model_validate(order | {"selected_by": by or None} | _FILTERS.get(kind, {}))

    @property
    def share(self) -> float | None:
        """Return `percent` as a share from 0 to 1, or None if it is no such number."""
        try:
            return share if 0 <= (share := float(self.percent) / 100) <= 1 else None
        except ValueError:
            return None


@dataclass(frozen=True)
class Visit:
    workspace: Workspace
    model: ModelDetail
    living: CurrentModel
    person: Person
    address: Address

    @property
    def draft(self) -> Draft:
        return self.living.draft

    @property
    def common(self) -> Values:
        """Return the values that every template gets. `report` is the job's own, which no answer changes."""
        report = self.draft.evidence.facts.report
        shown = {"model": self.model, "address": self.address, "report": report, "decoding": report.config.decoding}
        return shown | {"link": self.link, "route": f"/models/{self.model.id}", "size": PAGE_SIZE}

    def link(self, step: str, tab: str = "", **values: object) -> str:
        wanted = {"id": self.model.id, "step": step, "tab": tab} | values
        return f"model?{urlencode({name: value for name, value in wanted.items() if value not in ('', None)})}"

    def paged(self, items: Sequence[_Item]) -> Sequence[_Item]:
        return items[(self.address.page - 1) * PAGE_SIZE :][:PAGE_SIZE]

    def images(self, positions: Iterable[int]) -> list[Prediction]:
        return predictions_at(self.draft, positions)

    def ranks(self) -> Sequence[int] | None:
        """Return each image's rank, where 1 is the least sure, or None once the reliabilities are calibrated."""
        return None if self.model.is_calibrated else (np.argsort(chosen(self.draft, Selection())) + 1).tolist()
