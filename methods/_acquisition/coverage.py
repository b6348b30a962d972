"""Acquisition that uses the unannotated embeddings: ask where an answer explains most others."""

import numpy as np

from benchmark._common import Array
from benchmark.methods._acquisition.pool import Pool
from benchmark.methods._acquisition.rules import Acquisition, Round, first_pool, most_wanted_pairs
from benchmark.methods._contract import Need
from benchmark.methods._gp.posterior import Kernel
from benchmark.methods._training.tensors import tensor

_SAMPLE = 1_000
"""The most images, known or candidate, that the covariance is computed over."""
_ONE_IN_FULL_PER = 6
"""A round asks every concept of one image for each six of its budget."""
_KERNEL = Kernel(lengthscale=1.0, variance=1.0)
_NOISE = 0.1


def most_informative(known: Array, sample: Array, weights: Array, count: int) -> Array:
    """The `greedy_picks` of `sample` under a fixed RBF kernel, given the points `known`."""
    old, new = tensor(known[-_SAMPLE:]), tensor(sample)
    cross = _KERNEL(old, new).numpy()
    gram = _KERNEL(old, old).numpy() + _NOISE * np.eye(len(old))
    covariance = _KERNEL(new, new).numpy() - cross.T @ np.linalg.solve(gram, cross)
    return greedy_picks(covariance, _NOISE, weights, count)


def greedy_picks(covariance: Array, noise: float, weights: Array, count: int) -> Array:
    """Greedily, the positions whose labels most reduce the weighted variance of a GP.

    With C the `covariance`, a label at x lowers Σ_n w_n C(n, n) by
    gain(x) = Σ_n w_n C(n, x)² / (C(x, x) + noise), and leaves C − u uᵀ, where
    u = C(·, x) / √(C(x, x) + noise).
    """
    # C itself is never updated. Keeping each u makes a step one matrix-vector product.
    variance = covariance.diagonal().copy()
    explained = weights @ covariance**2
    updates = np.zeros_like(covariance[:count])
    chosen = list[int]()
    for step in range(len(updates)):
        gain = explained / (variance + noise)
        gain[chosen] = -np.inf
        best = int(gain.argmax())
        chosen.append(best)
        column = covariance[best] - updates[:, best] @ updates
        update = column / np.sqrt(variance[best] + noise)
        # Σ_n w_n (C(n, x) − u_n u_x)² = explained(x) − 2 u_x (C w u)(x) + u_x² Σ_n w_n u_n²
        weighted = weights * update
        overlap = covariance @ weighted - (updates @ weighted) @ updates
        explained += update * (update * (weighted @ update) - 2 * overlap)
        variance -= update**2
        updates[step] = update
    return np.array(chosen, dtype=np.int64)


def questions_about(current: Round, rows: Array, want: Array) -> Array:
    """The most wanted pairs of `rows`, which come best first.

    A concept with no positive yet is never wanted, so the best rows are asked in full.
    """
    want = want.astype(np.float64)
    want[: current.images // _ONE_IN_FULL_PER] = np.inf
    return most_wanted_pairs(current, rows, want)


class CoverageAcquisition(Acquisition):
    """The paper's rule with its pool of 95 chosen, not drawn. The first images are chosen too."""

    name = "coverage"
    own_start = True
    needs = frozenset({Need.IMAGE_EMBEDDINGS})

    def choose(self, current: Round) -> Array:
        method, data = current.method, current.data
        size = current.images if method is None else len(first_pool(current, current.candidates))
        pool = Pool.sample(current, _SAMPLE, size)
        if method is None:
            picks = most_informative(pool.opened, pool.points, np.ones(len(pool.rows)), size)
            return current.all_concepts_of(pool.rows[picks])
        uncertainty = method.uncertainty(data.train.select(pool.rows), data.schema)
        picks = most_informative(pool.opened, pool.points, uncertainty.mean(axis=1), size)
        return questions_about(current, pool.rows[picks], uncertainty[picks])


class CommonStartCoverage(CoverageAcquisition):
    """As `coverage`, from the first images that all other methods get."""

    name = "coverage-common-start"
    own_start = False
