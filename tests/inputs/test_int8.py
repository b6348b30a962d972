"""`--precision int8`."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from tiny_models import MINI, distance

from benchmark._backbones import Runtime, Weights, locate, quantise
from benchmark._inputs import Features, precision_of
from benchmark.datasets import InputError

INT8 = Runtime("cpu", "int8")


@pytest.mark.parametrize("kind", ["siglip", "open_clip"])
def test_int8_is_near_fp32_cached_apart_and_exported_once(kind, tiny, monkeypatch):
    exact = Features(locate(tiny(kind)), Runtime(), Path("cache"))
    tokens, embeddings = exact.tokens(MINI.images), exact.of_images(MINI.images)[0]
    rounded = replace(exact, runtime=INT8)
    assert 1e-4 < distance(rounded.tokens(MINI.images).astype(float), tokens.astype(float)) < 0.05
    together = rounded.of_images(MINI.images)[0]
    assert 1e-4 < distance(together, embeddings) < 0.05
    assert (rounded.of_texts(["red"])[0] == exact.of_texts(["red"])[0]).all()

    def export(*_):
        raise ValueError("asked to export")

    monkeypatch.setattr(quantise, "export_int8", export)
    rounded._rows("images").set_aside()
    alone, computed = replace(rounded).of_images(MINI.images.select([3]))
    assert computed == 1
    assert (alone[0] == together[3]).all()
    model = next(Path("cache").rglob("*.onnx"))
    model.write_bytes(model.read_bytes()[:-1])
    with pytest.raises(InputError, match="asked to export"):
        replace(rounded).of_images(MINI.images)


def test_smoothing_leaves_bits_for_the_quiet_channels():
    generator = torch.Generator().manual_seed(0)
    example, inputs, weight = torch.randn(3, 64, 64, generator=generator)
    example[:, 0], inputs[:, 0], weight[:, 0] = 100, 100, weight[:, 0] / 100
    layer = quantise.Int8Linear(example, weight)
    assert distance(layer(inputs), inputs @ weight.T) < 0.03
    assert (inputs * layer.damping).abs().max() < inputs.abs().max() / 5
    assert 2 * 255 * int(layer.weights.abs().max()) < 2**15


def test_a_model_without_linear_layers_is_refused(tiny):
    with pytest.raises(InputError, match=r"no linear layers to quantise\); use --precision fp32"):
        Features(locate(tiny("resnet")), INT8, Path("cache")).of_images(MINI.images)


def test_what_is_not_quantised_is_recorded_as_fp32(tiny):
    library, plugin = locate(tiny("resnet")), Weights("own", "plugin", "own.py", "0")
    roles = ("backbone", library), ("cnn", library), ("backbone", plugin)
    assert [precision_of(*role, "int8") for role in roles] == ["int8", "fp32", "fp32"]
