"""Open-vocabulary detectors: for each prompt, an image's best box and its score."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torchvision.ops import box_convert
from torchvision.transforms.v2 import functional as transforms

from benchmark._common import Array, InputError
from benchmark.methods._models.encoders import as_array, from_transformers
from benchmark.methods._models.runtime import Runtime
from benchmark.methods._models.weights import Weights, loading

_GROUNDING_SIZE = 800
_IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


class Detector(ABC):
    def __init__(self, runtime: Runtime, size: int) -> None:
        self.runtime, self.size = runtime, size

    @abstractmethod
    def _candidates(
        self, image: Image.Image, class_name: str, prompts: tuple[str, ...]
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """For successive runs of prompts: (boxes, prompts) scores and (boxes, 4) centre boxes."""

    def detect(self, image: Image.Image, class_name: str, prompts: tuple[str, ...]) -> Array:
        """(prompts, 5): the score, then left, top, right and bottom as shares of the image."""
        found = []
        with torch.inference_mode(), self.runtime.autocast():
            for scores, boxes in self._candidates(image, class_name, prompts):
                best, where = scores.float().max(dim=0)
                corners = box_convert(boxes[where].float(), "cxcywh", "xyxy").clamp(0, 1)
                found.append(torch.cat([best[:, None], corners], dim=1))
        return as_array(torch.cat(found))

    def _pixels(self, image: Image.Image, mean: list[float], std: list[float]) -> Tensor:
        square = image.resize((self.size, self.size), Image.Resampling.BICUBIC)
        pixels = transforms.normalize(transforms.pil_to_tensor(square) / 255, mean, std)
        return torch.as_tensor(pixels[None].to(self.runtime.device))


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

    def _encode_queries(self, prompts: tuple[str, ...]) -> Tensor:
        length = self._model.config.text_config.max_position_embeddings
        tokens = self._processor.tokenizer(
            list(prompts), padding="max_length", max_length=length, truncation=True
        ).convert_to_tensors("pt")
        encoded = self._model.owlvit.text_model(**tokens.to(self.runtime.device))
        return torch.as_tensor(self._model.owlvit.text_projection(encoded.pooler_output))

    def _candidates(
        self, image: Image.Image, class_name: str, prompts: tuple[str, ...]
    ) -> Iterator[tuple[Tensor, Tensor]]:
        statistics = self._processor.image_processor
        pixels = self._pixels(image, statistics.image_mean, statistics.image_std)
        grid, _ = self._model.image_embedder(pixels, interpolate_pos_encoding=True)
        patches = grid.flatten(1, 2)
        logits, _ = self._model.class_predictor(patches, self._queries(prompts)[None])
        yield logits[0].float().sigmoid(), self._model.box_predictor(patches, grid, True)[0]


def chunk_captions(
    tokenizer: Any, class_name: str, prompts: Sequence[str], limit: int
) -> Iterator[tuple[list[int], list[slice]]]:
    """Token ids of "class . prompt . prompt ." within `limit`, and where each prompt lies."""

    def tokens(text: str) -> list[int]:
        # The model takes these two marks for the end of a phrase.
        words = text.lower().replace(".", " ").replace("?", " ")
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
            ids, spans = list(opening), []
        spans.append(slice(len(ids), len(ids) + len(phrase)))
        ids += [*phrase, stop]
    yield [*ids, tokenizer.sep_token_id], spans


def span_scores(logits: Tensor, spans: Sequence[slice]) -> Tensor:
    """(boxes, tokens) logits to (boxes, prompts): the geometric mean of a span's sigmoids."""
    logs = torch.nn.functional.logsigmoid(logits.float())
    return torch.stack([logs[:, span].mean(dim=1) for span in spans], dim=1).exp()


class _Grounding(Detector):
    _tokenizer: Any
    _limit: int

    @abstractmethod
    def _forward(self, pixels: Tensor, ids: list[int]) -> tuple[Tensor, Tensor]: ...

    def _candidates(
        self, image: Image.Image, class_name: str, prompts: tuple[str, ...]
    ) -> Iterator[tuple[Tensor, Tensor]]:
        pixels = self._pixels(image, *_IMAGENET)
        for ids, spans in chunk_captions(self._tokenizer, class_name, prompts, self._limit):
            logits, boxes = self._forward(pixels, ids)
            yield span_scores(logits[0], spans), boxes[0]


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
        output = self._model(pixels, input_ids=torch.tensor([ids], device=pixels.device))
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
        output = self._model(pixels, captions=[self._tokenizer.decode(ids[1:-1])])
        return output["pred_logits"], output["pred_boxes"]


def is_grounding_dino(weights: Weights) -> bool:
    if weights.library == "groundingdino":
        return True
    from transformers import AutoConfig

    with loading(weights.name):
        kind = AutoConfig.from_pretrained(weights.source, revision=weights.hub_revision).model_type
    if kind not in ("grounding-dino", "owlvit"):
        raise InputError(f"model {weights.name}: the detector must be Grounding DINO or OWL-ViT")
    return bool(kind == "grounding-dino")


def load_detector(weights: Weights, runtime: Runtime, size: int | None) -> Detector:
    """`size` is the side that images are scaled to; None is the model's own."""
    with loading(weights.name):
        if weights.library == "groundingdino":
            return _OriginalGroundingDino(runtime, size, weights)
        return (_GroundingDino if is_grounding_dino(weights) else _OwlVit)(runtime, size, weights)
