"""A model's routes with 10,000 target images and with 1,000,000, through a real server on made-up evidence.

python -m benchmarks.scale [--postgresql postgresql://USER@HOST/postgres]
"""

import os
import tempfile
import time
import uuid
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from typing import Annotated

import typer
from sqlalchemy import create_engine, make_url

from acclimate.core.learning.predictions import SORT_COLUMNS
from acclimate.tasks.store.workspace import Workspace
from benchmarks.living import add_model, connect, teach
from benchmarks.made_up import truth
from benchmarks.running import serving

ANSWERS, REPEATS = 100, 5
"""So many teach, and as many measure."""
FILTERS: tuple[dict[str, str | bool], ...] = ({}, {"label": "class 3"}, {"unknown": False}, {"selected": True})


def timed(action: Callable[[], object], repeats: int = 1) -> float:
    """Return the median, in milliseconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(1000 * (time.perf_counter() - start))
    return median(times)


def new_database(server_url: str) -> str:
    name = f"acclimate_scale_{uuid.uuid4().hex[:8]}"
    with create_engine(server_url, isolation_level="AUTOCOMMIT").connect() as server:
        server.exec_driver_sql(f"CREATE DATABASE {name}")
    return make_url(server_url).set(database=name).render_as_string(hide_password=False)


def measure(home: Path, images: int, database_url: str | None) -> dict[str, float]:
    os.environ["ACCLIMATE_DATABASE_URL"] = database_url or ""
    model = add_model(Workspace(home, database_url=database_url), images, ANSWERS)
    with serving("serve", "--no-worker", home=home) as (url, _), connect(url) as client:
        opening = timed(partial(client.get, f"{model}/predictions"))
        batch = client.post(f"{model}/batches", json={"purpose": "measure", "size": ANSWERS}).json()
        labels = {each["image"]["sha256"]: truth(each["image"]["path"]) for each in batch["images"]}
        client.post(f"/batches/{batch['id']}/answers", json={"labels": labels})
        pages = [
            timed(partial(client.get, f"{model}/predictions", params=chosen | {"sort": sort, "descending": down}))
            for chosen, sort, down in product(FILTERS, (*SORT_COLUMNS, "doubt"), (False, True))
        ]
        routes = {"The model's figures": "", "An image's evidence": "/predictions/0", "Each class's scores": "/scores"}
        return {
            "The first page of labels after a start": opening,
            f"A page of labels, the median of {len(pages)}": median(pages),
            "A page of labels, the slowest": max(pages),
            **{name: timed(partial(client.get, model + route), REPEATS) for name, route in routes.items()},
            "From an answer to new labels and the next question": 1000 * median(teach(client, model, REPEATS)),
            "Dealing a batch": timed(partial(client.post, f"{model}/batches")),
            "Saving a version": timed(partial(client.post, f"{model}/versions")),
            "Deleting the model": timed(partial(client.delete, model)),
        }


def main(
    postgresql: Annotated[str | None, typer.Option(help="A server in which to make a database for each size.")] = None,
    small: int = 10_000,
    large: int = 1_000_000,
) -> None:
    with tempfile.TemporaryDirectory() as name:
        few, many = (measure(Path(name, str(n)), n, postgresql and new_database(postgresql)) for n in (small, large))
    print(f"| Milliseconds | {small:,} images | {large:,} images | Ratio |\n|---|---|---|---|")
    for name in few:
        print(f"| {name} | {few[name]:,.0f} | {many[name]:,.0f} | {many[name] / few[name]:.1f} |")


if __name__ == "__main__":
    typer.run(main)
