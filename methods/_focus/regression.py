"""Gaussian process regression with a linear kernel, in whichever of its two forms is smaller."""

import numpy as np
from scipy.linalg import cholesky, lapack

from benchmark._common import Array


def inverse_root(matrix: Array) -> Array:
    """L⁻¹, where L Lᵀ is `matrix`."""
    if not len(matrix):
        return matrix
    root = cholesky(matrix, lower=True, check_finite=False)
    invert = lapack.get_lapack_funcs("trtri", [root])
    return np.asarray(invert(root, lower=True, overwrite_c=True)[0])


class Regression:
    """t = Φ β + ε, with independent β_j ~ N(0, prior_j) and ε_i ~ N(0, noise)."""

    def __init__(self, features: Array, prior: Array, noise: float) -> None:
        self._prior_std, self.noise = np.sqrt(prior, dtype=np.float32), noise
        self._design = design = features * self._prior_std
        self._is_dual = len(design) < design.shape[1]
        gram = design @ design.T if self._is_dual else design.T @ design.astype(np.float64)
        gram.flat[:: len(gram) + 1] += noise
        self._whiten = inverse_root(gram).astype(np.float32)

    def weights(self, targets: Array) -> Array:
        """(features, outputs): the posterior mean of β."""
        whiten, design = self._whiten, self._design
        if self._is_dual:
            standard = design.T @ (whiten.T @ (whiten @ targets))
        else:
            standard = whiten.T @ (whiten @ (design.T @ targets))
        return np.asarray(self._prior_std[:, None] * standard)

    def variance(self, features: Array) -> Array:
        """(rows,): the posterior variance of φ · β."""
        scaled = features * self._prior_std
        if not self._is_dual:
            return np.asarray(self.noise * np.square(scaled @ self._whiten.T).sum(axis=1))
        explained = np.square(scaled @ self._design.T @ self._whiten.T).sum(axis=1)
        return np.asarray(np.maximum(np.square(scaled).sum(axis=1) - explained, 0))

    def covariance(self, features: Array) -> Array:
        """(rows, rows): the posterior covariance of φ · β."""
        scaled = features * self._prior_std
        if not self._is_dual:
            whitened = scaled @ self._whiten.T
            return np.asarray(self.noise * (whitened @ whitened.T))
        explained = scaled @ self._design.T @ self._whiten.T
        return np.asarray(scaled @ scaled.T - explained @ explained.T)

    def left_out(self, targets: Array) -> tuple[Array, Array]:
        """Each row's prediction from the other rows, and its variance with the noise.

        With G = Φ prior Φᵀ + noise · I they are t_i − (G⁻¹ t)_i / G⁻¹_ii and 1 / G⁻¹_ii.
        """
        if self._is_dual:
            solved = self._whiten.T @ (self._whiten @ targets)
            precision = np.square(self._whiten).sum(axis=0)
        else:
            basis = self._design @ self._whiten.T
            solved = (targets - basis @ (basis.T @ targets)) / self.noise
            precision = (1 - np.square(basis).sum(axis=1)) / self.noise
        return targets - solved / precision[:, None], 1 / precision

    def deviations(self, count: int, random: np.random.RandomState) -> Array:
        """(features, count) posterior draws of β less its mean, by Matheron's rule."""
        rows, width = self._design.shape
        standard = random.randn(width, count).astype(np.float32)
        noise = np.sqrt(self.noise) * random.randn(rows, count)
        imagined = (self._design @ standard + noise).astype(np.float32)
        return np.asarray(self._prior_std[:, None] * standard - self.weights(imagined))
