"""The pages' templates, which escape every value, and how they write numbers."""

from datetime import datetime
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined

from acclimate.app.access.routing import PREFIX
from acclimate.core.contract.result import SAFE, Signal
from acclimate.core.data.images.decoding import Decoding
from acclimate.core.data.names import counted
from acclimate.tasks.store import viewers
from acclimate.tasks.store.columns import now

STATIC = Path(__file__).with_name("static")


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(f"{template}.html.jinja").render(values)


def chance(probability: float) -> str:
    """Format a probability as a percentage, without ever rounding it to 0% or 100%."""
    return ">99%" if probability > 0.99 else "<1%" if probability < 0.01 else f"{probability:.0%}"


def grade(reliability: float) -> str:
    return "good" if reliability >= SAFE else "fair" if reliability >= 0.6 else "poor"


def duration(seconds: float) -> str:
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 1.5 * length:
            return counted(round(seconds / length), unit)
    return counted(round(seconds), "second")


def ago(moment: datetime) -> str:
    seconds = (now() - moment).total_seconds()
    return "just now" if seconds < 90 else f"{duration(seconds)} ago"


def thumbnail_url(sha256: str, decoding: Decoding | None = None, size: str = "small") -> str:
    choices = decoding.model_dump(exclude_defaults=True) if decoding else {}
    return f".{PREFIX}/thumbnails/{sha256}?{urlencode({'size': size} | choices, doseq=True)}"


def plain(value: Signal | dict[str, float] | tuple[int, ...]) -> str:
    match value:
        case None | "":
            return "–"
        case bool():
            return "yes" if value else "no"
        case dict():
            return ", ".join(f"{name}={share}" for name, share in value.items())
        case tuple():
            return ",".join(map(str, value))
        case float():
            return f"{value:.4g}"
    return str(value)


_TEMPLATES = Environment(
    loader=PackageLoader("acclimate.app.pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
)
_TEMPLATES.globals |= {"api": f".{PREFIX}", "viewer": viewers.current, "thumbnail_url": thumbnail_url}
_TEMPLATES.filters |= {write.__name__: write for write in (ago, chance, counted, duration, grade, plain)}
_TEMPLATES.filters |= {"percent": "{:.0%}".format, "grouped": "{:,}".format}
