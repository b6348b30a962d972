"""Gaussian process regression with a linear kernel, in whichever of its two forms is smaller."""

import numpy as np

from benchmark._common import Array
from benchmark.methods._solvers.ridge import Ridge, left_out


class Regression:
    """t = Φ β + ε, with independent β_j ~ N(0, prior_j) and ε_i ~ N(0, noise)."""

    def __init__(self, features: Array, prior: Array, noise: float) -> None:
        self._prior_std = np.sqrt(prior, dtype=np.float32)
        self.noise = noise
        self._design = design = features * self._prior_std
        self._is_dual = len(design) < design.shape[1]
        gram = design @ design.T if self._is_dual else design.T @ design.astype(np.float64)
        self._ridge = Ridge(gram, noise, np.float32)

    def weights(self, targets: Array) -> Array:
        """(features, outputs): the posterior mean of β."""
        if self._is_dual:
            standard = self._design.T @ self._ridge.solve(targets)
        else:
            standard = self._ridge.solve(self._design.T @ targets)
        return np.asarray(self._prior_std[:, None] * standard)

    def variance(self, features: Array) -> Array:
        """(rows,): the posterior variance of φ · β."""
        scaled = features * self._prior_std
        if not self._is_dual:
            return np.asarray(self.noise * np.square(scaled @ self._ridge.whiten.T).sum(axis=1))
        explained = np.square(scaled @ self._design.T @ self._ridge.whiten.T).sum(axis=1)
        return np.asarray(np.maximum(np.square(scaled).sum(axis=1) - explained, 0))

    def covariance(self, features: Array) -> Array:
        """(rows, rows): the posterior covariance of φ · β."""
        scaled = features * self._prior_std
        if not self._is_dual:
            whitened = scaled @ self._ridge.whiten.T
            return np.asarray(self.noise * (whitened @ whitened.T))
        explained = scaled @ self._design.T @ self._ridge.whiten.T
        return np.asarray(scaled @ scaled.T - explained @ explained.T)

    def left_out(self, targets: Array) -> tuple[Array, Array]:
        """Each row's prediction from the other rows, and its variance with the noise."""
        if self._is_dual:
            return self._ridge.left_out(targets), 1 / self._ridge.precisions
        basis = self._design @ self._ridge.whiten.T
        solved = (targets - basis @ (basis.T @ targets)) / self.noise
        precisions = (1 - np.square(basis).sum(axis=1)) / self.noise
        return left_out(targets, solved, precisions), 1 / precisions

    def deviations(self, count: int, random: np.random.RandomState) -> Array:
        """(features, count) posterior draws of β less its mean, by Matheron's rule."""
        rows, width = self._design.shape
        standard = random.randn(width, count).astype(np.float32)
        noise = np.sqrt(self.noise) * random.randn(rows, count)
        imagined = (self._design @ standard + noise).astype(np.float32)
        return np.asarray(self._prior_std[:, None] * standard - self.weights(imagined))
