"""The look of every plot, and its way to SVG."""

import io
import warnings

from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from acclimate.core.contract.result import Figure

SOURCE, TARGET, UNADAPTED = "#94a3b8", "#0f766e", "#f59e0b"
STYLE = {
    "svg.fonttype": "none",  # the browser draws the text, in whatever script
    "svg.hashsalt": "acclimate",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def new_axes(height: float) -> Axes:
    """Return new axes, with margins that fit their labels."""
    return Canvas(figsize=(5.6, height), layout="constrained").subplots()


def new_panels(count: int, height: float = 2.8) -> list[Axes]:
    """Return new axes side by side, with fixed margins for short labels, as fitting takes longer than drawing."""
    margins = {"left": 0.115, "right": 0.98, "bottom": 0.45 / height, "top": 0.96, "wspace": 0.32}
    return list(Canvas(figsize=(5.6, height)).subplots(1, count, squeeze=False, gridspec_kw=margins)[0])


def finished(axes: Axes, title: str, caption: str) -> Figure:
    canvas, svg = axes.get_figure(root=True), io.StringIO()
    assert canvas is not None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        canvas.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return Figure(title=title, caption=caption, svg=svg.getvalue())
