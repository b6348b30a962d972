"""A network as a method: fitted, asked, corrected, saved and loaded in one way for all."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods._contract import Head, Inputs, Prediction, TrainingData
from benchmark.methods._method import Method
from benchmark.methods._neural.examples import Examples, Known
from benchmark.methods._neural.network import BLOCK_ROWS, Bottleneck, Network
from benchmark.methods._parts.numerics import array, tensor
from benchmark.methods._parts.scaling import Standardiser
from benchmark.methods._parts.thresholds import decide, f1_thresholds
from benchmark.methods._state import State


def _joined(blocks: list[Tensor]) -> Array:
    return np.concatenate([array(block) for block in blocks])


class NeuralMethod(Method):
    """A subclass names its network, and gives the `Config` that the network reads."""

    network_type: ClassVar[type[Network]]
    has_linear_head: ClassVar[bool] = False
    """True if the label is `network.head` of the scores, and of nothing else."""

    @dataclass(frozen=True)
    class Config:
        thresholds: bool = True
        """Decide concepts by the thresholds that suit F1, and not by the most probable value."""

    def fit(self, data: TrainingData) -> None:
        torch.manual_seed(data.seed)
        scaler = Standardiser.fit(data.train.embeddings)
        self._build(scaler, data.schema, data.classes, data.device)
        examples = Examples.of(data, scaler)
        self.network.fit(examples)
        self._finish()
        self._thresholds = np.full(data.schema.width, 0.5)
        if self.config.thresholds:
            self._thresholds = f1_thresholds(self._probabilities(examples.points))

    @torch.no_grad()
    def predict(self, inputs: Inputs) -> Prediction:
        blocks = self._encode(inputs)
        task = [self.network.classify(block).softmax(dim=1) for block in blocks]
        vectors = [each for each in map(self.network.vectors, blocks) if each is not None]
        probabilities = _joined([block.probabilities for block in blocks])
        return Prediction(
            concept_scores=_joined([self.network.concept_scores(block) for block in blocks]),
            concept_probabilities=probabilities,
            concept_decisions=decide(probabilities, self._thresholds, self._schema),
            task_probabilities=_joined(task),
            concept_vectors=_joined(vectors) if vectors else None,
        )

    @torch.no_grad()
    def intervene(self, inputs: Inputs, known: Array) -> Array:
        logits = [self.network.classify(*block) for block in self._with_known(inputs, known)]
        return _joined([block.softmax(dim=1) for block in logits])

    def get_state(self) -> State:
        arrays = {name: array(values).copy() for name, values in self.network.state_dict().items()}
        scaler = {"scaler.mean": self._scaler.mean, "scaler.scale": self._scaler.scale}
        return State(arrays | scaler | {"thresholds": self._thresholds})

    def set_state(self, state: State, schema: Schema, classes: tuple[str, ...]) -> None:
        arrays = dict(state.arrays)
        scaler = Standardiser(arrays.pop("scaler.mean"), arrays.pop("scaler.scale"))
        self._thresholds = arrays.pop("thresholds")
        self._build(scaler, schema, classes, "cpu")
        self.network.load_state_dict({name: torch.tensor(each) for name, each in arrays.items()})
        self._finish()

    def details(self) -> dict[str, Any]:
        return dict(self.network.chosen)

    def _build(
        self, scaler: Standardiser, schema: Schema, classes: tuple[str, ...], device: str
    ) -> None:
        self._scaler, self._schema, self._device = scaler, schema, device
        network = self.network_type(len(scaler.mean), schema, len(classes), self.config)
        self.network = network.to(device)

    def _finish(self) -> None:
        self.network.eval()
        self._fit_notes().latest.clear()
        if self.has_linear_head:
            weights = self.network.state_dict()
            self.head = Head(array(weights["head.weight"]).T, array(weights["head.bias"]))

    @torch.no_grad()
    def _probabilities(self, points: Tensor) -> Array:
        blocks = points.split(BLOCK_ROWS)
        return _joined([self.network.encode(block).probabilities for block in blocks])

    def _encode(self, inputs: Inputs) -> list[Bottleneck]:
        blocks = np.split(inputs.embeddings, range(BLOCK_ROWS, len(inputs), BLOCK_ROWS))
        points = (tensor(self._scaler.to_sphere(block), self._device) for block in blocks)
        return [self.network.encode(block) for block in points]

    def _with_known(self, inputs: Inputs, known: Array) -> Iterator[tuple[Bottleneck, Known]]:
        """Block by block. The same images are encoded once, however often they are corrected."""
        corrections = Known.of(known, self._schema, self._device)
        for index, block in enumerate(self._for_latest("bottleneck", inputs, self._encode)):
            yield block, corrections[index * BLOCK_ROWS : (index + 1) * BLOCK_ROWS]
