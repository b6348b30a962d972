"""Encoders, detectors and their cache."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tiny_models
import torch
from PIL import Image
from support import results

from benchmark._inputs import cache as _cache
from benchmark._inputs.features import Features
from benchmark._inputs.detections import cached_detections, read_class_concepts
from benchmark._plugins.registry import METHODS
from benchmark._results.records import read_records
from benchmark.datasets import ImageFiles, InputError
from benchmark.datasets._shapes.mini import SHAPES_MINI
from benchmark.methods._models import detectors, encoders
from benchmark.methods._models.encoders import encode_batches, load_encoder
from benchmark.methods._models.runtime import Runtime
from benchmark.methods._models.weights import locate

MINI = SHAPES_MINI.load(Path(), Path()).select(np.arange(10))


def embed(name, images=MINI.images, precision="fp32"):
    encoder = load_encoder(locate(name), Runtime("cpu", precision))
    return np.concatenate([batch.embeddings for batch in encode_batches(encoder, images)])


@pytest.mark.parametrize("kind", ["siglip", "clip", "dinov3", "resnet", "open_clip"])
def test_an_image_embeds_alike_alone_in_a_batch_and_in_bf16(kind, tmp_path):
    name = getattr(tiny_models, kind)(tmp_path / kind)
    together = embed(name)
    np.testing.assert_allclose(embed(name, MINI.images.select([3]))[0], together[3], atol=1e-4)
    assert not np.allclose(together[3], together[4], atol=1e-4)
    assert np.linalg.norm(embed(name, precision="bf16") - together) < 0.05 * np.linalg.norm(
        together
    )
    features = Features(locate(name), Runtime(), tmp_path)
    if kind in ("dinov3", "resnet"):
        with pytest.raises(InputError, match="no text side"):
            features.of_texts(["red"])
    else:
        texts, _ = features.of_texts(["red", "black wing tip"])
        alone, _ = replace(features, cache=tmp_path / "other").of_texts(["red"])
        assert texts.shape == (2, together.shape[1])
        np.testing.assert_allclose(alone[0], texts[0], atol=1e-4)


def test_reading_ahead_for_a_gpu_keeps_the_order(monkeypatch):
    class Corner(encoders.Encoder):
        def encode_images(self, batch):
            return np.array([image.getpixel((0, 63)) for image in batch])

    monkeypatch.setattr(encoders, "_GPU_BATCH", 1)
    ahead, plain = (
        np.concatenate(list(encode_batches(Corner(Runtime(d)), MINI.images)))
        for d in ("cuda:0", "cpu")
    )
    assert (ahead == plain).all() and len(plain) == 10


def test_openai_weights_get_their_activation_by_tag_and_by_path(
    tmp_path, tmp_path_factory, monkeypatch
):
    import open_clip

    weights = tmp_path / "openai.safetensors"
    Path(tiny_models.open_clip(tmp_path / "clip"), "open_clip_model.safetensors").rename(weights)
    for name, quick_gelu in (("Tiny", False), ("Tiny-quickgelu", True)):
        Path(f"{name}.json").write_text(
            json.dumps(tiny_models.CLIP_CONFIG | {"quick_gelu": quick_gelu})
        )
        open_clip.add_model_config(tmp_path / f"{name}.json")
    tag = {"openai": {"file": str(weights), "quick_gelu": True}}
    monkeypatch.setitem(open_clip.pretrained._PRETRAINED, "Tiny", tag)
    right = embed(f"open_clip:Tiny-quickgelu:{weights}")
    assert (embed("open_clip:Tiny:openai") == right).all() and (
        embed(f"open_clip:Tiny:{weights}") == right
    ).all()
    elsewhere = weights.rename(tmp_path_factory.mktemp("laion") / "model.safetensors")
    assert (embed(f"open_clip:Tiny:{elsewhere}") != right).any()


def test_the_cache_is_keyed_by_content(tmp_path):
    features = Features(locate(tiny_models.siglip(tmp_path / "model")), Runtime(), tmp_path)
    for name, colour in (("a.png", "red"), ("b.png", "blue")):
        Image.new("RGB", (8, 8), colour).save(name)

    def computed(features):
        return features.of_images(ImageFiles([Path("a.png"), Path("b.png")]))[1]

    assert [computed(features), computed(features)] == [2, 0]
    Image.new("RGB", (8, 8), "green").save("a.png")
    assert computed(features) == 1
    assert [features.of_texts(texts)[1] for texts in (["red", "wall"], ["blue", "wall"])] == [2, 1]
    assert computed(replace(features, runtime=Runtime("cpu", "bf16"))) == 2
    assert computed(replace(features, weights=locate(tiny_models.siglip(tmp_path / "model")))) == 2


def test_the_cache_survives_interruption_and_damage(tmp_path, monkeypatch):
    monkeypatch.setattr(_cache, "_SECONDS_PER_SHARD", -1)
    cache, keys, rows = (
        _cache.RowCache(tmp_path / "rows"),
        list("abcd"),
        np.arange(4_000.0).reshape(4, -1),
    )

    def interrupted(positions):
        yield rows[positions[:3]]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.fetch(keys, interrupted, "")
    assert cache.fetch(keys, lambda positions: [rows[positions]], "")[1] == 1
    shard = max((tmp_path / "rows").glob("*.npz"), key=lambda path: path.stat().st_size)
    content = bytearray(shard.read_bytes())
    content[len(content) // 2] ^= 1
    shard.write_bytes(content)
    found, computed = cache.fetch(keys, lambda positions: [rows[positions]], "")
    assert computed == 3 and (found == rows).all()


def test_every_prompt_has_its_own_span_within_the_limit(tmp_path):
    tokenizer = tiny_models.tokenizer(tmp_path)
    prompts = ["black wing", "black wing tip", "approx. round"] * 38
    chunks = list(detectors.chunk_captions(tokenizer, "Bird", prompts, 256))
    assert len(chunks) == 2 and all(len(ids) <= 256 for ids, _ in chunks)
    read = [tokenizer.decode(ids[span]) for ids, spans in chunks for span in spans]
    assert read == [prompt.replace(".", "") for prompt in prompts]
    assert all(tokenizer.decode(ids[1:2]) == "bird" for ids, _ in chunks)
    scores = detectors.span_scores(
        torch.tensor([[0.9, 0.1, 0.4]]).logit(), [slice(0, 2), slice(2, 3)]
    )
    assert scores[0].tolist() == pytest.approx([0.3, 0.4])


@pytest.mark.parametrize("kind", ["owlvit", "grounding_dino"])
def test_detectors_answer_for_every_prompt(kind, tmp_path):
    detector = detectors.load_detector(
        locate(getattr(tiny_models, kind)(tmp_path / kind)), Runtime(), 96
    )
    found = detector.detect(
        MINI.images.open(0), "bird", ("black wing", "black wing tip", "red") * 38
    )
    assert (
        found.shape == (114, 5)
        and (found[:, 0] > 0).all()
        and (found[:, 3:] >= found[:, 1:3]).all()
    )
    assert len(set(found[:3, 0])) == 3


def test_owlvit_scores_are_those_of_its_own_forward_pass(tmp_path):
    detector = detectors.load_detector(
        locate(tiny_models.owlvit(tmp_path / "owl")), Runtime(), None
    )
    image, processor, prompts = (
        MINI.images.open(0),
        detector._processor.image_processor,
        ["red cube", "wall"],
    )
    tokens = detector._processor.tokenizer(
        prompts, padding="max_length", max_length=16, return_tensors="pt"
    )
    pixels = processor(image, size={"height": 32, "width": 32}, return_tensors="pt").pixel_values
    theirs = detector._model(pixel_values=pixels, **tokens).logits[0].sigmoid().amax(dim=0)
    assert detector.detect(image, "", tuple(prompts))[:, 0] == pytest.approx(
        theirs.tolist(), abs=2e-3
    )


def test_detections_follow_the_class_lists_and_never_the_true_concepts(tmp_path):
    features = Features(locate(tiny_models.owlvit(tmp_path / "owl")), Runtime(), tmp_path)
    Path("lists.json").write_text('{"Other object": ["cube", "floor hue=red"], "red pill": []}')
    lists = read_class_concepts(Path("lists.json"), MINI)
    found, _ = features.detections(MINI, None, lists)
    assert np.flatnonzero(found[0, :, 0]).tolist() == [0, 38]
    hidden = replace(MINI, concepts=MINI.concepts * 0 - 1)
    assert (
        replace(features, cache=tmp_path / "b").detections(hidden, None, lists)[0] == found
    ).all()
    assert features.detections(MINI, None, lists)[1] == 0


def test_all_methods_run_on_the_paper_presets_model_classes(run, tmp_path):
    roles = {
        "image-text": "open_clip",
        "self-supervised": "dinov3",
        "cnn": "resnet",
        "detector": "grounding_dino",
    }
    models = [
        f"--{role}={getattr(tiny_models, kind)(tmp_path / kind)}" for role, kind in roles.items()
    ]
    short = [f"--set=cbm-{kind}.epochs=1" for kind in ("full", "budget")]
    code, printed = run(
        "--all", *models, *short, "--max-images=80", "--rounds=0", "--detector-size=96"
    )
    assert code == 0 and set(results().method) == set(METHODS.built_in), printed
    assert results().f1_concept.notna().all() and "cub: " in printed and "CC BY-NC" in printed
    assert printed.index("So far") < printed.index("detections by")
    record = next(r for r in read_records([Path("results")]) if r.method == "vlg-cbm")
    assert record.steps[0].details["threshold"] == 0.15 and record.models["detector"]["size"] == 96
