"""How likely each concept label is a slip, judged by all the other labels (leave-one-out).

The judge is a Gaussian process on the embeddings and the task labels. It is the same for every
method, since most methods have no leave-one-out that is cheaper than a fit for each label.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from benchmark._common import Array
from benchmark.datasets import UNKNOWN, Schema
from benchmark.methods import Ridge

_SLIP_RATE = 0.05
_FEWEST_LABELS = 10
_BLOCK_IMAGES = 800
_LENGTHSCALE = 1.0
_NOISES = (0.1, 0.3, 1.0, 3.0)
_GAINS = np.geomspace(1, 30, 16)


@dataclass(frozen=True, eq=False)
class Suspicion:
    """Both are (images, concepts)."""

    probability: Array
    """That the label is a slip; NaN where there is no label, or too few to judge it by."""
    expected: Array
    """The value index that the other labels suggest."""


def _kernel(points: Array, classes: Array) -> Array:
    """k(a, b) = (1 + RBF(a, b)) · (1 + [same class]) / 2, for points on the unit sphere."""
    rbf = np.exp((points @ points.T - 1) / _LENGTHSCALE**2)
    return np.asarray((1 + rbf) * (1 + (classes[:, None] == classes)) / 2)


def _judge(kernel: Array, labels: Array, values: int) -> tuple[Array, Array]:
    """One concept's (images,) chances of a slip, and its expected values.

    A ridge regression to the one-hot labels predicts m for an image that it leaves out. The
    true value has p = softmax(gain · m), and a slip of rate ε gives each other value alike, so a
    label has likelihood (1 − ε) p + ε (1 − p) / (values − 1). The noise and gain maximise that.
    """
    targets = np.eye(values)[labels]
    given = slice(None), np.arange(len(labels)), labels
    candidates = []
    for noise in _NOISES:
        left_out = Ridge(kernel, noise).left_out(targets)
        right = softmax(_GAINS[:, None, None] * left_out, axis=2)[given]
        slip = _SLIP_RATE * (1 - right) / (values - 1)
        likelihood = (1 - _SLIP_RATE) * right + slip
        evidence = np.log(likelihood).sum(axis=1)
        best = evidence.argmax()
        candidates.append((evidence[best], slip[best] / likelihood[best], left_out.argmax(axis=1)))
    _, chances, expected = max(candidates, key=lambda candidate: candidate[0])
    return chances, expected


def suspicion(points: Array, classes: Array, labels: Array, schema: Schema) -> Suspicion:
    """`points` are (images, dimensions) of length 1, and `labels` (images, concepts) indices."""
    found = Suspicion(np.full(labels.shape, np.nan), np.full(labels.shape, UNKNOWN))
    order = np.random.RandomState(0).permutation(len(labels))
    for column, concept in enumerate(schema.concepts):
        labelled = order[labels[order, column] != UNKNOWN]
        if len(labelled) < _FEWEST_LABELS:
            continue
        # A block's cost is cubic, so many labels are judged in random blocks.
        for rows in np.array_split(labelled, -(-len(labelled) // _BLOCK_IMAGES)):
            kernel = _kernel(points[rows], classes[rows])
            judged = _judge(kernel, labels[rows, column], len(concept.values))
            found.probability[rows, column], found.expected[rows, column] = judged
    return found
