"""The pages for data sets, workers, the user's account and the team."""

from acclimate.app.pages.templating import render
from acclimate.app.pages.views import PageNumber
from acclimate.tasks.accounts import accounts, credentials, projects
from acclimate.tasks.datasets import datasets
from acclimate.tasks.jobs import counts, roster
from acclimate.tasks.store import viewers
from acclimate.tasks.store.queries import PAGE_SIZE
from acclimate.tasks.store.records import SHARED
from acclimate.tasks.store.workspace import Workspace


def dataset_list(workspace: Workspace, page: PageNumber = 1) -> str:
    listed = datasets.browse(workspace, offset=(page - 1) * PAGE_SIZE)
    return render("dataset_list", datasets=listed, page=page, size=PAGE_SIZE)


def worker_list(workspace: Workspace) -> str:
    return render("worker_list", workers=roster.browse(workspace), queued=counts.of_jobs(workspace).jobs["queued"])


def own_account(workspace: Workspace, account: str | None, reply: credentials.NewToken | None = None) -> str:
    tokens = credentials.tokens(workspace, account) if account else []
    admins = [each.name for each in accounts.browse(workspace) if each.is_admin]
    return render("account", name=account, admins=admins, tokens=tokens, fresh=reply and reply.token)


def team(workspace: Workspace, account: str | None, changed: str | None = None) -> str:
    """Render the team page. `changed` is the account that was just given a password."""
    if not account:
        return own_account(workspace, account)
    viewers.require_admin()
    return render(
        "team",
        accounts=accounts.browse(workspace),
        projects=projects.browse(workspace),
        shared=SHARED,
        longest_name=projects.LONGEST_NAME,
        changed=changed,
    )
