"""The only routes that a model server's token opens. The guard has named its model."""

from typing import Annotated

from fastapi import APIRouter, Depends, Form, Response, UploadFile
from fastapi.responses import StreamingResponse
from pydantic import Json

from acclimate.app.access.routing import SERVING, BoundedRoute, Here
from acclimate.tasks.downloads import files
from acclimate.tasks.errors import NotFound
from acclimate.tasks.models import arrivals, models
from acclimate.tasks.store import viewers


class _SendingRoute(BoundedRoute):
    most_bytes = 65 * 2**20  # `serve-model` sends 64 MiB of images at most


router = APIRouter(tags=["serving"], route_class=_SendingRoute)


async def _model_id() -> str:
    return viewers.current().served_model


Served = Annotated[str, Depends(_model_id)]


@router.get(f"{SERVING}live")
def get_live_version(workspace: Here, model_id: Served) -> files.ModelFile | None:
    live = models.summary(workspace, model_id).live_version
    return files.described(workspace, live) if live else None


@router.get(f"{SERVING}live/{{version_id}}", response_class=StreamingResponse)
def download_live_version(workspace: Here, model_id: Served, version_id: str) -> Response:
    if models.summary(workspace, model_id).live_version != version_id:
        raise NotFound("live version")
    size, content = files.model_bytes(workspace, version_id)
    return StreamingResponse(content, media_type="application/octet-stream", headers={"Content-Length": str(size)})


@router.post(f"{SERVING}images")
def receive_images(
    workspace: Here, model_id: Served, files: list[UploadFile], images: Annotated[Json[list[arrivals.Sent]], Form()]
) -> dict[str, int]:
    """Send images from a model server to its model. `images` is a JSON list that describes each of the `files`."""
    arrivals.receive(workspace, model_id, [each.file for each in files], images)
    return {"received": len(files)}
