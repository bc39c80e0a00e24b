"""The papers' ablations by name. Each is a method and its options."""

from typing import Any

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.methods import METHODS


def _utep_without(*switches: str) -> dict[str, Any]:
    return {"method": "utep", "utep": dict.fromkeys(switches, False)}


ABLATIONS: dict[str, dict[str, Any]] = {
    "utep-no-pseudo-labels": _utep_without("pce", "nce"),
    "utep-no-bias": _utep_without("sbl", "tbl"),
    "utep-no-weights": _utep_without("siw", "tiw"),
    **{f"utep-no-{switch}": _utep_without(switch) for switch in ("siw", "tiw", "sbl", "tbl", "pce", "nce")},
    "seebs-cond": {"method": "seebs", "seebs": {"selection": "conditional"}},
    "seebs-marg": {"method": "seebs", "seebs": {"selection": "marginal"}},
    "seebs-sel-high": {"method": "seebs", "seebs": {"selection": "high"}},
    "seebs-joint-sel-high": {"method": "seebs", "seebs": {"selection": "joint-high"}},
    "only-scal": {"method": "seebs+", "seebs": {"selection": "none", "normalisation": "none"}},
    "only-scon": {"method": "seebs+", "seebs": {"selection": "none", "scal": False}},
    "scal+scon": {"method": "seebs+", "seebs": {"selection": "none"}},
    "naive-seebs+": {"method": "seebs+", "seebs": {"normalisation": "batch-norm"}},
}
NAMES = [*METHODS, *ABLATIONS]


def variant_config(name: str, shared: dict[str, Any], seed: int) -> JobConfig:
    """The `shared` settings with a method's or an ablation's own laid over them."""
    own = ABLATIONS.get(name, {"method": name})
    merged = {key: shared.get(key, {}) | value if isinstance(value, dict) else value for key, value in own.items()}
    return JobConfig.model_validate(shared | merged | {"seed": seed})
