"""The dialog for one image: its label, who answered what, and the evidence."""

from acclimate.app.pages.model.visit import Values, Visit
from acclimate.core.learning.predictions import explain
from acclimate.core.learning.selections import selections
from acclimate.tasks.labelling import answering
from acclimate.tasks.models import predictions


def image(visit: Visit) -> Values:
    draft, address = visit.draft, visit.address
    position = predictions.existing(draft, address.image or 0)
    why, is_gallery = explain(draft, position), address.step in ("", "adapt")
    history = [each for each in visit.living.answers if each.sha256 == why.prediction.sha256]
    shown = predictions.Shown(draft, draft, None)
    return {
        "why": why,
        "answer": answering.described(history, draft.classes, visit.person).get(why.prediction.sha256),
        "ranks": visit.ranks(),
        "methods": selections(draft),
        "adjacent": predictions.adjacent(shown, address.selection, position) if is_gallery else None,
    }
