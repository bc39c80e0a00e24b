"""Two succeeded jobs side by side."""

from app.pages.settings_form import flattened
from app.pages.templating import render
from app.pages.views import PageNumber
from tasks import jobs, predictions, results, reviews
from tasks.workspace import Workspace

SHOWN_DISAGREEMENTS = 16


def side_by_side(workspace: Workspace, a: str, b: str, page: PageNumber = 1) -> str:
    sides = [
        {
            "job": jobs.get(workspace, job_id),
            "report": (report := results.report(workspace, job_id)),
            "settings": flattened(report.config),
            "check": reviews.latest_check(workspace, job_id),
            "figures": {figure.title: figure for figure in results.figures(workspace, job_id)},
        }
        for job_id in (a, b)
    ]
    offset = (page - 1) * SHOWN_DISAGREEMENTS
    disagreements = predictions.disagreements(workspace, a, b, offset=offset, limit=SHOWN_DISAGREEMENTS)
    return render("comparison", sides=sides, disagreements=disagreements, page=page, size=SHOWN_DISAGREEMENTS)
