"""Trust in a target that may have several sites. Pooled, a sound site would hide a failed one."""

import numpy as np

from acclimate.core.arrays import Flags, Integers
from acclimate.core.contract.goals import Accuracy
from acclimate.core.contract.result import JobWarning, Site, Verdict
from acclimate.core.data.names import quoted
from acclimate.core.ensemble.ensemble import Ensemble
from acclimate.core.ensemble.teacher import Teacher
from acclimate.core.features.sample import Sample
from acclimate.core.trust.judging import Judge, Trust
from acclimate.core.trust.unknown import familiarity, seems_unknown

_REASONS: dict[Verdict, str] = {
    "uncertain": "There is no telling without labels at {}.",
    "worse": "The evidence favours the old labels at {}.",
    "improved": "The evidence favours the new labels at {}, and the old ones nowhere.",
    "unchanged": "The evidence shows no clear gain or loss at any site.",
}
"""The first of these verdicts that any site has is the job's."""


def judge_sites(labels: Integers, unadapted: Integers, judges: Ensemble, teacher: Teacher, sample: Sample) -> Trust:
    """Judge each site by `teacher`, which combines the `judges`. A site weighs by all its images, sampled or not."""
    rows = sample.rows
    names, numbers = rows.sites
    trusts = []
    for at, site in judges.by_site(numbers):
        trusts.append(Judge(site, teacher.probabilities[at], rows.classes).trust_in(labels[at], unadapted[at]))
    if not names:
        return trusts[0]
    by_name, sizes = dict(zip(names, trusts, strict=True)), np.bincount(sample.whole.sites[1])
    verdict = next(each for each in _REASONS if any(trust.verdict == each for trust in trusts))
    value, low, high = np.average([[e.value, e.low, e.high] for t in trusts if (e := t.estimate)], 0, sizes)
    return Trust(
        Accuracy(value=value, low=low, high=high, basis="label-free"),
        verdict,
        _REASONS[verdict].format(quoted([name for name, trust in by_name.items() if trust.verdict == verdict])),
        _warnings(by_name),
        [
            Site(name=name, images=size, verdict=t.verdict, verdict_reason=t.reason, estimated_accuracy=t.estimate)
            for (name, t), size in zip(by_name.items(), sizes, strict=True)
        ],
    )


def _warnings(trusts: dict[str, Trust]) -> list[JobWarning]:
    """Merge the sites' warnings into one for each code, with the message of the first site that has it."""
    found: dict[str, dict[str, str]] = {}
    for name, trust in trusts.items():
        for warning in trust.warnings:
            found.setdefault(warning.code, {})[name] = warning.message
    warnings = []
    for code, messages in found.items():
        (first, message), *others = messages.items()
        if list(messages.values()) != [message] * len(trusts):
            likewise = f" Likewise at {quoted([name for name, _ in others])}." if others else ""
            message = f"At {quoted([first])}: {message}{likewise}"
        warnings.append(JobWarning(code=code, message=message))
    return warnings


def unknown_by_site(judges: Ensemble, teacher: Teacher, sites: Integers) -> Flags:
    """Return which target images seem to be of no source class, once each site's own shift is taken out."""
    unknown = np.zeros(len(sites), bool)
    for at, site in judges.by_site(sites):
        unknown[at] = seems_unknown(familiarity(site, teacher.probabilities[at].argmax(1)))
    return unknown
