"""What answers buy, on images that the job never had, with the true labels standing in for a person. Prints Markdown.

python -m benchmarks.teaching DATA WORK

Each seed keeps another third of each whole field target from the job, and scores the exported head on that.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import typer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

from acclimate.core.contract.classes import add_class
from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.goals import Goal
from acclimate.core.contract.quality import DEFAULT_ENCODERS
from acclimate.core.features.cache import ROUGH, FeatureCache
from acclimate.core.learning import assessing
from acclimate.core.learning.draft import Draft
from acclimate.core.learning.head import Decisions, margins
from acclimate.core.learning.neighbours import directions
from acclimate.core.learning.questions import ask, ask_to_measure
from acclimate.core.learning.teaching import doubtful_answers
from acclimate.core.measuring.checking import FIRST_RISK, ScoredQueue, check_error
from acclimate.core.measuring.sampling import UNANSWERED, Queue
from benchmarks.cases import WHOLE_FIELD, Case
from benchmarks.runs import Outcome, Runs, auroc, calibration_error, loaded_once, mean, print_table

Figures = Iterator[tuple[str, float]]
"""Each is in % or in points, but for the AUROC and the ECE, which are multiplied by 100 too."""
COUNTS = (0, 10, 20, 40)
CHECKED, PAGE, DRAWS = 150, 15, 10


def taught(outcome: Outcome) -> Figures:
    for count in COUNTS:
        labels, right = outcome.served(draft := outcome.teach(count))
        yield f"{count} answers", right.mean()
    yield "After 40: AUROC of reliability", auroc(labels.reliability, right)
    yield "After 40: ECE of reliability", calibration_error(labels.reliability, right)
    yield "After 40: marked unknown", labels.unknown.mean()
    for rung in draft.ladder:
        yield f"After 40: with {rung.facts.exported.title}", outcome.served(draft.on(rung))[1].mean()
        yield f"After 40: runs that export {rung.facts.exported.title}", rung.head.network == draft.head.network
    yield (
        "After 40: with the best network in hindsight",
        max(outcome.served(draft.on(e))[1].mean() for e in draft.ladder),
    )
    yield from proved(outcome, draft)
    outcome = replace(outcome, answers=[*outcome.answers])
    outcome.answer(ask_to_measure(draft, len(outcome.evidence)), "random")
    if measured := assessing.measurement(outcome.draft):
        yield "The measurement, less the accuracy on later images", measured.accuracy.value - right.mean()
    if "cracked" in draft.names:
        truths = outcome.truths(later=True)
        yield "Cracks after 40: balanced accuracy", balanced_accuracy_score(truths, labels.labels)
        yield from recalled(outcome, draft.names.index("cracked"))


def proved(outcome: Outcome, draft: Draft) -> Figures:
    """Drawing the test images with replacement stands in for a large target. A page of them is answered at a time."""
    random = np.random.default_rng(0)
    for _ in range(DRAWS):
        rows = random.choice(outcome.evidence.tests, 1000)
        reading, known = Decisions.of(scores := draft.scores(rows)), np.full(len(rows), UNANSWERED)
        queue, leads = Queue(np.arange(len(rows)), known, np.zeros(len(rows), bool)), margins(scores, None)
        trial = ScoredQueue(queue, reading.labels, leads, draft.calibration.of(reading.leads), leads)
        for _ in range(CHECKED // PAGE):
            asked = check_error(trial, 0.05, FIRST_RISK).waiting[:PAGE]
            known[asked] = outcome.truths()[rows[asked]]
        yield f"Share proved at 5% error by {CHECKED} answers", check_error(trial, 0.05, FIRST_RISK).rule.accepted


def recalled(outcome: Outcome, number: int) -> Figures:
    """The test images hold too few cracks for this goal, so every other image is answered too, only to score."""
    outcome.answer(np.flatnonzero(~outcome.draft.labels.answered).tolist(), "scoring")
    draft = outcome.draft.checked(Goal(error=0.2, class_id=outcome.classes[number].id))
    yield "Cracks, recall of 80%: proved", bool(draft.rule and draft.rule.is_guaranteed)
    labels, is_crack = outcome.served(draft)[0], outcome.truths(later=True) == number
    flagged = ~labels.accept | (labels.labels == number)
    yield "Cracks, recall of 80%: fails on later images", flagged[is_crack].mean() < 0.8
    yield "Cracks, recall of 80%: found on later images", flagged[is_crack].mean()
    if draft.rule and draft.rule.is_guaranteed:
        yield "Cracks, recall of 80%: false alarms where proved", flagged[~is_crack].mean()


def one_sided(outcome: Outcome) -> Figures:
    """The user chooses the images."""
    before, sample = replace(outcome, answers=[]).draft, outcome.evidence.sample
    sample, truths = sample[~outcome.evidence.is_test[sample]], outcome.truths()
    choices = {"30 answers of one class": (truths == 0, 30), "10 corrections": (before.labels.labels != truths, 10)}
    for name, (is_chosen, count) in choices.items():
        (chooser := replace(outcome, answers=[])).answer(sample[is_chosen[sample]][:count].tolist(), "chosen")
        yield name, outcome.served(chooser.draft)[1].mean()


def misled(careful: Outcome) -> Figures:
    """Every tenth of 50 answers is wrong."""
    fresh, wrong = replace(careful, answers=[]), []
    for count in range(5, 50, 10):
        wrong += ask(fresh.teach(count))
        names = fresh.draft.names
        fresh.answer(wrong[-1:], label=names[names.index(fresh.class_of(wrong[-1])) - 1])
    draft = fresh.teach(50)
    yield "Five wrong answers of 50 cost", careful.served(careful.teach(50))[1].mean() - fresh.served(draft)[1].mean()
    yield "Those five: listed as contradicted", np.isin(wrong, listed := doubtful_answers(draft)).mean()
    yield "The other 45: listed too", len(set(listed) - set(wrong)) / 45


def script(runs: Runs, case: Case, outcome: Outcome) -> Figures:
    """A logistic regression on SigLIP's centred output, whose random answers weigh as much as the source."""
    job, encoder = (
        case.job(runs.data, runs.config)[0],
        loaded_once(DEFAULT_ENCODERS["standard"][1].name, runs.config.image_size),
    )
    cache, seen = FeatureCache(runs.cache, encoder), [each for each in job.target.images if each not in outcome.later]
    source, target, later = (cache.read(each, ROUGH).numpy() for each in (job.source.images, seen, outcome.later))
    drawn = np.random.default_rng(runs.config.seed).permutation(len(seen))[:20]
    features = 10 * np.vstack([directions(source), directions(target)[drawn]])
    labels = [*(each.label for each in job.source.images), *(outcome.truth[seen[at].path] for at in drawn)]
    weights = np.r_[np.full(len(source), len(drawn) / len(source)), np.ones(len(drawn))]
    guesses = (
        LogisticRegression(max_iter=1000).fit(features, labels, weights).predict(10 * directions(later, target.mean(0)))
    )
    yield "The script, 20 answers", np.mean(guesses == [outcome.truth[each.path] for each in outcome.later])


def without_a_class(runs: Runs, case: Case, whole: Outcome) -> Figures:
    """The seed says which class is taken out of the source."""
    name = whole.classes[runs.config.seed * 3 % len(whole.classes)].name
    outcome = runs.outcome(replace(case, withheld=(name,)), keeps_later=True)
    is_its = np.array([outcome.truth[image.path] == name for image in outcome.later])
    yield "A withheld class: its recall with the whole source", whole.served(whole.teach(40))[1][is_its].mean()
    refusing = replace(outcome, answers=[])
    refusing.teach(20)
    is_open = ~outcome.evidence.is_test & ~refusing.draft.labels.answered & (outcome.truths() < 0)
    lacking = max(0, 5 - sum(each.label is None for each in refusing.answers))
    refusing.answer(np.flatnonzero(is_open)[:lacking].tolist(), "chosen")
    unknown = refusing.served(refusing.draft)[0].unknown
    yield 'A withheld class: flagged after five "none of these"', unknown[is_its].mean()
    yield "A withheld class: the others flagged then", unknown[~is_its].mean()
    while len(outcome.answers) < 40:
        [row] = ask(outcome.draft)
        if outcome.class_of(row) == name and name not in outcome.draft.names:
            outcome.classes = add_class(outcome.classes, name, datetime.now(UTC))
        outcome.answer([row])
    yield "A withheld class: its recall when named while labelling", outcome.served(outcome.draft)[1][is_its].mean()


def main(data: Path, work: Path, cache: Path | None = None, seeds: int = 3, only: str = "") -> None:
    """`only` keeps the data sets whose names hold it."""
    figures: dict[str, dict[Case, list[float]]] = defaultdict(lambda: defaultdict(list))
    cases = [case for case in WHOLE_FIELD if only in case.data_set]
    for seed in range(seeds):
        runs = Runs(data, work, cache or work / "cache", JobConfig(seed=seed, mixed_precision=False))
        for case in cases:
            outcome = runs.outcome(case, keeps_later=True)
            found = [*taught(outcome), *one_sided(outcome), *script(runs, case, outcome)]
            found += without_a_class(runs, case, outcome) if len(outcome.classes) > 3 else []
            for measure, value in [*found, *misled(outcome)]:
                figures[measure][case].append(value)
    columns = [
        *(f"{count} answers" for count in COUNTS),
        "The script, 20 answers",
        f"Share proved at 5% error by {CHECKED} answers",
    ]
    print_table(["Case", *columns], ([str(case), *(mean(figures[name][case]) for name in columns)] for case in cases))
    means = ([name, mean(value for each in by_case.values() for value in each)] for name, by_case in figures.items())
    print_table(["Measure", "Mean"], means)


if __name__ == "__main__":
    typer.run(main)
