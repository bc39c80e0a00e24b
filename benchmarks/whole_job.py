"""A job from its images to the files of its first version."""

from datetime import UTC, datetime
from pathlib import Path

from acclimate.core.contract.answers import Answer, Draw
from acclimate.core.contract.classes import source_classes
from acclimate.core.contract.job import Job, Labels
from acclimate.core.learning.draft import Draft, learn
from acclimate.core.learning.evidence import Evidence
from acclimate.core.pipeline.job import run_job
from acclimate.core.report.writing import WRITERS


def first_version(job: Job, out: Path, cache: Path) -> Draft:
    """The job's tables are its answers."""
    run_job(job, out, cache, lambda _: None)
    hashes = {image.path: image.sha256 for image in job.target.images}

    def answers(labels: Labels, draw: Draw) -> list[Answer]:
        return [Answer(hashes[path], label, draw, datetime.now(UTC)) for path, label in labels.items()]

    given = answers(job.eval_labels, "scoring") + answers(job.target_labels, "table")
    version = learn(Evidence(out.joinpath), source_classes(job.source.classes), given)
    for name, write in WRITERS.items():
        write(version, out / name)
    return version
