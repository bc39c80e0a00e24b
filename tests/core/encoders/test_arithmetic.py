import pytest
import torch

from acclimate.core.encoders import arithmetic


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="This build of torch has no oneDNN")
def test_the_layers_for_amd_give_the_same_values(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"sse4a": True})
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    torch.manual_seed(0)
    layers = torch.nn.Sequential(torch.nn.Linear(48, 32), torch.nn.Linear(32, 8, bias=False))
    tokens = torch.randn(3, 17, 48)
    with torch.no_grad(), arithmetic.quick_float32(torch.device("cpu")) as mode:
        quick = layers(tokens)
    assert mode is not None
    assert torch.allclose(quick, layers(tokens), atol=1e-5)
