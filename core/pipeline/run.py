"""What all steps of one job share, and how long each should take."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from acclimate.core.contract.checking import check_config, shares_of
from acclimate.core.contract.job import Job, Listener
from acclimate.core.contract.methods import AUTO
from acclimate.core.contract.result import CANDIDATES_FILE
from acclimate.core.contract.shards import Peers
from acclimate.core.encoders.devices import device_for, device_name
from acclimate.core.ensemble.candidates import Candidate, candidates_for, chosen_candidate
from acclimate.core.ensemble.stored import load_ensemble
from acclimate.core.errors import AcclimateError
from acclimate.core.export import parity
from acclimate.core.export.graph import check_exportable
from acclimate.core.features.cache import CLEAN, ROUGH
from acclimate.core.features.rows import Rows
from acclimate.core.features.sample import Sample
from acclimate.core.inference.baseline import is_model, load_baseline
from acclimate.core.pipeline.embedding import PREPARING, Embedder, Need
from acclimate.core.pipeline.progress import Tracker
from acclimate.core.training.checkpoints import Checkpoints
from acclimate.core.trust.scoring import Scorer

COMBINING, JUDGING = "Combining the candidates", "Judging the labels"
EXPORTING, WRITING = "Exporting and checking the model", "Writing the report"
RUNNING_BASELINE = "Labelling the target with your model"
LOOKING_AT_REST, VOTING_ON_REST = "Looking at the rest of the target", "Asking the candidates about the rest"
LOOKING_CLOSELY_AT_REST, LABELLING_REST = "Looking closely at the rest of the target", "Labelling the rest"
HEAD_STEP_SECONDS = 0.005


def training_stage(candidate: Candidate) -> str:
    return "Training the student" if candidate.method == AUTO else f"Training {candidate.name}"


class Run:
    def __init__(
        self,
        job: Job,
        cache: Path,
        listener: Listener,
        checkpoints: Checkpoints | None = None,
        peers: Peers | None = None,
    ) -> None:
        sole = job.config.sole_encoder
        if job.kind == "settle":
            job = replace(job, config=job.config.for_settling())
        self.job, self.cache, self.checkpoints, self._peers = job, cache, checkpoints or Checkpoints(), peers
        config, self.device, whole = job.config, device_for(job.config), Rows.of(job)
        self.parent = load_ensemble(job.parent / CANDIDATES_FILE, config.encoders[0]) if job.kind == "settle" else None
        self.sample = Sample.after(self.parent.positions, whole) if self.parent else Sample.of(whole)
        self.rows, self.rest = self.sample.rows, [whole.target[position] for position in self.sample.rest]
        _, self.sites = self.rows.sites
        self.tracker = Tracker(listener, device_name(self.device), Scorer(self.sample, job.eval_labels).score_epoch)
        check_config(config)
        self.shares = shares_of(config, self.rows.classes)

        self.embedders: dict[str, Embedder] = {}
        self.encoders = list(self.parent.embeddings) if self.parent else self._load_those_at_hand()
        """Those that give an opinion of the target. The methods train on the first."""
        self.students = [config.student] if config.student != AUTO else [sole] if sole else self._cheapest_students()
        """The encoders of which one is exported."""
        for name in self.students:
            check_exportable(self.embedder(name).encoder)
        self.candidates = [] if self.parent else candidates_for(config, self.encoders[0])
        self._plan()
        self.baseline, self.baseline_labels = None, None
        if job.baseline:
            on_progress = partial(self.tracker.advance, RUNNING_BASELINE)
            self.baseline = load_baseline(job.baseline, job.source, job.target, config.decoding, on_progress)
            named = (self.baseline.labels[image.sha256] for image in whole.target)
            self.baseline_labels = np.array([self.rows.classes.index(name) for name in named])
            """For the whole target."""

    def need(self, encoder: str) -> Need:
        """What is embedded at first. Until the student is chosen, no encoder's features have to be exact."""
        is_first = encoder == self.encoders[0]
        return Need(is_exact=is_first and self.students == [encoder], for_methods=is_first)

    def embedder(self, name: str) -> Embedder:
        if name not in self.embedders:
            self.embedders[name] = Embedder(
                name, self.rows, self.job.config, self.device, self.cache, self.tracker, self._peers
            )
        return self.embedders[name]

    def _load_those_at_hand(self) -> list[str]:
        """One that the user did not ask for may be missing, as on a machine with no network."""
        config, faults = self.job.config, []
        for name in config.encoders:
            try:
                self.embedder(name)
            except AcclimateError as fault:
                if name == config.sole_encoder or fault.code != "backbone_not_found":
                    raise
                faults.append(fault)
        if not self.embedders:
            raise faults[0]
        return list(self.embedders)

    def _cheapest_students(self) -> list[str]:
        """A child job keeps to the encoders whose exact features its parent left."""
        if self.parent and self.parent.sampled and self.parent.sampled.student in self.encoders:
            return [self.parent.sampled.student]
        exact = [name for name, each in self.parent.embeddings.items() if each.is_exact] if self.parent else []
        return exact or self.encoders

    def _plan(self) -> None:
        plan, images = self.tracker.plan, len(self.rows.images)
        if self.job.baseline and is_model(self.job.baseline):
            plan(RUNNING_BASELINE, len(self.job.target.images) * self.embedders[self.students[0]].seconds_per_image)
        for name in [] if self.parent else self.encoders:
            self.embedders[name].plan(self.need(name))
        for candidate in self.candidates:
            self._plan_training(candidate)
        plan(COMBINING, 1 + images / 1000)
        likeliest = self.students[-1]
        for name in self.students:
            self.embedders[name].plan(Need(is_exact=True), is_expected=name == likeliest and self._embeds_again(name))
        if self.job.config.method == AUTO:
            self._plan_training(chosen_candidate(self.job.config, likeliest))
        plan(JUDGING, 4 + images / 2000)
        if self.rest:
            self._plan_rest(likeliest)
        plan(EXPORTING, 8 + parity.IMAGES * self.embedders[likeliest].seconds_per_image)
        plan(WRITING, 4 + len(self.rest) / 10_000)

    def _plan_rest(self, student: str) -> None:
        def seconds(encoder: str, view: str) -> float:
            return (
                len(self.embedders[encoder].cache.missing(self.rest, [view]))
                * self.embedders[encoder].seconds_per_image
            )

        self.tracker.plan(LOOKING_CLOSELY_AT_REST, seconds(student, CLEAN))
        self.tracker.plan(LABELLING_REST, len(self.rest) / 4000)
        if not self.parent:
            self.tracker.plan(LOOKING_AT_REST, 0 if student == self.encoders[0] else seconds(self.encoders[0], ROUGH))
            self.tracker.plan(VOTING_ON_REST, len(self.rest) / 50_000)

    def _embeds_again(self, student: str) -> bool:
        is_exact = student in self.encoders and (self.need(student).is_exact or not self.embedders[student].bfloat16)
        return self.job.config.depth == "frozen" and not (is_exact or self.parent)

    def _plan_training(self, candidate: Candidate) -> None:
        recipe, step_seconds = candidate.recipe(self.job.config, self.rows), HEAD_STEP_SECONDS
        if candidate.depth != "frozen":
            self.tracker.plan(PREPARING, len(self.rows.images) / 100)
            passes = 6 * recipe.batch_size  # two domains, forwards and backwards
            step_seconds += passes * self.embedders[candidate.encoder].seconds_per_image
        stages = 1 + recipe.source_stage + recipe.mae_stage
        self.tracker.plan(training_stage(candidate), recipe.steps * stages * step_seconds)
