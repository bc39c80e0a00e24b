"""Health, readiness and Prometheus metrics."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from acclimate.app.access.guard import HEALTH, READY
from acclimate.app.access.routing import Here
from acclimate.core.errors import AcclimateError
from acclimate.tasks.jobs import counts, roster

router = APIRouter(tags=["monitoring"])


@router.get(HEALTH)
async def health() -> dict[str, str]:
    """Report that the web process is alive."""
    return {"status": "ok"}


@router.get(READY)
def ready(workspace: Here) -> JSONResponse:
    """Answer 200 if the database, broker and storage all respond, or else 503. It is public, so it gives no details."""
    probes = {
        "database": lambda: counts.of_jobs(workspace),
        "broker": workspace.broker.check,
        "storage": workspace.storage.read_mark,
    }
    with ThreadPoolExecutor() as pool:  # or their waits would add up
        answers = dict(zip(probes, pool.map(_answers, probes.values()), strict=True))
    return JSONResponse(answers, 200 if all(answers.values()) else 503)


def _answers(probe: Callable[[], object]) -> bool:
    with suppress(AcclimateError, OSError):
        probe()
        return True
    return False


@router.get("/metrics", response_class=Response)
def metrics(workspace: Here) -> Response:
    """Get the metrics for Prometheus. They are read from the database, so one scrape covers all machines."""
    registry, counted = CollectorRegistry(), counts.of_jobs(workspace)
    jobs = Gauge("acclimate_jobs", "Jobs by status.", ["status"], registry=registry)
    for status, count in counted.jobs.items():
        jobs.labels(status).set(count)
    waiting = Gauge("acclimate_oldest_queued_job_seconds", "The age of the oldest queued job.", registry=registry)
    waiting.set(counted.oldest_queued_seconds)
    workers = Gauge("acclimate_workers", "Workers by device and state.", ["device", "state"], registry=registry)
    for worker in roster.browse(workspace):
        workers.labels("gpu" if worker.has_gpu else "cpu", worker.state).inc()
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
