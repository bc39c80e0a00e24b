import torch

from acclimate.core.encoders.devices import gpu_too_old


def test_a_gpu_that_pytorch_cannot_see_is_named_with_its_driver_unless_it_is_hidden(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 535.104.05\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    assert "535.104.05, may be too old for CUDA 13.0" in gpu_too_old()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert gpu_too_old() is None
