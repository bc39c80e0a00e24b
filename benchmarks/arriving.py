"""How long 100 later images take to get their labels in a model of 10,000, against only embedding them.

python -m benchmarks.arriving DATA WORK

The model is a real job's, on the supermarket's fruit. Noisy copies of its features fill it up. It joins the studio's
fruit through a real server and its worker, so leave the machine alone meanwhile.
"""

import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
import typer

from acclimate.core.arrays import Floats
from acclimate.core.contract.arrivals import Newcomer
from acclimate.core.contract.classes import named_source
from acclimate.core.contract.config import JobConfig
from acclimate.core.data.carrying import with_later
from acclimate.core.data.imageset import ImageSet
from acclimate.core.export.neck import DEPARTURE_WIDTH
from acclimate.core.features.cache import CLEAN, FeatureCache
from acclimate.core.learning.evidence import Evidence
from acclimate.core.pipeline import joining
from acclimate.core.pipeline.job import run_job
from acclimate.tasks.datasets import datasets
from acclimate.tasks.jobs import jobs, lifecycle
from acclimate.tasks.models.publishing import publish
from acclimate.tasks.store.columns import now
from acclimate.tasks.store.workspace import Workspace
from benchmarks import made_up
from benchmarks.cases import Case
from benchmarks.living import connect
from benchmarks.running import serving
from benchmarks.runs import loaded_once

IMAGES, LATER = 10_000, 100


def _noisy_copies(evidence: Evidence, number: int, images: list[object], *_: object) -> tuple[Floats, Floats]:
    random, features = np.random.default_rng(0), evidence.network(number).features
    copies = features[random.integers(len(features), size=len(images))]
    copies[:, :-2] += random.normal(0, 0.03, copies[:, :-2].shape)
    return copies, np.zeros((len(images), DEPARTURE_WIDTH), np.float32)


def main(data: Path, work: Path, cache: Path | None = None, rounds: int = 3) -> None:
    job = Case("fruit", "studio", "supermarket").job(data, JobConfig(mixed_precision=False))[0]
    later = sorted((replace(each, label=None) for each in job.source.images), key=lambda each: each.sha256)
    job, filling = (
        replace(job, source=named_source(job.source.classes)),
        made_up.images(IMAGES - len(job.target.images), 1, "target"),
    )
    with tempfile.TemporaryDirectory() as name:
        (first := Path(name, "first")).mkdir()
        run_job(job, first, cache or work / "cache", lambda _: None)
        with patch.object(joining, "_embed", _noisy_copies):
            newcomers, filled = [Newcomer(e, "review", "Copies", now()) for e in filling.images], Path(name, "filled")
            joining.join(Evidence(first.joinpath), newcomers, shutil.copytree(first, filled), lambda _: None)
        workspace = Workspace(Path(name, "home"))
        with workspace.transaction() as session:
            source_id = datasets.add_stored(session, job.source, "Names", "source")
            target_id = datasets.add_stored(session, with_later(job.target, filling.images), "Target", "target")
        attempt = lifecycle.claim(workspace, (submitted := jobs.submit(workspace, source_id, target_id, job.config)).id)
        assert attempt and publish(attempt, filled)
        caches = [FeatureCache(Path(name), loaded_once(each, job.config.image_size)) for each in job.config.encoders]
        joined, embedded, route = [], [], f"/models/{submitted.model_id}"
        with serving("serve", home=workspace.home) as (url, _), connect(url) as client:
            # The first, of one image, starts the worker's fork server, as a model's own job would have.
            for images in [later[-1:], *(later[at * LATER :][:LATER] for at in range(rounds))]:
                dataset = datasets.add_images(workspace, ImageSet(tuple(images)), "Later", "target")
                start = time.perf_counter()
                client.post(f"{route}/arrivals", json={"dataset_id": dataset.id})
                while client.get(f"{route}/arrivals").json()["waiting"]:
                    time.sleep(0.5)
                client.get(f"{route}/predictions")
                joined.append((middle := time.perf_counter()) - start)
                for each in caches:
                    list(each.embed(images, [CLEAN]))
                embedded.append(time.perf_counter() - middle)
    ratios = np.divide(joined[1:], embedded[1:])
    print(f"Joining: {median(joined[1:]):.1f} s. Embedding: {median(embedded[1:]):.1f} s. Ratios: {ratios.round(2)}")


if __name__ == "__main__":
    typer.run(main)
