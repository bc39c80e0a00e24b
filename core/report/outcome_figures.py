"""Plots of what a job concluded."""

from itertools import compress

import matplotlib
import numpy as np
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike

from acclimate.core.contract.result import Diagnostics, Figure, Report
from acclimate.core.report.drawing import SOURCE, TARGET, UNADAPTED, finished, new_axes, new_panels

MOST_CLASSES = 40


def _short(name: str) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in name)
    return printable if len(printable) <= 24 else printable[:23] + "…"


def class_shares(report: Report) -> Figure:
    counts = np.array([(c.source_images, c.source_only_images, c.predicted_images) for c in report.classes])
    shares = counts / counts.sum(0).clip(1)
    shown = np.sort(np.argsort(-np.ptp(shares, axis=1), kind="stable")[:MOST_CLASSES])
    axes = new_axes(max(3.4, 0.2 * len(shown) + 0.8))
    series = (("Source", SOURCE), ("Target, unadapted", UNADAPTED), ("Target, this model", TARGET))
    for column, (label, colour) in compress(enumerate(series), counts.sum(0)):
        axes.barh(np.arange(len(shown)) + 0.27 * (column - 1), shares[shown, column], 0.27, color=colour, label=label)
    axes.set_yticks(range(len(shown)), [_short(report.classes[number].name) for number in shown])
    axes.set_ylim(len(shown) - 0.5, -0.5)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, columnspacing=1)
    caption = "If you know roughly how common each class is in the target, check it against the green bars."
    if len(shown) < len(report.classes):
        caption += f" These are the {len(shown)} classes whose shares differ most."
    return finished(axes, "Class shares", caption)


def reliability_spread(reliability: ArrayLike) -> Figure:
    [axes] = new_panels(1, 3.4)
    axes.hist(np.round(np.asarray(reliability), 4), bins=20, range=(0, 1), color=TARGET, rwidth=0.9)
    axes.set(xlabel="Chance that the label is right", ylabel="Target images")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return finished(axes, "Reliability", "Labels near 100% are the safest. Those on the left are worth a look.")


def domain_map(report: Report, diagnostics: Diagnostics) -> Figure:
    axes = new_axes(4.4)
    colours = matplotlib.colormaps["tab10" if len(report.classes) <= 10 else "tab20"]
    for in_source, label in ((True, "Source"), (False, "Target")):
        points = [point for point in diagnostics.map if point.source == in_source]
        paint = colours([point.label % colours.N for point in points])
        style = {"marker": "x", "alpha": 0.45, "linewidths": 0.9} if in_source else {"linewidths": 0}
        axes.scatter([p.x for p in points], [p.y for p in points], s=14, c=paint, **style)
        axes.scatter([], [], c="#475569", label=label, **style)
    axes.set_axis_off()
    axes.add_artist(axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2))
    named = report.classes[: colours.N]
    swatches = [Patch(color=colours(number)) for number in range(len(named))]
    axes.legend(swatches, [_short(each.name) for each in named], loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3)
    caption = (
        "A t-SNE of a sample, as an adapted method sees it. Colour is the class: true in the source, and in the "
        "target as predicted before any answer. Training pulls each predicted class together, "
        "so a tidy map is no proof that the labels are right."
    )
    if len(named) < len(report.classes):
        caption += f" The legend has the first {len(named)} classes. Later ones repeat their colours."
    return finished(axes, "Map of both domains", caption)
