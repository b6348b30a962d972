"""EPIG (Bickford Smith et al., 2023): the labels that tell most about other images' labels."""

import numpy as np
from scipy.special import rel_entr

from benchmark._common import Array
from benchmark.methods._acquisition.pool import round_random
from benchmark.methods._acquisition.rules import Acquisition, Round

_TARGETS = 100
_DRAWS = 128
# The best of a large pool are near copies of each other, so the pool is small and random.
_POOL_PER_IMAGE = 4


def information_gain(candidates: Array, targets: Array) -> Array:
    """(candidates,) the mean over targets t of KL(p(y_x, y_t) ‖ p(y_x) · p(y_t)).

    Both are one concept's (draws, images, values) probabilities, under the same posterior draws.
    """
    joint = np.tensordot(candidates, targets, axes=(0, 0)) / len(candidates)
    independent = np.multiply.outer(candidates.mean(axis=0), targets.mean(axis=0))
    divergence = rel_entr(joint, np.maximum(independent, np.finfo(joint.dtype).tiny))
    return np.asarray(divergence.sum(axis=(1, 3)).mean(axis=1))


class Epig(Acquisition):
    name = "epig"

    def choose(self, current: Round) -> Array:
        assert current.method is not None
        data = current.data
        random = round_random(current)
        fresh = int((~current.asked[current.candidates].any(axis=1)).sum())
        rows = random.permutation(current.candidates[: max(fresh, current.images)])
        rows = rows[: _POOL_PER_IMAGE * current.images]
        targets = random.permutation(len(data.train))[:_TARGETS]
        inputs = data.train.select(np.concatenate([rows, targets]))
        samples = np.asarray(current.method.posterior_samples(inputs, _DRAWS, data.seed))
        gain = np.zeros(len(rows))
        for concept, columns in zip(data.schema.concepts, data.schema.slices, strict=True):
            own = samples[:, :, columns]
            values = np.concatenate([1 - own, own], axis=2) if concept.is_binary else own
            gain += information_gain(values[:, : len(rows)], values[:, len(rows) :])
        return current.all_concepts_of(rows[np.argsort(-gain, kind="stable")[: current.images]])
