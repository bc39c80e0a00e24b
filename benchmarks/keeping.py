"""How a model does with no source, and what it keeps of its first camera when a second one arrives. Prints Markdown.

python -m benchmarks.keeping DATA WORK

Each seed keeps another third of each domain from the model, and scores the exported head on that. WORK is that of
`benchmarks.teaching`, whose jobs with a source it reuses.
"""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from unittest.mock import patch

import typer

from acclimate.core.arrays import Floats
from acclimate.core.contract.arrivals import Newcomer
from acclimate.core.contract.classes import named_source
from acclimate.core.contract.config import JobConfig
from acclimate.core.data.carrying import with_later
from acclimate.core.data.imageset import ImageRecord
from acclimate.core.features.cache import ROUGH, FeatureCache
from acclimate.core.features.layers import own_features
from acclimate.core.learning.arrivals import history_of
from acclimate.core.learning.evidence import Evidence, network_file
from acclimate.core.pipeline import joining, sourceless
from benchmarks.cases import WHOLE_FIELD, Case
from benchmarks.runs import Outcome, Runs, encoder_of, loaded_once, mean, print_table, through_neck

Figures = Iterator[tuple[str, float]]
COUNTS = (0, 20, 40)


def starts(runs: Runs, case: Case) -> Figures:
    job, truth, later = runs.parted(case, keeps_later=True)
    bare = replace(job, source=named_source(job.source.classes))
    outcomes = {"With a source": runs.outcome(case, keeps_later=True)}
    outcomes["From the names"] = runs.of_job(bare, f"{case}, from names", truth, later)
    with patch.object(sourceless, "captions", lambda names: [f"this is a photo of k{n}." for n in range(len(names))]):
        outcomes["From names that mean nothing"] = runs.of_job(bare, f"{case}, from codes", truth, later)
    for name, outcome in outcomes.items():
        for count in COUNTS:
            yield f"{name}, {count} answers", outcome.served(outcome.teach(count))[1].mean()
    yield from second_camera(runs, case, replace(outcomes["From the names"]))


def second_camera(runs: Runs, case: Case, first: Outcome) -> Figures:
    """The case's source arrives, without its labels. The model is adapted again if that has drifted."""
    job, _, _ = runs.parted(case, keeps_later=True)
    other, truth, later = runs.parted(Case(case.data_set, case.target, case.source), keeps_later=True)
    images, later = ([replace(e, path=f"second/{e.path}") for e in each] for each in (other.target.images, later))
    truth = first.truth | {f"second/{path}": name for path, name in truth.items()}
    before, folder = first.served(first.draft)[1].mean(), runs.work / "joined"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(first.folder, folder)
    with patch.object(joining, "_embed", partial(_from_cache, runs)):
        time = datetime(2026, 1, 1, tzinfo=UTC)
        joining.join(
            first.evidence, [Newcomer(each, "upload", "second", time) for each in images], folder, lambda _: None
        )
    both = replace(first, folder=folder, evidence=(evidence := Evidence(folder.joinpath)), truth=truth)
    if evidence.has_drifted:
        target = with_later(job.target, images)
        history = history_of(evidence, {each.sha256 for each in target.images})
        again = replace(job, source=named_source(job.source.classes), target=target, history=history)
        both = replace(runs.of_job(again, f"{case}, two cameras", truth, first.later), answers=first.answers)
    draft = both.teach(len(first.answers) + 40)
    features = _from_cache(runs, draft.evidence, draft.head.network, later)[0]
    right = draft.outputs(features @ draft.head.weights).labels == replace(both, later=later).truths(later=True)
    yield "A second camera: it is found to have drifted", evidence.has_drifted
    yield "A second camera: the first before it", before
    yield "A second camera: the first after 40 more answers", both.served(draft)[1].mean()
    yield "A second camera: itself then", right.mean()
    asked = draft.evidence.rows([each.sha256 for each in both.answers[-40:]]).values()
    yield "A second camera: its share of those answers", sum(draft.evidence.arrivals[e[0]] for e in asked) / 40


def _from_cache(runs: Runs, evidence: Evidence, number: int, images: Sequence[ImageRecord], *_: object) -> list[Floats]:
    exported = evidence.facts.networks[number].exported
    cache = FeatureCache(runs.cache, loaded_once(exported.backbone, exported.image_size))
    list(cache.fill(images, [ROUGH]))
    features = own_features(encoder_of(exported), cache.read_with_layers(images, ROUGH))
    return through_neck(evidence.file(network_file(number, "neck.pb")).read_bytes(), features)


def main(data: Path, work: Path, cache: Path | None = None, seeds: int = 3, only: str = "") -> None:
    """`only` keeps the data sets whose names hold it."""
    figures: dict[str, dict[Case, list[float]]] = defaultdict(lambda: defaultdict(list))
    cases = [case for case in WHOLE_FIELD if only in case.data_set]
    for seed in range(seeds):
        runs = Runs(data, work, cache or work / "cache", JobConfig(seed=seed, mixed_precision=False))
        for case in cases:
            for measure, value in starts(runs, case):
                figures[measure][case].append(value)
    rows = (
        [name, *(mean(each[c]) for c in cases), mean(v for c in cases for v in each[c])]
        for name, each in figures.items()
    )
    print_table(["Measure", *map(str, cases), "Mean"], rows)


if __name__ == "__main__":
    typer.run(main)
