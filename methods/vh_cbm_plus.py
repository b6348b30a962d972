"""VH-CBM with what it has for free: task labels, unannotated images, and F1 thresholds."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods._contract import About, Inputs, TrainingData
from benchmark.methods._features.task_features import TaskPredictor
from benchmark.methods._gp.closed_form import ClosedFormGp
from benchmark.methods._gp.scores import ScoreDistribution
from benchmark.methods._gp.selection import select_kernel
from benchmark.methods._heads.common import HeadConfig
from benchmark.methods._state import State
from benchmark.methods._training.tensors import array
from benchmark.methods.vh_cbm import VhCbm
from benchmark.metrics import decide_concepts, f1_thresholds

_TASK_WEIGHTS = (0.5, 1.5)


def _join(points: Array, task: Array, weight: float, device: str) -> Tensor:
    """Distances in the joined space add, so its RBF kernel is the product of the two parts'."""
    joined = torch.from_numpy(np.hstack([points, weight * task], dtype=np.float32))
    return joined.div_(math.sqrt(1 + weight**2 / 2)).to(device)


class VhCbmPlus(VhCbm):
    name = "vh-cbm-plus"
    about = About(description="VH-CBM that also reads the predicted class.", also_with=("random",))
    acquisition = "coverage"

    @dataclass(frozen=True)
    class Config(HeadConfig):
        task_features: bool = True
        thresholds: bool = True

    def _fit_gp(self, data: TrainingData) -> ClosedFormGp:
        points = self._scaler.to_sphere(data.train.embeddings)
        rows = data.annotated_rows
        self._task, task = TaskPredictor.of(data, points, self._scaler)
        labels = data.annotations[rows]
        searches = {
            weight: select_kernel(
                _join(points[rows], task[rows], weight, self._device), labels, data.schema
            )
            for weight in (_TASK_WEIGHTS if self.config.task_features else (0.0,))
        }
        self._task_weight = min(searches, key=lambda weight: searches[weight][1])
        annotated = _join(points[rows], task[rows], self._task_weight, self._device)
        self._left_out_points = _join(points, task, self._task_weight, self._device)
        kernel, _ = searches[self._task_weight]
        return ClosedFormGp.fit(annotated, labels, data.schema, kernel)

    def _training_scores(self, data: TrainingData) -> ScoreDistribution:
        # With task features that have not seen the image's own label, as a test image's have not.
        scores = self._gp.predict(self._left_out_points)
        del self._left_out_points
        return scores

    def _fit_head(self, train: ScoreDistribution, data: TrainingData) -> None:
        super()._fit_head(train, data)
        self._thresholds = np.full(data.schema.width, 0.5)
        if self.config.thresholds:
            self._thresholds = f1_thresholds(array(train.probabilities()))

    def details(self) -> dict[str, Any]:
        return super().details() | {"task_weight": self._task_weight}

    def _points(self, inputs: Inputs) -> Tensor:
        points = self._scaler.to_sphere(inputs.embeddings)
        return _join(points, self._task(points), self._task_weight, self._device)

    def _decisions(self, probabilities: Array) -> Array:
        return decide_concepts(probabilities, self._thresholds, self._schema.owners)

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
        self._task_weight = arrays["task_weight"].item()
        self._thresholds = arrays["thresholds"]
