"""What a linear task head allows: interventions, and counting the concepts that it uses."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array
from ._classification import task_f1

_NONZERO = 1e-5
_MOST_STEPS = 10


@dataclass(frozen=True, eq=False)
class LinearHead:
    """Class logits are `scores @ weight + bias`."""

    weight: Array
    """(activations, classes)."""
    bias: Array
    absent: Array
    """(activations,) the score that stands for a true 0 in an intervention."""
    present: Array


def intervention_curve(
    labels: Array, truth: Array, scores: Array, head: LinearHead, priority: Array, owners: Array
) -> tuple[Array, Array]:
    """Shares of the concepts corrected, from 0 to 1, and the task F1 at each.

    `labels` is (images,), and `truth` and the `scores` that `head` reads are (images, activations).
    Each image's concepts are corrected from the highest (images, concepts) `priority` down.
    `owners` gives each activation's concept, so a categorical concept is corrected as a whole.
    """
    concepts = priority.shape[1]
    turn = np.argsort(np.argsort(-priority, axis=1, kind="stable"), axis=1)[:, owners]
    corrected = np.where(np.isnan(truth), scores, np.where(truth == 1, head.present, head.absent))
    counts = np.unique(np.linspace(0, concepts, _MOST_STEPS + 1).round())
    logits = (
        np.where(turn < count, corrected, scores) @ head.weight + head.bias for count in counts
    )
    return counts / concepts, np.array([task_f1(labels, each.argmax(axis=1)) for each in logits])


def curve_area(x: ArrayLike, y: ArrayLike) -> float:
    """The mean height of a curve through (points,) `x` and `y`, by trapezoids. NaN for one."""
    along, height = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    if len(along) < 2 or along[-1] == along[0]:
        return math.nan
    return float(np.trapezoid(height, along) / (along[-1] - along[0]))


def effective_concepts(weight: ArrayLike) -> float:
    """NEC: the mean number of non-zero entries per class, in (activations, classes) `weight`."""
    return float((np.abs(np.asarray(weight)) > _NONZERO).sum(axis=0).mean())
