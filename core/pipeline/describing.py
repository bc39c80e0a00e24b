"""A job's report on its model before any answer, and the plots of how it went."""

from collections.abc import Iterator
from pathlib import Path

import matplotlib
import numpy as np
from pydantic import TypeAdapter

from acclimate.core.arrays import Integers
from acclimate.core.contract.encoders import shown_name
from acclimate.core.contract.methods import AUTO, SOURCE_ONLY
from acclimate.core.contract.result import SAFE, Candidate, ClassShare, Figure, JobWarning, Mislabelled, Report
from acclimate.core.data.names import counted, quoted
from acclimate.core.encoders.devices import gpu_too_old
from acclimate.core.ensemble.candidates import Trained
from acclimate.core.ensemble.ensemble import Ensemble
from acclimate.core.ensemble.saturation import SETTLED
from acclimate.core.ensemble.teacher import Teacher
from acclimate.core.learning.evidence import ABSENT, FIGURES_FILE, Evidence, NetworkFacts
from acclimate.core.learning.head import Decisions
from acclimate.core.measuring.warnings import SMALL_CLASS
from acclimate.core.pipeline.diagnostics import diagnose
from acclimate.core.pipeline.recording import signals_of
from acclimate.core.pipeline.run import Run
from acclimate.core.pipeline.students import Student
from acclimate.core.report.drawing import STYLE
from acclimate.core.report.method_figures import diagnostic_figures, training_figures
from acclimate.core.report.outcome_figures import domain_map
from acclimate.core.trust.judging import Trust
from acclimate.core.trust.mislabelled import suspects

SHOWN_MISLABELLED = 200


def describe(
    run: Run,
    ensemble: Ensemble,
    candidates: list[Trained],
    teacher: Teacher,
    student: Student,
    trust: Trust,
    network: NetworkFacts,
    out: Path,
) -> Report:
    """Return the job's report. The folder `out` must already hold the job's images and networks."""
    job, rows, evidence, signals = run.job, run.sample.whole, Evidence(out.joinpath), signals_of(ensemble, student)
    labels = Decisions.of(evidence.network(0).features @ student.network.prior).labels
    unadapted = evidence.votes.get(SOURCE_ONLY, np.zeros(0, int))
    counts = [np.bincount(each, minlength=len(rows.classes)) for each in (rows.source_labels, unadapted, labels)]
    own_rule = signals.pop("selected").meaning if "selected" in signals else None
    safe = f"Safe to train on: its reliability is at least {SAFE:.0%}, and it is not unknown."
    frozen = (each for each in reversed(candidates) if each.candidate.depth == "frozen")
    shown = student.backbone.trained or next(frozen, None)
    return Report(
        method=job.config.method,
        config=job.config,
        device=run.tracker.device,
        backbones=[shown_name(name) for name in ensemble.embeddings],
        exported=network.exported,
        backbone_licence=network.licence,
        classes=[
            ClassShare(name=name, source_images=source, source_only_images=unadapted, predicted_images=predicted)
            for name, source, unadapted, predicted in zip(rows.classes, *counts, strict=True)
        ],
        candidates=_candidates(teacher, student, evidence.votes, labels),
        verdict=trust.verdict,
        verdict_reason=trust.reason,
        estimated_accuracy=trust.estimate,
        baseline=trust.baseline,
        sites=trust.sites,
        warnings=[*job.warnings, *_data_warnings(run, counts[0]), *trust.warnings, *_machine_warnings(run)],
        skipped=[*job.source.skipped, *job.target.skipped],
        selection_rule=safe if job.config.method == AUTO else own_rule,
        signals={name: column.meaning for name, column in signals.items()},
        evaluation=None,
        parity=network.parity,
        diagnostics=shown and diagnose(run, shown, ensemble, Decisions.of(student.scores).labels),
        mislabelled=_mislabelled(run, ensemble) if rows.source else [],
    )


def write_figures(run: Run, report: Report, out: Path) -> None:
    figures = []
    if report.diagnostics:
        with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
            diagnostics = diagnostic_figures(report.diagnostics, run.job.target, report.config.decoding)
            figures = [domain_map(report, report.diagnostics), *diagnostics, *training_figures(run.tracker.epochs)]
    (out / FIGURES_FILE).write_bytes(TypeAdapter(list[Figure]).dump_json(figures))


def _candidates(teacher: Teacher, student: Student, votes: dict[str, Integers], labels: Integers) -> list[Candidate]:
    weights, reasons, trained = teacher.weights, teacher.reasons, student.backbone.trained
    if trained and trained.candidate.method != AUTO:
        weights = {trained.candidate.name: 1}
        reasons = {SOURCE_ONLY: "The unadapted model: the yardstick for the verdict."}
        reasons |= {trained.candidate.name: "The method that you chose."}
    return [
        Candidate(
            name=name,
            weight=weights.get(name, 0),
            reason=reasons.get(name, "A second opinion: it only helps to judge the labels."),
            agreement=np.mean((own == labels)[own != ABSENT]),
        )
        for name, own in votes.items()
    ]


def _data_warnings(run: Run, source_counts: Integers) -> Iterator[JobWarning]:
    rows = run.sample.whole
    in_source = {image.sha256 for image in rows.source}
    if shared := sum(image.sha256 in in_source for image in rows.target):
        yield JobWarning(
            code="shared_images",
            message=f"The source also holds {counted(shared, 'image')} of the target's {len(rows.target):,}, "
            "so those labels trained the model. Its accuracy, estimated or measured, may be lower on new images. "
            "Take them out of one set.",
        )
    if scarce := [name for name, count in zip(rows.classes, source_counts, strict=True) if 0 < count < SMALL_CLASS]:
        yield JobWarning(
            code="few_source_images",
            message=f"The source has under five images of {quoted(scarce)}. Add more: expect errors there.",
        )
    if len(run.rows.source) < len(rows.source):
        yield JobWarning(
            code="source_sampled",
            message=f"The job read {len(run.rows.source):,} of the source's {len(rows.source):,} images, since half "
            f"of those already gave at least {1 - SETTLED:.0%} of the same labels. The comparison with not adapting "
            "and the search for wrong labels rest on them too. The setting whole_source reads all.",
        )
    if run.rest:
        yield JobWarning(
            code="sampled",
            message=f"The job learnt from {len(run.rows.target):,} of the target's {len(rows.target):,} images, and "
            "its model labelled the rest. The estimate is of that sample.",
        )


def _machine_warnings(run: Run) -> Iterator[JobWarning]:
    if obstacle := run.job.config.device == "auto" and gpu_too_old():
        yield JobWarning(code="gpu_too_old", message=f"This job ran on the CPU. {obstacle}")
    if missing := [name for name in run.job.config.encoders if name not in run.encoders]:
        yield JobWarning(
            code="backbone_missing",
            message=f"The weights of {quoted(missing)} could not be downloaded, so the job went on without. "
            "Connect this machine to huggingface.co, or copy them into its cache, and run the job again.",
        )


def _mislabelled(run: Run, ensemble: Ensemble) -> list[Mislabelled]:
    rows, (source, _) = run.rows, ensemble.split(ensemble.tokens)
    found = list(suspects(source, rows.source_labels).items())[:SHOWN_MISLABELLED]
    return [
        Mislabelled(path=image.path, sha256=image.sha256, label=str(image.label), looks_like=rows.classes[other])
        for image, other in ((rows.source[at], other) for at, other in found)
    ]
