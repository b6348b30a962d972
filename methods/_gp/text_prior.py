"""How far each activation's zero-shot score is to be believed, judged by the answers alone.

Standardised answers t are β z plus a Gaussian process, for the standardised scores z. The weights β
of a dataset's activations come from one N(μ, τ²), so a concept with few answers borrows from the
others. Half of the prior is on μ = τ = 0: that the text knows nothing.
"""

import numpy as np
from scipy.special import softmax

from benchmark._common import Array
from benchmark.methods._gp.common_kernel import StandardAnswers

_MEANS, _SPREADS = (0.0, 0.1, 0.2, 0.3, 0.45, 0.6), (0.08, 0.15, 0.25)
_CLASS_WEIGHT = 0.3


def text_weights(answers: StandardAnswers, views: Array, view_count: int, scores: Array) -> Array:
    """(activations,): the posterior mean of β, and 0 where that is negative.

    `views` and the (images, activations) `scores` are those of `answers.rows`. With a = zᵀG⁻¹z and
    b = zᵀG⁻¹t, an activation's log evidence is, but for a constant,

        (τ²b² + 2μb − μ²a) / 2(1 + τ²a) − log(1 + τ²a) / 2,  and E[β] = (μ + τ²b) / (1 + τ²a).
    """
    a, b = np.zeros((2, scores.shape[1]))
    for block, gram in answers.factorised(views, view_count, _CLASS_WEIGHT):
        solved = gram.solve(scores[block])
        a[block[1][0]] = (solved * scores[block]).sum(axis=0)
        b[block[1][0]] = (solved * answers.targets[block]).sum(axis=0)
    grid = [(mean, spread**2) for mean in _MEANS for spread in _SPREADS]
    mean, variance = np.array([(0.0, 0.0), *grid]).T[:, :, None]
    widening = 1 + variance * a
    evidence = ((variance * b**2 + 2 * mean * b - mean**2 * a) / widening - np.log(widening)) / 2
    log_prior = np.log([len(grid), *[1] * len(grid)])
    weights = softmax(log_prior + evidence.sum(axis=1)) @ ((mean + variance * b) / widening)
    return np.asarray(np.maximum(weights, 0), dtype=np.float32)
