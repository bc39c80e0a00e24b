"""From a student to its checked `model.onnx`."""

from copy import deepcopy
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.encoders import shown_name
from acclimate.core.contract.result import FORMAT_VERSION, Parity
from acclimate.core.ensemble.student import Student
from acclimate.core.export import parity
from acclimate.core.export.exemplars import Exemplars, Judged
from acclimate.core.export.graph import Outputs, write_model
from acclimate.core.export.novelty import Novelty
from acclimate.core.features.neighbours import Integers, duplicate_groups
from acclimate.core.features.rows import digest
from acclimate.core.features.sample import Sample
from acclimate.core.trust.judging import Trust


def outputs_of(student: Student, trust: Trust) -> Outputs:
    """All of the file that follows the encoder, on the CPU."""
    trained, first = student.trained, len(student.trained.method.task.source_labels)
    tokens = trained.embeddings[:, : trained.method.task.token_width].cpu()
    groups = torch.from_numpy(duplicate_groups(tokens.numpy()))
    judged = student.probabilities[first:], trust.reliability.astype(np.float32), trust.unknown
    exemplars = Exemplars(Judged(tokens[first:], groups[first:], *map(torch.from_numpy, judged)))
    return Outputs(deepcopy(trained.method.head), Novelty(tokens, groups), exemplars).cpu()


def export_student(
    file: Path,
    student: Student,
    outputs: Outputs,
    trust: Trust,
    labels: Integers,
    config: JobConfig,
    sample: Sample,
    cache: Path,
) -> Parity:
    """`labels` are of the whole target."""
    trained, device, rows = student.trained, student.encoder.device, sample.whole
    names = config.named_encoders | {"backbone": trained.candidate.encoder}
    provenance = {
        "format_version": FORMAT_VERSION,
        "acclimate": version("acclimate"),
        "config": config.model_dump() | {key: shown_name(name) for key, name in names.items()},
        "source": {"images": len(rows.source), "sha256": digest(rows.source)},
        "target": {"images": len(rows.target), "sha256": digest(rows.target), "labelled": len(rows.given)},
        "verdict": trust.verdict,
        "estimated_accuracy": trust.estimate.model_dump(),
    }
    counts = np.bincount(labels, minlength=len(rows.classes)).tolist()
    metadata = {"classes": rows.classes, "provenance": provenance, "target_counts": counts}
    is_pretrained = trained.candidate.depth == "frozen"
    write_model(file, student.encoder.cpu(), outputs, config.decoding, metadata, cache if is_pretrained else None)
    student.encoder.to(device)
    return parity.check_parity(file, sample.rows.images[-parity.IMAGES :], student.probabilities[-parity.IMAGES :])
