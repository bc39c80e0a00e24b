"""A job with no source. Any first opinion comes from the classes' names, or from the user's present model."""

import numpy as np
from sklearn.preprocessing import normalize

from acclimate.core.arrays import Floats
from acclimate.core.contract.encoders import shown_name
from acclimate.core.contract.methods import CLASS_NAMES
from acclimate.core.contract.result import BASELINE
from acclimate.core.ensemble.class_names import captions, named_opinion
from acclimate.core.ensemble.ensemble import Ensemble
from acclimate.core.ensemble.teacher import Teacher
from acclimate.core.learning.evidence import ABSENT
from acclimate.core.pipeline.run import Run
from acclimate.core.trust.judging import Trust

NO_FIGURE = Trust(None, "uncertain", "The model has no source, so only test images can tell how good it is.", [])
BASELINE_SHARE = 0.7  # a convention: a model that was trained for the task knows more than the names do
"""What the user's present model counts in the teacher, if they chose to learn from it."""


def first_opinion(run: Run, ensemble: Ensemble) -> Teacher:
    """Build a teacher from the class names.

    With no backbone that reads text, every class is equally likely, and the answers are all that the model has.
    """
    classes, opinions = run.rows.classes, dict[str, Floats]()
    for name in run.encoders:
        if (texts := run.embedders[name].texts(captions(classes))) is not None:
            cosines = normalize(ensemble.embeddings[name].values) @ normalize(texts).T
            opinion = ensemble.neighbourhood.spread(named_opinion(cosines, run.sites))
            opinions[f"{CLASS_NAMES}, {shown_name(name)}"] = opinion
    even = np.full((len(run.rows.target), len(classes)), 1 / len(classes), np.float32)
    return Teacher(
        opinions,
        {name: 1 / len(opinions) for name in opinions},
        dict.fromkeys(opinions, "It compares each image with the words in the classes' names."),
        np.mean(list(opinions.values()), axis=0) if opinions else even,
    )


def with_baseline(run: Run, ensemble: Ensemble, teacher: Teacher) -> Teacher:
    """Let the user's present model teach too, if they chose that. An image that it gives no class keeps its opinion."""
    if (labels := run.learnt_labels) is None:
        return teacher
    own = np.where(labels[:, None] == ABSENT, teacher.probabilities, np.eye(len(run.rows.classes))[labels])
    opinion, share = ensemble.neighbourhood.spread(own.astype(np.float32)), BASELINE_SHARE if teacher.weights else 1
    name = f"learnt from {BASELINE}"
    return Teacher(
        teacher.opinions | {name: opinion},
        {key: (1 - share) * weight for key, weight in teacher.weights.items()} | {name: share},
        teacher.reasons | {name: "You chose to learn from its labels, which look-alike images then share."},
        (1 - share) * teacher.probabilities + share * opinion,
    )
