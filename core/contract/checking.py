"""Whether a job's settings can work: together, with its classes, and on a CPU."""

from acclimate.core.contract.config import RECIPE_DEFAULTS, JobConfig
from acclimate.core.contract.encoders import check_size, checkpoint_config, has_attention, patch_size
from acclimate.core.contract.methods import AUTO, METHODS
from acclimate.core.contract.quality import SMALL
from acclimate.core.data.names import quoted
from acclimate.core.data.tables.matching import ClassIndex
from acclimate.core.errors import AcclimateError


def check_config(config: JobConfig) -> None:
    """Refuse settings that cannot work together. This may fetch the backbone's `config.json`."""
    if config.method == AUTO and config.recipe != "default":
        raise AcclimateError(
            "recipe_needs_method",
            f"The recipe '{config.recipe}' trains one method, and auto combines several. "
            f"Choose a method such as {RECIPE_DEFAULTS[config.recipe]['method']}, or the recipe default.",
        )
    if config.student != AUTO and config.method != AUTO:
        raise AcclimateError(
            "student_needs_auto",
            f"A student learns from the method auto, and '{config.method}' is exported as it is. "
            "Leave out the method, or name the student as the backbone.",
        )
    if config.class_shares and config.method != AUTO:
        raise AcclimateError("shares_need_auto", "Only the method auto can use class shares. Leave out one of the two.")
    attends = {key: has_attention(name) for key, name in config.named_encoders.items()}
    if config.method != AUTO and METHODS[config.method].needs_attention and not attends.get("backbone", True):
        raise AcclimateError(
            "needs_attention",
            f"The method '{config.method}' reads a vision transformer's attention maps, and '{config.backbone}' "
            f"has none. Choose a backbone such as {SMALL.name}, or the method auto or utep.",
        )
    if config.pretrains and checkpoint_config(config.encoders[0]).get("model_type") != "vit_mae":
        raise AcclimateError(
            "needs_decoder",
            f"The recipe 'seebs-paper' starts with MAE pretraining, and '{config.encoders[0]}' has no MAE decoder. "
            f"Choose {RECIPE_DEFAULTS['seebs-paper']['backbone']}, or set seebs.mae to false.",
        )
    for name in config.named_encoders.values():
        if patch := patch_size(name):
            check_size(name, config.image_size, patch)


def shares_of(config: JobConfig, classes: list[str]) -> dict[int, float]:
    """Return the class shares that the user gave, keyed by each class's position in `classes`."""
    shares, index = {}, ClassIndex(classes)
    for name, share in (config.class_shares or {}).items():
        if len(meant := index.find(name)) != 1:
            raise AcclimateError("unknown_class", f"class_shares: '{name}' is not one of {quoted(classes, 10)}.")
        shares[classes.index(meant[0])] = share
    if (total := sum(shares.values())) > 1.01 or (len(shares) == len(classes) and total < 0.99):
        raise AcclimateError("bad_config", f"class_shares: they add up to {total:.2f}, where all classes make 1.")
    return shares


def slow_on_cpu(config: JobConfig) -> str | None:
    """Return the warning to show before a job trains its backbone on a CPU, or None if the backbone is frozen."""
    if config.depth == "frozen":
        return None
    if config.quality == "thorough" and config.recipe == "default":
        cause, time = "The quality thorough is meant for a GPU", "many hours"
    elif config.recipe == "default":
        cause, time = f"Depth {config.depth} trains the backbone", "hours"
    else:
        cause = f"The recipe {config.recipe} is meant for a GPU"
        time = "days" if config.recipe == "utep-paper" else "weeks or months"
    if config.steps:
        time = f"seconds to minutes for each of its {config.steps:,} steps"
    return f"{cause}: on a CPU, expect {time}. Depth frozen takes minutes; fewer steps or smaller images also help."
