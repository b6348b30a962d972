"""BADGE (Ash et al., 2020): a batch whose loss gradients are both long and unlike each other."""

import numpy as np

from benchmark._common import Array
from benchmark.methods._acquisition.pool import Pool, predicted_probabilities, round_random
from benchmark.methods._acquisition.rules import Acquisition, Round
from benchmark.methods._contract import Need

_SAMPLE = 10_000
_LEAST_DISTANCE = 1e-12


def seed_clusters(
    residuals: Array, points: Array, count: int, random: np.random.RandomState
) -> Array:
    """k-means++ seeds among the gradients g = residual ⊗ point, from the longest.

    ⟨g₁, g₂⟩ = ⟨residual₁, residual₂⟩ · ⟨point₁, point₂⟩, so no outer product is built.
    """
    lengths = np.square(residuals).sum(axis=1) * np.square(points).sum(axis=1)
    chosen = [int(lengths.argmax())]
    nearest = np.full(len(points), np.inf)
    while len(chosen) < min(count, len(points)):
        last = chosen[-1]
        products = (residuals @ residuals[last]) * (points @ points[last])
        nearest = np.minimum(nearest, lengths + lengths[last] - 2 * products)
        chances = np.maximum(nearest, _LEAST_DISTANCE)
        chances[chosen] = 0
        chosen.append(int(random.choice(len(points), p=chances / chances.sum())))
    return np.array(chosen)


class Badge(Acquisition):
    """The gradient is that of a linear concept layer, if the predicted values were the labels."""

    name = "badge"
    needs = frozenset({Need.IMAGE_EMBEDDINGS})

    def choose(self, current: Round) -> Array:
        pool = Pool.sample(current, _SAMPLE)
        schema = current.data.schema
        probabilities = predicted_probabilities(current, pool.rows)
        residuals = probabilities - schema.activations(schema.most_probable(probabilities))
        picks = seed_clusters(residuals, pool.points, current.images, round_random(current))
        return current.all_concepts_of(pool.rows[picks])
