"""The backbones that a server takes, by name or as an upload."""

import io
import json

import pytest

from acclimate.core.contract.config import JobConfig
from acclimate.core.errors import AcclimateError
from acclimate.tasks.jobs import backbones
from tests.samples import TINY_VIT, write_transformer
from tests.shards import shard


@pytest.fixture
def database_url():
    return None


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    """A checkpoint's files by name, and the name of one shard."""
    write_transformer(folder := tmp_path_factory.mktemp("sharded"))
    last = shard(folder)[-1].name
    return {file.name: file.read_bytes() for file in folder.iterdir()}, last


def upload(workspace, files):
    return backbones.add(workspace, {name: io.BytesIO(content) for name, content in files.items() if content})


def test_the_server_takes_timms_spelling_of_a_repository_but_no_path_or_url(workspace, hub, tmp_path):
    assert backbones.checked_inputs(workspace, JobConfig(backbone=f"hf-hub:{TINY_VIT}")) == {}
    places = (tmp_path, "../a", "./a", "a/..", "a/b/c", "a/b@../c", "a/b@c/..", "C:a/b", f"file://{tmp_path}")
    for name in (f"{prefix}{place}" for prefix in ("", "hf-hub:", "hf_hub:", "local-dir:") for place in places):
        with pytest.raises(AcclimateError, match="takes a backbone by its name"):
            backbones.checked_inputs(workspace, JobConfig(backbone=name))


def test_a_job_gets_every_shard_of_an_upload(workspace, sharded):
    files, _ = sharded
    backbone = upload(workspace, files).backbone
    inputs = backbones.checked_inputs(workspace, JobConfig(backbone=backbone))
    stored = {path: workspace.storage.fetch(sha256).read_bytes() for path, sha256 in inputs.items()}
    assert stored == {f"{backbone}/{name}": content for name, content in files.items()}


def test_an_upload_must_be_its_index_and_whole_shards(workspace, sharded):
    files, last = sharded
    index = "model.safetensors.index.json"
    for change, cause in (
        ({last: None}, f"upload has no {last}"),
        ({last: files[last][:-1]}, f"{last} is cut short"),
        ({index: None}, "upload has no model.safetensors"),
        ({index: json.dumps({"weight_map": {"weight": f"../{last}"}}).encode()}, "files beside it"),
        ({f"../{last}": files[last]}, "Give model.safetensors"),
        ({"pytorch_model.bin": b"weights"}, "name its architecture"),
        ({"other.safetensors": files[last]}, "does not use 'other.safetensors'"),
    ):
        with pytest.raises(AcclimateError, match=cause):
            upload(workspace, files | change)


def test_a_mistyped_name_is_refused_before_the_job(workspace):
    for name in ("resnet50", "timm/resnet50.a1_in1k"):
        assert backbones.checked_inputs(workspace, JobConfig(backbone=name)) == {}
    for settings in ({"backbone": "resnet5O"}, {"student": "resnet50.a1_in1"}):
        with pytest.raises(AcclimateError, match="Did you mean 'resnet50"):
            backbones.checked_inputs(workspace, JobConfig(**settings))
