"""The step Adapt: the target's images under their labels, and how the job came to those."""

from acclimate.app.pages.model.visit import Values, Visit
from acclimate.app.pages.settings_form import flattened
from acclimate.core.contract.methods import UNTRAINED, method_summaries
from acclimate.core.learning import assessing
from acclimate.core.learning.predictions import SORT_COLUMNS, chosen
from acclimate.core.learning.selections import selections
from acclimate.core.report.writing import figures


def gallery(visit: Visit) -> Values:
    positions = chosen(visit.draft, visit.address.selection).tolist()
    return {
        "report": assessing.report(visit.draft),
        "images": visit.images(visit.paged(positions)),
        "total": len(positions),
        "ranks": visit.ranks(),
        "methods": selections(visit.draft),
        "columns": SORT_COLUMNS,
    }


def selection(visit: Visit) -> Values:
    return {"methods": selections(visit.draft)}


def plots(visit: Visit) -> Values:
    return {"figures": figures(visit.draft)}


def details(visit: Visit) -> Values:
    report = assessing.report(visit.draft)
    return {"report": report, "summaries": method_summaries() | UNTRAINED, "settings": flattened(report.config)}
