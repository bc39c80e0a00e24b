"""From `adapt`'s flags and configuration file to checked settings."""

import hashlib
import json
import shutil
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from acclimate.app.settings import load_settings
from acclimate.app.validation import describe
from acclimate.core.contract.checking import check_config
from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.encoders import state_dict_files
from acclimate.core.contract.methods import AUTO
from acclimate.core.data.layouts.reading import Layout
from acclimate.core.errors import AcclimateError

_PARSERS: dict[str, Callable[[str], Any]] = {".toml": tomllib.loads, ".yaml": yaml.safe_load, ".yml": yaml.safe_load}


def job_config(settings: dict[str, Any]) -> JobConfig:
    """Build a checked `JobConfig` from a job's settings.

    Among them, `config` may name a file of further settings, and `architecture` the timm model of a state dict.
    """
    given = {name: value for name, value in settings.items() if value is not None}
    file, architecture = given.pop("config", None), given.pop("architecture", None)
    scaling = [_as_text(given.pop(name, None)) for name in ("mean", "std")]
    decoding = {name: given.pop(name) for name in ("bands", "pages") if name in given}
    values = (_read(Path(file)) if file else {}) | given
    if decoding and isinstance(others := values.get("decoding") or {}, dict):
        values["decoding"] = others | decoding
    is_file = Path(str(values.get("backbone", ""))).expanduser().is_file()
    if bool(architecture) != is_file or (any(scaling) and not is_file):
        raise AcclimateError("bad_config", "A state dict takes both: its file as --backbone, and --architecture.")
    if is_file:
        values["backbone"] = _as_checkpoint(Path(values["backbone"]).expanduser(), architecture, *scaling)
    for key in ("backbone", "student"):
        name = values.get(key)
        if name and isinstance(name, str | Path) and name != AUTO and (folder := Path(name).expanduser()).is_dir():
            values[key] = str(folder.resolve())
    try:
        config = JobConfig.model_validate(values)
    except ValidationError as error:
        raise AcclimateError("bad_config", describe(error.errors())) from None
    check_config(config)
    return config


def layout(
    class_level: int | None,
    splits: list[str] | None,
    source_labels: Path | None,
    in_names: bool,
    of_table: dict[str, Any],
) -> Layout:
    """Build a `Layout` from the flags, and refuse those that conflict. `of_table` has its remaining fields."""
    given = {
        "--source-labels": source_labels,
        "--table": of_table["table"],
        "--classes-in-names": in_names,
        "--class-level and --split": class_level is not None or splits,
    }
    if (flags := [flag for flag, value in given.items() if value])[1:]:
        raise AcclimateError("bad_layout", f"{flags[0]} names the classes, so leave out {flags[1]}.")
    if class_level is not None and class_level < 1:
        raise AcclimateError("bad_layout", "--class-level counts from 1, the top folders.")
    return Layout(level=class_level, splits=tuple(splits) if splits else None, file_names=in_names, **of_table)


def _as_text(numbers: object) -> str | None:
    return (
        None if numbers is None else ",".join(map(str, numbers)) if isinstance(numbers, list | tuple) else str(numbers)
    )


def _as_checkpoint(weights: Path, architecture: str, *scaling: str | None) -> Path:
    """Copy a state dict into a checkpoint folder in the home, where later jobs find it too. Return the folder."""
    name, config = state_dict_files(weights.name, architecture, *scaling)
    with weights.open("rb") as content:
        key = hashlib.file_digest(content, lambda: hashlib.sha256(config)).hexdigest()[:32]
    folder = load_settings().home / "backbones" / key / weights.stem
    if not (folder / "config.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(weights, folder / name)
        (folder / "config.json").write_bytes(config)
    return folder


def _read(file: Path) -> dict[str, Any]:
    try:
        values = _PARSERS.get(file.suffix.lower(), json.loads)(file.read_text(encoding="utf-8-sig"))
    except (ValueError, yaml.YAMLError) as error:
        raise AcclimateError("bad_config", f"{file} cannot be read: {error}") from None
    if not isinstance(values, dict):
        raise AcclimateError("bad_config", f"{file} must hold settings by name, such as method and steps.")
    return values
