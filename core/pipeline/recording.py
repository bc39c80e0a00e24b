"""Writing what a job has found about each target image into the files of its evidence."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.core.arrays import Integers
from acclimate.core.contract.arrivals import REASONS
from acclimate.core.contract.methods import AUTO
from acclimate.core.contract.result import BASELINE, Column
from acclimate.core.ensemble.candidates import Trained
from acclimate.core.ensemble.ensemble import Ensemble
from acclimate.core.ensemble.teacher import Teacher
from acclimate.core.learning.evidence import ABSENT, Images, write_images, write_network
from acclimate.core.learning.neighbours import directions, nearest
from acclimate.core.measuring.sampling import Holdout
from acclimate.core.pipeline import SHOWN_NEIGHBOURS
from acclimate.core.pipeline.rest import Placed, place_rest, vote_on_rest
from acclimate.core.pipeline.run import Run
from acclimate.core.pipeline.students import Student


def signals_of(ensemble: Ensemble, student: Student) -> dict[str, Column]:
    """Return the chosen method's own signals, or under `auto` those of the papers' methods."""
    trained = student.backbone.trained
    return dict(trained.signals if trained and trained.candidate.method != AUTO else ensemble.signals)


def record(
    run: Run,
    ensemble: Ensemble,
    teacher: Teacher,
    candidates: list[Trained],
    students: list[Student],
    aside: Holdout,
    out: Path,
) -> list[tuple[str, str, str]]:
    """Write the images' table and each network. Return the source images that the table names."""
    sample, target = run.sample, run.sample.whole.target
    by_path = np.array(sorted(range(len(target)), key=lambda at: target[at].path))
    rows = np.argsort(by_path)
    own, others, places = rows[sample.positions], rows[sample.rest], sample.places[by_path]
    placed = Placed(np.zeros((0, SHOWN_NEIGHBOURS), int), np.zeros(0, bool))
    for number, student in enumerate(students):
        outputs = write_network(out, number, student.network, len(target))
        outputs[own] = student.network.features
        if run.rest:
            placed = place_rest(run, student.backbone, outputs, others)

    def whole(of_sample: NDArray[Any], of_rest: NDArray[Any] | int) -> NDArray[Any]:
        values = np.empty((len(target), *of_sample.shape[1:]), of_sample.dtype)
        values[own], values[others] = of_sample, of_rest
        return values

    twins, groups, is_twin = placed.nearest[:, 0], aside.groups, placed.is_twin
    of_source, of_target = ensemble.split(directions(ensemble.tokens))
    in_source = nearest(of_source, SHOWN_NEIGHBOURS, of_target)[1] if len(of_source) else np.zeros((len(own), 0), int)
    came = [run.job.history.of(target[at].sha256) for at in by_path]
    named, numbers = np.unique(in_source, return_inverse=True)
    in_target = ensemble.neighbourhood.nearest_images(SHOWN_NEIGHBOURS)
    of_rest = vote_on_rest(run, students[0].backbone, candidates) if run.rest and candidates else {}
    opinions = ensemble.probabilities | {n: p for n, p in teacher.opinions.items() if n not in ensemble.probabilities}
    votes = {name: whole(each.argmax(1), of_rest.get(name, ABSENT)) for name, each in opinions.items()}
    ranks = np.full(len(groups), ABSENT)
    ranks[aside.order] = np.arange(len(aside.order))
    trained = [at for at in run.rows.given if not aside.is_test[at]] if students[0].backbone.trained else []
    is_trained, earlier = np.isin(groups, groups[trained]), set(run.job.earlier)
    images = Images(
        paths=[target[at].path for at in by_path],
        hashes=[target[at].sha256 for at in by_path],
        places=places,
        groups=whole(groups, np.where(is_twin, groups[twins], len(groups) + _first_with_its_bytes(run))),
        is_test=whole(aside.is_test, is_twin & aside.is_test[twins]),
        is_trained=whole(is_trained, is_twin & is_trained[twins]) | [target[at].path in earlier for at in by_path],
        test_ranks=whole(ranks, ABSENT),
        source_neighbours=whole(numbers, numbers[twins]),
        target_neighbours=own[whole(in_target, placed.nearest[:, : in_target.shape[1]])],
        votes=votes | ({} if run.baseline_labels is None else {BASELINE: run.baseline_labels[by_path]}),
        signals={
            name: [None if place == ABSENT else column.values[place] for place in places.tolist()]
            for name, column in signals_of(ensemble, students[0]).items()
        },
        arrivals=np.array([number for number, _ in came]),
        reasons=np.array([REASONS.index(reason) for _, reason in came]),
    )
    write_images(out, images)
    return [(image.path, image.sha256, str(image.label)) for image in map(run.rows.source.__getitem__, named)]


def _first_with_its_bytes(run: Run) -> Integers:
    return np.unique([image.sha256 for image in run.rest], return_inverse=True)[1]
