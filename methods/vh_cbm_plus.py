"""VH-CBM with what it has for free: task labels, unannotated images, and F1 thresholds."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods._contract import Inputs, Prediction, TrainingData
from benchmark.methods._gp.belief import Belief
from benchmark.methods._gp.closed_form import ClosedFormGp
from benchmark.methods._gp.selection import select_kernel
from benchmark.methods._heads.dense import fit_sampled_head
from benchmark.methods._parts.numerics import array, gp_device, tensor
from benchmark.methods._parts.scaling import Standardiser
from benchmark.methods._parts.task_features import TaskPredictor
from benchmark.methods._parts.thresholds import decide, f1_thresholds
from benchmark.methods._state import State
from benchmark.methods.vh_cbm import VhCbmRandom

_TASK_WEIGHTS = (0.5, 1.5)


def _join(points: Array, task: Array, weight: float, device: str) -> Tensor:
    """Distances in the joined space add, so its RBF kernel is the product of the two parts'."""
    return tensor(np.hstack([points, weight * task]) / math.sqrt(1 + weight**2 / 2), device)


class VhCbmPlus(VhCbmRandom):
    name = "vh-cbm-plus"
    acquisition = "coverage"

    @dataclass(frozen=True)
    class Config:
        task_features: bool = True
        thresholds: bool = True

    def fit(self, data: TrainingData) -> None:
        self._scaler, self._device = Standardiser.fit(data.train.embeddings), gp_device(data.device)
        points, rows = self._scaler.to_sphere(data.train.embeddings), data.annotated_rows
        self._task, task = TaskPredictor.fit(points, data.labels, len(data.classes))
        labels, self._schema = data.annotations[rows], data.schema
        searches = {
            weight: select_kernel(
                _join(points[rows], task[rows], weight, self._device), labels, data.schema
            )
            for weight in (_TASK_WEIGHTS if self.config.task_features else (0.0,))
        }
        self._task_weight = min(searches, key=lambda weight: searches[weight][1])
        train = _join(points, task, self._task_weight, self._device)
        self._gp = ClosedFormGp.fit(
            train[rows], labels, data.schema, searches[self._task_weight][0]
        )
        belief = self._gp.believe(train)
        self.head = fit_sampled_head(belief, self._gp.believe(self._points(data.val)), data)
        self._thresholds = np.full(data.schema.width, 0.5)
        if self.config.thresholds:
            self._thresholds = f1_thresholds(array(belief.probabilities()))

    def details(self) -> dict[str, Any]:
        return super().details() | {"task_weight": self._task_weight}

    def _points(self, inputs: Inputs) -> Tensor:
        points = self._scaler.to_sphere(inputs.embeddings)
        return _join(points, self._task(points), self._task_weight, self._device)

    def _prediction(self, belief: Belief) -> Prediction:
        plain = super()._prediction(belief)
        assert plain.concept_probabilities is not None
        return replace(
            plain,
            concept_decisions=decide(plain.concept_probabilities, self._thresholds, self._schema),
        )

    def get_state(self) -> State:
        own = {
            "task_matrix": self._task.weight,
            "task_bias": self._task.bias,
            "task_weight": np.array([self._task_weight]),
            "thresholds": self._thresholds,
        }
        return State(super().get_state().arrays | own)

    def set_state(self, state: State, schema: Schema, classes: tuple[str, ...]) -> None:
        super().set_state(state, schema, classes)
        arrays = state.arrays
        self._task = TaskPredictor(arrays["task_matrix"], arrays["task_bias"])
        self._task_weight, self._thresholds = arrays["task_weight"].item(), arrays["thresholds"]
