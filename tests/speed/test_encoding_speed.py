"""Encoding, from JPEG files to embeddings, against a plain fp32 loop over the same files."""

import time

import numpy as np
import pytest
import torch
from generated import matmul_rate, seconds
from PIL import Image
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode
from transformers import AutoImageProcessor, AutoModel

from benchmark._backbones import Runtime, choose_runtime, encode_batches, load_encoder, locate
from benchmark._inputs import PRESETS
from benchmark.datasets import ImageFiles

PICTURES, TURNS = 8, 3
LEAST_COSINE = {"fp32": 0.9999, "bf16": 0.99, "int8": 0.95}


@pytest.fixture
def files(tmp_path):
    random, paths = np.random.default_rng(0), [tmp_path / f"{n}.jpg" for n in range(PICTURES)]
    for path in paths:
        colours = random.integers(256, size=(24, 32, 3), dtype=np.uint8)
        Image.fromarray(colours).resize((500, 375)).save(path)
    return ImageFiles(paths)


def cpu_seconds(function):
    started = time.process_time()
    function()
    return time.process_time() - started


@pytest.mark.parametrize("precision", LEAST_COSINE)
@pytest.mark.parametrize("role", ["self_supervised", "image_text"])
def test_encoding(against, files, tmp_path, role, precision):
    if precision == "bf16" and choose_runtime("cpu").precision != "bf16":
        pytest.skip("this processor has no bf16")
    name = PRESETS["light"][role]
    model, processor = AutoModel.from_pretrained(name), AutoImageProcessor.from_pretrained(name)
    model = getattr(model, "vision_model", model).eval()
    cropping = locate(f"{name}@crop")  # As the plain loop's processor does.
    encoder = load_encoder(cropping, Runtime("cpu", precision), tmp_path / "export")

    @torch.no_grad()
    def plain(paths=files.paths):
        batches = (processor(images=Image.open(path), return_tensors="pt") for path in paths)
        return torch.cat([model(**batch).pooler_output for batch in batches])

    def ours():
        return np.concatenate([batch.embeddings for batch in encode_batches(encoder, files)])

    # The counter does not see into the CPU's fused attention.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        plain(files.paths[:1])
    took, theirs = seconds(plain)

    def cosines(embeddings):
        return torch.cosine_similarity(torch.tensor(embeddings), theirs)

    def note(embeddings):
        # In turns and in CPU time, so that other work on the machine falls on both alike.
        before, after = np.sum([[cpu_seconds(f) for f in (plain, ours)] for _ in range(TURNS)], 0)
        rate = PICTURES * counter.get_total_flops() / min(seconds(ours)[0] for _ in range(2))
        return (
            f"{before / after:.2f} times in CPU time, cosine {cosines(embeddings).mean():.4f}, "
            f"{rate / matmul_rate():.0%} of the float32 matrix rate"
        )

    assert cosines(against(ours, took, 2, note)).min() > LEAST_COSINE[precision]
