"""A saved model's pretrained parts, which stay loaded between its predictions."""

from collections.abc import Mapping
from pathlib import Path

from benchmark._backbones import Weights, choose_runtime
from benchmark._inputs import Features, Models, check_unchanged, picture_inputs, role_flag
from benchmark.datasets import ImageFiles, Images
from benchmark.methods import Inputs, Need

_MOST_UNCACHED_FILES = 32


class Encoders:
    def __init__(
        self, weights: Mapping[str, Weights], device: str, precision: str, cache: Path
    ) -> None:
        for role, each in weights.items():
            check_unchanged(each, role_flag(role))
        models = Models(weights, choose_runtime(device, precision), cache)
        self.by_role: dict[str, Features] = {role: models.features(role) for role in weights}

    def inputs(self, images: Images, needs: frozenset[Need]) -> Inputs:
        """Only many files are worth the cache. Pictures in memory never reach a disk."""
        is_cached = isinstance(images, ImageFiles) and len(images) > _MOST_UNCACHED_FILES
        return picture_inputs(images, needs, self.by_role.__getitem__, is_cached=is_cached)
