"""A result's pages with 10,000 target images and with 1,000,000.

The example's real result is stretched with made-up predictions, of which only the first few have an image.

python -m benchmarks.scale FOLDER [--postgresql postgresql://USER@HOST/postgres]
"""

import hashlib
import os
import random
import re
import shutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from html import unescape
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Annotated, TypeVar

import typer
from playwright.sync_api import sync_playwright
from sqlalchemy import create_engine, exc, make_url

from acclimate.app.pages.accepting import rule
from acclimate.app.pages.accuracy import by_class, target_answers
from acclimate.app.pages.job import overview
from acclimate.app.pages.result import evidence, gallery, sorting
from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import Job
from acclimate.core.contract.result import PREDICTIONS_FILE, Prediction, read_predictions
from acclimate.core.data.example import write_example
from acclimate.core.data.imageset import ImageRecord, ImageSet
from acclimate.core.data.layouts.layout import label_source
from acclimate.core.data.scan import scan
from acclimate.core.files import written_aside
from acclimate.tasks.datasets import datasets, thumbnails
from acclimate.tasks.jobs import cleanup, jobs, lifecycle
from acclimate.tasks.labelling import answers, batches
from acclimate.tasks.results.predictions import Predictions
from acclimate.tasks.results.publishing import publish
from acclimate.tasks.store import holdings, viewers
from acclimate.tasks.store.records import SHARED
from acclimate.tasks.store.workspace import Workspace
from benchmarks.running import serving

CONFIG = JobConfig(quality="quick", image_size=112)
ANSWERS = 100
"""Random ones, so that the pages show a measurement."""
REPEATS = 5

T = TypeVar("T")


def example(scratch: Path, result: Path) -> tuple[ImageSet, ImageSet]:
    """Its source and its target. Its job runs unless `result` is there."""
    source, target = (scan([domain], scratch) for domain in write_example(scratch))
    source = label_source(source)[0]
    if not result.exists():
        from acclimate.core.pipeline.job import run_job

        (scratch / "out").mkdir()
        run_job(Job(source, target, CONFIG), scratch / "out", scratch / "cache", lambda _: None)
        shutil.move(scratch / "out", result)
    return source, target


def identity(position: int, real: list[Prediction]) -> tuple[str, str]:
    """A path and a hash."""
    made_up = hashlib.sha256(str(position).encode()).hexdigest()
    return f"{position // 1000:04}/{position:07}.jpg", real[position].sha256 if position < len(real) else made_up


def stretched(real: list[Prediction], images: int) -> Iterator[Prediction]:
    """Each is a random real one, with its fractions changed a little so that no two tie."""
    draw = random.Random(0)
    for position in range(images):
        each, (path, sha256), share = draw.choice(real), identity(position, real), draw.uniform(0.9, 1)
        signals = {name: round(v * share, 6) if isinstance(v, float) else v for name, v in each.signals.items()}
        fractions = {name: round(getattr(each, name) * share, 6) for name in ("confidence", "reliability")}
        rank = each.settle_rank if position < len(real) else None
        yield each.model_copy(update=dict(fractions, path=path, sha256=sha256, signals=signals, settle_rank=rank))


def build(folder: Path, images: int, home: Path, database_url: str | None) -> None:
    """A home with the two data sets, and the result to publish in it."""
    workspace = Workspace(home, database_url=database_url)
    if jobs.browse(workspace).items:
        return
    with workspace.scratch_folder() as scratch:
        source, target = example(scratch, folder / "example")
        source_id = datasets.add_images(workspace, source, "Source", "source").id
        holdings.store(workspace, source_id, {image.sha256: image.file for image in target.images})
    real, result = list(read_predictions(folder / "example")), folder / f"result-{images}"
    if not (result / PREDICTIONS_FILE).exists():
        others = shutil.ignore_patterns(PREDICTIONS_FILE)
        shutil.copytree(folder / "example", result, ignore=others, dirs_exist_ok=True)
        with written_aside(result / PREDICTIONS_FILE) as aside, aside.open("w", encoding="utf-8") as lines:
            lines.writelines(f"{each.model_dump_json()}\n" for each in stretched(real, images))
    made_up = ImageSet(tuple(ImageRecord(*identity(at, real), home) for at in range(images)))
    with workspace.transaction() as session:
        target_id = datasets.add_stored(session, made_up, "Target", "target")
    jobs.cancel(workspace, jobs.submit(workspace, source_id, target_id, CONFIG).id)


def republish(result: Path, home: Path, database_url: str | None) -> dict[str, float]:
    """Replace the home's job."""
    workspace = Workspace(home, database_url=database_url)
    [old] = jobs.browse(workspace).items
    deleting = timed(partial(cleanup.delete_job, workspace, old.id))
    attempt = lifecycle.claim(workspace, jobs.submit(workspace, old.source_id, old.target_id, CONFIG).id)
    assert attempt
    return {
        "Publishing": timed(partial(publish, attempt, result)),
        "Publishing, peak MB": int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1000,
    } | ({"Deleting the job": deleting} if old.status == "succeeded" else {})


def timed(action: Callable[[], object], repeats: int = 1) -> float:
    """The median, in milliseconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(1000 * (time.perf_counter() - start))
    return median(times)


def galleries(workspace: Workspace, job_id: str) -> Iterator[Callable[[], str]]:
    """Every filter in every order that the page offers, with a class or none, on its first, middle or last page."""
    menus = dict(re.findall(r'<select name="(\w+)".*?>(.*?)</select>', gallery(workspace, job_id), re.DOTALL))
    offered = {name: list(map(unescape, re.findall(r'value="(.*?)"', menu))) for name, menu in menus.items()}
    draw = random.Random(0)
    for show, sort, descending in product(offered["show"], offered["sort"], (False, True)):
        label = draw.choice([None, draw.choice(offered["label"][1:])])
        page = partial(gallery, workspace, job_id, show=show, sort=sort, descending=descending, label=label)
        last = re.search(r'name="page" min="1" max="(\d+)"', page())
        yield partial(page, page=max(1, round(int(last[1] if last else 1) * draw.choice([0, 0.5, 1]))))


def on_the_server(workspace: Workspace, job_id: str) -> dict[str, float]:
    """The functions that draw the pages, as a project's member calls them."""
    opening = timed(partial(gallery, workspace, job_id))
    person, target_id = answers.Person(seat="benchmark"), jobs.get(workspace, job_id).target_id
    answers.withdraw(workspace, target_id, "random", None)
    dealing, measuring = [], []
    for _ in range(ANSWERS // batches.SIZE):
        dealing.append(timed(deal := partial(batches.deal, workspace, job_id, person, "measure")))
        for each in (batch := deal()).waiting:
            batches.answer(workspace, batch.id, [each.image.sha256], each.image.label, person)
        measuring.append(timed(partial(overview, workspace, job_id)))
    pages = sorted(((timed(page), page) for page in galleries(workspace, job_id)), key=lambda pair: -pair[0])
    first = Predictions(workspace, job_id).whole(0).sha256
    actions: dict[str, Callable[[], object]] = {
        "The result page: its heading and gallery": lambda: (overview(workspace, job_id), gallery(workspace, job_id)),
        "An image's evidence": partial(evidence, workspace, job_id, 0),
        "A thumbnail": partial(thumbnails.thumbnail, workspace, first),
        "Accuracy and answers": lambda: (by_class(workspace, job_id), target_answers(workspace, job_id, None)),
        "Accept or review": partial(rule, workspace, job_id),
        "The count of the sorted target": partial(sorting, workspace, job_id),
    }
    return {
        f"A gallery page, the median of {len(pages)}": median(time for time, _ in pages),
        "A gallery page, the slowest": max(timed(page, REPEATS) for _, page in pages[:10]),
        **{name: timed(action, REPEATS) for name, action in actions.items()},
        "The heading after new answers": median(measuring),
        "Dealing a batch": median(dealing),
        "The first gallery page after a start": opening,
    }


def in_the_browser(home: Path, database_url: str | None, job_id: str) -> dict[str, float]:
    os.environ["ACCLIMATE_DATABASE_URL"] = database_url or ""
    with serving("serve", "--no-worker", home=home) as (url, _), sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(300_000)
        devtools = page.context.new_cdp_session(page)
        devtools.send("Network.enable")
        devtools.send("Network.setBlockedURLs", {"urls": ["*/thumbnails/*"]})

        def load() -> None:
            page.goto(f"{url}/job?id={job_id}", wait_until="commit")
            page.wait_for_function("document.querySelector('.tile')")

        def turn() -> None:
            number = int(page.locator("[name=page]").first.input_value()) + 1
            page.locator("[name=next]").first.dispatch_event("click")
            page.wait_for_function(f"document.querySelector('[name=page]')?.defaultValue === '{number}'")

        return {"The result page in Chromium": timed(load, REPEATS), "Turning a page in Chromium": timed(turn, REPEATS)}


def apart(function: Callable[..., T], *arguments: object) -> T:
    """In a fresh process, whose memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def database(server_url: str, name: str) -> str:
    with create_engine(server_url, isolation_level="AUTOCOMMIT").connect() as server, suppress(exc.ProgrammingError):
        server.exec_driver_sql(f"CREATE DATABASE {name}")
    return make_url(server_url).set(database=name).render_as_string(hide_password=False)


def measure(folder: Path, images: int, postgresql: str | None, publishing: bool) -> dict[str, float]:
    home = folder / f"{'postgresql' if postgresql else 'sqlite'}-{images}"
    database_url = database(postgresql, f"acclimate_scale_{images}") if postgresql else None
    apart(build, folder, images, home, database_url)
    workspace, figures = Workspace(home, database_url=database_url), {}
    if publishing or jobs.browse(workspace).items[0].status != "succeeded":
        figures = apart(republish, folder / f"result-{images}", home, database_url)
    [job] = jobs.browse(workspace).items
    with viewers.acting_as(viewers.Viewer(projects={SHARED: ""})):
        drawing = on_the_server(workspace, job.id)
    return in_the_browser(home, database_url, job.id) | drawing | figures


def main(
    folder: Annotated[Path, typer.Argument(help="Keeps what was built, for the next run: about 6 GB.")],
    postgresql: Annotated[str | None, typer.Option(help="A server in which to make a database for each size.")] = None,
    publishing: Annotated[bool, typer.Option(help="Delete each job and publish it again.")] = False,
    small: int = 10_000,
    large: int = 1_000_000,
) -> None:
    few, many = (measure(folder.resolve(), images, postgresql, publishing) for images in (small, large))
    print(f"| Milliseconds | {small:,} images | {large:,} images | Ratio |\n|---|---|---|---|")
    for name in filter(many.__contains__, few):
        print(f"| {name} | {few[name]:,.0f} | {many[name]:,.0f} | {many[name] / few[name]:.1f} |")


if __name__ == "__main__":
    typer.run(main)
