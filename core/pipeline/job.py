"""The slow job from start to end. Each step shows its stage, and hands the work to the package of its subject."""

import hashlib
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.preprocessing import normalize

from acclimate.core.arrays import Flags, Floats
from acclimate.core.contract.job import Job, Listener
from acclimate.core.contract.methods import AUTO
from acclimate.core.contract.shards import Peers
from acclimate.core.ensemble.candidates import Candidate, Trained, chosen_candidate, fit
from acclimate.core.ensemble.class_names import add_class_names, captions
from acclimate.core.ensemble.ensemble import Ensemble
from acclimate.core.ensemble.rebias import add_rebias
from acclimate.core.ensemble.refining import refined
from acclimate.core.ensemble.saturation import still_helps
from acclimate.core.ensemble.shares import with_shares
from acclimate.core.ensemble.teacher import Teacher, combine_sites
from acclimate.core.features.rows import Rows, digest
from acclimate.core.features.views import CachedViews
from acclimate.core.learning.anchors import anchored
from acclimate.core.learning.evidence import FACTS_FILE, Facts
from acclimate.core.learning.head import Decisions, Examples, fit_head
from acclimate.core.learning.neck import CONSTANT
from acclimate.core.learning.network import Lesson
from acclimate.core.measuring.sampling import NONE, Holdout, set_aside
from acclimate.core.pipeline.describing import describe, write_figures
from acclimate.core.pipeline.exporting import export_network
from acclimate.core.pipeline.recording import record
from acclimate.core.pipeline.run import COMBINING, EXPORTING, JUDGING, WRITING, Run, training_stage
from acclimate.core.pipeline.sourceless import NO_FIGURE, first_opinion, with_baseline
from acclimate.core.pipeline.students import Student, fit_backbones, fit_ladder, fit_students
from acclimate.core.training.checkpoints import Checkpoints
from acclimate.core.trust.judging import Trust, label_free_against
from acclimate.core.trust.shift import Shift
from acclimate.core.trust.sites import judge_sites, unknown_by_site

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
    """Fill the folder `out` with the files of an `Evidence`. `cache` may be shared, and deleted between jobs."""
    run = Run(job, cache, listener, checkpoints, peers)
    features, ensemble = embed(run)
    aside = set_test_images_aside(run, ensemble)
    candidates = [train(run, candidate, features, aside) for candidate in run.candidates]
    if job.source.images:
        gather(run, ensemble, candidates)
        teacher, students = teach(run, ensemble, candidates, aside)
        trust = judge(run, students[0], ensemble)
    else:
        (teacher, students), trust = teach_without_source(run, ensemble, aside), NO_FIGURE
    source = record(run, ensemble, teacher, candidates, students, aside, out)
    networks = []
    for number, student in enumerate(students):
        run.tracker.advance(EXPORTING, number / len(students))
        networks.append(export_network(run, student, number, out))
    run.tracker.advance(WRITING, 0)
    report = describe(run, ensemble, candidates, teacher, students[0], trust, networks[0], out)
    write_figures(run, report, out)
    facts = Facts(
        id=identity(run, aside), report=report, networks=networks, source=source, arrivals=job.history.arrivals
    )
    (out / FACTS_FILE).write_text(facts.model_dump_json(), encoding="utf-8")
    run.tracker.advance(WRITING, 1)


def embed(run: Run) -> tuple[Features, Ensemble]:
    """Embed the images, and return the features and an ensemble with no opinion yet.

    The first encoder decides how much of the source is needed.
    """
    first, need = run.embedders[run.encoders[0]], run.need(run.encoders[0])
    while len(run.rows.source) < len(run.job.source.images):
        if not still_helps(run.rows, first.described(first.cached_views(need))):
            break
        run.double_source()
    features = {name: run.embedders[name].cached_views(run.need(name)) for name in run.frozen}
    embeddings = {name: run.embedders[name].described(features[name]) for name in run.encoders}
    return features, Ensemble(embeddings, run.rows.source_labels, sites=run.sites if run.sites.any() else None)


def set_test_images_aside(run: Run, ensemble: Ensemble) -> Holdout:
    target, earlier = run.rows.target, set(run.job.earlier)
    hashes, may_test = [image.sha256 for image in target], np.array([image.path not in earlier for image in target])
    shares = run.rows.test_shares
    return set_aside(hashes, ensemble.neighbourhood.scenes(hashes, run.sites), shares, may_test & (shares > 0))


def train(run: Run, candidate: Candidate, features: Features, aside: Holdout) -> Trained:
    """Train one candidate.

    Only a method that the user chose, or one that trains a backbone, gets the user's labels. The draft gets them all.
    """
    is_frozen = candidate.depth == "frozen"
    is_own = not is_frozen or candidate.method == run.job.config.method
    rows = replace(run.rows, given={at: c for at, c in run.rows.given.items() if is_own and not aside.is_test[at]})
    return _fitted(run, candidate, rows, features[candidate.encoder] if is_frozen else None)


def gather(run: Run, ensemble: Ensemble, candidates: list[Trained]) -> None:
    """Add the trained candidates' opinions, and those that need no training."""
    run.tracker.advance(COMBINING, 0)
    for trained in candidates:
        ensemble.add(trained)
    add_rebias(ensemble, run.sites)
    for name in run.encoders:
        if (texts := run.embedders[name].texts(captions(run.rows.classes))) is not None:
            add_class_names(ensemble, name, texts)


def teach(run: Run, ensemble: Ensemble, candidates: list[Trained], aside: Holdout) -> tuple[Teacher, list[Student]]:
    """Build the teacher, and fit the students to it.

    A method that the user chose keeps its own labels, and a backbone that they named learns only from its own.
    """
    config = run.job.config
    teacher = combine_sites(ensemble.only(config.backbone) if config.backbone in run.encoders else ensemble, run.sites)
    lesson = Lesson(teacher.probabilities, unknown_by_site(ensemble, teacher, run.sites), aside, ensemble.neighbourhood)
    if config.method != AUTO:
        trained = next(each for each in candidates if each.candidate == chosen_candidate(config))
        lesson = replace(lesson, teacher=trained.probabilities())
        return teacher, fit_students(fit_backbones(run, run.exportable, aside, trained), lesson)
    backbones = fit_backbones(run, [config.sole_encoder] if config.sole_encoder else run.encoders, aside)
    layers = np.hstack([np.vstack([each.source, each.target])[:, :CONSTANT] for each in backbones])
    is_in_doubt = Shift.of(ensemble, teacher.probabilities.argmax(1)).is_in_doubt
    teacher = refined(teacher, ensemble, layers, backbones[0].labels, run.sites, is_in_doubt=is_in_doubt)
    teacher = with_shares(with_baseline(run, ensemble, teacher), run.shares)
    lesson = replace(lesson, teacher=teacher.probabilities)
    if config.depth != "frozen":
        return teacher, distil(run, fit_students(backbones, lesson)[0], lesson)
    backbones = backbones if config.student == AUTO else fit_backbones(run, run.exportable, aside)
    return teacher, fit_ladder(run, backbones, lesson)


def teach_without_source(run: Run, ensemble: Ensemble, aside: Holdout) -> tuple[Teacher, list[Student]]:
    run.tracker.advance(COMBINING, 0)
    teacher = with_shares(with_baseline(run, ensemble, first_opinion(run, ensemble)), run.shares)
    lesson = Lesson(teacher.probabilities, np.zeros(len(aside.groups), bool), aside, ensemble.neighbourhood)
    return teacher, fit_ladder(run, fit_backbones(run, run.exportable, aside), lesson)


def distil(run: Run, frozen: Student, lesson: Lesson) -> list[Student]:
    """Train a backbone on the teacher's labels, as the user's have corrected them. It sees no test image."""
    name, is_test = (
        frozen.backbone.name if frozen.backbone.name in run.exportable else run.exportable[0],
        lesson.aside.is_test,
    )
    given = {at: label for at, label in run.rows.given.items() if not is_test[at]}
    rows = replace(run.rows, given=given | dict.fromkeys(np.flatnonzero(is_test).tolist()))
    lesson = replace(lesson, teacher=_corrected(frozen, given, is_test) if given else lesson.teacher)
    trained = _fitted(run, chosen_candidate(run.job.config, name), rows, None, lesson.teacher)
    return fit_students(fit_backbones(run, [name], lesson.aside, trained), lesson)


def judge(run: Run, student: Student, ensemble: Ensemble) -> Trust:
    """Estimate the student's accuracy, and give a verdict. All encoders judge, and no method votes on itself."""
    run.tracker.advance(JUDGING, 0)
    judges, labels = ensemble.without(run.job.config.method), Decisions.of(student.scores).labels
    teacher = with_shares(combine_sites(judges, run.sites), run.shares)
    compared_with = partial(judge_sites, labels, judges=judges, teacher=teacher, sample=run.sample)
    trust = compared_with(ensemble.unadapted)
    if run.baseline_labels is None or run.job.config.learn_from_baseline:
        return trust
    baseline = run.baseline_labels[run.sample.positions]
    return replace(trust, baseline=label_free_against(compared_with(baseline), float(np.mean(baseline != labels))))


def _fitted(
    run: Run, candidate: Candidate, rows: Rows, views: CachedViews | None, teacher: Floats | None = None
) -> Trained:
    """Train a candidate on `views` or, without them, train a copy of its encoder too."""
    on_step, own = (
        partial(run.tracker.step, training_stage(candidate)),
        views or run.embedders[candidate.encoder].live_views(),
    )
    return fit(candidate, run.job.config, rows, own, on_step, run.checkpoints, teacher)


def _corrected(student: Student, given: dict[int, int | None], is_test: Flags) -> Floats:
    """Return a frozen student's probabilities once it has learnt the user's labels, as a draft would."""
    network, rows = student.network, np.array(list(given))
    truths = np.array([NONE if label is None else label for label in given.values()])
    pool = np.setdiff1d(np.flatnonzero(~is_test), rows)
    examples = Examples(rows, truths, np.arange(len(rows)))
    examples = anchored(examples, np.zeros(len(rows), bool), network.features, network.prior, pool)
    scores = network.features @ fit_head(network, network.prior, examples).weights
    scores[rows] = np.eye(scores.shape[1])[truths]
    return np.asarray(normalize(scores[:, :-1].clip(1e-6), "l1"))


def identity(run: Run, aside: Holdout) -> str:
    rows = run.sample.whole
    inputs = (
        digest(rows.source),
        digest(rows.target),
        run.job.config.model_dump_json(),
        rows.given,
        rows.history.arrivals,
        *([] if run.learnt_labels is None else run.learnt_labels.tolist()),
    )
    return hashlib.sha256(repr(inputs).encode() + aside.is_test.tobytes()).hexdigest()[:32]
