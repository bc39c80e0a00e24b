"""The CUDA path, on a pretend GPU. `make gpu-check` runs it on a real one."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import Job
from acclimate.core.contract.methods import METHODS
from acclimate.core.data.imageset import ImageSet
from acclimate.core.encoders.devices import device_for
from acclimate.core.ensemble.candidates import chosen_candidate, fit
from acclimate.core.errors import AcclimateError
from acclimate.core.features.rows import Rows
from acclimate.core.pipeline.job import run_job
from acclimate.core.training.checkpoints import Checkpoints
from benchmarks.training import views_of
from tests.core.jobs import accuracy, untaught
from tests.core.pretend_gpu import DeviceError, pretend_gpu
from tests.samples import QUICK, TINY_CONVNET

SHORT = QUICK | {"steps": 2, "batch_size": 4, "device": "cuda"}


@pytest.fixture
def gpu():
    with pretend_gpu() as mode:
        yield mode
    torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda host, device: host + device,
        lambda host, device: torch.stack([host[0], device[0]]),
        lambda host, device: host[device.long()],
        lambda host, device: device.__setitem__(device > 0, host),
        lambda host, device: host[0].add_(device[0]),
        lambda host, device: (2 * device[1:]).numpy(),
        lambda host, device: np.asarray(device),
        lambda host, device: torch.nn.Linear(3, 1)(device),
        lambda host, device: torch.nn.Linear(3, 1).cuda()(host),
    ],
)
def test_the_pretend_gpu_refuses_what_cuda_refuses(gpu, misuse):
    host, device = torch.ones(3), torch.ones(3, device="cuda")
    assert (device[host.long()] * host[0]).cpu().numpy().tolist() == [1, 1, 1]
    with pytest.raises(DeviceError):
        misuse(host, device)


@pytest.mark.parametrize(
    "settings",
    [
        *({"method": method, "depth": depth} for method in METHODS for depth in ("frozen", "top", "full")),
        {"method": "transpar+utep", "depth": "full", "backbone": TINY_CONVNET, "transpar": {"host": "dann"}},
        {"method": "cdan", "cdan": {"randomised": True, "entropy_weights": True}},
        {"method": "seebs+", "seebs": {"normalisation": "batch-norm", "selection": "marginal"}},
        {"method": "utep", "utep": {"pseudo_label_rows": "code", "s_position": "code", "mu_range": "paper"}},
        {"recipe": "utep-paper", "backbone": TINY_CONVNET},
        {"recipe": "seebs-paper", "method": "seebs+"},
        {"recipe": "seebs-paper", "method": "sentry"},
    ],
    ids=str,
)
def test_every_method_trains_at_every_depth(quick_job, mae, feature_cache, gpu, settings):
    config = JobConfig(**SHORT | settings | ({"backbone": mae[0]} if "seebs-paper" in settings.values() else {}))
    few = [ImageSet(domain.images[::6]) for domain in (quick_job.source, quick_job.target)]
    job = Job(*few, config, target_labels={"red/0.png": "red", "blue/0.png": None})
    rows = Rows.of(job)
    trained = fit(chosen_candidate(config), config, rows, views_of(job, feature_cache))
    assert all(tensor.is_cuda for tensor in trained.method.state_dict().values())
    assert np.allclose(trained.probabilities().sum(1), 1)
    assert all(len(column.values) == len(rows.target) for column in trained.signals.values())


def test_training_goes_on_from_a_checkpoint(quick_job, rows, feature_cache, tmp_path, gpu, monkeypatch):
    config = JobConfig(**SHORT | {"method": "utep", "depth": "full", "steps": 3})
    job, saves = replace(quick_job, config=config), Checkpoints(tmp_path, tmp_path)
    monkeypatch.setattr(Checkpoints, "is_due", True)

    def stop(step):
        if step.progress == 1:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        fit(chosen_candidate(config), config, rows, views_of(job, feature_cache), stop, saves)
    resumed = fit(chosen_candidate(config), config, rows, views_of(job, feature_cache), checkpoints=saves)
    whole = fit(chosen_candidate(config), config, rows, views_of(job, feature_cache))
    assert np.array_equal(resumed.probabilities(), whole.probabilities())


def run(job, out, cache):
    out.mkdir()
    run_job(job, out, cache, lambda _: None)
    assert untaught(out).evidence.facts.report.device == "cuda (Pretend)"
    return accuracy(untaught(out))


def test_the_default_job_runs_from_start_to_end(quick_job, tiny_stock, feature_cache, tmp_path, gpu, monkeypatch):
    monkeypatch.setattr("acclimate.core.features.sample.SAMPLE", 18)  # so that half of the target is labelled in chunks
    config = JobConfig(image_size=32, steps=40)
    job = replace(quick_job, config=config, target_labels={"red/0.png": "red"}, eval_labels={"red/1.png": "red"})
    assert run(job, tmp_path / "job", feature_cache) == 1
    assert torch.are_deterministic_algorithms_enabled()


def test_auto_trains_a_convnet_and_exports_it_without_tf32(quick_job, tmp_path, gpu, monkeypatch):
    convolve, used_tf32 = torch.nn.Conv2d.forward, set()

    def spy(layer, images):
        if images.is_cuda:
            used_tf32.add(torch.backends.cudnn.allow_tf32 or torch.backends.cuda.matmul.allow_tf32)
        return convolve(layer, images)

    monkeypatch.setattr(torch.nn.Conv2d, "forward", spy)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = True
    config = JobConfig(**SHORT | {"backbone": TINY_CONVNET, "depth": "full"})
    run(replace(quick_job, config=config), tmp_path / "job", tmp_path / "cache")
    assert used_tf32 == {False}


def test_a_gpu_that_is_too_old_gets_the_cpu_and_a_message(quick_job, feature_cache, tmp_path, caplog):
    cause = "has compute capability 6.1, and this PyTorch needs 7.5"
    with pretend_gpu(capability=(6, 1)):
        run_job(replace(quick_job, config=JobConfig(**SHORT | {"device": "auto"})), tmp_path, feature_cache, [].append)
        with pytest.raises(AcclimateError, match=cause):
            device_for(JobConfig(device="cuda"))
    report = untaught(tmp_path).evidence.facts.report
    assert (report.device, report.warnings[-1].code) == ("cpu", "gpu_too_old")
    assert cause in report.warnings[-1].message and cause in caplog.text
