"""Which images to ask about next."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from acclimate.core.arrays import Flags, Integers
from acclimate.core.contract.arrivals import REASONS
from acclimate.core.contract.classes import numbers_of
from acclimate.core.learning.draft import Draft
from acclimate.core.learning.head import NOISE, Decisions
from acclimate.core.measuring.sampling import UNANSWERED

POOL = 2000
"""Questions are picked among so many images, and by what they would say about those."""
_SAMPLE, _REVIEW = map(REASONS.index, ("sample", "review"))
LEAST_DOUBT = 0.1
MOST_PICKED = 100
"""Past so many in one list, picking gains little over taking the least sure."""
ENOUGH_FOUND, LONGEST_SEARCH = 3, 40  # on the cracks and the unequal X-rays, searching on after three gains nothing
"""The search for a recall goal's class ends when that has so many answers, or all classes together have so many."""


def ask(draft: Draft, count: int = 1, but: Collection[int] = (), among: Flags | bool = True) -> list[int]:
    """Return the rows whose answers would teach most, the best first. Test images and those in `but` are left out."""
    evidence = draft.evidence
    is_open = ~evidence.is_test & among
    is_open[[*draft.answered.rows, *but]] = False
    lapsed = (rows[0] for rows in evidence.rows(draft.lapsed).values())
    candidates = chain(lapsed, _sought(draft, is_open, len(but)), _picked(draft, but, among), _least_sure(draft))
    return list(islice(_distinct(draft, (row for row in candidates if is_open[row])), count))


def ask_to_measure(draft: Draft, count: int, but: Collection[int] = (), arrival: int | None = None) -> list[int]:
    """Return the next test images in their random order: those that stand for today's images, or one arrival's."""
    queue = draft.queue if arrival is None else replace(draft, since=0).queue
    return _first(queue.waiting(None if arrival is None else np.equal(queue.arrivals, arrival)), count, but)


def ask_to_review(draft: Draft, but: Collection[int] = ()) -> list[int]:
    """Return the next image that model servers sent. The random sample takes turns with those that teach most."""
    tests, doubtful = to_review(draft)
    tested, taught = _first(tests, 1, but), ask(draft, 1, but, doubtful) if doubtful.any() else []
    answered = draft.answered.rows[np.isin(draft.evidence.reasons[draft.answered.rows], [_SAMPLE, _REVIEW])]
    return (tested or taught) if len(answered) % 2 else (taught or tested)


def to_review(draft: Draft) -> tuple[Integers, Flags]:
    """Of the unanswered images that servers sent, list the test images, the latest first, and mark the doubtful."""
    evidence, tests = draft.evidence, replace(draft, since=0).queue.waiting()
    tests = tests[evidence.reasons[tests] == _SAMPLE]
    doubtful = evidence.reasons == _REVIEW
    doubtful[draft.answered.rows] = False
    return tests[np.argsort(-evidence.arrivals[tests], kind="stable")], doubtful & ~evidence.is_test


def ask_to_check(draft: Draft, count: int, but: Collection[int] = ()) -> list[int]:
    """Return the next test images that bear on the draft's goal."""
    return _first(draft.check.waiting, count, but) if draft.check else []


def ask_to_compare(draft: Draft, other: Draft, count: int, but: Collection[int] = ()) -> list[int]:
    """Return the next test images that two models label differently, since only those can decide between them."""
    ours, theirs = paired_labels(draft := replace(draft, since=0), other)
    return _first(draft.queue.waiting((ours != theirs) & (theirs != UNANSWERED)), count, but)


def paired_labels(draft: Draft, other: Draft) -> tuple[Integers, Integers]:
    """Return both models' labels for the images in the first one's queue, as the first numbers its classes.

    The second has `UNANSWERED` for an image that it lacks, or whose label its job trained on.
    """
    rows, numbers = draft.queue.rows, numbers_of(draft.classes)
    hashes = list(map(draft.evidence.sha256, rows))
    found = {key: at for key, at in other.evidence.rows(hashes).items() if not other.evidence.is_trained[at[0]]}
    there = np.array([found[each][0] for each in hashes if each in found], int)
    renamed = np.array([numbers.get(each.id, len(numbers) + at) for at, each in enumerate(other.classes)])
    theirs = np.full(len(rows), UNANSWERED)
    theirs[[each in found for each in hashes]] = renamed[Decisions.of(other.untaught_scores(there)).labels]
    return Decisions.of(draft.untaught_scores(rows)).labels, theirs


def look_alikes(draft: Draft, row: int, count: int, but: Collection[int] = ()) -> list[int]:
    """Return an image's neighbours and theirs, the nearest first, that may teach and have no answer."""
    reached, taken = [row], {row, *but, *draft.answered.rows.tolist()}
    for near in reached:  # which grows on the way
        if len(reached) <= 3 * count:
            reached += [each for each in draft.evidence.neighbours(near, "target") if each not in reached]
    return [each for each in reached if each not in taken and not draft.evidence.is_test[each]][:count]


def _sought(draft: Draft, is_open: Flags, dealt: int) -> Iterator[int]:
    """Under a recall goal, yield the likeliest image of its class as every other question, until a few are found."""
    evidence, answered, number = draft.evidence, draft.answered, draft.goal_class
    taught = answered.truths[answered.teaches]
    if number is None or np.sum(taught == number) >= ENOUGH_FOUND or len(taught) >= LONGEST_SEARCH:
        return
    pool = evidence.sample[is_open[evidence.sample]]
    pool = pool[~np.isin(evidence.groups[pool], evidence.groups[answered.rows])][:POOL]
    if len(pool) and (len(taught) + dealt) % 2 == 0:
        scores = draft.scores(pool)[:, :-1]
        yield int(pool[np.argmax(scores[:, number] - np.delete(scores, number, 1).max(1))])


def _picked(draft: Draft, but: Collection[int], among: Flags | bool) -> Iterator[int]:
    """Yield, one by one, the doubtful image whose answer would most lower the variance of other doubtful ones.

    Each pick allows for all answers and picks before it, so the next comes from another class or cluster.
    """
    evidence, network = draft.evidence, draft.evidence.network(draft.head.network)
    known = np.r_[draft.answered.rows[draft.answered.teaches], np.array(list(but), int)]
    known = known[~evidence.is_test[known]]
    may_teach, joined = ~evidence.is_test & among, np.arange(evidence.own, len(evidence))[::-1]
    sample = np.r_[joined[may_teach[joined]][: POOL // 2], evidence.sample[may_teach[evidence.sample]]]
    sample = sample[~np.isin(evidence.groups[sample], evidence.groups[known])]
    pool = sample[np.sort(np.unique(evidence.groups[sample], return_index=True)[1])][:POOL]
    root = network.kernels[0]
    seen = network.features[known] @ root
    factor = cholesky(seen.T @ seen / NOISE + np.eye(len(root), dtype=np.float32), lower=True, check_finite=False)
    left = network.features[pool] @ solve_triangular(factor, root.T, lower=True, check_finite=False).T
    doubt = (1 - Decisions.of(draft.scores(pool)).leads.clip(0, 1) + LEAST_DOUBT).astype(np.float32)
    for _ in range(min(MOST_PICKED, len(pool))):
        variance, weighted = np.vecdot(left, left) + NOISE, left * np.sqrt(doubt)[:, None]
        best = int(np.argmax(doubt * np.vecdot(left @ (weighted.T @ weighted), left) / variance))
        yield int(pool[best])
        doubt[best] = 0
        left = left - np.outer(left @ left[best], left[best] / (variance[best] + np.sqrt(NOISE * variance[best])))


def _least_sure(draft: Draft) -> Iterator[int]:
    yield from map(int, np.argsort(draft.labels.reliability, kind="stable"))


def _distinct(draft: Draft, rows: Iterator[int]) -> Iterator[int]:
    """Yield the rows, passing over any file whose bytes have come already."""
    seen = set()
    for row in rows:
        if (sha256 := draft.evidence.hashes[row]) not in seen:
            seen.add(sha256)
            yield int(row)


def _first(rows: Integers, count: int, but: Collection[int]) -> list[int]:
    return [int(row) for row in rows[~np.isin(rows, list(but))][:count]]
