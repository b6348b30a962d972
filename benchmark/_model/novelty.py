"""How unlike the training images a new one is. Two distances see two kinds of stranger.

One is the cosine distance to the nearest training embedding. The other is the relative Mahalanobis
distance (Ren et al., 2021), which ignores what all classes share:

    min over classes c of (x − μ_c)ᵀ Σ_within⁻¹ (x − μ_c)  −  (x − μ)ᵀ Σ⁻¹ (x − μ)

Each is standardised by held-out images, and the score is the length of their positive parts.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from benchmark._common import Array
from benchmark.datasets import stratified_folds
from benchmark.methods import Standardiser

FALSE_ALARMS = 0.05
_FOLDS = 5
_MOST_AXES = 512
_BLOCK_ROWS = 1_024
_TINY = 1e-12


def _whitening(deviations: Array) -> Array:
    """Σ^(−1/2), with Σ shrunk as by Ledoit and Wolf."""
    from sklearn.covariance import ledoit_wolf

    variances, axes = np.linalg.eigh(ledoit_wolf(deviations, assume_centered=True)[0])
    return np.asarray(axes / np.sqrt(np.maximum(variances, 1e-6 * variances[-1] + _TINY)))


@dataclass(frozen=True, eq=False)
class Novelty:
    centre: Array
    scale: Array
    points: Array
    """Training embeddings, less `centre`, over `scale`, and then of length 1."""
    mean: Array
    within: Array
    """(dimensions, axes) Σ_within^(−1/2). `overall` is that of Σ."""
    overall: Array
    class_means: Array
    """(classes, axes), less `mean` and whitened by `within`."""
    usual: Array
    """(2, distances): their mean and their standard deviation on held-out images."""
    limit: Array
    """(1,) the score above which an image is unfamiliar."""

    @classmethod
    def _uncalibrated(cls, embeddings: Array, labels: Array) -> Self:
        mean = embeddings.mean(axis=0)
        deviations = embeddings - mean
        basis = np.linalg.eigh(deviations.T @ deviations)[1][:, -_MOST_AXES:]
        deviations = deviations @ basis
        classes, labels = np.unique(labels, return_inverse=True)
        means = np.stack([deviations[labels == n].mean(axis=0) for n in range(len(classes))])
        within = _whitening(deviations - means[labels])
        centre, scale = np.zeros_like(mean), np.ones_like(mean)
        return cls(
            centre=centre,
            scale=scale,
            points=Standardiser(centre, scale).to_sphere(embeddings),
            mean=mean,
            within=basis @ within,
            overall=basis @ _whitening(deviations),
            class_means=means @ within,
            usual=np.array([[0.0, 0], [1, 1]]),
            limit=np.array([np.inf]),
        )

    @classmethod
    def fit(cls, embeddings: Array, labels: Array, groups: list[str]) -> Self:
        """Held-out images share no group with those that they are measured by."""
        embeddings = np.asarray(embeddings, dtype=np.float32)
        whole = cls._uncalibrated(embeddings, labels)
        folds = stratified_folds(groups, labels, _FOLDS)
        distances = [
            cls._uncalibrated(embeddings[~held], labels[~held])._distances(embeddings[held])
            for held in (folds == fold for fold in np.unique(folds))
            if (~held).sum() > 1
        ]
        if not distances:
            return whole
        held_out = np.vstack(distances)
        whole = replace(whole, usual=np.stack([held_out.mean(0), held_out.std(0) + _TINY]))
        limit = np.quantile(whole._combined(held_out), [1 - FALSE_ALARMS], method="higher")
        return replace(whole, limit=np.maximum(limit, _TINY))

    def _distances(self, embeddings: Array) -> Array:
        """(images, 2)."""
        nearest = (Standardiser(self.centre, self.scale).to_sphere(embeddings) @ self.points.T).max(
            1
        )
        within, overall = ((embeddings - self.mean) @ each for each in (self.within, self.overall))
        by_class = np.square(self.class_means).sum(axis=1) - 2 * within @ self.class_means.T
        relative = by_class.min(axis=1) + np.square(within).sum(1) - np.square(overall).sum(1)
        return np.column_stack([1 - nearest, relative])

    def _combined(self, distances: Array) -> Array:
        return np.asarray(
            np.linalg.norm(((distances - self.usual[0]) / self.usual[1]).clip(0), axis=1)
        )

    def unfamiliarity(self, embeddings: Array) -> Array:
        """(images,) over 1 for those that are unfamiliar."""
        blocks = np.array_split(embeddings, range(_BLOCK_ROWS, len(embeddings), _BLOCK_ROWS))
        scores = np.concatenate([self._combined(self._distances(block)) for block in blocks])
        return np.asarray(scores / np.maximum(self.limit, _TINY))
