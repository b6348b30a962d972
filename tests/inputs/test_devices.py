"""What differs between devices, with the devices mocked."""

import threading

import numpy as np
import pytest
import torch
from tiny_models import MINI

from benchmark._backbones import Runtime, choose_runtime, encode_batches, use_device
from benchmark._backbones.runtime import memory_format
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


def test_a_cuda_worker_has_its_own_device_true_fp32_and_repeatable_kernels(monkeypatch):
    calls = []
    monkeypatch.setattr(torch.cuda, "set_device", calls.append)
    monkeypatch.setattr(torch, "use_deterministic_algorithms", lambda on, **_: calls.append(on))
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    with torch.backends.cudnn.flags(allow_tf32=True, benchmark=True):
        use_device("cuda:3")
        assert not torch.backends.cudnn.allow_tf32
        assert not torch.backends.cudnn.benchmark
    assert calls == [3, True]
