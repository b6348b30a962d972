"""What the other concepts' scores say of those that a correction has struck out."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from benchmark._common import Array
from benchmark.methods._state import storable
from benchmark.methods._training.scaling import Standardiser

_RIDGE = 0.01
_STEPS = 12
_BLOCK_ROWS = 512
_FURTHEST = 20.0
"""In standard deviations. A score that hardly varied in training could be at any distance."""
_TINY = 1e-12


@storable
@dataclass(frozen=True, eq=False)
class ScoreImputer:
    """A head reads small differences between scores, which a constant in one's place would upset.

    So the missing scores M get their mean given the rest R, under a normal distribution with
    precision Λ: the solution of Λ[M, M] z[M] = −Λ[M, R] z[R].
    """

    scaler: Standardiser
    precision: Array

    @classmethod
    def fit(cls, scores: Array) -> Self:
        scaler = Standardiser.fit(scores)
        standard = scaler(scores).astype(np.float64)
        covariance = standard.T @ standard / len(scores) + _RIDGE * np.eye(scores.shape[1])
        return cls(scaler, np.linalg.inv(covariance).astype(np.float32))

    def __call__(self, scores: Array, is_missing: Array) -> Array:
        """By conjugate gradients, which solve every image's own system in one matrix product."""
        standard = np.where(is_missing, 0, self.scaler(scores).clip(-_FURTHEST, _FURTHEST))
        # With no score left, or none missing, there is nothing to solve.
        unsolved = np.flatnonzero(is_missing.any(axis=1) & ~is_missing.all(axis=1))
        for rows in np.split(unsolved, range(_BLOCK_ROWS, len(unsolved), _BLOCK_ROWS)):
            standard[rows] = self._solved(standard[rows], is_missing[rows].astype(standard.dtype))
        return np.where(is_missing, self.scaler.mean + self.scaler.scale * standard, scores)

    def _solved(self, standard: Array, missing: Array) -> Array:
        inverse_diagonal = 1 / self.precision.diagonal()
        residual = -(standard @ self.precision) * missing
        direction = residual * inverse_diagonal
        size = np.vecdot(residual, direction)[:, None]
        for _ in range(_STEPS):
            moved = (direction @ self.precision) * missing
            step = size / (np.vecdot(direction, moved)[:, None] + _TINY)
            standard += step * direction
            residual -= step * moved
            scaled = residual * inverse_diagonal
            last_size = size
            size = np.vecdot(residual, scaled)[:, None]
            direction = scaled + size / (last_size + _TINY) * direction
        return standard
