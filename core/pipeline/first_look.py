"""A first, rough model, so that the user can teach while the job goes on.

It reads a few images of each domain with the job's first backbone, and trains nothing. The job takes nothing from it
but cached features, so the finished model does not depend on when the answers came.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import Epoch, Job, Listener, Progress
from acclimate.core.contract.methods import AUTO
from acclimate.core.contract.result import Parity
from acclimate.core.data.imageset import ImageSet
from acclimate.core.ensemble.rebias import add_rebias
from acclimate.core.ensemble.teacher import Teacher
from acclimate.core.features.rows import Rows, balanced
from acclimate.core.learning.evidence import FACTS_FILE, Facts, NetworkFacts
from acclimate.core.learning.network import Lesson
from acclimate.core.pipeline.describing import describe, write_figures
from acclimate.core.pipeline.job import embed, identity, set_test_images_aside
from acclimate.core.pipeline.recording import record
from acclimate.core.pipeline.run import Run
from acclimate.core.pipeline.sourceless import first_opinion
from acclimate.core.pipeline.students import fit_backbones, fit_students
from acclimate.core.trust.judging import Trust

SOURCE_IMAGES, TARGET_IMAGES = 64, 128  # about 30 seconds on two ordinary cores
LEAST_PER_CLASS = 4  # on Office-31, two score 7 points lower
MOST_CLASSES = 100
"""With more, so few images would show too little of each class."""
_NO_FIGURE = Trust(None, "uncertain", "This is only a first look at some of the images.", [])


def is_worth_it(job: Job) -> bool:
    """Say whether a first look helps: not if the job ends about as soon, or its user chose what gives the labels."""
    config, images = job.config, len(job.source.images) + len(job.target.images)
    is_long = len(config.encoders) > 1 or config.depth != "frozen" or images > 6 * (SOURCE_IMAGES + TARGET_IMAGES)
    is_plain = config.method == AUTO and not config.learn_from_baseline and len(job.source.classes) <= MOST_CLASSES
    return is_long and is_plain


def take_first_look(job: Job, out: Path, cache: Path, listener: Listener) -> None:
    """Fill the folder `out` with an `Evidence` that has no graphs, and so can be taught but not exported."""

    def tell(event: Progress | Epoch) -> None:
        listener(event.model_copy(update={"stage": "Taking a first look at your images", "fraction": 0}))

    run = Run(_shortened(job), cache, tell, trains=False)
    ensemble = embed(run)[1]
    aside = set_test_images_aside(run, ensemble)
    if job.source.images:
        add_rebias(ensemble, run.sites)
        opinions = {name: ensemble.neighbourhood.spread(each) for name, each in ensemble.probabilities.items()}
        weights, reasons = dict.fromkeys(opinions, 1 / len(opinions)), dict.fromkeys(opinions, "It needs no training.")
        teacher = Teacher(opinions, weights, reasons, np.mean(list(opinions.values()), axis=0))
    else:
        teacher = first_opinion(run, ensemble)
    lesson = Lesson(teacher.probabilities, np.zeros(len(aside.groups), bool), aside, ensemble.neighbourhood)
    [student] = fit_students(fit_backbones(run, run.encoders, aside), lesson)
    source = record(run, ensemble, teacher, [], [student], aside, out)
    unchecked = Parity(images=0, largest_difference=0)
    network = NetworkFacts(exported=student.backbone.exported, licence=None, parity=unchecked, metadata={})
    report = describe(run, ensemble, [], teacher, student, _NO_FIGURE, network, out)
    report = report.model_copy(update={"config": job.config, "warnings": [], "mislabelled": []})
    write_figures(run, report, out)
    facts = Facts(id=identity(run, aside), report=report, networks=[network], source=source, is_first_look=True)
    (out / FACTS_FILE).write_text(facts.model_dump_json(), encoding="utf-8")


def _shortened(job: Job) -> Job:
    """Return a small, quick job on the first images. Rows are in order of hash, so those are a random sample."""
    rows, kept = Rows.of(job), job.config.model_dump(include={"image_size", "device", "mixed_precision", "decoding"})
    chosen = balanced(rows, max(SOURCE_IMAGES, LEAST_PER_CLASS * len(rows.classes)))
    source = replace(job.source, images=tuple(rows.source[at] for at in chosen))
    config = JobConfig(quality="quick", backbone=job.config.encoders[0], **kept)
    return Job(source, ImageSet(tuple(rows.target[:TARGET_IMAGES])), config)
