"""The sequential CBM (Koh et al., 2020): a CNN fine-tuned on concept labels, then a sparse head."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import AfterValidator, PositiveFloat, PositiveInt, ValidationInfo
from torch import Tensor, nn

from benchmark._backbones import Runtime, memory_format, within_device_memory
from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods._concepts.layout import concept_probabilities
from benchmark.methods._concepts.losses import concept_losses, targets_and_mask
from benchmark.methods._concepts.prevalence import prior_logits, smoothed_prevalence
from benchmark.methods._contract import About, Inputs, Need, Prediction, Supervision, TrainingData
from benchmark.methods._features.pixels import (
    Squares,
    augment,
    kept_squares_of,
    load_checkpoint,
    native_size,
    squares_of,
    stream,
    untrained_cnn,
)
from benchmark.methods._heads.sparse import SparseHeadConfig, fit_sparse_head
from benchmark.methods._method import Method
from benchmark.methods._state import State, pack
from benchmark.methods._training.stopping import EarlyStopping, hold_out
from benchmark.methods._training.tensors import array, tensor

_PRESETS: dict[str, dict[str, Any]] = {
    "light": {"epochs": 12, "learning_rate": 0.004, "last_budget_only": True},
    "paper": {"size": 224, "learning_rate": 1e-4, "head": "paper"},
}
_HEAD_RATE_FACTOR = 10
_SAVED = ("head", "_architecture", "_pixel_statistics", "_size", "_prior", "_epochs")


def _there_to_train_from(checkpoint: Path, info: ValidationInfo) -> Path:
    if not (info.context or checkpoint.is_file()):  # A restored model has its own weights.
        raise ValueError(f"{checkpoint} is no file")
    return checkpoint


def balancing_weights(annotations: Array, data: TrainingData) -> Array:
    """(images, activations) weights under which every value of a concept counts the same."""
    schema = data.schema
    prevalence = smoothed_prevalence(annotations, data.schema)
    values = schema.sizes[schema.owners]
    share = np.where(schema.activations(annotations) == 1, prevalence, 1 - prevalence)
    return np.asarray(1 / (values * share))


class CbmBudget(Method):
    name = "cbm-budget"
    about = About(
        description="A CNN that is fine-tuned on the concept labels.",
        citation="Koh et al., 2020",
        presets=_PRESETS,
    )
    needs = frozenset({Need.PIXELS, Need.CNN})

    @dataclass(frozen=True)
    class Config(SparseHeadConfig):
        size: PositiveInt | None = None
        epochs: PositiveInt = 50
        patience: PositiveInt = 8
        batch: PositiveInt = 32
        learning_rate: PositiveFloat = 1e-3
        frozen: bool = False
        checkpoint: Annotated[Path, AfterValidator(_there_to_train_from)] | None = None
        last_budget_only: bool = False

    def fits_every_step(self) -> bool:
        return not self.config.last_budget_only

    def fit(self, data: TrainingData) -> None:
        assert data.models is not None
        assert data.train.pixels is not None
        self._schema, self._device = data.schema, data.device
        self._size = self.config.size or native_size(data.train.pixels)
        backbone = data.models.cnn()
        if self.config.checkpoint:
            load_checkpoint(backbone, self.config.checkpoint)
        trained_as = backbone.pretrained_cfg
        self._architecture = trained_as["architecture"]
        self._pixel_statistics = trained_as["mean"], trained_as["std"]
        self._build(backbone)
        squares = kept_squares_of(data.train.pixels, self._size)
        with within_device_memory(f"{self.name}.batch with --set"):
            self._train(squares, data)
        self._prior = prior_logits(data.annotations, data.schema)
        scores = array(self._logits(squares, np.arange(len(data.train))))
        self.head = fit_sparse_head(scores, data, self.config)

    def _build(self, backbone: Any) -> None:
        from torchvision.transforms.v2 import Normalize  # Slow, and planning needs none of it.

        width = getattr(backbone, "head_hidden_size", None) or backbone.num_features
        layers = Normalize(*self._pixel_statistics), backbone, nn.Linear(width, self._schema.width)
        self._network = nn.Sequential(*layers)
        self._network.to(self._device, memory_format=memory_format(self._device))  # type: ignore[call-overload]

    def _train(self, squares: Squares, data: TrainingData) -> None:
        config = self.config
        normalise, backbone, layer = self._network
        runtime = Runtime(data.device, data.precision)
        annotated = data.annotated_rows
        annotations = data.annotations[annotated]
        targets, known = targets_and_mask(annotations, data.schema, data.device)
        weights = known * tensor(balancing_weights(annotations, data), data.device)

        def loss(logits: Tensor, rows: Array) -> Tensor:
            losses = concept_losses(logits, targets[rows], data.schema) * weights[rows]
            return losses.sum() / (len(rows) * len(data.schema))

        # Early stopping is paid for out of the method's own labels.
        rows, held = hold_out(len(annotated), 0.1, data.seed)
        random = np.random.default_rng(data.seed)
        batches = -(-len(rows) // config.batch)
        backbone.requires_grad_(not config.frozen)
        rates = [config.learning_rate, config.learning_rate * _HEAD_RATE_FACTOR]
        groups = [{"params": part.parameters()} for part in (backbone, layer)]
        optimiser = torch.optim.Adam(groups, fused=data.device != "mps")
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, rates, config.epochs * batches + 1, pct_start=0.15, cycle_momentum=False
        )
        stopping = EarlyStopping(self._network, config.patience)
        for _ in range(config.epochs):
            self._network.train(not config.frozen)
            order = np.array_split(random.permutation(rows), batches)
            pictures = stream(squares, [annotated[batch] for batch in order], data.device)
            for batch, pixels in zip(order, pictures, strict=True):
                optimiser.zero_grad()
                # Mixed precision: the weights, the last layer and every prediction stay in fp32.
                with runtime.autocast():
                    features = backbone(normalise(augment(pixels)))
                loss(layer(features.float()), batch).backward()
                optimiser.step()
                schedule.step()
            if stopping.should_stop(loss(self._logits(squares, annotated[held]), held).item()):
                break
        stopping.restore()
        self._epochs = stopping.best_check

    @torch.no_grad()
    def _logits(self, squares: Squares, rows: Array) -> Tensor:
        self._network.eval()
        batches = np.array_split(rows, -(-len(rows) // self.config.batch))
        return torch.cat([self._network(each) for each in stream(squares, batches, self._device)])

    def predict(self, inputs: Inputs) -> Prediction:
        assert self.head is not None
        assert inputs.pixels is not None
        scores = array(self._logits(squares_of(inputs.pixels, self._size), np.arange(len(inputs))))
        schema = self._schema
        # The loss treats all values as equally common. Decisions keep that; probabilities undo it.
        balanced = concept_probabilities(scores, schema)
        return Prediction(
            concept_scores=scores,
            concept_probabilities=concept_probabilities(scores + self._prior, schema),
            concept_decisions=schema.activations(schema.most_probable(balanced)),
            task_probabilities=self.head.probabilities(scores),
        )

    def get_state(self) -> State:
        weights = self._network.state_dict()
        own = {name: getattr(self, name) for name in _SAVED}
        return pack(
            own | {"_weights": {name: each.cpu().numpy().copy() for name, each in weights.items()}}
        )

    def set_state(self, state: State, schema: Schema, classes: tuple[str, ...]) -> None:
        super().set_state(state, schema, classes)
        self._schema, self._device = schema, "cpu"
        self._build(untrained_cnn(self._architecture))
        weights = vars(self).pop("_weights")
        self._network.load_state_dict({name: torch.tensor(each) for name, each in weights.items()})

    def details(self) -> dict[str, Any]:
        return {"size": self._size, "best_epoch": self._epochs}


class CbmFull(CbmBudget):
    name = "cbm-full"
    about = About(
        description="cbm-budget with every concept label.",
        citation="Koh et al., 2020",
        presets=_PRESETS,
    )
    supervision = Supervision.FULL
