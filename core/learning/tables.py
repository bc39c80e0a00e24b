"""The rows of a user's table as answers. A table does not say how its images were drawn, so the model works it out."""

from datetime import datetime

from acclimate.core.contract.answers import Answer, Draw
from acclimate.core.contract.tables import ByHash
from acclimate.core.learning.draft import Draft
from acclimate.core.learning.questions import MOST_PICKED, ask

USUAL_COUNT = 20
"""So many images are asked for at once, unless the user says otherwise."""


def teaching_answers(draft: Draft, labels: ByHash, now: datetime) -> list[Answer]:
    """Turn a table that teaches into answers.

    If `draft` would have asked about most of the images, those count as picked. Otherwise the user chose them.
    """
    rows = ask(draft, min(max(len(labels), USUAL_COUNT), MOST_PICKED))
    said = {draft.evidence.sha256(row): draft.classes[draft.labels.labels[row]].id for row in rows}
    picked = [Answer(key, labels[key], "picked", now, predicted=said[key]) for key in said if key in labels]
    if 2 * len(picked) <= min(len(labels), MOST_PICKED):
        picked, said = [], {}
    return picked + [Answer(key, label, "table", now) for key, label in labels.items() if key not in said]


def measuring_answers(draft: Draft, labels: ByHash, now: datetime) -> list[Answer]:
    """Turn a table that measures into answers.

    One that adds only test images came from the model's own list, and any other was drawn at random. The list for a
    goal has only the surest images. As a random sample they would flatter the model, so test images count in their
    order.
    """
    tests = set(map(draft.evidence.sha256, draft.queue.rows))
    new = (key for key in labels if key not in draft.answers)
    draw: Draw = "check" if tests.issuperset(new) and not tests.isdisjoint(labels) else "scoring"
    return [Answer(key, label, draw, now) for key, label in labels.items()]
