"""What all steps of one job share, and how long each should take."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from acclimate.core.contract.checking import check_config, shares_of
from acclimate.core.contract.job import Job, Listener
from acclimate.core.contract.methods import AUTO
from acclimate.core.contract.quality import first_source_sample
from acclimate.core.contract.shards import Peers
from acclimate.core.encoders.devices import device_for, device_name
from acclimate.core.ensemble.candidates import Candidate, candidates_for, chosen_candidate
from acclimate.core.errors import AcclimateError
from acclimate.core.export import parity
from acclimate.core.export.tracing import check_exportable
from acclimate.core.features.cache import CLEAN, ROUGH
from acclimate.core.features.layers import cuts
from acclimate.core.features.rows import Rows
from acclimate.core.features.sample import Sample
from acclimate.core.inference.baseline import NO_SOURCE_TO_TRY, is_model, load_baseline
from acclimate.core.learning.evidence import ABSENT
from acclimate.core.pipeline.curves import Scorer
from acclimate.core.pipeline.embedding import PREPARING, Embedder, Need
from acclimate.core.pipeline.progress import Tracker
from acclimate.core.training.checkpoints import Checkpoints

COMBINING, JUDGING = "Combining the candidates", "Judging the labels"
LOOKING_AGAIN = "Looking at the images with the trained backbone"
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
        *,
        trains: bool = True,
    ) -> None:
        self.job, self.cache, self.checkpoints, self._peers = job, cache, checkpoints or Checkpoints(), peers
        config, self.device, whole = job.config, device_for(job.config), Rows.of(job)
        is_whole = config.whole_source or config.method != AUTO or config.depth != "frozen"
        count = None if is_whole else first_source_sample(len(whole.classes))
        self.sample = replace(Sample.of(whole), source_count=count)
        self.rows, self.rest = self.sample.rows, [whole.target[position] for position in self.sample.rest]
        _, self.sites = self.rows.sites
        self.tracker = Tracker(listener, device_name(self.device), Scorer(self.sample, job.eval_labels).score_epoch)
        check_config(config)
        self.shares = shares_of(config, self.rows.classes)
        self.embedders: dict[str, Embedder] = {}
        self.encoders = self._load_those_at_hand()
        """Those that give an opinion of the target. The methods train on the first."""
        named = config.student if config.student != AUTO else config.sole_encoder
        self.exportable = [named] if named else self.encoders
        """The encoders of which one is exported."""
        is_free = not named and config.depth == "frozen" and not self.rest
        self.cuts = cuts(self.embedders[self.encoders[0]].encoder) if is_free else []
        """The first encoder may also be exported with only so many of its blocks."""
        for name in self.exportable:
            check_exportable(self.embedder(name).encoder)
        self.candidates = candidates_for(config, self.encoders[0]) if job.source.images and trains else []
        self._plan()
        self.baseline_labels = None
        """For the whole target, if the model is compared with the user's present one."""
        numbers, learnt = {name: number for number, name in enumerate(whole.classes)}, job.history.opinion
        if job.baseline:
            on_progress = partial(self.tracker.advance, RUNNING_BASELINE)
            baseline = load_baseline(job.baseline, job.source, job.target, config.decoding, on_progress)
            learnt = baseline.labels
            if baseline.is_exact:
                self.baseline_labels = np.array([numbers.get(learnt[i.sha256], ABSENT) for i in whole.target])
            elif not config.learn_from_baseline:
                raise AcclimateError("baseline_invalid", NO_SOURCE_TO_TRY)
        self.learnt_labels = None
        """For the sample, if the job learns from that model."""
        if config.learn_from_baseline:
            self.learnt_labels = np.array([numbers.get(learnt.get(i.sha256, ""), ABSENT) for i in self.rows.target])

    def double_source(self) -> None:
        self.sample = replace(self.sample, source_count=2 * len(self.rows.source))
        self.rows = self.sample.rows
        for embedder in self.embedders.values():
            embedder.rows = self.rows
        self.tracker.drop_plan()
        self._plan()

    def need(self, encoder: str) -> Need:
        is_exported = encoder in self.exportable and self.job.config.depth == "frozen"
        return Need(is_exact=is_exported, for_methods=encoder == self.encoders[0] and bool(self.candidates))

    def embedder(self, name: str) -> Embedder:
        if name not in self.embedders:
            self.embedders[name] = Embedder(
                name, self.rows, self.job.config, self.device, self.cache, self.tracker, self._peers
            )
        return self.embedders[name]

    @property
    def frozen(self) -> list[str]:
        """Return the encoders whose pretrained features are needed."""
        return list(dict.fromkeys(self.encoders + self.exportable * (self.job.config.depth == "frozen")))

    def _load_those_at_hand(self) -> list[str]:
        """Load the encoders, and return their names. One that the user did not name may be missing, as when offline."""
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

    def _plan(self) -> None:
        plan, images, config, largest = self.tracker.plan, len(self.rows.images), self.job.config, self.exportable[-1]
        seconds = self.embedders[largest].seconds_per_image
        if self.job.baseline and is_model(self.job.baseline):
            plan(RUNNING_BASELINE, len(self.job.target.images) * seconds)
        for name in self.frozen:
            self.embedders[name].plan(self.need(name))
        for candidate in self.candidates:
            self._plan_training(candidate)
        plan(COMBINING, 2 + images / 500)
        if config.depth != "frozen":
            if config.method == AUTO:
                self._plan_training(chosen_candidate(config, largest))
            plan(LOOKING_AGAIN, images * seconds)
        plan(JUDGING, 2 + images / 2000)
        if self.rest:
            self._plan_rest(largest)
        plan(EXPORTING, (len(self.exportable) + len(self.cuts)) * (6 + parity.IMAGES * seconds))
        plan(WRITING, 4 + len(self.rest) / 50_000)

    def _plan_rest(self, exported: str) -> None:
        def seconds(encoder: str, view: str) -> float:
            embedder = self.embedders[encoder]
            return len(embedder.cache.missing(self.rest, [view])) * embedder.seconds_per_image

        self.tracker.plan(LOOKING_CLOSELY_AT_REST, seconds(exported, CLEAN))
        self.tracker.plan(LABELLING_REST, len(self.rest) / 4000)
        self.tracker.plan(LOOKING_AT_REST, 0 if exported == self.encoders[0] else seconds(self.encoders[0], ROUGH))
        self.tracker.plan(VOTING_ON_REST, len(self.rest) / 50_000)

    def _plan_training(self, candidate: Candidate) -> None:
        recipe, step_seconds = candidate.recipe(self.job.config, self.rows), HEAD_STEP_SECONDS
        if candidate.depth != "frozen":
            self.tracker.plan(PREPARING, len(self.rows.images) / 100)
            passes = 6 * recipe.batch_size  # two domains, forwards and backwards
            step_seconds += passes * self.embedders[candidate.encoder].seconds_per_image
        stages = 1 + recipe.source_stage + recipe.mae_stage
        self.tracker.plan(training_stage(candidate), recipe.steps * stages * step_seconds)
