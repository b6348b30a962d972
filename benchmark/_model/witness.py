"""A few inputs and a method's answers to them, which show when it no longer predicts as it did."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image

from benchmark._backbones import probe_pictures
from benchmark._common import Array, digest
from benchmark.datasets import Images
from benchmark.methods import SAME_PROBABILITY, Inputs, Method

_IMAGES = 32
_COMPARED = ("concept_scores", "concept_probabilities", "task_probabilities")
_KEPT = ("embeddings", "image_text_embeddings", "cnn_features", "zoom_boxes")
_TOLERANCE = 0.01


@dataclass(frozen=True, eq=False)
class Witness:
    arrays: dict[str, Array]
    """Features of training images, and the answers. Pictures and tokens are made up from a seed."""

    @classmethod
    def of(cls, method: Method, sample: Inputs) -> Self:
        sample = sample.select(np.arange(len(sample))[:_IMAGES])
        arrays = {name: kept for name in _KEPT if (kept := getattr(sample, name)) is not None}
        if sample.pixels is not None:
            arrays["picture_size"] = np.array(sample.pixels.open(0).size)
        if (tokens := sample.patch_tokens) is not None:
            arrays["token_shape"] = np.array(tokens.shape)
            moments = (each(tokens, axis=(0, 1, 2), dtype=np.float32) for each in (np.mean, np.std))
            arrays["token_moments"] = np.stack(list(moments))
        return cls(arrays | cls(arrays)._answers(method))

    def _answers(self, method: Method) -> dict[str, Array]:
        arrays, tokens, pixels = self.arrays, None, None
        count = len(arrays["embeddings"])
        if "token_shape" in arrays:
            mean, std = arrays["token_moments"]
            noise = np.random.RandomState(0).randn(*arrays["token_shape"])
            tokens = (mean + std * noise).astype(np.float16)
        if "picture_size" in arrays:
            pixels = _ProbePictures(np.arange(count), tuple(arrays["picture_size"].tolist()))
        features = {name: arrays[name].copy() for name in arrays.keys() & _KEPT}
        zoom = None
        if "zoom_boxes" in arrays:
            zoom = Inputs(count=count, embeddings=features["embeddings"], patch_tokens=tokens)
        inputs = Inputs(count=count, pixels=pixels, patch_tokens=tokens, zoom=zoom, **features)
        answers = vars(method.predict(inputs).as_arrays())
        return {name: answers[name] for name in _COMPARED if answers[name] is not None}

    def changed(self, method: Method) -> str | None:
        """The first of its outputs that differs by over a hundredth of that output's range."""
        now = self._answers(method) if self.arrays else {}
        for name in (name for name in _COMPARED if name in self.arrays):
            before = self.arrays[name]
            margin = _TOLERANCE * np.ptp(before) + SAME_PROBABILITY * np.abs(before).max()
            if (
                np.shape(now.get(name, ())) != before.shape
                or not np.abs(now[name] - before).max() <= margin
            ):
                return name
        return None


@dataclass(frozen=True, eq=False)
class _ProbePictures(Images):
    rows: Array
    size: tuple[int, int]

    def __len__(self) -> int:
        return len(self.rows)

    def open(self, row: int) -> Image.Image:
        return probe_pictures(self.rows[row] + 1)[-1].resize(self.size, Image.Resampling.BILINEAR)

    def select(self, rows: Array) -> "_ProbePictures":
        return _ProbePictures(self.rows[rows], self.size)

    def digest(self, row: int) -> str:
        return digest("probe", int(self.rows[row]), self.size)
