"""The list of methods. A line here puts a method in the CLI, the API and the form."""

from dataclasses import dataclass
from typing import Literal

AUTO = "auto"
SOURCE_ONLY = "source-only"

Family = Literal["adversarial", "self-training"]


@dataclass(frozen=True)
class MethodEntry:
    summary: str
    builder: str
    """`module:name` in `core.methods`; called with a `Task`, it returns the `Method`."""
    family: Family
    """Which head, optimiser and schedule a recipe gives it."""
    needs_attention: bool = False


METHODS = {
    SOURCE_ONLY: MethodEntry("No adaptation: the yardstick.", "source_only:SourceOnly", "self-training"),
    "dann": MethodEntry("Makes the domains' features alike.", "dann:Dann", "adversarial"),
    "dann+utep": MethodEntry("DANN with UTEP's weights and pseudo-labels.", "utep:dann_utep", "adversarial"),
    "mcc": MethodEntry("Lowers the confusion between classes.", "mcc:Mcc", "self-training"),
    "seebs": MethodEntry("Self-training on images chosen by energy.", "seebs:Seebs", "self-training", True),
    "seebs+": MethodEntry("SEEBS with normalised energies.", "seebs:SeebsPlus", "self-training", True),
}
METHODS["utep"] = METHODS["dann+utep"]


def method_summaries() -> dict[str, str]:
    """Every name that a job accepts, with one line of help."""
    auto = {AUTO: "Trains several methods and combines them. The safest choice."}
    return auto | {name: entry.summary for name, entry in METHODS.items()}
