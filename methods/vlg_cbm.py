"""VLG-CBM (Srivastava et al., 2024): an MLP learns the concepts that a detector finds."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods._contract import About, Inputs, Need, TrainingData
from benchmark.methods._heads.sparse import SparseHeadConfig, fit_sparse_head
from benchmark.methods._label_free import Calibrated, LabelFree
from benchmark.methods._training.scaling import Standardiser
from benchmark.methods._training.stopping import EarlyStopping, hold_out
from benchmark.methods._training.tensors import array, tensor

_PROMPTS_FOR_IMAGE_OFFSET = 8
_PRESETS: dict[str, dict[str, Any]] = {
    "paper": {"head": "paper", "crop_to_concept": True, "width": None}
}


def _otsu(values: Array) -> float:
    """The cut that parts the values best."""
    ordered = np.sort(values)
    below = np.arange(1, len(values))
    separation = np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (below * below[::-1])
    return float(ordered[separation.argmax()])


def label_free_presence(scores: Array, schema: Schema) -> Array:
    """Which concepts count as found, for a detector whose scores have no common scale.

    OWL-ViT's log scores carry an offset for each prompt and one for each image, so both are
    removed. A categorical concept then takes its best value, and a binary one Otsu's threshold.
    """
    logs = np.ma.log(scores.astype(np.float64))  # Masks the zeros: prompts that were not asked.
    logs -= logs.mean(axis=0)
    if schema.width >= _PROMPTS_FOR_IMAGE_OFFSET:
        logs -= logs.mean(axis=1, keepdims=True)
    relative = logs.filled(-np.inf)
    present = scores > 0
    for concept, columns in zip(schema.concepts, schema.slices, strict=True):
        own = relative[:, columns]
        if not concept.is_binary:
            present[:, columns] &= own == own.max(axis=1, keepdims=True)
        elif np.isfinite(own).sum() > 1:
            present[:, columns] &= own > _otsu(own[np.isfinite(own)])
    return present


class VlgCbm(LabelFree):
    name = "vlg-cbm"
    about = About(
        description="A network that learns the concepts that a detector finds.",
        citation="Srivastava et al., 2024",
        presets=_PRESETS,
    )
    needs = frozenset({Need.IMAGE_EMBEDDINGS, Need.PIXELS, Need.DETECTIONS})
    uses_gpu: ClassVar = {"crop_to_concept": True}

    @dataclass(frozen=True)
    class Config(SparseHeadConfig):
        threshold: float | None = None
        crop_to_concept: bool = False
        hidden_layers: NonNegativeInt = 3
        width: PositiveInt | None = 256
        """Of the hidden layers. None is as wide as the concepts, as the source has it."""
        learning_rate: PositiveFloat = 1e-3
        epochs: PositiveInt = 60

    def fit(self, data: TrainingData) -> None:
        found = data.detections
        assert found is not None
        self._threshold = (
            found.threshold if self.config.threshold is None else self.config.threshold
        )
        if self._threshold is None:
            present = label_free_presence(found.scores, data.schema)
        else:
            present = found.scores > self._threshold
        self._share_found = float(present.mean())
        self._scaler = Standardiser.fit(data.train.embeddings)
        seen = data.train.select(found.rows)
        views = [(seen.embeddings, present)]
        if self.config.crop_to_concept:
            from benchmark.methods._features.crops import crop_to_concepts

            assert seen.pixels is not None
            assert data.models is not None
            crops, shown = crop_to_concepts(seen.pixels, present, found.boxes, data.seed)
            views.append((data.models.embed(crops), shown))
        inputs = tensor(np.stack([self._scaler(view) for view, _ in views]), data.device)
        targets = tensor(np.stack([shown for _, shown in views]), data.device).float()
        network = self._train(inputs, targets, data.seed)
        linear = [layer for layer in network if isinstance(layer, torch.nn.Linear)]
        self._layers = [(array(layer.weight.T), array(layer.bias)) for layer in linear]
        self.head = fit_sparse_head(self._remember(data), data, self.config)

    def _train(self, inputs: Tensor, targets: Tensor, seed: int) -> nn.Sequential:
        """Both are (views, images, columns). View 0 is the whole image."""
        layers = nn.Sequential()
        width = inputs.shape[2]
        hidden = self.config.width or targets.shape[2]
        for _ in range(self.config.hidden_layers):
            layers.extend([nn.Linear(width, hidden), nn.ReLU()])
            width = hidden
        network = layers.append(nn.Linear(width, targets.shape[2])).to(inputs.device)
        optimiser = torch.optim.Adam(
            network.parameters(), self.config.learning_rate, weight_decay=1e-5
        )
        rows, held = (tensor(part) for part in hold_out(inputs.shape[1], 0.1, seed))
        loss = nn.BCEWithLogitsLoss()
        stopping = EarlyStopping(network, patience=8)
        for _ in range(self.config.epochs):
            for batch in rows[torch.randperm(len(rows))].split(32 if len(rows) < 5_000 else 256):
                view = torch.randint(len(inputs), batch.shape)
                optimiser.zero_grad()
                loss(network(inputs[view, batch]), targets[view, batch]).backward()
                optimiser.step()
            if stopping.should_stop(loss(network(inputs[0, held]), targets[0, held]).item()):
                break
        stopping.restore()
        return network

    def _scores(self, inputs: Inputs) -> Array:
        *hidden, (last_weights, last_bias) = self._layers
        values = self._scaler(inputs.embeddings)
        for weights, bias in hidden:
            values = np.maximum(values @ weights + bias, 0)
        return np.asarray(values @ last_weights + last_bias)

    def _probabilities(self, scores: Array) -> Array:
        return array(tensor(scores).sigmoid())

    def details(self) -> dict[str, Any]:
        threshold = "relative" if self._threshold is None else self._threshold
        return {"threshold": threshold, "share_detected": self._share_found}


class VlgCbmCalibrated(Calibrated):
    base = VlgCbm
