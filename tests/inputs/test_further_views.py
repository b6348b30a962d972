"""The zoom and the image-text view, from the cache to a run's row and a saved model."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import OTHERS, results, write_table
from tiny_models import MINI

import benchmark
from benchmark._backbones import Runtime
from benchmark._inputs import Features, Models, locate_model, picture_inputs, split_inputs
from benchmark._inputs.zoom import Zoomed
from benchmark._runner import find_dataset, resolve_options
from benchmark.datasets import ImageFiles, InputError
from benchmark.methods import Need

NEEDS = frozenset({Need.ZOOM, Need.IMAGE_TEXT_VIEW})


def test_a_zoom_is_cut_from_what_the_backbone_sees():
    pixels = np.zeros((20, 40, 3), dtype=np.uint8)
    pixels[10:, 20:30] = 255
    Image.fromarray(pixels).save("wide.png")
    boxes = np.array([[0.5, 0.5, 1, 1]])
    zoomed = Zoomed(
        ImageFiles([Path("wide.png")]), np.arange(1), boxes, lambda *_: (0.25, 0, 0.75, 1)
    )
    assert np.array_equal(zoomed.open(0), np.full((10, 10, 3), 255))


def test_stages_leave_nothing_for_a_cell_to_encode(tiny, monkeypatch):
    weights = {"backbone": locate_model(tiny("dinov3")), "image_text": locate_model(tiny("siglip"))}
    models = Models(weights, Runtime(), Path("cache"))
    fresh = picture_inputs(MINI.images, NEEDS, models.features, is_cached=False)
    assert [models.prepare(MINI, Need.ZOOM, shard, 2) for shard in range(2)] == [(5, 5)] * 2
    second = Models({"backbone": weights["image_text"]}, Runtime(), Path("cache"))
    for need in (Need.IMAGE_EMBEDDINGS, Need.TEXT_EMBEDDINGS):
        second.prepare(MINI, need)
    monkeypatch.setattr(Features, "_encoder", None)
    data, _ = split_inputs(MINI, NEEDS, models, 0)
    expected = fresh.select(MINI.rows("train"))
    assert data.train.zoom.embeddings == pytest.approx(expected.zoom.embeddings, abs=1e-4)
    assert data.train.zoom.embeddings != pytest.approx(expected.embeddings, abs=1e-2)
    found = data.train.image_text_embeddings
    assert found == pytest.approx(expected.image_text_embeddings, abs=1e-4)
    assert data.text_embeddings.shape == (MINI.schema.width, found.shape[1])


def test_a_row_names_both_backbones_and_goes_without_what_the_data_lack(run, tiny):
    flags = "--method=vh-cbm-fusion", "--rounds=0", "--image-text", tiny("siglip")
    small = "--dataset=shapes-mini", "--max-images=80"
    code, printed = run(*flags, *small, "--self-supervised", tiny("dinov3"))
    assert code == 0, printed
    assert "dinov3 + siglip" in printed
    assert results().pointing.notna().tolist() == [True]
    assert run(*flags, *small, "--backbone", OTHERS, "--out=tokenless")[0] == 0
    assert run(*flags, "--dataset", write_table(Path("toy")), "--out=table")[0] == 0
    assert results("tokenless").pointing.isna().all()
    assert results("table").roc_auc_concept.item() > 0.7


def test_a_saved_model_keeps_both_backbones(tiny):
    dataset = find_dataset("shapes-mini", resolve_options(max_images=80)).load()
    second = Path(shutil.copytree(tiny("siglip"), "second"))
    model = benchmark.fit(
        dataset, method="vh-cbm-fusion", backbone=tiny("dinov3"), image_text=second, folds=0
    )
    pictures = [dataset.images.open(row) for row in range(3)]
    expected = model.predict(pictures)
    model.save("bare")
    model.save("whole", with_backbone=True)
    second.rename("moved")
    with pytest.raises(InputError, match="name your copy of it with --image-text"):
        benchmark.load_model("bare").predict(pictures)
    for again in (benchmark.load_model("whole"), benchmark.load_model("bare", image_text="moved")):
        pd.testing.assert_frame_equal(again.predict(pictures), expected)
    assert model.heat_maps(pictures).shape[:2] == (3, len(dataset.schema))
