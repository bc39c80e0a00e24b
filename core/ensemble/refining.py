"""The last steps to the teacher that a model learns from: the middle layers' opinion, and caution where it is due."""

import numpy as np

from acclimate.core.arrays import Floats, Integers
from acclimate.core.contract.methods import REBIAS, SOURCE_ONLY
from acclimate.core.ensemble.ensemble import Ensemble
from acclimate.core.ensemble.rebias import add_rebias
from acclimate.core.ensemble.teacher import Teacher
from acclimate.core.features.embeddings import Embeddings

ON_LAYERS = f"{REBIAS}, all layers"
CAUTION = 2 / 3  # on the field shifts, none harms one more case, and double costs half a point
"""Source only's further weight where the evidence is in doubt. The teacher and the layers have 1 each."""


def refined(
    teacher: Teacher, ensemble: Ensemble, layers: Floats, source_labels: Integers, sites: Integers, *, is_in_doubt: bool
) -> Teacher:
    """`layers` `[S + T, width]` are the necks' outputs for the source images with `source_labels`, then the target."""
    own = Ensemble({ON_LAYERS: Embeddings(layers)}, source_labels)
    add_rebias(own, sites)
    opinion = ensemble.neighbourhood.spread(np.mean(list(own.probabilities.values()), axis=0))
    caution, reasons = CAUTION * is_in_doubt, teacher.reasons | {ON_LAYERS: "It reads the middle layers too."}
    weights = teacher.weights | {ON_LAYERS: 1, SOURCE_ONLY: teacher.weights[SOURCE_ONLY] + caution}
    if is_in_doubt:
        reasons[SOURCE_ONLY] += " It counts extra because adapting may do harm here."
    return Teacher(
        teacher.opinions | {ON_LAYERS: opinion},
        {name: weight / (2 + caution) for name, weight in weights.items()},
        reasons,
        (teacher.probabilities + opinion + caution * ensemble.probabilities[SOURCE_ONLY]) / (2 + caution),
    )
