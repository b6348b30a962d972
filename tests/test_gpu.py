"""CUDA against the CPU. Run with `tox -e gpu`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tiny_models
import torch
from support import results
from test_gp import OBSERVED, POINTS, TEST
from test_methods import quality
from test_models import MINI

from benchmark._plugins.registry import METHODS
from benchmark._results.records import read_records
from benchmark.methods._gp.posterior import ExactPosterior, InducingPosterior, Kernel
from benchmark.methods._models.encoders import encode_batches, load_encoder
from benchmark.methods._models.runtime import choose_runtime
from benchmark.methods._models.weights import locate

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device"),
]


@pytest.mark.parametrize("solver", [ExactPosterior, InducingPosterior])
def test_the_posterior_agrees(solver):
    kernel = Kernel(1.0, 30.0)
    on_gpu = solver(kernel, POINTS.cuda(), *(each.cuda() for each in OBSERVED)).predict(TEST.cuda())
    on_cpu = solver(kernel, POINTS, *OBSERVED).predict(TEST)
    torch.testing.assert_close(on_gpu, on_cpu, atol=1e-3, rtol=1e-3, check_device=False)


@pytest.mark.parametrize("name", METHODS.built_in)
def test_methods_agree(name):
    assert quality(name, lambda data: replace(data, device="cuda:0")) == pytest.approx(
        quality(name), abs=0.05
    )


@pytest.mark.parametrize("kind", ["siglip", "dinov3", "resnet", "open_clip"])
def test_encoders_agree(kind, tmp_path):
    weights = locate(getattr(tiny_models, kind)(tmp_path / kind))
    runtimes = choose_runtime("cuda"), choose_runtime("cpu", "fp32")
    on_gpu, on_cpu = (
        np.concatenate(list(encode_batches(load_encoder(weights, r), MINI.images)))
        for r in runtimes
    )
    assert np.linalg.norm(on_gpu - on_cpu) < 0.05 * np.linalg.norm(on_cpu)


def test_a_gpu_worker_records_its_peak_memory(run, table):
    assert (
        run("--dataset", table, "--method", "vh-cbm-plus", "--devices", "0", "--jobs", "1")[0] == 0
    )
    assert (
        read_records([Path("results")])[0].peak_gpu_memory_mb > 0
        and results().f1_concept.min() > 0.7
    )
