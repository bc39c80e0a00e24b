"""How often a guarantee, an interval or a named winner is false, for users who push their luck. Prints Markdown.

python -m benchmarks.guarantees [--runs 100] [--seed 0] [--every-answer]

The product's own functions run on made-up features, and are judged on fresh scenes that the job never had. Each target
serves a few runs, which draw its true classes anew. Evidence for a claim only grows until the next answer against it,
so one look just before that answer sees all that a look after every answer would. `--every-answer` takes them all.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import typer

from acclimate.core.arrays import Flags, Floats
from acclimate.core.contract.goals import Goal, Try
from acclimate.core.learning import assessing
from acclimate.core.learning.draft import Draft
from acclimate.core.learning.head import Decisions
from acclimate.core.learning.questions import ask_to_check, ask_to_compare, ask_to_measure
from acclimate.core.measuring.checking import SHARES
from benchmarks.simulation import NAMES, Domain, Person, Target, necked

TARGETS = {"350 images": (350, 1), "5,000 images": (5000, 1), "300 scenes of 12 frames": (300, 12)}
RANKED, UNRANKED = Domain(distance=2.2), Domain(distance=6, flipped=0.1)
"""Both give about a tenth of wrong labels. Only in the first does the lead say which."""
RUNS_PER_TARGET, LATER = 5, 6000
TRIES, ANSWERS_PER_TRY, COMPARED = 5, 100, 60
JUST_PAST = 0.98
"""The goal allows this share of the model's true error."""


class Later(NamedTuple):
    """Fresh scenes, with the chance of each class."""

    features: Floats
    chances: Floats
    is_ranked: bool

    @classmethod
    def of(cls, domain: Domain) -> "Later":
        looks = domain.draw(LATER, np.random.default_rng(2**32))
        return cls(necked(looks), domain.chances(looks), not domain.flipped)

    def error(self, draft: Draft, number: int | None = None, *, accepted: bool = False) -> float:
        """Return the share of wrong labels, or that of the class `number` which is missed."""
        scores = self.features @ draft.head.weights
        labels = Decisions.of(scores).labels
        counts = draft.outputs(scores).accept if accepted else np.ones(LATER, bool)
        if number is None:
            return float(1 - self.chances[np.arange(LATER), labels][counts].mean())
        return float(self.chances[counts & (labels != number), number].sum() / self.chances[:, number].sum())

    def goal(self, draft: Draft, number: int | None) -> Goal:
        """Where errors are not ranked, it is just past even the best share of the images, so any proof is false."""
        if number is not None:
            return Goal(error=JUST_PAST * self.error(draft, number), class_id=NAMES[number])
        labels, leads, _ = Decisions.of(self.features @ draft.head.weights)
        wrong = 1 - self.chances[np.arange(LATER), labels][np.argsort(-leads)]
        shares = [1] if self.is_ranked else SHARES
        return Goal(error=JUST_PAST * min(wrong[: int(share * LATER)].mean() for share in shares))


class Ending(NamedTuple):
    is_false: bool
    met_goal: bool
    """Whether the goal was proved before it was moved."""
    accepts: bool


def chase_guarantee(person: Person, later: Later, number: int | None, *, every_answer: bool = False) -> Ending:
    """Teach, check until something is accepted, and try again. In the end, settle for the error that is proved."""
    tries = list[Try]()
    for _ in range(TRIES):
        draft = replace(person.teach(10), tries=tries)
        goal = later.goal(draft, number)
        draft, last = draft.checked(goal), len(person.answers) + ANSWERS_PER_TRY
        tries, is_wrong = list(draft.tries), Decisions.of(draft.scores(slice(None))).labels != person.truths
        is_against = is_wrong if number is None else is_wrong & (person.truths == number)
        while not _is_proved(draft) and (rows := ask_to_check(draft, last - len(person.answers))):
            person.answer(rows[: 1 if every_answer else _before_next(is_against[rows])], "check")
            draft = draft.revisited(person.answers, goal, tries)
        if met_goal := _is_proved(draft):
            break
    if draft.rule and draft.rule.proved_error:
        draft = draft.checked(Goal(error=draft.rule.proved_error, class_id=goal.class_id))
    if not (draft.rule and _is_proved(draft)):
        return Ending(False, False, False)
    return Ending(later.error(draft, number, accepted=True) > draft.rule.error, met_goal, True)


def interval_misses(person: Person, later: Later) -> bool:
    """Teach with 100 picked images, and then measure with 50."""
    draft = person.teach(100, at_once=50)
    person.answer(ask_to_measure(draft, 50), "random")
    measured = assessing.measurement(draft.revisited(person.answers))
    assert measured
    return not measured.accuracy.low <= 1 - later.error(draft) <= measured.accuracy.high


def names_winner(person: Person, seed: int, *, first_is_right: float = 0.5, every_answer: bool = False) -> bool:
    """The second model was taught other names. Where the two differ, a coin says which of them is right."""
    ours, misled = person.draft(), replace(person, truths=(person.truths + 1) % len(person.classes), answers=[])
    theirs = misled.teach(10)
    is_ours = np.random.default_rng([seed, 2]).random(len(person.truths)) < first_is_right
    person.truths = np.where(is_ours, *(Decisions.of(each.scores(slice(None))).labels for each in (ours, theirs)))
    rows = ask_to_compare(ours, theirs, COMPARED)
    for at, row in enumerate(rows, 1):
        person.answer([row], "differing")
        if every_answer or at == len(rows) or is_ours[rows[at]] != is_ours[row]:
            verdict = assessing.contrast(ours.revisited(person.answers), theirs).against.verdict
            if verdict in ("improved", "worse"):
                return True
    return False


def targets(domain: Domain, scenes: int, frames: int, runs: int, seed: int) -> Iterator[tuple[Target, int]]:
    """Yield each run's target and seed."""
    for first in range(seed * runs, (seed + 1) * runs, RUNS_PER_TARGET):
        with tempfile.TemporaryDirectory() as folder:
            target = Target.write(Path(folder), domain, scenes, seed=first, frames=frames)
            yield from ((target, run) for run in range(first, min(first + RUNS_PER_TARGET, (seed + 1) * runs)))


def simulate(scenes: int, frames: int, runs: int, seed: int = 0, *, every_answer: bool = False) -> dict[str, Floats]:
    """Return each measure's share of the runs. A guarantee has one for each field of `Ending`."""
    found: dict[str, list[Ending | bool]] = {}
    for domain, kind in ((UNRANKED, "unranked"), (RANKED, "ranked")):
        later = Later.of(domain)
        for target, run in targets(domain, scenes, frames, runs, seed):
            for goal, number in (("Error", None), ("Recall", 0)):
                ending = chase_guarantee(target.person(run), later, number, every_answer=every_answer)
                found.setdefault(f"{goal}, {kind}", []).append(ending)
            if domain == RANKED:
                found.setdefault("Interval misses", []).append(interval_misses(target.person(run), later))
            else:
                is_named = names_winner(target.person(run), run, every_answer=every_answer)
                found.setdefault("Winner named", []).append(is_named)
    return {name: np.atleast_1d(np.mean(np.array(each), axis=0)) for name, each in sorted(found.items())}


def _is_proved(draft: Draft) -> bool:
    return bool(draft.rule and draft.rule.is_guaranteed)


def _before_next(is_against: Flags) -> int:
    return 1 + int(np.argmax(np.r_[is_against[1:], True]))


def main(runs: int = 100, seed: int = 0, every_answer: bool = False, only: str = "") -> None:
    """`only` is the start of a target's name, such as 350."""
    print("A guarantee's cell has the runs that end in a false one; that prove the first goal; that accept anything.\n")
    for at, name in enumerate(name for name in TARGETS if name.startswith(only)):
        shares = simulate(*TARGETS[name], runs, seed, every_answer=every_answer)
        if not at:
            print(f"| % of {runs} runs | {' | '.join(shares)} |\n{'|---' * (1 + len(shares))}|")
        cells = ("; ".join(f"{100 * share:.1f}" for share in each) for each in shares.values())
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
