"""The living model through a real server, on made-up evidence of the real shape. Prints Markdown.

python -m benchmarks.living [IMAGES ...] [--answers 1000] [--timed 100] [--models 20]
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import httpx
import numpy as np
import psutil
import typer

from acclimate.core.contract.answers import Answer
from acclimate.core.learning.evidence import Evidence
from acclimate.tasks.datasets import datasets
from acclimate.tasks.jobs import jobs, lifecycle
from acclimate.tasks.models import answers
from acclimate.tasks.models.publishing import publish
from acclimate.tasks.store.columns import now
from acclimate.tasks.store.workspace import Workspace
from benchmarks import made_up
from benchmarks.running import serving

CLASSES, SOURCE_IMAGES = 30, 1500
BACKBONE_BYTES = 372 * 10**6  # SigLIP's


def add_model(workspace: Workspace, images: int, taught: int, salt: str = "", backbone_bytes: int = 1000) -> str:
    """Return the route of a new model that has `taught` true answers."""
    source, target = made_up.images(SOURCE_IMAGES, CLASSES, "source"), made_up.images(images, CLASSES, "target", salt)
    with workspace.transaction() as session:
        source_id = datasets.add_stored(session, source, "Source", "source")
        target_id = datasets.add_stored(session, target, "Target", "target")
    with workspace.scratch_folder() as out:
        made_up.write_evidence(out, source, target, backbone_bytes=backbone_bytes)
        attempt = lifecycle.claim(workspace, (job := jobs.submit(workspace, source_id, target_id)).id)
        assert attempt
        publish(attempt, out)
        evidence = Evidence(out.joinpath)
        rows = evidence.sample[~evidence.is_test[evidence.sample]][:taught].tolist()
        labels = {evidence.sha256(row): made_up.truth(evidence.paths[row].as_py()) for row in rows}
    with workspace.transaction() as session:
        answers.record(session, target_id, [Answer(*each, "picked", now(), "seat ") for each in labels.items()])
    return f"/models/{job.model_id}"


def connect(url: str) -> httpx.Client:
    hooks: dict[str, list[Callable[..., Any]]] = {"response": [httpx.Response.raise_for_status]}
    return httpx.Client(base_url=f"{url}/api/v1", timeout=600, trust_env=False, event_hooks=hooks)


def teach(client: httpx.Client, model: str, count: int) -> list[float]:
    """Return the seconds from each answer until both the next question and a page of the new labels have come."""
    image, seconds = client.post(f"{model}/question").json()["image"], []
    for _ in range(count):
        start, labels = time.perf_counter(), {image["sha256"]: made_up.truth(image["path"])}
        image = client.post(f"{model}/answers", json={"labels": labels}).json()["image"]
        client.get(f"{model}/predictions")
        seconds.append(time.perf_counter() - start)
    return seconds


def download(client: httpx.Client, model: str, storage: Path) -> tuple[float, int]:
    """Return the seconds to the first byte of a new version's model, and the bytes that the version adds."""

    def stored() -> int:
        return sum(file.stat().st_size for file in storage.glob("*/*"))

    before, start = stored(), time.perf_counter()
    with client.stream("GET", f"{model}/files/model.onnx") as response:
        next(response.iter_raw())
        return time.perf_counter() - start, stored() - before


def main(
    images: Annotated[list[int] | None, typer.Argument()] = None,
    answers: int = 1000,
    timed: int = 100,
    models: Annotated[int, typer.Option(help="Of the first size, for the memory.")] = 20,
    backbone_bytes: int = BACKBONE_BYTES,
) -> None:
    sizes = images or [10_000, 30_000]
    with tempfile.TemporaryDirectory() as name:
        workspace = Workspace(Path(name))
        large = {size: add_model(workspace, size, answers, "", backbone_bytes) for size in sizes}
        many = [large[sizes[0]], *(add_model(workspace, sizes[0], answers, str(at)) for at in range(1, models))]
        with serving("serve", "--no-worker", home=workspace.home) as (url, pid), connect(url) as client:
            print("| Images | Answer: median | 95th percentile | Download's first byte | One more version |")
            print("|---|---|---|---|---|")
            for size, model in large.items():
                median, slow = np.quantile(teach(client, model, timed), [0.5, 0.95])
                seconds, added = download(client, model, workspace.home / "storage")
                print(f"| {size:,} | {median:.2f} s | {slow:.2f} s | {seconds:.1f} s | {added / 1e6:.2f} MB |")
            memory = []
            for model in many * 2:
                teach(client, model, 2)
                client.get(model)
                memory.append(psutil.Process(pid).memory_info().rss)
    print(f"\nWith {models} models of {sizes[0]:,} images in turn, the web process took {max(memory) / 1e9:.2f} GB.")


if __name__ == "__main__":
    typer.run(main)
