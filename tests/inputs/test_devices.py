"""What differs between devices, with the devices mocked."""

import threading
from pathlib import Path

import numpy as np
import pytest
import tiny_models
import torch
from pretend_gpu import pretend_gpu
from support import plugin
from tiny_models import MINI

from benchmark._backbones import Runtime, choose_runtime, encode_batches, on_device
from benchmark._backbones.runtime import memory_format
from benchmark._results import read_records
from benchmark.datasets import InputError
from benchmark.methods import Encoder


class Corner(Encoder):
    def __init__(self, runtime):
        super().__init__(runtime)
        self.threads, self.sizes = set(), []

    def prepare(self, images):
        self.threads.add(threading.current_thread())
        return images

    def encode_images(self, batch):
        self.sizes.append(len(batch))
        return np.array([image.getpixel((0, 63)) for image in batch])


@pytest.mark.parametrize("device", ["cpu", "mps", "cuda:0"])
def test_only_cuda_reads_ahead_and_the_order_is_kept(device):
    encoder = Corner(Runtime(device, batch_size=1))
    with pretend_gpu():
        found = [batch.embeddings[0].tolist() for batch in encode_batches(encoder, MINI.images)]
    assert found == [list(MINI.images.open(row).getpixel((0, 63))) for row in range(10)]
    assert (encoder.threads == {threading.current_thread()}) == (device != "cuda:0")
    assert encoder.sizes == [1] * 10


def test_a_batch_that_does_not_fit_names_the_option():
    class Greedy(Encoder):
        def encode_images(self, batch):
            raise torch.OutOfMemoryError("CUDA out of memory")

    with pytest.raises(InputError, match="lower --batch-size"):
        list(encode_batches(Greedy(Runtime()), MINI.images))


def test_mps_is_used_only_when_named_and_never_channels_last(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert choose_runtime().device == "cpu"
    assert choose_runtime("mps") == Runtime("mps", "fp32")
    assert memory_format("mps") == torch.contiguous_format
    with pytest.raises(InputError, match="cuda:0 is not on this machine; choose from cpu, mps"):
        choose_runtime("cuda")


def test_int8_is_for_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert choose_runtime("auto", "int8") == Runtime("cpu", "int8")
    with pytest.raises(InputError, match="add --devices cpu"):
        choose_runtime("0", "int8")


def settings_of_torch():
    cudnn = torch.backends.cudnn
    return torch.are_deterministic_algorithms_enabled(), cudnn.allow_tf32, cudnn.benchmark


def test_true_fp32_and_repeatable_kernels_last_only_for_the_work():
    with pretend_gpu(), torch.backends.cudnn.flags(allow_tf32=True, benchmark=True):
        with on_device("cuda:0"):
            assert settings_of_torch() == (True, False, False)
        assert settings_of_torch() == (False, True, True)


@pytest.mark.parametrize("precision", ["auto", "fp32"])
def test_a_gpu_that_cannot_be_used_is_a_message(run, monkeypatch, precision):
    def too_old(*_):
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", too_old)
    monkeypatch.setattr(torch.cuda.device, "__enter__", too_old)
    method = plugin("eager", "uses_gpu = True")
    code, printed = run("--method", method, "--devices=auto", "--precision", precision)
    assert code == 2
    assert "driver on your system is too old" in printed
    assert "add --devices cpu" in printed


def test_a_run_on_a_pretend_gpu_gives_the_cpus_figures_and_leaves_no_trace(run, tmp_path):
    kinds = {"backbone": "dinov3", "image-text": "siglip", "cnn": "resnet", "detector": "owlvit"}
    flags = [
        f"--{role}={getattr(tiny_models, kind)(tmp_path / kind)}" for role, kind in kinds.items()
    ]
    flags += [
        f"--method={name}" for name in ("lp-budget+tokens", "lf-cbm", "cbm-budget", "vlg-cbm")
    ]
    flags += ["--method=vh-cbm-active", "--max-images=70", "--rounds=0", "--detector-size=96"]
    settings = ["solver=svgp", "svgp_steps=3"]
    flags += [f"--set=vh-cbm-active.{each}" for each in settings] + ["--set=cbm-budget.epochs=1"]
    flags += ["--set=vlg-cbm.crop_to_concept=true", "--set=vlg-cbm.epochs=2", "--precision=fp32"]
    before = settings_of_torch(), torch.get_rng_state().tolist()
    with pretend_gpu():
        code, printed = run(*flags, "--devices=0", "--costly-metrics=last")
    assert code == 0, printed
    assert (settings_of_torch(), torch.get_rng_state().tolist()) == before
    assert run(*flags, "--out=plain", "--cache-dir=other")[0] == 0
    found, plain = ({r.method: r for r in read_records([Path(o)])} for o in ("results", "plain"))
    on_gpu = {name for name, record in found.items() if record.environment["device"] != "cpu"}
    assert on_gpu == {"cbm-budget", "vlg-cbm", "vh-cbm-active"}
    for name, record in found.items():
        expected = plain[name].steps[0].value("roc_auc_concept")
        assert record.steps[0].value("roc_auc_concept") == pytest.approx(expected, abs=0.02)
