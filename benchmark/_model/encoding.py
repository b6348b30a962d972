"""A saved model's pretrained parts, which stay loaded between its predictions."""

from collections.abc import Mapping
from pathlib import Path

from benchmark._backbones import Weights, choose_runtime
from benchmark._common import Array
from benchmark._inputs import Features, Models, check_unchanged
from benchmark.datasets import ImageFiles, Images
from benchmark.methods import Inputs, Need

_MOST_UNCACHED_FILES = 32


class Encoders:
    def __init__(
        self, weights: Mapping[str, Weights], device: str, precision: str, cache: Path
    ) -> None:
        for role, each in weights.items():
            check_unchanged(each, f"--{role}")
        models = Models(weights, choose_runtime(device, precision), cache)
        self.by_role: dict[str, Features] = {role: models.features(role) for role in weights}

    def inputs(self, images: Images, needs: frozenset[Need]) -> Inputs:
        """Only many files are worth the cache. Pictures in memory never reach a disk."""
        is_cached = isinstance(images, ImageFiles) and len(images) > _MOST_UNCACHED_FILES

        def encoded(role: str, with_tokens: bool) -> tuple[Array, Array | None]:
            features = self.by_role[role]
            if not is_cached:
                return features.uncached(images, with_tokens)
            tokens = features.tokens(images) if with_tokens else None
            return features.of_images(images)[0], tokens

        embeddings, tokens = encoded("backbone", Need.PATCH_TOKENS in needs)
        return Inputs(
            count=len(images),
            embeddings=embeddings,
            patch_tokens=tokens,
            cnn_features=encoded("cnn", False)[0] if Need.CNN_FEATURES in needs else None,
            pixels=images if Need.PIXELS in needs else None,
        )
