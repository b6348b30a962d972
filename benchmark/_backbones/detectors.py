"""Open-vocabulary detectors: for each prompt, an image's best box and its score."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torchvision.ops import box_convert
from torchvision.transforms.v2 import functional as transforms

from benchmark._backbones.encoders import as_array
from benchmark._backbones.libraries import from_transformers
from benchmark._backbones.runtime import Runtime, on_device, within_device_memory
from benchmark._backbones.weights import Weights, is_grounding_dino, loading
from benchmark._common import Array, InputError

_GROUNDING_SIZE = 800
_BATCH_PIXELS = 8 * 320**2, 8 * 800**2  # On a CPU, and on a GPU.
_IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


class Detector(ABC):
    def __init__(self, runtime: Runtime, size: int) -> None:
        self.runtime, self.size = runtime, size
        self._mean, self._std = _IMAGENET

    @abstractmethod
    def _candidates(
        self, pixels: Tensor, class_name: str, prompts: tuple[str, ...]
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """For each run of prompts: (images, boxes, prompts) scores, and centre boxes."""

    def prepare(self, images: Sequence[Image.Image]) -> Tensor:
        """(images, 3, size, size), on the CPU."""
        squares = [image.resize((self.size,) * 2, Image.Resampling.BICUBIC) for image in images]
        pixels = torch.stack([transforms.pil_to_tensor(square) for square in squares]) / 255
        return torch.as_tensor(transforms.normalize(pixels, self._mean, self._std))

    def detect(self, pixels: Tensor, class_name: str, prompts: tuple[str, ...]) -> Array:
        """(images, prompts, 5): the score, then left, top, right and bottom as shares of the image.

        A batch has one class and one list of prompts, so no caption is padded.
        """
        found = []
        device = self.runtime.device
        with (
            on_device(device),
            torch.inference_mode(),
            self.runtime.autocast(),
            within_device_memory(),
        ):
            pixels = pixels.to(device)
            for scores, boxes in self._candidates(pixels, class_name, prompts):
                best, where = scores.float().max(dim=1)
                chosen = boxes.float().take_along_dim(where[:, :, None], dim=1)
                corners = box_convert(chosen, "cxcywh", "xyxy").clamp(0, 1)
                found.append(torch.cat([best[:, :, None], corners], dim=2))
        return as_array(torch.cat(found, dim=1))

    def batches(self, count: int) -> list[Array]:
        """Runs of row numbers. The larger the pictures, the fewer go into a batch."""
        on_cpu, on_gpu = (max(pixels // self.size**2, 1) for pixels in _BATCH_PIXELS)
        return self.runtime.batches(count, on_cpu, on_gpu)


class _OwlVit(Detector):
    """Scores every prompt on its own, so the class name plays no part."""

    def __init__(self, runtime: Runtime, size: int | None, weights: Weights) -> None:
        from transformers import AutoProcessor, OwlViTForObjectDetection

        self._model = from_transformers(OwlViTForObjectDetection, weights).to(runtime.device)
        self._processor = AutoProcessor.from_pretrained(
            weights.source, revision=weights.hub_revision
        )
        self._queries = cache(self._encode_queries)
        super().__init__(runtime, size or self._model.config.vision_config.image_size)
        statistics = self._processor.image_processor
        self._mean, self._std = statistics.image_mean, statistics.image_std

    def _encode_queries(self, prompts: tuple[str, ...]) -> Tensor:
        length = self._model.config.text_config.max_position_embeddings
        tokens = self._processor.tokenizer(
            list(prompts), padding="max_length", max_length=length, truncation=True
        ).convert_to_tensors("pt")
        encoded = self._model.owlvit.text_model(**tokens.to(self.runtime.device))
        return torch.as_tensor(self._model.owlvit.text_projection(encoded.pooler_output))

    def _candidates(
        self, pixels: Tensor, class_name: str, prompts: tuple[str, ...]
    ) -> Iterator[tuple[Tensor, Tensor]]:
        grid, _ = self._model.image_embedder(pixels, interpolate_pos_encoding=True)
        patches = grid.flatten(1, 2)
        queries = self._queries(prompts).expand(len(pixels), -1, -1)
        logits, _ = self._model.class_predictor(patches, queries)
        yield logits.float().sigmoid(), self._model.box_predictor(patches, grid, True)


def chunk_captions(
    tokenizer: Any, class_name: str, prompts: Sequence[str], limit: int
) -> Iterator[tuple[list[int], list[slice]]]:
    """Token ids of "class . prompt . prompt ." within `limit`, and where each prompt lies."""

    def tokens(text: str) -> list[int]:
        # The model takes "." and "?" for the end of a phrase. VLG-CBM drops the other marks.
        words = re.sub(r"[-.?,()]", " ", text.lower())
        return list(tokenizer.encode(words, add_special_tokens=False)) or [tokenizer.unk_token_id]

    stop = tokenizer.convert_tokens_to_ids(".")
    opening = [tokenizer.cls_token_id, *tokens(class_name)[: limit // 4], stop]
    ids: list[int] = list(opening)
    spans: list[slice] = []
    for prompt in prompts:
        phrase = tokens(prompt)
        if len(opening) + len(phrase) + 2 > limit:
            raise InputError(f"the prompt {prompt!r} is over the detector's {limit} tokens")
        if len(ids) + len(phrase) + 2 > limit:
            yield [*ids, tokenizer.sep_token_id], spans
            ids = list(opening)
            spans = []
        spans.append(slice(len(ids), len(ids) + len(phrase)))
        ids += [*phrase, stop]
    yield [*ids, tokenizer.sep_token_id], spans


def span_scores(logits: Tensor, spans: Sequence[slice]) -> Tensor:
    """(..., tokens) logits to (..., prompts): the geometric mean of a span's sigmoids."""
    logs = torch.nn.functional.logsigmoid(logits.float())
    return torch.stack([logs[..., span].mean(dim=-1) for span in spans], dim=-1).exp()


class _Grounding(Detector):
    _tokenizer: Any
    _limit: int

    @abstractmethod
    def _forward(self, pixels: Tensor, ids: list[int]) -> tuple[Tensor, Tensor]: ...

    def _candidates(
        self, pixels: Tensor, class_name: str, prompts: tuple[str, ...]
    ) -> Iterator[tuple[Tensor, Tensor]]:
        for ids, spans in chunk_captions(self._tokenizer, class_name, prompts, self._limit):
            logits, boxes = self._forward(pixels, ids)
            yield span_scores(logits, spans), boxes


class _GroundingDino(_Grounding):
    def __init__(self, runtime: Runtime, size: int | None, weights: Weights) -> None:
        from transformers import AutoTokenizer, GroundingDinoForObjectDetection

        super().__init__(runtime, size or _GROUNDING_SIZE)
        self._model = from_transformers(GroundingDinoForObjectDetection, weights).to(runtime.device)
        self._tokenizer = AutoTokenizer.from_pretrained(
            weights.source, revision=weights.hub_revision
        )
        self._limit = self._model.config.max_text_len

    def _forward(self, pixels: Tensor, ids: list[int]) -> tuple[Tensor, Tensor]:
        captions = torch.tensor([ids] * len(pixels), device=pixels.device)
        output = self._model(pixels, input_ids=captions)
        return output.logits, output.pred_boxes


class _OriginalGroundingDino(_Grounding):
    """The authors' code, from the groundingdino-py package, for their `.pth` checkpoints."""

    def __init__(self, runtime: Runtime, size: int | None, weights: Weights) -> None:
        try:
            from groundingdino.models import build_model
            from groundingdino.util.slconfig import SLConfig
        except ImportError as error:
            raise InputError(
                f"model {weights.name}: {error}; run `pip install '.[groundingdino]'`"
            ) from error
        super().__init__(runtime, size or _GROUNDING_SIZE)
        self._model = build_model(SLConfig.fromfile(weights.architecture))
        # The package's own loader is not used: it would unpickle the file.
        stored = torch.load(weights.source, map_location="cpu", weights_only=True)["model"]
        state = {key.removeprefix("module."): value for key, value in stored.items()}
        if missing := self._model.load_state_dict(state, strict=False).missing_keys:
            raise ValueError(f"the checkpoint has no weights for {missing[0]}")
        self._model.eval().to(runtime.device)
        self._tokenizer, self._limit = self._model.tokenizer, self._model.max_text_len

    def _forward(self, pixels: Tensor, ids: list[int]) -> tuple[Tensor, Tensor]:
        output = self._model(pixels, captions=[self._tokenizer.decode(ids[1:-1])] * len(pixels))
        return output["pred_logits"], output["pred_boxes"]


def load_detector(weights: Weights, runtime: Runtime, size: int | None) -> Detector:
    """`size` is the side that images are scaled to; None is the model's own."""
    with on_device(runtime.device), loading(weights.name):
        if weights.library == "groundingdino":
            return _OriginalGroundingDino(runtime, size, weights)
        return (_GroundingDino if is_grounding_dino(weights) else _OwlVit)(runtime, size, weights)
