"""Whether more source images would still help."""

import numpy as np

from acclimate.core.arrays import Integers
from acclimate.core.ensemble.ensemble import Ensemble
from acclimate.core.ensemble.rebias import rebias_candidates
from acclimate.core.features.embeddings import Embeddings
from acclimate.core.features.rows import Rows, balanced
from acclimate.core.measuring.accuracy import share_differing

SETTLED = 0.1  # on Office-31, all further images then add under a point
"""A source is large enough once its second half changes no more than this share of the target's labels."""
COMPARED = 2000


def still_helps(rows: Rows, embeddings: Embeddings) -> bool:
    """Say whether more source would help, by comparing target labels from half of the source and from all of it."""
    first = len(rows.source)

    def labels(source: Integers) -> Integers:
        values = embeddings.values[np.r_[source, first : min(first + COMPARED, len(embeddings.values))]]
        ensemble = Ensemble({"": Embeddings(values, embeddings.parts)}, rows.source_labels[source])
        opinion = np.mean(list(rebias_candidates(ensemble).values()), axis=0)
        return np.asarray(ensemble.neighbourhood.spread(opinion).argmax(1))

    return share_differing(labels(balanced(rows, first // 2)), labels(np.arange(first))) > SETTLED
