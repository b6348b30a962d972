"""Input checks, and the step from one activation to the mean over all of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array

Kind = Literal["decisions", "scores", "probabilities"]

PROBABILITY_SLACK = 1e-5
"""How far rounding may leave a probability outside [0, 1]."""
FITTED_SHARE = 0.7
"""Of the images, for the metrics that fit a model. The others are held out."""


def _table(values: ArrayLike, name: str) -> Array:
    table = np.asarray(values)
    if table.dtype.kind not in "biuf":
        table = table.astype(np.float64)
    if table.ndim not in (1, 2):
        raise ValueError(f"{name} must be one column or (images, activations), not {table.shape}")
    return table[:, None] if table.ndim == 1 else table


def _names(table: Any) -> list[Any]:
    """A data frame's columns, unless they are only numbered."""
    names = list(getattr(table, "columns", ()))
    return [] if names == list(range(len(names))) else names


def by_name(truth: Any, prediction: Any, *, same_width: bool = True) -> Any:
    """The prediction with its columns in the truth's order, if both are frames with names."""
    wanted = _names(truth)
    offered = _names(prediction)
    if not (wanted and offered) or wanted == offered:
        return prediction
    if sorted(map(str, wanted)) == sorted(map(str, offered)) and len(set(wanted)) == len(wanted):
        spelling = {str(name): name for name in offered}
        return prediction[[spelling[str(name)] for name in wanted]]
    if not same_width:
        return prediction
    odd = [name for name in (*wanted, *offered) if wanted.count(name) * offered.count(name) != 1]
    raise ValueError(
        f"truth and prediction must each have the column {odd[0]!r} once; "
        "rename their columns, or pass arrays to match them by position"
    )


def checked(
    truth: ArrayLike, prediction: ArrayLike, kind: Kind, *, same_width: bool = True
) -> tuple[Array, Array]:
    """Both as 2-D arrays. What a prediction is comes from the metric, never from its values."""
    actual = _table(truth, "truth")
    predicted = _table(by_name(truth, prediction, same_width=same_width), kind)
    if len(actual) != len(predicted) or (same_width and actual.shape != predicted.shape):
        raise ValueError(f"truth has shape {actual.shape} but the {kind} have {predicted.shape}")
    if not ((actual == 0) | (actual == 1) | (actual != actual)).all():
        raise ValueError("truth must be 0 or 1, or NaN where it is unknown")
    if not predicted.size:
        return actual, predicted
    low = predicted.min()
    high = predicted.max()
    if not (np.isfinite(low) and np.isfinite(high)):
        raise ValueError(f"the {kind} hold NaN or infinity")
    if kind == "decisions" and not ((predicted == 0) | (predicted == 1)).all():
        raise ValueError("decisions must be 0 or 1; threshold scores or probabilities first")
    if kind == "probabilities" and (low < 0 or high > 1):
        if low < -PROBABILITY_SLACK or high > 1 + PROBABILITY_SLACK:
            raise ValueError(
                f"probabilities must lie in [0, 1], but these span [{low:g}, {high:g}]; "
                "they look like scores or logits, so map them to probabilities first"
            )
        predicted = predicted.clip(0, 1)
    return actual, predicted


def checked_bottleneck(
    truth: ArrayLike, prediction: ArrayLike, *, same_width: bool = True
) -> tuple[Array, Array]:
    """As `checked`, for scores or for (images, activations, dimensions) concept vectors."""
    vectors = np.asarray(prediction)
    if vectors.ndim != 3:
        return checked(truth, prediction, "scores", same_width=same_width)
    # The largest size is finite exactly if the whole vector is.
    actual, _ = checked(truth, np.abs(vectors).max(axis=2), "scores", same_width=same_width)
    return actual, vectors


def label_kind(labels: Array) -> str:
    """Whether classes are given as "text" or as "numbers". An array of objects may hold either."""
    if labels.dtype.kind != "O":
        return "text" if labels.dtype.kind in "UST" else "numbers"
    kinds = {"text" if isinstance(label, str | bytes) else "numbers" for label in labels.tolist()}
    if len(kinds) > 1 or any(label is None for label in labels.tolist()):
        raise ValueError("the classes mix text with numbers or missing values")
    return kinds.pop() if kinds else "numbers"


def class_codes(labels: ArrayLike, images: int) -> Array:
    """(images,) classes of any type, as small integers that are not negative."""
    classes = np.asarray(labels)
    if classes.shape != (images,):
        raise ValueError(f"expected a class for each of {images} images, not shape {classes.shape}")
    if (classes != classes).any():
        raise ValueError("the classes hold NaN; leave out the images without a class")
    if classes.dtype.kind == "i" and images and 0 <= classes.min() <= classes.max() < images:
        return classes.astype(np.int64, copy=False)
    return np.unique(classes, return_inverse=True)[1]


def sampled_rows(count: int, most: int, seed: int) -> Array:
    return np.random.RandomState(seed).permutation(count)[:most]


def fitted_rows(count: int, seed: int) -> Array:
    """A mask of the rows that a metric's own model sees."""
    return np.random.RandomState(seed).permutation(count) < math.ceil(FITTED_SHARE * count)


def columns_of(table: Array) -> Array:
    """The transpose, copied in blocks that fit the processor's cache."""
    if table.T.flags.c_contiguous:
        return table.T
    columns = np.empty(table.shape[::-1], dtype=table.dtype)
    for start in range(0, len(table), 256):
        columns[:, start : start + 256] = table[start : start + 256].T
    return columns


def defined_mean(values: ArrayLike) -> float:
    numbers = np.asarray(values, dtype=np.float64)
    defined = numbers[~np.isnan(numbers)]
    return float(defined.mean()) if defined.size else math.nan


@dataclass(frozen=True)
class ByActivation:
    """A metric of single activations, for a whole table at once."""

    of_column: Callable[..., float]
    """It gets the known rows of the truth (as booleans), the prediction and `by_image`."""
    kind: Kind

    def __call__(self, truth: ArrayLike, prediction: ArrayLike, *by_image: Array) -> Array:
        actual, predicted = checked(truth, prediction, self.kind)
        values = np.full(actual.shape[1], np.nan)
        columns = map(columns_of, (actual == 1, actual == actual, predicted))
        for place, (positive, known, column) in enumerate(zip(*columns, strict=True)):
            if known.any():
                rows = slice(None) if known.all() else known
                parts = (each[rows] for each in (positive, column, *by_image))
                values[place] = self.of_column(*parts)
        return values

    def mean(self, truth: ArrayLike, prediction: ArrayLike, *by_image: Array) -> float:
        return defined_mean(self(truth, prediction, *by_image))


def per_concept(
    metric: Callable[..., float], truth: ArrayLike, prediction: ArrayLike, **options: Any
) -> Array:
    """A concept metric's value for each activation, NaN where it is undefined.

    `truth` and `prediction` are (images, activations). `options` go to the metric.

    >>> from benchmark.metrics import concept_roc_auc
    >>> per_concept(concept_roc_auc, [[0, 1], [1, 1]], [[0.2, 0.9], [0.7, 0.8]]).tolist()
    [1.0, nan]
    """
    pairs = zip(
        columns_of(_table(truth, "truth")),
        columns_of(_table(by_name(truth, prediction), "prediction")),
        strict=True,
    )
    return np.array([metric(actual, predicted, **options) for actual, predicted in pairs])


def least_confidence(probabilities: Array, owners: Array) -> Array:
    """(images, concepts): one minus the probability of each concept's most probable value."""
    _, starts, widths = np.unique(owners, return_index=True, return_counts=True)
    top = np.maximum.reduceat(probabilities, starts, axis=1)
    return np.where(widths == 1, np.minimum(top, 1 - top), 1 - top)
