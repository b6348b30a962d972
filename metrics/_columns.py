"""Input checks, and the step from one activation to the mean over all of them."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from benchmark._common import Array

Kind = Literal["decisions", "scores", "probabilities"]


def _table(values: ArrayLike, name: str) -> Array:
    table = np.asarray(values)
    if table.dtype.kind not in "biuf":
        table = table.astype(np.float64)
    if table.ndim not in (1, 2):
        raise ValueError(f"{name} must be one column or (images, activations), not {table.shape}")
    return table[:, None] if table.ndim == 1 else table


def checked(
    truth: ArrayLike, prediction: ArrayLike, kind: Kind, *, same_width: bool = True
) -> tuple[Array, Array]:
    """Both as 2-D arrays. What a prediction is comes from the metric, never from its values."""
    actual, predicted = _table(truth, "truth"), _table(prediction, kind)
    if len(actual) != len(predicted) or (same_width and actual.shape != predicted.shape):
        raise ValueError(f"truth has shape {actual.shape} but the {kind} have {predicted.shape}")
    if not ((actual == 0) | (actual == 1) | (actual != actual)).all():
        raise ValueError("truth must be 0 or 1, or NaN where it is unknown")
    if not predicted.size:
        return actual, predicted
    low, high = predicted.min(), predicted.max()
    if not (np.isfinite(low) and np.isfinite(high)):
        raise ValueError(f"the {kind} hold NaN or infinity")
    if kind == "decisions" and not ((predicted == 0) | (predicted == 1)).all():
        raise ValueError("decisions must be 0 or 1; threshold scores or probabilities first")
    if kind == "probabilities" and (low < 0 or high > 1):
        raise ValueError(
            f"probabilities must lie in [0, 1], but these span [{low:g}, {high:g}]; "
            "they look like scores or logits, so map them to probabilities first"
        )
    return actual, predicted


def _columns(table: Array) -> Array:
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


def mean_over_activations(
    of_column: Callable[[Array, Array], float], truth: ArrayLike, prediction: ArrayLike, kind: Kind
) -> float:
    """`of_column` gets a column's known rows: the truth as booleans, and the predictions."""
    actual, predicted = checked(truth, prediction, kind)
    values = []
    for positive, known, column in zip(
        _columns(actual == 1), _columns(actual == actual), _columns(predicted), strict=True
    ):
        if known.any():
            rows = slice(None) if known.all() else known
            values.append(of_column(positive[rows], column[rows]))
    return defined_mean(values)


def per_concept(
    metric: Callable[..., float], truth: ArrayLike, prediction: ArrayLike, **options: Any
) -> Array:
    """A concept metric's value for each activation, NaN where it is undefined."""
    pairs = zip(
        _columns(_table(truth, "truth")), _columns(_table(prediction, "prediction")), strict=True
    )
    return np.array([metric(actual, predicted, **options) for actual, predicted in pairs])
