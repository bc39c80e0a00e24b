"""The card on the first page in which a source or a target is given."""

from acclimate.app.pages.templating import render
from acclimate.core.data.layouts.reading import Unclear
from acclimate.core.data.tables.finding import is_table
from acclimate.tasks.datasets import datasets, uploads
from acclimate.tasks.datasets.snapshots import ImageView
from acclimate.tasks.store import viewers
from acclimate.tasks.store.records import DatasetKind
from acclimate.tasks.store.workspace import Workspace

SAMPLES = 6


def picker(
    workspace: Workspace,
    view: DatasetKind,
    source: str = "",
    target: str = "",
    label: str | None = None,
    refused: str | None = None,
) -> str:
    """Render the card of the source or the target, in whatever state its data set is.

    With `label`, the samples are of that class. `refused` is the id of a table that failed to label the data set.
    """
    if not viewers.current().visible:  # the top of the page says so
        return ""
    with viewers.within(viewers.project_for()):
        earlier = {dataset.id: dataset for dataset in datasets.browse(workspace, kind=view, limit=None).items}
    dataset = earlier.get(source if view == "source" else target)
    parts = uploads.arrived(workspace, dataset.id) if dataset else []
    fault = datasets.try_table(workspace, dataset.id, refused) if dataset and refused else None
    return render(
        "picker",
        refused=fault and refused,
        fault=fault,
        choices=fault.alternatives if isinstance(fault, Unclear) else [],
        kind=view,
        dataset=dataset,
        earlier=earlier.values(),
        label=label,
        samples=_samples(workspace, dataset.id, label) if dataset else [],
        parts=parts,
        has_images=any("/" in part.path or not is_table(part.path) for part in parts),
        whole=sum(part.received == part.size for part in parts),
        loose=[part for part in parts if "/" not in part.path],
    )


def _samples(workspace: Workspace, dataset_id: str, label: str | None) -> list[ImageView]:
    """Return a few evenly spaced images, since the first few would all come from one folder."""
    total = datasets.images(workspace, dataset_id, label=label, limit=0).total
    offsets = sorted({total * number // SAMPLES for number in range(SAMPLES)})
    pages = (datasets.images(workspace, dataset_id, label=label, offset=offset, limit=1) for offset in offsets)
    return [image for page in pages for image in page.items]
