"""Frozen encoders from transformers, timm and open_clip."""

import inspect
import logging
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from benchmark._backbones.encoders import Encoder
from benchmark._backbones.runtime import Runtime, memory_format
from benchmark._backbones.tokens import both_layers, middle_and_last_block, outputs_of, token_grid
from benchmark._backbones.weights import Weights, folder_of, loading, named_openai
from benchmark._common import Array, InputError

Batch = Mapping[str, Tensor]
_CROPPING = ("do_center_crop", "crop_pct")


def _hub_options(weights: Weights) -> dict[str, Any]:
    # A saved model names its backbone's folder, which must not be able to bring code.
    return {"revision": weights.hub_revision, "trust_remote_code": False}


def from_transformers(model_class: Any, weights: Weights, **options: Any) -> Any:
    """A model in evaluation mode. Weights that the checkpoint lacks are an error, not random."""
    import transformers

    transformers.logging.set_verbosity_error()
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    model, report = model_class.from_pretrained(
        weights.source, output_loading_info=True, **_hub_options(weights), **options
    )
    missing = sorted(report["missing_keys"])
    if hasattr(model, "pooler") and missing and all(key.startswith("pooler.") for key in missing):
        model.pooler = None  # Classification checkpoints have none, and use the class token.
    elif missing:
        raise ValueError(f"the checkpoint has no weights for {missing[0]}")
    return model.eval()


def timm_model(weights: Weights, pretrained: bool = True, **options: Any) -> Any:
    import timm

    if weights.library != "timm":
        raise InputError(f"model {weights.name}: the CNN must be a timm model, by hub id or folder")
    source = f"local-dir:{weights.source}"
    if not weights.is_local:
        source = f"hf-hub:{weights.source}@{weights.revision}"
    with loading(weights.name):
        return timm.create_model(source, pretrained=pretrained, **options)


class LibraryEncoder(Encoder):
    """An encoder whose `forward` is plain torch, so that it can also be exported."""

    model: Any

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        """Embeddings and patch tokens of a batch that is on the device."""
        raise NotImplementedError

    def encode_with_tokens(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        return self.forward({name: part.to(self.runtime.device) for name, part in batch.items()})

    def encode_images(self, batch: Batch) -> Tensor:
        return self.encode_with_tokens(batch)[0]


def _pooled(output: Any) -> Tensor:
    if isinstance(output, Tensor):
        return output
    pooled = getattr(output, "pooler_output", None)
    return torch.as_tensor(output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1))


class _TransformersEncoder(LibraryEncoder):
    def __init__(self, runtime: Runtime, weights: Weights) -> None:
        from transformers import AutoImageProcessor, AutoModel

        super().__init__(runtime)
        self._weights = weights
        self.model = from_transformers(AutoModel, weights, dtype=runtime.dtype).to(runtime.device)
        self._tower = getattr(self.model, "vision_model", self.model)
        self._processor = AutoImageProcessor.from_pretrained(
            weights.source, **_hub_options(weights)
        )
        self._resizing: dict[str, Any] = {}
        self._squashed_size: tuple[int, int] | None = None
        self._options: dict[str, bool] = {}
        if side := weights.image_size:
            self._resizing = {"size": {"height": side, "width": side}, "do_center_crop": False}
            if "interpolate_pos_encoding" in inspect.signature(self._tower.forward).parameters:
                self._options = {"interpolate_pos_encoding": True}
        elif not weights.crop and any(getattr(self._processor, name, None) for name in _CROPPING):
            shape = self.prepare([Image.new("RGB", (64, 64))])["pixel_values"].shape
            self._squashed_size = shape[-1], shape[-2]
            self._resizing = {"do_resize": False, "do_center_crop": False}

    def prepare(self, images: list[Image.Image]) -> Batch:
        if size := self._squashed_size:
            # Some processors crop inside their resizing, so it is done here.
            smoothing = Image.Resampling(self._processor.resample)
            images = [image.resize(size, smoothing) for image in images]
        batch = self._processor(images=images, return_tensors="pt", **self._resizing)
        return dict(batch.to(dtype=self.runtime.dtype))

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        # Before transformers 5, `get_image_features` kept the tower's own output to itself.
        tower = self._tower
        encode = getattr(self.model, "get_image_features", self.model)
        with outputs_of(tower) as outputs, outputs_of(*middle_and_last_block(tower)) as blocks:
            embeddings = _pooled(encode(**batch, **self._options))
        hidden = getattr(outputs[0], "last_hidden_state", None) if outputs else None
        if hidden is None:
            return embeddings, None
        hidden = both_layers(tower, blocks, hidden)
        patch = getattr(tower.config, "patch_size", None)
        return embeddings, token_grid(hidden, batch["pixel_values"], patch)

    def encode_texts(self, texts: Sequence[str]) -> Tensor | Array:
        from transformers import AutoTokenizer

        if not hasattr(self.model, "get_text_features"):
            return super().encode_texts(texts)
        with loading(self._weights.name):
            tokenizer = AutoTokenizer.from_pretrained(
                self._weights.source, **_hub_options(self._weights)
            )
        # SigLIP pools the last position, so it must see the full length that it was trained on.
        length = self.model.config.text_config.max_position_embeddings
        tokens = tokenizer(
            list(texts),
            padding="max_length",
            max_length=length,
            truncation=True,
            return_tensors="pt",
        )
        return _pooled(self.model.get_text_features(**tokens.to(self.runtime.device)))


class _TransformEncoder(LibraryEncoder):
    """An encoder whose preprocessing is a torchvision transform."""

    _transform: Any

    def prepare(self, images: list[Image.Image]) -> Batch:
        pixels = torch.stack([self._transform(image) for image in images])
        return {"pixel_values": pixels.contiguous(memory_format=memory_format(self.runtime.device))}


def _timm_forward(model: Any, pixels: Tensor) -> tuple[Tensor, Tensor | None]:
    with outputs_of(*middle_and_last_block(model)) as blocks:
        features = model.forward_features(pixels)
    embeddings = model.forward_head(features)
    if not isinstance(features, Tensor):
        return embeddings, None
    if features.ndim == 4 and getattr(model, "output_fmt", "") == "NHWC":
        return embeddings, features
    patch = getattr(getattr(model, "patch_embed", None), "patch_size", None)
    return embeddings, token_grid(both_layers(model, blocks, features), pixels, patch)


class _TimmEncoder(_TransformEncoder):
    def __init__(self, runtime: Runtime, weights: Weights) -> None:
        from timm.data import create_transform, resolve_model_data_config

        super().__init__(runtime)
        self.model = timm_model(weights, num_classes=0).eval().to(runtime.device)
        whole = {} if weights.crop else {"crop_pct": 1.0, "crop_mode": "squash"}
        self._transform = create_transform(**resolve_model_data_config(self.model) | whole)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        with self.runtime.autocast():
            return _timm_forward(self.model, batch["pixel_values"])


class _OpenClipEncoder(_TransformEncoder):
    def __init__(self, runtime: Runtime, weights: Weights) -> None:
        import open_clip

        super().__init__(runtime)
        logging.getLogger("open_clip").setLevel(logging.ERROR)
        name, tag, quick_gelu = weights.architecture, weights.source, False
        if not name:
            # open_clip's own `hf-hub:` would take the newest revision.
            name = f"local-dir:{folder_of(weights)}"
            tag = ""
        elif not weights.is_local:
            # open_clip only warns when weights meet the wrong activation, as OpenAI's easily do.
            quick_gelu = open_clip.get_pretrained_cfg(name, tag).get("quick_gelu", False)
        elif f"{name}-quickgelu" in open_clip.list_models():
            quick_gelu = named_openai(weights)
        model, self._transform = open_clip.create_model_from_pretrained(
            name,
            tag or None,
            force_quick_gelu=quick_gelu,
            image_resize_mode=None if weights.crop else "squash",
            weights_only=True,
        )
        self.model = model.eval().to(runtime.device)
        self._architecture = name

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        visual = self.model.visual
        pixels = batch["pixel_values"]
        with self.runtime.autocast():
            if hasattr(visual, "trunk"):
                pooled, tokens = _timm_forward(visual.trunk, pixels)
                return visual.head(pooled), tokens
            last = visual.layer4 if hasattr(visual, "layer4") else visual.transformer
            with outputs_of(last) as outputs, outputs_of(*middle_and_last_block(last)) as blocks:
                embeddings = self.model.encode_image(pixels)
            hidden = both_layers(visual, blocks, outputs[0])
        return embeddings, token_grid(hidden, pixels, getattr(visual, "patch_size", None))

    def encode_texts(self, texts: Sequence[str]) -> Tensor:
        import open_clip

        tokens = open_clip.get_tokenizer(self._architecture)(list(texts))
        with self.runtime.autocast():
            return torch.as_tensor(self.model.encode_text(tokens.to(self.runtime.device)))


def library_encoder(weights: Weights, runtime: Runtime) -> LibraryEncoder:
    with loading(weights.name):
        if weights.library == "timm":
            return _TimmEncoder(runtime, weights)
        if weights.library == "open_clip":
            return _OpenClipEncoder(runtime, weights)
        return _TransformersEncoder(runtime, weights)
