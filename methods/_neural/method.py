"""A network as a method: fitted, asked, corrected, saved and loaded in one way for all."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods._contract import Head, Inputs, Prediction, TrainingData
from benchmark.methods._method import Corrector, Method
from benchmark.methods._neural.encoders import ImageEncoder
from benchmark.methods._neural.examples import Examples, Known
from benchmark.methods._neural.network import BLOCK_ROWS, Bottleneck, Network
from benchmark.methods._state import State
from benchmark.methods._training.scaling import Standardiser
from benchmark.methods._training.tensors import array
from benchmark.metrics import decide_concepts, f1_thresholds


def _joined(blocks: list[Tensor]) -> Array:
    return np.concatenate([array(block) for block in blocks])


class NeuralMethod(Method):
    """A subclass names its network, and gives the `Config` that the network reads."""

    network_type: ClassVar[type[Network]]
    encoder_type: ClassVar[type[ImageEncoder]] = ImageEncoder
    """To change it, also take its `needs`, and add its `Config` to your own."""
    has_linear_head: ClassVar[bool] = False
    """True if the label is `network.head` of the scores, and of nothing else."""

    @dataclass(frozen=True)
    class Config:
        thresholds: bool = True
        """Decide concepts by the thresholds that suit F1, and not by the most probable value."""

    def fit(self, data: TrainingData) -> None:
        torch.manual_seed(data.seed)
        encoder = self.encoder_type(self.config, data.device)
        encoder.fit(data)
        self._build(encoder, data.schema, data.classes)
        examples = Examples.of(data, encoder)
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
            concept_decisions=decide_concepts(probabilities, self._thresholds, self._schema.owners),
            task_probabilities=_joined(task),
            concept_vectors=_joined(vectors) if vectors else None,
        )

    def corrector(self, inputs: Inputs) -> Corrector:
        if self.common_head is not None:
            return super().corrector(inputs)
        classify = self.network.classify
        return self._given_known(inputs, lambda block, known: classify(block, known).softmax(dim=1))

    def _given_known(
        self, inputs: Inputs, compute: Callable[[Bottleneck, Known], Tensor]
    ) -> Callable[[Array], Array]:
        """`compute` as a function of the corrections alone, for images that are encoded once."""
        blocks = self._encode(inputs)

        @torch.no_grad()
        def given(known: Array) -> Array:
            corrections = Known.of(known, self._schema, self.network.encoder.device)
            starts = range(0, len(known), BLOCK_ROWS)
            pairs = zip(blocks, (corrections[n : n + BLOCK_ROWS] for n in starts), strict=True)
            return _joined([compute(*pair) for pair in pairs])

        return given

    def get_state(self) -> State:
        arrays = {name: array(values).copy() for name, values in self.network.state_dict().items()}
        encoder = self.network.encoder
        scaler = {"scaler.mean": encoder.scaler.mean, "scaler.scale": encoder.scaler.scale}
        return State(arrays | scaler | {"thresholds": self._thresholds}, encoder.description())

    def set_state(self, state: State, schema: Schema, classes: tuple[str, ...]) -> None:
        arrays = dict(state.arrays)
        encoder = self.encoder_type(self.config, "cpu")
        encoder.build(state.values)
        encoder.scaler = Standardiser(arrays.pop("scaler.mean"), arrays.pop("scaler.scale"))
        self._thresholds = arrays.pop("thresholds")
        self._build(encoder, schema, classes)
        self.network.load_state_dict({name: torch.tensor(each) for name, each in arrays.items()})
        self._finish()

    def details(self) -> dict[str, Any]:
        return dict(self.network.chosen)

    def _build(self, encoder: ImageEncoder, schema: Schema, classes: tuple[str, ...]) -> None:
        self._schema = schema
        network = self.network_type(encoder, schema, len(classes), self.config)
        self.network = network.to(encoder.device)

    def _finish(self) -> None:
        self.network.eval()
        if self.has_linear_head:
            weights = self.network.state_dict()
            self.head = Head(array(weights["head.weight"]).T, array(weights["head.bias"]))

    @torch.no_grad()
    def _probabilities(self, points: Tensor) -> Array:
        blocks = points.split(BLOCK_ROWS)
        return _joined([self.network.encode(block).probabilities for block in blocks])

    @torch.no_grad()
    def _encode(self, inputs: Inputs) -> list[Bottleneck]:
        blocks = np.split(np.arange(len(inputs)), range(BLOCK_ROWS, len(inputs), BLOCK_ROWS))
        return [self.network.encode(self.network.encoder(inputs.select(rows))) for rows in blocks]
