"""Every method under CUDA's rules. `tox -e gpu` has the tests that need a real device."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from pretend_gpu import GPU, pretend_gpu
from support import plugin

from benchmark._checks import check_plugin, method_checks
from benchmark._checks.planted import planted
from benchmark._plugins import METHODS


@pytest.fixture
def gpu():
    with pretend_gpu() as pretended:
        yield pretended


FORBIDDEN = {
    "adding": lambda here, there: there + here,
    "joining": lambda here, there: torch.cat([there, here]),
    "a layer left behind": lambda here, there: torch.nn.Linear(3, 1)(there),
    "a view": lambda here, there: there[:2] * here[:2],
    "a like tensor": lambda here, there: there.new_zeros(3) * here,
    "indices on the GPU": lambda here, there: here[there.long()],
    "scattering": lambda here, there: there.__setitem__(torch.arange(3), here),
    "numpy": lambda here, there: np.asarray(there.double()),
    "a generator": lambda here, there: torch.rand(3, device=GPU, generator=torch.Generator()),
    "integer products": lambda here, there: there.long() @ there.long(),
}


@pytest.mark.parametrize("case", FORBIDDEN)
def test_the_pretend_gpu_refuses_what_cuda_does(gpu, case):
    with pytest.raises((RuntimeError, TypeError), match=r"(?i)cuda"):
        FORBIDDEN[case](torch.ones(3), torch.ones(3).to(GPU))


def test_the_pretend_gpu_allows_what_cuda_does(gpu):
    layer, there = torch.nn.Linear(3, 1).to(GPU), torch.ones(2, 3, device=GPU)
    (layer(there[torch.arange(2)]) * torch.tensor(2.0)).sum().backward()
    assert layer.weight.device == layer.weight.grad.device == GPU
    assert layer.weight.grad.cpu().numpy().tolist() == [[4, 4, 4]]


def failures_on_the_gpu(name, monkeypatch):
    def on_the_gpu(needs):
        problem = planted(needs)
        return replace(problem, data=replace(problem.data, device=str(GPU)))

    monkeypatch.setattr(method_checks, "planted", on_the_gpu)
    return [failure for *_, failure in check_plugin(name)]


@pytest.mark.parametrize("name", METHODS.built_in)
def test_contract(name, gpu, short_fine_tuning, monkeypatch):
    failures = failures_on_the_gpu(name, monkeypatch)
    assert len(failures) >= 5
    assert not any(failures), failures


def test_a_method_that_leaves_a_tensor_behind_fails_it(gpu, monkeypatch):
    body = (
        "import torch\ndef fit(self, data): self.torch.ones(2).to(data.device) + self.torch.ones(2)"
    )
    assert "two devices" in str(failures_on_the_gpu(plugin("forgets", body), monkeypatch))
