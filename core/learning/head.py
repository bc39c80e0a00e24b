"""The head: the small, linear part of a model, which is all that answers change. It is solved in closed form."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.special import log_softmax, softmax

from acclimate.core.arrays import Flags, Floats, Integers
from acclimate.core.learning.neck import CONSTANT, STRANGE
from acclimate.core.learning.network import Network

NOISE = 0.2  # 0.1 to 0.3 score alike on the whole field shifts
"""The variance of an answer around the head's scores."""
MUCH_NOISE = 2.0
"""That of one more rival, for classes that overlap. Without it, answers near their border lead the head astray."""
TRUSTS = (1.0, 0.5, 0.0)
"""The rival weights on what the job found with no answers."""
SHARPNESS = 5  # 3 to 8 choose alike among the rivals
"""It turns scores, which are about 0 to 1, into logits."""


@dataclass(frozen=True)
class Head:
    key: str
    """It names all that the weights depend on: the evidence, the classes and the answers that teach."""
    network: int
    weights: Floats
    """`[width, C + 1]`: from the neck's output to a score for each class, and one for "none of these"."""
    taught_groups: Integers
    """The groups of near-duplicates that have an answer which teaches, in rising order."""
    untaught: Floats
    """`[groups, C + 1]`: how each one's scores would differ without its answers."""


class Decisions(NamedTuple):
    """Hold the labels, leads and unknown flags that follow from scores `[N, C + 1]`."""

    labels: Integers
    leads: Floats
    """Over the runner-up."""
    unknown: Flags

    @classmethod
    def of(cls, scores: Floats) -> "Decisions":
        second, first = np.partition(scores[:, :-1], -2, axis=1)[:, -2:].T
        return cls(scores[:, :-1].argmax(1), first - second, scores[:, -1] > first)


def probabilities(scores: Floats) -> Floats:
    return np.asarray(softmax(SHARPNESS * scores[:, :-1], axis=1))


def margins(scores: Floats, number: int | None) -> Floats:
    """Return what a rule compares with its threshold: the lead over the runner-up, or over the class `number`."""
    reading = Decisions.of(scores)
    leads = reading.leads if number is None else scores[:, :-1].max(1) - scores[:, number]
    return np.where(reading.unknown, -1, leads)


class Examples(NamedTuple):
    rows: Integers
    truths: Integers
    groups: Integers
    """Near-duplicates share a number."""


class Fit(NamedTuple):
    weights: Floats
    untaught: Floats
    """`[n, C + 1]`: how each answered image's scores would differ without the answers of its group."""
    loss: float
    """The mean cross-entropy of those held-out scores."""


def fit_head(network: Network, prior: Floats, examples: Examples) -> Fit:
    """Fit a head by correcting `prior` with the examples.

    Each kernel, with each trust in the prior, is a rival Gaussian process. They are averaged by how well they predict
    each answer without it, which has a closed form.
    """
    rows, truths, groups = examples
    features, wanted = network.features[rows], np.eye(prior.shape[1], dtype=np.float32)[truths]
    features[:, STRANGE] = 0  # An answer tells of the image's class, and not of how far it lies from the job's images.
    twins = [np.flatnonzero(groups == group) for group in np.flatnonzero(np.bincount(groups) > 1)]
    starts = np.multiply.outer(trusts := np.array(TRUSTS, np.float32), prior)
    starts[:, STRANGE] = prior[STRANGE]
    starts[:, CONSTANT, :-1] += (1 - trusts[:, None]) / (prior.shape[1] - 1)
    errors = wanted - features @ starts
    rivals: list[tuple[Floats, Floats, Floats]] = []
    kernels = network.kernels[: 1 if len(rows) > len(prior) else None]  # so many answers outweigh any kernel
    for number, whole in enumerate(kernels):
        # Few answers span few directions, and solving in those alone is quicker.
        root = whole @ np.linalg.qr((features @ whole).T)[0] if 2 * len(rows) < len(whole) else whole
        seen = features @ root
        gram, moments = seen.T @ seen, seen.T @ errors
        for noise in (NOISE,) if number else (NOISE, MUCH_NOISE):
            factor = cho_factor(gram + noise * np.eye(len(gram), dtype=np.float32), lower=True, check_finite=False)
            whitened = solve_triangular(factor[0], seen.T, lower=True, check_finite=False).T
            steps = np.array(np.hsplit(cho_solve(factor, np.hstack(list(moments)), check_finite=False), len(TRUSTS)))
            residuals = errors - seen @ steps
            held_out = residuals / (1 - (whitened**2).sum(1, keepdims=True))
            for members in twins:
                block = np.eye(len(members)) - whitened[members] @ whitened[members].T
                held_out[:, members] = np.linalg.solve(block, residuals[:, members])
            rivals += zip(starts + root @ steps, held_out, residuals, strict=True)

    def loss(held_out: Floats) -> float:
        """Return the cross-entropy at the best sharpness, or the least sure rival would win on doubtful images."""
        logits = np.multiply.outer(SHARPNESS * np.array([0.2, 0.5, 1], np.float32), wanted - held_out)
        return float(-np.sum(wanted * log_softmax(logits, axis=2), axis=(1, 2)).max())

    shares = softmax([-loss(held_out) for _, held_out, _ in rivals]).astype(np.float32)
    weights, held_out, residuals = (np.tensordot(shares, np.array(each), 1) for each in zip(*rivals, strict=True))
    return Fit(weights, residuals - held_out, loss(held_out) / len(rows))
