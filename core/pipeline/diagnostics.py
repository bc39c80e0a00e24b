"""The papers' diagnostics: how the two domains lie before and after adaptation."""

import numpy as np
import torch
from sklearn.manifold import TSNE

from acclimate.core.arrays import Floats, Integers
from acclimate.core.contract.result import Diagnostics, Histograms, KeptPatches, MapPoint
from acclimate.core.data.images.decode import decode, resize
from acclimate.core.data.images.decoding import Decoding
from acclimate.core.data.imageset import ImageRecord
from acclimate.core.encoders.encoder import AttentionEncoder
from acclimate.core.encoders.masks import attention_masks, committee_masks
from acclimate.core.ensemble.candidates import Trained
from acclimate.core.ensemble.ensemble import Ensemble
from acclimate.core.features.discrepancy import a_distance
from acclimate.core.features.modes import evaluating
from acclimate.core.features.views import LiveViews
from acclimate.core.learning.neighbours import directions
from acclimate.core.methods.energy import free_energy
from acclimate.core.pipeline.run import Run

MOST_DRAWN = 400
"""Images from each domain behind the map and the A-distance."""
BINS = 30


def diagnose(run: Run, trained: Trained, ensemble: Ensemble, predicted: Integers) -> Diagnostics:
    """Compute the diagnostics. `trained` is the method whose features are drawn; `predicted` are the model's labels."""
    rows, head, embeddings = run.rows, trained.method.head, trained.embeddings
    encoder = (
        trained.views.encoder
        if isinstance(trained.views, LiveViews)
        else run.embedders[trained.candidate.encoder].encoder
    )
    first = len(rows.source)
    # Rows are in order of their hashes, so the first of each domain are a random sample.
    sample = np.r_[: min(first, MOST_DRAWN), first : min(len(rows.images), first + MOST_DRAWN)]
    in_source = sample < first
    with evaluating(head):
        logits = head(embeddings)
        features = head.features(embeddings[sample]).cpu().numpy()
    frozen = ensemble.embeddings.get(trained.candidate.encoder, ensemble.joined).tokens[sample]
    labels = np.concatenate([rows.source_labels, predicted])
    tsne = TSNE(perplexity=min(30, len(sample) / 4), init="random", max_iter=500, angle=0.8, random_state=0)
    return Diagnostics(
        map=[
            MapPoint(x=round(x, 2), y=round(y, 2), source=row < first, label=labels[row])
            for row, (x, y) in zip(sample, tsne.fit_transform(directions(features)).tolist(), strict=True)
        ],
        a_distance_before=a_distance(frozen[in_source], frozen[~in_source]),
        a_distance_after=a_distance(features[in_source], features[~in_source]),
        free_energy=_histograms(*ensemble.split(free_energy(logits).cpu().numpy())),
        uncertainty=_histograms(*ensemble.split(ensemble.uncertainty)),
        kept_patches=_kept_patches(encoder, rows.target[0], run.job.config.decoding)
        if isinstance(encoder, AttentionEncoder)
        else None,
    )


def _histograms(source: Floats, target: Floats) -> Histograms:
    edges = np.histogram_bin_edges(np.concatenate([source, target], dtype=float), BINS)
    source_counts, target_counts = (np.histogram(values, edges)[0].tolist() for values in (source, target))
    return Histograms(edges=edges.tolist(), source=source_counts, target=target_counts)


def _kept_patches(encoder: AttentionEncoder, image: ImageRecord, decoding: Decoding) -> KeptPatches:
    pixels = torch.tensor(resize(decode(image.file, decoding), encoder.size), device=encoder.device)
    with evaluating(encoder):
        _, scores = encoder.with_scores(pixels.permute(2, 0, 1)[None])
    masks = torch.cat([committee_masks(scores, encoder.prefix), attention_masks(scores, encoder.prefix)], dim=1)
    names = ("Committee 1", "Committee 2", "Attention", "Non-attention")
    side = round((scores.shape[-1] - encoder.prefix) ** 0.5)
    return KeptPatches(path=image.path, side=side, views=dict(zip(names, masks[0].tolist(), strict=True)))
