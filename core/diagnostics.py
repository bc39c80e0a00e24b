"""The papers' diagnostics: how the two domains lie before and after adaptation."""

import numpy as np
import torch
from sklearn.manifold import TSNE
from torch import Tensor

from core.adaptation import Adapted
from core.backbones.backbone import AttentionBackbone, Backbone
from core.backbones.masks import attention_masks, committee_masks
from core.data.decode import decode, resize
from core.data.imageset import ImageRecord
from core.methods.discrepancy import a_distance
from core.methods.energy import free_energy
from core.reliability.neighbours import Floats, directions
from core.result import Diagnostics, Histograms, KeptPatches, MapPoint
from core.training.modes import evaluating

SAMPLE = 400
"""Images from each domain behind the map and the A-distance."""
BINS = 30


def diagnose(adapted: Adapted, embeddings: Tensor, backbone: Backbone) -> Diagnostics:
    """`embeddings` are the model's, of every row, and `backbone` made them."""
    rows, panel, head = adapted.rows, adapted.panel, adapted.model.method.head
    first = len(rows.source)
    # Rows are in order of their hashes, so the first of each domain are a random sample.
    sample = np.r_[: min(first, SAMPLE), first : min(len(rows.images), first + SAMPLE)]
    in_source = sample < first
    with evaluating(head):
        logits = head(embeddings)
        features = head.features(embeddings[sample]).cpu().numpy()
    labels = np.concatenate([rows.source_labels, logits[first:].argmax(1).cpu()])
    tsne = TSNE(perplexity=min(30, len(sample) / 4), init="random", max_iter=500, angle=0.8, random_state=0)
    return Diagnostics(
        map=[
            MapPoint(x=round(x, 2), y=round(y, 2), source=row < first, label=labels[row])
            for row, (x, y) in zip(sample, tsne.fit_transform(directions(features)).tolist(), strict=True)
        ],
        a_distance_before=a_distance(panel.tokens[sample][in_source], panel.tokens[sample][~in_source]),
        a_distance_after=a_distance(features[in_source], features[~in_source]),
        free_energy=_histograms(*panel.split(free_energy(logits).cpu().numpy())),
        uncertainty=_histograms(*panel.split(panel.uncertainty)),
        kept_patches=_kept_patches(backbone, rows.target[0]) if isinstance(backbone, AttentionBackbone) else None,
    )


def _histograms(source: Floats, target: Floats) -> Histograms:
    edges = np.histogram_bin_edges(np.concatenate([source, target], dtype=float), BINS)
    source_counts, target_counts = (np.histogram(values, edges)[0].tolist() for values in (source, target))
    return Histograms(edges=edges.tolist(), source=source_counts, target=target_counts)


def _kept_patches(backbone: AttentionBackbone, image: ImageRecord) -> KeptPatches:
    pixels = torch.tensor(resize(decode(image.file), backbone.size), device=backbone.mean.device)
    with evaluating(backbone):
        _, scores = backbone.with_scores(pixels.permute(2, 0, 1)[None])
    masks = torch.cat([committee_masks(scores, backbone.prefix), attention_masks(scores, backbone.prefix)], dim=1)
    names = ("Committee 1", "Committee 2", "Attention", "Non-attention")
    side = round((scores.shape[-1] - backbone.prefix) ** 0.5)
    return KeptPatches(path=image.path, side=side, views=dict(zip(names, masks[0].tolist(), strict=True)))
