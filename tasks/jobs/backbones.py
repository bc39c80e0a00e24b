"""Checkpoints that users upload, and then name as `uploaded/<id>`."""

import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import IO

from pydantic import BaseModel
from safetensors import SafetensorError, safe_open

from acclimate.core.contract.checking import check_config
from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.encoders import (
    PICKLED_WEIGHTS,
    WEIGHTS_INDEX,
    checkpoint_config,
    has_attention,
    is_hub_name,
    is_weights_name,
    state_dict_files,
    timm_name,
    weight_files,
)
from acclimate.core.data.names import quoted
from acclimate.core.errors import AcclimateError
from acclimate.core.files import file_sha256
from acclimate.tasks.store import holdings
from acclimate.tasks.store.queries import find
from acclimate.tasks.store.records import BackboneRow
from acclimate.tasks.store.workspace import Workspace

_CONFIG, _PREPROCESSOR = "config.json", "preprocessor_config.json"
UPLOADED = "uploaded/"
_UPLOADED = re.compile(rf"{UPLOADED}([0-9a-f]{{32}})")


class BackboneView(BaseModel):
    id: str
    backbone: str
    """The value for a job's `backbone`."""


def add(
    workspace: Workspace,
    files: Mapping[str, IO[bytes]],
    architecture: str | None = None,
    mean: str | None = None,
    std: str | None = None,
) -> BackboneView:
    """Store a backbone. `files` are a checkpoint folder's, by name, or one state dict of timm's `architecture`."""
    others = {name for name in files if not is_weights_name(name)}
    if architecture:
        if len(files) != 1:
            raise AcclimateError("backbone_invalid", "With an architecture, give just one file: the state dict.")
        [(name, content)] = files.items()
        stored_as, config = state_dict_files(name, architecture, mean, std)
        files = {stored_as: content, _CONFIG: BytesIO(config)}
    elif mean or std:
        raise AcclimateError("backbone_invalid", "Only a state dict, with its architecture, takes a mean and a std.")
    elif others == set(files) or not {_CONFIG} <= others <= {_CONFIG, _PREPROCESSOR, WEIGHTS_INDEX}:
        raise AcclimateError(
            "backbone_invalid",
            f"Give model.safetensors (or its shards and {WEIGHTS_INDEX}), {_CONFIG} and, from transformers, "
            f"{_PREPROCESSOR}; not {quoted(sorted(files))}. "
            "For a timm state dict alone, such as a .pth file, name its architecture.",
        )
    with workspace.scratch_folder() as folder:
        for name, content in files.items():
            with (folder / name).open("wb") as file:
                shutil.copyfileobj(content, file)
        _check(folder)
        row = BackboneRow(files={name: file_sha256(folder / name) for name in files})
        holdings.store_upload(workspace, row, {sha256: folder / name for name, sha256 in row.files.items()})
    return BackboneView(id=row.id, backbone=UPLOADED + row.id)


def remove(workspace: Workspace, backbone_id: str) -> None:
    """Delete an uploaded backbone. Jobs that use it keep their own hold on its files."""
    with workspace.transaction() as session:
        session.delete(find(session, BackboneRow, backbone_id, "backbone"))
    holdings.release(workspace, backbone_id)


def checked_inputs(workspace: Workspace, config: JobConfig) -> dict[str, str]:
    """Refuse a config that cannot work. Return the stored files that its job needs, by path in the job's folder."""
    if not all(map(is_hub_name, config.named_encoders.values())):
        raise AcclimateError(
            "backbone_not_allowed",
            "The server takes a backbone by its name, such as facebook/dinov2-small. "
            "To use a folder, upload its files, or run `acclimate adapt`.",
        )
    for model in filter(None, map(timm_name, config.named_encoders.values())):
        _check_spelling(model)
    inputs: dict[str, str] = {}
    with workspace.scratch_folder() as folder:
        for uploaded in filter(None, map(_UPLOADED.fullmatch, config.named_encoders.values())):
            with workspace.transaction() as session:
                files = find(session, BackboneRow, uploaded[1], "uploaded backbone").files
            (folder / uploaded[0]).mkdir(parents=True, exist_ok=True)
            stored = workspace.storage.fetch(files[_CONFIG], f"The uploaded backbone's {_CONFIG}")
            shutil.copyfile(stored, folder / uploaded[0] / _CONFIG)
            inputs |= {f"{uploaded[0]}/{name}": sha256 for name, sha256 in files.items()}
        try:
            check_config(within(folder, config))
        except AcclimateError as error:
            raise AcclimateError(error.code, error.message.replace(f"{folder}/", "")) from None
    return inputs


def weights_among(inputs: Mapping[str, str]) -> dict[str, str]:
    """Return those of a job's stored inputs that belong to an uploaded backbone."""
    return {name: sha256 for name, sha256 in inputs.items() if name.startswith(UPLOADED)}


def within(folder: Path, config: JobConfig) -> JobConfig:
    """Return a copy of `config` in which each uploaded backbone is named by its path in `folder`."""
    named = config.named_encoders.items()
    return config.model_copy(update={key: f"{folder}/{name}" for key, name in named if _UPLOADED.fullmatch(name)})


def _check_spelling(model: str) -> None:
    if model not in _timm_models():
        close = get_close_matches(model, _timm_models(), 3)
        hint = f"Did you mean {quoted(close)}?" if close else "A hub repository is named with its owner: owner/model."
        raise AcclimateError("backbone_not_found", f"timm has no model named '{model}'. {hint}")


@cache
def _timm_models() -> list[str]:
    """Return the names of timm's models. A separate process lists them, since timm imports torch."""
    code = "import timm; print(*timm.list_models(), *timm.list_pretrained(), *timm.models.get_deprecated_models())"
    return subprocess.run([sys.executable, "-c", code], capture_output=True, check=True, text=True).stdout.split()


def _check(folder: Path) -> None:
    if (folder / PICKLED_WEIGHTS).exists():  # only a job's own process has torch
        return
    try:
        weights = weight_files(str(folder))
        if unused := sorted(file.name for file in folder.glob("*.safetensors") if file not in weights):
            raise AcclimateError("backbone_invalid", f"The checkpoint does not use {quoted(unused)}. Leave that out.")
        for file in weights:
            with safe_open(file, "np"):
                pass
        has_attention(str(folder))
        if "architecture" not in checkpoint_config(str(folder)):
            checkpoint_config(str(folder), _PREPROCESSOR)
    except SafetensorError:
        raise AcclimateError("backbone_invalid", f"{file.name} is cut short, or is not a safetensors file.") from None
    except AcclimateError as error:
        raise AcclimateError(error.code, error.message.replace(str(folder), "upload")) from None
