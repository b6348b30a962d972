"""A view whose linear kernel is an RBF kernel (Nyström's method), for concepts that cluster."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from benchmark._common import Array
from benchmark.methods._state import storable
from benchmark.methods._training.scaling import unit_rows

_LANDMARKS, _AXES = 512, 256
_LEAST_EIGENVALUE = 1e-3


def _kernel(points: Array, landmarks: Array) -> Array:
    """exp(−‖x − l‖²) between points of length 1."""
    return np.asarray(np.exp(2 * (unit_rows(points) @ landmarks.T - 1)))


@storable
@dataclass(frozen=True, eq=False)
class Likeness:
    """(k(x, landmarks) − centre) @ mapping: the kernel's leading principal components."""

    landmarks: Array
    """Points of training images, annotated or not."""
    centre: Array
    mapping: Array

    @classmethod
    def fit(cls, points: Array, seed: int) -> Self:
        rows = np.sort(np.random.RandomState(seed).permutation(len(points))[:_LANDMARKS])
        landmarks = unit_rows(points[rows])
        gram = _kernel(landmarks, landmarks)
        centre = gram.mean(axis=0)
        eigenvalues, axes = np.linalg.eigh(gram - centre - centre[:, None] + centre.mean())
        eigenvalues = np.maximum(eigenvalues[-_AXES:], _LEAST_EIGENVALUE)
        axes = axes[:, -_AXES:] - axes[:, -_AXES:].mean(axis=0)
        # Scaled so that the landmarks have mean squared length 1, as the other views do.
        mapping = axes / np.sqrt(eigenvalues * max(eigenvalues.sum() / len(rows), 0.01))
        return cls(landmarks, centre, mapping.astype(np.float32))

    @property
    def width(self) -> int:
        return int(self.mapping.shape[1])

    def __call__(self, points: Array) -> Array:
        return np.asarray((_kernel(points, self.landmarks) - self.centre) @ self.mapping)
