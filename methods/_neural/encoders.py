"""What a network reads images with: frozen embeddings, or a CNN that is trained with it."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from benchmark._backbones import Runtime
from benchmark.methods._contract import Inputs, Need, TrainingData
from benchmark.methods._features.pixels import (
    augment,
    native_size,
    squares_of,
    stream,
    untrained_cnn,
)
from benchmark.methods._training.scaling import Standardiser
from benchmark.methods._training.tensors import array, tensor

_PICTURES_AT_ONCE = 32


class ImageEncoder(nn.Module):
    """Gives points: features that are standardised and of length 1. These are the embeddings."""

    needs: ClassVar[frozenset[Need]] = frozenset({Need.IMAGE_EMBEDDINGS})
    scaler: Standardiser
    learning_rate = 0.0

    def __init__(self, config: Any, device: str) -> None:
        super().__init__()
        self.config, self.device = config, device

    def fit(self, data: TrainingData) -> None:
        self.scaler = Standardiser.fit(data.train.embeddings)

    def forward(self, inputs: Inputs) -> Tensor:
        return tensor(self.scaler.to_sphere(inputs.embeddings), self.device)

    def description(self) -> dict[str, Any]:
        """JSON values from which `build` makes its layers again."""
        return {}

    def build(self, description: dict[str, Any]) -> None:
        """Make the layers that a saved network's weights will fill."""


class FineTunedCnn(ImageEncoder):
    """The run's CNN on pixels. Batch normalisation keeps its statistics, so training starts from
    the very features that the network's probes were fitted to."""

    needs = frozenset({Need.PIXELS, Need.CNN})

    @dataclass(frozen=True)
    class Config:
        size: PositiveInt | None = None
        cnn_learning_rate: PositiveFloat = 1e-4

    def fit(self, data: TrainingData) -> None:
        assert data.models is not None
        assert data.train.pixels is not None
        self.cnn = data.models.cnn().eval().to(self.device)
        self.size = self.config.size or native_size(data.train.pixels)
        self.learning_rate = self.config.cnn_learning_rate
        self.trained_as = {k: self.cnn.pretrained_cfg[k] for k in ("architecture", "mean", "std")}
        with torch.no_grad():
            self.scaler = Standardiser.fit(array(self._features(data.train)))

    def _features(self, inputs: Inputs) -> Tensor:
        assert inputs.pixels is not None
        mean, std = (tensor(np.array(self.trained_as[k]), self.device) for k in ("mean", "std"))
        features = [torch.empty(0, self.cnn.head_hidden_size, device=self.device)]
        batches = Runtime().batches(len(inputs), _PICTURES_AT_ONCE, _PICTURES_AT_ONCE)
        for pixels in stream(squares_of(inputs.pixels, self.size), batches, self.device):
            shown = augment(pixels) if torch.is_grad_enabled() else pixels
            features.append(self.cnn((shown - mean[:, None, None]) / std[:, None, None]))
        return torch.cat(features)

    def forward(self, inputs: Inputs) -> Tensor:
        mean, scale = (tensor(each, self.device) for each in (self.scaler.mean, self.scaler.scale))
        return nn.functional.normalize((self._features(inputs) - mean) / scale)

    def description(self) -> dict[str, Any]:
        return {"size": self.size, "trained_as": self.trained_as}

    def build(self, description: dict[str, Any]) -> None:
        self.size, self.trained_as = description["size"], description["trained_as"]
        self.cnn = untrained_cnn(self.trained_as["architecture"]).eval()
