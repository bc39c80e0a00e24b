"""The last steps to the teacher that a model learns from: the middle layers' opinion, and caution where it is due."""

import numpy as np

from acclimate.core.arrays import Floats, Integers
from acclimate.core.contract.methods import REBIAS, SOURCE_ONLY
from acclimate.core.ensemble.ensemble import Ensemble
from acclimate.core.ensemble.rebias import add_rebias
from acclimate.core.ensemble.teacher import Teacher
from acclimate.core.features.embeddings import Embeddings

ON_LAYERS = f"{REBIAS}, all layers"
LAYERS_WEIGHT = 1 / 3  # beside the teacher's 1; on the field shifts, 1 scores 0.3 lower
CAUTION = 10  # on the field shifts, half scores 0.4 lower and double 0.3 higher
"""Where the evidence is in doubt, source only gets this further weight, divided by (classes − 1)².

With few classes, clusters that have each other's names fit as well as the right ones, so adapting is a gamble.
"""


def refined(
    teacher: Teacher, ensemble: Ensemble, layers: Floats, source_labels: Integers, sites: Integers, *, is_in_doubt: bool
) -> Teacher:
    """Add the middle layers' opinion to the teacher, and weigh source-only more if the evidence is in doubt.

    `layers` `[S + T, width]` are the necks' outputs for the source images with `source_labels`, then for the target.
    """
    own = Ensemble({ON_LAYERS: Embeddings(layers)}, source_labels)
    add_rebias(own, sites)
    opinion = ensemble.neighbourhood.spread(np.mean(list(own.probabilities.values()), axis=0))
    caution, reasons = (
        CAUTION * is_in_doubt / (ensemble.classes - 1) ** 2,
        teacher.reasons | {ON_LAYERS: "It reads the middle layers too."},
    )
    weights = teacher.weights | {ON_LAYERS: LAYERS_WEIGHT, SOURCE_ONLY: teacher.weights[SOURCE_ONLY] + caution}
    if is_in_doubt:
        reasons[SOURCE_ONLY] += " It counts extra because adapting may do harm here."
    total, unadapted = 1 + LAYERS_WEIGHT + caution, ensemble.probabilities[SOURCE_ONLY]
    return Teacher(
        teacher.opinions | {ON_LAYERS: opinion},
        {name: weight / total for name, weight in weights.items()},
        reasons,
        (teacher.probabilities + LAYERS_WEIGHT * opinion + caution * unadapted) / total,
    )
