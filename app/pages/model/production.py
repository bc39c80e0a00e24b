"""The tabs of the step Use for a model at work: its later images, going live, and its model servers."""

from acclimate.app.pages.model.use import has_drifted, named_version
from acclimate.app.pages.model.visit import Values, Visit
from acclimate.tasks.accounts import server_tokens
from acclimate.tasks.datasets import datasets
from acclimate.tasks.errors import NotFound
from acclimate.tasks.models import arrivals, drafts, live

SHOWN_ARRIVALS = 24


def later_images(visit: Visit) -> Values:
    """Show the model's arrivals, and the skipped files of a new upload if the address names one."""
    found, upload = arrivals.browse(visit.workspace, visit.model.id), visit.address.upload
    return {
        "arrivals": found,
        "shown": found.items[::-1][(visit.address.page - 1) * SHOWN_ARRIVALS :][:SHOWN_ARRIVALS],
        "size": SHOWN_ARRIVALS,
        "lacks_tests": visit.draft.evidence.current_from >= len(found.items),
        "skipped": datasets.skipped(visit.workspace, upload) if upload else [],
    }


def going_live(visit: Visit) -> Values:
    if not (version := named_version(visit, visit.address.version)):
        raise NotFound("version of this model")
    present = named_version(visit, visit.model.live_version or "")
    return {
        "version": version,
        "live": present,
        "against": live.against_live(visit.workspace, version.id),
        "has_drifted": has_drifted(visit, drafts.of_version(visit.workspace, version.id).saved),
    }


def servers(visit: Visit) -> Values:
    return {"tokens": server_tokens.browse(visit.workspace, visit.model.id), "secret": visit.address.secret}
