"""The step Use: the files of the draft or of a version, and the list of versions."""

from typing import NamedTuple

import numpy as np

from acclimate.app.pages.model import check
from acclimate.app.pages.model.visit import Values, Visit
from acclimate.core.learning import assessing
from acclimate.core.learning.draft import Draft, Labels
from acclimate.tasks.downloads import conversions
from acclimate.tasks.errors import NotFound
from acclimate.tasks.jobs import jobs
from acclimate.tasks.models import drafts, measurements, predictions, versions
from acclimate.tasks.models.models import VersionView
from acclimate.tasks.store.workspace import Workspace

DRAFT = "draft"
"""In the address, it takes the place of a version's id."""
SHOWN_VERSIONS = 12


class Offered(NamedTuple):
    """The version or the draft that the offered files are made from."""

    version: VersionView | None
    route: str
    draft: Draft
    labels: Labels


def downloads(visit: Visit) -> Values:
    model = visit.model
    is_unsaved = check.is_unsaved(model) and not (model.rule and model.rule.is_guaranteed)
    offered = _offered(visit)
    return {"offered": offered, "is_unsaved": is_unsaved, "has_drifted": has_drifted(visit, offered.draft)}


def trial(visit: Visit) -> Values:
    offered = _offered(visit).draft
    return {"trial": visit.address.outcome, "is_calibrated": offered.is_calibrated and not has_drifted(visit, offered)}


def sorting(visit: Visit) -> Values:
    return kept(visit) | {"unknown": int(_offered(visit).labels.unknown.sum())}


def kept(visit: Visit) -> Values:
    """Count the images that the sorted download keeps at the address's `percent`.

    That is the lowest reliability to keep or, if reliabilities are not calibrated, the share of images to leave out,
    the least sure first.
    """
    offered, address = _offered(visit), visit.address
    least, labels = address.share if address.percent else 0, offered.labels
    if least and not offered.draft.is_calibrated:
        least = float(np.quantile(labels.reliability, least, method="higher"))
    count = 0 if least is None else int(np.sum((labels.reliability >= least) & ~labels.unknown))
    zipped = count + address.unknown * int(labels.unknown.sum())
    return {"offered": offered, "least": least, "count": count, "zipped": zipped, "total": len(labels.labels)}


def smaller_files(visit: Visit) -> Values:
    offered = _offered(visit)
    saved = offered.version.id if offered.version else versions.saved_as(visit.workspace, visit.model.id, visit.draft)
    made = conversions.browse(visit.workspace, saved) if saved else []
    networks = assessing.networks(offered.draft)
    return {"offered": offered, "made": {view.precision: view for view in made}, "networks": networks}


def history(visit: Visit) -> Values:
    """Show the model's versions. If the address names one, also show its labels that answers have contradicted."""
    workspace, model, opened = visit.workspace, visit.model, named_version(visit, visit.address.version)
    found = predictions.contradictions(predictions.of_version(workspace, opened.id)).items if opened else []
    answered = visit.draft.evidence.rows([each.sha256 for each in found])
    return {
        "versions": versions_of(workspace, model.id, visit.address.page),
        "size": SHOWN_VERSIONS,
        "is_saved": versions.saved_as(workspace, model.id, visit.draft),
        "opened": opened,
        "contradicted": [(each, *visit.images(answered[each.sha256][:1])) for each in found if each.sha256 in answered],
    }


def versions_of(workspace: Workspace, model_id: str, page: int = 1) -> list[jobs.JobView]:
    listed = jobs.browse(workspace, model_id=model_id, offset=(page - 1) * SHOWN_VERSIONS, limit=SHOWN_VERSIONS)
    return [measurements.with_measurement(workspace, each) for each in listed.items if each.version]


def has_drifted(visit: Visit, version: Draft) -> bool:
    """Say whether later images have drifted since a version was made."""
    return version.evidence.period_began != visit.draft.evidence.period_began


def _offered(visit: Visit) -> Offered:
    """Offer the version that the address names, or else the draft. If only a saved version is proved, offer that."""
    model, version = visit.model, named_version(visit, visit.address.version)
    if not visit.address.version and not (model.rule and model.rule.is_guaranteed):
        version = check.proved_version(model)
    if not version:
        return Offered(None, f"/models/{model.id}", visit.draft, visit.draft.labels)
    frozen = drafts.of_version(visit.workspace, version.id)
    return Offered(version, f"/jobs/{version.id}", frozen.saved, frozen.answered_labels)


def named_version(visit: Visit, key: str) -> VersionView | None:
    found = next((each for each in visit.model.versions if each.id == key), None)
    if not found and key not in ("", DRAFT):
        raise NotFound("version of this model")
    return found
