"""Tiny, randomly initialised models of the real classes, saved as a user's folders would be."""

import json
from pathlib import Path
from string import ascii_lowercase

import numpy as np
import safetensors.torch
import torch
import transformers as tf

from benchmark._backbones import Runtime, encode_batches, load_encoder, locate
from benchmark.datasets._shapes.mini import SHAPES_MINI

MINI = SHAPES_MINI.load(Path(), Path()).select(np.arange(10))
WORDS = [
    "black",
    "wing",
    "tip",
    "approx",
    "round",
    "red",
    "green",
    "blue",
    "floor",
    "wall",
    "object",
    "bird",
    "cube",
]
_LAYERS = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
_VISION = _LAYERS | {"image_size": 32, "patch_size": 8, "num_hidden_layers": 2}
_TEXT = _LAYERS | {"vocab_size": 1_100, "max_position_embeddings": 16}
CLIP_CONFIG = {
    "embed_dim": 16,
    "vision_cfg": {"image_size": 32, "layers": 2, "width": 64, "patch_size": 16},
    "text_cfg": {"context_length": 16, "vocab_size": 49_408, "width": 16, "heads": 2, "layers": 1},
}


def embed(name, images=MINI.images, runtime=None):
    encoder = load_encoder(locate(name), runtime or Runtime())
    return np.concatenate([batch.embeddings for batch in encode_batches(encoder, images)])


def distance(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def tokenizer(folder):
    """With BERT's ids for the marks that Grounding DINO looks for."""
    vocabulary = [f"[unused{n}]" for n in range(1_030)] + WORDS
    marks = {
        0: "[PAD]",
        100: "[UNK]",
        101: "[CLS]",
        102: "[SEP]",
        103: "[MASK]",
        1012: ".",
        1029: "?",
    }
    folder.mkdir(exist_ok=True)
    (folder / "vocab.txt").write_text("\n".join(marks.get(n, w) for n, w in enumerate(vocabulary)))
    return tf.BertTokenizerFast.from_pretrained(
        folder, model_input_names=["input_ids", "attention_mask"]
    )


def clip_tokenizer(folder):
    """One token for each letter."""
    letters = [*ascii_lowercase, *(f"{letter}</w>" for letter in ascii_lowercase)]
    vocabulary = ["!", *letters, "<|startoftext|>", "<|endoftext|>"]
    folder.mkdir(exist_ok=True)
    (folder / "vocab.json").write_text(json.dumps({word: n for n, word in enumerate(vocabulary)}))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    return tf.CLIPTokenizerFast.from_pretrained(folder, pad_token="!", model_max_length=16)


def _save(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return str(folder)


def _processor():
    return tf.ViTImageProcessor(size={"height": 32, "width": 32})


def siglip(folder):
    model = tf.SiglipModel(tf.SiglipConfig(text_config=_TEXT, vision_config=_VISION))
    return _save(folder, model, tokenizer(folder), _processor())


def clip(folder):
    model = tf.CLIPModel(
        tf.CLIPConfig(text_config=_TEXT | {"eos_token_id": 102}, vision_config=_VISION)
    )
    return _save(folder, model, tokenizer(folder), _processor())


def dinov3(folder):
    return _save(
        folder, tf.DINOv3ViTModel(tf.DINOv3ViTConfig(**_VISION, drop_path_rate=0.5)), _processor()
    )


def resnet(folder):
    import timm

    timm.models._hub.save_for_hf(timm.create_model("test_resnet"), folder, safe_serialization=True)
    return str(folder)


def timm_vit(folder):
    import timm

    options = {"img_size": 32, "patch_size": 8, "embed_dim": 32, "depth": 2}
    model = timm.create_model(
        "test_vit", pretrained_cfg_overlay={"input_size": (3, 32, 32)}, **options
    )
    timm.models._hub.save_for_hf(model, folder, model_args=options, safe_serialization=True)
    return str(folder)


def open_clip(folder):
    from open_clip import CLIP

    folder.mkdir()
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": CLIP_CONFIG}))
    safetensors.torch.save_file(
        CLIP(**CLIP_CONFIG).state_dict(), folder / "open_clip_model.safetensors"
    )
    return str(folder)


def owlvit(folder):
    config = tf.OwlViTConfig(text_config=_TEXT, vision_config=_VISION, projection_dim=32)
    model = tf.OwlViTForObjectDetection(config)
    for parameter in model.class_head.parameters():
        torch.nn.init.normal_(parameter, std=0.05)
    return _save(
        folder, model, tf.OwlViTProcessor(tf.OwlViTImageProcessor(), clip_tokenizer(folder))
    )


def grounding_dino(folder):
    swin = tf.SwinConfig(
        embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, out_indices=[2, 3, 4], window_size=2
    )
    config = tf.GroundingDinoConfig(
        backbone_config=swin,
        text_config=tf.BertConfig(**_TEXT | {"max_position_embeddings": 512}),
        d_model=32,
        encoder_layers=1,
        decoder_layers=2,
        encoder_ffn_dim=32,
        decoder_ffn_dim=32,
        num_queries=5,
    )
    return _save(folder, tf.GroundingDinoForObjectDetection(config), tokenizer(folder))
