"""The step Teach: the next question, the answers so far, the classes and the tables."""

from collections import Counter, defaultdict
from string import digits

from acclimate.app.pages.model.visit import Values, Visit
from acclimate.app.pages.tables import attached
from acclimate.core.contract.classes import numbers_of
from acclimate.core.learning.draft import Draft
from acclimate.core.learning.predictions import explain
from acclimate.core.learning.questions import to_review
from acclimate.tasks.labelling import answer_tables, answering, batches
from acclimate.tasks.labelling.answering import Search
from acclimate.tasks.models import predictions

DIGITS = digits[1:]
EXAMPLES = 3


def question(visit: Visit) -> Values:
    """Show the next question. A few classes keep their order and keys; if there are many, likely ones come first."""
    draft, names, asked = visit.draft, visit.draft.names, None
    if visit.address.asked is not None:
        why = explain(draft, predictions.existing(draft, visit.address.asked))
        asked = why.prediction
        if len(names) > len(DIGITS) + 1:
            names = list(dict.fromkeys([*dict(why.top_classes), *why.votes.values(), *names]))
    tests, doubtful = to_review(draft)
    is_test = asked and draft.evidence.is_test[asked.position]
    return {"asked": asked, "is_test": is_test, "to_review": len(tests) + doubtful.sum(), **choices(visit, names)}


def choices(visit: Visit, names: list[str]) -> Values:
    """Return the template's values for offering the classes `names`, and for undoing the last answer."""
    draft, undoable = visit.draft, answering.undoable(visit.workspace, visit.model.target_id, visit.person)
    rows = draft.evidence.rows(undoable[:1])
    last = visit.images(int(each[0]) for each in rows.values())
    return {
        "names": names,
        "keys": shortcuts(names),
        "examples": examples(draft),
        "undone": len(undoable),
        "is_undone_test": any(draft.evidence.is_test[each[0]] for each in rows.values()),
        "last": last,
    }


def shortcuts(names: list[str]) -> dict[str | None, str]:
    """Return each class's shortcut key, with "none of these" under None. No digit means a class of another number."""
    if not any(name[0].isdigit() for name in names):
        return {None: "0", **dict(zip(names, DIGITS, strict=False))}
    initials = [name[0] for name in names]
    return {None: "-", **{name: name for name in names if name.isdigit() and initials.count(name) == 1}}


def examples(draft: Draft) -> dict[str, list[str]]:
    """Return a few images' hashes for each class. The source's come first, since they hold no mistake of the user's."""
    numbers, found = numbers_of(draft.classes), defaultdict[str, list[str]](list)
    answered = ((sha256, each.label) for sha256, each in draft.answers.items() if each.teaches)
    for sha256, class_id in (*(each[1:] for each in draft.evidence.facts.source), *answered):
        if class_id in numbers:
            found[draft.classes[numbers[class_id]].name].append(sha256)
    return {name: each[:: max(1, len(each) // EXAMPLES)][:EXAMPLES] for name, each in found.items()}


def answers(visit: Visit) -> Values:
    address, model = visit.address, visit.model
    search = Search(own=not address.show, disputed=address.show == "disputed", search=address.search)
    search.label, search.no_class = (None, True) if address.label == " " else (address.label, False)
    found = answering.browse(visit.workspace, model.id, visit.person, search, limit=len(visit.living.answers)).items
    found = [each for each in found if address.show != "doubtful" or each.position in model.doubtful_answers]
    return {"found": visit.paged(found), "total": len(found)}


def classes(visit: Visit) -> Values:
    labels = visit.draft.labels
    counts = Counter(labels.labels.tolist()), Counter(visit.draft.answered.truths.tolist())
    return {"examples": examples(visit.draft), "labelled": counts[0], "answered": counts[1]}


def tables(visit: Visit) -> Values:
    measuring = sum(not each.teaches for each in visit.draft.answers.values())
    workspace, model, address = visit.workspace, visit.model, visit.address
    return {
        "tables": answer_tables.browse(workspace, model.id),
        "new": attached(workspace, address.table, address.table_columns, "train", model.target_id, model_id=model.id),
        "answers": len(visit.draft.answers),
        "measuring": measuring,
    }


def look_alikes(visit: Visit) -> Values:
    """Show the images that look like one image or, if none is named, those of no class that may form a new one."""
    if (position := visit.address.like) is None:
        return {"example": None, "similar": visit.images(visit.model.unnamed_class)}
    similar = batches.look_alikes(visit.workspace, visit.model.id, position)
    return {"example": visit.images([position])[0], "similar": similar}
