"""Detectors, their prompts and their cache."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tiny_models
import torch
from tiny_models import MINI

from benchmark._backbones import Runtime, load_detector, locate
from benchmark._backbones.detectors import chunk_captions, span_scores
from benchmark._inputs import Models, precision_of, read_class_concepts
from benchmark._inputs.detections import cached_detections
from benchmark.datasets import InputError
from benchmark.methods import Need

PICTURES = [MINI.images.open(row) for row in range(3)]


def test_every_prompt_has_its_own_span_within_the_limit(tmp_path):
    tokenizer = tiny_models.tokenizer(tmp_path)
    prompts = ["black wing", "black wing-tip", "approx. round"] * 38
    chunks = list(chunk_captions(tokenizer, "Bird", prompts, 256))
    assert len(chunks) == 2
    assert all(len(ids) <= 256 for ids, _ in chunks)
    read = [tokenizer.decode(ids[span]) for ids, spans in chunks for span in spans]
    assert read == ["black wing", "black wing tip", "approx round"] * 38
    assert all(tokenizer.decode(ids[1:2]) == "bird" for ids, _ in chunks)
    scores = span_scores(torch.tensor([[0.9, 0.1, 0.4]]).logit(), [slice(0, 2), slice(2, 3)])
    assert scores[0].tolist() == pytest.approx([0.3, 0.4])


@pytest.mark.parametrize("kind", ["owlvit", "grounding_dino"])
def test_detectors_answer_for_every_prompt_alike_in_a_batch_and_alone(kind, tiny):
    detector = load_detector(locate(tiny(kind)), Runtime(), 96)
    prompts = ("black wing", "black wing tip", "red") * 38
    found = detector.detect(detector.prepare(PICTURES), "bird", prompts)
    assert found.shape == (3, 114, 5)
    assert (found[..., 0] > 0).all()
    assert (found[..., 3:] >= found[..., 1:3]).all()
    assert len(set(found[0, :3, 0])) == 3
    alone = detector.detect(detector.prepare(PICTURES[1:2]), "bird", prompts)[0]
    assert alone == pytest.approx(found[1], abs=1e-4)
    assert alone != pytest.approx(found[0], abs=1e-4)


def test_owlvit_scores_are_those_of_its_own_forward_pass(tiny):
    detector, prompts = load_detector(locate(tiny("owlvit")), Runtime(), None), ["red cube", "wall"]
    processor = detector._processor
    tokens = processor.tokenizer(prompts, padding="max_length", max_length=16, return_tensors="pt")
    size = {"height": 32, "width": 32}
    pixels = processor.image_processor(PICTURES[0], size=size, return_tensors="pt").pixel_values
    theirs = detector._model(pixel_values=pixels, **tokens).logits[0].sigmoid().amax(dim=0)
    ours = detector.detect(detector.prepare(PICTURES[:1]), "", tuple(prompts))[0, :, 0]
    assert ours == pytest.approx(theirs.tolist(), abs=2e-3)


def test_detections_follow_the_class_lists_and_never_the_true_concepts(tiny, tmp_path):
    def detect(dataset=MINI, cache="cache", size=None, precision="fp32"):
        lists = read_class_concepts(Path("lists.json"), dataset)
        runtime = Runtime("cpu", precision)
        return cached_detections(dataset, locate(tiny("owlvit")), runtime, Path(cache), size, lists)

    Path("lists.json").write_text('{"Other object": ["cube", "floor hue=red"], "red pill": []}')
    found, _ = detect()
    assert np.flatnonzero(found[0, :, 0]).tolist() == [0, 38]
    assert (detect(replace(MINI, concepts=MINI.concepts * 0 - 1), "other")[0] == found).all()
    assert [detect()[1], detect(size=48)[1], detect(precision="bf16")[1]] == [0, 10, 10]
    Path("lists.json").write_text('{"Other object": ["cube"], "red pill": []}')
    assert detect()[1] == (MINI.labels == MINI.labels[0]).sum()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"other object": ["cube"]}', "no list for the class"),
        ('{"other object": ["cub"], "red pill": []}', "no concept 'cub'"),
        ('{"other object": [], "Other Object": [], "red pill": []}', "listed twice"),
        ('{"other object": "cube"}', "lists.json"),
    ],
)
def test_faulty_class_lists_are_named(text, cause):
    Path("lists.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_class_concepts(Path("lists.json"), MINI)


def test_shards_of_detections_make_up_the_whole(tiny, tmp_path):
    models = Models({"detector": locate(tiny("owlvit"))}, Runtime(), tmp_path / "shards")
    counts = [models.prepare(MINI, Need.DETECTIONS, shard, 2)[0] for shard in range(2)]
    found, computed = models.detect(MINI)
    assert min(counts) > 0
    assert sum(counts) == len(MINI.rows("train"))
    assert computed == 0
    whole, _ = replace(models, cache=tmp_path / "whole").detect(MINI)
    assert found.scores == pytest.approx(whole.scores, abs=1e-5)


def test_grounding_dino_always_runs_in_fp32(tiny):
    grounding, owlvit = locate(tiny("grounding_dino")), locate(tiny("owlvit"))
    assert precision_of("detector", grounding, "bf16") == "fp32"
    assert [precision_of("detector", owlvit, each) for each in ("bf16", "int8")] == ["bf16", "fp32"]
