"""Plots of how the methods worked: the papers' diagnostics and the training curves."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure as Canvas

from acclimate.core.contract.job import Epoch
from acclimate.core.contract.result import Diagnostics, Figure, Histograms, KeptPatches
from acclimate.core.data.images.decode import decode, resize
from acclimate.core.data.images.decoding import Decoding
from acclimate.core.data.imageset import ImageSet
from acclimate.core.report.drawing import SOURCE, TARGET, finished, new_axes, new_panels

PATCH_PIXELS = 10


def diagnostic_figures(diagnostics: Diagnostics, target: ImageSet, decoding: Decoding) -> list[Figure]:
    familiar = "Lower means more familiar to the model. SEEBS tries to bring the target's down to the source's."
    varies = (
        "u: how much the domain discriminator's answer for an image varies under dropout. If the job's own method "
        "has no UTEP, this is from the candidate utep."
    )
    figures = [
        _by_domain(diagnostics.free_energy, "Free energy", familiar),
        _by_domain(diagnostics.uncertainty, "UTEP's uncertainty", varies),
    ]
    if diagnostics.a_distance_before is not None and diagnostics.a_distance_after is not None:
        figures.append(_a_distance(diagnostics.a_distance_before, diagnostics.a_distance_after))
    if diagnostics.kept_patches:
        figures.append(_masked_views(diagnostics.kept_patches, target, decoding))
    return figures


def training_figures(epochs: Sequence[Epoch]) -> list[Figure]:
    """Return a plot of the training curves for each candidate that was trained."""
    names = dict.fromkeys(epoch.candidate for epoch in epochs)
    return [_curves(name, [epoch for epoch in epochs if epoch.candidate == name]) for name in names]


def _by_domain(histograms: Histograms, title: str, caption: str) -> Figure:
    [axes] = new_panels(1, 2.6)
    for counts, label, colour in ((histograms.source, "Source", SOURCE), (histograms.target, "Target", TARGET)):
        axes.stairs(np.divide(counts, sum(counts)), histograms.edges, fill=True, alpha=0.6, color=colour, label=label)
    axes.set(xlabel=title, ylabel="Share of the domain's images")
    axes.legend()
    return finished(axes, f"{title} by domain", caption)


def _a_distance(before: float, after: float) -> Figure:
    axes = new_axes(1.6)
    axes.bar_label(axes.barh(["After", "Before"], [after, before], color=[TARGET, SOURCE]), fmt="%.2f", padding=3)
    axes.set(xlim=(0, 2.2), xticks=[0, 0.5, 1, 1.5, 2])
    caption = (
        "How easily the domains are told apart, from 0 (not at all) to 2 (always): in the frozen backbone's "
        "features, then in the model's. A fall does not show that the labels are right."
    )
    return finished(axes, "A-distance", caption)


def _masked_views(kept: KeptPatches, target: ImageSet, decoding: Decoding) -> Figure:
    file = next(image.file for image in target.images if image.path == kept.path)
    pixels = resize(decode(file, decoding), PATCH_PIXELS * kept.side)
    patches = np.arange(kept.side**2).reshape(kept.side, -1).repeat(PATCH_PIXELS, 0).repeat(PATCH_PIXELS, 1)
    views = {"Whole": list(range(kept.side**2))} | kept.views
    panels = Canvas(figsize=(5.6, 1.4), layout="constrained").subplots(1, len(views))
    for axes, (name, shown) in zip(panels, views.items(), strict=True):
        axes.imshow(np.where(np.isin(patches, shown)[..., None], pixels, 128), interpolation="none")
        axes.set_title(name, fontsize=8)
        axes.set_axis_off()
    return finished(panels[0], "Masked views", "The quarter of one target image's patches that each view keeps.")


def _curves(name: str, epochs: Sequence[Epoch]) -> Figure:
    has_shares = any(epoch.shares for epoch in epochs)
    panels = new_panels(1 + has_shares)
    for axes, kind in zip(panels, ("losses", "shares"), strict=False):
        for term in dict.fromkeys(term for epoch in epochs for term in getattr(epoch, kind)):
            points = [(epoch.step, getattr(epoch, kind)[term]) for epoch in epochs if term in getattr(epoch, kind)]
            axes.plot(*zip(*points, strict=True), label=term)
        axes.set(xlabel="Step", ylabel=kind.capitalize())
        axes.legend(fontsize=7)
    return finished(panels[0], f"Training: {name}", "Means over each epoch.")
