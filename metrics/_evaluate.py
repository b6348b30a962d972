"""All the metrics that some arrays allow, with intervals, in one call."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array
from ._catalog import BUILT_IN
from ._columns import checked, defined_mean
from ._decisions import decide_concepts
from ._evaluation import Evaluation
from ._intervals import bootstrap_interval
from ._resampling import Resamples, resample_weights

_OF_CLASSES = ("within_class_auc", "ctl", "task_gain", "task_gain_ceiling")


class Estimate(NamedTuple):
    """A value and its 95% interval over the images. The bounds are NaN if it has none."""

    value: float
    low: float
    high: float


def _by_image(values: ArrayLike, name: str, images: int) -> Array:
    array = np.asarray(values)
    if array.shape != (images,):
        raise ValueError(f"{name} has shape {array.shape}, for {images} images")
    return array


def _classes(labels: ArrayLike, task: Array | None, images: int) -> Array:
    given = _by_image(labels, "labels", images)
    if task is None:
        return np.asarray(np.unique(given, return_inverse=True)[1])
    if given.dtype.kind not in "biuf" or not np.isin(given, range(task.shape[1])).all():
        raise ValueError("labels must be the numbers of task_probabilities' columns, from 0")
    return given.astype(np.intp)


def _task_table(given: ArrayLike, images: int) -> Array:
    task = np.asarray(given, dtype=float)
    task = np.column_stack([1 - task, task]) if task.ndim == 1 else task
    is_table = task.ndim == 2 and len(task) == images and (task >= 0).all()
    if not (is_table and np.allclose(task.sum(axis=1), 1, atol=0.01)):
        raise ValueError(f"task_probabilities must be ({images}, classes), with rows that sum to 1")
    return task


def evaluate(
    truth: ArrayLike,
    probabilities: ArrayLike,
    labels: ArrayLike | None = None,
    task_probabilities: ArrayLike | None = None,
    *,
    owners: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    positive_class: int | None = None,
    costly: bool = False,
) -> dict[str, Estimate]:
    """The benchmark's metrics that are defined on these arrays, by their names in results.csv.

    Concepts and classes are decided as the most probable, since no training data is at hand.

    Args:
        truth, probabilities: (images, activations). NaN in `truth` is an unknown label.
        labels: (images,) true classes. With `task_probabilities`, the numbers of its columns.
        task_probabilities: (images, classes), or (images,) for the second of two classes.
        owners: (activations,) the concept of each column. By default each is a binary concept.
        groups: (images,), such as patients, which the intervals then resample whole.
        positive_class: For sensitivity and specificity (none).
        costly: Whether to add disentanglement and leakage, which fit models (False). In
            `cbm_metrics` that needs the extra `[costly]`.

    >>> scores = evaluate([0, 0, 1, 1] * 9, [0.1, 0.6, 0.7, 0.9] * 9)
    >>> scores["accuracy_concept"].value, scores["accuracy_concept"].low < 0.7
    (0.75, True)
    """
    actual, chances = checked(truth, probabilities, "probabilities")
    images, width = actual.shape
    concepts = np.arange(width) if owners is None else np.asarray(owners)
    if concepts.shape != (width,) or not images:
        raise ValueError(
            f"{images} images and {width} activations do not fit {concepts.size} owners"
        )
    if labels is None and task_probabilities is not None:
        raise ValueError("task_probabilities needs labels")
    task = None if task_probabilities is None else _task_table(task_probabilities, images)
    if positive_class is not None and (task is None or positive_class not in range(task.shape[1])):
        raise ValueError("positive_class must be the number of a column of task_probabilities")
    concepts = np.unique(concepts, return_inverse=True)[1]
    test = Evaluation(
        labels=np.zeros(images, np.intp) if labels is None else _classes(labels, task, images),
        truth=actual.astype(np.float32),
        scores=chances.astype(np.float64),
        probabilities=chances.astype(np.float64),
        decisions=decide_concepts(chances, 0.5, concepts),
        task_probabilities=task,
        positive_class=positive_class,
        owners=concepts,
    )
    units = np.arange(images) if groups is None else _by_image(groups, "groups", images)
    resamples = Resamples(test, resample_weights(units))
    estimates = {}
    for metric in BUILT_IN:
        is_lacking = any(getattr(test, need) is None for need in metric.needs)
        is_lacking |= labels is None and metric.name in _OF_CLASSES
        if is_lacking or (metric.costly and not costly):
            continue
        if math.isfinite(value := defined_mean(np.ravel(metric.compute(test)))):
            resampled = metric.resampled(resamples)
            bounds = bootstrap_interval([value], None if resampled is None else [resampled])
            estimates[metric.name] = Estimate(value, *bounds)
    return estimates
