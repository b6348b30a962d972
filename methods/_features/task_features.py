"""Task predictions as extra coordinates for the GP's kernel. Task labels cost nothing."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from benchmark._common import Array
from benchmark.methods._contract import TrainingData
from benchmark.methods._solvers.axes import principal_axes
from benchmark.methods._solvers.ridge import left_out
from benchmark.methods._state import storable
from benchmark.methods._training.tensors import array, tensor

_RIDGES = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
_GAINS = np.geomspace(2, 40, 10)
_SCORED_ROWS = 2_000


@storable
@dataclass(frozen=True, eq=False)
class TaskPredictor:
    """A ridge regression to one-hot labels, whose leave-one-out predictions have a closed form."""

    weight: Array
    bias: Array

    @classmethod
    def of(cls, data: TrainingData, points: Array, made_by: object) -> tuple[Self, Array]:
        """`fit`, once for all rounds. `made_by` holds the values that turn images into `points`."""
        basis = made_by, data.labels, data.classes
        return data.train.once(
            "task", basis, lambda: cls.fit(points, data.labels, len(data.classes))
        )

    @classmethod
    def fit(cls, points: Array, labels: Array, classes: int) -> tuple[Self, Array]:
        """The predictor, and each training image's features as predicted without its own label."""
        targets = np.eye(classes, dtype=np.float32)[labels]
        centre, shares = points.mean(axis=0), targets.mean(axis=0)
        centred = points - centre
        eigenvalues, basis = map(array, principal_axes(tensor(centred)))
        rotated = centred @ basis
        evidence = rotated.T @ (targets - shares)

        def by_others(ridge: float, rows: slice) -> Array:
            shrink = 1 / (eigenvalues + ridge)
            leverage = np.square(rotated[rows]) @ shrink + 1 / (len(points) + 1)
            residuals = targets[rows] - shares - rotated[rows] @ (shrink[:, None] * evidence)
            return left_out(targets[rows], residuals, 1 - leverage)

        sample = slice(None, None, -(-len(points) // _SCORED_ROWS))
        losses = {}
        for ridge in _RIDGES:
            outputs = by_others(ridge, sample)
            outputs -= outputs.max(axis=1, keepdims=True)
            of_labels = np.vdot(outputs, targets[sample])
            for gain in _GAINS.tolist():
                log_loss = np.log(np.exp(gain * outputs).sum(axis=1)).sum() - gain * of_labels
                losses[ridge, gain] = log_loss
        ridge, gain = min(losses, key=losses.__getitem__)
        weight = basis @ (evidence / (eigenvalues + ridge)[:, None])
        predictor = cls(gain * weight, gain * (shares - centre @ weight))
        return predictor, softmax(gain * by_others(ridge, slice(None)), axis=1)

    def __call__(self, points: Array) -> Array:
        return np.asarray(softmax(points @ self.weight + self.bias, axis=1))
