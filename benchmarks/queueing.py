"""What the review queue costs `serve-model`. Leave the machine alone meanwhile.

python -m benchmarks.queueing MODEL IMAGES

This is the worst case: every image is kept, and none is a repeat. The queue lies in the system's temporary folder, so
point TMPDIR at the disk to measure. The target is a ratio of at least 0.9.
"""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import httpx
import numpy as np
import typer

from acclimate.app.serving.protocol import HEADER_LENGTH
from acclimate.core.data.images.decode import decode
from acclimate.core.data.scan import scan
from benchmarks.running import serving

CLIENTS = 8
Request = dict[str, Any]


def predict_request(file: Path, number: int) -> Request:
    """Decoders ignore the number at the end, which makes the bytes new."""
    return {"url": "/predict", "files": {"file": (file.name, file.read_bytes() + number.to_bytes(4))}}


def infer_request(file: Path, number: int) -> Request:
    """The image goes at its own size, and its first pixels hold the number."""
    pixels = np.asarray(decode(file))
    head = json.dumps({"inputs": [{"name": "image", "datatype": "UINT8", "shape": [1, *pixels.shape]}]}).encode()
    content = head + number.to_bytes(4) + pixels.tobytes()[4:]
    return {"url": "/v2/models/model/infer", "content": content, "headers": {HEADER_LENGTH: str(len(head))}}


def images_a_second(model: Path, requests: list[Request], *, has_queue: bool) -> float:
    """Time a new server. Its first requests warm it up, and are not counted."""
    with TemporaryDirectory() as folder:
        flags = ("--queue", "--queue-sample", 1, "--folder", folder) if has_queue else ()
        with (
            serving("serve-model", model, *flags) as (url, _),
            httpx.Client(base_url=url, timeout=60, trust_env=False) as client,
            ThreadPoolExecutor(CLIENTS) as pool,
        ):

            def ask(request: Request) -> None:
                client.post(**request).raise_for_status()

            list(pool.map(ask, requests[:CLIENTS]))
            start = time.perf_counter()
            list(pool.map(ask, requests[CLIENTS:]))
            seconds = time.perf_counter() - start
            metrics = dict(line.rsplit(" ", 1) for line in client.get("/metrics").text.splitlines())
    stored = float(metrics["acclimate_queue_waiting"]) + float(metrics['acclimate_queue_dropped_total{cause="full"}'])
    assert stored == has_queue * len(requests), f"{stored:.0f} of {len(requests)} images were stored."
    return (len(requests) - CLIENTS) / seconds


def main(
    model: Path,
    images: Annotated[Path, typer.Argument(help="A folder or an archive.")],
    count: Annotated[int, typer.Option(min=1, help="The requests in each run.")] = 300,
    rounds: Annotated[int, typer.Option(min=1, help="The pairs of runs for each route.")] = 5,
) -> None:
    print("| Route | Queue on; off, in images/s | Ratio | Its range |\n|---|---|---|---|")
    with TemporaryDirectory() as scratch:
        files = [image.file for image in scan([images], Path(scratch)).images]
        for route, build in (("/predict", predict_request), ("infer", infer_request)):
            requests = [build(file, number) for number, file in enumerate(islice(cycle(files), CLIENTS + count))]
            rates: dict[bool, list[float]] = {True: [], False: []}
            for has_queue in islice(cycle([True, False, False, True]), 2 * rounds):
                rates[has_queue].append(images_a_second(model, requests, has_queue=has_queue))
            ratios = np.divide(rates[True], rates[False])
            figures = f"{median(rates[True]):.1f}; {median(rates[False]):.1f} | {np.median(ratios):.2f}"
            print(f"| {route} | {figures} | {ratios.min():.2f} to {ratios.max():.2f} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
