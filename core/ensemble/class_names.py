"""The candidate that needs no source image: it compares each image with the words in the class names."""

import numpy as np
from sklearn.preprocessing import normalize

from acclimate.core.arrays import Floats, Integers
from acclimate.core.contract.encoders import shown_name
from acclimate.core.contract.methods import CLASS_NAMES
from acclimate.core.ensemble.ensemble import Ensemble
from acclimate.core.ensemble.rebias import scaled_softmax
from acclimate.core.learning.neighbours import class_means


def captions(classes: list[str]) -> list[str]:
    """Return a caption for each class, in the form that SigLIP's authors use."""
    return [f"this is a photo of {name.replace('_', ' ')}." for name in classes]


def named_opinion(cosines: Floats, sites: Integers) -> Floats:
    """Turn the `cosines` `[T, C]` between images and captions into probabilities, with no source to check them on.

    Some captions are close to every image, so each is measured from its mean at the image's site.
    """
    return scaled_softmax(cosines - class_means(cosines, sites, sites.max() + 1)[sites])


def add_class_names(ensemble: Ensemble, encoder: str, texts: Floats) -> None:
    """Add the candidate that compares images with the class names, and rate it by its accuracy on the source.

    `texts` `[C, width]` are the `captions` as `encoder` embeds them.
    """
    source, target = ensemble.split(normalize(ensemble.embeddings[encoder].values) @ normalize(texts).T)
    labels, chance = ensemble.source_labels, 1 / ensemble.classes
    accuracy = class_means((source.argmax(1) == labels).astype(np.float32), labels, ensemble.classes).mean()
    name = f"{CLASS_NAMES}, {shown_name(encoder)}"
    ensemble.probabilities[name], ensemble.reads[name] = scaled_softmax(target), encoder
    ensemble.merits[name] = max(0.0, float(accuracy - chance) / (1 - chance))
