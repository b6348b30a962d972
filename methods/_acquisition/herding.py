"""MaxHerding (Bae et al., 2024) and UHerding (Bae et al., 2025): cover the images with a kernel."""

import numpy as np
from sklearn.metrics import euclidean_distances

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods._acquisition.pool import Pool, predicted_probabilities
from benchmark.methods._acquisition.rules import Acquisition, Round
from benchmark.methods._contract import Need

_SAMPLE = 2_000
# Near copies among the labelled images would otherwise shrink UHerding's kernel to nothing.
_LEAST_RADIUS = 0.5


def herd(pool: Pool, weights: Array, radius: float, count: int) -> Array:
    """Greedily, the positions x in the pool that maximise Σ_n w_n · max(K(x, n) − m_n, 0).

    K(a, b) = exp(−‖a − b‖² / radius²), and m_n is image n's largest K to a chosen image.
    """

    def to_pool(points: Array) -> Array:
        squared = euclidean_distances(points, pool.points, squared=True)
        return np.asarray(np.exp(-squared / radius**2))

    kernel = to_pool(pool.points)
    weights = weights.astype(np.float32)
    covered = to_pool(pool.opened).max(axis=0) if len(pool.opened) else np.zeros_like(weights)
    chosen: list[int] = []
    for _ in range(min(count, len(kernel))):
        gain = np.maximum(kernel, covered) @ weights  # The objective, plus a constant.
        gain[chosen] = -np.inf
        chosen.append(int(gain.argmax()))
        covered = np.maximum(covered, kernel[chosen[-1]])
    return np.array(chosen, dtype=np.int64)


def mean_margin(probabilities: Array, schema: Schema) -> Array:
    """(images,) the top probability less the second, averaged over the concepts."""
    margins = []
    for concept, columns in zip(schema.concepts, schema.slices, strict=True):
        own = np.sort(probabilities[:, columns], axis=1)
        margins.append(np.abs(2 * own[:, 0] - 1) if concept.is_binary else own[:, -1] - own[:, -2])
    return np.asarray(np.mean(margins, axis=0))


class MaxHerding(Acquisition):
    name = "maxherding"
    own_start = True
    needs = frozenset({Need.IMAGE_EMBEDDINGS})

    def choose(self, current: Round) -> Array:
        pool = Pool.sample(current, _SAMPLE)
        picks = herd(pool, np.ones(len(pool.rows)), 1.0, current.images)
        return current.all_concepts_of(pool.rows[picks])


class UHerding(MaxHerding):
    """Uncertain images weigh more, and the kernel narrows as the labelled images close in."""

    name = "uherding"

    def choose(self, current: Round) -> Array:
        if current.method is None:
            return super().choose(current)
        pool = Pool.sample(current, _SAMPLE)
        margin = mean_margin(predicted_probabilities(current, pool.rows), current.data.schema)
        distances = euclidean_distances(pool.opened[:_SAMPLE])
        radius = max(float(distances[distances > 0].min(initial=1.0)), _LEAST_RADIUS)
        return current.all_concepts_of(pool.rows[herd(pool, 1 - margin, radius, current.images)])
