"""The Example button's job from an empty feature cache: its time, and what adaptation gains."""

import tempfile
import time
from pathlib import Path

from acclimate.core.contract.job import Job
from acclimate.core.contract.result import read_report
from acclimate.core.data.example import write_example
from acclimate.core.data.layouts.layout import label_source
from acclimate.core.data.scan import scan


def main() -> None:
    start = time.perf_counter()
    from benchmarks.whole_job import first_version  # a worker's fresh process imports torch too

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source, target = (scan([domain], folder) for domain in write_example(folder))
        truth = {image.path: Path(image.path).stem.split("-")[1] for image in target.images}
        job = Job(label_source(source)[0], target, eval_labels=truth)
        first_version(job, folder, folder / "cache")
        report = read_report(folder)
    scores, estimate = report.evaluation, report.label_free_accuracy
    assert scores and estimate
    print(f"{time.perf_counter() - start:.0f} s; estimate {estimate.value:.1%}, from {estimate.low:.1%}")
    print(f"source only {scores.source_only_accuracy:.1%}; adapted {scores.accuracy.value:.1%}")


if __name__ == "__main__":
    main()
