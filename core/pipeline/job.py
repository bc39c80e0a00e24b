"""One job from start to end. Each step shows its stage, and hands the work to the package of its subject."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from acclimate.core.contract.job import Job, Listener
from acclimate.core.contract.result import BASELINE_FILE, CANDIDATES_FILE, Parity
from acclimate.core.contract.shards import Peers
from acclimate.core.ensemble.answers import learn
from acclimate.core.ensemble.candidates import Candidate, Trained, chosen_candidate, fit
from acclimate.core.ensemble.class_names import add_class_names, captions
from acclimate.core.ensemble.ensemble import Ensemble, Sampled
from acclimate.core.ensemble.rebias import add_rebias
from acclimate.core.ensemble.shares import with_shares
from acclimate.core.ensemble.stored import save_ensemble
from acclimate.core.ensemble.student import Student, best_learner
from acclimate.core.ensemble.teacher import Teacher, combine_sites
from acclimate.core.export.exporting import export_student, outputs_of
from acclimate.core.export.graph import Outputs
from acclimate.core.features.neighbours import Floats
from acclimate.core.features.views import CachedViews, LiveViews
from acclimate.core.pipeline.embedding import Need
from acclimate.core.pipeline.rest import all_votes, label_rest
from acclimate.core.pipeline.run import COMBINING, EXPORTING, JUDGING, WRITING, Run, training_stage
from acclimate.core.report.describing import Description
from acclimate.core.report.findings import Findings, merged, of_sample
from acclimate.core.report.writing import write_reports
from acclimate.core.training.checkpoints import Checkpoints
from acclimate.core.trust.judging import Trust, label_free_against
from acclimate.core.trust.sites import judge_sites

Features = dict[str, CachedViews]
"""By encoder."""


def run_job(
    job: Job,
    out: Path,
    cache: Path,
    listener: Listener,
    checkpoints: Checkpoints | None = None,
    peers: Peers | None = None,
) -> None:
    """Fill the folder `out` with a result's files. `cache` may be shared, and deleted between jobs."""
    run = Run(job, cache, listener, checkpoints, peers)
    features = embed(run)
    candidates = [train(run, candidate, features) for candidate in run.candidates]
    ensemble = gather(run, candidates, features)
    teacher = teach(run, ensemble)
    student = distil(run, teacher, ensemble, candidates, features)
    trust = judge(run, student, ensemble)
    outputs = outputs_of(student, trust)
    findings = label(run, student, outputs, trust, ensemble, candidates)
    parity = export(run, student, outputs, trust, findings, out)
    report(
        run,
        Description(run.job, run.sample, ensemble, teacher, student, trust, findings, parity, run.baseline_labels),
        out,
    )
    keep(run, ensemble, out)


def embed(run: Run) -> Features:
    if run.parent:
        if answered := run.rows.target[run.parent.targets :]:  # outside the parent's sample
            known = run.parent.embeddings.items()
            run.parent = run.parent.extended(
                {n: run.embedder(n).features(answered, is_exact=e.is_exact) for n, e in known}
            )
        return {
            name: CachedViews(torch.from_numpy(each.values).to(run.device), each.parts, len(run.rows.source))
            for name, each in run.parent.embeddings.items()
        }
    return {name: run.embedders[name].cached_views(run.need(name)) for name in run.encoders}


def train(run: Run, candidate: Candidate, features: Features, teacher: Floats | None = None) -> Trained:
    """Answers do more good by correcting the teacher than inside a frozen candidate, so those get none."""
    is_frozen = candidate.depth == "frozen"
    rows = run.rows.unanswered if is_frozen and candidate.method != run.job.config.method else run.rows
    views = features[candidate.encoder] if is_frozen else run.embedders[candidate.encoder].live_views()
    on_step = partial(run.tracker.step, training_stage(candidate))
    return fit(candidate, run.job.config, rows, views, on_step, run.checkpoints, teacher)


def gather(run: Run, candidates: list[Trained], features: Features) -> Ensemble:
    """The trained candidates' opinions, with those that need no training."""
    run.tracker.advance(COMBINING, 0)
    if run.parent:
        return run.parent
    embeddings = {name: run.embedders[name].described(features[name], run.need(name)) for name in run.encoders}
    ensemble = Ensemble(embeddings, run.rows.source_labels)
    for trained in candidates:
        ensemble.add(trained)
    add_rebias(ensemble, run.sites)
    for name in run.encoders:
        if (texts := run.embedders[name].texts(captions(run.rows.classes))) is not None:
            add_class_names(ensemble, name, texts)
    return ensemble


def teach(run: Run, ensemble: Ensemble) -> Teacher:
    """A backbone that the user named has only its own candidates to learn from."""
    backbone = run.job.config.backbone
    return _combined(run, ensemble.only(backbone) if backbone in ensemble.embeddings else ensemble)


def distil(run: Run, teacher: Teacher, ensemble: Ensemble, candidates: list[Trained], features: Features) -> Student:
    """A method that the user chose is the student as it is."""
    encoder = best_learner(ensemble, run.students, teacher.probabilities.argmax(1))
    wanted, embedder = chosen_candidate(run.job.config, encoder), run.embedders[encoder]
    known = ensemble.embeddings.get(encoder)
    if wanted.depth == "frozen" and not (known and known.is_exact):
        features = {encoder: embedder.cached_views(Need(is_exact=True))}
        if known:  # so that a child job need not compute them again
            ensemble.embeddings[encoder] = embedder.described(features[encoder], Need(is_exact=True))
    chosen = next((trained for trained in candidates if trained.candidate == wanted), None)
    trained = chosen or train(run, wanted, features, teacher.probabilities)
    return Student(trained.views.encoder if isinstance(trained.views, LiveViews) else embedder.encoder, trained)


def judge(run: Run, student: Student, ensemble: Ensemble) -> Trust:
    """All encoders judge, and no method votes on itself."""
    run.tracker.advance(JUDGING, 0)
    judges = ensemble.without(run.job.config.method)
    compared_with = partial(
        judge_sites, student.labels, judges=judges, teacher=_combined(run, judges), sample=run.sample
    )
    trust = compared_with(ensemble.unadapted)
    if run.baseline_labels is None:
        return trust
    baseline = run.baseline_labels[run.sample.positions]
    differing = float(np.mean(baseline != student.labels))
    return replace(trust, baseline=label_free_against(compared_with(baseline), differing))


def label(
    run: Run, student: Student, outputs: Outputs, trust: Trust, ensemble: Ensemble, candidates: list[Trained]
) -> Findings:
    """For the whole target. If that is more than the sample, the ensemble gets the candidates' votes on it."""
    known = of_sample(ensemble, student, trust, outputs.exemplars.held_out, run.rows.given)
    rest = label_rest(run, student, outputs.exemplars, ensemble, known) if run.rest else []
    if ensemble.sampled or run.rest:
        votes = ensemble.sampled.votes if ensemble.sampled else all_votes(run, student, ensemble, candidates)
        ensemble.sampled = Sampled(run.sample.positions, votes, student.trained.candidate.encoder)
    return merged([known, *rest], np.r_[run.sample.positions, run.sample.rest])


def export(run: Run, student: Student, outputs: Outputs, trust: Trust, findings: Findings, out: Path) -> Parity:
    run.tracker.advance(EXPORTING, 0)
    file = out / "model.onnx"
    return export_student(file, student, outputs, trust, findings.labels, run.job.config, run.sample, run.cache)


def report(run: Run, described: Description, out: Path) -> None:
    run.tracker.advance(WRITING, 0)
    summary, reliability = described.report(run.tracker.device), described.findings.reliability
    predictions = described.predictions(partial(run.tracker.advance, WRITING))
    write_reports(out, summary, predictions, reliability, run.tracker.epochs, run.job.target)


def keep(run: Run, ensemble: Ensemble, out: Path) -> None:
    """What a child job starts from."""
    save_ensemble(ensemble, out / CANDIDATES_FILE)
    if run.baseline:
        (out / BASELINE_FILE).write_text(run.baseline.model_dump_json(), encoding="utf-8")
    run.tracker.advance(WRITING, 1)


def _combined(run: Run, ensemble: Ensemble) -> Teacher:
    teacher = with_shares(combine_sites(ensemble, run.sites), run.shares)
    return learn(teacher, ensemble, run.rows.given)
