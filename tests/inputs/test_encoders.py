"""The libraries' encoders: embeddings, patch tokens, texts and names."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from support import results
from tiny_models import CLIP_CONFIG, MINI, distance, embed, open_clip

from benchmark._backbones import Runtime, encode_batches, is_downloaded, load_encoder, locate
from benchmark._backbones.encoders import pooled_tokens
from benchmark._backbones.weights import split_name
from benchmark._inputs import PRESETS, Features
from benchmark._results import read_records
from benchmark.datasets import ImageFiles, InputError
from benchmark.methods import Encoder

TOKENS = dict.fromkeys(("siglip", "clip", "dinov3", "timm_vit"), (4, 4, 64)) | {
    "open_clip": (2, 2, 128)
}


@pytest.mark.parametrize("kind", [*TOKENS, "resnet"])
def test_an_image_embeds_alike_alone_in_a_batch_and_in_bf16(kind, tiny, tmp_path):
    features = Features(locate(tiny(kind)), Runtime(), tmp_path)
    tokens, (together, _) = features.tokens(MINI.images), features.of_images(MINI.images)
    assert tokens.dtype == np.float16
    assert tokens.shape == (10, *TOKENS.get(kind, (5, 5, 96)))
    alone = embed(tiny(kind), MINI.images.select([3]))[0]
    assert distance(alone, together[3]) < 1e-4 < distance(alone, together[4])
    halved = embed(tiny(kind), MINI.images.select([3]), Runtime("cpu", "bf16"))[0]
    assert 0 < distance(halved, alone) < 0.05
    if kind in ("dinov3", "timm_vit", "resnet"):
        with pytest.raises(InputError, match="no text side"):
            features.of_texts(["red"])
    else:
        texts, _ = features.of_texts(["red", "black wing tip"])
        single, _ = replace(features, cache=tmp_path / "other").of_texts(["red"])
        assert texts.shape == (2, together.shape[1])
        assert distance(single[0], texts[0]) < 1e-4


@pytest.mark.parametrize("kind", TOKENS)
def test_a_token_lies_where_its_patch_does(kind, tiny):
    encoder = load_encoder(locate(tiny(kind)), Runtime())
    pixels = torch.randn(1, 3, 32, 32, generator=torch.Generator().manual_seed(0)).repeat(
        2, 1, 1, 1
    )
    pixels[1, :, :8, -8:] *= -3
    with torch.inference_mode():
        _, tokens = encoder.encode_with_tokens({"pixel_values": pixels})
    change = (tokens[0] - tokens[1]).norm(dim=-1)
    assert change[0, -1] == change.max() > 2 * change[-1, 0]


def test_tokens_are_the_middle_and_the_last_layer_after_the_final_norm(tiny):
    encoder = load_encoder(locate(tiny("dinov3")), Runtime())
    batch = encoder.prepare([MINI.images.open(0)])
    with torch.inference_mode():
        theirs = encoder.model(**batch, output_hidden_states=True)
        layers = [encoder.model.norm(theirs.hidden_states[1]), theirs.last_hidden_state]
        tokens = encoder.encode_with_tokens(batch)[1]
    torch.testing.assert_close(tokens.flatten(1, 2), torch.cat(layers, dim=-1)[:, -16:])


def test_tokens_are_averaged_down_to_eight_by_eight():
    tokens = np.arange(16.0 * 16).reshape(1, 16, 16, 1)
    assert (pooled_tokens(tokens) == tokens.reshape(1, 8, 2, 8, 2, 1).mean(axis=(2, 4))).all()
    assert np.isfinite(pooled_tokens(tokens * 1e6)).all()


@pytest.mark.parametrize("kind", ["siglip", "clip", "dinov3", "resnet", "timm_vit", "open_clip"])
def test_a_model_sees_the_whole_picture(kind, tiny, tmp_path):
    seen = Features(locate(tiny(kind)), Runtime(), tmp_path).seen_box(800, 400)
    assert seen == pytest.approx((0, 0, 1, 1), abs=0.03)


@pytest.mark.parametrize("processor", ["CLIPImageProcessor", "ConvNextImageProcessor"])
def test_a_processor_that_crops_is_shown_the_whole_picture(processor, tiny, tmp_path):
    folder = shutil.copytree(tiny("dinov3"), tmp_path / "model")
    sizes = {"size": {"shortest_edge": 32}, "crop_size": {"height": 32, "width": 32}}
    getattr(transformers, processor)(**sizes).save_pretrained(folder)
    whole, cropped = (
        Features(locate(f"{folder}{end}"), Runtime(), tmp_path).seen_box(800, 400)
        for end in ("", "@crop")
    )
    assert whole == pytest.approx((0, 0, 1, 1), abs=0.03)
    assert cropped[::2] == pytest.approx((0.25, 0.75), abs=0.06)


@pytest.mark.parametrize("kind", ["timm_vit", "open_clip"])
def test_the_crop_is_kept_on_request_and_cached_apart(kind, tiny, tmp_path):
    whole, cropped = (
        Features(locate(tiny(kind) + end), Runtime(), tmp_path) for end in ("", "@crop")
    )
    assert cropped.seen_box(800, 400)[::2] == pytest.approx((0.25, 0.75), abs=0.06)
    oblong = ImageFiles([tmp_path / "oblong.png"])
    MINI.images.open(0).resize((128, 64)).save(oblong.paths[0])
    assert not np.allclose(whole.of_images(oblong)[0], cropped.of_images(oblong)[0], atol=1e-3)


@pytest.mark.parametrize("kind", ["dinov3", "siglip"])
def test_a_size_after_the_name_sets_the_pictures_side(kind, tiny, tmp_path):
    features = Features(locate(f"{tiny(kind)}@48"), Runtime(), tmp_path)
    assert features.tokens(MINI.images).shape == (10, 6, 6, 64)
    with pytest.raises(InputError, match="from 16 to 2048"):
        locate(f"{tiny(kind)}@9000")


def test_embeddings_of_the_wrong_shape_are_refused():
    class Short(Encoder):
        def encode_images(self, batch):
            return np.zeros((len(batch) - 1, 4))

    with pytest.raises(InputError, match=r"must be \(8, dimensions\), not \(7, 4\)"):
        list(encode_batches(Short(Runtime()), MINI.images))


def test_openai_weights_get_their_activation_by_tag_and_by_path(
    tiny, tmp_path, tmp_path_factory, monkeypatch
):
    import open_clip

    weights = tmp_path / "openai.safetensors"
    shutil.copy(Path(tiny("open_clip"), "open_clip_model.safetensors"), weights)
    for name, quick_gelu in (("Tiny", False), ("Tiny-quickgelu", True)):
        Path(f"{name}.json").write_text(json.dumps(CLIP_CONFIG | {"quick_gelu": quick_gelu}))
        open_clip.add_model_config(tmp_path / f"{name}.json")
    tag = {"openai": {"file": str(weights), "quick_gelu": True}}
    monkeypatch.setitem(open_clip.pretrained._PRETRAINED, "Tiny", tag)
    right = embed(f"open_clip:Tiny-quickgelu:{weights}")
    assert (embed("open_clip:Tiny:openai") == right).all()
    elsewhere = shutil.copy(weights, tmp_path_factory.mktemp("laion") / "model.safetensors")
    # The same bytes with another activation must not share cached rows.
    by_path, plain = (
        Features(locate(f"open_clip:Tiny:{path}"), Runtime(), tmp_path).of_images(MINI.images)[0]
        for path in (weights, elsewhere)
    )
    assert (by_path == right).all()
    assert (plain != right).any()


@pytest.mark.parametrize(
    "parts",
    [
        ("groundingdino", r"C:\cfg.py", r"C:\w.pth"),
        ("groundingdino", "cfg.py", "D:/w.pth"),
        ("groundingdino", "/a/cfg.py", "/a/w.pth"),
        ("open_clip", "ViT-L-14", r"C:\models\w.bin"),
    ],
)
def test_a_name_is_not_split_at_a_windows_drive(parts):
    assert split_name(":".join(parts)) == parts


def test_an_open_clip_tag_in_the_hubs_cache_is_downloaded(monkeypatch):
    name, held = PRESETS["paper"]["image_text"], {}
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *key: held.get(key))
    assert not is_downloaded(name)
    held["timm/vit_large_patch14_clip_224.openai", "open_clip_model.safetensors"] = "a path"
    assert is_downloaded(name)


def test_running_out_of_memory_while_loading_is_no_login_problem(tiny, monkeypatch):
    def load(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    monkeypatch.setattr(transformers.AutoModel, "from_pretrained", load)
    with pytest.raises(InputError, match="does not fit in the device's memory"):
        embed(tiny("siglip"))


def test_the_paper_presets_model_classes_serve_a_run(run, tiny):
    models = {
        "image-text": tiny("open_clip"),
        "self-supervised": tiny("dinov3") + "@48",
        "cnn": tiny("resnet"),
        "detector": tiny("grounding_dino"),
    }
    methods = {"lp-budget", "lf-cbm", "vlg-cbm", "cbm-budget"}
    code, printed = run(
        *(f"--{role}={name}" for role, name in models.items()),
        *(f"--method={name}" for name in methods),
        *("--dataset=shapes-mini", "--max-images=60", "--rounds=0", "--precision=fp32"),
        *("--detector-size=96", "--detector-images=12", "--set=cbm-budget.epochs=1"),
    )
    assert code == 0, printed
    assert methods <= set(results().method), printed
    assert results().query("method in @methods").f1_concept.notna().all()
    record = next(r for r in read_records([Path("results")]) if r.method == "vlg-cbm")
    assert record.steps[0].details["threshold"] == 0.15
    assert record.models["detector"]["size"] == 96


def test_a_hubs_open_clip_model_stays_at_its_revision(tmp_path, monkeypatch):
    repository = tmp_path / "hub" / "models--owner--clip"
    (repository / "refs").mkdir(parents=True)
    (repository / "snapshots").mkdir()
    first, second = "a" * 40, "b" * 40
    folders = [open_clip(repository / "snapshots" / revision) for revision in (first, second)]
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    (repository / "refs" / "main").write_text(first)
    weights = locate("owner/clip")
    (repository / "refs" / "main").write_text(second)
    (batch,) = encode_batches(load_encoder(weights, Runtime(batch_size=10)), MINI.images)
    assert distance(batch.embeddings, embed(folders[0])) < 1e-4
    assert distance(batch.embeddings, embed(folders[1])) > 0.1


def test_wide_tokens_are_cut_unless_a_model_was_fitted_to_whole_ones(tmp_path):
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[1_152], depths=[1])
    transformers.ResNetModel(config).save_pretrained("wide")
    transformers.ConvNextImageProcessor(size={"shortest_edge": 32}).save_pretrained("wide")
    cut, whole = (
        Features(replace(locate("wide"), whole_tokens=is_whole), Runtime(), tmp_path)
        for is_whole in (False, True)
    )
    tokens = cut.tokens(MINI.images)
    assert tokens.shape[3] == 384
    np.testing.assert_array_equal(tokens, whole.tokens(MINI.images)[..., ::3])
    np.testing.assert_array_equal(tokens, cut.uncached(MINI.images, tokens=True)[1])
