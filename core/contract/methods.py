"""The list of methods. A line here puts a method in the CLI, the API and the form."""

from dataclasses import dataclass, replace
from typing import Literal

AUTO = "auto"
SOURCE_ONLY = "source-only"
REBIAS, REBIAS_PLUS, CLASS_NAMES = "rebias", "rebias+", "class names"
UNTRAINED = {
    REBIAS: "Corrects the source model's bias, with no training.",
    REBIAS_PLUS: "The same, leaning on what varies in the target.",
    CLASS_NAMES: "Compares each image with the words in the class names.",
}
"""The candidates that every job has besides its methods."""

Family = Literal["supervised", "adversarial", "conditional", "margin", "confusion", "self-training"]


@dataclass(frozen=True)
class MethodEntry:
    summary: str
    builder: str
    """`module:name` in `core.methods`; called with a `Task`, it returns the `Method`."""
    family: Family
    """Which head, optimiser and schedule a recipe gives it."""
    needs_attention: bool = False
    needs_perturbed: bool = False
    """Whether it reads `Views.perturbed`, which a frozen encoder has to store first."""
    plug_in: str | None = None
    """`module:name` of a `Method` that wraps the one built."""


HOSTS = {
    "dann": MethodEntry("Makes the domains' features alike.", "dann:Dann", "adversarial"),
    "cdan": MethodEntry("Makes the domains' features alike, class by class.", "cdan:Cdan", "conditional"),
    "mdd": MethodEntry("Makes two classifiers agree on the target as on the source.", "mdd:Mdd", "margin"),
    "cada": MethodEntry("DANN that attends to the features it is certain of.", "cada:Cada", "adversarial"),
    "transpar": MethodEntry("MDD that updates only the transferable weights.", "transpar:transpar", "margin"),
}


def _with_utep(name: str) -> MethodEntry:
    return replace(HOSTS[name], summary=f"{name} with UTEP's weights and pseudo-labels.", plug_in="utep:Utep")


METHODS = {
    SOURCE_ONLY: MethodEntry("No adaptation: the yardstick.", "source_only:SourceOnly", "supervised"),
    **HOSTS,
    **{f"{name}+utep": _with_utep(name) for name in HOSTS},
    "utep": _with_utep("dann"),
    "dann+ups": MethodEntry("DANN with pseudo-labels that are stable under dropout.", "ups:DannUps", "adversarial"),
    "mcc": MethodEntry("Lowers the confusion between classes.", "mcc:Mcc", "confusion"),
    "sentry": MethodEntry(
        "Self-training on images whose label survives distortion.",
        "sentry:Sentry",
        "self-training",
        needs_perturbed=True,
    ),
    "pacmac": MethodEntry(
        "Self-training on images whose label survives masking.", "pacmac:Pacmac", "self-training", needs_attention=True
    ),
    "seebs": MethodEntry(
        "Self-training on images chosen by energy.", "seebs:Seebs", "self-training", needs_attention=True
    ),
    "seebs+": MethodEntry(
        "SEEBS with aligned and normalised energies.", "seebs:seebs_plus", "self-training", needs_attention=True
    ),
}


def method_summaries() -> dict[str, str]:
    """Return every method name that a job accepts, each with one line of help."""
    auto = {AUTO: "Trains several methods and combines them. The safest choice."}
    return auto | {name: entry.summary for name, entry in METHODS.items()}
