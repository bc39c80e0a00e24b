"""The REST API. A route only translates between HTTP and one function in `tasks`."""

from fastapi import Depends, FastAPI

from acclimate.app.access.routing import PREFIX, in_project
from acclimate.app.rest import (
    datasets,
    errors,
    jobs,
    labelling,
    models,
    production,
    results,
    serving,
    team,
    tokens,
    uploads,
)
from acclimate.tasks.errors import Problem
from acclimate.tasks.store.workspace import Workspace


def mount(api: FastAPI, workspace: Workspace) -> None:
    api.state.workspace = workspace
    errors.install(api)
    for routes in (uploads, datasets, jobs, models, results, labelling, production, serving, team, tokens):
        api.include_router(
            routes.router, prefix=PREFIX, dependencies=[Depends(in_project)], responses={"4XX": {"model": Problem}}
        )
    # Otherwise the pages, which come next, would answer a mistyped route in their own way.
    api.mount(PREFIX, errors.no_such_route)
