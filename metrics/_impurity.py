"""The oracle impurity score (Espinosa Zarlenga et al., 2023), and its floor."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csc_array

from ._arrays import Array
from ._classification import concept_roc_auc
from ._columns import checked, checked_bottleneck, fitted_rows, per_concept

_BINS = 16
_HIDDEN_UNITS = 32
_RIDGE = 1.0
_FLOOR_NOISE = 1e-3


class Purity:
    """Matrices whose entry [i, j] is the held-out AUC of predicting activation j from source i."""

    def __init__(self, truth: Array, seed: int = 0) -> None:
        self._seed = seed
        self._fitted = fitted_rows(len(truth), seed)
        parts = truth[self._fitted], truth[~self._fitted]
        self._usable = np.all([(part == v).any(axis=0) for part in parts for v in (0, 1)], axis=0)
        self._truth = truth[:, self._usable]
        # (images, 2, activations): the positives, then the negatives.
        outcomes = np.stack([self._truth == 1, self._truth == 0], axis=1)
        self._outcomes = np.ascontiguousarray(outcomes, dtype=np.float32)
        self._seen = outcomes[self._fitted].swapaxes(0, 1)
        self._prevalence = np.float32(self._seen[0].sum(axis=0) / self._seen.sum(axis=(0, 1)))

    def impurity(self, bottleneck: Array) -> float:
        """2 ‖purity(bottleneck) − purity(truth)‖_F / activations."""
        return self._impurity(bottleneck[:, self._usable])

    def floor(self) -> float:
        noise = np.random.RandomState(self._seed).randn(*self._truth.shape)
        return self._impurity(np.nan_to_num(self._truth, nan=0.5) + _FLOOR_NOISE * noise)

    def _impurity(self, sources: Array) -> float:
        if not self._usable.any():
            return math.nan
        return float(2 * np.linalg.norm(self._matrix(sources) - self._oracle) / self._usable.sum())

    @cached_property
    def _oracle(self) -> Array:
        # Unknown labels, as sources, form a bin of their own.
        return self._matrix(np.nan_to_num(self._truth, nan=0.5))

    def _matrix(self, sources: Array) -> Array:
        row = self._from_score if sources.ndim == 2 else self._from_vectors
        return np.stack([row(source.astype(np.float64)) for source in sources.swapaxes(0, 1)])

    def _from_score(self, score: Array) -> Array:
        """By a histogram, which fits any shape, and all activations in one sparse product."""
        edges = np.unique(score[self._fitted])
        if len(edges) > _BINS:
            edges = np.quantile(score[self._fitted], np.arange(1, _BINS) / _BINS)
        bins = len(edges) + 1
        images = len(score)
        slots = edges.searchsorted(score) + bins * ~self._fitted
        ones = np.ones(images, dtype=np.float32)
        in_slot = csc_array((ones, slots, np.arange(images + 1)), (2 * bins, images))
        counts = in_slot @ self._outcomes.reshape(images, -1)
        (seen_yes, seen_no), (yes, no) = counts.reshape(2, bins, 2, -1).swapaxes(1, 2)
        estimate = (seen_yes + self._prevalence) / (seen_yes + seen_no + 1)
        wins = (np.sign(estimate[:, None] - estimate[None]) + 1) / 2
        return np.asarray(np.einsum("aj,abj,bj->j", yes, wins, no) / (yes.sum(0) * no.sum(0)))

    def _from_vectors(self, vectors: Array) -> Array:
        """By a ridge regression on the vector and on one hidden layer of random ReLUs."""
        seen = vectors[self._fitted]
        random = np.random.RandomState(self._seed)
        standard = (vectors - seen.mean(axis=0)) / (seen.std(axis=0).max() or 1)
        weight = random.randn(vectors.shape[1], _HIDDEN_UNITS) / math.sqrt(vectors.shape[1])
        hidden = np.maximum(standard @ weight + random.uniform(-1, 1, _HIDDEN_UNITS), 0)
        features = np.hstack([standard, hidden - hidden[self._fitted].mean(axis=0)])
        design = features[self._fitted]
        residuals = self._seen[0] - self._prevalence * self._seen.sum(axis=0)
        gram = design.T @ design + _RIDGE * np.eye(design.shape[1])
        estimates = features[~self._fitted] @ np.linalg.solve(gram, design.T @ residuals)
        return per_concept(concept_roc_auc, self._truth[~self._fitted], estimates)


def oracle_impurity(truth: ArrayLike, prediction: ArrayLike, *, seed: int = 0) -> float:
    """OIS: how much more, or less, each score tells of all concepts than its true concept does.

    `truth` is (images, activations), and `prediction` is scores of that shape or (images,
    activations, dimensions) vectors. `seed` (0) holds out rows. Read it against its floor.

    >>> truth = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 250)
    >>> oracle_impurity(truth, truth), oracle_impurity(truth, truth[:, ::-1]) > 0.9
    (0.0, True)
    """
    actual, bottleneck = checked_bottleneck(truth, prediction)
    return Purity(actual, seed).impurity(bottleneck)


def oracle_impurity_floor(truth: ArrayLike, *, seed: int = 0) -> float:
    """The OIS of perfect scores: the (images, activations) `truth` plus noise of size 0.001.

    It is above 0 because every AUC is estimated, and falls as images grow. `seed` (0) draws it.

    >>> truth = np.random.RandomState(0).randint(2, size=(5_000, 8))
    >>> oracle_impurity_floor(truth[:200]) > 2 * oracle_impurity_floor(truth)
    True
    """
    actual, _ = checked(truth, np.zeros(np.shape(truth)), "scores")
    return Purity(actual, seed).floor()
