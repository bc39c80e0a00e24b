"""From a label's lead over the runner-up to the chance that it is right."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit, log_expit

from acclimate.core.arrays import Flags, Floats

LEAST_ANSWERS = 10
"""From so many on, answers calibrate the reliability."""
LARGEST_LEAD = 1.0
"""The lead of an answered image. A larger one says no more."""


class Calibration(NamedTuple):
    """Map a label's lead to the chance σ(slope·lead + intercept) that the label is right."""

    slope: float
    intercept: float

    def of(self, leads: Floats) -> Floats:
        return np.asarray(expit(self.slope * np.minimum(leads, LARGEST_LEAD) + self.intercept))


IN_DOUBT = Calibration(0.3, -0.4)
"""It gives 40% to 48%. With no answers, the field shifts' `uncertain` jobs earn about half, whatever the lead."""
UNTAUGHT = Calibration(1.5, -0.3)
"""Where test images start to calibrate such a job from. It lies between that and the next."""
USUAL = Calibration(6.5, -0.5)
"""What the whole field shifts' models earn after 10 to 40 answers."""
SLOPE_SPREAD, INTERCEPT_SPREAD = 0.8, 0.7
"""How far a model may be expected to lie from that: in the logarithm of the slope, and in logits."""


def from_estimate(leads: Floats, accuracy: float) -> Calibration:
    """Return the calibration under which the mean reliability of `leads` equals a label-free estimate."""

    def excess(intercept: float) -> float:
        return float(USUAL._replace(intercept=intercept).of(leads).mean() - np.clip(accuracy, 0.01, 0.99))

    return USUAL._replace(intercept=brentq(excess, -20, 20))


def from_answers(leads: Floats, is_right: Flags, prior: Calibration) -> Calibration:
    """Fit Platt's scaling, held towards `prior`. Each lead must come from a model that has not seen that answer."""
    signs, start = np.where(is_right, 1.0, -1.0), np.array([np.log(prior.slope), prior.intercept])
    leads, spreads = np.minimum(leads, LARGEST_LEAD), np.array([SLOPE_SPREAD, INTERCEPT_SPREAD])

    def loss(values: Floats) -> float:
        logits = np.exp(values[0]) * leads + values[1]
        return float(np.sum(((values - start) / spreads) ** 2) / 2 - log_expit(signs * logits).sum())

    log_slope, intercept = minimize(loss, start, bounds=[(-4, 4), (-10, 10)]).x
    return Calibration(round(float(np.exp(log_slope)), 3), round(float(intercept), 3))
