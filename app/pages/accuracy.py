"""A job's tab for what was measured, and for its target's answers."""

from collections import Counter

from acclimate.app.pages.templating import render
from acclimate.app.pages.views import PageId
from acclimate.tasks.jobs import jobs
from acclimate.tasks.labelling import answering as answers
from acclimate.tasks.models import measurements, predictions
from acclimate.tasks.store.queries import PAGE_SIZE
from acclimate.tasks.store.workspace import Workspace

MATRIX_CLASSES = 20


def by_class(workspace: Workspace, job_id: PageId, cell: int | None = None) -> str:
    """`cell` is the first position in the cell of the confusion matrix whose images are open."""
    scores = measurements.scores(workspace, job_id)
    mistakes = [each for each in scores.confusion if each.answer != each.label]
    wanted = [name for each in [*mistakes, *scores.confusion] for name in (each.answer, each.label) if name is not None]
    opened = next((each for each in scores.confusion if cell in each.positions), None)
    images = predictions.Predictions(workspace, job_id).at(opened.positions[:PAGE_SIZE]) if opened else []
    return render(
        "by_class",
        job=jobs.get(workspace, job_id),
        scores=scores,
        names=sorted(list(dict.fromkeys(wanted))[:MATRIX_CLASSES]),
        cells={(each.answer, each.label): each for each in scores.confusion},
        opened=opened,
        images=images,
    )


def target_answers(workspace: Workspace, job_id: PageId, account: str | None) -> str:
    job = jobs.get(workspace, job_id)
    given = answers.of_target(workspace, job.target_id).values()
    disputes = [each for each in given if each.is_disputed]
    images = predictions.Predictions(workspace, job_id).by_hash([each.sha256 for each in disputes[:PAGE_SIZE]])
    return render(
        "answers",
        job=job,
        counts=Counter(each.purpose for each in given),
        own=Counter(vote.draw for each in given for vote in each.votes if vote.author == account),
        disputes=disputes,
        images=images,
        lineage=learning.lineage(workspace, job_id),
    )
