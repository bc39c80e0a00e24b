"""`acclimate live`."""

import typer

from acclimate.app.local.terminal import printable
from acclimate.app.settings import load_settings
from acclimate.core.errors import AcclimateError
from acclimate.tasks.models import live, models


def run(model: str, number: int | None, *, back: bool, override: bool) -> None:
    """Show or change the live version of `model`, which is a name or an id."""
    workspace = load_settings().workspace()
    found = [each for each in models.browse(workspace, limit=None).items if model in (each.id, each.name)]
    if len(found) != 1:
        advice = "Several projects have a model of that name. Give its id." if found else "Give its name or its id."
        raise AcclimateError("not_found", f"The app on this machine has no single model '{model}'. {advice}")
    model_id, ids = found[0].id, {each.number: each.id for each in found[0].versions}
    if back:
        live.go_back(workspace, model_id)
    elif number is not None:
        if number not in ids:
            raise AcclimateError("not_found", f"The model has no version {number}.")
        against = live.against_live(workspace, ids[number])
        live.go_live(workspace, model_id, ids[number], override=override)
        if against:
            typer.echo(printable(against.reason))
    live_id = models.summary(workspace, model_id).live_version
    numbers = [number for number, key in ids.items() if key == live_id]
    typer.echo(f"Version {numbers[0]} is live." if numbers else "No version is live.")
