"""Acquisition that uses the unannotated embeddings: ask where an answer explains most others."""

import numpy as np

from benchmark._common import Array
from benchmark.methods._acquisition.rules import Acquisition, Round, first_pool, most_wanted_pairs
from benchmark.methods._gp.posterior import Kernel
from benchmark.methods._parts.numerics import tensor
from benchmark.methods._parts.scaling import Standardiser

_SAMPLE = 1_000
_ONE_IN_FULL_PER = 6
_KERNEL, _NOISE = Kernel(lengthscale=1.0, variance=1.0), 0.1


def most_informative(known: Array, sample: Array, weights: Array, count: int) -> Array:
    """Greedily, the positions in `sample` whose labels most reduce its weighted GP variance."""
    old, new = tensor(known[-_SAMPLE:]), tensor(sample)
    cross = _KERNEL(old, new).numpy()
    gram = _KERNEL(old, old).numpy() + _NOISE * np.eye(len(old))
    covariance = _KERNEL(new, new).numpy() - cross.T @ np.linalg.solve(gram, cross)
    # Rank-one updates are kept as columns, so that a step costs one matrix-vector product.
    variance, reach = covariance.diagonal().copy(), weights @ covariance**2
    updates, chosen = np.zeros((min(count, len(sample)), len(sample))), list[int]()
    for step in range(len(updates)):
        gain = reach / (variance + _NOISE)
        gain[chosen] = -np.inf
        chosen.append(best := int(gain.argmax()))
        update = (covariance[best] - updates[:, best] @ updates) / np.sqrt(variance[best] + _NOISE)
        weighted = weights * update
        overlap = covariance @ weighted - (updates @ weighted) @ updates
        reach += update * (update * (weighted @ update) - 2 * overlap)
        variance -= update**2
        updates[step] = update
    return np.array(chosen, dtype=np.int64)


class CoverageAcquisition(Acquisition):
    """The paper's rule with its pool of 95 chosen, not drawn. The first images are chosen too."""

    name = "coverage"
    own_start = True

    def choose(self, this: Round) -> Array:
        train, opened = this.data.train, np.asarray(this.asked.any(axis=1))
        size = this.images if this.method is None else len(first_pool(this, this.candidates))
        fresh = this.candidates[~opened[this.candidates]]
        rows = fresh if len(fresh) >= size else this.candidates[:size]
        rows = np.random.RandomState([this.data.seed, int(opened.sum())]).permutation(rows)
        rows = rows[: max(_SAMPLE, 2 * size)]
        if not len(rows):
            return this.all_concepts_of(rows)
        scaler = Standardiser.fit(train.embeddings)
        known, sample = (scaler.to_sphere(train.embeddings[each]) for each in (opened, rows))
        if this.method is None:
            return this.all_concepts_of(
                rows[most_informative(known, sample, np.ones(len(rows)), size)]
            )
        doubt = this.method.uncertainty(train.select(rows), this.data.schema)
        pool = most_informative(known, sample, doubt.mean(axis=1), size)
        # A concept with no positive yet is never in doubt, so the best picks are asked in full.
        want = doubt[pool].astype(np.float64)
        want[: this.images // _ONE_IN_FULL_PER] = np.inf
        return most_wanted_pairs(this, rows[pool], want)


class CommonStartCoverage(CoverageAcquisition):
    """As `coverage`, from the first images that all other methods get."""

    name = "coverage-common-start"
    own_start = False
