"""How far to trust a model's labels with no answer at hand: an estimate of its accuracy, and a verdict."""

from dataclasses import dataclass, field

import numpy as np

from acclimate.core.arrays import Floats, Integers
from acclimate.core.contract.goals import Accuracy
from acclimate.core.contract.result import AgainstBaseline, JobWarning, Site, Verdict
from acclimate.core.ensemble.ensemble import Ensemble
from acclimate.core.learning.evidence import ABSENT
from acclimate.core.measuring.accuracy import SAME
from acclimate.core.measuring.warnings import WEAKENS_EVIDENCE, class_warnings
from acclimate.core.trust import calibration
from acclimate.core.trust.calibration import FITTED, Calibration
from acclimate.core.trust.shift import Shift
from acclimate.core.trust.unknown import familiarity, seems_unknown
from acclimate.core.trust.warnings import dissent_warnings, job_warnings

LEAST_ACCURACY = 0.7  # a convention: below it, too many labels are in doubt for a verdict
LEAST_GAIN = 0.025  # half and double find as many gains on the suite
LEAST_GAIN_PER_CHANGE = 0.35  # double would find 7 of the suite's 13 clear gains, not 12
LEAST_CHANGES = 10  # against chance in a small target; half and double find as many gains on the suite
SURELY_MISSING = 0.5  # the share of unknown images at which they lose all evidence; 0.25 to 1 score alike on the suite


@dataclass(frozen=True)
class Trust:
    estimate: Accuracy | None
    verdict: Verdict
    reason: str
    warnings: list[JobWarning]
    sites: list[Site] = field(default_factory=list)
    baseline: AgainstBaseline | None = None


class Judge:
    """Judge any labelling of the target by a teacher's opinion."""

    def __init__(self, ensemble: Ensemble, teacher: Floats, classes: list[str]) -> None:
        """Weigh the evidence for `teacher` `[T, C]`, which combines the candidates of `ensemble`."""
        self._ensemble, self._teacher, self._classes = ensemble, teacher, classes
        self._labels = teacher.argmax(1)
        self.shift = Shift.of(ensemble, self._labels)
        self.familiarity = familiarity(ensemble, self._labels)
        self.evidence = calibration.evidence(teacher, ensemble.neighbourhood, self.shift)
        # The more images look unknown, the likelier it is that a class is really missing from the source.
        self.unknown = seems_unknown(self.familiarity)
        self.evidence[self.unknown] *= max(0, 1 - self.unknown.mean() / SURELY_MISSING)

    @property
    def doubts(self) -> list[JobWarning]:
        """Return the warnings that hold whichever labels are judged."""
        distinct = len(self._ensemble.neighbourhood.representatives)
        return list(job_warnings(self.shift, distinct, self._ensemble.classes))

    def trust_in(self, labels: Integers, unadapted: Integers, fitted: Calibration = FITTED) -> Trust:
        """Return the estimate and the warnings for `labels` `[T]`, and a verdict against the `unadapted` labels."""
        ensemble = self._ensemble
        chances = calibration.class_chances(self._teacher, self.evidence, self.shift, fitted)
        distinct, dissent = len(ensemble.neighbourhood.representatives), float(np.mean(labels != self._labels))
        judges = calibration.teachers_accuracy(_of(chances, self._labels), distinct)
        counts = [np.bincount(each[each != ABSENT], minlength=ensemble.classes) for each in (unadapted, labels)]
        warnings = [
            *self.doubts,
            *dissent_warnings(dissent, 1 - judges.low),
            *class_warnings(self._classes, counts[0], counts[1], float(self.unknown.mean())),
        ]
        estimate, changed = calibration.models_accuracy(judges, dissent), labels != unadapted
        verdict, reason = _verdict(
            estimate.value,
            gain=float(np.mean(_of(chances, labels) - _of(chances, unadapted))),
            changed=changed.mean(),
            changes=len(set(ensemble.neighbourhood.groups[changed])),
            doubts=[warning.code for warning in warnings if warning.code in WEAKENS_EVIDENCE],
        )
        if verdict == "uncertain":
            estimate = calibration.doubted_accuracy(estimate, ensemble.classes)
        return Trust(estimate, verdict, reason, warnings)


def _of(chances: Floats, labels: Integers) -> Floats:
    """Return the chance that each label is right. It is 0 where the user's present model gave no known class."""
    return np.where(labels == ABSENT, 0, chances[np.arange(len(labels)), labels])


def label_free_against(trust: Trust, differing: float) -> AgainstBaseline:
    """Word the verdict of `trust` against the user's present model, which differs on the share `differing`."""
    finding = {
        "improved": "The evidence favours the new labels",
        "worse": "The evidence favours your model's labels",
        "unchanged": "The evidence shows no clear gain or loss",
        "uncertain": "Only answers can tell which is right",
    }[trust.verdict]
    reason = f"The two differ on {differing:.0%} of the images. {finding}."
    return AgainstBaseline(verdict=trust.verdict, verdict_reason=reason)


def _verdict(accuracy: float, gain: float, changed: float, changes: int, doubts: list[str]) -> tuple[Verdict, str]:
    """Return the verdict and its reason. The models differ on the share `changed`: on `changes` distinct images."""
    clear = changes >= LEAST_CHANGES and abs(gain) >= max(LEAST_GAIN, LEAST_GAIN_PER_CHANGE * changed)
    did = f"Adaptation changed {changed:.0%} of the labels"
    # Those two are this model's fault, not the evidence's.
    if clear and gain < 0 and "judges_disagree" in doubts and set(doubts) <= {"collapse", "judges_disagree"}:
        return "worse", f"{did}, and the evidence favours the old ones. Run the method auto instead."
    if doubts:
        causes = "; ".join(WEAKENS_EVIDENCE[code] for code in doubts)
        return "uncertain", f"There is no telling without labels: {causes}."
    if accuracy < LEAST_ACCURACY:
        return "uncertain", f"{did}, but too many labels are in doubt to say whether that helped."
    if changed <= SAME:
        return "unchanged", f"{did}, so the two models are about equally accurate."
    if clear and gain > 0:
        return "improved", f"{did}, and the evidence favours the new ones."
    return "unchanged", f"{did}, and the evidence shows no clear gain or loss."
