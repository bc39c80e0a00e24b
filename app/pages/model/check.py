"""The step Check: the goal, the test images that prove or measure, and the images behind each figure.

Nothing here spends a try. Only the button that starts a check does.
"""

from collections import defaultdict
from operator import attrgetter
from string import ascii_lowercase

import numpy as np

from acclimate.app.pages.model import teach
from acclimate.app.pages.model.visit import Values, Visit
from acclimate.core.contract.classes import numbers_of
from acclimate.core.contract.goals import Rule
from acclimate.core.learning import assessing
from acclimate.core.learning.draft import Draft
from acclimate.core.learning.head import Decisions
from acclimate.core.learning.predictions import Prediction
from acclimate.core.measuring.accuracy import LEAST_IMAGES
from acclimate.tasks.labelling import batches
from acclimate.tasks.models import drafts, measurements, versions
from acclimate.tasks.models.models import GoalView, ModelDetail, VersionView

MATRIX_CLASSES = 20
USUAL_ERRORS = (0.05, 0.1, 0.2, 0.3)


def goal(visit: Visit) -> Values:
    draft, judged, wanted = visit.draft, _judged(visit), visit.model.goal
    scores = assessing.scores(draft)
    mistakes = [each for each in scores.confusion if each.answer != each.label]
    confused = dict.fromkeys(
        name for each in [*mistakes, *scores.confusion] for name in (each.answer, each.label) if name
    )
    return {
        "rule": judged.rule,
        "is_frozen": judged is not draft,
        "is_left_behind": judged.head.key != draft.head.key,
        "is_unsaved": is_unsaved(visit.model),
        "error": _proposed(draft, wanted, None),
        "recall": _proposed(draft, wanted, (wanted and wanted.class_name) or draft.names[0]),
        "scores": scores,
        "uncounted": len(draft.queue.rows) - len(draft.queue.waiting()) - draft.queue.counted().sum(),
        "confused": sorted(list(confused)[:MATRIX_CLASSES]),
        "cells": {(each.answer, each.label): each for each in scores.confusion},
        **_counts(draft),
    }


def forecast(visit: Visit) -> Values:
    share, name = visit.address.share, visit.address.label
    if not share or share == 1:
        return {"outlook": None}
    outlook = versions.forecast(visit.draft, (None, share, name) if name else (share, None, None))
    return {"outlook": outlook, **_counts(visit.draft)}


def testing(visit: Visit) -> Values:
    """Show the batch that the person was dealt. The classes keep their order, so that it hints at no answer."""
    workspace, draft, purpose = visit.workspace, visit.draft, visit.address.purpose
    batch = batches.current(workspace, visit.model.id, visit.person)
    waiting = [each.image for each in batch.waiting] if batch and batch.purpose == purpose else []
    labeller = (
        drafts.of_version(workspace, batch.job_id).saved if batch and batch.job_id and purpose == "check" else draft
    )
    numbers, groups = numbers_of(draft.classes), defaultdict[str, list[Prediction]](list)
    for image in waiting:  # a class may have been renamed or merged since the check began
        groups[draft.names[numbers[labeller.classes[labeller.names.index(image.label)].id]]].append(image)
    check = _judged(visit).check if purpose == "check" else None
    return {
        "batch": batch,
        "waiting": waiting,
        "groups": dict(sorted(groups.items())),
        "letters": iter(ascii_lowercase),
        "rule": check and check.rule,
        "is_behind": check and waiting and len(check.waiting) and check.waiting[0] != waiting[0].position,
        "contrast": measurements.contrast(workspace, visit.address.a, visit.address.b)
        if purpose == "compare"
        else None,
        **_counts(draft),
        **teach.choices(visit, draft.names),
    }


def behind(visit: Visit) -> Values:
    """List the images behind the goal's proof, or behind the measurement or a part of it. The mistakes come first."""
    address, draft = visit.address, _judged(visit) if visit.address.purpose == "check" else visit.draft
    if address.purpose == "check" and draft.check:
        rows, answered = draft.check.counted, dict(zip(draft.queue.rows, draft.queue.truths, strict=True))
        labels, truths = Decisions.of(draft.unseen_scores(rows)).labels, np.array([answered[row] for row in rows], int)
    else:
        rows, labels, truths = assessing.Tested.of(draft)
    found = [
        (int(row), draft.names[truth] if truth >= 0 else None, draft.names[said])
        for row, said, truth in zip(rows, labels, truths, strict=True)
        if address.truth in (None, truth) and address.said in (None, said)
    ]
    shown = visit.paged(sorted(found, key=lambda each: each[1] == each[2]))
    return {
        "found": [(image, *each[1:]) for image, each in zip(visit.images(e[0] for e in shown), shown, strict=True)],
        "total": len(found),
        "right": sum(answer == label for _, answer, label in found),
    }


def proved_version(model: ModelDetail) -> VersionView | None:
    """Return the version that has what the latest check proves today, if that has been saved."""
    checked = next((each.number for each in model.versions if each.id == model.checked_version), None)
    if not (checked and model.check and model.check.is_guaranteed):
        return None
    proof = attrgetter("error", "class_name", "threshold", "answers")
    later = (each for each in reversed(model.versions) if each.number >= checked)
    return next((each for each in later if each.rule and proof(each.rule) == proof(model.check)), None)


def is_unsaved(model: ModelDetail) -> bool:
    return bool(model.check and model.check.is_guaranteed and not proved_version(model))


def _judged(visit: Visit) -> Draft:
    """Return the head that the latest check froze, unless the draft has been tried in another way since."""
    draft, frozen = visit.draft, versions.under_check(visit.workspace, visit.living.model)
    if not (frozen and frozen.rule) or frozen.rule.state == "unchecked":
        return draft
    return draft if frozen.head.key != draft.head.key and draft.rule and draft.rule.state != "unchecked" else frozen


def _proposed(draft: Draft, wanted: GoalView | None, name: str | None) -> Rule | None:
    """Forecast the model's own goal of that kind, or else the strictest usual one that seems within reach."""
    errors = [wanted.error] if wanted and wanted.class_name == name else USUAL_ERRORS
    rules = [versions.forecast(draft, (error, None, name)) for error in errors]
    return next(
        (each for each in rules if each and each.state == "checking" and each.more_answers <= len(draft.queue.rows)),
        rules[0],
    )


def _counts(draft: Draft) -> Values:
    queue = draft.queue
    return {"tests": len(queue.rows), "untested": len(queue.waiting()), "lacking": LEAST_IMAGES - queue.counted().sum()}
