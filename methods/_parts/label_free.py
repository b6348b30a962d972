"""What the methods without concept labels share, and their calibrated (`+cal`) forms."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods._contract import Inputs, Prediction, Supervision, TrainingData
from benchmark.methods._method import Method
from benchmark.methods._parts.numerics import (
    array,
    concept_losses,
    concept_probabilities,
    minimise,
    prior_logits,
    targets_and_mask,
    tensor,
)
from benchmark.methods._parts.reuse import once_for
from benchmark.methods._parts.scaling import Standardiser, unit_rows
from benchmark.methods._state import State


def cosines(embeddings: Array, text_embeddings: Array | None) -> Array:
    assert text_embeddings is not None
    similarities: Array = unit_rows(embeddings) @ unit_rows(text_embeddings).T
    return similarities


class LabelFree(Method):
    """Scores become probabilities without labels: standardise, then a sigmoid or a softmax."""

    supervision = Supervision.NONE
    _schema: Schema
    _score_scaler: Standardiser

    @abstractmethod
    def _scores(self, inputs: Inputs) -> Array: ...

    def _remember(self, data: TrainingData) -> Array:
        """Take the training scores' statistics, and return those scores."""
        scores = self._scores(data.train)
        self._schema, self._score_scaler = data.schema, Standardiser.fit(scores)
        return scores

    def _probabilities(self, scores: Array) -> Array:
        return concept_probabilities(self._score_scaler(scores), self._schema)

    def predict(self, inputs: Inputs) -> Prediction:
        assert self.head is not None
        scores = self._scores(inputs)
        return Prediction(
            concept_scores=scores,
            concept_probabilities=self._probabilities(scores),
            task_probabilities=self.head.probabilities(scores),
        )


def fit_platt(standard: Array, annotations: Array, schema: Schema) -> tuple[Array, Array]:
    """A slope and an intercept per activation, with the slopes shrunk towards a shared one."""
    targets, known = targets_and_mask(annotations, schema, "cpu")
    scores, prior = tensor(standard), tensor(prior_logits(annotations, schema))
    shared, own, shift = (
        torch.zeros(size, requires_grad=True) for size in (1, *[schema.width] * 2)
    )

    def loss() -> Tensor:
        logits = (shared + own) * scores + prior + shift
        penalty = own.square().sum() / 2 + (shared.square().sum() + shift.square().sum()) / 20
        return ((concept_losses(logits, targets, schema) * known).sum() + penalty) / len(scores)

    minimise(loss, [shared, own, shift], steps=200)
    return array(shared + own), array(prior + shift)


class Calibrated(Method):
    """A label-free method's scores and task head, with probabilities fitted to the budget."""

    base: ClassVar[type[LabelFree]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.name, cls.needs = f"{cls.base.name}+cal", cls.base.needs
        cls.Config = cls.base.Config  # type: ignore[misc]

    def fit(self, data: TrainingData) -> None:
        def fit_base() -> LabelFree:
            base = self.base(self.config)
            base.fit(replace(data, annotations=data.annotations * 0 - 1))
            base._correction_scores()
            base._fit_notes().data = None  # `once_for` must not be left holding the inputs.
            return base

        basis, rows = (self.base, self.config, data.seed), data.annotated_rows
        self._base = once_for(data.train, "label-free base", basis, fit_base)
        standard = self._base._score_scaler(self._base._scores(data.train.select(rows)))
        self._slope, self._intercept = fit_platt(standard, data.annotations[rows], data.schema)
        # The head is the base's, so a correction writes what it would there.
        self.head, self._fit_notes().true_scores = self._base.head, self._base._correction_scores()

    def predict(self, inputs: Inputs) -> Prediction:
        plain = self._base.predict(inputs)
        logits = self._slope * self._base._score_scaler(plain.concept_scores) + self._intercept
        return replace(
            plain, concept_probabilities=concept_probabilities(logits, self._base._schema)
        )

    def get_state(self) -> State:
        base = self._base.get_state()
        return State(base.arrays | {"platt": np.stack([self._slope, self._intercept])}, base.values)

    def set_state(self, state: State, schema: Schema, classes: tuple[str, ...]) -> None:
        arrays = dict(state.arrays)
        self._slope, self._intercept = arrays.pop("platt")
        self._base = self.base(self.config)
        self._base.set_state(State(arrays, state.values), schema, classes)
        self.head = self._base.head

    def details(self) -> dict[str, Any]:
        return self._base.details()
