"""Frozen encoders from transformers, timm and open_clip behind one interface."""

import logging
import sys
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, ClassVar

import torch
from PIL import Image

from benchmark._common import Array, InputError
from benchmark.datasets import Images
from benchmark.methods._models.runtime import Runtime
from benchmark.methods._models.weights import Weights, loading

_CPU_BATCH, _GPU_BATCH, _BATCHES_AHEAD = 8, 64, 8


class Encoder(ABC):
    """Turns pictures, and optionally text, into vectors. `runtime` has the device and dtype."""

    name: ClassVar[str]

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime

    def prepare(self, images: list[Image.Image]) -> Any:
        """Preprocess a batch. Beside a GPU, several threads do so at once."""
        return images

    @abstractmethod
    def encode_images(self, batch: Any) -> torch.Tensor | Array:
        """(images, dimensions), from what `prepare` returned."""

    def encode_texts(self, texts: Sequence[str]) -> torch.Tensor | Array:
        """(texts, dimensions), in the same space as the images."""
        raise InputError("the image-text model has no text side; name a CLIP- or SigLIP-like one")


def as_array(values: torch.Tensor | Array) -> Array:
    return torch.as_tensor(values).detach().float().cpu().numpy()


def _prepared(encoder: Encoder, images: Images) -> Iterator[Any]:
    on_cpu = encoder.runtime.device == "cpu"
    starts = range(0, len(images), _CPU_BATCH if on_cpu else _GPU_BATCH)

    def prepare(start: int) -> Any:
        rows = range(start, min(start + starts.step, len(images)))
        return encoder.prepare([images.open(row) for row in rows])

    if on_cpu:
        # The model has every core, and a thread beside it would stall them all.
        yield from map(prepare, starts)
        return
    with ThreadPoolExecutor(_BATCHES_AHEAD) as pool:
        pending = deque[Future[Any]]()
        for start in starts:
            pending.append(pool.submit(prepare, start))
            if len(pending) > _BATCHES_AHEAD:
                yield pending.popleft().result()
        yield from (batch.result() for batch in pending)


def encode_batches(encoder: Encoder, images: Images) -> Iterator[Array]:
    """Embeddings in order, a batch at a time."""
    for batch in _prepared(encoder, images):
        with torch.inference_mode():
            embeddings = as_array(encoder.encode_images(batch))
        yield embeddings


def from_transformers(model_class: Any, weights: Weights, **options: Any) -> Any:
    """A model in evaluation mode. Weights that the checkpoint lacks are an error, not random."""
    import transformers

    transformers.logging.set_verbosity_error()
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    model, report = model_class.from_pretrained(
        weights.source, revision=weights.hub_revision, output_loading_info=True, **options
    )
    missing = sorted(report["missing_keys"])
    if hasattr(model, "pooler") and missing and all(key.startswith("pooler.") for key in missing):
        model.pooler = None  # Classification checkpoints have none, and use the class token.
    elif missing:
        raise ValueError(f"the checkpoint has no weights for {missing[0]}")
    return model.eval()


def _pooled(output: Any) -> torch.Tensor:
    if isinstance(output, torch.Tensor):
        return output
    pooled = getattr(output, "pooler_output", None)
    return torch.as_tensor(output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1))


class _TransformersEncoder(Encoder):
    def __init__(self, runtime: Runtime, weights: Weights) -> None:
        from transformers import AutoImageProcessor, AutoModel

        super().__init__(runtime)
        self._weights = weights
        self._model = from_transformers(AutoModel, weights, dtype=runtime.dtype).to(runtime.device)
        self._processor = AutoImageProcessor.from_pretrained(
            weights.source, revision=weights.hub_revision
        )

    def prepare(self, images: list[Image.Image]) -> Any:
        return self._processor(images=images, return_tensors="pt")

    def encode_images(self, batch: Any) -> torch.Tensor:
        forward = getattr(self._model, "get_image_features", self._model)
        return _pooled(forward(**batch.to(device=self.runtime.device, dtype=self.runtime.dtype)))

    def encode_texts(self, texts: Sequence[str]) -> torch.Tensor | Array:
        from transformers import AutoTokenizer

        if not hasattr(self._model, "get_text_features"):
            return super().encode_texts(texts)
        with loading(self._weights.name):
            tokenizer = AutoTokenizer.from_pretrained(
                self._weights.source, revision=self._weights.hub_revision
            )
        # SigLIP pools the last position, so it must see the full length that it was trained on.
        length = self._model.config.text_config.max_position_embeddings
        tokens = tokenizer(
            list(texts),
            padding="max_length",
            max_length=length,
            truncation=True,
            return_tensors="pt",
        )
        return _pooled(self._model.get_text_features(**tokens.to(self.runtime.device)))


def timm_model(weights: Weights, **options: Any) -> Any:
    import timm

    if weights.library != "timm":
        raise InputError(f"model {weights.name}: the CNN must be a timm model, by hub id or folder")
    source = f"local-dir:{weights.source}"
    if not weights.is_local:
        source = f"hf-hub:{weights.source}@{weights.revision}"
    with loading(weights.name):
        return timm.create_model(source, pretrained=True, **options)


class _TransformEncoder(Encoder):
    """An encoder whose preprocessing is a torchvision transform."""

    _transform: Any

    def prepare(self, images: list[Image.Image]) -> torch.Tensor:
        pixels = torch.stack([self._transform(image) for image in images])
        return pixels.to(self.runtime.device, memory_format=torch.channels_last)


class _TimmEncoder(_TransformEncoder):
    def __init__(self, runtime: Runtime, weights: Weights) -> None:
        from timm.data import create_transform, resolve_model_data_config

        super().__init__(runtime)
        self._model = timm_model(weights, num_classes=0).eval().to(runtime.device)
        self._transform = create_transform(**resolve_model_data_config(self._model))

    def encode_images(self, batch: torch.Tensor) -> torch.Tensor:
        with self.runtime.autocast():
            return torch.as_tensor(self._model(batch))


class _OpenClipEncoder(_TransformEncoder):
    def __init__(self, runtime: Runtime, weights: Weights) -> None:
        import open_clip

        super().__init__(runtime)
        logging.getLogger("open_clip").setLevel(logging.ERROR)
        name, tag, quick_gelu = weights.architecture, weights.source, False
        if not name:
            name, tag = f"{'local-dir' if weights.is_local else 'hf-hub'}:{tag}", ""
        elif not weights.is_local:
            # open_clip only warns when weights meet the wrong activation, as OpenAI's easily do.
            quick_gelu = open_clip.get_pretrained_cfg(name, tag).get("quick_gelu", False)
        elif f"{name}-quickgelu" in open_clip.list_models():
            quick_gelu = any("openai" in part.lower() for part in Path(tag).parts[-3:])
        model, self._transform = open_clip.create_model_from_pretrained(
            name, tag or None, force_quick_gelu=quick_gelu, weights_only=True
        )
        self._model, self._architecture = model.eval().to(runtime.device), name

    def encode_images(self, batch: torch.Tensor) -> torch.Tensor:
        with self.runtime.autocast():
            return torch.as_tensor(self._model.encode_image(batch))

    def encode_texts(self, texts: Sequence[str]) -> torch.Tensor:
        import open_clip

        tokens = open_clip.get_tokenizer(self._architecture)(list(texts))
        with self.runtime.autocast():
            return torch.as_tensor(self._model.encode_text(tokens.to(self.runtime.device)))


def load_encoder(weights: Weights, runtime: Runtime) -> Encoder:
    with loading(weights.name):
        if weights.library == "timm":
            return _TimmEncoder(runtime, weights)
        if weights.library == "open_clip":
            return _OpenClipEncoder(runtime, weights)
        return _TransformersEncoder(runtime, weights)
