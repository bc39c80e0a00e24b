from dataclasses import replace

import pytest
import torch
from timm.models.vision_transformer import VisionTransformer

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.result import read_report
from acclimate.core.encoders.compiling import compile_blocks
from benchmarks.whole_job import first_version
from tests.samples import QUICK


@pytest.fixture
def graphs(monkeypatch):
    """Gives each graph that is traced. It runs as it is, since generating its code takes a minute."""
    traced, compile = [], torch.compile

    def backend(graph, inputs):
        traced.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", lambda function, **options: compile(function, backend=backend, **options))
    yield traced
    torch.compiler.reset()


def transformer():
    torch.manual_seed(0)
    return VisionTransformer(16, 8, embed_dim=8, depth=12, num_heads=2, drop_path_rate=0.5)


def test_blocks_that_drop_their_paths_at_different_rates_share_one_graph(graphs):
    compile_blocks(network := transformer())
    network(torch.rand(2, 3, 16, 16))
    assert len(graphs) == 1


def test_a_compiled_network_has_the_same_weights_outputs_and_rates(graphs):
    plain, network, images = transformer().eval(), transformer(), torch.rand(2, 3, 16, 16)
    compile_blocks(network)
    assert network.state_dict().keys() == plain.state_dict().keys()
    first, last = (network.blocks[at].drop_path2(torch.ones(10_000, 1, 1)) for at in (0, -1))
    assert first.unique().tolist() == [1] and last.unique().tolist() == [0, 2]
    assert last.mean().item() == pytest.approx(1, abs=0.03)
    assert torch.equal(network.eval()(images), plain(images))


def test_a_compiled_backbone_trains_and_is_exported(quick_job, graphs, tmp_path):
    config = JobConfig(**QUICK | {"method": "seebs+", "depth": "full", "steps": 2, "batch_size": 4, "compile": True})
    (out := tmp_path / "out").mkdir()
    first_version(replace(quick_job, config=config), out, tmp_path / "cache")
    assert graphs and read_report(out).parity.largest_difference < 1e-4
