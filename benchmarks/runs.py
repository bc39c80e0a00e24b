"""Runs the product's job on a case, without its export and plots, and keeps the evidence, so that a table resumes."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
import onnxruntime
from sklearn.metrics import roc_auc_score

from acclimate.core.arrays import Flags, Floats, Integers
from acclimate.core.contract.answers import Answer, Draw
from acclimate.core.contract.classes import Class, source_classes
from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import Job
from acclimate.core.contract.result import Diagnostics, Exported, Histograms, Parity
from acclimate.core.data.imageset import ImageRecord, ImageSet
from acclimate.core.encoders.encoder import AttentionEncoder, Encoder
from acclimate.core.encoders.loading import load_encoder
from acclimate.core.export.neck import neck_graph
from acclimate.core.export.pieces import FEATURES, NECK, joined
from acclimate.core.features.cache import ROUGH
from acclimate.core.features.layers import FirstBlocks
from acclimate.core.inference.model import CPU
from acclimate.core.learning.draft import Draft, Labels, learn
from acclimate.core.learning.evidence import FACTS_FILE, Evidence, NetworkFacts, network_file
from acclimate.core.learning.questions import ask
from acclimate.core.pipeline import describing, embedding, job
from acclimate.core.pipeline.exporting import export_network
from acclimate.core.pipeline.run import Run
from acclimate.core.pipeline.students import Student
from acclimate.core.training.checkpoints import Checkpoints
from benchmarks.cases import Case

Row = Sequence[str]
_NO_HISTOGRAMS = Histograms(edges=[], source=[], target=[])
_NO_DIAGNOSTICS = Diagnostics(
    **dict.fromkeys(("a_distance_before", "a_distance_after", "kept_patches")),
    **dict.fromkeys(("free_energy", "uncertainty"), _NO_HISTOGRAMS),
    map=[],
)


@cache
def loaded_once(name: str, size: int) -> Encoder:
    encoder = load_encoder(name, size)
    vars(encoder)["fingerprint"] = cache(encoder.fingerprint)
    return encoder


@dataclass
class Outcome:
    """A job's evidence, with a person who knows every image's class and answers what the product asks."""

    folder: Path
    evidence: Evidence
    truth: dict[str, str]
    """The class of each path."""
    later: Sequence[ImageRecord]
    """The images that the job never had."""
    classes: list[Class]
    answers: list[Answer] = field(default_factory=list)

    @classmethod
    def of(cls, folder: Path, truth: dict[str, str], later: Sequence[ImageRecord]) -> "Outcome":
        evidence = Evidence(folder.joinpath)
        return cls(folder, evidence, truth, later, source_classes(each.name for each in evidence.facts.report.classes))

    @property
    def draft(self) -> Draft:
        return learn(self.evidence, self.classes, self.answers)

    def class_of(self, row: int) -> str:
        return self.truth[self.evidence.paths[row].as_py()]

    def answer(self, rows: Iterable[int], draw: Draw = "picked", label: str | None = None) -> None:
        """An image of a class that the model lacks is "none of these". A `label` is given in place of the truth."""
        for row in rows:
            known = next((each.id for each in self.classes if each.name == (label or self.class_of(row))), None)
            self.answers.append(Answer(self.evidence.sha256(row), known, draw, datetime.now(UTC)))

    def teach(self, total: int) -> Draft:
        """Answer one question at a time, until there are `total` answers or no question is left."""
        while len(self.answers) < total and (rows := ask(self.draft)):
            self.answer(rows)
        return self.draft

    def truths(self, *, later: bool = False) -> Integers:
        """A class that the model lacks is −1."""
        paths = [image.path for image in self.later] if later else self.evidence.paths.to_pylist()
        numbers = {each.name: number for number, each in enumerate(self.classes)}
        return np.array([numbers.get(self.truth[path], -1) for path in paths])

    def served(self, draft: Draft, *, later: bool = True) -> tuple[Labels, Flags]:
        """Return what the exported head says of the later images, or of the target, and where it is right."""
        file = self.folder / f"later-{draft.head.network}.npy"
        labels = draft.outputs(np.load(file) @ draft.head.weights if later else draft.scores(slice(None)))
        return labels, labels.labels == self.truths(later=later)


@dataclass(frozen=True)
class Runs:
    data: Path
    work: Path
    cache: Path
    config: JobConfig

    def outcome(self, case: Case, *, keeps_later: bool = False) -> Outcome:
        made, truth, later = self.parted(case, keeps_later=keeps_later)
        return self.of_job(made, f"{case}{', later' * keeps_later}", truth, later)

    def parted(self, case: Case, *, keeps_later: bool) -> tuple[Job, dict[str, str], list[ImageRecord]]:
        """Return the job, each path's class, and any third of the target that is kept from it. The seed says which."""
        whole, truth = case.job(self.data, self.config)
        thirds = np.random.default_rng(self.config.seed // 3).permutation(len(whole.target.images)) % 3
        is_later = (thirds == self.config.seed % 3) & keeps_later
        later, seen = (
            [i for i, flag in zip(whole.target.images, is_later, strict=True) if flag == side] for side in (1, 0)
        )
        return replace(whole, target=ImageSet(tuple(seen))), truth, later

    def of_job(
        self, made: Job, title: str, truth: dict[str, str], later: Sequence[ImageRecord], into: Path | None = None
    ) -> Outcome:
        """Evidence that goes `into` a folder of the caller's has its graphs too."""

        def export(run: Run, student: Student, number: int, out: Path) -> NetworkFacts:
            facts = _keep_later(later, student, number, out)
            return export_network(run, student, number, out) if into else facts

        precision = "mixed" if self.config.mixed_precision else "float32"
        name = f"{self.config.quality}, {precision}, seed {self.config.seed}, {title}"
        if not (out := into or self.work / "evidence" / name).joinpath(FACTS_FILE).exists():
            shutil.rmtree(out, ignore_errors=True)
            out.mkdir(parents=True)
            trained, need = self.work / "checkpoints" / name, Run.need
            with (
                patch.object(embedding, "load_encoder", loaded_once),
                patch.object(embedding.Embedder, "_time_forward_pass", lambda _: 1),
                # Where bfloat16 is used, the target has it too, so that nothing is embedded twice.
                patch.object(Run, "need", lambda run, name: need(run, name)._replace(is_exact=False)),
                patch.object(job, "export_network", export),
                patch.object(job, "write_figures"),
                patch.object(describing, "diagnose", lambda *_: _NO_DIAGNOSTICS),
            ):
                job.run_job(made, out, self.cache, lambda _: None, Checkpoints(trained, trained))
        return Outcome.of(out, truth, later)


def _keep_later(later: Sequence[ImageRecord], student: Student, number: int, out: Path) -> NetworkFacts:
    backbone = student.backbone
    if later:
        list(backbone.cache.fill(later, [ROUGH]))
        np.save(out / f"later-{number}.npy", backbone.outputs(backbone.cache.read_with_layers(later, ROUGH)))
    if not len(backbone.source):  # later images may join it
        (out / network_file(number, "neck.pb")).write_bytes(
            neck_graph(backbone.neck, has_opinion=False).SerializeToString()
        )
    return unexported(student)


def unexported(student: Student) -> NetworkFacts:
    """Describe a network that was not traced. Only the order of the sizes matters."""
    exported, unchecked = student.backbone.exported, Parity(images=0, largest_difference=0)
    size = exported.first_blocks or sum(each.nbytes for each in student.backbone.encoder.parameters())
    return NetworkFacts(exported=exported, licence=None, parity=unchecked, metadata={}, size=size)


def encoder_of(exported: Exported) -> Encoder:
    whole = loaded_once(exported.backbone, exported.image_size)
    return (
        FirstBlocks(whole, exported.first_blocks)
        if exported.first_blocks and isinstance(whole, AttentionEncoder)
        else whole
    )


def through_neck(neck: bytes, features: Floats) -> list[Floats]:
    """Run the neck's piece of a graph on a backbone's `features`. Return its output, and the departures."""
    graph = onnx.GraphProto(output=map(onnx.helper.make_empty_tensor_value_info, (NECK, "departure")))
    graph.input.append(onnx.helper.make_tensor_value_info(FEATURES, onnx.TensorProto.FLOAT, None))
    session = onnxruntime.InferenceSession(b"".join(joined([neck, graph.SerializeToString()], {})[1]), providers=[CPU])
    return list(session.run(None, {FEATURES: features}))


def calibration_error(reliability: Floats, right: Flags) -> float:
    """Return the ECE over ten equal bins."""
    bins = np.minimum((reliability * 10).astype(int), 9)
    return float(np.abs(np.bincount(bins, reliability - right)).sum() / len(right))


def auroc(reliability: Floats, right: Flags) -> float:
    """It is NaN with under five right or five wrong labels."""
    return float(roc_auc_score(right, reliability)) if min(right.sum(), (~right).sum()) >= 5 else np.nan


def mean(values: Iterable[float], scale: float = 100, digits: int = 1) -> str:
    known = [each for each in values if not np.isnan(each)]
    return f"{scale * np.mean(known):.{digits}f}" if known else ""


def print_table(header: Row, rows: Iterable[Row]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")
    print(flush=True)
